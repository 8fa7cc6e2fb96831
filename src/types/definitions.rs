//! Structs, enums and aliases, and what they hold.

use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};

use super::budget::Budget;
use super::items::{Items, defined_twice};
use super::scopes::TypeName;
use super::type_error;
use super::typed::{Definition, DefinitionId, Field, Shape, Type, Variant};
use super::written::Generics;
use crate::error::Outcome;
use crate::source::{Span, quoted};
use crate::syntax::ast;

impl<'source> Items<'source> {
    /// Gives types and constructors their names, which [`Self::define_types`] needs.
    pub fn name_types(
        &mut self,
        definitions: &[ast::Definition<'source>],
        aliases: Vec<ast::Alias<'source>>,
    ) -> Outcome<()> {
        let ids = (self.definitions.len() as u32..).map(DefinitionId);
        for (id, ast::Definition { name, generics, shape }) in ids.zip(definitions) {
            self.name_type(*name, TypeName::Definition(id))?;
            if let ast::Shape::Enum(variants) = shape {
                let constructors = &mut self.own_names(*name).constructors;
                variants.iter().for_each(|(variant, _)| constructors.entry(variant.text).or_default().push(id));
            }
            let (generics, shape) = (Generics::new(generics)?.list, Shape::Struct(Vec::new()));
            self.definitions.push(Definition { name: name.text.to_owned(), generics, shape, span: name.span });
        }
        for alias in aliases {
            self.name_type(alias.name, TypeName::Alias(self.aliases.len()))?;
            self.aliases.push((alias, OnceLock::new()));
        }
        Ok(())
    }

    pub fn define_types(&mut self, definitions: &[ast::Definition<'source>], budget: &Budget) -> Outcome<()> {
        let ids = ((self.definitions.len() - definitions.len()) as u32..).map(DefinitionId);
        for alias in 0..self.aliases.len() {
            self.expand(alias, budget)?;
        }
        for (id, definition) in ids.clone().zip(definitions) {
            self.definitions[id.0 as usize].shape = self.shape(id, definition, budget)?;
        }
        let mut containment = Containment { items: self, budget, inline_generics: FxHashMap::default() };
        ids.take(definitions.len()).try_for_each(|id| containment.definition(id, 0).map(drop))
    }

    fn name_type(&mut self, name: ast::Name<'source>, meaning: TypeName) -> Outcome<()> {
        self.own_names(name).types.insert(name.text, meaning).map_or(Ok(()), |_| Err(defined_twice(name)))
    }

    fn name_member(&mut self, id: DefinitionId, name: ast::Name<'source>, index: usize) -> Outcome<String> {
        self.members.insert((id, name.text), index).map_or(Ok(name.text.to_owned()), |_| Err(defined_twice(name)))
    }

    fn shape(&mut self, id: DefinitionId, definition: &ast::Definition<'source>, budget: &Budget) -> Outcome<Shape> {
        let generics = Generics::new(&definition.generics)?;
        match &definition.shape {
            ast::Shape::Struct(fields) => {
                let fields = fields.iter().enumerate().map(|(index, (name, ty))| {
                    Ok(Field { name: self.name_member(id, *name, index)?, ty: self.resolve(ty, &generics, budget)? })
                });
                fields.collect::<Outcome<_>>().map(Shape::Struct)
            }
            ast::Shape::Enum(variants) if variants.is_empty() => {
                Err(type_error(definition.name.span, "an enum needs at least one constructor"))
            }
            ast::Shape::Enum(variants) => {
                let variants = variants.iter().enumerate().map(|(index, (name, fields))| {
                    let fields = fields.iter().map(|ty| self.resolve(ty, &generics, budget)).collect::<Outcome<_>>()?;
                    Ok(Variant { name: self.name_member(id, *name, index)?, fields })
                });
                variants.collect::<Outcome<_>>().map(Shape::Enum)
            }
        }
    }

    /// Finds a type that is `wanted` inside `ty`, or inside any definition that it reaches.
    pub fn find_inside<'a>(
        &'a self,
        ty: &'a Type,
        wanted: impl Fn(&Type) -> bool,
        span: Span,
        budget: &Budget,
    ) -> Outcome<Option<&'a Type>> {
        let (mut pending, mut seen) = (vec![ty], FxHashSet::default());
        while let Some(ty) = pending.pop() {
            budget.spend(1, span)?;
            if wanted(ty) {
                return Ok(Some(ty));
            }
            pending.extend(ty.parts());
            if let Type::Named(id, _) = *ty
                && seen.insert(id)
            {
                pending.extend(self.definition(id).field_types());
            }
        }
        Ok(None)
    }

    pub fn holds_function(&self, ty: &Type, span: Span, budget: &Budget) -> Outcome<bool> {
        Ok(self.find_inside(ty, |ty| matches!(ty, Type::Function(..)), span, budget)?.is_some())
    }
}

/// Refuses a struct that holds itself with no array, enum or function in between.
struct Containment<'a> {
    items: &'a Items<'a>,
    budget: &'a Budget,
    /// Which of its generics each struct holds directly; `None` while its fields are being walked.
    inline_generics: FxHashMap<DefinitionId, Option<Vec<bool>>>,
}

impl Containment<'_> {
    fn definition(&mut self, id: DefinitionId, depth: usize) -> Outcome<Vec<bool>> {
        let definition = self.items.definition(id);
        if let Some(known) = self.inline_generics.get(&id) {
            return known.clone().ok_or_else(|| {
                type_error(definition.span, format!("the struct {} contains itself", quoted(&definition.name)))
                    .help("recur through an array or an enum such as `Option`")
            });
        }
        self.budget.admit(0, depth, definition.span)?;
        self.inline_generics.insert(id, None);
        let mut inline = vec![false; definition.generics.len()];
        definition.fields().iter().try_for_each(|field| self.ty(&field.ty, &mut inline, depth + 1))?;
        self.inline_generics.insert(id, Some(inline.clone()));
        Ok(inline)
    }

    fn ty(&mut self, ty: &Type, inline: &mut [bool], depth: usize) -> Outcome<()> {
        match ty {
            Type::Generic(index) => inline[*index as usize] = true,
            Type::Tuple(items) => items.iter().try_for_each(|item| self.ty(item, inline, depth + 1))?,
            Type::Named(id, arguments) => {
                for (argument, _) in arguments.iter().zip(self.definition(*id, depth)?).filter(|&(_, held)| held) {
                    self.ty(argument, inline, depth + 1)?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}
