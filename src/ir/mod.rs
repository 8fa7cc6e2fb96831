//! The first-order IR: typed SSA with structured control flow.
//!
//! There are no aggregate types. A tuple, struct or closure is its leaves side by side; an enum is a tag beside the
//! leaves of its variants (behind a box if it is recursive); an array of any of these is one array per leaf.
//!
//! A block sees every value defined before it in the blocks around it. A function's signature never changes: a pass
//! that wants another one adds a function, and whatever the roots do not reach is ignored.

mod audit;
mod builder;
mod calls;
mod edit;
mod effects;
mod extents;
mod host;
mod linear;
mod op;
#[cfg(test)]
mod parse;
mod print;
pub mod shape;
mod ty;
mod verify;
mod views;

pub use audit::{audit_all, audit_unproved};
pub use builder::{Builder, FLUSH_PERIOD, Renaming, Yields};
pub use calls::CallSites;
pub use effects::{Effect, Effects};
pub use extents::Extent;
pub use host::HostCall;
pub use linear::find_nonlinearity;
pub use op::{
    Certificate, Chance, Compare, Derivative, Fault, IntOp, Kernel, Loop, Mask, Mode, Op, Order, ParallelLoop,
    Rounding, Rule,
};
#[cfg(test)]
pub use parse::{Parsed, parse};
pub use ty::{Base, BoxId, Boxes, LANES, Ty};
pub use verify::{verify, verify_bounds, verify_func, verify_linear};
pub use views::Access;

use crate::source::Span;
use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);
entity_impl!(Value, "v");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FuncId(u32);
entity_impl!(FuncId, "f");

pub type List = SmallVec<[Value; 4]>;

#[derive(Clone, Default)]
pub struct Program {
    pub funcs: PrimaryMap<FuncId, Func>,
    pub boxes: Boxes,
    pub call_sites: CallSites,
    /// The recurrences on Taylor series by name, if the program takes jets.
    pub series: FxHashMap<&'static str, FuncId>,
    /// Whether a loop that fills the lanes is left to do so, unless it reads an array that is written out. Its count
    /// may be a constant only because the program was specialised.
    pub keeps_lanes: bool,
    walkers: shape::Walkers,
}

#[derive(Clone, Default)]
pub struct Func {
    pub name: String,
    pub values: Values,
    pub body: Block,
    /// An expanded [`Mode::Reverse`]. Its writes to memory cannot be seen from outside, and inlining its loops could
    /// change the order in which it accumulates, and with that its bits.
    pub sealed: bool,
    /// The parameters that a transposed block or a pullback is linear in; empty for any other function.
    pub linear: Mask,
}

#[derive(Clone, Default)]
pub struct Block {
    pub params: List,
    pub insts: Vec<Inst>,
    pub results: List,
}

#[derive(Clone)]
pub struct Inst {
    pub op: Op,
    pub args: List,
    pub blocks: Vec<Block>,
    pub results: List,
    /// Always in the user's source: prelude code has the span of the user's call.
    pub span: Span,
    pub rounding: Rounding,
    pub certificate: Certificate,
}

/// The values of one function. Constants have no defining instruction, are unique, and are in scope everywhere.
#[derive(Clone, Default)]
pub struct Values {
    table: PrimaryMap<Value, (Ty, Option<u64>)>,
    constants: FxHashMap<(Ty, u64), Value>,
}

impl Values {
    pub fn fresh(&mut self, ty: Ty) -> Value {
        self.table.push((ty, None))
    }

    /// The constant with these bits. Zero is the only constant of a heap type: the empty array, the null box or
    /// shadow. A constant of a lane type has the bits in every lane.
    pub fn constant(&mut self, ty: Ty, bits: u64) -> Value {
        *self.constants.entry((ty, bits)).or_insert_with(|| self.table.push((ty, Some(bits))))
    }

    pub fn ty(&self, value: Value) -> Ty {
        self.table[value].0
    }

    pub fn types(&self, values: &[Value]) -> Vec<Ty> {
        values.iter().map(|&value| self.ty(value)).collect()
    }

    pub fn bits(&self, value: Value) -> Option<u64> {
        self.table[value].1
    }

    pub fn is_constant(&self, value: Value) -> bool {
        self.bits(value).is_some()
    }

    /// The value of a constant int, tag or bool.
    pub fn as_int(&self, value: Value) -> Option<i64> {
        self.bits(value).filter(|_| matches!(self.ty(value), Ty::INT | Ty::TAG | Ty::BOOL)).map(u64::cast_signed)
    }

    pub fn as_real(&self, value: Value) -> Option<f64> {
        self.bits(value).filter(|_| self.ty(value) == Ty::REAL).map(f64::from_bits)
    }

    /// One more than the largest value's index.
    pub fn count(&self) -> usize {
        self.table.len()
    }
}

impl Program {
    /// An id for a function whose body comes later, so that it can call itself.
    pub fn reserve(&mut self) -> FuncId {
        self.funcs.push(Func::default())
    }

    /// The functions that `roots` reach by any kind of call, callees before their callers where recursion allows.
    pub fn reachable(&self, roots: &[FuncId]) -> Vec<FuncId> {
        self.reachable_through(roots, |_| true)
    }

    /// Like [`Program::reachable`], but only through some operations.
    pub fn reachable_through(&self, roots: &[FuncId], follow: impl Fn(&Op) -> bool) -> Vec<FuncId> {
        self.search(roots, follow, |_| true)
    }

    fn search(&self, roots: &[FuncId], follow: impl Fn(&Op) -> bool, enter: impl Fn(FuncId) -> bool) -> Vec<FuncId> {
        let (mut seen, mut order) = (FxHashSet::default(), Vec::new());
        let mut stack: Vec<_> = roots.iter().rev().map(|&root| (root, false)).collect();
        while let Some((func, finished)) = stack.pop() {
            if finished {
                order.push(func);
            } else if enter(func) && seen.insert(func) {
                stack.push((func, true));
                self.funcs[func].body.visit(&mut |inst| {
                    stack.extend(inst.op.callees().filter(|_| follow(&inst.op)).map(|callee| (callee, false)));
                });
            }
        }
        order
    }

    /// The reachable functions in groups that call each other, callees first, each with whether it recurs.
    pub fn call_groups(&self, roots: &[FuncId]) -> Vec<(Vec<FuncId>, bool)> {
        self.call_groups_where(roots, |_| true)
    }

    /// [`Self::call_groups`], as if the functions that fail the test did not exist.
    pub fn call_groups_where(&self, roots: &[FuncId], enter: impl Fn(FuncId) -> bool) -> Vec<(Vec<FuncId>, bool)> {
        let mut graph = petgraph::Graph::<FuncId, ()>::new();
        let funcs = self.search(roots, |_| true, enter);
        let nodes: FxHashMap<_, _> = funcs.iter().map(|&func| (func, graph.add_node(func))).collect();
        for &func in &funcs {
            self.funcs[func].body.visit(&mut |inst| {
                for &callee in inst.op.callees().filter_map(|callee| nodes.get(&callee)) {
                    graph.add_edge(nodes[&func], callee, ());
                }
            });
        }
        let describe = |group: Vec<_>| {
            let recurs = group.len() > 1 || graph.contains_edge(group[0], group[0]);
            (group.into_iter().map(|node| graph[node]).collect(), recurs)
        };
        petgraph::algo::kosaraju_scc(&graph).into_iter().map(describe).collect()
    }
}

impl Func {
    pub fn param_types(&self) -> Vec<Ty> {
        self.values.types(&self.body.params)
    }

    pub fn result_types(&self) -> Vec<Ty> {
        self.values.types(&self.body.results)
    }
}

impl Block {
    /// Visits every instruction, nested ones after their parent.
    pub fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Inst)) {
        for inst in &self.insts {
            inst.visit(visitor);
        }
    }

    pub fn visit_mut(&mut self, visitor: &mut impl FnMut(&mut Inst)) {
        for inst in &mut self.insts {
            visitor(inst);
            for block in &mut inst.blocks {
                block.visit_mut(visitor);
            }
        }
    }

    /// Visits every use of a value, the block's results included.
    pub fn visit_uses(&self, visitor: &mut impl FnMut(Value)) {
        for inst in &self.insts {
            inst.visit_uses(visitor);
        }
        self.results.iter().for_each(|&result| visitor(result));
    }

    /// The values that this block defines itself, leaving out those of nested blocks.
    pub fn defined(&self) -> impl Iterator<Item = Value> + '_ {
        self.params.iter().chain(self.insts.iter().flat_map(|inst| &inst.results)).copied()
    }

    /// Replaces every use of a value.
    pub fn replace_uses(&mut self, replace: &mut impl FnMut(Value) -> Value) {
        for inst in &mut self.insts {
            inst.replace_uses(replace);
        }
        self.results.iter_mut().for_each(|result| *result = replace(*result));
    }

    /// For a copy of code that is taken from the checks that it had around it.
    pub fn trust(&mut self) {
        self.visit_mut(&mut |inst| inst.certificate = Certificate::Trusted);
    }

    pub fn any(&self, test: &mut impl FnMut(&Inst) -> bool) -> bool {
        self.insts.iter().any(|inst| inst.any(test))
    }

    /// The number of instructions, nested ones included.
    pub fn size(&self) -> usize {
        self.insts.iter().map(|inst| 1 + inst.blocks.iter().map(Block::size).sum::<usize>()).sum()
    }
}

impl Inst {
    /// A strict instruction with no blocks.
    pub fn new(op: Op, args: List, results: List, span: Span) -> Inst {
        let (rounding, certificate) = Default::default();
        Inst { op, args, blocks: Vec::new(), results, span, rounding, certificate }
    }

    pub fn result(&self) -> Value {
        self.results[0]
    }

    pub fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Inst)) {
        visitor(self);
        for block in &self.blocks {
            block.visit(visitor);
        }
    }

    pub fn visit_uses(&self, visitor: &mut impl FnMut(Value)) {
        self.args.iter().for_each(|&arg| visitor(arg));
        for block in &self.blocks {
            block.visit_uses(visitor);
        }
    }

    pub fn replace_uses(&mut self, replace: &mut impl FnMut(Value) -> Value) {
        self.args.iter_mut().for_each(|arg| *arg = replace(*arg));
        for block in &mut self.blocks {
            block.replace_uses(replace);
        }
    }

    /// Whether this instruction or one nested in it passes the test.
    pub fn any(&self, test: &mut impl FnMut(&Inst) -> bool) -> bool {
        test(self) || self.blocks.iter().any(|block| block.any(test))
    }

    /// Whether a loop has loops or calls inside it.
    pub fn is_nest(&self) -> bool {
        self.blocks[0].any(&mut |inst| inst.op.is_loop_or_call())
    }

    /// Whether this is `a * b + -0.0`, the form of a product that is to be fused into its sum. It must stay in its loop.
    pub fn is_fused_term(&self, values: &Values) -> bool {
        matches!(self.op, Op::MulAdd | Op::ScaleAdd) && values.bits(self.args[2]) == Some((-0.0f64).to_bits())
    }

    /// The carries of a loop, each as its initial value, its parameter, its next value and its final value.
    pub fn carries(&self) -> impl Iterator<Item = Carry> + '_ {
        (0..).map_while(|k| self.carry(k))
    }

    pub fn carry(&self, k: usize) -> Option<Carry> {
        let (count, control, condition) = match self.op {
            Op::For(shape) => (shape.carries, 1, 0),
            Op::While => (self.args.len(), 0, 1),
            _ => (0, 0, 0),
        };
        (k < count).then(|| Carry {
            initial: self.args[control + k],
            param: self.blocks[0].params[control + k],
            next: self.blocks[0].results[condition + k],
            last: self.results[k],
        })
    }

    /// The sums of a counted loop, each as its term and its total.
    pub fn sums(&self) -> impl Iterator<Item = (Value, Value)> + '_ {
        self.outputs(|shape| shape.carries..shape.carries + shape.sums)
    }

    /// The arrays that a counted loop builds, each as its element and the array.
    pub fn builds(&self) -> impl Iterator<Item = (Value, Value)> + '_ {
        self.outputs(|shape| shape.carries + shape.sums..self.results.len())
    }

    /// Each int of a counted loop's body that is its index plus a value from outside, with that value.
    pub fn shifted_indices(&self) -> Renaming {
        let (body, local) = (&self.blocks[0], self.blocks[0].defined().collect::<FxHashSet<_>>());
        let shift = |inst: &Inst| {
            let start = (0..2).find(|&k| inst.args[1 - k] == body.params[0] && !local.contains(&inst.args[k]))?;
            Some((inst.result(), inst.args[start]))
        };
        body.insts.iter().filter(|inst| inst.op == Op::Int(IntOp::Add)).filter_map(shift).collect()
    }

    fn outputs(&self, range: impl FnOnce(Loop) -> std::ops::Range<usize>) -> impl Iterator<Item = (Value, Value)> {
        let range = if let Op::For(shape) = self.op { range(shape) } else { 0..0 };
        range.map(|k| (self.blocks[0].results[k], self.results[k]))
    }
}

/// A variable that a loop passes from one iteration to the next.
#[derive(Clone, Copy)]
pub struct Carry {
    pub initial: Value,
    pub param: Value,
    pub next: Value,
    pub last: Value,
}
