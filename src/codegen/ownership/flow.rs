//! Where references come from and go to, across the whole program. It decides which parameters a function owns.

use crate::codegen::calls::CallGraph;
use crate::ir::{Base, Func, FuncId, Inst, Op, Program, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

type Node = (FuncId, Value);
type Edges = FxHashMap<Node, SmallVec<[(Node, Link); 2]>>;

/// How a value comes from another.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Link {
    /// It is the same reference: a slice, a carry or the result of a branch.
    Same,
    /// It is held by the other: an element, a field or cells.
    Part,
    Argument,
    /// An argument of a call that may come back to the caller.
    RecursiveArgument,
}

/// What an operation does with the reference of an argument.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Read,
    /// The result is the same reference.
    Passed,
    /// The result is something that the argument holds.
    Opened,
    Stored,
    Updated,
}

/// For operations that have no blocks and are not calls.
pub fn role(op: &Op, position: usize) -> Role {
    match (op, position) {
        (Op::Slice | Op::SliceShadow | Op::Screen, _) => Role::Passed,
        (Op::Index | Op::Load | Op::LoadPairs | Op::Field(_) | Op::Cells | Op::FieldCell(_), _) => Role::Opened,
        (Op::Set | Op::Take | Op::Push | Op::Own, 0) => Role::Updated,
        (Op::Array | Op::Pack | Op::PackShadow | Op::Set | Op::Push | Op::Fork, _) | (Op::Store, 2) => Role::Stored,
        _ => Role::Read,
    }
}

#[derive(Default)]
pub struct Flow {
    sources: Edges,
    targets: Edges,
    stored: Vec<Node>,
    updated: Vec<Node>,
    made: Vec<Node>,
    /// The values that may hold an object which the caller does not keep alive.
    counted: FxHashSet<Node>,
}

impl Flow {
    /// A function owns a parameter that it may update or store. It also owns one that a recursive call passes a new
    /// object, since the caller would otherwise have to stay behind to free it.
    pub fn new(program: &Program, calls: &CallGraph) -> Flow {
        let mut flow = Flow::default();
        for id in calls.funcs() {
            let func = &program.funcs[id];
            flow.stored.extend(nodes(id, func, &func.body.results));
            func.body.visit(&mut |inst| flow.record(program, calls, id, inst));
        }
        let stored = spread(&flow.sources, std::mem::take(&mut flow.stored), |link| link != Link::Part);
        let updated = spread(&flow.sources, std::mem::take(&mut flow.updated), |_| true);
        for id in calls.funcs().filter(|&id| calls.is_called(id)) {
            let func = &program.funcs[id];
            let params = || nodes(id, func, &func.body.params);
            let base = |(_, param): &Node| func.values.ty(*param).base;
            // A borrowed parameter that held an updated one would force a copy, even after its last use.
            let changing: FxHashSet<_> = params().filter(|param| updated.contains(param)).map(|p| base(&p)).collect();
            let may_hold = |base| changing.contains(&base) || (matches!(base, Base::Box(_)) && !changing.is_empty());
            flow.made.extend(params().filter(|param| stored.contains(param) || may_hold(base(param))));
        }
        flow.counted = spread(&flow.targets, std::mem::take(&mut flow.made), |link| link != Link::Argument);
        flow
    }

    /// Whether the value may need a count. For a parameter, whether the function owns it.
    pub fn may_need_count(&self, func: FuncId, value: Value) -> bool {
        self.counted.contains(&(func, value))
    }

    /// The values of the same function that this one may be, or be held by. None for a new object or a parameter.
    pub fn lenders(&self, func: FuncId, value: Value) -> impl Iterator<Item = Value> {
        let sources = self.sources.get(&(func, value)).into_iter().flatten();
        sources.filter(|(_, link)| matches!(link, Link::Same | Link::Part)).map(|&((_, lender), _)| lender)
    }

    fn record(&mut self, program: &Program, calls: &CallGraph, id: FuncId, inst: &Inst) {
        let func = &program.funcs[id];
        let mut link = |from: Value, to: Node, link: Link| {
            if is_reference(func, from) {
                self.sources.entry(to).or_default().push(((id, from), link));
                self.targets.entry((id, from)).or_default().push((to, link));
            }
        };
        match inst.op {
            Op::If => {
                for (&yielded, &result) in inst.blocks.iter().flat_map(|block| block.results.iter().zip(&inst.results))
                {
                    link(yielded, (id, result), Link::Same);
                }
            }
            Op::For(_) | Op::While => {
                for carry in inst.carries() {
                    link(carry.initial, (id, carry.param), Link::Same);
                    link(carry.next, (id, carry.param), Link::Same);
                    link(carry.param, (id, carry.last), Link::Same);
                }
            }
            Op::Call(callee) => {
                let kind = if calls.recurs(id, callee) { Link::RecursiveArgument } else { Link::Argument };
                for (&arg, &param) in inst.args.iter().zip(&program.funcs[callee].body.params) {
                    link(arg, (callee, param), kind);
                }
                self.made.extend(nodes(id, func, &inst.results));
            }
            _ => {
                match (role(&inst.op, 0), nodes(id, func, &inst.results).next()) {
                    (Role::Passed, Some(result)) => link(inst.subject(), result, Link::Same),
                    (Role::Opened, Some(result)) => link(inst.subject(), result, Link::Part),
                    _ => self.made.extend(nodes(id, func, &inst.results)),
                }
                for (position, &arg) in inst.args.iter().enumerate().filter(|(_, arg)| is_reference(func, **arg)) {
                    match role(&inst.op, position) {
                        Role::Stored => self.stored.push((id, arg)),
                        Role::Updated => self.updated.push((id, arg)),
                        _ => {}
                    }
                }
            }
        }
    }
}

/// Whether the value may refer to an object. Constants never do.
pub fn is_reference(func: &Func, value: Value) -> bool {
    func.values.ty(value).is_heap() && !func.values.is_constant(value)
}

fn nodes(id: FuncId, func: &Func, values: &[Value]) -> impl Iterator<Item = Node> {
    values.iter().filter(|&&value| is_reference(func, value)).map(move |&value| (id, value))
}

/// All that the seeds reach along the links that pass the test.
fn spread(edges: &Edges, mut seeds: Vec<Node>, follows: impl Fn(Link) -> bool) -> FxHashSet<Node> {
    let mut reached = FxHashSet::default();
    while let Some(node) = seeds.pop() {
        if reached.insert(node) {
            seeds.extend(edges.get(&node).into_iter().flatten().filter(|(_, link)| follows(*link)).map(|edge| edge.0));
        }
    }
    reached
}
