//! The prelude's items. A function is parsed and checked when a program first reaches it, and kept for the process.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use super::budget::Budget;
use super::checker::Checker;
use super::items::{Declaration, Items};
use super::typed::{Function, FunctionId};
use crate::error::{Diagnostic, Error, Outcome};
use crate::limits::Limits;
use crate::prelude::SOURCE;
use crate::source::{Files, Span};
use crate::syntax::{self, ast};

const FILES: Files = Files { name: "prelude", source: SOURCE, modules: &[] };

pub struct Prelude {
    pub items: Items<'static>,
    functions: Vec<Lazy>,
}

struct Lazy {
    text: Range<usize>,
    declaration: OnceLock<Box<Declaration<'static>>>,
    checked: OnceLock<Box<Function>>,
}

pub fn prelude() -> &'static Prelude {
    static PRELUDE: LazyLock<Prelude> = LazyLock::new(|| trusted(Prelude::new));
    &PRELUDE
}

/// Runs a step that fails only if the prelude itself is wrong, which a test rules out.
fn trusted<T>(step: impl FnOnce(&Budget) -> Outcome<T>) -> T {
    step(&Budget::new(&Limits::default())).unwrap_or_else(|diagnostic| {
        let span = diagnostic.span.map(|span| Span { in_prelude: false, ..span });
        panic!("{}", Error::among(Diagnostic { span, ..diagnostic }, FILES))
    })
}

impl Prelude {
    fn new(budget: &Budget) -> Outcome<Self> {
        let outline = syntax::outline(SOURCE);
        let mut items = Items::new(FILES, None);
        let mut functions = Vec::with_capacity(outline.len());
        let mut types = ast::Module::default();
        items.names[0].own.functions.reserve(outline.len());
        for (name, text) in outline {
            if let Some(name) = name {
                items.names[0].own.functions.insert(name, FunctionId(functions.len() as u32));
                functions.push(Lazy { text, declaration: OnceLock::new(), checked: OnceLock::new() });
            } else {
                let item = syntax::parse_prelude(SOURCE, text)?;
                types.definitions.extend(item.definitions);
                types.aliases.extend(item.aliases);
            }
        }
        items.name_types(&types.definitions, types.aliases)?;
        items.define_types(&types.definitions, budget)?;
        Ok(Self { items, functions })
    }

    /// Where a function stands among the user's, if it is not the prelude's.
    pub fn user_index(&self, id: FunctionId) -> Option<usize> {
        (id.0 as usize).checked_sub(self.functions.len())
    }

    pub fn function_named(&self, name: &str) -> Option<FunctionId> {
        self.items.names[0].own.functions.get(name).copied()
    }

    pub fn user_id(&self, index: usize) -> FunctionId {
        FunctionId((self.functions.len() + index) as u32)
    }

    pub fn declaration(&self, id: FunctionId) -> &Declaration<'static> {
        let lazy = &self.functions[id.0 as usize];
        lazy.declaration.get_or_init(|| {
            Box::new(trusted(|budget| {
                self.items.declare(syntax::parse_prelude(SOURCE, lazy.text.clone())?.functions.remove(0), budget)
            }))
        })
    }

    pub fn function(&self, id: FunctionId) -> &Function {
        let check = |budget: &Budget| Checker::new(&self.items, self.declaration(id), budget).function();
        self.functions[id.0 as usize].checked.get_or_init(|| Box::new(trusted(check).0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_function_is_found_once_and_checks() {
        let whole = trusted(|_| syntax::parse_prelude(SOURCE, 0..SOURCE.len()));
        assert_eq!(whole.functions.len(), prelude().functions.len());
        for (index, function) in whole.functions.iter().enumerate() {
            let id = prelude().function_named(function.name.text).unwrap();
            assert_eq!((id.0 as usize, prelude().function(id).name.as_str()), (index, function.name.text));
        }
    }
}
