//! Loop peeling, so that a carried array has a constant length from the start and can become scalars.
//!
//! ```text
//!    for i in 0..n { y = [y[1], -y[0]]; }
//! => if n > 0 { y = [y[1], -y[0]]; for i in 1..n { y = [y[1], -y[0]]; } }
//! ```
//!
//! Every iteration must leave the array short, though it arrives with any length. If the loop asserts the length
//! anyway, that is asserted before it. Otherwise the first iteration runs on its own, if the loop builds no array.

use super::edit::{Editor, as_literal, counted_loops, rewrite_loops};
use super::sroa::observes_sharing;
use crate::analysis::{Defs, Shapes, may_assert};
use crate::ir::{Carry, Compare, Effects, Fault, Func, Inst, Op, Order, Renaming, Rounding, Ty, Value};

/// The largest body that is written twice.
const PEELED: usize = 600;

enum Plan {
    /// The carries whose lengths are asserted, by position, each with its length and its assertion.
    Assert(Vec<(usize, usize, Inst)>),
    Peel,
}

pub fn peel_for_shapes(func: &mut Func, effects: &Effects) -> bool {
    let loops = counted_loops(func, |inst, _| {
        inst.carried().iter().any(|&param| func.values.ty(param).is_array())
            && inst.body().insts.iter().any(|inner| inner.op == Op::Array)
    });
    if loops.is_empty() || observes_sharing(func) {
        return false;
    }
    let defs = Defs::new(func);
    let shapes = Shapes::new(func, &defs);
    let plan = |inst: &Inst| Some((inst.index(), plan(inst, &defs, &shapes, effects)?));
    let plans = loops.into_iter().filter_map(plan).collect();
    rewrite_loops(func, plans, |editor, inst, plan| {
        editor.before_iterations(inst, |editor, inst| match plan {
            Plan::Assert(asserted) => assert_first(editor, inst, asserted),
            Plan::Peel => peel(editor, inst),
        });
    })
}

fn plan(inst: &Inst, defs: &Defs, shapes: &Shapes, effects: &Effects) -> Option<Plan> {
    let Op::For(shape) = inst.op else { return None };
    let is_unknown = |array| shapes.constant(shapes.length(array)).is_none();
    let shortens =
        |(_, carry): &(usize, Carry)| !defs.literal_shape(carry.next).is_empty() && is_unknown(carry.initial);
    let carries: Vec<_> = inst.carries().enumerate().filter(shortens).collect();
    let body = inst.body();
    // The user's own assertions must keep their chance to fail first.
    let is_length_check = |inst: &&Inst| matches!(&inst.op, Op::Assert(Fault::Lengths | Fault::Message(_)));
    let checks: Vec<_> =
        body.insts.iter().filter(|inst| may_assert(inst, effects)).take_while(is_length_check).collect();
    let asserted = |&(k, carry): &(usize, Carry)| {
        let &[length] = &defs.literal_shape(carry.next)[..] else { return None };
        let is_length = |&value: &Value| defs.op(value) == Some((&Op::Len, &[carry.param]));
        let is_wanted = |&value: &Value| defs.values.as_int(value) == Some(length as i64);
        let tests_it = |check: &&&Inst| {
            matches!(defs.op(check.condition()), Some((Op::Compare(Compare::Eq), [a, b])) if is_length(a) && is_wanted(b))
                && check.shown().iter().all(|shown| is_length(shown) || is_wanted(shown))
        };
        checks.iter().find(tests_it).map(|&check| (k, length, check.clone()))
    };
    match carries.iter().map(asserted).collect::<Option<Vec<_>>>() {
        Some(asserted) => (!asserted.is_empty()).then_some(Plan::Assert(asserted)),
        None => {
            let may_split = inst.builds().next().is_none() && (shape.sums == 0 || shape.order == Order::Any);
            let is_innermost =
                || !body.any(&mut |inner| inner.carries().any(|carry| defs.values.ty(carry.param).is_array()));
            (may_split && body.size() <= PEELED && is_innermost()).then_some(Plan::Peel)
        }
    }
}

fn assert_first(editor: &mut Editor, inst: &mut Inst, asserted: &[(usize, usize, Inst)]) {
    let b = &mut editor.b;
    for (k, length, check) in asserted {
        let initial = inst.initials()[*k];
        let (given, wanted) = (b.op(Op::Len, &[initial]), b.int(*length as i64));
        let shown = check.shown().iter().map(|&shown| if shown == wanted { wanted } else { given });
        let args = [b.compare(Compare::Eq, given, wanted)].into_iter().chain(shown).collect();
        b.push(Inst { args, ..check.clone() });
        inst.initials_mut()[*k] = as_literal(b, initial, *length);
    }
}

/// Each sum becomes a carry that starts from its first term.
fn peel(editor: &mut Editor, inst: &mut Inst) {
    let b = &mut editor.b;
    let (first, rest, one) = ([&[b.int(0)], inst.initials()].concat(), b.offset(inst.count(), -1), b.int(1));
    let yields = b.inline(None, &mut Renaming::default(), inst.body(), &first);
    inst.restrict(b, one, rest);
    inst.args = [&[rest], &yields[..]].concat().into();

    let Op::For(shape) = &mut inst.op else { unreachable!("only counted loops are peeled") };
    let sums = shape.carries..yields.len();
    (shape.carries, shape.sums) = (yields.len(), 0);
    b.rounding = Rounding::Relaxed;
    let body = inst.body_mut();
    for k in sums {
        let term = body.results[k];
        body.results[k] = editor.append(body, |editor| {
            let total = editor.b.param(Ty::REAL);
            editor.b.op(Op::Add, &[total, term])
        });
    }
}
