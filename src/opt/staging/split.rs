//! Writes the two halves of a block. Both keep the names of its values.

use super::binding_times::{BindingTimes, Fate};
use super::functions::Family;
use crate::analysis::{Scope, is_costly};
use crate::ir::{Base, Block, Builder, FuncId, Inst, List, Op, Order, Renaming, Ty, Value, Yields};

pub struct Parts {
    pub shared: Block,
    pub rest: Block,
    /// The values of the shared half that the rest uses without defining them.
    pub exports: Vec<Value>,
}

pub struct Splitter<'a> {
    pub b: &'a mut Builder,
    pub times: &'a BindingTimes,
    pub scope: Scope,
    pub sharing: Sharing<'a>,
}

/// The runs that have the shared half in common.
#[derive(Clone, Copy)]
pub enum Sharing<'a> {
    /// Of a loop.
    Iterations,
    /// Of a derivative. This is one of some functions that share all they can.
    Directions(&'a Family<'a>),
    /// From the host, with the same data.
    Calls,
}

/// How often a block runs in the shared half, which decides what is worth keeping from it.
#[derive(Clone, Copy, PartialEq)]
enum Keeping {
    Nothing,
    Often,
    Once,
}

impl Splitter<'_> {
    pub fn split(&mut self, block: &Block) -> Parts {
        self.block(block, if self.scope.is_none() { Keeping::Once } else { Keeping::Often })
    }

    fn is_in_loop(&self) -> bool {
        matches!(self.sharing, Sharing::Iterations)
    }

    fn varies(&self, value: Value) -> bool {
        self.times.varying.has(self.scope, value)
    }

    fn block(&mut self, block: &Block, keeping: Keeping) -> Parts {
        let empty = || Block { params: block.params.clone(), insts: Vec::new(), results: block.results.clone() };
        let mut parts = Parts { shared: empty(), rest: empty(), exports: Vec::new() };
        for inst in &block.insts {
            self.b.span = inst.span;
            match self.times.fate(self.scope, inst) {
                Some(Fate::Stays) => parts.rest.insts.push(inst.clone()),
                Some(Fate::Enters(func)) => self.call(func, inst, &mut parts),
                None => self.inst(inst, keeping, &mut parts),
            }
        }
        parts
    }

    fn call(&mut self, func: FuncId, inst: &Inst, parts: &mut Parts) {
        let Sharing::Directions(family) = self.sharing else { unreachable!("only a family has calls to split") };
        let callee = &family.callees[&func];
        let chosen = |values: &[Value], mask: &[bool], wanted| -> List {
            values.iter().zip(mask).filter(|(_, flag)| **flag == wanted).map(|(&value, _)| value).collect()
        };
        let (tape, mut results) =
            (self.b.values.fresh(callee.tape), chosen(&inst.results, &callee.varying_results, false));
        results.push(tape);
        let args = chosen(&inst.args, &callee.varying_params, false);
        parts.shared.insts.push(Inst { op: Op::Call(callee.shared), args, results, ..inst.clone() });
        parts.exports.extend(chosen(&inst.results, &callee.given_again, false).into_iter().chain([tape]));
        let (args, results) =
            ([&inst.args[..], &[tape]].concat().into(), chosen(&inst.results, &callee.given_again, true));
        parts.rest.insts.push(Inst { op: Op::Call(callee.rest), args, results, ..inst.clone() });
    }

    fn inst(&mut self, inst: &Inst, keeping: Keeping, parts: &mut Parts) {
        let (shared, mut rest) =
            if inst.blocks.is_empty() { (inst.clone(), inst.clone()) } else { self.region(inst, keeping, parts) };
        let is_work = inst.op != Op::If && is_costly(inst)
            || matches!(inst.op, Op::ArgExtreme { .. })
            || matches!((self.sharing, &inst.op), (Sharing::Calls, Op::Sqrt | Op::Host(_)));
        let mut is_needed = !inst.blocks.is_empty() || inst.results.is_empty() && self.is_in_loop();
        for result in &mut rest.results {
            if is_work && !self.varies(*result) && self.keeps(inst, *result, keeping) {
                parts.exports.push(std::mem::replace(result, self.b.values.fresh(self.b.ty(*result))));
            } else {
                is_needed = true;
            }
        }
        parts.shared.insts.push(shared);
        parts.rest.insts.extend(is_needed.then_some(rest));
    }

    /// Keeping an array that is updated later makes that update copy it, and one that is cheap to make only costs memory.
    fn keeps(&self, inst: &Inst, result: Value, keeping: Keeping) -> bool {
        let ty = self.b.ty(result);
        if let Sharing::Calls = self.sharing {
            let is_inexact = |inner: &Inst| {
                let carries_reals = inner.carries().any(|carry| self.b.ty(carry.param).base == Base::Real);
                carries_reals || inner.sums().next().is_some() || inner.blocks.is_empty() && is_costly(inner)
            };
            let reads = || keeping == Keeping::Once && inst.any(&mut |inner| inner.op == Op::Index);
            return !ty.is_heap() || inst.any(&mut |inner| is_inexact(inner)) || reads();
        }
        let Sharing::Directions(family) = self.sharing else {
            let is_fill = inst.blocks.first().is_some_and(|body| body.insts.is_empty());
            let is_new = ty == Ty::REAL_ARRAY && inst.builds().any(|(_, array)| array == result);
            let may_hold_tracked = self.times.tracks && ty.is_heap() && !is_new;
            return keeping != Keeping::Nothing && !is_fill && !may_hold_tracked;
        };
        if !ty.is_heap() || keeping == Keeping::Once && !family.known.observes_sharing {
            return true;
        }
        let is_safe = !family.known.is_written(self.scope.unwrap_or(family.root), result);
        if inst.builds().any(|(_, array)| array == result) {
            let is_dear = keeping == Keeping::Once || inst.body().insts.iter().any(is_costly);
            return is_dear && (is_safe || !ty.element().is_heap());
        }
        is_safe && !inst.results.iter().any(|&other| self.varies(other))
    }

    /// The halves of a branch or loop that takes the same path each time.
    fn region(&mut self, inst: &Inst, keeping: Keeping, parts: &mut Parts) -> (Inst, Inst) {
        let builds = || keeping != Keeping::Nothing && inst.builds().any(|(_, array)| self.varies(array));
        let inside = match inst.op {
            Op::If => keeping,
            _ if !self.is_in_loop() || builds() => Keeping::Often,
            _ => Keeping::Nothing,
        };
        let bare = || Inst {
            op: inst.op.clone(),
            args: inst.args.clone(),
            blocks: Vec::new(),
            results: inst.results.clone(),
            ..*inst
        };
        let (mut shared, mut rest, mut kept) = (bare(), bare(), Vec::new());
        for block in &inst.blocks {
            let inner = self.block(block, inside);
            shared.blocks.push(inner.shared);
            rest.blocks.push(inner.rest);
            kept.push(inner.exports);
        }
        self.b.span = inst.span;
        shared.retain_outputs(|result| !self.varies(result));
        match &mut rest.op {
            Op::If => {
                self.pass_through_branch(&mut shared, &mut rest, &kept, parts);
                return (shared, rest);
            }
            Op::While if !self.is_in_loop() => rest = self.counted(&mut shared, rest, parts),
            // The sums that are left to it are those of tangents, and the loop over directions has the threads.
            Op::For(shape) if !self.is_in_loop() => (shape.order, shape.block) = (Order::Any, 0),
            _ => {}
        }
        let read = |&value: &Value| {
            let column = shared.add_column(&mut self.b.values, value);
            parts.exports.push(column);
            self.b.defining(value, Op::Index, &[column, rest.index()])
        };
        let reads: Vec<_> = kept[0].iter().map(read).collect();
        rest.body_mut().insts.splice(0..0, reads);
        (shared, rest)
    }

    fn pass_through_branch(&mut self, shared: &mut Inst, rest: &mut Inst, kept: &[Vec<Value>], parts: &mut Parts) {
        for (side, (block, kept)) in rest.blocks.iter_mut().zip(kept).enumerate() {
            let mut stand_ins = Renaming::default();
            for &value in kept {
                let blank = self.b.blank(self.b.ty(value));
                let [if_true, if_false] = if side == 0 { [value, blank] } else { [blank, value] };
                let result = shared.add_branch_result(&mut self.b.values, if_true, if_false);
                parts.exports.push(result);
                stand_ins.insert(value, result);
            }
            block.replace_uses(&mut |value| stand_ins.get(&value).copied().unwrap_or(value));
        }
    }

    /// Has the shared half of a while loop count its iterations, and makes the rest a loop with that count.
    fn counted(&mut self, shared: &mut Inst, mut rest: Inst, parts: &mut Parts) -> Inst {
        let count = shared.count_iterations(&mut self.b.values);
        parts.exports.push(count);
        let mut body = rest.blocks.remove(0);
        body.params.insert(0, self.b.values.fresh(Ty::INT));
        let carries = body.results[1..].into();
        self.b.reopen(body);
        self.b.close_for(count, &rest.args, Order::Any, Yields { carries, ..Yields::default() });
        Inst { results: rest.results, ..self.b.current().insts.pop().expect("the loop was just written") }
    }
}
