//! What each name means in each file: its own items, then those that it uses from modules, then the prelude's.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::items::{Items, defined_twice};
use super::typed::{DefinitionId, FunctionId};
use super::{suggest, type_error};
use crate::error::{Diagnostic, Outcome};
use crate::source::{Span, quoted};
use crate::syntax::ast::{self, Name};

#[derive(Default)]
pub struct Names<'source> {
    pub functions: FxHashMap<&'source str, FunctionId>,
    /// The enums that have a constructor of each name.
    pub constructors: FxHashMap<&'source str, SmallVec<[DefinitionId; 2]>>,
    pub types: FxHashMap<&'source str, TypeName>,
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

#[derive(Default)]
pub struct FileNames<'source> {
    pub own: Names<'source>,
    /// Those that a `use` names.
    used: Names<'source>,
    /// The file of each module that it declares.
    modules: FxHashMap<&'source str, usize>,
    /// The modules of each `use module::*;`.
    globs: Vec<(&'source str, usize)>,
}

/// The names of one file.
#[derive(Clone, Copy)]
pub struct Scope<'a, 'source> {
    items: &'a Items<'source>,
    file: &'a FileNames<'source>,
}

impl Names<'_> {
    pub fn has_value(&self, name: &str) -> bool {
        self.functions.contains_key(name) || self.constructors.contains_key(name)
    }

    fn has_type(&self, name: &str) -> bool {
        self.types.contains_key(name)
    }
}

/// Only its own file sees such an item.
pub fn is_private(name: &str) -> bool {
    name.starts_with('_')
}

impl<'source> Items<'source> {
    /// The names at a place.
    pub fn scope(&self, span: Span) -> Scope<'_, 'source> {
        Scope { items: self, file: &self.names[span.file as usize] }
    }

    /// Takes in the `mod` and `use` items of a file, once every file's own items have their names.
    pub fn import(&mut self, file: usize, module: &ast::Module<'source>) -> Outcome<()> {
        let place = |name: &Name| self.files.position(name.text).expect("a module that was parsed");
        self.names[file].modules = module.modules.iter().map(|name| (name.text, place(name))).collect();
        for ast::Use { module, item } in &module.uses {
            let Some(&from) = self.names[file].modules.get(module.text) else {
                let help = match module.text {
                    "std" | "core" => {
                        "remove it: every prelude name, such as `sqrt` or `PI`, is always in scope".into()
                    }
                    name => format!("declare it with `mod {name};`"),
                };
                return Err(type_error(module.span, format!("there is no module {}", quoted(module.text))).help(help));
            };
            match item {
                Some((name, alias)) => self.import_item(file, (module.text, from), *name, *alias)?,
                None if self.names[file].globs.contains(&(module.text, from)) => {}
                None => self.names[file].globs.push((module.text, from)),
            }
        }
        Ok(())
    }

    fn import_item(&mut self, file: usize, from: (&str, usize), name: Name, alias: Name<'source>) -> Outcome<()> {
        let own = &self.names[from.1].own;
        let (function, ty) = (own.functions.get(name.text).copied(), own.types.get(name.text).copied());
        if is_private(name.text) || !own.has_value(name.text) && ty.is_none() {
            return Err(not_in_module(own, from.0, name));
        }
        // An enum brings its constructors, as it does where it is defined.
        let is_brought = |constructor: &str, id: DefinitionId| {
            constructor == name.text && alias.text == name.text
                || matches!(ty, Some(TypeName::Definition(brought)) if brought == id)
        };
        let constructors = own.constructors.iter().flat_map(|(&name, enums)| enums.iter().map(move |&id| (name, id)));
        let constructors: Vec<_> = constructors.filter(|&(name, id)| is_brought(name, id)).collect();
        if function.is_none() && ty.is_none() && constructors.is_empty() {
            return Err(type_error(alias.span, "a constructor cannot be renamed").help("rename its enum instead"));
        }
        let FileNames { own, used, .. } = &mut self.names[file];
        let is_taken = function
            .is_some_and(|id| own.has_value(alias.text) || used.functions.insert(alias.text, id).is_some())
            || ty.is_some_and(|ty| own.has_type(alias.text) || used.types.insert(alias.text, ty).is_some());
        for (name, id) in constructors {
            let enums = used.constructors.entry(name).or_default();
            enums.extend(Some(id).filter(|id| !enums.contains(id)));
        }
        if is_taken { Err(defined_twice(alias)) } else { Ok(()) }
    }
}

fn not_in_module(own: &Names, module: &str, name: Name) -> Diagnostic {
    let names = own.functions.keys().chain(own.constructors.keys()).chain(own.types.keys()).copied();
    if is_private(name.text) && names.clone().any(|known| known == name.text) {
        return type_error(name.span, format!("{} is private to the module {}", quoted(name.text), quoted(module)))
            .help("only its own file sees an item whose name starts with `_`");
    }
    type_error(name.span, format!("the module {} has no item {}", quoted(module), quoted(name.text)))
        .maybe_help(suggest::choose_among(name.text, names.filter(|name| !is_private(name))))
}

impl<'a, 'source> Scope<'a, 'source> {
    /// The names that `has` finds `name` among, with the items that they belong to.
    fn find(self, name: &str, has: impl Fn(&Names, &str) -> bool) -> Option<(&'a Items<'source>, &'a Names<'source>)> {
        let (module, name) = ast::split_module(name);
        if module.is_none()
            && let Some(names) = [&self.file.own, &self.file.used].into_iter().find(|names| has(names, name))
        {
            return Some((self.items, names));
        }
        let mut modules = self.modules(module).map(|(_, names)| names).filter(|names| has(names, name));
        match (modules.next(), modules.next()) {
            _ if is_private(name) => None,
            (Some(only), None) => Some((self.items, only)),
            (None, _) if module.is_none() => {
                self.items.prelude.map(|items| (items, &items.names[0].own)).filter(|(_, names)| has(names, name))
            }
            _ => None,
        }
    }

    /// The module of this name, or without one those whose every item is used.
    fn modules(
        self,
        name: Option<&str>,
    ) -> impl Iterator<Item = (&'source str, &'a Names<'source>)> + use<'a, 'source> {
        let named = name.and_then(|name| self.file.modules.get_key_value(name)).map(|(&name, &file)| (name, file));
        let globs = if name.is_none() { &self.file.globs[..] } else { &[] };
        named.into_iter().chain(globs.iter().copied()).map(move |(name, file)| (name, &self.items.names[file].own))
    }

    pub fn global(self, name: &str) -> Option<Global> {
        let (_, names) = self.find(name, |names, name| names.has_value(name))?;
        Some(names.functions.get(ast::split_module(name).1).map_or(Global::Constructor, |&id| Global::Function(id)))
    }

    /// Whether this name is an item's, and not the prelude's.
    pub fn is_users(self, name: &str) -> bool {
        self.find(name, |names, name| names.has_value(name)).is_some_and(|(items, _)| std::ptr::eq(items, self.items))
    }

    /// What a type's name stands for, and the items that define it.
    pub fn type_named(self, name: &str) -> Option<(&'a Items<'source>, TypeName)> {
        let (items, names) = self.find(name, |names, name| names.has_type(name))?;
        Some((items, names.types[ast::split_module(name).1]))
    }

    pub fn constructors(self, name: &str) -> &'a [DefinitionId] {
        let found = self.find(name, |names, name| names.constructors.contains_key(name));
        found.map_or(&[], |(_, names)| &names.constructors[ast::split_module(name).1])
    }

    /// Every visible name of the kind that `list` gives, for suggestions.
    pub fn visible<List: Iterator<Item = &'a &'source str>>(
        self,
        list: impl Fn(&'a Names<'source>) -> List,
    ) -> impl Iterator<Item = &'a str> {
        let others =
            self.modules(None).map(|(_, names)| names).chain(self.items.prelude.map(|items| &items.names[0].own));
        let others: Vec<_> = others.flat_map(&list).filter(|name| !is_private(name)).collect();
        list(&self.file.own).chain(list(&self.file.used)).chain(others).map(|name| &**name)
    }

    /// Why a name means nothing here, if a module is the reason.
    pub fn blame_modules(self, name: Name) -> Option<Diagnostic> {
        let (module, item) = ast::split_module(name.text);
        let has_it = |(_, names): &(&str, &Names)| !is_private(item) && (names.has_value(item) || names.has_type(item));
        let mut holders = self.modules(module).filter(has_it).map(|(module, _)| module);
        match (module, holders.next(), holders.next()) {
            (Some(module), None, _) => {
                Some(not_in_module(self.modules(Some(module)).next()?.1, module, Name { text: item, ..name }))
            }
            (None, Some(first), Some(second)) => Some(
                type_error(name.span, format!("several modules have an item {}", quoted(item)))
                    .help(format!("write `{first}::{item}` or `{second}::{item}`")),
            ),
            (None, None, _) => {
                let declared = self.file.modules.keys().flat_map(|module| self.modules(Some(module)));
                let module = declared.filter(has_it).map(|(module, _)| module).min()?;
                let help = format!("write `{module}::{item}`, or add `use {module}::{item};`");
                Some(type_error(name.span, format!("{} is not defined", quoted(item))).help(help))
            }
            _ => None,
        }
    }
}
