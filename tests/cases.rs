//! Runs every `.gl` file under `tests/cases` and `examples`, and every `gl` block of the README and `docs`.
//!
//! A case is a program whose comments hold calls, and what each must give:
//!
//! ```text
//! //> MODE[:ENTRY] ARGS    MODE is run, grad or check; ARGS is the JSON input
//! //= JSON                 this result, to 1e-9 relative or 1e-12 absolute
//! //== JSON                this result, to 1e-12 relative however small
//! //~ JSON                 this result of a solver, to 1e-5 relative or 1e-8 absolute
//! //= clean                check finds nothing
//! //! [WORD]               an error or finding that holds WORD, on the line marked `// here` if one is
//! ```
//!
//! Each call is made optimised, unoptimised, with every loop on threads, with every access tested, and at each lower CPU level, with the IR
//! verified after every pass. A block of the docs that has no calls must compile. `CASE=text cargo test --test cases`
//! runs the files whose path holds `text`, `BUILD=optimised` runs one build, and `TIMEOUT=600` allows a slow machine that
//! many seconds for each call.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{env, fs, thread};

use gradlift::jit::{CpuLevel, Options};
use gradlift::{Error, ErrorKind, Limits};
use serde_json::Value;

/// These run the same scheduled IR, in vectors of each width.
const SAME_BITS: [&str; 3] = ["optimised", "narrow", "avx2"];

struct Case {
    file: String,
    /// A block of the docs is preceded by blank lines, so that line numbers are those of its file.
    source: String,
    needs_calls: bool,
}

struct Call<'case> {
    line: usize,
    mode: &'case str,
    entry: Option<&'case str>,
    arguments: &'case str,
    expected: Expected<'case>,
}

enum Expected<'case> {
    Result { json: &'case str, relative: f64, absolute: f64 },
    Error { word: &'case str },
}

fn files(path: &Path, found: &mut Vec<PathBuf>) {
    match fs::read_dir(path) {
        Ok(entries) => entries.for_each(|entry| files(&entry.unwrap().path(), found)),
        Err(_) => found.extend(path.exists().then(|| path.to_owned())),
    }
}

fn cases() -> Vec<Case> {
    let mut paths = Vec::new();
    ["tests/cases", "examples", "README.md", "docs"].iter().for_each(|root| files(Path::new(root), &mut paths));
    paths.sort();
    let filter = env::var("CASE").unwrap_or_default();
    let mut cases = Vec::new();
    for file in paths.iter().map(|path| path.display().to_string()).filter(|file| file.contains(&filter)) {
        let text = || fs::read_to_string(&file).unwrap();
        if file.ends_with(".gl") {
            cases.push(Case { source: text(), file, needs_calls: true });
        } else if file.ends_with(".md") {
            cases.extend(blocks(&text()).map(|source| Case { file: file.clone(), source, needs_calls: false }));
        }
    }
    cases
}

fn blocks(markdown: &str) -> impl Iterator<Item = String> {
    let openings = markdown.lines().enumerate().filter(|(_, line)| line.trim() == "```gl");
    openings.map(|(index, _)| {
        let lines = markdown.lines().skip(index + 1).take_while(|line| line.trim() != "```");
        "\n".repeat(index + 1) + &lines.collect::<Vec<_>>().join("\n")
    })
}

fn calls(source: &str) -> Result<Vec<Call<'_>>, String> {
    let (mut calls, mut lines) = (Vec::new(), (1..).zip(source.lines()));
    while let Some((line, text)) = lines.next() {
        if text.starts_with("//=") {
            return Err(format!("line {line}: a result with no call before it"));
        }
        let Some(call) = text.strip_prefix("//>") else { continue };
        let (head, arguments) = call.trim().split_once(' ').ok_or(format!("line {line}: a call with no arguments"))?;
        let (mode, entry) = head.split_once(':').map_or((head, None), |(mode, entry)| (mode, Some(entry)));
        let answer = lines.next().map_or("", |(_, text)| text);
        let expected = if let Some(json) = answer.strip_prefix("//==") {
            Expected::Result { json, relative: 1e-12, absolute: 0.0 }
        } else if let Some(json) = answer.strip_prefix("//~") {
            Expected::Result { json, relative: 1e-5, absolute: 1e-8 }
        } else if let Some(json) = answer.strip_prefix("//=") {
            Expected::Result { json, relative: 1e-9, absolute: 1e-12 }
        } else if let Some(word) = answer.strip_prefix("//!") {
            Expected::Error { word: word.trim() }
        } else {
            return Err(format!("line {line}: a call with no result after it"));
        };
        calls.push(Call { line, mode, entry, arguments, expected });
    }
    Ok(calls)
}

fn builds() -> Vec<(String, Options)> {
    let seconds = env::var("TIMEOUT").map_or(30, |seconds| seconds.parse().unwrap());
    let limits = Limits { timeout: Some(Duration::from_secs(seconds)), ..Limits::default() };
    let optimised = Options::new().limits(limits).verify(true);
    let mut builds = vec![("optimised".into(), optimised.clone()), ("plain".into(), optimised.clone().optimize(false))];
    builds.push(("audited".into(), optimised.clone().audit(true)));
    builds.push(("threaded".into(), optimised.clone().eager(true)));
    builds.push(("narrow".into(), optimised.clone().narrow(true)));
    for level in CpuLevel::available().filter(|&level| level < CpuLevel::detect()) {
        builds.push((format!("{level:?}").to_lowercase(), optimised.clone().cpu_level(level)));
    }
    builds.retain(|(name, _)| env::var("BUILD").map_or(true, |wanted| wanted == *name));
    builds
}

/// The result as JSON or the program's error, unless the call breaks a promise that holds for every program.
fn perform(case: &Case, call: &Call, options: &Options) -> Result<Result<String, Error>, String> {
    let options = call.entry.iter().fold(options.clone(), |options, entry| options.entry(*entry));
    let mut broken = None;
    let outcome = match call.mode {
        "run" => options.program(&case.source).and_then(|program| {
            let mut context = program.context();
            context.bind_json_object(call.arguments)?;
            let result = context.run()?.to_string();
            broken = (context.counters().live_bytes > 0).then(|| "memory is still in use after the call".into());
            Ok(result)
        }),
        "grad" => options.grad(&case.source).and_then(|function| {
            let mut context = function.context();
            context.bind_json_object(call.arguments)?;
            let result = context.run()?.to_string();
            let x = context.point()?;
            let (with_gradient, alone) = (context.call(&x, &mut vec![0.0; x.len()])?, context.value(&x)?);
            let run: f64 =
                options.program(&case.source)?.context().bind_json_object(call.arguments)?.run()?.deserialize()?;
            let differs = |value: f64| value.to_bits() != alone.to_bits() && !(value.is_nan() && alone.is_nan());
            if differs(with_gradient) || differs(run) {
                broken = Some(format!("the value is {alone:e}, but {with_gradient:e} by `grad` and {run:e} by `run`"));
            } else if context.run()?.to_string() != result {
                broken = Some("a warm call gives other bits than the first".into());
            } else if context.counters().live_bytes > 0 {
                broken = Some("memory is still in use after the call".into());
            }
            Ok(result)
        }),
        "check" => check(case, call, &options),
        mode => return Err(format!("there is no mode `{mode}`")),
    };
    broken.map_or(Ok(outcome), Err)
}

/// The findings, a paragraph each.
fn check(case: &Case, call: &Call, options: &Options) -> Result<String, Error> {
    let findings = if let Ok(function) = options.grad(&case.source) {
        let mut context = function.context();
        let x = context.bind_json_object(call.arguments)?.point()?;
        context.check(&x)?
    } else {
        let mut context = options.function(&case.source)?.context();
        let x = context.bind_json_object(call.arguments)?.point()?;
        context.check(&x)?
    };
    Ok(findings.iter().map(|finding| format!("{finding}\n\n")).collect())
}

/// Whether a message holds a word, and names the marked lines.
fn mentions(case: &Case, message: &str, word: &str) -> Result<(), String> {
    let marked = (1..).zip(case.source.lines()).filter(|(_, text)| text.ends_with("// here"));
    let mut needed = marked.map(|(line, _)| format!(":{line}:")).chain([word.to_string()]);
    needed.find(|part| !message.contains(part)).map_or(Ok(()), |part| Err(format!("no `{part}` in {message}")))
}

fn judge(case: &Case, call: &Call, outcome: Result<String, Error>) -> Result<(), String> {
    match (outcome, &call.expected) {
        (Ok(found), Expected::Result { json, .. }) if call.mode == "check" => {
            if found.is_empty() && json.trim() == "clean" { Ok(()) } else { Err(format!("wanted {json}, got {found}")) }
        }
        (Ok(found), Expected::Error { word }) if call.mode == "check" && !found.is_empty() => {
            mentions(case, &found, word)
        }
        (Ok(got), &Expected::Result { json, relative, absolute }) => {
            let parse = |json| serde_json::from_str(json).map_err(|error| format!("{error} in {json:.300}"));
            compare(&parse(json)?, &parse(&got)?, relative, absolute).map_err(|fault| format!("result{fault:.300}"))
        }
        (Ok(got), Expected::Error { .. }) => Err(format!("wanted an error, got {got:.300}")),
        (Err(error), Expected::Error { word }) if error.kind() != ErrorKind::Internal => {
            mentions(case, &error.to_string(), word)
        }
        (Err(error), _) => Err(format!("{:.2000}", error.to_string())),
    }
}

fn compare(wanted: &Value, got: &Value, relative: f64, absolute: f64) -> Result<(), String> {
    let inside = |step: String, wanted, got| compare(wanted, got, relative, absolute).map_err(|fault| step + &fault);
    let close = |wanted: f64, got: f64| (wanted - got).abs() <= relative * wanted.abs() + absolute;
    match (wanted, got) {
        (Value::Object(wanted), Value::Object(got))
            if wanted.len() == got.len() && wanted.keys().all(|key| got.contains_key(key)) =>
        {
            wanted.iter().try_for_each(|(key, wanted)| inside(format!(".{key}"), wanted, &got[key]))
        }
        (Value::Array(wanted), Value::Array(got)) if wanted.len() == got.len() => {
            (0..got.len()).try_for_each(|index| inside(format!("[{index}]"), &wanted[index], &got[index]))
        }
        _ if wanted == got => Ok(()),
        // Ints are exact: the tolerance would hide an error in the last digits of a large one.
        (Value::Number(a), Value::Number(b)) if b.is_f64() && close(a.as_f64().unwrap(), b.as_f64().unwrap()) => Ok(()),
        _ => Err(format!(": wanted {wanted}, got {got}")),
    }
}

/// The faults of one case, each with the builds that have it.
fn faults(case: &Case) -> Vec<String> {
    let file = &case.file;
    let calls = match calls(&case.source) {
        Ok(calls) if !calls.is_empty() => calls,
        Ok(_) if case.needs_calls => return vec![format!("{file}: no calls")],
        Ok(_) => return Vec::from_iter(Options::new().file(file).program(&case.source).err().map(|e| e.to_string())),
        Err(fault) => return vec![format!("{file}: {fault}")],
    };
    let fault = |call: &Call| {
        let mut exact = None;
        let failed = |(name, options): (String, Options)| {
            let verdict = perform(case, call, &options.file(file)).and_then(|outcome| {
                let found = outcome.as_ref().ok().filter(|_| SAME_BITS.contains(&&*name)).cloned();
                judge(case, call, outcome)?;
                let differs = found.filter(|found| exact.get_or_insert_with(|| found.clone()) != found);
                differs.map_or(Ok(()), |found| Err(format!("other bits than with the widest vectors: {found:.300}")))
            });
            Some((name, verdict.err()?))
        };
        let (names, faults): (Vec<_>, Vec<_>) = builds().into_iter().filter_map(failed).unzip();
        faults.first().map(|fault| format!("{file}:{} ({}): {fault}", call.line, names.join(", ")))
    };
    calls.iter().filter_map(fault).collect()
}

#[test]
fn every_case_gives_its_result() {
    let (cases, next, failed) = (cases(), AtomicUsize::new(0), AtomicUsize::new(0));
    assert!(!cases.is_empty() && !builds().is_empty(), "CASE or BUILD matches nothing");
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some(case) = cases.get(next.fetch_add(1, Ordering::Relaxed)) {
                    // Shown with `--nocapture`, to find a case that crashes.
                    println!("{}", case.file);
                    let faults = faults(case);
                    faults.iter().for_each(|fault| eprintln!("FAILED {fault}\n"));
                    failed.fetch_add(usize::from(!faults.is_empty()), Ordering::Relaxed);
                }
            });
        }
    });
    let failed = failed.into_inner();
    assert!(failed == 0, "{failed} of {} cases failed", cases.len());
}

#[test]
fn a_wrong_expectation_is_a_fault() {
    let faults_of = |comments: &str| {
        let source = format!("fn main(x: [real]) -> real {{\n    x[0] * x[1]\n}}\n{comments}");
        faults(&Case { file: "sample.gl".into(), source, needs_calls: true }).len()
    };
    assert_eq!(faults_of("//> grad {\"x\": [2, 3]}\n//= {\"value\": 6, \"grad\": {\"x\": [3, 2]}}"), 0);
    for wrong in [
        "",
        "//> run {\"x\": [2, 3]}",
        "//> run {\"x\": [2, 3]}\n//= 6.0001",
        "//> run {\"x\": [2, 3]}\n//== 6.0000000001",
        "//> run {\"x\": [2, 3]}\n//!",
        "//> run {\"x\": [2]}\n//= 6",
        "//> check {\"x\": [2, 3]}\n//!",
        "//> check {\"x\": [1e200, 1e200]}\n//= clean",
        "//> run {\"x\": [2]}\n//! overflow",
        "//> run {\"x\": [2]}\n//!\n// here",
        "//> grad {\"x\": [2, 3]}\n//= {\"value\": 6, \"grad\": {\"x\": [2, 3]}}",
    ] {
        assert_eq!(faults_of(wrong), 1, "{wrong}");
    }
}
