//! Spells types for messages.

use super::typed::{Definition, Generic, Type};

/// Longer spellings are cut short.
const LONGEST: usize = 120;

/// A generic that `generics` does not name is shown as `_`.
pub fn show(ty: &Type, definitions: &[Definition], generics: &[Generic]) -> String {
    let mut speller = Speller { definitions, generics, text: String::new() };
    speller.ty(ty);
    let Speller { mut text, .. } = speller;
    if text.len() > LONGEST {
        text.replace_range(text.floor_char_boundary(LONGEST).., "...");
    }
    text
}

struct Speller<'a> {
    definitions: &'a [Definition],
    generics: &'a [Generic],
    text: String,
}

impl Speller<'_> {
    fn ty(&mut self, ty: &Type) {
        match ty {
            Type::Real => self.text += "real",
            Type::Int => self.text += "int",
            Type::Bool => self.text += "bool",
            Type::Tuple(items) => self.list("(", items, if items.len() == 1 { ",)" } else { ")" }),
            Type::Array(element) => self.list("[", std::slice::from_ref(element), "]"),
            Type::Named(id, arguments) => {
                self.text += &self.definitions[id.0 as usize].name;
                if !arguments.is_empty() {
                    self.list("<", arguments, ">");
                }
            }
            Type::Function(parameters, result) => {
                self.list("fn(", parameters, ")");
                if **result != Type::unit() {
                    self.list(" -> ", std::slice::from_ref(result), "");
                }
            }
            Type::Generic(index) => self.text += self.generics.get(*index as usize).map_or("_", |named| &named.name),
        }
    }

    fn list(&mut self, open: &str, items: &[Type], close: &str) {
        self.text += open;
        for (index, item) in items.iter().enumerate() {
            if self.text.len() > LONGEST {
                return;
            }
            self.text += if index == 0 { "" } else { ", " };
            self.ty(item);
        }
        self.text += close;
    }
}
