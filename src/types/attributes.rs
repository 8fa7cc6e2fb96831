//! Checks the attributes on a function's parameters, and gathers their arguments into a function of its data.

use super::checker::{Checker, node};
use super::type_error;
use super::typed::{Attribute, AttributeKind, Expr, ExprKind, Function, Parameter, Type};
use super::unify::{Head, Ty};
use crate::error::{Diagnostic, Outcome};
use crate::source::quoted;
use crate::syntax::ast;

impl<'source> Checker<'_, 'source> {
    /// The attributes of the declaration, which was checked as `function`, and the function that gives their arguments.
    pub fn attributes(mut self, function: &Function) -> Outcome<(Vec<Attribute>, Function)> {
        let (result, span) = (self.table.fresh(), function.span);
        self.enter(result);
        let written = &self.declaration.syntax.parameters;
        let mut parameters = Vec::new();
        for (ast::Parameter { pattern, .. }, parameter) in written.iter().zip(&function.parameters) {
            if let (ast::PatternKind::Name { text, .. }, true) = (&pattern.kind, is_constant(parameter)) {
                let ty = self.import_own(&parameter.ty, parameter.span)?;
                let local = self.new_local(text, false, ty);
                self.bind(text, local);
                parameters.push(Parameter { is_data: true, ty: ty.placeholder(), ..parameter.clone() });
            }
        }

        let (mut attributes, mut arguments) = (Vec::new(), Vec::new());
        for (index, (written, parameter)) in written.iter().zip(&function.parameters).enumerate() {
            for (position, attribute) in written.attributes.iter().enumerate() {
                check_fit(attribute, &written.attributes[..position], parameter)?;
                let first = arguments.len();
                for argument in &attribute.arguments {
                    let ty = if attribute.kind == AttributeKind::Len { Ty::INT } else { self.table.fresh() };
                    arguments.push(self.check(argument, ty).map_err(|fault| blame_unknowns(fault, function))?);
                }
                let (kind, span) = (attribute.kind, attribute.span);
                attributes.push(Attribute { parameter: index, kind, arguments: first..arguments.len(), span });
            }
        }
        let types: Vec<Ty> = arguments.iter().map(|argument| Ty::of(&argument.ty)).collect();
        let tuple = self.table.make(Head::Tuple, types);
        self.expect(result, tuple, span)?;
        self.solve()?;
        self.default_fields()?;
        self.default_operands()?;
        let mut gatherer = Function {
            name: function.name.clone(),
            span,
            generics: function.generics.clone(),
            parameters,
            result: result.placeholder(),
            locals: std::mem::take(&mut self.locals),
            body: Some(node(ExprKind::Tuple(arguments), tuple, span)),
            rule: None,
        };
        self.settle(&mut gatherer)?;
        if let Some(Expr { kind: ExprKind::Tuple(arguments), .. }) = &gatherer.body
            && let Some(argument) =
                arguments.iter().find(|argument| !matches!(innermost(&argument.ty).0, Type::Real | Type::Int))
        {
            return Err(type_error(argument.span, "a bound must be a number, or an array with one for each real"));
        }
        Ok((attributes, gatherer))
    }
}

fn is_constant(parameter: &Parameter) -> bool {
    parameter.is_data || matches!(innermost(&parameter.ty).0, Type::Int | Type::Bool)
}

/// What lies inside all the arrays, and how many they are.
fn innermost(mut ty: &Type) -> (&Type, usize) {
    let mut rank = 0;
    while let Type::Array(element) = ty {
        (ty, rank) = (element, rank + 1);
    }
    (ty, rank)
}

/// Whether the attribute suits its parameter, and those before it.
fn check_fit(attribute: &ast::Attribute, earlier: &[ast::Attribute], parameter: &Parameter) -> Outcome<()> {
    use AttributeKind::{CholeskyCorr, Len, Lower, Ordered, Simplex, Upper};
    let refuse = |message: String| Err(type_error(attribute.span, message));
    let (name, (element, rank)) = (quoted(&parameter.name), innermost(&parameter.ty));
    if is_constant(parameter) {
        let message = format!("{name} is given, not searched for or sampled, so it takes no attribute");
        return Err(type_error(attribute.span, message).help("check it with `assert`"));
    }
    let agree = |a, b| matches!((a, b), (Len, _) | (Lower, Upper) | (Lower | Upper, Ordered));
    for &ast::Attribute { kind, .. } in earlier {
        if kind == attribute.kind {
            return refuse(format!("{name} has this attribute twice"));
        } else if !agree(kind, attribute.kind) && !agree(attribute.kind, kind) {
            return refuse(format!("this attribute does not go with the others on {name}"));
        }
    }
    let reals = if *element == Type::Real { rank } else { 0 };
    match attribute.kind {
        Len if attribute.arguments.len() != rank => {
            refuse(format!("`len` takes a length for each level of arrays, and {name} has {rank}"))
        }
        Simplex | Ordered if reals < 1 => refuse(format!("{name} must be a `[real]`, or an array of them")),
        CholeskyCorr if reals < 2 => refuse(format!("{name} must be a `[[real]]`, or an array of them")),
        _ => Ok(()),
    }
}

/// Explains why a name is unknown, if it is that of a differentiated parameter.
fn blame_unknowns(fault: Diagnostic, function: &Function) -> Diagnostic {
    let is_named = |parameter: &&Parameter| !is_constant(parameter) && fault.message.contains(&quoted(&parameter.name));
    match function.parameters.iter().find(is_named) {
        Some(parameter) => Diagnostic {
            message: format!("an attribute may use only `data`, and {} is not", quoted(&parameter.name)),
            ..fault.help("take a parameter with fixed bounds, such as a fraction, and scale it in the body")
        },
        None => fault,
    }
}
