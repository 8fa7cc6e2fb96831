//! The state of one function while it is written, and the small forms that all its parts are made from.

use super::Lowering;
use super::instances::{InstanceId, point};
use super::jumps::{Flow, Jumps};
use super::layout::{Layout, LayoutId};
use super::locals::Locals;
use super::sets::Node;
use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::ir::{Builder, Compare, Fault, FuncId, List, Op, Order, Ty, Value, Yields};
use crate::source::Span;
use crate::types::typed::{Expr, Type};

pub struct Body<'a, 'l> {
    pub lowering: &'l mut Lowering<'a>,
    pub b: Builder,
    pub instance: InstanceId,
    /// The span of all the code of a prelude function.
    pub site: Option<Span>,
    pub locals: Locals,
    pub jumps: Jumps,
    /// The values already charged to the budget.
    charged: usize,
}

/// What a function that walks a recursive type is written for: its name, subject, argument types and span.
pub type Helper = (&'static str, Option<LayoutId>, Vec<Ty>, Span);

/// A source value.
#[derive(Clone)]
pub struct Spread {
    pub layout: LayoutId,
    pub leaves: List,
}

impl<'a> Lowering<'a> {
    /// Writes the body of a reserved function.
    pub(super) fn define(
        &mut self,
        func: FuncId,
        name: &str,
        (instance, span): (InstanceId, Span),
        write: impl FnOnce(&mut Body<'a, '_>) -> Flow<List>,
    ) -> Outcome<()> {
        let site = self.all.instances[instance].of.site;
        let b = Builder::new(site.unwrap_or(span));
        let mut body =
            Body { lowering: self, b, instance, site, locals: Locals::default(), jumps: Jumps::new(), charged: 0 };
        let results = write(&mut body).map_err(|stop| stop.into_jump().err().expect("no jump leaves a function"))?;
        body.charge(1)?;
        crate::deadline::check()?;
        body.keep_labels(func);
        body.lowering.program.funcs[func] = body.b.finish(name, &results);
        Ok(())
    }
}

impl<'a> Body<'a, '_> {
    /// Sets the span of the instructions that follow.
    pub fn at(&mut self, span: Span) {
        self.b.span = self.site.unwrap_or(span);
    }

    pub fn misuse(&self, message: String, help: &str) -> Diagnostic {
        Diagnostic::new(ErrorKind::Type, message).at(self.b.span).help(help)
    }

    /// Pays for the values made since the last payment, and for `work` besides.
    pub fn charge(&mut self, work: usize) -> Outcome<()> {
        let made = self.b.values.count() - std::mem::replace(&mut self.charged, self.b.values.count());
        self.lowering.budget.spend(made + work, self.b.span)
    }

    pub fn layout(&self, id: LayoutId) -> &Layout {
        &self.lowering.layouts[id]
    }

    pub fn show(&self, layout: LayoutId) -> String {
        self.lowering.all.sets.types.show(self.lowering.type_of(layout))
    }

    pub fn holds_function(&self, layout: LayoutId) -> bool {
        self.lowering.all.sets.types.holds_function(self.lowering.type_of(layout))
    }

    pub fn layout_of(&mut self, expr: &'a Expr) -> Outcome<LayoutId> {
        self.layout_at(expr, &expr.ty, expr.span)
    }

    /// The layout of an expression, or of the local of a place.
    pub fn layout_at<T>(&mut self, syntax: &T, ty: &'a Type, span: Span) -> Outcome<LayoutId> {
        let (all, span) = (&mut self.lowering.all, self.site.unwrap_or(span));
        let ty = all.sets.types.resolve(ty, all.instances[self.instance].of.generics, span)?;
        let node =
            if all.sets.types.holds_function(ty) { all.nodes[&point(self.instance, syntax)] } else { Node::Plain(ty) };
        self.lowering.layout(node, span)
    }

    /// Adds the leaves of a value to the parameters of the current block.
    pub fn parameter(&mut self, node: Node) -> Outcome<Spread> {
        let layout = self.lowering.layout(node, self.b.span)?;
        self.charge(0)?;
        Ok(Spread { layout, leaves: self.b.params(&self.lowering.layouts[layout].leaves) })
    }

    pub fn leaf_types(&mut self, node: Node) -> Outcome<Vec<Ty>> {
        let layout = self.lowering.layout(node, self.b.span)?;
        Ok(self.layout(layout).leaves.clone())
    }

    pub fn blanks(&mut self, types: &[Ty]) -> List {
        types.iter().map(|&ty| self.b.blank(ty)).collect()
    }

    pub fn call_func(&mut self, func: FuncId, args: &[Value], results: &[Ty]) -> List {
        self.b.inst(Op::Call(func), args, Vec::new(), results)
    }

    /// Writes another function, with the span of the current instruction.
    pub fn function(&mut self, name: &str, write: impl FnOnce(&mut Body<'a, '_>) -> Flow<List>) -> Outcome<FuncId> {
        let func = self.lowering.program.reserve();
        self.lowering.define(func, name, (self.instance, self.b.span), write)?;
        Ok(func)
    }

    /// Calls a function that is written once for each [`Helper`], so that it may recur.
    pub fn call_helper(
        &mut self,
        (name, subject): (&'static str, Option<LayoutId>),
        args: &[Value],
        results: &[Ty],
        write: &dyn Fn(&mut Body<'a, '_>, List) -> Flow<List>,
    ) -> Outcome<List> {
        let types = self.b.values.types(args);
        let key = (name, subject, types.clone(), self.b.span);
        if let Some(&func) = self.lowering.helpers.get(&key) {
            return Ok(self.call_func(func, args, results));
        }
        let func = self.lowering.program.reserve();
        self.lowering.helpers.insert(key, func);
        self.lowering.define(func, name, (self.instance, self.b.span), |body| {
            let params = body.b.params(&types);
            write(body, params)
        })?;
        Ok(self.call_func(func, args, results))
    }

    /// An `if` whose sides neither jump nor assign.
    pub fn branch(&mut self, condition: Value, mut side: impl FnMut(&mut Self, bool) -> Flow<List>) -> Flow<List> {
        let mut block = |taken| -> Flow<_> {
            self.b.open();
            let results = side(self, taken)?;
            Ok(self.b.close(&results))
        };
        let (if_true, if_false) = (block(true)?, block(false)?);
        Ok(self.b.join(condition, if_true, if_false))
    }

    /// Runs the case of a tag, which is one of the ascending `cases`, found by bisection.
    pub fn switch(
        &mut self,
        tag: Value,
        cases: &[usize],
        case: &mut dyn FnMut(&mut Self, usize) -> Flow<List>,
    ) -> Flow<List> {
        let (low, high) = cases.split_at(cases.len() / 2);
        if low.is_empty() {
            self.charge(0)?;
            return case(self, high[0]);
        }
        let middle = self.b.tag(high[0]);
        let is_low = self.b.compare(Compare::Lt, tag, middle);
        self.branch(is_low, |this, is_low| this.switch(tag, if is_low { low } else { high }, case))
    }

    /// A counted loop whose body neither jumps nor assigns.
    pub fn counted(
        &mut self,
        count: Value,
        initial: &[Value],
        body: impl FnOnce(&mut Self, Value, List) -> Flow<Yields>,
    ) -> Flow<Yields> {
        let (index, carries) = self.b.open_for(initial);
        let yields = body(self, index, carries)?;
        Ok(self.b.close_for(count, initial, Order::Any, yields))
    }

    /// `value`, once `ok` has been checked.
    pub fn guard(&mut self, value: Value, ok: Value, message: &str, shown: &[Value]) -> Value {
        self.b.op(Op::Guard(Fault::message(message)), &[&[value, ok], shown].concat())
    }

    pub fn holds_reals(&self, leaf: Value) -> bool {
        self.lowering.program.boxes.holds_reals(self.b.ty(leaf))
    }
}
