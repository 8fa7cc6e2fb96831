//! A name for each real of a flat vector, such as `tau`, `z[0]` or `line.slope`.

use std::fmt::Write;

use jiter::{Jiter, JiterError, Peek};
use serde_value::Value;

use super::{Model, input};
use crate::Error;
use crate::jit::{self, Context};

/// The names of the reals of `x`, in a context of the model whose parameters are all bound.
pub fn parameter_names<F>(model: &Model, context: &Context<F>) -> Result<Vec<String>, Error> {
    let positions = positions(context.point()?.len());
    let mut names = Vec::with_capacity(positions.len());
    for parameter in model.signature()?.iter().filter(|parameter| parameter.is_differentiated) {
        names.extend(name_positions(&parameter.name, &context.unflatten(&parameter.name, &positions)?)?);
    }
    Ok(names)
}

/// The names of the reals of a result, depth first: `value`, `value[0]` or `value.field`.
pub fn result_names(result: &jit::Value) -> Result<Vec<String>, Error> {
    Ok(reals("value", &result.to_string())?.into_iter().map(|(_, name)| name).collect())
}

/// The flat vector in which each real is its own position.
pub(super) fn positions(count: usize) -> Vec<f64> {
    (0..count).map(|position| position as f64).collect()
}

/// Names the reals of one parameter of [`positions`], in their order.
pub(super) fn name_positions(name: &str, value: &Value) -> Result<Vec<String>, Error> {
    let mut reals = reals(name, &serde_json::to_string(value).map_err(|error| input(error.to_string()))?)?;
    reals.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(reals.into_iter().map(|(_, name)| name).collect())
}

/// Each real of JSON that gradlift wrote, with its path. A real has a point or an exponent there, and an int has neither.
fn reals(root: &str, json: &str) -> Result<Vec<(f64, String)>, Error> {
    let mut found = Vec::new();
    visit(&mut Jiter::new(json.as_bytes()), &mut root.to_owned(), &mut found)
        .map_err(|error| input(format!("cannot name the reals of `{root}`: {error}")))?;
    Ok(found)
}

fn visit(json: &mut Jiter, path: &mut String, found: &mut Vec<(f64, String)>) -> Result<(), JiterError> {
    let length = path.len();
    match json.peek()? {
        Peek::Array => {
            let (mut next, mut index) = (json.known_array()?, 0);
            while next.is_some() {
                _ = write!(path, "[{index}]");
                visit(json, path, found)?;
                path.truncate(length);
                (next, index) = (json.array_step()?, index + 1);
            }
        }
        Peek::Object => {
            let mut next = json.known_object()?;
            while let Some(key) = next {
                _ = write!(path, ".{key}");
                visit(json, path, found)?;
                path.truncate(length);
                next = json.next_key()?;
            }
        }
        Peek::String if matches!(json.clone().known_str()?, "NaN" | "Infinity" | "-Infinity") => {
            json.next_skip().map(|()| found.push((f64::NAN, path.clone())))?;
        }
        number if number.is_num() && !json.clone().known_number_bytes(number)?.iter().all(is_of_int) => {
            found.push((json.known_float(number)?, path.clone()));
        }
        other => json.known_skip(other)?,
    }
    Ok(())
}

fn is_of_int(byte: &u8) -> bool {
    matches!(byte, b'0'..=b'9' | b'-')
}
