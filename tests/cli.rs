//! The command, run as a user runs it.
#![cfg(feature = "cli")]

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Child, Command, Stdio};

const FOLDER: &str = env!("CARGO_TARGET_TMPDIR");

fn spawn(arguments: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gradlift"));
    command.args(arguments).current_dir(FOLDER);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn finish(child: Child) -> (Option<i32>, String, String) {
    let output = child.wait_with_output().unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[track_caller]
fn printed(arguments: &[&str]) -> String {
    let (status, output, messages) = finish(spawn(arguments));
    assert_eq!((status, messages.as_str()), (Some(0), ""));
    output
}

#[track_caller]
fn fails(arguments: &[&str], wanted: i32, words: &str) {
    let (status, output, messages) = finish(spawn(arguments));
    assert!(status == Some(wanted) && output.is_empty() && messages.contains(words), "{status:?}: {messages}");
}

fn file(name: &str, contents: impl AsRef<[u8]>) -> &str {
    std::fs::write(format!("{FOLDER}/{name}"), contents).unwrap();
    name
}

#[test]
fn modules_are_read_from_beside_the_file() {
    std::fs::create_dir_all(format!("{FOLDER}/project")).unwrap();
    let source = file("project/main.gl", "mod first;\n|x| first::twice(x)");
    file("project/first.gl", "\u{feff}mod second;\r\nfn twice(x: real) -> real { second::TWO[int(x)] * x }");
    file("project/second.gl", "const TWO: [real] = [2, 2];");
    assert_eq!(printed(&["run", source, "x=1.5"]), "3.0\n");
    fails(&["run", source, "x=2"], 1, "project/first.gl:2:29: error: index 2");
    fails(&["run", "-e", "mod first; |x| x", "x=1"], 1, "1:5: error: cannot read first.gl");
    fails(&["run", source, "x=1", "--max-source", "100"], 1, "limit on bytes of source");
}

#[test]
fn prints_results_and_gradients() {
    assert_eq!(printed(&["grad", "-e", "|x| x^2", "x=3"]), "{\"value\": 9.0, \"grad\": {\"x\": 6.0}}\n");
    assert_eq!(printed(&["run", "x=[1, 2]", "-e", "|x: [real]| (len(x), -x)"]), "[2, [-1.0, -2.0]]\n");
    assert_eq!(printed(&["run", "-e", "fn main() -> int { 6 * 7 }", "--threads", "1"]), "42\n");
}

#[test]
fn arguments_come_from_a_file_or_standard_input_and_words_override_them() {
    let source = file("two.gl", "fn add(a: int, b: int) -> int { a + b }\nfn times(a: int, b: int) -> int { a * b }");
    let input = file("two.json", r#"{"a": 2, "b": 5}"#);
    assert_eq!(printed(&["run", source, "--input", input]), "10\n");
    assert_eq!(printed(&["run", source, "b=7", "--entry", "add", "--input", input]), "9\n");

    let mut child = spawn(&["run", source, "--input", "-", "a=4"]);
    child.stdin.take().unwrap().write_all(br#"{"b": 3}"#).unwrap();
    assert_eq!(finish(child), (Some(0), "12\n".into(), String::new()));
}

#[test]
fn a_file_may_hold_spare_keys_and_bad_values_that_are_overridden() {
    let (source, input) = ("|xs: [real], i: int| xs[i]", file("spare.json", r#"{"xs": [1, NaN], "i": "?", "j": 0}"#));
    assert_eq!(printed(&["run", "-e", source, "--input", input, "i=1.0"]), "\"NaN\"\n");
    fails(&["run", "-e", source, "--input", input], 1, "argument `i`: expected `int`");
    fails(&["run", "-e", source, "--input", input, "i=2"], 1, r#"no parameter takes the input's "j""#);
    assert_eq!(printed(&["run", "-e", "|limit: Option<int>| limit"]), "\"None\"\n");
}

#[test]
fn a_bare_carriage_return_ends_a_line() {
    let source = file("classic.gl", "// Picks.\rfn main(xs: [real]) -> real {\r\r  abs(xs[1])\r}\r");
    fails(&["run", source, "xs=[]"], 1, "classic.gl:4:7");
    fails(&["check", source, "xs=[0, 0]"], 1, "classic.gl:4:3");
    fails(&["run", source, "--input", file("classic.json", "{\r\"xs\": [1,\r2 3]\r}")], 1, "line 3 column 3");
}

#[test]
fn an_assert_without_a_message_shows_its_condition() {
    for assertion in ["assert((x + 1) > 3)", r#"assert((x + 1) > 3, "")"#] {
        fails(
            &["run", "-e", &format!("|x| {{ {assertion}; x }}"), "x=1"],
            1,
            "error: assertion failed: `(x + 1) > 3`\n",
        );
    }
}

#[test]
fn files_may_have_a_byte_order_mark_crlf_and_tabs() {
    let source = file("windows.gl", "\u{feff}// Picks.\r\nfn main(θ: [real], i: int) -> real {\r\n\tθ[i]\r\n}\r\n");
    let input = file("windows.json", "\u{feff}{\r\n\t\"θ\": [1.5, 2.5]\r\n}\r\n");
    assert_eq!(printed(&["run", source, "--input", input, "i=1"]), "2.5\n");
    fails(&["run", source, "--input", input, "i=2"], 1, "windows.gl:3:2");
    fails(&["run", source, "--input", file("wide.json", b"\xff\xfe{\0}\0")], 1, "save it as UTF-8");
}

#[test]
fn a_fault_in_the_program_or_its_input_is_status_1() {
    let source = file("typo.gl", "fn main(speed: real) -> real {\n    sped * 2\n}");
    fails(&["grad", source, "speed=1"], 1, "typo.gl:2:5");
    fails(&["grad", source, "speed=1"], 1, "sped * 2");
    fails(&["grad", "-e", "|speed| speed", "sped=1"], 1, "did you mean `speed`?");
    fails(&["grad", "-e", "|speed| speed"], 1, ":1:2: error: argument `speed`");
    fails(&["grad", "-e", "|a, b| a", "a=1", "b=[]"], 1, ":1:5: error: argument `b`");
    fails(&["grad", "-e", "|speed| speed", "speed=fast"], 1, "invalid JSON");
    fails(&["run", "absent.gl"], 1, "cannot read absent.gl");
    fails(&["run", "-e", "|x| x", "--input", "absent.json"], 1, "cannot read absent.json");
}

#[test]
fn wrong_usage_is_status_2() {
    fails(&[], 2, "Usage");
    fails(&["run"], 2, "FILE");
    fails(&["differentiate", "a.gl"], 2, "differentiate");
    fails(&["run", "-e", "|x| x", "3"], 2, "name=JSON");
    fails(&["emit", "-e", "|x| x"], 2, "--stage");
    for (flag, value) in [("--timeout", "0"), ("--timeout", "NaN"), ("--max-memory", "lots"), ("--threads", "0")] {
        fails(&["run", "-e", "|x| x", "x=1", flag, value], 2, flag);
    }
}

#[test]
fn flags_set_the_limits() {
    let refuses = |source, flag, value, words| fails(&["run", "-e", source, "x=1", flag, value], 1, words);
    refuses("|x| { let mut y = x; while y > 0 { y += 1; } y }", "--timeout", "0.05", "50ms");
    refuses("|x: int| [x; 1000000 * x]", "--max-memory", "2M", "2 MiB");
    refuses("fn main(x: real) -> real { sin(main(x)) }", "--max-stack", "64KiB", "64 KiB");
    refuses("|x| ((((x))))", "--max-nesting", "3", "nest");
    refuses("|x| sum(softmax([x, x]))", "--max-operations", "3", "operations");
    fails(&["run", file("long.gl", "|x| x + x + x"), "--max-source", "8"], 1, "--max-source");
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let mut child = spawn(&["run", "-e", "|n: int| [0.5; n]", "n=1000000"]);
    drop(child.stdout.take());
    assert_eq!(finish(child), (Some(0), String::new(), String::new()));
}

#[test]
fn bench_times_the_derivative_that_the_entry_has() {
    for (source, memory, derivative) in [
        ("|x: [real]| norm(x)", "1G", Some("grad_ns")),
        ("|x: [real]| (x * x, norm(x))", "1G", Some("jacobian_ns")),
        ("|x: [real]| len(x)", "1G", None),
        ("|x: [real]| [x[0]; 200000]", "3M", None),
    ] {
        let timings = printed(&["bench", "-e", source, "x=[3, 4]", "--max-memory", memory]);
        let timings: BTreeMap<&str, f64> = serde_json::from_str(&timings).unwrap();
        let names = ["compile_ns"].into_iter().chain(derivative).chain(["value_ns"]);
        assert!(timings.keys().copied().eq(names) && timings.values().all(|&time| time > 0.0), "{timings:?}");
    }
    fails(&["bench", "-e", "|x| [x, y]", "x=1"], 1, "`y` is not defined");
}

#[test]
fn emit_prints_each_stage() {
    let stages = ["first-order", "adjoint", "optimized", "clif", "asm"];
    let texts = stages.map(|stage| printed(&["emit", "-e", "|x, y| sin(x) / y", "--stage", stage]));
    assert!(texts.iter().all(|text| text.contains("div") || text.contains(" / ")), "{texts:#?}");
    assert!(texts.windows(2).all(|pair| pair[0] != pair[1]));
}

/// Each `$` line of a `console` block prints the lines below it. One with none below must only succeed.
#[cfg(unix)]
#[test]
fn the_manual_shows_what_the_command_prints() {
    let binary = std::path::Path::new(env!("CARGO_BIN_EXE_gradlift"));
    let path = format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let pages = ["command-line", "fitting", "minimizing", "sampling", "tables"];
    let page =
        pages.map(|name| std::fs::read_to_string(format!("docs/{name}.md")).unwrap()).concat().replace("\r\n", "\n");
    std::fs::create_dir_all(format!("{FOLDER}/examples")).unwrap();
    for name in ["examples/decay.csv", "examples/schools.gl", "examples/schools.json"] {
        file(name, std::fs::read(name).unwrap());
    }
    let blocks = page.split("```console").skip(1).map(|rest| rest.split("```").next().unwrap());
    let transcripts: Vec<_> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    assert!(!transcripts.is_empty());
    for transcript in transcripts {
        let (line, wanted) = transcript.split_once('\n').unwrap_or((transcript, ""));
        let output = Command::new("sh").args(["-c", line]).env("PATH", &path).current_dir(FOLDER).output().unwrap();
        let shown = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        match wanted.trim_end() {
            "" => assert!(output.status.success(), "{line}: {shown}"),
            wanted => assert_eq!(shown.trim_end(), wanted, "{line}"),
        }
    }
}
