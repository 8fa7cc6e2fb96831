//! Functions and calls. A closure is a function whose first parameters are its captures.

use super::Lowering;
use super::body::{Body, Spread};
use super::data::leaves_of;
use super::instances::{Instance, InstanceId, Lambda, LambdaId, point};
use super::jumps::Flow;
use super::layout::{Kind, LayoutId};
use crate::error::Outcome;
use crate::ir::{FuncId, List, Ty, Value};
use crate::source::Span;
use crate::types::typed::{Expr, ExprKind, LocalId};

/// What an IR function is written from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Code {
    Instance(InstanceId),
    /// The body of an instance that has a rule.
    Unruled(InstanceId),
    Closure(LambdaId),
    /// Calls whichever lambda of a set its first parameters hold.
    Dispatch(LayoutId),
}

/// A function to write, with the instance and span of its first use.
pub struct Queued(FuncId, Code, InstanceId, Span);

impl Lowering<'_> {
    /// Writes every function that has been asked for.
    pub(super) fn write_queued(&mut self) -> Outcome<()> {
        while let Some(Queued(func, code, user, span)) = self.queue.pop() {
            match code {
                Code::Instance(instance) | Code::Unruled(instance) => {
                    let function = self.all.instances[instance].function;
                    let is_ruled = function.rule.is_some() && code == Code::Instance(instance);
                    self.define(func, &function.name, (instance, function.span), |body| body.instance_body(is_ruled))
                }
                Code::Closure(lambda) => {
                    let Lambda { instance, closure, .. } = self.all.lambdas[lambda];
                    let closure = closure.expect("a closure");
                    let name = format!("{}_closure{}", self.all.instances[instance].function.name, closure.index);
                    self.define(func, &name, (instance, closure.body.span), |body| body.closure_body(lambda))
                }
                Code::Dispatch(set) => self.define(func, "dispatch", (user, span), |body| body.dispatch_body(set)),
            }?;
        }
        Ok(())
    }
}

impl<'a> Body<'a, '_> {
    /// The function for some code, which is written later.
    pub fn func(&mut self, code: Code) -> FuncId {
        let Lowering { funcs, program, queue, .. } = &mut *self.lowering;
        *funcs.entry(code).or_insert_with(|| {
            let func = program.reserve();
            queue.push(Queued(func, code, self.instance, self.b.span));
            func
        })
    }

    fn lambda_func(&mut self, lambda: LambdaId) -> FuncId {
        let Lambda { instance, closure, .. } = self.lowering.all.lambdas[lambda];
        self.func(if closure.is_some() { Code::Closure(lambda) } else { Code::Instance(instance) })
    }

    /// The function that takes the leaves of a function value, then its arguments.
    pub fn func_of(&mut self, set: LayoutId) -> FuncId {
        let is_untagged = matches!(self.layout(set).kind, Kind::Tuple(_));
        match self.lowering.lambdas(set)[..] {
            [only] if is_untagged => self.lambda_func(only),
            _ => self.func(Code::Dispatch(set)),
        }
    }

    /// The layout of what a function value returns.
    pub fn result_of(&mut self, set: LayoutId) -> Outcome<LayoutId> {
        let (_, result) = self.lowering.all.sets.signature(self.lowering.node_of[set], self.b.span)?;
        self.lowering.layout(result, self.b.span)
    }

    pub fn apply(&mut self, function: &Spread, args: &[Value]) -> Flow<List> {
        let (func, result) = (self.func_of(function.layout), self.result_of(function.layout)?);
        Ok(self.call_func(func, &[&function.leaves, args].concat(), &self.layout(result).leaves.clone()))
    }

    /// Calls the function or constant that `name` names.
    pub fn call_named(&mut self, name: &Expr, arguments: &[Spread]) -> Flow<List> {
        self.at(name.span);
        self.call_instance(self.lowering.all.callees[&point(self.instance, name)], arguments)
    }

    pub fn call_instance(&mut self, instance: InstanceId, arguments: &[Spread]) -> Flow<List> {
        let Instance { function, result, of, .. } = self.lowering.all.instances[instance];
        if function.body.is_none() && of.site.is_some() && !self.lowering.all.nudged_fields.contains_key(&instance) {
            return self.intrinsic(&function.name, arguments);
        }
        let (func, results) = (self.func(Code::Instance(instance)), self.leaf_types(result)?);
        Ok(self.call_func(func, &leaves_of(arguments), &results))
    }

    pub fn call(&mut self, whole: &'a Expr, callee: &'a Expr, arguments: &'a [Expr]) -> Flow<List> {
        match self.prepare_call(callee, arguments)? {
            Ok((func, args)) => {
                let layout = self.layout_of(whole)?;
                Ok(self.call_func(func, &args, &self.layout(layout).leaves.clone()))
            }
            Err(values) => Ok(values),
        }
    }

    /// Evaluates the parts of a call, and gives the function with its arguments. A call to the prelude cannot recur in
    /// tail position, so it is made at once and gives its values instead.
    pub fn prepare_call(&mut self, callee: &'a Expr, arguments: &'a [Expr]) -> Flow<Result<(FuncId, List), List>> {
        let function = if let ExprKind::Function(_) = callee.kind { None } else { Some(self.spread(callee)?) };
        let arguments: Vec<_> = arguments.iter().map(|argument| self.spread(argument)).collect::<Flow<_>>()?;
        self.at(callee.span);
        if self.site.is_none() {
            self.lowering.program.call_sites.write(callee.span);
        }
        if let Some(Spread { layout, mut leaves }) = function {
            leaves.extend(leaves_of(&arguments));
            return Ok(Ok((self.func_of(layout), leaves)));
        }
        let instance = self.lowering.all.callees[&point(self.instance, callee)];
        if self.lowering.all.instances[instance].of.site.is_some() {
            return self.call_instance(instance, &arguments).map(Err);
        }
        Ok(Ok((self.func(Code::Instance(instance)), leaves_of(&arguments))))
    }

    /// Declares the parameters of the current instance.
    pub fn parameters(&mut self) -> Outcome<Vec<Spread>> {
        let nodes = self.lowering.all.instances[self.instance].parameters.clone();
        nodes.into_iter().map(|node| self.parameter(node)).collect()
    }

    pub fn result_types(&mut self) -> Outcome<Vec<Ty>> {
        self.leaf_types(self.lowering.all.instances[self.instance].result)
    }

    fn instance_body(&mut self, is_ruled: bool) -> Flow<List> {
        let function = self.lowering.all.instances[self.instance].function;
        let parameters = self.parameters()?;
        let body = match &function.body {
            None if self.site.is_some() => return self.intrinsic(&function.name, &parameters),
            _ if is_ruled => return self.ruled_call(&parameters),
            None => return self.external(&parameters),
            Some(body) => body,
        };
        (0..).zip(parameters).for_each(|(local, parameter)| self.locals.set(LocalId(local), parameter.leaves));
        let results = self.result_types()?;
        self.whole(body, results)
    }

    fn closure_body(&mut self, lambda: LambdaId) -> Flow<List> {
        let Lambda { closure, node, ref captures, .. } = self.lowering.all.lambdas[lambda];
        let closure = closure.expect("a closure");
        for (&local, node) in closure.captures.iter().zip(captures.clone()) {
            let captured = self.parameter(node)?;
            self.locals.set(local, captured.leaves);
        }
        let (parameters, result) = self.lowering.all.sets.signature(node, self.b.span)?;
        for (pattern, node) in closure.parameters.iter().zip(parameters) {
            let parameter = self.parameter(node)?;
            self.bind(pattern, &parameter)?;
        }
        let results = self.leaf_types(result)?;
        self.whole(&closure.body, results)
    }

    fn dispatch_body(&mut self, set: LayoutId) -> Flow<List> {
        let node = self.lowering.node_of[set];
        let function = self.parameter(node)?;
        let (parameters, result) = self.lowering.all.sets.signature(node, self.b.span)?;
        let arguments: Vec<_> = parameters.into_iter().map(|node| self.parameter(node)).collect::<Outcome<_>>()?;
        let results = self.leaf_types(result)?;
        self.by_lambda(&function, &results, |this, lambda, captures| {
            let func = this.lambda_func(lambda);
            this.call_func(func, &[captures, leaves_of(&arguments)].concat(), &results)
        })
    }

    /// The leaves of one lambda of a set.
    pub fn function_value(&mut self, set: LayoutId, lambda: LambdaId, captures: List) -> List {
        if let Kind::Tuple(_) = self.layout(set).kind {
            return captures;
        }
        let variant = self.lowering.lambdas(set).binary_search(&lambda);
        self.variant(set, variant.expect("a lambda is in its set"), &captures)
    }

    /// Runs `case` with the lambda that a function value holds, and its captures.
    pub fn by_lambda(
        &mut self,
        function: &Spread,
        results: &[Ty],
        case: impl Fn(&mut Self, LambdaId, List) -> List,
    ) -> Flow<List> {
        let lambdas = self.lowering.lambdas(function.layout).to_vec();
        match (&self.layout(function.layout).kind, &lambdas[..]) {
            // No such function is ever made, as in an empty array of them, so this code never runs.
            (_, []) => Ok(self.blanks(results)),
            (Kind::Tuple(_), &[only]) => Ok(case(self, only, function.leaves.clone())),
            _ => self.by_variant(function, &mut |this, k, captures| Ok(case(this, lambdas[k], leaves_of(&captures)))),
        }
    }
}
