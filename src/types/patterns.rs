//! Infers patterns, and binds their names.

use rustc_hash::FxHashMap;

use super::checker::Checker;
use super::scopes::Global;
use super::typed::{LocalId, Pattern, PatternKind};
use super::unify::{Head, Parts, Ty};
use super::{advice, suggest, type_error};
use crate::error::{Diagnostic, Outcome};
use crate::source::{Span, quoted};
use crate::syntax::ast::{self, Name, Path, PatternKind as Written};

/// Where a pattern stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Site {
    Let,
    /// Of a function, a closure or a `for` loop, or one alternative in a `let`.
    Parameter,
    Arm,
}

#[derive(Default)]
struct Names<'source> {
    /// Each name's local, and whether it is bound outside the alternatives that have ended.
    locals: FxHashMap<&'source str, (LocalId, bool)>,
    bound: Vec<&'source str>,
}

impl<'source> Checker<'_, 'source> {
    pub fn pattern(&mut self, pattern: &ast::Pattern<'source>, ty: Ty, site: Site) -> Outcome<Pattern> {
        Ok(self.patterns([(pattern, ty)], site)?.remove(0))
    }

    /// Checks patterns that bind their names together, and brings those into scope.
    pub fn patterns<'a>(
        &mut self,
        patterns: impl IntoIterator<Item = (&'a ast::Pattern<'source>, Ty)>,
        site: Site,
    ) -> Outcome<Vec<Pattern>>
    where
        'source: 'a,
    {
        let mut walk = Walk { checker: self, site, names: Names::default() };
        let patterns = patterns.into_iter().map(|(pattern, ty)| walk.pattern(pattern, ty)).collect::<Outcome<_>>()?;
        for (name, (local, _)) in walk.names.locals {
            self.bind(name, local);
        }
        Ok(patterns)
    }
}

struct Walk<'checker, 'a, 'source> {
    checker: &'checker mut Checker<'a, 'source>,
    site: Site,
    names: Names<'source>,
}

impl<'source> Walk<'_, '_, 'source> {
    fn pattern(&mut self, pattern: &ast::Pattern<'source>, ty: Ty) -> Outcome<Pattern> {
        let span = pattern.span;
        let kind = match &pattern.kind {
            Written::Wildcard => PatternKind::Wildcard,
            &Written::Name { text, is_mutable } => self.name(Name { text, span }, is_mutable, ty)?,
            &Written::Int(value) => self.fit(Ty::INT, ty, span).map(|()| PatternKind::Int(value))?,
            &Written::Bool(value) => self.fit(Ty::BOOL, ty, span).map(|()| PatternKind::Bool(value))?,
            Written::Tuple(items) => {
                let parts = self.parts(Head::Tuple, items.len(), ty, span)?;
                PatternKind::Fields(self.all(items, parts)?)
            }
            Written::Array(elements) if self.site == Site::Let => {
                let element = self.parts(Head::Array, 1, ty, span)?[0];
                PatternKind::Array(self.all(elements, std::iter::repeat(element))?)
            }
            Written::Array(_) => {
                return Err(type_error(span, "only `let` can take an array apart")
                    .help("give the array a name, then write `let [a, b] = name;` or test `len(name)`"));
            }
            Written::Variant(path, fields) => self.variant(**path, fields, ty, span)?,
            Written::Struct { name, fields, has_rest } => self.structure(*name, fields, *has_rest, ty, span)?,
            Written::Or(alternatives) => self.alternatives(alternatives, ty)?,
        };
        Ok(Pattern { kind, ty: ty.placeholder(), span })
    }

    fn all(
        &mut self,
        patterns: &[ast::Pattern<'source>],
        types: impl IntoIterator<Item = Ty>,
    ) -> Outcome<Vec<Pattern>> {
        patterns.iter().zip(types).map(|(pattern, ty)| self.pattern(pattern, ty)).collect()
    }

    fn fit(&mut self, pattern: Ty, value: Ty, span: Span) -> Outcome<()> {
        if self.checker.table.unify(pattern, value) {
            return Ok(());
        }
        let help = match (self.checker.table.head(pattern), self.checker.table.head(value)) {
            (Head::Int, Head::Real) => Some("compare a real in a guard: `x if x == 0 => ...`"),
            (Head::Tuple, Head::Array) => Some("take an array apart with `let [a, b] = ...;`"),
            (Head::Array, Head::Tuple) => Some("take a tuple apart with `let (a, b) = ...;`"),
            _ => None,
        };
        let (pattern, value) = (self.checker.show(pattern), self.checker.show(value));
        Err(type_error(span, format!("this pattern fits {pattern}, but the value is {value}")).maybe_help(help))
    }

    fn parts(&mut self, head: Head, count: usize, ty: Ty, span: Span) -> Outcome<Parts> {
        let parts = self.checker.parts_or_unknowns(ty, head, count);
        let whole = self.checker.table.make(head, parts.clone());
        self.fit(whole, ty, span).map(|()| parts)
    }

    fn name(&mut self, name: Name<'source>, is_mutable: bool, ty: Ty) -> Outcome<PatternKind> {
        if self.site == Site::Arm && !is_mutable {
            if !self.checker.globals().constructors(name.text).is_empty() {
                return self.variant(Path { qualifier: None, name }, &[], ty, name.span);
            }
            self.lookalike(name, ty).map_or(Ok(()), Err)?;
        }
        let local = match self.names.locals.get(name.text) {
            Some((_, true)) => return Err(type_error(name.span, format!("{} is bound twice", quoted(name.text)))),
            Some(&(local, false)) => self.fit(self.checker.local_type(local), ty, name.span).map(|()| local)?,
            None => self.checker.new_local(name.text, is_mutable, ty),
        };
        self.names.locals.insert(name.text, (local, true));
        self.names.bound.push(name.text);
        Ok(PatternKind::Bind(local))
    }

    /// Refuses a name that would match everything but looks like a constant or a misspelled constructor.
    fn lookalike(&self, name: Name, ty: Ty) -> Option<Diagnostic> {
        let items = self.checker.items;
        if !name.text.starts_with(char::is_uppercase) {
            return None;
        }
        if self.checker.globals().is_users(name.text)
            && matches!(self.checker.globals().global(name.text), Some(Global::Function(id)) if items.declaration(id).syntax.is_constant)
        {
            let help = format!("compare in a guard: `n if n == {} => ...`", name.text);
            return Some(type_error(name.span, "a constant cannot be a pattern").help(help));
        }
        let Head::Named(id) = self.checker.table.head(ty) else { return None };
        let help = suggest::nearest(name.text, items.definition(id).variants().iter().map(|variant| &*variant.name))?;
        let message = format!("{} has no constructor {}", quoted(&items.definition(id).name), quoted(name.text));
        Some(type_error(name.span, message).help(help))
    }

    fn variant(&mut self, path: Path, fields: &[ast::Pattern<'source>], ty: Ty, span: Span) -> Outcome<PatternKind> {
        let variant = self.checker.variant(path, ty)?;
        self.fit(variant.ty, ty, span)?;
        if fields.len() != variant.fields.len() {
            let wanted = advice::count(variant.fields.len(), "field");
            let message = format!("{} has {wanted}, not {}", quoted(path.name.text), fields.len());
            return Err(type_error(span, message).help("write `_` for each field that does not matter"));
        }
        Ok(PatternKind::Variant(variant.index, self.all(fields, variant.fields)?))
    }

    fn structure(
        &mut self,
        name: Name,
        written: &[(Name<'source>, ast::Pattern<'source>)],
        has_rest: bool,
        ty: Ty,
        span: Span,
    ) -> Outcome<PatternKind> {
        let (whole, given) = self.checker.struct_fields(name, written.iter().map(|(name, _)| *name), has_rest, ty)?;
        self.fit(whole, ty, span)?;
        let Head::Named(id) = self.checker.table.head(whole) else { unreachable!("a struct") };
        let arguments = Parts::from(self.checker.table.parts(whole));
        let wildcards = self.checker.items.definition(id).fields().iter().map(|field| {
            let ty = self.checker.import(&field.ty, &arguments, span)?.placeholder();
            Ok(Pattern { kind: PatternKind::Wildcard, ty, span })
        });
        let mut fields = wildcards.collect::<Outcome<Vec<_>>>()?;
        for ((index, ty), (_, pattern)) in given.into_iter().zip(written) {
            fields[index] = self.pattern(pattern, ty)?;
        }
        Ok(PatternKind::Fields(fields))
    }

    fn alternatives(&mut self, written: &[ast::Pattern<'source>], ty: Ty) -> Outcome<PatternKind> {
        let (site, outer) = (self.site, self.names.bound.len());
        if site == Site::Let {
            self.site = Site::Parameter;
        }
        let mut first: Option<Vec<&str>> = None;
        let mut alternatives = Vec::with_capacity(written.len());
        for alternative in written {
            for name in self.names.bound.drain(outer..) {
                self.names.locals.entry(name).and_modify(|(_, is_bound)| *is_bound = false);
            }
            alternatives.push(self.pattern(alternative, ty)?);
            let mut names = self.names.bound[outer..].to_vec();
            names.sort_unstable();
            if *first.get_or_insert_with(|| names.clone()) != names {
                return Err(type_error(alternative.span, "every alternative must bind the same names"));
            }
        }
        self.site = site;
        Ok(PatternKind::Or(alternatives))
    }
}
