//! The names that a source declares, and the signatures of its functions.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::budget::Budget;
use super::prelude::prelude;
use super::scopes::{FileNames, Names};
use super::type_error;
use super::typed::{Definition, DefinitionId, FunctionId, Generic, Type};
use super::written::Generics;
use crate::error::{Diagnostic, Outcome};
use crate::source::{Files, quoted};
use crate::syntax::ast;

/// The items of the user's files or of the prelude.
pub struct Items<'source> {
    pub files: Files<'source>,
    /// Where to look for a name that is not here. `None` in the prelude itself.
    pub prelude: Option<&'source Items<'source>>,
    /// One for each file.
    pub names: Vec<FileNames<'source>>,
    /// The position of each field and variant in its definition.
    pub members: FxHashMap<(DefinitionId, &'source str), usize>,
    /// The prelude's, then the user's.
    pub definitions: Vec<Definition>,
    pub aliases: Vec<(ast::Alias<'source>, OnceLock<Type>)>,
    /// The user's functions and constants, then the trailing closure.
    pub declarations: Vec<Declaration<'source>>,
}

pub struct Declaration<'source> {
    pub syntax: ast::Function<'source>,
    pub generics: Generics<'source>,
    /// `None` for the trailing closure, whose type is inferred.
    pub ty: Option<Type>,
}

impl<'source> Items<'source> {
    pub fn new(files: Files<'source>, prelude: Option<&'source Items<'source>>) -> Self {
        Self {
            files,
            prelude,
            names: (0..=files.modules.len()).map(|_| FileNames::default()).collect(),
            members: prelude.map(|prelude| prelude.members.clone()).unwrap_or_default(),
            definitions: prelude.map(|prelude| prelude.definitions.clone()).unwrap_or_default(),
            aliases: Vec::new(),
            declarations: Vec::new(),
        }
    }

    pub fn of_user(files: Files<'source>, mut modules: Vec<ast::Module<'source>>, budget: &Budget) -> Outcome<Self> {
        let mut items = Items::new(files, Some(&prelude().items));
        let (mut functions, mut definitions, mut aliases) = (Vec::new(), Vec::new(), Vec::new());
        for module in &mut modules {
            functions.append(&mut module.functions);
            definitions.append(&mut module.definitions);
            aliases.append(&mut module.aliases);
        }
        items.name_types(&definitions, aliases)?;
        for (index, ast::Function { name, .. }) in functions.iter().enumerate() {
            if items.own_names(*name).functions.insert(name.text, prelude().user_id(index)).is_some() {
                return Err(defined_twice(*name));
            }
        }
        modules.iter().enumerate().try_for_each(|(file, module)| items.import(file, module))?;
        items.define_types(&definitions, budget)?;
        for function in functions {
            items.declarations.push(items.declare(function, budget)?);
        }
        // A module's own closure is the entry only where that file is the source.
        let closure = modules.swap_remove(0).closure;
        items.declarations.extend(closure.map(|syntax| Declaration {
            syntax,
            generics: Generics::default(),
            ty: None,
        }));
        Ok(items)
    }

    /// The items of the file in which a name is written.
    pub fn own_names(&mut self, name: ast::Name) -> &mut Names<'source> {
        &mut self.names[name.span.file as usize].own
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
}

impl Declaration<'_> {
    pub fn generics(&self) -> &[Generic] {
        &self.generics.list
    }
}

pub fn defined_twice(name: ast::Name) -> Diagnostic {
    type_error(name.span, format!("{} is defined twice", quoted(name.text))).help("rename or remove one of them")
}
