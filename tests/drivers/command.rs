//! What the command adds to the drivers: files, statuses and Ctrl-C.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use serde_json::Value;

fn folder(name: &str) -> PathBuf {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    _ = fs::remove_dir_all(&folder);
    fs::create_dir(&folder).unwrap();
    folder
}

fn command(folder: &PathBuf, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gradlift"));
    command.args(arguments).current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[track_caller]
fn object(output: &Output, status: i32) -> Value {
    assert_eq!(output.status.code(), Some(status), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn an_answer_is_the_input_of_another_command() {
    let folder = folder("answer");
    fs::write(folder.join("line.gl"), "fn r(k: real, data x: [real], data y: [real]) -> [real] { k * x - y }").unwrap();
    fs::write(folder.join("line.csv"), "x;y\n1;2,5\n2;5\n").unwrap();
    let run = |arguments: &[&str]| command(&folder, &[arguments, &["--data", "line.csv"]].concat()).output().unwrap();
    let fit = object(&run(&["fit", "line.gl", "--upper", "k=2", "--json", "--output", "k.json"]), 0);
    assert_eq!((&fit["parameters"]["k"]["value"], &fit["parameters"]["k"]["error"]), (&2.0.into(), &Value::Null));
    assert_eq!(object(&run(&["run", "line.gl", "--input", "k.json"]), 0), Value::from([-0.5, -1.0]));
    assert_eq!(object(&run(&["minimize", "-e", "|x| x", "--json"]), 1)["converged"], false);
}

#[test]
fn a_failure_leaves_every_file_as_it_was() {
    let folder = folder("whole");
    ["old.svg", "t.csv"].iter().for_each(|name| fs::write(folder.join(name), "x,y\n1,2\n").unwrap());
    for (arguments, words) in [
        (["z = a * x", "--plot", "old.svg"], "no column `z`"),
        (["y = a * x", "--plot", "absent/new.svg"], "cannot write absent/new.svg"),
        (["y = a * x", "--output", "./t.csv"], "it is also an input"),
        (["y = a * x", "--plot", "new.png"], "ends in .svg"),
    ] {
        let output = command(&folder, &[&["fit", "--data", "t.csv"], &arguments[..]].concat()).output().unwrap();
        assert!(
            !output.status.success()
                && output.stdout.is_empty()
                && String::from_utf8_lossy(&output.stderr).contains(words)
        );
        let files =
            Vec::from_iter(folder.read_dir().unwrap().map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap()));
        assert_eq!(files, ["x,y\n1,2\n"; 2]);
    }
}

#[test]
fn each_chain_can_have_a_file() {
    let folder = folder("chains");
    let arguments = ["sample", "-e", "|x| -x^2", "--chains", "2", "--draws", "30", "--warmup", "50", "--json"];
    let posterior = object(&command(&folder, &arguments).args(["--output", "d{chain}.csv"]).output().unwrap(), 0);
    let texts = ["d1.csv", "d2.csv"].map(|name| fs::read_to_string(folder.join(name)).unwrap());
    let draws = texts.iter().flat_map(|text| text.lines().skip(1)).map(|row| row.rsplit(',').next().unwrap());
    let mean = draws.map(|draw| draw.parse::<f64>().unwrap()).sum::<f64>() / 60.0;
    super::assert_close(&[mean], &[posterior["parameters"]["x"]["mean"].as_f64().unwrap()], 1e-10);
}

/// The search never returns from its second call. A signal that comes too early is tried again, later.
#[test]
fn ctrl_c_stops_a_call_and_keeps_the_best_point() {
    let (folder, source) =
        (folder("interrupted"), "|x| { let mut y = x; while y < 4.5 || y > 5.5 { y = y * y + 6; } x * y }");
    let interrupt = |wait| {
        let mut child = command(&folder, &["minimize", "-e", source, "--input", "-", "--json", "--output", "x.json"])
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(br#"{"x": 5}"#).unwrap();
        std::thread::sleep(Duration::from_millis(wait));
        // SAFETY: the process is this test's child, and has not been waited for.
        unsafe { libc::kill(child.id() as i32, libc::SIGINT) };
        child.wait_with_output().unwrap()
    };
    let output = [300, 2000, 15000].into_iter().map(interrupt).find(|output| !output.stdout.is_empty()).unwrap();
    let minimum = object(&output, 130);
    assert_eq!((&minimum["interrupted"], &minimum["value"]), (&true.into(), &25.0.into()));
    assert_eq!(fs::read_to_string(folder.join("x.json")).unwrap(), "{\"x\":5.0}\n");
}
