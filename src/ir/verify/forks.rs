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
    let may_be_true = may_be_true(flow, roots, &mut classes);
    let mut search = Search { classes, flags, may_be_true, guarded: Vec::new(), unguarded: FxHashMap::default() };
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
    let made = flow.insts.iter().flat_map(|&(id, inst)| {
        let copies = match inst.op {
            Op::For(shape) => shape.carries,
            Op::If | Op::While | Op::Call(_) | Op::Slice => inst.results.len(),
            _ => 0,
        };
        inst.results[copies..].iter().map(move |&result| (id, result))
    });
    flow.references().reach(parameters(flow, roots).chain(made).collect(), |_| true)
}

/// The bools that are not always false, as a flag is once the optimiser has dropped its write.
fn may_be_true(flow: &Flow, roots: &[FuncId], classes: &mut Classes) -> FxHashSet<Class> {
    let mut found: FxHashSet<_> = parameters(flow, roots).map(|param| classes.of(param)).collect();
    let is_true = |(id, value): Node| {
        let values = &flow.program.funcs[id].values;
        values.ty(value) == Ty::BOOL && values.bits(value) == Some(1)
    };

    for &(id, inst) in &flow.insts {
        let copies =
            passes_on(&inst.op) || !inst.blocks.is_empty() || matches!(inst.op, Op::Field(_) | Op::Alloc | Op::Slice);
        let mut operands = inst.args.iter().chain(inst.blocks.iter().flat_map(|block| &block.results));
        if inst.op == Op::If && is_true((id, inst.condition())) {
            found.insert(classes.of((id, inst.condition())));
        }
        if let Some(callee) = inst.op.callees().next() {
            let body = &flow.program.funcs[callee].body;
            let passed = inst.args.iter().zip(&body.params).map(|(&arg, &param)| ((id, arg), (callee, param)));
            let returned = body.results.iter().zip(&inst.results).map(|(&from, &to)| ((callee, from), (id, to)));
            found.extend(passed.chain(returned).filter(|&(from, _)| is_true(from)).map(|(_, to)| classes.of(to)));
        } else if inst.op == Op::Pack {
            let trues = inst.args.iter().enumerate().filter(|&(_, &field)| is_true((id, field)));
            let whole = flow.program.funcs[id].values.ty(inst.result());
            found.extend(trues.map(|(k, _)| classes.find(Holder::field(whole, k))));
        } else if inst.op == Op::Own {
            found.extend(inst.results.last().map(|&flag| classes.of((id, flag))));
        } else if !copies || operands.any(|&operand| is_true((id, operand))) {
            let stored = inst.args.first().filter(|_| inst.op == Op::Store);
            found.extend(inst.results.iter().chain(stored).map(|&value| classes.of((id, value))));
        }
    }
    found
}

/// Whether the results hold only what the operands held.
fn passes_on(op: &Op) -> bool {
    use Op::*;
    matches!(
        op,
        Array | Index | Load | Store | Set | Take | Push | Own | And | Or | Select | Splat | Join | Lane(_) | AnyLane
    )
}

fn parameters<'a>(flow: &'a Flow, roots: &'a [FuncId]) -> impl Iterator<Item = Node> + 'a {
    roots.iter().flat_map(|&root| flow.program.funcs[root].body.params.iter().map(move |&param| (root, param)))
}

type Class = usize;

struct Search<'a> {
    classes: Classes,
    flags: FxHashSet<Class>,
    may_be_true: FxHashSet<Class>,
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
            let is_dead = tested.is_some_and(|class| !self.may_be_true.contains(&class));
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

impl Holder {
    fn field(whole: Ty, k: usize) -> Holder {
        Holder::Field(whole.as_box().expect("it is a box"), k)
    }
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
            let field = |whole, k| Holder::field(values.ty(whole), k);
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
                _ if passes_on(&inst.op) => {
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
        self.find(Holder::Value(node))
    }

    fn find(&mut self, holder: Holder) -> Class {
        let number = self.number(holder);
        self.sets.find_mut(number)
    }
}
