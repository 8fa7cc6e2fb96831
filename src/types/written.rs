//! Resolves types as they are written.

use rustc_hash::FxHashMap;

use super::budget::Budget;
use super::items::{Items, defined_twice};
use super::scopes::TypeName;
use super::typed::{Bound, Generic, Type};
use super::{advice, suggest, type_error};
use crate::error::{Diagnostic, Outcome};
use crate::source::quoted;
use crate::syntax::ast::{self, TypeKind};

/// The generics of one item.
#[derive(Default)]
pub struct Generics<'source> {
    pub list: Vec<Generic>,
    indices: FxHashMap<&'source str, u32>,
}

impl<'source> Generics<'source> {
    pub fn new(written: &[ast::Generic<'source>]) -> Outcome<Self> {
        let mut generics = Self::default();
        for ast::Generic { name, bound } in written {
            if generics.indices.insert(name.text, generics.list.len() as u32).is_some() {
                return Err(defined_twice(*name));
            }
            let bound = bound.map(|bound| match bound.text {
                "number" => Ok(Bound::Number),
                "arithmetic" => Ok(Bound::Arithmetic),
                "leafwise" => Ok(Bound::Leafwise),
                "reals" => Ok(Bound::Reals),
                "ints" => Ok(Bound::Ints),
                "vectors" => Ok(Bound::Vectors),
                _ => Err(type_error(bound.span, "there is no such bound")),
            });
            generics.list.push(Generic { name: name.text.to_owned(), bound: bound.transpose()? });
        }
        Ok(generics)
    }
}

impl Items<'_> {
    pub fn resolve(&self, written: &ast::Type, generics: &Generics, budget: &Budget) -> Outcome<Type> {
        self.resolve_with_holes(written, generics, budget, None)
    }

    /// With `holes`, each `_` becomes one more generic after those in scope, and is counted there.
    pub fn resolve_with_holes(
        &self,
        written: &ast::Type,
        generics: &Generics,
        budget: &Budget,
        holes: Option<&mut u32>,
    ) -> Outcome<Type> {
        let ty = Resolver { budget, holes, expanding: Vec::new() }.ty(self, written, generics, 0)?;
        budget.admit_type(&ty, written.span)?;
        Ok(ty)
    }

    /// The type that an alias stands for, in terms of its own generics.
    pub fn expand(&self, alias: usize, budget: &Budget) -> Outcome<&Type> {
        Resolver { budget, holes: None, expanding: Vec::new() }.alias(self, alias, 0)
    }

    pub fn unknown_type(&self, name: ast::Name) -> Diagnostic {
        if let Some(error) = self.scope(name.span).blame_modules(name) {
            return error;
        }
        let names = self.scope(name.span).visible(|names| names.types.keys()).chain(["real", "int", "bool"]);
        let help = suggest::foreign_type(name.text).map(str::to_owned).or_else(|| suggest::nearest(name.text, names));
        type_error(name.span, format!("there is no type {}", quoted(name.text))).maybe_help(help)
    }
}

struct Resolver<'a> {
    budget: &'a Budget,
    holes: Option<&'a mut u32>,
    /// The aliases whose expansion has begun and not ended.
    expanding: Vec<usize>,
}

impl Resolver<'_> {
    fn ty(&mut self, items: &Items, written: &ast::Type, generics: &Generics, depth: usize) -> Outcome<Type> {
        self.budget.admit(0, depth, written.span)?;
        let mut inner = |written| self.ty(items, written, generics, depth + 1);
        Ok(match &written.kind {
            TypeKind::Tuple(parts) => Type::Tuple(parts.iter().map(inner).collect::<Outcome<_>>()?),
            TypeKind::Array(element) => Type::Array(inner(element)?.into()),
            TypeKind::Function(parameters, result) => Type::Function(
                parameters.iter().map(&mut inner).collect::<Outcome<_>>()?,
                result.as_deref().map_or(Ok(Type::unit()), inner)?.into(),
            ),
            TypeKind::Named(name, arguments) => {
                let arguments = arguments.iter().map(inner).collect::<Outcome<Vec<_>>>();
                let (ty, wanted) = self.named(items, *name, generics, depth)?;
                let arguments = arguments?;
                if arguments.len() != wanted {
                    let wanted = advice::count(wanted, "type argument");
                    let message = format!("{} takes {wanted}, not {}", quoted(name.text), arguments.len());
                    return Err(type_error(written.span, message));
                }
                if wanted == 0 {
                    return Ok(ty);
                }
                let ty = ty.substitute(&arguments);
                self.budget.admit_type(&ty, written.span)?;
                ty
            }
        })
    }

    /// A name's type in terms of its own generics, and how many of those it has.
    fn named(&mut self, items: &Items, name: ast::Name, generics: &Generics, depth: usize) -> Outcome<(Type, usize)> {
        if let Some(&index) = generics.indices.get(name.text) {
            return Ok((Type::Generic(index), 0));
        }
        let found = items.scope(name.span).type_named(name.text);
        Ok(match (found, name.text) {
            (Some((_, TypeName::Definition(id))), _) => {
                let count = items.definition(id).generics.len();
                (Type::Named(id, (0..count as u32).map(Type::Generic).collect()), count)
            }
            (Some((scope, TypeName::Alias(index))), _) => {
                (self.alias(scope, index, depth)?.clone(), scope.aliases[index].0.generics.len())
            }
            (None, "real" | "f64") => (Type::Real, 0),
            (None, "int" | "i64") => (Type::Int, 0),
            (None, "bool") => (Type::Bool, 0),
            (None, "_")
                if self.expanding.is_empty()
                    && let Some(holes) = &mut self.holes =>
            {
                **holes += 1;
                (Type::Generic(generics.list.len() as u32 + **holes - 1), 0)
            }
            (None, _) => return Err(items.unknown_type(name)),
        })
    }

    fn alias<'items>(&mut self, items: &'items Items, index: usize, depth: usize) -> Outcome<&'items Type> {
        let (alias, expansion) = &items.aliases[index];
        if let Some(ty) = expansion.get() {
            return Ok(ty);
        }
        if self.expanding.contains(&index) {
            let message = format!("the alias {} refers to itself", quoted(alias.name.text));
            return Err(type_error(alias.name.span, message).help("a recursive type must be an `enum` or a `struct`"));
        }
        self.expanding.push(index);
        let ty = self.ty(items, &alias.ty, &Generics::new(&alias.generics)?, depth + 1)?;
        self.expanding.pop();
        self.budget.admit_type(&ty, alias.ty.span)?;
        Ok(expansion.get_or_init(|| ty))
    }
}
