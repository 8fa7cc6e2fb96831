//! The names that a source declares, and the signatures of its functions.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::budget::Budget;
use super::prelude::prelude;
use super::type_error;
use super::typed::{Definition, DefinitionId, FunctionId, Generic, Type};
use super::written::Generics;
use crate::error::{Diagnostic, Outcome};
use crate::source::quoted;
use crate::syntax::ast;

/// The items of the user's source or of the prelude.
pub struct Items<'source> {
    pub source: &'source str,
    /// Where to look for a name that is not here. `None` in the prelude itself.
    pub prelude: Option<&'source Items<'source>>,
    pub functions: FxHashMap<&'source str, FunctionId>,
    /// The enums that have a constructor of each name.
    pub constructors: FxHashMap<&'source str, SmallVec<[DefinitionId; 2]>>,
    pub types: FxHashMap<&'source str, TypeName>,
    /// The position of each field and variant in its definition.
    pub members: FxHashMap<(DefinitionId, &'source str), usize>,
    /// The prelude's, then the user's.
    pub definitions: Vec<Definition>,
    pub aliases: Vec<(ast::Alias<'source>, OnceLock<Type>)>,
    /// The user's functions and constants, then the trailing closure.
    pub declarations: Vec<Declaration<'source>>,
}

#[derive(Clone, Copy)]
pub enum TypeName {
    Definition(DefinitionId),
    Alias(usize),
}

/// What a name means outside every function.
pub enum Global {
    Function(FunctionId),
    Constructor,
}

pub struct Declaration<'source> {
    pub syntax: ast::Function<'source>,
    pub generics: Generics<'source>,
    /// `None` for the trailing closure, whose type is inferred.
    pub ty: Option<Type>,
}

impl<'source> Items<'source> {
    pub fn new(source: &'source str, prelude: Option<&'source Items<'source>>) -> Self {
        Self {
            source,
            prelude,
            functions: FxHashMap::default(),
            constructors: FxHashMap::default(),
            types: FxHashMap::default(),
            members: prelude.map(|prelude| prelude.members.clone()).unwrap_or_default(),
            definitions: prelude.map(|prelude| prelude.definitions.clone()).unwrap_or_default(),
            aliases: Vec::new(),
            declarations: Vec::new(),
        }
    }

    pub fn of_user(source: &'source str, module: ast::Module<'source>, budget: &Budget) -> Outcome<Self> {
        let mut items = Items::new(source, Some(&prelude().items));
        items.define_types(&module.definitions, module.aliases, budget)?;
        for (index, function) in module.functions.into_iter().enumerate() {
            if items.functions.insert(function.name.text, prelude().user_id(index)).is_some() {
                return Err(defined_twice(function.name));
            }
            items.declarations.push(items.declare(function, budget)?);
        }
        let closure = module.closure.map(|syntax| Declaration { syntax, generics: Generics::default(), ty: None });
        items.declarations.extend(closure);
        Ok(items)
    }

    pub fn declare(&self, syntax: ast::Function<'source>, budget: &Budget) -> Outcome<Declaration<'source>> {
        let generics = Generics::new(&syntax.generics)?;
        let resolve = |written: &ast::Type| self.resolve(written, &generics, budget);
        let parameters = syntax.parameters.iter().flat_map(|parameter| &parameter.ty).map(resolve);
        let parameters = parameters.collect::<Outcome<_>>()?;
        let result = syntax.result.as_ref().map_or(Ok(Type::unit()), resolve)?;
        Ok(Declaration { ty: Some(Type::Function(parameters, result.into())), syntax, generics })
    }

    pub fn declaration(&self, id: FunctionId) -> &Declaration<'source> {
        match prelude().user_index(id) {
            Some(index) => &self.declarations[index],
            None => prelude().declaration(id),
        }
    }

    pub fn definition(&self, id: DefinitionId) -> &Definition {
        &self.definitions[id.0 as usize]
    }

    /// The sets of items in which to look for `name`, in order.
    fn scopes(&self, name: &str) -> impl Iterator<Item = &Items<'source>> + use<'_, 'source> {
        std::iter::once(self).chain(self.prelude.filter(|_| !name.starts_with('_')))
    }

    pub fn global(&self, name: &str) -> Option<Global> {
        self.scopes(name).find_map(|scope| match scope.functions.get(name) {
            Some(&id) => Some(Global::Function(id)),
            None => scope.constructors.contains_key(name).then_some(Global::Constructor),
        })
    }

    /// What a type's name stands for, and the items that define it.
    pub fn type_named(&self, name: &str) -> Option<(&Items<'source>, TypeName)> {
        self.scopes(name).find_map(|scope| Some((scope, *scope.types.get(name)?)))
    }

    pub fn constructors(&self, name: &str) -> &[DefinitionId] {
        self.scopes(name).find_map(|scope| scope.constructors.get(name)).map_or(&[], |constructors| constructors)
    }

    /// Every visible name of the kind that `names` lists, for suggestions.
    pub fn visible<'a, Names: Iterator<Item = &'a &'source str>>(
        &'a self,
        names: impl Fn(&'a Self) -> Names,
    ) -> impl Iterator<Item = &'a str> {
        let inherited = self.prelude.map(&names).into_iter().flatten().filter(|name| !name.starts_with('_'));
        names(self).chain(inherited).map(|name| &**name)
    }
}

impl Declaration<'_> {
    pub fn generics(&self) -> &[Generic] {
        &self.generics.list
    }
}

pub fn defined_twice(name: ast::Name) -> Diagnostic {
    type_error(name.span, format!("{} is defined twice", quoted(name.text))).help("rename or remove one of them")
}
