//! Changes a function in place.

use crate::ir::Value;
use cranelift_entity::{SecondaryMap, packed_option::PackedOption};

/// Values that stand for others.
#[derive(Default)]
pub struct Replacements(SecondaryMap<Value, PackedOption<Value>>);

impl Replacements {
    pub fn get(&self, mut value: Value) -> Value {
        while let Some(next) = self.0[value].expand() {
            value = next;
        }
        value
    }

    pub fn set(&mut self, old: Value, new: Value) {
        self.0[old] = new.into();
    }

    /// Like [`Self::set`], for a new value that may be the old one or be replaced itself.
    pub fn alias(&mut self, old: Value, new: Value) {
        let new = self.get(new);
        if new != old {
            self.set(old, new);
        }
    }

    pub fn remove(&mut self, old: Value) {
        if self.0[old].is_some() {
            self.0[old] = None.into();
        }
    }
}
