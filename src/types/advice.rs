//! Words type errors, and says how to mend them.

use super::checker::Checker;
use super::show::show;
use super::type_error;
use super::unify::{Class, Head, Ty};
use crate::error::Diagnostic;
use crate::source::{LINE_ENDS, Span, quoted};
use crate::syntax::ast::{self, ExprKind as Written};

const RENAME_LOCAL: &str = "this local hides the function of the same name: rename the local";

impl Checker<'_, '_> {
    /// What is known of a type so far.
    pub fn show(&self, ty: Ty) -> String {
        match self.table.head(ty) {
            Head::Unknown(Class::Number | Class::Literal) => "a number".to_owned(),
            _ => format!("`{}`", self.spell(ty)),
        }
    }

    fn spell(&self, ty: Ty) -> String {
        show(&self.table.sketch(ty, &mut 100), &self.items.definitions, self.declaration.generics())
    }

    pub fn excerpt(&self, span: Span) -> String {
        quoted(self.items.files.text(span))
    }

    /// The expression at `span` as the argument of `function`.
    pub fn converted(&self, function: &str, span: Span) -> String {
        let text = self.items.files.text(span);
        // The span of a part of a chain can open or close parentheses that it does not hold.
        let is_plain =
            text.len() <= 30 && !text.contains(LINE_ENDS) && text.matches('(').count() == text.matches(')').count();
        format!("`{function}({})`", if is_plain { text } else { "..." })
    }

    fn is_prelude_type(&self, head: Head, name: &str) -> bool {
        let Head::Named(id) = head else { return false };
        self.items.definition(id).span.in_prelude && self.items.definition(id).name == name
    }
}

pub fn mismatch(checker: &Checker, expected: Ty, found: Ty, span: Span) -> Diagnostic {
    let (table, syntax) = (&checker.table, &checker.declaration.syntax);
    let (wanted, given) = (table.head(expected), table.head(found));
    let convert = |function| format!("convert it with {}", checker.converted(function, span));
    let part = |ty| table.head(table.parts(ty)[0]);
    let is_unit = |ty| table.head(ty) == Head::Tuple && table.parts(ty).is_empty();
    let text = checker.items.files.text(span);
    let began_as_literal = checker.scope.get(text).is_some_and(|name| checker.literal_locals.contains(&name.local));
    let help = match (wanted, given) {
        (Head::Function, Head::Unknown(_)) | (Head::Unknown(_), Head::Function)
            if table.is_circular(expected, found) =>
        {
            "a function cannot take or return itself: to recur, write a `fn`".to_owned()
        }
        _ if table.is_circular(expected, found) => {
            "both `_` are one type, so one side is nested too deeply, as `[x]` is beside `x`".to_owned()
        }
        (Head::Real, Head::Int) => convert("real"),
        (Head::Int, Head::Real) if began_as_literal => {
            format!("an earlier use made `{text}` a real: write `real({text})` there, and it stays an int")
        }
        (Head::Int, Head::Real) if text.contains('/') => "`/` gives a real: divide ints with `div(a, b)`".to_owned(),
        (Head::Int, Head::Real) => convert("int") + ", which rounds toward zero, or make the int a real with `real(n)`",
        (Head::Array, Head::Array) if (part(expected), part(found)) == (Head::Real, Head::Int) => {
            "convert the elements with `map(a, real)`".to_owned()
        }
        (Head::Array, _) if checker.is_prelude_type(given, "List") => convert("to_array"),
        (_, Head::Array) if checker.is_prelude_type(wanted, "List") => convert("to_list"),
        _ if is_unit(expected) && syntax.result.is_none() && checker.is_function_result(expected) => {
            format!("write the result's type after the parameters: `-> {}`", checker.spell(found))
        }
        (Head::Function, Head::Function) if table.parts(expected).len() != table.parts(found).len() => {
            let wanted = count(table.parts(expected).len() - 1, "parameter");
            format!("it must take {wanted}; several values can go in a tuple, as in `|(a, b)| ...`")
        }
        _ => match (wanted, given) {
            (Head::Bool, _) if table.is_number(given) => "compare it, as in `n != 0`",
            (_, Head::Bool) if table.is_number(wanted) => "write `if c { 1 } else { 0 }`",
            (_, Head::Array) if table.is_number(wanted) => {
                "work on each element with `map(a, |x| ...)`, or pick one with `a[i]`"
            }
            (Head::Array, Head::Tuple) if !is_unit(found) => {
                "an array is written `[a, b]`, and a tuple's fields are `t.0`, `t.1`"
            }
            (Head::Tuple, Head::Array) if !is_unit(expected) => "a tuple is written `(a, b)`",
            (Head::Function, Head::Function) => "",
            (Head::Function, _) => "pass a function by its name, or a closure such as `|x| x * x`",
            (_, Head::Function) => "this is a function: call it, or check the order of the arguments",
            (_, Head::Generic(_)) | (Head::Generic(_), _) => {
                "a generic type allows only `+ - * /`; use `real` for more"
            }
            _ if checker.is_prelude_type(given, "Option") && wanted != given => "take it apart with `match`",
            _ if checker.is_prelude_type(wanted, "Option") && wanted != given => "wrap it in `Some(...)`",
            _ => "",
        }
        .to_owned(),
    };
    let message = format!("expected {}, found {}", checker.show(expected), checker.show(found));
    type_error(span, message).maybe_help(Some(help).filter(|help| !help.is_empty()))
}

/// The expression that gives a block or a branch its value.
fn tail<'a, 'source>(expr: &'a ast::Expr<'source>) -> &'a ast::Expr<'source> {
    match &expr.kind {
        Written::Block(_, Some(result)) => tail(result),
        _ => expr,
    }
}

/// `block_type` is given if the expression stands where its block's result could.
pub fn discarded(checker: &Checker, expr: &ast::Expr, ty: Ty, block_type: Option<Ty>) -> Diagnostic {
    let expr = tail(expr);
    let head = checker.table.head(ty);
    let first_argument = match &expr.kind {
        Written::Call(_, arguments) | Written::Method(_, arguments) => arguments.first(),
        _ => None,
    };
    let is_wanted = |wanted| match checker.table.head(wanted) {
        Head::Tuple if checker.table.parts(wanted).is_empty() => false,
        wanted => wanted == head || checker.table.is_number(wanted) && checker.table.is_number(head),
    };
    let updated = first_argument.and_then(|argument| match argument.kind {
        Written::Name(name) => checker.scope.get(name).map(|binding| (name, checker.local_type(binding.local))),
        _ => None,
    });
    let help = match (&expr.kind, updated) {
        _ if block_type.is_some_and(is_wanted) => "to make it the value of the block, remove the `;`".to_owned(),
        (_, Some((name, ty))) if checker.table.head(ty) == head && !checker.table.is_number(head) => {
            format!("no call changes its argument: write `{name} = {};`", checker.excerpt(expr.span).trim_matches('`'))
        }
        (Written::Compare(ast::Comparison::Equal, ..), _) => "assign with `=`".to_owned(),
        (Written::If(..) | Written::Match(..), _) => {
            "use `return` or `let`; if an operator follows, put it in parentheses".to_owned()
        }
        _ => "use it, `return` it, or write `let _ = ...;`".to_owned(),
    };
    let message = match checker.table.head(ty) {
        Head::Unknown(_) => "this number is discarded".to_owned(),
        _ => format!("this value of type {} is discarded", checker.show(ty)),
    };
    type_error(expr.span, message).help(help)
}

/// For an `if` without `else` whose first `body` has type `ty`.
pub fn missing_else(checker: &Checker, body: &ast::Expr, ty: Ty, expected: Ty, span: Span) -> Diagnostic {
    match checker.table.head(expected) {
        Head::Unknown(Class::Any) if checker.table.head(ty) == Head::Array => discarded(checker, body, ty, None),
        _ => type_error(Span { end: body.span.start + 1, ..span }, "an `if` without `else` has no value")
            .help("add `else { ... }`; to leave the function early, write `return`"),
    }
}

pub fn not_callable(checker: &Checker, ty: Ty, span: Span) -> Diagnostic {
    let head = checker.table.head(ty);
    let help = if checker.scope.contains_key(checker.items.files.text(span))
        && checker.globals().global(checker.items.files.text(span)).is_some()
    {
        Some(RENAME_LOCAL)
    } else if head == Head::Array {
        Some("an element of an array is `a[i]`, counted from 0")
    } else {
        checker.table.is_number(head).then_some("a product needs its `*`: `a * (b + c)`")
    };
    type_error(span, format!("{} is {}, not a function", checker.excerpt(span), checker.show(ty))).maybe_help(help)
}

pub fn hidden_function(checker: &Checker, callee: Span) -> Diagnostic {
    type_error(callee, format!("{} is a local here, not a function", checker.excerpt(callee))).help(RENAME_LOCAL)
}

pub fn wrong_count(checker: &Checker, callee: Span, parameters: &[Ty], given: usize) -> Diagnostic {
    let name = checker.items.files.text(callee);
    let is_prelude = !checker.scope.contains_key(name) && !checker.globals().is_users(name);
    let help = match (name, given) {
        ("max", 0..=1) if is_prelude => "the largest element of an array is `maximum(a)`".to_owned(),
        ("min", 0..=1) if is_prelude => "the smallest element of an array is `minimum(a)`".to_owned(),
        ("maximum" | "minimum", 2) if is_prelude => format!("for two numbers, write `{}(a, b)`", &name[..3]),
        ("log", 2) if is_prelude => "`log` is natural; for another base, write `log(x) / log(base)`".to_owned(),
        ("grad", 1) if is_prelude => "give the point too: `grad(f, x)`; as a function, `|x| grad(f, x)`".to_owned(),
        _ if parameters.is_empty() => "it takes nothing".to_owned(),
        _ => {
            let types: Vec<String> = parameters.iter().take(10).map(|&ty| checker.show(ty)).collect();
            format!("it takes {}{}", types.join(", "), if parameters.len() > types.len() { ", ..." } else { "" })
        }
    };
    let message = format!("{} takes {}, not {given}", checker.excerpt(callee), count(parameters.len(), "argument"));
    type_error(callee, message).help(help)
}

pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
