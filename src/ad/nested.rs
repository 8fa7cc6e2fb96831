//! The derivatives of a reverse derivative, which never look at its tape.
//!
//! Let `g(x, ẋ) = (y, ẏ)` be the forward derivative of `f`. Seeded with `(a, ȳ)`, the reverse derivative of `g` gives
//! `Jᵀa + ∂ₓ(ȳᵀJẋ)` for `x`, and `Jᵀȳ` for `ẋ`. Second derivatives are symmetric, so the former is both the tangent of
//! `vjp(f, x, ȳ)` along `(ẋ, a)`, and the cotangent of `x` when the results of that `vjp` have cotangents `(a, ẋ)`.

use super::activity::Request;
use super::{Expander, forward, picked, real_mask, spread};
use crate::error::Outcome;
use crate::ir::{Builder, Derivative, Inst, List, Mask, Mode, Op, Value};
use std::sync::Arc;

/// One optional value per argument or result.
pub type Changes = Vec<Option<Value>>;

/// Writes a reverse derivative together with the tangents of its results, given those of its arguments.
pub fn push_forward(
    expander: &mut Expander,
    b: &mut Builder,
    derivative: &Derivative,
    inst: &Inst,
    given: &[Option<Value>],
) -> Outcome<Changes> {
    let (directions, seed_changes) = given.split_at(derivative.wrt.len());
    let result_seeds: Changes = spread(seeded(derivative), seed_changes).into_iter().map(|c| *c?).collect();
    // Where every gradient has a direction, the gradients come out of the same sweep.
    let shared = picked(directions, &derivative.wrt).all(|direction| direction.is_some());
    let for_directions = picked(&derivative.wrt, &present(directions)).map(|wrt| wrt && shared).collect::<Vec<_>>();
    let wrt = [&derivative.wrt[..], &for_directions].concat();
    let mut second = second_order(expander, b, derivative, inst, directions, &result_seeds, wrt)?;

    let count = inst.results.len() - result_seeds.len();
    if shared {
        let (results, gradients) = inst.results.split_at(result_seeds.len());
        let outputs = &mut b.current().insts.last_mut().expect("the sweep was just written").results;
        let first_gradient = outputs.len() - count;
        outputs[..results.len()].copy_from_slice(results);
        outputs[first_gradient..].copy_from_slice(gradients);
    } else {
        b.push(inst.clone());
    }
    second.tangents.extend(second.cotangents[..count].iter().copied().map(Some));
    Ok(second.tangents)
}

/// The cotangents of the `active` arguments of a reverse derivative, given those of its results.
pub fn pull_back(
    expander: &mut Expander,
    b: &mut Builder,
    derivative: &Derivative,
    inst: &Inst,
    active: &[bool],
    given: &[Option<Value>],
) -> Outcome<Changes> {
    let (result_seeds, gradient_seeds) = given.split_at(seeded(derivative).len());
    let directions: Changes = spread(&derivative.wrt, gradient_seeds).into_iter().map(|c| *c?).collect();
    let active_params = &active[..derivative.wrt.len()];
    let wrt = active_params.iter().copied().chain(directions.iter().flatten().map(|_| false)).collect();
    let second = second_order(expander, b, derivative, inst, &directions, result_seeds, wrt)?;
    let mut cotangents = spread(active_params, second.cotangents);
    cotangents.extend(picked(&second.tangents, seeded(derivative)));
    Ok(cotangents)
}

struct SecondOrder {
    /// `ẏ`, for each result of `f`.
    tangents: Changes,
    cotangents: List,
}

fn second_order(
    expander: &mut Expander,
    b: &mut Builder,
    derivative: &Derivative,
    inst: &Inst,
    directions: &[Option<Value>],
    result_seeds: &[Option<Value>],
    wrt: Mask,
) -> Outcome<SecondOrder> {
    expander.prepare(derivative.func)?;
    let result_types = expander.program.funcs[derivative.func].result_types();
    let wanted = real_mask(expander.program, &result_types);
    let request = Request::new(derivative.func, present(directions), wanted.clone());
    let func = expander.nest(inst.span, |this| forward::with_tangents(this, request))?;

    let (point, seeds) = inst.args.split_at(directions.len());
    let mut args: List = point.iter().chain(directions.iter().flatten()).copied().collect();
    let mut types = expander.program.funcs[func].result_types();
    let outputs = types.len();
    types.extend(picked(&args, &wrt).map(|arg| b.ty(arg)));
    args.extend(result_seeds.iter().flatten().chain(seeds).copied());
    let seeded = present(result_seeds).into_iter().chain(picked(seeded(derivative), &wanted)).collect();
    let sweep = Derivative { func, wrt, mode: Mode::Reverse { seeded } };
    let results = b.inst(Op::Derive(Arc::new(sweep)), &args, Vec::new(), &types);
    let tangents = spread(&wanted, results[result_types.len()..outputs].iter().copied());
    Ok(SecondOrder { tangents, cotangents: results[outputs..].into() })
}

fn seeded(derivative: &Derivative) -> &[bool] {
    let Mode::Reverse { seeded } = &derivative.mode else { unreachable!("the other modes are expanded first") };
    seeded
}

pub fn present(changes: &[Option<Value>]) -> Mask {
    changes.iter().map(Option::is_some).collect()
}
