//! Checks compiled values and derivatives of generated programs against the reference interpreter.
//!
//! `GENERATED_COUNT` and `GENERATED_SEED` choose how many programs to try, and the seed of the first. A failure prints
//! its program, shrunk.

mod choices;
mod generator;
mod reference;

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use generator::{Case, Tree};
use gradlift::jit::{CpuLevel, Options, Stage};
use gradlift::types::typed::Program;
use gradlift::{Error, ErrorKind, Limits};
use reference::{Interpreter, Stop, Value};
use serde_json::{Value as Json, json};

/// `main` weighs the outputs of the model, so its gradient is `Jᵀw`. `tangent` gives the outputs and `Jv`.
const ENTRIES: &str = "\
fn outputs(x: real, y: real, xs: [real], ys: [real], w: [[real]], zs: [real], rs: [[real]], data k: int, data ds: [real], data picks: [int]) -> [real] {
    model(x, y, xs, ys, w, zs, rs, k, ds, picks)
}
fn main(x: real, y: real, xs: [real], ys: [real], w: [[real]], zs: [real], rs: [[real]], data k: int, data ds: [real], data picks: [int]) -> real {
    let outputs = model(x, y, xs, ys, w, zs, rs, k, ds, picks);
    outputs[0] + 0.5 * outputs[len(outputs) - 1]
}
type Inputs = (real, real, [real], [real], [[real]], [real], [[real]]);
fn tangent(point: Inputs, direction: Inputs, k: int, ds: [real], picks: [int]) -> ([real], [real]) {
    jvp(|(x, y, xs, ys, w, zs, rs)| model(x, y, xs, ys, w, zs, rs, k, ds, picks), point, direction)
}
";

/// What a seed compiles besides the gradient and the tangent.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Root {
    Jacobian,
    Hessian,
    Hvp,
}

impl Root {
    fn of(case: &Case) -> Option<Root> {
        /// A Hessian takes a run for each input.
        const MOST_INPUTS: usize = 200;
        match case.seed % 11 {
            1 | 6 => Some(Root::Jacobian),
            3 | 8 if value(&case.point).floats().len() <= MOST_INPUTS => Some(Root::Hessian),
            3 | 8 => Some(Root::Hvp),
            _ => None,
        }
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn weigh(outputs: &[f64]) -> f64 {
    outputs[0] + 0.5 * outputs[outputs.len() - 1]
}

/// The steps that the reference may take for one derivative.
const FUEL: usize = 400_000;

#[derive(Clone, Debug)]
struct Answers {
    /// The outputs of the model.
    outputs: Vec<f64>,
    /// The value of `main`.
    weighted: f64,
    /// `Jv`
    tangents: Vec<f64>,
    /// `Jᵀw`
    gradient: Vec<f64>,
    /// `Hv`, if the seed has a root that takes second derivatives.
    curvature: Vec<f64>,
}

enum Verdict {
    Agrees,
    /// No call used the bad index, and all reported it if the result depends on it.
    Reports,
    /// The program has no answer that is worth comparing.
    Skipped(&'static str),
    /// What was being checked, and what went wrong.
    Fails(String, String),
}

fn value<'p>(json: &Json) -> Value<'p> {
    match json {
        Json::Array(items) => items.iter().map(value).collect(),
        number => number.as_i64().map_or_else(|| Value::Real(number.as_f64().unwrap().into()), Value::Int),
    }
}

fn interpret<'p>(program: &'p Program, case: &Case) -> Result<Answers, &'static str> {
    let (point, data) = (value(&case.point), value(&case.data));
    let model = |point: Value<'p>| Interpreter::new(program, FUEL, None).entry([point.items(), data.items()].concat());
    let explain = |stop| if let Stop::Failed(why) = stop { why } else { "too long for the reference" };
    let (outputs, tangents) = reference::jvp(&model, &point, &value(&case.direction)).map_err(explain)?;
    let count = outputs.items().len();
    let weight = |index| weigh(&(0..count).map(|other| f64::from(other == index)).collect::<Vec<_>>()).into();
    let weights = outputs.tangent((0..count).map(weight));
    let gradient_at = |point: Value<'p>| Ok(reference::vjp(&model, &point, &weights)?.1);
    let (gradient, curvature) = match Root::of(case) {
        Some(Root::Hessian | Root::Hvp) => reference::jvp(&gradient_at, &point, &value(&case.direction)),
        _ => gradient_at(point).map(|gradient| (gradient, Value::unit())),
    }
    .map_err(explain)?;
    let [outputs, tangents, gradient, curvature] = [outputs, tangents, gradient, curvature].map(|all| all.floats());
    let answers = Answers { weighted: weigh(&outputs), outputs, tangents, gradient, curvature };
    let all = [&answers.outputs[..], &answers.tangents, &answers.gradient, &answers.curvature].concat();
    if all.iter().all(|number| number.abs() < 1e30) { Ok(answers) } else { Err("overflows") }
}

/// Whether the value of `main` depends on what a bad index reads or writes. If so, the error cannot go unreported.
fn needs_bad_access(program: &Program, case: &Case) -> bool {
    let arguments = [value(&case.point).items(), value(&case.data).items()].concat();
    let run = |stand_in| Interpreter::new(program, FUEL, Some(stand_in)).entry(arguments.clone());
    let (Ok(one), Ok(other)) = (run(0.7), run(-1.3)) else { return false };
    (1e-6..1e6).contains(&(weigh(&one.floats()) - weigh(&other.floats())).abs())
}

/// The largest difference, relative to the largest of `wanted` or to 1.
fn distance(wanted: &[f64], found: &[f64]) -> f64 {
    let scale = wanted.iter().fold(1.0, |scale, number| number.abs().max(scale));
    let gaps = wanted.iter().zip(found).map(|(wanted, found)| (wanted - found).abs() / scale);
    let gap = gaps.map(|gap| if gap.is_nan() { f64::INFINITY } else { gap }).fold(0.0, f64::max);
    if wanted.len() == found.len() { gap } else { f64::INFINITY }
}

impl Answers {
    /// How far these are from `wanted`, and from `<w, Jv> = <Jᵀw, v>`.
    fn distances(&self, wanted: &Answers, case: &Case) -> [(&'static str, f64); 5] {
        let values = |answers: &Answers| [&answers.outputs[..], &[answers.weighted]].concat();
        let direction = value(&case.direction).floats();
        let terms = self.gradient.iter().zip(direction).map(|(gradient, direction)| gradient * direction);
        let scale = terms.clone().map(f64::abs).chain(self.tangents.iter().map(|tangent| tangent.abs())).sum();
        [
            ("value", distance(&values(wanted), &values(self))),
            ("tangent", distance(&wanted.tangents, &self.tangents)),
            ("gradient", distance(&wanted.gradient, &self.gradient)),
            ("curvature", distance(&wanted.curvature, &self.curvature)),
            ("<w, Jv> = <Jᵀw, v>", distance(&[weigh(&self.tangents), scale], &[terms.sum(), scale])),
        ]
    }
}

/// A difference is excused only if rounding errors alone move the reference about as far.
fn compare(who: &str, found: &Answers, wanted: &Answers, program: &Program, case: &Case) -> Verdict {
    let Some((what, gap)) = found.distances(wanted, case).into_iter().find(|&(_, gap)| gap > 1e-9) else {
        return Verdict::Agrees;
    };
    let is_sensitive = |seed| match reference::with_rounding_noise(seed, || interpret(program, case)) {
        Ok(noisy) => noisy.distances(wanted, case).iter().any(|&(_, noise)| noise > gap.min(1e-3) / 30.0),
        Err(_) => true,
    };
    if (0..64).any(is_sensitive) {
        return Verdict::Skipped("sensitive to rounding");
    }
    Verdict::Fails(format!("{who}: {what}"), format!("off by {gap:e}\nwanted {wanted:.4?}\nfound  {found:.4?}"))
}

/// What went wrong, cut to a form that stays the same while the program shrinks.
fn failure(who: &str, error: &Error) -> Verdict {
    let gist: String = error.message().chars().filter(|character| !character.is_ascii_digit()).take(50).collect();
    Verdict::Fails(format!("{who}: {gist}"), error.to_string())
}

fn arguments(case: &Case) -> (Json, Json) {
    let ([x, y, xs, ys, w, zs, rs], [k, ds, picks]) =
        (std::array::from_fn(|i| &case.point[i]), std::array::from_fn(|i| &case.data[i]));
    let of_main =
        json!({ "x": x, "y": y, "xs": xs, "ys": ys, "w": w, "zs": zs, "rs": rs, "k": k, "ds": ds, "picks": picks });
    (of_main, json!({ "point": case.point, "direction": case.direction, "k": k, "ds": ds, "picks": picks }))
}

/// What compiled code gives. Each call may fail on its own.
struct Calls {
    value: Result<f64, Error>,
    gradient: Result<(f64, Vec<f64>), Error>,
    tangent: Result<(Vec<f64>, Vec<f64>), Error>,
}

impl Calls {
    fn make(options: &Options, source: &str, case: &Case) -> Result<Calls, Error> {
        let (of_main, of_tangent) = arguments(case);
        let mut main = options.grad(source)?.context();
        let x = main.bind_json_object(&of_main.to_string())?.point()?;
        let mut gradient = vec![0.0; x.len()];
        let mut tangent = options.clone().entry("tangent").program(source)?.context();
        Ok(Calls {
            value: main.value(&x),
            gradient: main.call(&x, &mut gradient).map(|value| (value, gradient)),
            tangent: tangent.bind_json_object(&of_tangent.to_string())?.run().and_then(|result| result.deserialize()),
        })
    }

    fn bits(&self) -> Vec<u64> {
        let gradient = self.gradient.iter().flat_map(|(value, gradient)| [value].into_iter().chain(gradient));
        let tangent = self.tangent.iter().flat_map(|(outputs, tangents)| outputs.iter().chain(tangents));
        let reals = self.value.iter().chain(gradient).chain(tangent);
        reals.map(|&real| if real.is_nan() { f64::NAN } else { real }.to_bits()).collect()
    }

    fn agree(self, who: &str, wanted: &Answers, program: &Program, case: &Case) -> Result<Verdict, Error> {
        let (weighted, (with_gradient, gradient), (outputs, tangents)) = (self.value?, self.gradient?, self.tangent?);
        Ok(if weighted.to_bits() == with_gradient.to_bits() {
            let found = Answers { outputs, weighted, tangents, gradient, ..wanted.clone() };
            compare(who, &found, wanted, program, case)
        } else {
            Verdict::Fails(format!("{who}: bits"), format!("{weighted} alone, {with_gradient} with its gradient"))
        })
    }

    /// A bad index that the result does not need may go unreported, but is never used.
    fn report(self, who: &str, is_needed: bool) -> Verdict {
        let kinds = [self.value.err(), self.gradient.err(), self.tangent.err()].map(|error| Some(error?.kind()));
        match kinds.iter().all(|kind| kind.map_or(!is_needed, |kind| kind == ErrorKind::Runtime)) {
            true => Verdict::Agrees,
            false => Verdict::Fails(format!("{who}: a bad index"), format!("the three calls gave {kinds:?}")),
        }
    }
}

impl Root {
    /// The answers that this root gives, with the others as they are `wanted`.
    fn answers(self, options: &Options, source: &str, case: &Case, wanted: &Answers) -> Result<Answers, Error> {
        let (arguments, direction) = (arguments(case).0.to_string(), value(&case.direction).floats());
        let (x, mut found) = (value(&case.point).floats(), wanted.clone());
        match self {
            Root::Jacobian => {
                let (function, mut rows) =
                    (options.clone().entry("outputs").jacobian(source)?, vec![0.0; found.outputs.len() * x.len()]);
                function.context().bind_json_object(&arguments)?.call(&x, &mut found.outputs, &mut rows)?;
                let column = |input| rows.iter().skip(input).step_by(x.len()).copied().collect::<Vec<_>>();
                found.gradient = (0..x.len()).map(|input| weigh(&column(input))).collect();
                found.tangents = rows.chunks(x.len()).map(|row| dot(row, &direction)).collect();
            }
            Root::Hessian => {
                let (mut context, mut rows) = (options.hessian(source)?.context(), vec![0.0; x.len() * x.len()]);
                found.weighted = context.bind_json_object(&arguments)?.call(&x, &mut found.gradient, &mut rows)?;
                found.curvature = rows.chunks(x.len()).map(|row| dot(row, &direction)).collect();
            }
            Root::Hvp => {
                let mut context = options.hvp(source)?.context();
                context.bind_json_object(&arguments)?;
                found.weighted = context.call(&x, &direction, &mut found.gradient, &mut found.curvature)?;
            }
        }
        Ok(found)
    }
}

fn judge(source: &str, case: &Case, builds: &[(String, Options)]) -> Verdict {
    // Left behind for a failure that takes the process with it.
    let last = concat!(env!("CARGO_TARGET_TMPDIR"), "/last_generated.gl");
    let (of_main, of_tangent) = arguments(case);
    std::fs::write(last, format!("// seed {}\n{source}//> grad {of_main}\n//> run:tangent {of_tangent}\n", case.seed))
        .unwrap();

    let program = match gradlift::types::check_file("model", source, Some("model"), &Limits::default()) {
        Ok(program) => program,
        Err(error) => return failure("types", &error),
    };
    let wanted = match interpret(&program, case) {
        Ok(answers) => Some(answers),
        Err(reference::BAD_INDEX) => None,
        Err(why) => return Verdict::Skipped(why),
    };
    let compiled = builds.iter().map(|(who, options)| {
        let options = if wanted.is_some() { options.clone() } else { options.clone().audit(true) };
        let verdict = Calls::make(&options, source, case).and_then(|calls| match &wanted {
            Some(_)
                if who.starts_with("optimised Avx")
                    && calls.bits() != Calls::make(&options.clone().narrow(true), source, case)?.bits() =>
            {
                Ok(Verdict::Fails(format!("{who}: width"), "Cranelift's 128-bit code gives other bits".into()))
            }
            Some(wanted) => calls.agree(who, wanted, &program, case),
            None => Ok(calls.report(who, needs_bad_access(&program, case))),
        });
        verdict.unwrap_or_else(|error| failure(who, &error))
    });
    let by_root = Root::of(case).zip(builds.last()).zip(wanted.as_ref()).into_iter().map(|((root, build), wanted)| {
        let who = format!("{} {root:?}", build.0);
        match root.answers(&build.1, source, case, wanted) {
            Ok(found) => compare(&who, &found, wanted, &program, case),
            Err(error) => failure(&who, &error),
        }
    });
    let own = wanted.iter().map(|wanted| compare("the reference", wanted, wanted, &program, case));
    let passed = if wanted.is_some() { Verdict::Agrees } else { Verdict::Reports };
    own.chain(compiled).chain(by_root).find(|verdict| !matches!(verdict, Verdict::Agrees)).unwrap_or(passed)
}

/// Seeds take turns among the CPU's levels of vector instructions.
fn builds(seed: u64) -> [(String, Options); 2] {
    let levels: Vec<CpuLevel> = CpuLevel::available().collect();
    let level = levels[seed as usize % levels.len()];
    let limits = Limits { timeout: Some(Duration::from_secs(60)), ..Limits::default() };
    let options =
        Options::new().limits(limits).verify(true).cpu_level(level).eager(seed % 4 == 3).small_parts(seed % 7 == 5);
    // The tests of accesses come between vector operations, which are otherwise emitted as runs.
    let options = options.audit(seed % 5 < 2);
    [(format!("unoptimised {level:?}"), options.clone().optimize(false)), (format!("optimised {level:?}"), options)]
}

fn source(tree: &Tree) -> String {
    tree.source() + ENTRIES
}

fn report(case: &Case, check: &str) {
    let mut builds = builds(case.seed).to_vec();
    builds.retain(|(who, _)| check.starts_with(who));
    let details = |tree: &Tree| match catch_unwind(AssertUnwindSafe(|| judge(&source(tree), case, &builds))) {
        Ok(Verdict::Fails(failed, details)) if failed == check => Some(details),
        _ => None,
    };
    let shrunk = case.tree.clone().shrink(|tree| details(tree).is_some());
    println!("{}{}\n", shrunk.source(), details(&shrunk).unwrap_or_default());
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

/// The prover is incomplete, but each of these may also be a lost check that the program's arguments did not reach.
const UNPROVED: &str = "agrees with an access left to a test at run time";

/// Checks the programs of these seeds, and tells how many came to each outcome.
fn check(seeds: &[u64]) -> BTreeMap<&'static str, usize> {
    let (mut tally, mut failures) = (BTreeMap::new(), BTreeSet::new());
    for (done, &seed) in (1..).zip(seeds) {
        let case = Case::new(seed);
        let mut verdict = judge(&source(&case.tree), &case, &builds(seed));
        if matches!(&verdict, Verdict::Fails(_, details) if details.contains("is not proved in range")) {
            println!("seed {seed} has an access that is not proved");
            let tested = builds(seed).map(|(who, options)| (who, options.verify(false)));
            verdict = match judge(&source(&case.tree), &case, &tested) {
                Verdict::Agrees | Verdict::Reports => Verdict::Skipped(UNPROVED),
                other => other,
            };
        }
        let outcome = match verdict {
            Verdict::Agrees => "agrees",
            Verdict::Reports => "reports its bad index",
            Verdict::Skipped(why) => why,
            Verdict::Fails(check, _) => {
                println!("seed {seed} fails {check}");
                // Shrinking is slow, so it is done once for each kind of failure.
                if failures.insert(check.split_once(": ").map(|(_, what)| what.to_owned())) {
                    report(&case, &check);
                }
                "fails"
            }
        };
        *tally.entry(outcome).or_insert(0) += 1;
        if done % 1000 == 0 || done == seeds.len() {
            println!("up to seed {seed}: {tally:?}");
        }
    }
    tally
}

fn on_a_large_stack(test: fn()) {
    std::thread::Builder::new().stack_size(1 << 28).spawn(test).unwrap().join().unwrap();
}

#[test]
fn compiled_programs_agree_with_the_reference() {
    on_a_large_stack(|| {
        let (first, count) = (setting("GENERATED_SEED", 0), setting("GENERATED_COUNT", 300));
        let tally = check(&Vec::from_iter(first..first + count));
        assert!(!tally.contains_key("fails"));
        assert!(*tally.get(UNPROVED).unwrap_or(&0) <= count as usize / 500, "too many accesses were not proved");
        assert!(tally.get("agrees").unwrap_or(&0) * 4 >= count as usize * 3, "too many programs were skipped");
    });
}

#[test]
fn every_kernel_and_kind_of_group_is_in_a_program_that_agrees() {
    on_a_large_stack(|| {
        let products = ["product: dots", "product: column_dots", "product: combination", "product: outer"];
        let others = [
            "load_pairs",
            "store_pairs",
            "any_lane",
            "sum_lanes",
            ": reals = mul_add",
            "= fork",
            ".lanes#",
            "kernel.lane_extremes ",
            "0.0:reals, -1",
        ];
        let mut missing = Vec::from_iter(others.into_iter().chain(products));
        missing.retain(|name| CpuLevel::detect().has_fma() || !name.contains("mul_add"));
        for seed in 0..2000 {
            let [_, (_, optimised)] = builds(seed);
            let code =
                optimised.verify(false).emit(&source(&Case::new(seed).tree), Stage::Optimized).unwrap_or_default();
            if missing.iter().any(|name| code.contains(name)) {
                let outcome = check(&[seed]);
                assert!(!outcome.contains_key("fails"));
                missing.retain(|name| !(outcome.contains_key("agrees") && code.contains(name)));
            }
            if missing.is_empty() {
                return;
            }
        }
        panic!("no generated program has {missing:?}");
    });
}

#[test]
fn every_pass_changes_a_program_that_agrees() {
    on_a_large_stack(|| {
        let mut missing = Options::new().optimize(false).idle_passes("|x| x").unwrap();
        assert!(!missing.is_empty());
        for seed in 0..3000 {
            let [_, (_, optimised)] = builds(seed);
            let Ok(idle) = optimised.verify(false).idle_passes(&source(&Case::new(seed).tree)) else { continue };
            if missing.iter().any(|pass| !idle.contains(pass)) {
                let outcome = check(&[seed]);
                assert!(!outcome.contains_key("fails"));
                missing.retain(|pass| idle.contains(pass) || !outcome.contains_key("agrees"));
            }
            if missing.is_empty() {
                return;
            }
        }
        panic!("no generated program reaches {missing:?}");
    });
}
