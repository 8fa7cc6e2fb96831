//! Checks programs that make random choices against brute force in the reference interpreter.

mod programs;

use std::collections::BTreeMap;

use gradlift::types::typed::Program;
use gradlift::{Error, Limits};
use serde_json::Value as Json;

use crate::reference::{self, Interpreter, Stop, Value};
use crate::{builds, distance, on_a_large_stack, setting, value};

const FUEL: usize = 1_500_000;
const PARAMETERS: [&str; 6] = ["x", "y", "w", "m", "ds", "ks"];
/// How many of them are differentiated.
const VARIED: usize = 4;

fn direction(count: usize) -> Vec<f64> {
    (0..count).map(|k| (k as f64 + 1.0).sin()).collect()
}

/// The value, the gradient, and the Hessian times a direction.
fn interpret<'p>(program: &'p Program, arguments: &Json) -> Result<Vec<f64>, &'static str> {
    let arguments = value(arguments);
    let (point, data) = arguments.items().split_at(VARIED);
    let point: Value = point.iter().cloned().collect();
    let main = |point: Value<'p>| Interpreter::new(program, FUEL, None).entry([point.items(), data].concat());
    let gradient = |point| reference::vjp(&main, &point, &Value::Real(1.0.into())).map(|(y, dx)| Value::pair(y, dx));
    let along = point.tangent(direction(point.floats().len()).into_iter().map(Into::into));
    let explain = |stop| if let Stop::Failed(why) = stop { why } else { "too long for the reference" };
    let (first, second) = reference::jvp(&gradient, &point, &along).map_err(explain)?;
    let all = [&first.floats()[..], &second.floats()[1..]].concat();
    if all.iter().all(|number| number.is_finite()) { Ok(all) } else { Err("no run has any weight") }
}

/// One seed in four has second derivatives, and one in eight is not optimised.
fn compiled(seed: u64, source: &str, arguments: &Json) -> Result<Vec<f64>, Error> {
    let (_, options) = &builds(seed)[usize::from(seed % 8 != 7)];
    let named = Json::from_iter(PARAMETERS.into_iter().zip(arguments.as_array().unwrap().iter().cloned())).to_string();
    let x = value(arguments).items()[..VARIED].iter().flat_map(Value::floats).collect::<Vec<_>>();
    let (mut gradient, mut curvature) = (x.clone(), if seed % 4 == 1 { x.clone() } else { Vec::new() });
    let y = if curvature.is_empty() {
        options.grad(source)?.context().bind_json_object(&named)?.call(&x, &mut gradient)?
    } else {
        let mut context = options.hvp(source)?.context();
        context.bind_json_object(&named)?.call(&x, &direction(x.len()), &mut gradient, &mut curvature)?
    };
    Ok([vec![y], gradient, curvature].concat())
}

fn judge(seed: u64) -> &'static str {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (source, arguments) = (programs::source(&mut rng), programs::arguments(&mut rng));
    let program = gradlift::types::check_file("model", &source, None, &Limits::default());
    let wanted = interpret(&program.unwrap_or_else(|error| panic!("{error}")), &arguments);
    let (given_up, wanted) = match (reference::take_given_up(), wanted) {
        (given_up, Ok(wanted)) => (given_up, wanted),
        (_, Err(why)) => return why,
    };
    let fault = match compiled(seed, &source, &arguments) {
        Ok(found) if distance(&wanted[..found.len()], &found) <= 1e-9 + 1e3 * given_up => return "agrees",
        Ok(found) => format!("wanted {wanted:?}\nfound  {found:?}"),
        Err(error) if given_up > 0.0 && error.message().contains("too many states") => return "has endless states",
        Err(error) => error.to_string(),
    };
    println!("seed {seed} at {arguments}\n{source}{fault}\n");
    "fails"
}

#[test]
fn programs_with_choices_agree_with_brute_force() {
    on_a_large_stack(|| {
        let (first, count) = (setting("GENERATED_SEED", 0), setting("GENERATED_COUNT", 40));
        let mut tally = BTreeMap::new();
        (first..first + count).for_each(|seed| *tally.entry(judge(seed)).or_insert(0) += 1);
        println!("{tally:?}");
        assert!(!tally.contains_key("fails"));
        assert!(tally.get("agrees").unwrap_or(&0) * 2 >= count, "too many programs were skipped");
    });
}
