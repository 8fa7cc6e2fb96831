//! `width`, `latency` and `compare`, run as a user runs them.

use std::process::Command;

const BENCH: &str = env!("CARGO_BIN_EXE_gradlift-bench");

/// Whether it succeeded, and what it printed.
fn run(arguments: &[&str]) -> (bool, String) {
    let output = Command::new(BENCH).args(arguments).args(["--rounds", "1", "--seconds", "0"]).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// The rows that have a time and a speedup.
fn compared_rows(text: &str) -> usize {
    text.lines().filter(|line| line.matches('|').count() > 4 && line.ends_with("× |")).count()
}

#[test]
fn gradients_agree_with_those_written_by_hand() {
    let (succeeded, text) = run(&["width", "--size", "small", "--tolerance", "1e-10"]);
    assert!(succeeded, "{text}");
    assert_eq!(compared_rows(&text), 20, "{text}");
}

#[cfg(unix)]
#[test]
fn latency_compares_times_only_if_gradients_agree() {
    let beside = |peer: &[&str]| {
        let peer = format!("peer={}", shlex::try_join(peer.iter().copied()).unwrap());
        let output = Command::new(BENCH).args(["latency", "--rounds", "1", "--peer", &peer]).output().unwrap();
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    let (succeeded, text) = beside(&[BENCH, "first-gradient"]);
    assert!(succeeded && compared_rows(&text) == 3, "{text}");
    let (succeeded, text) =
        beside(&["sh", "-c", r#"read -r _; echo '{"nanoseconds": 1, "output": [24.2, -215.6, 88]}'"#]);
    assert!(!succeeded && text.contains("rosenbrock: peer disagrees with gradlift at output[2]"), "{text}");
}

#[cfg(unix)]
mod compare {
    use super::*;

    const START: &str = r#"{"id": 0, "kind": "start"}"#;
    const DEFINE: &str = r#"{"id": 1, "kind": "define", "module": "lse"}"#;

    /// A command that prints each line and then waits for one, or the other way round.
    fn scripted(is_eval: bool, lines: &[&str]) -> String {
        let turn = if is_eval { r#"echo "$line"; read -r _"# } else { r#"read -r _; echo "$line""# };
        shlex::try_join([&["sh", "-c", &format!("for line; do {turn}; done"), "sh"], lines].concat()).unwrap()
    }

    fn workload(description: &str) -> String {
        let head = r#""id": 2, "kind": "evaluate", "module": "lse", "function": "gradient""#;
        format!(r#"{{{head}, "description": "{description}", "input": {{"x": [1, 1]}}}}"#)
    }

    #[test]
    fn chosen_workloads_reach_the_table_and_the_chart() {
        let eval = scripted(true, &[START, DEFINE, &workload("kept"), &workload("skipped")]);
        let twin = format!("twin={}", shlex::try_join([BENCH, "tool"]).unwrap());
        let absent = format!("absent={}", scripted(false, &[r#"{"id": 0}"#, r#"{"id": 1, "success": false}"#]));
        let [table, chart] = ["md", "svg"].map(|extension| format!("{}/run.{extension}", env!("CARGO_TARGET_TMPDIR")));
        let peers = ["--peer", &twin, "--peer", &absent];
        let files = ["--table", &table, "--chart", &chart];
        let (succeeded, text) =
            run(&[&["compare", "--eval", &eval, "--workload", "lse:kept"], &peers[..], &files].concat());
        assert!(succeeded && text.contains("gradient kept") && compared_rows(&text) == 1, "{text}");
        assert_eq!(std::fs::read_to_string(table).unwrap(), text);
        assert_eq!(std::fs::read_to_string(chart).unwrap().matches("<circle").count(), 1);
    }

    #[test]
    fn every_fault_is_reported_and_fails_the_run() {
        let rejection = r#"{"id": 3, "kind": "analysis", "of": 2, "valid": false, "error": "too even"}"#;
        let eval = scripted(true, &[START, DEFINE, &workload("even"), rejection]);
        let answer =
            r#"{"id": 3, "success": true, "output": [0.5, 0.6], "timings": [{"name": "evaluate", "nanoseconds": 9}]}"#;
        let wrong = format!("wrong={}", scripted(false, &[r#"{"id": 0}"#, r#"{"id": 1, "success": true}"#, answer]));
        let (succeeded, text) = run(&[
            "compare",
            "--eval",
            &eval,
            "--workload",
            "lse:even",
            "--workload",
            "lse:odd",
            "--peer",
            &wrong,
            "--peer",
            "dead=false",
        ]);
        assert!(!succeeded && compared_rows(&text) == 0, "{text}");
        for fault in [
            "wrong: it disagrees with gradlift at output[1]: 0.6 against 0.5",
            "lse: dead: ",
            "the eval rejects gradlift's output: too even",
            "no eval sent the workload `lse:odd`",
        ] {
            assert!(text.contains(fault), "{text}");
        }
    }
}
