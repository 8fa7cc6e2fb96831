//! Whether a shadow forks is decided at run time by an [`Op::Own`], and by nothing else.
//!
//! - Each [`Op::Fork`] is on the true side of a branch on the flag of an `Own`.
//! - Each [`Op::Rejoin`] is of a forked shadow, under the flag that forked it.
//! - That `Own` asks about the array that was given to [`Op::Track`], and not about a copy, whose count would differ.
//!
//! Flags, shadows and arrays pass through arrays, boxes and calls. Values that meet there form one class.

use super::Violation;
use super::flow::{Flow, Node};
use crate::ir::{Block, BoxId, FuncId, Inst, Op, Ty, Value};
use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};

pub fn check<'a>(flow: &Flow<'a>, roots: &[FuncId]) -> Result<(), Violation<'a>> {
    if !flow.insts.iter().any(|(_, inst)| matches!(inst.op, Op::Fork | Op::Rejoin)) {
        return Ok(());
    }
    let mut classes = Classes::new(flow);
    let owns = flow.insts.iter().filter_map(|&(id, inst)| match (&inst.op, &inst.results[..]) {
        (Op::Own, &[_, copied]) => Some(classes.of((id, copied))),
        _ => None,
    });
    let flags = owns.collect();
    let never_set = never_set(flow, &mut classes);
    let mut search = Search { classes, flags, never_set, guarded: Vec::new(), unguarded: FxHashMap::default() };
    for &id in flow.funcs {
        search.block(id, &flow.program.funcs[id].body, None);
    }
    if let Some(&(id, inst)) = roots.iter().find_map(|root| search.unguarded.get(root)?.first()) {
        return Err(Violation(id, inst, "a shadow is forked or rejoined whether or not its array was copied"));
    }

    let Search { mut classes, guarded, .. } = search;
    let forks = guarded.iter().filter(|(_, inst, _)| inst.op == Op::Fork);
    let forks: FxHashSet<_> = forks.map(|&(id, inst, flag)| (classes.of((id, inst.result())), flag)).collect();
    for (id, inst, flag) in guarded {
        if inst.op == Op::Rejoin && !forks.contains(&(classes.of((id, inst.subject())), flag)) {
            return Err(Violation(id, inst, "a shadow is rejoined under a flag that did not fork it"));
        }
    }
    check_tracked(flow, roots, &mut classes, &forks.into_iter().map(|(_, flag)| flag).collect())
}

/// An array from a box may have been tracked with that box. The empty constant has no count to track.
fn check_tracked<'a>(
    flow: &Flow<'a>,
    roots: &[FuncId],
    classes: &mut Classes,
    forking: &FxHashSet<Class>,
) -> Result<(), Violation<'a>> {
    let may_be_filled = may_be_filled(flow, roots);
    let (mut allocated, mut tracked) = (FxHashSet::default(), FxHashSet::default());
    for &(id, inst) in &flow.insts {
        let values = &flow.program.funcs[id].values;
        match inst.op {
            Op::Own if !may_be_filled.contains(&(id, inst.subject())) => {
                _ = tracked.insert(classes.of((id, inst.result())))
            }
            Op::Alloc if values.ty(inst.result()) == Ty::REAL_ARRAY => {
                _ = allocated.insert(classes.of((id, inst.result())))
            }
            Op::Track => _ = tracked.insert(classes.of((id, inst.subject()))),
            Op::Field(_) => _ = tracked.insert(classes.of((id, inst.result()))),
            _ => {}
        }
    }
    for &(id, inst) in &flow.insts {
        if let (Op::Own, &[owned, copied]) = (&inst.op, &inst.results[..])
            && let [array, flag] = [owned, copied].map(|value| classes.of((id, value)))
            && forking.contains(&flag)
            && allocated.contains(&array)
            && !tracked.contains(&array)
        {
            return Err(Violation(id, inst, "an array that is not tracked decides whether a shadow forks"));
        }
    }
    Ok(())
}

/// The references that may be anything but the empty constant.
fn may_be_filled(flow: &Flow, roots: &[FuncId]) -> FxHashSet<Node> {
    let params =
        roots.iter().flat_map(|&root| flow.program.funcs[root].body.params.iter().map(move |&param| (root, param)));
    let made = flow.insts.iter().flat_map(|&(id, inst)| {
        let copies = match inst.op {
            Op::For(shape) => shape.carries,
            Op::If | Op::While | Op::Call(_) | Op::Slice => inst.results.len(),
            _ => 0,
        };
        inst.results[copies..].iter().map(move |&result| (id, result))
    });
    flow.references().reach(params.chain(made).collect(), |_| true)
}

/// The flags that are read from a field which is always false, as when the optimiser has dropped a write.
fn never_set(flow: &Flow, classes: &mut Classes) -> FxHashSet<Class> {
    let (mut set, mut read) = (FxHashSet::default(), Vec::new());
    for &(id, inst) in &flow.insts {
        let values = &flow.program.funcs[id].values;
        match inst.op {
            Op::Pack => {
                let fields = inst.args.iter().enumerate().filter(|&(_, &field)| values.bits(field) != Some(0));
                set.extend(fields.map(|(k, _)| (values.ty(inst.result()), k)));
            }
            Op::Field(k) => read.push(((values.ty(inst.subject()), k), (id, inst.result()))),
            _ => {}
        }
    }
    read.into_iter().filter(|(field, _)| !set.contains(field)).map(|(_, flag)| classes.of(flag)).collect()
}

type Class = usize;

struct Search<'a> {
    classes: Classes,
    flags: FxHashSet<Class>,
    never_set: FxHashSet<Class>,
    /// Each fork and rejoin, with the flag that it is under.
    guarded: Vec<(FuncId, &'a Inst, Class)>,
    /// Those that each function leaves to a branch in its caller, as a part of a long function may.
    unguarded: FxHashMap<FuncId, Vec<(FuncId, &'a Inst)>>,
}

impl<'a> Search<'a> {
    fn block(&mut self, id: FuncId, block: &'a Block, flag: Option<Class>) {
        for inst in &block.insts {
            let found = match inst.op.callees().next() {
                Some(callee) => self.unguarded.get(&callee).cloned().unwrap_or_default(),
                None => matches!(inst.op, Op::Fork | Op::Rejoin).then_some((id, inst)).into_iter().collect(),
            };
            match flag {
                Some(flag) => self.guarded.extend(found.into_iter().map(|(id, inst)| (id, inst, flag))),
                None if found.is_empty() => {}
                None => {
                    let all = self.unguarded.entry(id).or_default();
                    all.extend(found);
                    all.sort_by_key(|&(id, inst)| (id, inst.args.clone()));
                    all.dedup_by_key(|(_, inst)| std::ptr::from_ref(*inst));
                }
            }
            let tested = (inst.op == Op::If).then(|| self.classes.of((id, inst.condition())));
            let is_dead = tested.is_some_and(|class| self.never_set.contains(&class) && !self.flags.contains(&class));
            let mut tested = tested.filter(|class| self.flags.contains(class));
            inst.blocks.iter().skip(is_dead.into()).for_each(|block| self.block(id, block, tested.take().or(flag)));
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    /// A value, with its elements if it is an array.
    Value(Node),
    Field(BoxId, usize),
}

struct Classes {
    numbers: FxHashMap<Holder, usize>,
    sets: UnionFind<usize>,
}

impl Classes {
    fn new(flow: &Flow) -> Classes {
        let mut classes = Classes { numbers: FxHashMap::default(), sets: UnionFind::new_empty() };
        flow.copies.iter().for_each(|&(from, to)| classes.unite(Holder::Value(from), Holder::Value(to)));
        for &(id, inst) in &flow.insts {
            let values = &flow.program.funcs[id].values;
            let matters = |&value: &Value| {
                (values.ty(value).is_heap() || matches!(values.ty(value), Ty::BOOL | Ty::BOOL_LANES))
                    && !values.is_constant(value)
            };
            let holder = |value| Holder::Value((id, value));
            let field = |whole, k| Holder::Field(values.ty(whole).as_box().expect("it is a box"), k);
            match inst.op {
                Op::For(_) => inst
                    .builds()
                    .filter(|(item, _)| matters(item))
                    .for_each(|(item, array)| classes.unite(holder(item), holder(array))),
                Op::Field(k) => classes.unite(field(inst.subject(), k), holder(inst.result())),
                Op::Pack | Op::PackShadow => {
                    let fields = inst.args.iter().enumerate().filter(|(_, value)| matters(value));
                    fields.for_each(|(k, &value)| classes.unite(field(inst.result(), k), holder(value)));
                }
                Op::Array
                | Op::Index
                | Op::Load
                | Op::Store
                | Op::Set
                | Op::Take
                | Op::Push
                | Op::Own
                | Op::And
                | Op::Or
                | Op::Select
                | Op::Splat
                | Op::Join
                | Op::Lane(_)
                | Op::AnyLane => {
                    // The flag of an `Own` is no element of its array.
                    let results = inst.results.iter().take(if inst.op == Op::Own { 1 } else { 2 });
                    let all: Vec<_> = inst.args.iter().chain(results).copied().filter(matters).map(holder).collect();
                    all.iter().zip(all.iter().skip(1)).for_each(|(&one, &other)| classes.unite(one, other));
                }
                _ => {}
            }
        }
        classes
    }

    fn number(&mut self, holder: Holder) -> usize {
        *self.numbers.entry(holder).or_insert_with(|| self.sets.new_set())
    }

    fn unite(&mut self, one: Holder, other: Holder) {
        let (one, other) = (self.number(one), self.number(other));
        self.sets.union(one, other);
    }

    fn of(&mut self, node: Node) -> Class {
        let number = self.number(Holder::Value(node));
        self.sets.find_mut(number)
    }
}
