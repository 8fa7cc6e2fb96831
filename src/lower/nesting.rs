//! How deep derivatives nest: without end, or past the rules that were lowered.

use super::Lowering;
use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::ir::{FuncId, Mode, Op};
use cranelift_entity::SecondaryMap;
use petgraph::graph::{Graph, NodeIndex};
use rustc_hash::FxHashSet;

/// Derivatives of a higher order go through the body of a function whose rule takes it to ever larger types.
pub const DEEPEST_RULE: usize = 6;

impl Lowering<'_> {
    /// Whether a derivative may reach a function whose rule was left out.
    pub(super) fn needs_deeper_rules(&self, roots: &[FuncId]) -> bool {
        if self.past_rule_depth.is_empty() {
            return false;
        }
        // Each function, with a number of derivatives that may be taken of it.
        let (mut pending, mut seen) = (Vec::from_iter(roots.iter().map(|&root| (root, 0))), FxHashSet::default());
        while let Some((func, order)) = pending.pop() {
            if order > 0 && self.past_rule_depth.contains(&func) {
                return true;
            }
            if !seen.insert((func, order.min(2 * DEEPEST_RULE))) {
                continue;
            }
            self.program.funcs[func].body.visit(&mut |inst| match &inst.op {
                // The rows of a Jacobian are a reverse derivative of a forward one.
                Op::Derive(what) => pending.push((what.func, order + 1 + usize::from(what.mode == Mode::Jacobian))),
                Op::Ruled(rule) if order > 0 => {
                    // A tangent that is transposed, or that stands for a jet, is differentiated itself.
                    let is_spent = rule.pullback.is_some() && (rule.jet.is_some() || !self.all.with_jets);
                    pending.extend([(rule.func, 0), (rule.tangent, order - usize::from(is_spent))]);
                    pending.extend(rule.pullback.map(|pullback| (pullback, 0)));
                    pending.extend(rule.jet.map(|jet| (jet, order - 1)));
                }
                op => pending.extend(op.callees().take(1).map(|callee| (callee, order))),
            });
        }
        false
    }

    /// Rejects a cycle of calls through a derivative, each turn of which would need a derivative of a higher order.
    ///
    /// The prelude's rules are left out: they take the one derivative that they stand for.
    pub(super) fn reject_endless_nesting(&self) -> Outcome<()> {
        if !self.has_derivatives {
            return Ok(());
        }
        let node = |func: FuncId| NodeIndex::<u32>::new(func.as_u32() as usize);
        let (mut calls, mut derivatives) = (Vec::new(), Vec::new());
        for (caller, func) in &self.program.funcs {
            func.body.visit(&mut |inst| {
                let callees =
                    inst.op.callees().enumerate().filter(|(k, func)| *k == 0 || self.user_rules.contains(func));
                calls.extend(callees.map(|(_, callee)| (node(caller), node(callee))));
                if let Op::Derive(derivative) = &inst.op {
                    derivatives.push((caller, derivative.func, inst.span));
                }
            });
        }
        let mut group_of = SecondaryMap::<FuncId, usize>::new();
        for (group, members) in
            petgraph::algo::kosaraju_scc(&Graph::<(), ()>::from_edges(calls)).into_iter().enumerate()
        {
            members.into_iter().for_each(|member| group_of[FuncId::from_u32(member.index() as u32)] = group);
        }
        match derivatives.into_iter().find(|&(caller, callee, _)| group_of[caller] == group_of[callee]) {
            None => Ok(()),
            Some((_, _, span)) => {
                let message = "this derivative is reached from inside itself, so it would nest without end";
                let help = "for derivatives of an order that is known only at run time, use `jet`";
                Err(Diagnostic::new(ErrorKind::Type, message).at(span).help(help))
            }
        }
    }
}
