//! Finds the instances of functions that a program needs: one for each choice of types and lambda sets.
//!
//! # Polymorphism of lambda sets
//!
//! A function with no function in its signature has one instance per choice of types. Any other is inferred afresh at
//! each use, which is what instantiating its most general scheme would give. Functions that call each other share one
//! instance each; Tarjan's algorithm finds them on the way. Uses that pass the very same sets share an instance too,
//! where that loses nothing.
//!
//! A prelude function also has an instance for each place where the user names it, so that its code has that span.

use super::budget::Budget;
use super::mono::{Head, TypeId, Types};
use super::sets::{Node, Sets};
use crate::error::Outcome;
use crate::limits::Limits;
use crate::source::Span;
use crate::types::typed::{self, Closure, Function, FunctionId, FunctionRef, Type};
use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct InstanceId(u32);
entity_impl!(InstanceId, "instance");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LambdaId(u32);
entity_impl!(LambdaId, "lambda");

/// A function at a choice of types.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Use {
    pub id: FunctionId,
    /// The tuple of its type arguments.
    pub generics: TypeId,
    /// Where the user's code reaches this prelude function.
    pub site: Option<Span>,
}

pub struct Instance<'a> {
    pub of: Use,
    pub function: &'a Function,
    pub parameters: Vec<Node>,
    pub result: Node,
    pub tangent: Option<InstanceId>,
    pub pullback: Option<InstanceId>,
    pub jet: Option<InstanceId>,
}

/// A closure written in an instance, or the instance itself as a value.
pub struct Lambda<'a> {
    pub instance: InstanceId,
    pub closure: Option<&'a Closure>,
    pub node: Node,
    pub captures: Vec<Node>,
}

/// An expression or a place in an instance, by its address.
pub type Point = (InstanceId, *const ());

pub fn point<T>(instance: InstanceId, syntax: &T) -> Point {
    (instance, std::ptr::from_ref(syntax).cast())
}

pub struct Instances<'a> {
    pub sets: Sets<'a>,
    pub instances: PrimaryMap<InstanceId, Instance<'a>>,
    pub lambdas: PrimaryMap<LambdaId, Lambda<'a>>,
    /// The expressions that hold functions, and the places whose locals do.
    pub nodes: FxHashMap<Point, Node>,
    /// What each direct call and constant runs.
    pub callees: FxHashMap<Point, InstanceId>,
    /// What each closure, and each function used as a value, makes.
    pub made: FxHashMap<Point, LambdaId>,
    /// The set of each local whose function is copied into a larger set where it is read.
    pub widened: FxHashMap<Point, Node>,
    /// For each instance of `_nudged_fields`, the one that nudges each field.
    pub nudged_fields: FxHashMap<InstanceId, Vec<InstanceId>>,
    /// Whether a prelude rule for `f` brings any `f_jet` along, which takes an array of derivatives for each parameter.
    pub with_jets: bool,
    /// How many times over a rule may bring in its own function at a larger type, as that of `ode` does. The last
    /// such instance has no rule.
    pub rule_depth: usize,
    /// The functions whose rules are being inferred.
    ruled: Vec<Use>,
    /// How many more expressions may be under way, through all the calls being inferred.
    pub(super) depth_left: usize,
    shared: FxHashMap<(Use, Vec<Node>), InstanceId>,
    /// Instances whose signatures hold no function, so that their bodies can wait.
    waiting: Vec<InstanceId>,
    /// Tarjan's stack, each one's position on it, and the lowest position that the current instance reaches.
    open: Vec<InstanceId>,
    positions: FxHashMap<Use, usize>,
    lowest: usize,
}

impl<'a> Instances<'a> {
    pub fn new(typed: &'a typed::Program, limits: &Limits, with_jets: bool, rule_depth: usize) -> Outcome<Self> {
        Ok(Instances {
            sets: Sets::new(Types::new(typed, limits)?, Budget::new(limits)),
            instances: PrimaryMap::new(),
            lambdas: PrimaryMap::new(),
            nodes: FxHashMap::default(),
            callees: FxHashMap::default(),
            made: FxHashMap::default(),
            widened: FxHashMap::default(),
            nudged_fields: FxHashMap::default(),
            with_jets,
            rule_depth,
            ruled: Vec::new(),
            depth_left: limits.nesting.saturating_mul(16).max(256),
            shared: FxHashMap::default(),
            waiting: Vec::new(),
            open: Vec::new(),
            positions: FxHashMap::default(),
            lowest: usize::MAX,
        })
    }

    /// Infers a function with no function in its signature, and all that it reaches.
    pub fn root(&mut self, of: Use) -> Outcome<InstanceId> {
        let function = self.sets.types.typed.function(of.id);
        let span = of.site.unwrap_or(function.span);
        let parameters = function.parameters.iter().map(|parameter| self.fresh(&parameter.ty, of.generics, span));
        let parameters = parameters.collect::<Outcome<_>>()?;
        let root = self.instance(of, parameters, span)?;
        while let Some(instance) = self.waiting.pop() {
            self.infer(instance)?;
        }
        Ok(root)
    }

    pub fn fresh(&mut self, ty: &'a Type, generics: TypeId, span: Span) -> Outcome<Node> {
        let ty = self.sets.types.resolve(ty, generics, span)?;
        self.sets.fresh(ty, span)
    }

    /// The instance that `caller` reaches by naming a function at `span` and giving it these arguments.
    pub fn callee(
        &mut self,
        caller: InstanceId,
        (id, type_arguments): (FunctionId, &'a [Type]),
        arguments: Vec<Node>,
        span: Span,
    ) -> Outcome<InstanceId> {
        let generics = self.sets.types.apply(Head::Tuple, type_arguments, self.instances[caller].of.generics, span)?;
        let site = self.sets.types.typed.function(id).span.in_prelude.then_some(span);
        self.instance(Use { id, generics, site }, arguments, span)
    }

    pub(super) fn instance(&mut self, of: Use, arguments: Vec<Node>, span: Span) -> Outcome<InstanceId> {
        let of = self.for_functions(of, span)?;
        if let Some(&position) = self.positions.get(&of) {
            self.lowest = self.lowest.min(position);
            let instance = self.open[position];
            for (&parameter, argument) in self.instances[instance].parameters.iter().zip(arguments) {
                self.sets.unify(parameter, argument);
            }
            return Ok(instance);
        }
        let key = (of, self.roots(&arguments));
        if let Some(&instance) = self.shared.get(&key) {
            return Ok(instance);
        }
        self.sets.budget.spend(1, span)?;
        let function = self.sets.types.typed.function(of.id);
        let result = self.fresh(&function.result, of.generics, span)?;
        let is_first_order = arguments.iter().chain([&result]).all(|node| matches!(node, Node::Plain(_)));
        let instance =
            Instance { of, function, parameters: arguments, result, tangent: None, pullback: None, jet: None };
        let instance = self.instances.push(instance);
        if is_first_order {
            self.shared.insert(key, instance);
            self.waiting.push(instance);
        } else {
            self.infer_with_its_group(instance, &key.1)?;
        }
        Ok(instance)
    }

    fn infer_with_its_group(&mut self, instance: InstanceId, parameters: &[Node]) -> Outcome<()> {
        let Instance { of, result, .. } = self.instances[instance];
        let position = self.open.len();
        self.open.push(instance);
        self.positions.insert(of, position);
        let outer = std::mem::replace(&mut self.lowest, position);
        self.infer(instance)?;
        if self.lowest == position {
            for member in self.open.drain(position..) {
                self.positions.remove(&self.instances[member].of);
            }
            let (parameters, result) = (self.roots(parameters), self.sets.find(result));
            if matches!(result, Node::Plain(_)) || parameters.contains(&result) {
                self.shared.insert((of, parameters), instance);
            }
        }
        self.lowest = self.lowest.min(outer);
        Ok(())
    }

    fn roots(&mut self, nodes: &[Node]) -> Vec<Node> {
        nodes.iter().map(|&node| self.sets.find(node)).collect()
    }

    fn infer(&mut self, id: InstanceId) -> Outcome<()> {
        let Instance { of, function, result, ref parameters, .. } = self.instances[id];
        let parameters = parameters.clone();
        let span = of.site.unwrap_or(function.span);
        if let Some(body) = &function.body {
            super::flow::infer_body(self, id, body)?;
        } else if function.name == "_nudged_fields" {
            self.infer_nudged_fields(id, span)?;
        } else {
            let mut generics = vec![None; function.generics.len()];
            let written = function.parameters.iter().map(|parameter| &parameter.ty).chain([&function.result]);
            for (ty, &node) in written.zip(parameters.iter().chain([&result])) {
                self.tie_generics(ty, node, &mut generics, span)?;
            }
        }
        let Some(rule) = &function.rule else { return Ok(()) };
        let depth = self.ruled.iter().filter(|outer| outer.id == of.id && outer.site == of.site).count();
        if of.site.is_none() || depth < self.rule_depth {
            self.ruled.push(of);
            self.infer_rule(id, rule)?;
            self.ruled.pop();
        }
        Ok(())
    }

    fn infer_rule(&mut self, id: InstanceId, rule: &'a typed::Rule) -> Outcome<()> {
        let Instance { of, result, ref parameters, .. } = self.instances[id];
        let (parameters, span, typed) = (parameters.clone(), of.site.unwrap_or(rule.span), self.sets.types.typed);
        let mut serve = |function: &'a FunctionRef, extra: &[Node]| {
            self.callee(id, (function.id, &function.type_arguments), [&parameters, extra].concat(), span)
        };
        let tangent = serve(&rule.tangent, &parameters)?;
        let pullback = rule.pullback.as_ref().map(|pullback| {
            let extra = typed.function(pullback.id).parameters.len() - parameters.len();
            serve(pullback, &[result, Node::Plain(TypeId::INT)][..extra])
        });
        let pullback = pullback.transpose()?;
        self.sets.unify(result, self.instances[tangent].result);
        if let Some(pullback) = pullback {
            for (cotangent, parameter) in self.sets.parts(self.instances[pullback].result, span)?.iter().zip(parameters)
            {
                self.sets.unify(*cotangent, parameter);
            }
        }
        (self.instances[id].tangent, self.instances[id].pullback) = (Some(tangent), pullback);
        if self.with_jets && of.site.is_some() {
            self.instances[id].jet = self.jet_rule(id, span)?;
        }
        Ok(())
    }

    fn jet_rule(&mut self, ruled: InstanceId, span: Span) -> Outcome<Option<InstanceId>> {
        let Instance { of, function, ref parameters, .. } = self.instances[ruled];
        let Some(id) = self.sets.types.typed.prelude_function(&format!("{}_jet", function.name)) else {
            return Ok(None);
        };
        let mut arguments = parameters.clone();
        for parameter in arguments.clone() {
            let ty = self.sets.types.make(Head::Array, [self.sets.ty(parameter)].into(), span)?;
            let array = self.sets.fresh(ty, span)?;
            let element = self.sets.part(array, 0, span)?;
            self.sets.unify(element, parameter);
            arguments.push(array);
        }
        self.instance(Use { id, ..of }, arguments, span).map(Some)
    }

    /// An intrinsic may move a value between any two occurrences of one generic. It mentions no struct or enum.
    fn tie_generics(&mut self, ty: &Type, node: Node, generics: &mut [Option<Node>], span: Span) -> Outcome<()> {
        if let Type::Generic(index) = ty {
            self.sets.unify(node, *generics[*index as usize].get_or_insert(node));
        }
        for (k, ty) in ty.parts().enumerate().filter(|_| matches!(node, Node::Cell(_))) {
            let part = self.sets.part(node, k, span)?;
            self.tie_generics(ty, part, generics, span)?;
        }
        Ok(())
    }
}
