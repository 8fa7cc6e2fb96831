//! Infers one function: its scopes, its locals and its closures.

use rustc_hash::{FxHashMap, FxHashSet};

use super::budget::Budget;
use super::constraints::Constraint;
use super::items::{Declaration, Items};
use super::patterns::Site;
use super::scopes::{Global, Scope};
use super::typed::{
    Closure, DefinitionId, Expr, ExprKind, Function, FunctionId, FunctionRef, Local, LocalId, Parameter, Pattern,
    PatternKind, Rule, Statement, Type,
};
use super::unify::{Class, Head, Parts, Table, Ty};
use super::{advice, type_error};
use crate::error::Outcome;
use crate::source::{Span, quoted};
use crate::syntax::ast;

pub struct Checker<'a, 'source> {
    pub items: &'a Items<'source>,
    pub declaration: &'a Declaration<'source>,
    pub budget: &'a Budget,
    pub table: Table<'a>,
    pub constraints: Vec<Constraint<'source>>,
    /// The types and structs already known to be built from reals.
    pub leafwise: FxHashSet<Ty>,
    pub leafwise_definitions: FxHashSet<DefinitionId>,
    pub locals: Vec<Local>,
    /// The locals that began as integer literals, so that their first use decides their type.
    pub literal_locals: FxHashSet<LocalId>,
    pub scope: FxHashMap<&'source str, Binding>,
    /// The functions and constants that the body names.
    pub uses: Vec<FunctionId>,
    /// Whether control cannot get from the start of the current block to here.
    pub diverges: bool,
    /// The first call of a local that hides a function, and was not known to be one itself.
    pub doubtful_call: Option<Span>,
    /// Whether such calls go to the hidden function, to learn if that is what was meant.
    pub calls_hidden_functions: bool,
    /// The function, then each closure around the current expression.
    frames: Vec<Frame>,
    /// Each name in scope with what it hides, in the order of binding.
    hidden: Vec<(&'source str, Option<Binding>)>,
    generics: Parts,
    closures: u32,
}

#[derive(Clone, Copy)]
pub struct Binding {
    pub local: LocalId,
    frame: usize,
}

pub struct Frame {
    pub result: Ty,
    /// Inside the body of a loop, whether a `break` leaves the innermost one.
    pub breaks: Option<bool>,
    captures: FxHashSet<LocalId>,
}

impl Frame {
    fn new(result: Ty) -> Self {
        Self { result, breaks: None, captures: FxHashSet::default() }
    }
}

impl<'a, 'source> Checker<'a, 'source> {
    pub fn new(items: &'a Items<'source>, declaration: &'a Declaration<'source>, budget: &'a Budget) -> Self {
        let mut table = Table::new(declaration.generics());
        let generics = (0..declaration.generics().len()).map(|index| table.make(Head::Generic(index as u32), []));
        Self {
            generics: generics.collect(),
            items,
            declaration,
            budget,
            table,
            constraints: Vec::new(),
            leafwise: FxHashSet::default(),
            leafwise_definitions: FxHashSet::default(),
            locals: Vec::new(),
            literal_locals: FxHashSet::default(),
            scope: FxHashMap::default(),
            uses: Vec::new(),
            diverges: false,
            doubtful_call: None,
            calls_hidden_functions: false,
            frames: Vec::new(),
            hidden: Vec::new(),
            closures: 0,
        }
    }

    /// Returns the function, and the functions and constants that it names.
    pub fn function(mut self) -> Outcome<(Function, Vec<FunctionId>)> {
        match (self.infer_function(), self.doubtful_call) {
            (Ok(function), _) => Ok((function, self.uses)),
            // The call made the local a function, and the fault may have shown at any other use of its value.
            (Err(_), Some(call)) if self.passes_calling_hidden_functions() => Err(advice::hidden_function(&self, call)),
            (Err(error), _) => Err(error),
        }
    }

    fn passes_calling_hidden_functions(&self) -> bool {
        Self { calls_hidden_functions: true, ..Self::new(self.items, self.declaration, self.budget) }
            .infer_function()
            .is_ok()
    }

    fn infer_function(&mut self) -> Outcome<Function> {
        let syntax = &self.declaration.syntax;
        let span = syntax.name.span;
        let ty = match &self.declaration.ty {
            Some(ty) => self.import_own(ty, span)?,
            None => self.closure_type(&syntax.parameters, syntax.result.as_ref())?,
        };
        let (types, result) = self.table.signature(ty);
        self.enter(result);
        let (parameters, statements) = self.parameters(&types)?;
        let body = syntax.body.as_ref().map(|body| self.check(body, result)).transpose()?.map(|body| {
            if statements.is_empty() {
                return body;
            }
            Expr { ty: body.ty.clone(), span: body.span, kind: ExprKind::Block { statements, result: Box::new(body) } }
        });
        let rule = self.rule(&types, result)?;

        self.solve()?;
        self.default_fields()?;
        self.default_to_single()?;
        if self.declaration.ty.is_none() {
            self.default_entry(&types, result)?;
        }
        self.default_operands()?;
        let mut function = Function {
            name: syntax.name.text.to_owned(),
            span,
            generics: self.declaration.generics().to_vec(),
            parameters,
            result: result.placeholder(),
            locals: std::mem::take(&mut self.locals),
            body,
            rule,
        };
        self.settle(&mut function)?;
        Ok(function)
    }

    /// Binds the parameters. One that is a pattern gets a name, and a `let` that takes it apart.
    fn parameters(&mut self, types: &[Ty]) -> Outcome<(Vec<Parameter>, Vec<Statement>)> {
        let written = &self.declaration.syntax.parameters;
        let mut parameters = Vec::with_capacity(written.len());
        for (index, (ast::Parameter { pattern, is_data, .. }, &ty)) in written.iter().zip(types).enumerate() {
            let name = if let ast::PatternKind::Name { text, is_mutable } = pattern.kind {
                if self.scope.contains_key(text) {
                    return Err(type_error(pattern.span, format!("two parameters are called {}", quoted(text))));
                }
                let local = self.new_local(text, is_mutable, ty);
                self.bind(text, local);
                text.to_owned()
            } else {
                let name = format!("_{index}");
                self.new_local(&name, false, ty);
                name
            };
            parameters.push(Parameter { name, is_data: *is_data, ty: ty.placeholder(), span: pattern.span });
        }
        let mut statements = Vec::new();
        for (index, (ast::Parameter { pattern, .. }, &ty)) in written.iter().zip(types).enumerate() {
            if !matches!(pattern.kind, ast::PatternKind::Name { .. }) {
                let value = node(ExprKind::Local(LocalId(index as u32)), ty, pattern.span);
                statements.push(Statement::Let { pattern: self.pattern(pattern, ty, Site::Parameter)?, value });
            }
        }
        Ok((parameters, statements))
    }

    /// What the trailing closure leaves open in its parameters is real, and so is a number that it returns.
    fn default_entry(&mut self, parameters: &[Ty], result: Ty) -> Outcome<()> {
        let (mut pending, mut seen) = (parameters.to_vec(), FxHashSet::default());
        while let Some(ty) = pending.pop() {
            // An entry takes no function.
            if let (Head::Function, Some(call), false) =
                (self.table.head(ty), self.doubtful_call, self.calls_hidden_functions)
            {
                return Err(advice::hidden_function(self, call));
            }
            if seen.insert(self.table.root(ty)) {
                self.default_to_real(ty)?;
                pending.extend(self.table.parts(ty));
            }
        }
        self.default_operands()?;
        self.default_to_real(result)
    }

    fn rule(&mut self, parameters: &[Ty], result: Ty) -> Outcome<Option<Rule>> {
        let Declaration { syntax, ty, .. } = self.declaration;
        let (Some(&name), Some(ty)) = (syntax.rules.first(), ty) else { return Ok(None) };
        let find = |name: &ast::Name| match self.globals().global(name.text) {
            Some(Global::Function(id)) if !self.items.declaration(id).syntax.is_constant => Ok(id),
            _ => Err(self.unknown_name(*name)),
        };
        let id = find(&name)?;
        if name.span.in_prelude {
            let type_arguments = || self.generics.iter().map(|ty| ty.placeholder()).collect();
            let reference = |id| FunctionRef { id, type_arguments: type_arguments() };
            let pullback = syntax.rules.get(1).map(find).transpose()?.map(reference);
            return Ok(Some(Rule { tangent: reference(id), pullback, span: name.span }));
        }
        if ty
            .parts()
            .try_fold(false, |found, ty| Ok(found || self.items.holds_function(ty, name.span, self.budget)?))?
        {
            return Err(type_error(
                syntax.name.span,
                "a function with a derivative rule cannot take or return functions",
            )
            .help("give the rule to a function of plain data, and call that from here"));
        }
        let (tangent, found) = self.instantiate(id, name.span)?;
        let wanted = self.table.make(Head::Function, [parameters, parameters, &[result]].concat());
        if !self.table.unify(wanted, found) {
            let message = format!("the rule must be {}, but it is {}", self.show(wanted), self.show(found));
            let help = "a rule takes the parameters, then a tangent for each, and returns the tangent of the result";
            return Err(type_error(name.span, message).help(help));
        }
        Ok(Some(Rule { tangent, pullback: None, span: name.span }))
    }

    /// Requires the expression at `span`, of type `found`, to have the type `expected`.
    pub fn expect(&mut self, expected: Ty, found: Ty, span: Span) -> Outcome<()> {
        if self.table.unify(expected, found) { Ok(()) } else { Err(advice::mismatch(self, expected, found, span)) }
    }

    pub fn import(&mut self, ty: &Type, arguments: &[Ty], span: Span) -> Outcome<Ty> {
        let before = self.table.len();
        let imported = self.table.import(ty, arguments);
        let parts = (before..self.table.len()).map(|index| 2 + self.table.parts(Ty(index as u32)).len());
        self.budget.spend(parts.sum(), span)?;
        Ok(imported)
    }

    /// Imports a type whose generics are those of the function being checked.
    pub fn import_own(&mut self, ty: &Type, span: Span) -> Outcome<Ty> {
        self.import(ty, &self.generics.clone(), span)
    }

    /// A struct or enum with unknown type arguments.
    pub fn instance(&mut self, id: DefinitionId) -> Ty {
        let arguments: Parts = self.items.definition(id).generics.iter().map(|_| self.table.fresh()).collect();
        self.table.make(Head::Named(id), arguments)
    }

    /// The type written on a local or a closure, or an unknown if there is none.
    pub fn annotation(&mut self, written: Option<&ast::Type>) -> Outcome<Ty> {
        let Some(written) = written else { return Ok(self.table.fresh()) };
        let mut holes = 0;
        let ty = self.items.resolve_with_holes(written, &self.declaration.generics, self.budget, Some(&mut holes))?;
        let mut arguments = self.generics.clone();
        arguments.extend((0..holes).map(|_| self.table.fresh()));
        self.import(&ty, &arguments, written.span)
    }

    /// Starts on the body of a function or closure.
    pub fn enter(&mut self, result: Ty) {
        self.frames.push(Frame::new(result));
    }

    /// The items that the function's file sees.
    pub fn globals(&self) -> Scope<'a, 'source> {
        self.items.scope(self.declaration.syntax.name.span)
    }

    pub fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("the function's own frame")
    }

    /// Whether `ty` is the very result of the function, outside any closure.
    pub fn is_function_result(&self, ty: Ty) -> bool {
        matches!(&self.frames[..], [frame] if frame.result == ty)
    }

    pub fn new_local(&mut self, name: &str, is_mutable: bool, ty: Ty) -> LocalId {
        self.locals.push(Local { name: name.to_owned(), is_mutable, ty: ty.placeholder() });
        let local = LocalId(self.locals.len() as u32 - 1);
        if self.table.head(ty) == Head::Unknown(Class::Literal) {
            self.literal_locals.insert(local);
        }
        local
    }

    pub fn local_type(&self, local: LocalId) -> Ty {
        Ty::of(&self.locals[local.0 as usize].ty)
    }

    pub fn bind(&mut self, name: &'source str, local: LocalId) {
        let binding = Binding { local, frame: self.frames.len() - 1 };
        self.hidden.push((name, self.scope.insert(name, binding)));
    }

    /// Runs `inside`, and then forgets the names that it bound.
    pub fn scoped<T>(&mut self, inside: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.hidden.len();
        let result = inside(self);
        for (name, hidden) in self.hidden.drain(outer..).rev() {
            match hidden {
                Some(binding) => self.scope.insert(name, binding),
                None => self.scope.remove(name),
            };
        }
        result
    }

    pub fn is_captured(&self, binding: Binding) -> bool {
        binding.frame + 1 < self.frames.len()
    }

    /// Reads a local, which every closure between its binding and here must capture.
    pub fn read(&mut self, binding: Binding, span: Span) -> Outcome<(ExprKind, Ty)> {
        for frame in self.frames[binding.frame + 1..].iter_mut().rev() {
            if !frame.captures.insert(binding.local) {
                break;
            }
            self.budget.spend(4, span)?;
        }
        Ok((ExprKind::Local(binding.local), self.local_type(binding.local)))
    }

    fn closure_type(&mut self, parameters: &[ast::Parameter], result: Option<&ast::Type>) -> Outcome<Ty> {
        let written = parameters.iter().map(|parameter| parameter.ty.as_ref()).chain([result]);
        let parts = written.map(|ty| self.annotation(ty)).collect::<Outcome<Parts>>()?;
        Ok(self.table.make(Head::Function, parts))
    }

    pub fn closure(&mut self, closure: &ast::Closure<'source>, expected: Ty, span: Span) -> Outcome<ExprKind> {
        if let Some(parameter) = closure.parameters.iter().find(|parameter| parameter.is_data) {
            return Err(type_error(parameter.pattern.span, "only a function's parameters can be `data`")
                .help("remove `data`; `stop_gradient(x)` holds a value constant"));
        }
        if let Some(attribute) = closure.parameters.iter().find_map(|parameter| parameter.attributes.first()) {
            return Err(type_error(attribute.span, "only a function's parameters take attributes"));
        }
        let ty = self.closure_type(&closure.parameters, closure.result.as_ref())?;
        self.expect(expected, ty, span)?;
        let (types, result) = self.table.signature(ty);
        let diverges = self.diverges;
        self.enter(result);
        let (parameters, body) = self.scoped(|checker| {
            let written = closure.parameters.iter().map(|parameter| &parameter.pattern);
            let parameters = checker.patterns(written.zip(types), Site::Parameter)?;
            Ok((parameters, checker.check(&closure.body, result)?))
        })?;
        self.diverges = diverges;
        let mut captures: Vec<LocalId> = self.frames.pop().into_iter().flat_map(|frame| frame.captures).collect();
        captures.sort_unstable();
        Ok(self.new_closure(captures, parameters, body))
    }

    /// A closure that passes its parameters to `body`.
    pub fn forwarder(&mut self, types: &[Ty], span: Span, body: impl FnOnce(Vec<Expr>) -> Expr) -> ExprKind {
        let (parameters, arguments) = (types.iter().map(|&ty| {
            let local = self.new_local("field", false, ty);
            let parameter = Pattern { kind: PatternKind::Bind(local), ty: ty.placeholder(), span };
            (parameter, node(ExprKind::Local(local), ty, span))
        }))
        .unzip();
        self.new_closure(Vec::new(), parameters, body(arguments))
    }

    fn new_closure(&mut self, captures: Vec<LocalId>, parameters: Vec<Pattern>, body: Expr) -> ExprKind {
        self.closures += 1;
        ExprKind::Closure(Box::new(Closure { index: self.closures - 1, captures, parameters, body }))
    }
}

pub fn node(kind: ExprKind, ty: Ty, span: Span) -> Expr {
    Expr { kind, ty: ty.placeholder(), span }
}

pub fn unit(span: Span) -> Expr {
    node(ExprKind::Tuple(Vec::new()), Ty::UNIT, span)
}
