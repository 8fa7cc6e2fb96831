//! A Jacobian in the cheaper mode, from one run of the primal.
//!
//! The forward derivative is split into the primal, which gives the result and keeps its costly values, and a map that
//! is linear in the tangent. Columns apply that map, and rows its transpose.

use super::activity::Request;
use super::{Expander, forward};
use crate::error::Outcome;
use crate::ir::{Builder, Compare, Derivative, FuncId, List, Mode, Op, Renaming, Ty, Value, shape};
use crate::source::Span;
use rustc_hash::FxHashSet;
use smallvec::smallvec;
use std::sync::Arc;

/// The function that does what [`Mode::Jacobian`] says.
pub fn expand(expander: &mut Expander, derivative: &Derivative, span: Span) -> Outcome<FuncId> {
    let tangent = fixed_tangent(expander, derivative)?;
    let source = &expander.program.funcs[derivative.func];
    let (name, mut b) = (format!("{}.jacobian", source.name), Builder::new(span).trusted());
    let params = b.params(&source.param_types());
    let is_direction: Vec<_> = (0..=params.len()).map(|k| k == params.len()).collect();
    let halves = expander.halve(tangent, &is_direction)?;
    // A checkpoint or an inner reverse derivative gives its value only together with its tangent.
    let is_linearized = halves.varying_results == [false, true];
    let (primal, linear) = if is_linearized { (halves.shared, halves.rest) } else { (derivative.func, tangent) };
    if expander.called(linear).len() > 1 {
        let outer = std::mem::replace(&mut expander.in_lanes, true);
        expander.fix_rounding(linear)?;
        expander.in_lanes = outer;
    }

    let found = b.inst(Op::Call(primal), &params, Vec::new(), &expander.program.funcs[primal].result_types());
    let (x, y, kept) = (params[params.len() - 1], found[0], &found[1..]);
    let [inputs, outputs] = [x, y].map(|vector| b.op(Op::Len, &[vector]));
    let is_tall = b.compare(Compare::Le, inputs, outputs);
    let rows = b.branch(is_tall, |b, by_columns| {
        if by_columns {
            let columns = b.build(inputs, |b, column| {
                let (args, linear) =
                    ([&params, &[unit(b, inputs, column)][..], kept].concat(), &expander.program.funcs[linear]);
                let results = b.inline(Some(&linear.values), &mut Renaming::default(), &linear.body, &args);
                smallvec![b.op(Op::Screen, &results[results.len() - 1..])]
            });
            return smallvec![transposed(b, columns[0], inputs, outputs)];
        }
        // The transpose of a linear map is its reverse derivative at any point.
        let (func, point, varied) = match is_linearized {
            true => (linear, [&params, &[shape::zero_like(expander.program, b, x)][..], kept].concat(), params.len()),
            false => (derivative.func, params.to_vec(), params.len() - 1),
        };
        let wrt = (0..point.len()).map(|k| k == varied).collect();
        let transpose = Op::Derive(Arc::new(Derivative { func, wrt, mode: Mode::Reverse { seeded: vec![true] } }));
        b.build(outputs, |b, row| {
            let args = [&point[..], &[unit(b, outputs, row)]].concat();
            List::from(&b.inst(transpose, &args, Vec::new(), &[Ty::REAL_ARRAY; 2])[1..])
        })
    });
    let id = expander.program.reserve();
    expander.define(id, b.finish(name, &[y, rows[0]]))
}

/// A forward derivative whose primal code has the same bits wherever it is copied to, and is not optimised further.
fn fixed_tangent(expander: &mut Expander, derivative: &Derivative) -> Outcome<FuncId> {
    expander.fix_rounding(derivative.func)?;
    expander.watch(derivative);
    let known = std::mem::take(&mut expander.tangents);
    let tangent = forward::with_tangents(expander, Request::new(derivative.func, derivative.wrt.clone(), vec![true]))?;
    let written: FxHashSet<_> = std::mem::replace(&mut expander.tangents, known).into_values().collect();
    for rule in expander.called(tangent) {
        if !written.contains(&rule) && !expander.fixed.contains(rule) {
            expander.fix_rounding(rule)?;
        }
    }
    Ok(tangent)
}

fn transposed(b: &mut Builder, columns: Value, width: Value, height: Value) -> Value {
    b.build(height, |b, row| {
        b.build(width, |b, position| {
            let column = b.op(Op::Index, &[columns, position]);
            smallvec![b.op(Op::Index, &[column, row])]
        })
    })[0]
}

fn unit(b: &mut Builder, length: Value, position: Value) -> Value {
    b.build(length, |b, index| {
        let args = [b.compare(Compare::Eq, index, position), b.real(1.0), b.real(0.0)];
        smallvec![b.op(Op::Select, &args)]
    })[0]
}
