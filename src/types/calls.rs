//! Resolves names, and infers calls.

use super::checker::{Binding, Checker, node};
use super::constraints::{Constraint, Operand};
use super::expressions::operand;
use super::scopes::{Global, TypeName};
use super::typed::{Bound, DefinitionId, Expr, ExprKind, FunctionId, FunctionRef};
use super::unify::{Class, Head, Parts, Ty};
use super::{advice, suggest, type_error};
use crate::error::{Diagnostic, Outcome};
use crate::source::{Span, quoted};
use crate::syntax::ast::{self, ExprKind as Written, Name, Path};

enum Meaning {
    Local(Binding),
    Function(FunctionId),
    Variant(Variant),
}

/// A constructor at one use.
pub struct Variant {
    pub index: usize,
    pub fields: Parts,
    pub ty: Ty,
}

/// The arguments of a call. A method's receiver is inferred before the name is looked up.
struct Arguments<'a, 'source> {
    receiver: Option<Expr>,
    others: &'a [ast::Expr<'source>],
    /// Of the whole call.
    span: Span,
}

impl Arguments<'_, '_> {
    fn count(&self) -> usize {
        usize::from(self.receiver.is_some()) + self.others.len()
    }
}

impl<'source> Checker<'_, 'source> {
    fn lookup(&mut self, path: Path, expected: Ty) -> Outcome<Meaning> {
        if path.qualifier.is_some() {
            return self.variant(path, expected).map(Meaning::Variant);
        }
        match self.scope.get(path.name.text) {
            Some(&binding) => Ok(Meaning::Local(binding)),
            None => self.lookup_global(path.name, expected),
        }
    }

    fn lookup_global(&mut self, name: Name, expected: Ty) -> Outcome<Meaning> {
        match self.globals().global(name.text) {
            Some(Global::Function(id)) => Ok(Meaning::Function(id)),
            Some(Global::Constructor) => self.variant(Path { qualifier: None, name }, expected).map(Meaning::Variant),
            None => Err(self.unknown_name(name)),
        }
    }

    pub fn unknown_name(&self, name: Name) -> Diagnostic {
        if let Some(error) = self.globals().blame_modules(name) {
            return error;
        }
        let globals = self.globals().visible(|names| names.functions.keys().chain(names.constructors.keys()));
        let globals =
            globals.filter(|global| self.globals().is_users(global) || suggest::is_slip_for(global, name.text));
        let help = match self.globals().type_named(name.text).filter(|(items, _)| items.prelude.is_some()) {
            Some(_) => {
                Some("this is a type: build a struct with `P { x: 1.0 }`, an enum with a constructor".to_owned())
            }
            None => suggest::foreign_name(name.text).map(str::to_owned),
        };
        let help = help.or_else(|| suggest::nearest(name.text, self.scope.keys().copied().chain(globals)));
        type_error(name.span, format!("{} is not defined", quoted(name.text))).maybe_help(help)
    }

    /// The struct or enum that a name or an alias stands for. Its type arguments are taken from `expected` if they can be.
    pub fn named_type(&mut self, name: Name, expected: Ty) -> Outcome<(DefinitionId, Ty)> {
        let ty = match self.globals().type_named(name.text) {
            Some((_, TypeName::Definition(id))) => self.instance_like(id, expected),
            Some((scope, TypeName::Alias(index))) => {
                let arguments: Parts = scope.aliases[index].0.generics.iter().map(|_| self.table.fresh()).collect();
                self.import(scope.expand(index, self.budget)?, &arguments, name.span)?
            }
            None => return Err(self.items.unknown_type(name)),
        };
        match self.table.head(ty) {
            Head::Named(id) => Ok((id, ty)),
            _ => Err(type_error(name.span, format!("{} is not a struct or an enum", quoted(name.text)))),
        }
    }

    fn instance_like(&mut self, id: DefinitionId, expected: Ty) -> Ty {
        if self.table.head(expected) == Head::Named(id) { expected } else { self.instance(id) }
    }

    pub fn variant(&mut self, Path { qualifier, name }: Path, expected: Ty) -> Outcome<Variant> {
        let (id, ty) = match qualifier {
            Some(qualifier) => self.qualifier(qualifier, name, expected)?,
            None => {
                let id = self.owner(name, expected)?;
                (id, self.instance_like(id, expected))
            }
        };
        let (definition, name) = (self.items.definition(id), Name { text: ast::split_module(name.text).1, ..name });
        let variants = definition.variants();
        let Some(&index) = self.items.members.get(&(id, name.text)).filter(|_| !variants.is_empty()) else {
            let help = suggest::choose_among(name.text, variants.iter().map(|variant| variant.name.as_str()));
            let message = format!("{} has no constructor {}", quoted(&definition.name), quoted(name.text));
            let help = help.unwrap_or_else(|| format!("build a struct with `{} {{ ... }}`", definition.name));
            return Err(type_error(name.span, message).help(help));
        };
        let arguments = Parts::from(self.table.parts(ty));
        let fields = variants[index].fields.iter().map(|field| self.import(field, &arguments, name.span));
        Ok(Variant { index, fields: fields.collect::<Outcome<_>>()?, ty })
    }

    fn qualifier(&mut self, qualifier: Name, name: Name, expected: Ty) -> Outcome<(DefinitionId, Ty)> {
        if self.globals().type_named(qualifier.text).is_some() {
            return self.named_type(qualifier, expected);
        }
        let help = match self.globals().global(name.text) {
            Some(Global::Constructor) => return Err(self.items.unknown_type(qualifier)),
            Some(Global::Function(_)) => Some(format!("write {} alone", quoted(name.text))),
            None => suggest::foreign_name(name.text).or(suggest::foreign_type(qualifier.text)).map(str::to_owned),
        };
        let help = help.or_else(|| {
            Some(format!("a module is declared with `mod {};`", qualifier.text))
                .filter(|_| ast::split_module(qualifier.text).0.is_none())
        });
        let message =
            format!("only an enum or a module can stand before `::`, and {} is neither", quoted(qualifier.text));
        Err(type_error(qualifier.span.to(name.span), message).maybe_help(help))
    }

    /// The enum that a bare constructor belongs to.
    fn owner(&self, name: Name, expected: Ty) -> Outcome<DefinitionId> {
        match (self.table.head(expected), self.globals().constructors(name.text)) {
            (Head::Named(id), [_, ..]) if self.has_variant(id, name.text) => Ok(id),
            (_, &[only]) => Ok(only),
            (_, [])
                if ast::split_module(name.text).0.is_some()
                    && let Some(error) = self.globals().blame_modules(name) =>
            {
                Err(error)
            }
            (Head::Named(id), []) if self.items.definition(id).fields().is_empty() => Ok(id),
            (_, []) => {
                let help = suggest::nearest(name.text, self.globals().visible(|scope| scope.constructors.keys()));
                Err(type_error(name.span, format!("there is no constructor {}", quoted(name.text))).maybe_help(help))
            }
            (_, &[first, second, ..]) => {
                let [first, second] =
                    [first, second].map(|id| format!("{}::{}", self.items.definition(id).name, name.text));
                Err(type_error(name.span, format!("several enums have a constructor {}", quoted(name.text)))
                    .help(format!("write {} or {}", quoted(&first), quoted(&second))))
            }
        }
    }

    fn has_variant(&self, id: DefinitionId, name: &str) -> bool {
        self.items.definition(id).fields().is_empty() && self.items.members.contains_key(&(id, name))
    }

    /// A function with unknown type arguments, and its type.
    pub fn instantiate(&mut self, id: FunctionId, span: Span) -> Outcome<(FunctionRef, Ty)> {
        let declaration = self.items.declaration(id);
        self.budget.spend(declaration.generics().len(), span)?;
        let mut arguments = Parts::new();
        for generic in declaration.generics() {
            let ty = self.table.unknown(if generic.bound == Some(Bound::Number) { Class::Number } else { Class::Any });
            let operand = Operand { ty, span };
            let constraint = match generic.bound {
                None | Some(Bound::Number) => None,
                Some(Bound::Arithmetic) => Some(Constraint::Summable(operand)),
                Some(Bound::Leafwise) => Some(Constraint::Elementwise { operand, scalar: Ty::REAL }),
                Some(Bound::Reals) => Some(Constraint::OneOrMany { operand, one: Ty::REAL }),
                Some(Bound::Ints) => Some(Constraint::OneOrMany { operand, one: Ty::INT }),
                Some(Bound::Vectors) => {
                    Some(Constraint::OneOrMany { operand, one: self.table.make(Head::Array, [Ty::REAL]) })
                }
            };
            constraint.map(|constraint| self.require(constraint)).transpose()?;
            arguments.push(ty);
        }
        self.uses.push(id);
        let ty = self.import(declaration.ty.as_ref().expect("a named function"), &arguments, span)?;
        Ok((FunctionRef { id, type_arguments: arguments.iter().map(|ty| ty.placeholder()).collect() }, ty))
    }

    pub fn value(&mut self, path: Path, expected: Ty) -> Outcome<(ExprKind, Ty)> {
        let (meaning, span) = (self.lookup(path, expected)?, path.name.span);
        if let (&Meaning::Function(id), Head::Function) = (&meaning, self.table.head(expected))
            && let [ty, _] = *self.table.parts(expected)
            && self.is_aggregate(ty)
            && self.goes_leaf_by_leaf(id)
        {
            return self.over_leaves(id, span, Operand { ty, span });
        }
        self.use_as_value(meaning, span)
    }

    /// A function of one real as a function of this operand. Settling wraps it if the two differ.
    fn over_leaves(&mut self, id: FunctionId, span: Span, operand: Operand) -> Outcome<(ExprKind, Ty)> {
        let (function, ty) = self.instantiate(id, span)?;
        self.require(Constraint::Elementwise { operand, scalar: self.table.parts(ty)[0] })?;
        Ok((ExprKind::Function(function), self.table.make(Head::Function, [operand.ty, operand.ty])))
    }

    fn use_as_value(&mut self, meaning: Meaning, span: Span) -> Outcome<(ExprKind, Ty)> {
        Ok(match meaning {
            Meaning::Local(binding) => self.read(binding, span)?,
            Meaning::Function(id) => match self.instantiate(id, span)? {
                (_, ty) if self.items.declaration(id).syntax.is_constant => {
                    (ExprKind::Constant(id), self.table.parts(ty)[0])
                }
                (function, ty) => (ExprKind::Function(function), ty),
            },
            Meaning::Variant(Variant { index, fields, ty }) if fields.is_empty() => {
                (ExprKind::Variant(index, Vec::new()), ty)
            }
            Meaning::Variant(Variant { index, fields, ty }) => {
                let closure = self.forwarder(&fields, span, |fields| node(ExprKind::Variant(index, fields), ty, span));
                (closure, self.table.make(Head::Function, fields.into_iter().chain([ty])))
            }
        })
    }

    pub fn call(
        &mut self,
        callee: &ast::Expr<'source>,
        others: &[ast::Expr<'source>],
        expected: Ty,
        span: Span,
    ) -> Outcome<(ExprKind, Ty)> {
        let arguments = Arguments { receiver: None, others, span };
        let path = match &callee.kind {
            Written::Name("assert") if self.is_builtin_assert() => return self.assertion(arguments, !span.in_prelude),
            Written::Name("_require") if span.in_prelude => return self.assertion(arguments, true),
            &Written::Name(text) => Path { qualifier: None, name: Name { text, span: callee.span } },
            Written::Qualified(path) => **path,
            _ => {
                let callee = self.infer(callee)?;
                return self.apply(callee, arguments);
            }
        };
        let meaning = self.lookup(path, expected)?;
        self.call_named(meaning, path.name, arguments)
    }

    pub fn method(
        &mut self,
        name: Name<'source>,
        written: &[ast::Expr<'source>],
        expected: Ty,
        span: Span,
    ) -> Outcome<(ExprKind, Ty)> {
        let receiver = self.infer(&written[0])?;
        let receiver_head = self.table.head(operand(&receiver).ty);
        let arguments = Arguments { receiver: Some(receiver), others: &written[1..], span };
        if name.text == "assert" && self.is_builtin_assert() {
            return self.assertion(arguments, !span.in_prelude);
        }
        // As in Rust, `let len = a.len();` does not hide the `len` of `b.len()`.
        let may_be_called = |binding: &&Binding| self.may_be_function(self.local_type(binding.local));
        let meaning = match self.scope.get(name.text).filter(may_be_called) {
            Some(&binding) => Meaning::Local(binding),
            None => self.lookup_global(name, expected).map_err(|error| match receiver_head {
                Head::Named(id) if self.items.members.contains_key(&(id, name.text)) => {
                    error.help(format!("a function in a field is called as `(s.{})(...)`", name.text))
                }
                _ => error,
            })?,
        };
        self.call_named(meaning, name, arguments)
    }

    fn call_named(
        &mut self,
        mut meaning: Meaning,
        name: Name,
        arguments: Arguments<'_, 'source>,
    ) -> Outcome<(ExprKind, Ty)> {
        if let Meaning::Local(binding) = meaning
            && self.table.head(self.local_type(binding.local)) != Head::Function
            && let Some(Global::Function(hidden)) = self.globals().global(name.text)
        {
            self.doubtful_call.get_or_insert(name.span);
            if self.calls_hidden_functions {
                meaning = Meaning::Function(hidden);
            }
        }
        if let Meaning::Variant(Variant { index, fields, ty }) = meaning {
            return Ok((ExprKind::Variant(index, self.arguments(name.span, &fields, arguments)?), ty));
        }
        if let Meaning::Function(id) = meaning
            && arguments.count() == 1
            && self.goes_leaf_by_leaf(id)
        {
            let argument = arguments.receiver.map_or_else(|| self.infer(&arguments.others[0]), Ok)?;
            let (operand, arguments) = (operand(&argument), vec![argument]);
            let (kind, ty) = self.over_leaves(id, name.span, operand)?;
            return Ok((ExprKind::Call { callee: Box::new(node(kind, ty, name.span)), arguments }, operand.ty));
        }
        let (kind, ty) = self.use_as_value(meaning, name.span)?;
        self.apply(node(kind, ty, name.span), arguments)
    }

    fn apply(&mut self, callee: Expr, arguments: Arguments<'_, 'source>) -> Outcome<(ExprKind, Ty)> {
        let Operand { ty, span } = operand(&callee);
        if self.table.head(ty) != Head::Function {
            let parts = self.parts_or_unknowns(ty, Head::Function, arguments.count() + 1);
            let wanted = self.table.make(Head::Function, parts);
            if !self.table.unify(wanted, ty) {
                return Err(advice::not_callable(self, ty, span));
            }
        }
        let (parameters, result) = self.table.signature(ty);
        let arguments = self.arguments(span, &parameters, arguments)?;
        Ok((ExprKind::Call { callee: Box::new(callee), arguments }, result))
    }

    fn arguments(&mut self, callee: Span, parameters: &[Ty], arguments: Arguments<'_, 'source>) -> Outcome<Vec<Expr>> {
        let count = arguments.count();
        let Arguments { receiver, others, span } = arguments;
        if count != parameters.len() {
            return Err(advice::wrong_count(self, callee, parameters, count).at(span));
        }
        if let Some(Operand { ty, span }) = receiver.as_ref().map(operand) {
            self.expect(parameters[0], ty, span)?;
        }
        // Closures go last: their bodies get better messages once the other arguments have said what they take.
        let pairs = others.iter().zip(&parameters[count - others.len()..]);
        pairs.clone().for_each(|(argument, &ty)| self.blame_argument(ty, argument.span));
        let mut early = Vec::with_capacity(others.len());
        for (argument, &ty) in pairs.clone() {
            let is_closure = matches!(argument.kind, Written::Closure(_));
            early.push((!is_closure).then(|| self.check(argument, ty)).transpose()?);
        }
        let others =
            pairs.zip(early).map(|((argument, &ty), early)| early.map_or_else(|| self.check(argument, ty), Ok));
        receiver.map(Ok).into_iter().chain(others).collect()
    }

    fn is_builtin_assert(&self) -> bool {
        !self.scope.contains_key("assert") && self.globals().global("assert").is_none()
    }

    fn assertion(&mut self, mut arguments: Arguments<'_, 'source>, is_assumption: bool) -> Outcome<(ExprKind, Ty)> {
        let mut message = "";
        if let [rest @ .., ast::Expr { kind: Written::Text(text), .. }] = arguments.others {
            (arguments.others, message) = (rest, text);
        }
        let span = arguments.span;
        if arguments.count() != 1 {
            return Err(
                type_error(span, "`assert` takes a condition and a string").help("write `assert(x > 0, \"message\");`")
            );
        }
        let condition = self.arguments(span, &[Ty::BOOL], arguments)?.remove(0);
        Ok((self.assert(condition, message, is_assumption, span)?, Ty::UNIT))
    }
}
