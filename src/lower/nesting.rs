//! Refuses derivatives that would nest without end.

use super::Lowering;
use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::ir::{FuncId, Op};
use cranelift_entity::SecondaryMap;
use petgraph::graph::{Graph, NodeIndex};

impl Lowering<'_> {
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
