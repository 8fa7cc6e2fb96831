//! GradBench's evals: the program of each, and the forms of its inputs and outputs.

mod ba;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::call::{Call, Goal};
use crate::protocol::{Evaluation, Runs};
use crate::tool::{Function, Module};

/// A module whose source is the file of its name, after any files that it follows.
macro_rules! module {
    ($name:literal $(after $first:literal)?, $arguments:expr, $functions:expr) => {
        Module {
            name: $name,
            source: concat!(
                $(include_str!(concat!("../../programs/evals/", $first, ".gl")), "\n",)?
                include_str!(concat!("../../programs/evals/", $name, ".gl"))
            ),
            arguments: $arguments,
            functions: &$functions,
        }
    };
}

pub const ALL: &[Module] = &[
    module!(
        "hello",
        |x| Ok(json!({ "x": x }).to_string()),
        [value("square", real), gradient("double", "square", real)]
    ),
    module!("llsq", |input| pick(input, &["x", "n"]), [value("primal", real), gradient("gradient", "primal", vector)]),
    module!("lse", |input| pick(input, &["x"]), [value("primal", real), gradient("gradient", "primal", vector)]),
    module!(
        "gmm",
        |input| pick(input, &["alpha", "mu", "q", "l", "x", "m", "gamma"]),
        [value("objective", real), gradient("jacobian", "objective", mixture)]
    ),
    module!("ode", |input| pick(input, &["x", "s"]), [value("primal", vector), gradient("gradient", "last", vector)]),
    module!(
        "det",
        |input| Ok(json!({ "a": input["A"], "ell": input["ell"] }).to_string()),
        [value("primal", real), gradient("gradient", "primal", vector)]
    ),
    module!(
        "lstm",
        |input| pick(input, &["main_params", "extra_params", "state", "sequence"]),
        [value("objective", real), gradient("jacobian", "objective", vector)]
    ),
    module!("kmeans", |input| pick(input, &["points", "centroids"]), [value("cost", real), value("dir", centroids)]),
    module!(
        "ba",
        ba::arguments,
        [value("objective", ba::errors), Function { name: "jacobian", ..value("sparse_jacobian", ba::jacobian) }]
    ),
    module!(
        "ht",
        hand,
        [value("objective", vector), Function { name: "jacobian", ..value("compressed_jacobian", hand_jacobian) }]
    ),
    module!("particle" after "descent", |input| pick(input, &["w"]), nested_modes(real)),
    module!("saddle" after "descent", |input| pick(input, &["start"]), nested_modes(vector)),
];

type Evaluate = fn(Call, &Value) -> Result<Evaluation>;

const fn value(name: &'static str, evaluate: Evaluate) -> Function {
    Function { name, entry: name, goal: Goal::Value, evaluate }
}

const fn gradient(name: &'static str, entry: &'static str, evaluate: Evaluate) -> Function {
    Function { name, entry, goal: Goal::Gradient, evaluate }
}

const fn nested_modes(evaluate: Evaluate) -> [Function; 4] {
    [value("ff", evaluate), value("fr", evaluate), value("rf", evaluate), value("rr", evaluate)]
}

fn members(object: &Value, names: &[&str]) -> Result<Value> {
    let member = |&name| Ok((name, object.get(name).with_context(|| format!("the input has no `{name}`"))?.clone()));
    names.iter().map(member).collect()
}

fn pick(input: &Value, names: &[&str]) -> Result<String> {
    Ok(members(input, names)?.to_string())
}

fn hand(input: &Value) -> Result<String> {
    const MODEL: &[&str] = &[
        "parents",
        "base_relatives",
        "inverse_base_absolutes",
        "base_positions",
        "weights",
        "triangles",
        "is_mirrored",
    ];
    let data = &input["data"];
    let arguments = json!({
        "theta": input["theta"],
        "us": input["us"],
        "model": members(&data["model"], MODEL)?,
        "correspondences": data["correspondences"],
        "points": data["points"],
    });
    Ok(arguments.to_string())
}

fn timed(mut call: Call, input: &Value, present: impl FnOnce(&[f64]) -> Value) -> Result<Evaluation> {
    let times = call.time(Runs::of(input))?;
    Ok(Evaluation { output: present(&call.result), times })
}

fn real(call: Call, input: &Value) -> Result<Evaluation> {
    timed(call, input, |reals| reals[0].into())
}

fn vector(call: Call, input: &Value) -> Result<Evaluation> {
    timed(call, input, |reals| reals.into())
}

/// Takes from `reals` one for each number of `template`, in the same nesting of arrays.
fn shaped_like(template: &Value, reals: &mut std::slice::Iter<f64>) -> Value {
    match template {
        Value::Array(items) => items.iter().map(|item| shaped_like(item, reals)).collect(),
        _ => reals.next().copied().into(),
    }
}

fn mixture(call: Call, input: &Value) -> Result<Evaluation> {
    timed(call, input, |reals| {
        let mut reals = reals.iter();
        ["alpha", "mu", "q", "l"].into_iter().map(|name| (name, shaped_like(&input[name], &mut reals))).collect()
    })
}

fn centroids(call: Call, input: &Value) -> Result<Evaluation> {
    timed(call, input, |reals| shaped_like(&input["centroids"], &mut reals.iter()))
}

fn hand_jacobian(call: Call, input: &Value) -> Result<Evaluation> {
    let length = |name: &str| input[name].as_array().map_or(0, Vec::len);
    let columns = length("theta") + if length("us") > 0 { 2 } else { 0 };
    timed(call, input, |reals| reals.chunks(columns).collect())
}
