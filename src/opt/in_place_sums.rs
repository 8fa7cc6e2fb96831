//! In-place update of an array that a loop only adds to, as in `total += v`, `m[i] += v` or a `sum` of arrays.
//!
//! ```text
//!    for v in vs { total = build(len(total), |i| total[i] + v[i]); }
//! => for v in vs { for i in 0..len(total) { total[i] += v[i]; } }
//! ```
//!
//! The old array must have no other use but its length. No iteration then makes an array, and all of them read one
//! cotangent. It runs once fusion is over, because only a build can be fused.

use super::edit::rewrite;
use crate::analysis::{Defs, Shapes, Step, Use, Uses};
use crate::ir::{Base, Block, Carry, Effects, Func, Inst, Op, Value};
use rustc_hash::FxHashMap;

/// An array that is built by adding to each element of another.
#[derive(Clone, Copy)]
struct Increment {
    before: Value,
    after: Value,
    /// The element of `before`.
    old: Value,
}

pub fn add_in_place(func: &mut Func, _: &Effects) -> bool {
    let chosen = choose(func);
    if chosen.is_empty() {
        return false;
    }
    rewrite(func, |editor, mut inst| {
        let built: Vec<_> =
            inst.builds().filter_map(|(element, array)| Some((element, *chosen.get(&array)?))).collect();
        for (element, Increment { after, old, .. }) in built {
            inst.retain_outputs(|result| result != after);
            let (total, body) = (editor.b.values.fresh(editor.b.ty(after)), inst.body_mut());
            let read = body.insts.iter_mut().find(|read| read.results[..] == [old]).expect("the body reads it");
            let [before, index] = read.operands();
            read.set_subject(total);
            let next = editor.append(body, |editor| editor.b.op(Op::Set, &[total, index, element]));
            let last = inst.add_carry(&mut editor.b.values, before, total, next);
            editor.replace(after, last);
        }
        editor.b.push(inst);
    });
    true
}

/// The increments to do in place, by the array that each builds.
fn choose(func: &Func) -> FxHashMap<Value, Increment> {
    let holds_reals = |value| func.values.ty(value).is_array() && func.values.ty(value).base == Base::Real;
    let (mut carries, mut builds) = (Vec::new(), Vec::new());
    find_loops(&func.body, false, &holds_reals, &mut carries, &mut builds);
    if builds.is_empty() {
        return FxHashMap::default();
    }
    let defs = Defs::new(func);
    let finder = Finder { defs: &defs, uses: Uses::new(func, holds_reals), shapes: Shapes::new(func, &defs) };
    let found = builds.into_iter().flat_map(|array| finder.increments(array));
    let by_read: FxHashMap<_, _> = found.map(|levels| (levels[0].old, levels)).collect();

    let mut chosen: Vec<_> = by_read.values().filter(|levels| finder.is_of_row(levels[0])).collect();
    for carry in carries {
        let mut reached = Vec::new();
        let step = |inst: &Inst, _| match inst.results.first().and_then(|old| by_read.get(old)) {
            Some(levels) => {
                reached.push(levels);
                Step::Updates(levels[0].after)
            }
            None if inst.op == Op::Len => Step::Reads,
            None => Step::Forbidden,
        };
        if finder.uses.trace(&defs, carry, step).is_some() {
            chosen.append(&mut reached);
        }
    }
    chosen.into_iter().flatten().map(|&increment| (increment.after, increment)).collect()
}

/// Finds the carried arrays, and the arrays that are built inside their loops.
fn find_loops(
    block: &Block,
    is_inside: bool,
    wanted: &impl Fn(Value) -> bool,
    carries: &mut Vec<Carry>,
    builds: &mut Vec<Value>,
) {
    for inst in &block.insts {
        let known = carries.len();
        carries.extend(inst.carries().filter(|carry| wanted(carry.param)));
        builds.extend(inst.builds().map(|(_, array)| array).filter(|&array| is_inside && wanted(array)));
        let is_inside = is_inside || carries.len() > known;
        inst.blocks.iter().for_each(|block| find_loops(block, is_inside, wanted, carries, builds));
    }
}

struct Finder<'a> {
    defs: &'a Defs<'a>,
    uses: Uses<'a>,
    shapes: Shapes<'a>,
}

impl Finder<'_> {
    /// Each way to see a built array as an increment, followed by that of its rows, and so on.
    fn increments(&self, after: Value) -> Vec<Vec<Increment>> {
        // A loop that has been given to threads can take no carry.
        let may_carry = |build: &&Inst| matches!(build.op, Op::For(shape) if shape.block == 0);
        let Some(build) = self.defs.inst(after).filter(may_carry) else { return Vec::new() };
        let Some((element, _)) = build.builds().find(|&(_, array)| array == after) else { return Vec::new() };
        let addends: Vec<(Value, Vec<Increment>)> = match self.defs.op(element) {
            Some((Op::Add, &[a, b])) => vec![(a, Vec::new()), (b, Vec::new())],
            Some((Op::Sub, &[a, _])) => vec![(a, Vec::new())],
            _ => {
                let rows = self.increments(element).into_iter().map(|levels| (levels[0].before, levels));
                rows.filter(|&(row, _)| self.is_only_added_to(row)).collect()
            }
        };
        let covers = |(old, mut levels): (Value, Vec<Increment>)| {
            let body = build.body();
            let read = body.insts.iter().find(|read| read.op == Op::Index && read.result() == old)?;
            let [before, index] = read.operands();
            let is_whole = index == build.index() && self.shapes.has_length(before, build.count());
            // A nest with more to do is worth more as a build, whose iterations threads and lanes can share.
            let is_light = body.insts.iter().filter(|inst| inst.any(&mut |inst| inst.op.is_loop_or_call())).count()
                == levels.len().min(1);
            levels.insert(0, Increment { before, after, old });
            (is_whole && is_light && self.defs.order(before) < self.defs.start(after)).then_some(levels)
        };
        addends.into_iter().filter_map(covers).collect()
    }

    fn is_only_added_to(&self, array: Value) -> bool {
        self.uses.of(array).iter().filter(|used| !is_length(used)).count() == 1
    }

    /// Whether a row is read only to be added to, and goes back to its matrix.
    fn is_of_row(&self, Increment { before, after, .. }: Increment) -> bool {
        let matrix = match self.defs.inst(before) {
            Some(read @ Inst { op: Op::Index, .. }) => read.subject(),
            Some(take @ Inst { op: Op::Take, .. }) => take.result(),
            _ => return false,
        };
        let goes_back =
            |used: &Use| matches!(used, Use::Arg(write @ Inst { op: Op::Set, .. }, 2) if write.subject() == matrix);
        self.is_only_added_to(before) && self.uses.of(after).iter().all(|used| is_length(used) || goes_back(used))
    }
}

fn is_length(used: &Use) -> bool {
    matches!(used, Use::Arg(Inst { op: Op::Len, .. }, _))
}
