//! Runs the files in `tests/passes`. Each shows what one pass does, and what it leaves alone:
//!
//! ```text
//! //> PASS [in STAGE]    a case: comments, then IR. The pass runs on the last function
//! //= becomes            the functions that are new or have changed follow
//! //= unchanged          the pass must leave it alone
//! ```
//!
//! A pass of the optimiser is followed by the simplifier and dead code elimination, as it is in the pipeline, and
//! accesses that are proved before it must be after it.
//! `BLESS=1 cargo test --lib file_tests` rewrites what follows each `//= becomes`, and `CASE=text` picks files.

use crate::ir::{self, Effects, FuncId, Parsed, Program};
use crate::opt::{self, Optimizer};
use crate::{Limits, schedule};
use std::path::{Path, PathBuf};
use std::{env, fs};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/passes");
const BECOMES: &str = "//= becomes\n";
const UNCHANGED: &str = "//= unchanged\n";

type Pass = fn(&mut Program, FuncId);

/// The passes that are not in the optimiser's tables. Scheduling runs as a whole, with or without vectors.
const OTHER_PASSES: &[(&str, Pass)] = &[
    ("simplify", |program, id| optimizer().prepare(program, id)),
    ("dce", |program, id| with_effects(program, id, |func, effects| _ = opt::remove_dead_code(func, effects))),
    ("outline", |program, id| opt::cut_long_functions(program, &[id], true)),
    ("destination_passing", |program, id| _ = opt::deliver(program, id, true)),
    ("rounding", fix_rounding),
    ("reassociation", fix_rounding),
    ("parallelize", |program, id| {
        let effects = Effects::new(program, &[id]);
        schedule::Parallelizer::new(false).choose(program, &effects, id, false);
    }),
    ("bufferization", |program, id| run_scheduler(program, id, false)),
    ("parallel_outlining", |program, id| run_scheduler(program, id, false)),
    ("holds", |program, id| run_scheduler(program, id, false)),
    ("flushes", |program, id| run_scheduler(program, id, false)),
    ("vectorize", |program, id| run_scheduler(program, id, true)),
];

fn optimizer() -> Optimizer {
    Optimizer::new(true, true, Limits::default())
}

fn with_effects(program: &mut Program, id: FuncId, pass: fn(&mut ir::Func, &Effects)) {
    let effects = Effects::new(program, &[id]);
    pass(&mut program.funcs[id], &effects);
}

fn fix_rounding(program: &mut Program, id: FuncId) {
    schedule::fix_rounding(&mut program.funcs[id], &mut program.boxes, true, true);
}

fn run_scheduler(program: &mut Program, id: FuncId, vectorize: bool) {
    let mut funcs = program.reachable(&[id]);
    schedule::schedule(program, &mut funcs, vectorize);
    funcs.into_iter().for_each(|func| with_effects(program, func, opt::clean_up));
}

/// The functions that a pass changes or adds.
fn changes(heading: &str, input: &str) -> Result<String, String> {
    let mut parsed = ir::parse(input)?;
    let (root, before) = (parsed.root(), parsed.show());
    let other = OTHER_PASSES.iter().find(|(name, _)| *name == heading);
    let was_proved = other.is_none() && ir::verify_bounds(&parsed.program, &[root]).is_ok();
    let changes = |parsed: &Parsed| {
        ir::verify(&parsed.program, &[root])?;
        if was_proved {
            ir::verify_bounds(&parsed.program, &[root])?;
        }
        let after = parsed.show();
        let changed = after.split("\n\n").map(str::trim).filter(|item| !before.contains(item));
        Ok::<_, String>(changed.collect::<Vec<_>>().join("\n\n"))
    };
    changes(&parsed)?;
    if let Some((_, pass)) = other {
        pass(&mut parsed.program, root);
        return changes(&parsed);
    }
    let mut optimizer = optimizer();
    optimizer.prepare(&mut parsed.program, root);
    let early = changes(&parsed)?;
    if !early.is_empty() {
        return Err(format!("even without the pass, it becomes\n{early}"));
    }
    let (name, stage) = heading.split_once(" in ").map_or((heading, None), |(name, stage)| (name, Some(stage)));
    optimizer.run_pass(name, stage, &mut parsed.program, root).ok_or("there is no such pass")?;
    changes(&parsed)
}

/// A case as it should read. No blessing turns one that changes into one that does not, or the reverse.
fn blessed(case: &str) -> Result<String, String> {
    let (heading, rest) = case.split_once('\n').ok_or("it has no IR")?;
    let (input, answer) = rest.split_at(rest.find("//= ").ok_or("it has no `//=`")?);
    let changes = changes(heading, input)?;
    match (answer.starts_with(BECOMES), changes.is_empty()) {
        (true, false) => Ok(format!("{heading}\n{input}{BECOMES}{changes}\n")),
        (false, true) => Ok(format!("{heading}\n{input}{UNCHANGED}")),
        (true, true) => Err("the pass leaves it alone".into()),
        (false, false) => Err(format!("the pass must leave it alone, but it becomes\n{changes}")),
    }
}

/// The faults in a file, and its text as it should read.
fn check(text: &str, bless: bool) -> (Vec<String>, String) {
    let mut cases = text.split("\n//> ");
    let (mut faults, mut parts) = (Vec::new(), Vec::from_iter(cases.next().map(String::from)));
    for (number, case) in (1..).zip(cases) {
        let outcome = blessed(case);
        match &outcome {
            Ok(wanted) if bless || wanted == case => {}
            Ok(wanted) => faults.push(format!("case {number} now reads\n//> {wanted}")),
            Err(fault) => faults.push(format!("case {number}: {fault}")),
        }
        parts.push(outcome.unwrap_or_else(|_| case.into()));
    }
    (faults, parts.join("\n//> "))
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display())).replace("\r\n", "\n")
}

#[test]
fn every_pass_does_what_its_file_shows() {
    let (filter, bless) = (env::var("CASE").unwrap_or_default(), env::var_os("BLESS").is_some());
    let mut paths: Vec<PathBuf> = fs::read_dir(FOLDER).unwrap().map(|file| file.unwrap().path()).collect();
    paths.retain(|path| path.file_name().unwrap().to_string_lossy().contains(&filter));
    let mut failed = 0;
    for path in paths {
        let text = read(&path);
        let (faults, wanted) = check(&text, bless);
        faults.iter().for_each(|fault| eprintln!("{}: {fault}\n", path.display()));
        failed += faults.len();
        if bless && wanted != text {
            fs::write(&path, wanted).unwrap();
        }
    }
    assert!(failed == 0, "{failed} cases failed");
}

#[test]
fn every_pass_has_a_case_that_it_changes_and_one_that_it_does_not() {
    for name in Optimizer::pass_names().chain(OTHER_PASSES.iter().map(|(name, _)| *name)) {
        let text = read(&Path::new(FOLDER).join(format!("{name}.ir")));
        let cases = || text.split("\n//> ").skip(1).filter(|case| case.split_whitespace().next() == Some(name));
        for answer in [BECOMES, UNCHANGED] {
            assert!(cases().any(|case| case.contains(answer)), "{name}.ir has no case with {answer}");
        }
    }
}

#[test]
fn a_wrong_expectation_is_a_fault() {
    let (dead, clean) = ("fn f(x: real) -> () {\n  y: real = neg x\n}\n", "fn f(x: real) -> () {\n}\n");
    let faults =
        |pass: &str, input: &str, answer: &str, bless| check(&format!("\n//> {pass}\n{input}{answer}"), bless).0;
    assert_eq!(faults("dce", dead, &format!("{BECOMES}{clean}"), false).len(), 0);
    assert_eq!(faults("dce", dead, &format!("{BECOMES}{dead}"), false).len(), 1);
    assert_eq!(faults("dce", dead, UNCHANGED, true).len(), 1);
    assert_eq!(faults("dce", clean, BECOMES, true).len(), 1);
    assert_eq!(faults("licm", dead, BECOMES, true).len(), 1);
    assert_eq!(faults("licm in nothing", clean, UNCHANGED, true).len(), 1);
}
