//! The current leaves of each local, with a journal so that a branch or a loop can be undone.

use crate::ir::{List, Value};
use crate::types::typed::LocalId;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

pub type Changes = BTreeMap<LocalId, List>;

#[derive(Clone, Copy)]
pub struct Mark(usize);

#[derive(Default)]
pub struct Locals {
    leaves: FxHashMap<LocalId, List>,
    /// Each local that was set, with what it held before.
    journal: Vec<(LocalId, Option<List>)>,
    /// Each leaf that a local has held, in order.
    pub history: Vec<(Value, LocalId)>,
}

impl Locals {
    pub fn get(&self, local: LocalId) -> Option<&List> {
        self.leaves.get(&local)
    }

    pub fn of(&self, local: LocalId) -> &List {
        &self.leaves[&local]
    }

    pub fn set(&mut self, local: LocalId, leaves: List) {
        self.history.extend(leaves.iter().map(|&leaf| (leaf, local)));
        self.journal.push((local, self.leaves.insert(local, leaves)));
    }

    pub fn set_all(&mut self, changes: Changes) {
        changes.into_iter().for_each(|(local, leaves)| self.set(local, leaves));
    }

    pub fn mark(&self) -> Mark {
        Mark(self.journal.len())
    }

    /// Goes back to a mark, and gives the latest leaves of the locals set since: all, or those that existed then.
    pub fn undo(&mut self, mark: Mark, keep_new: bool) -> Changes {
        let mut changes = Changes::new();
        for (local, before) in self.journal.drain(mark.0..).rev() {
            let is_new = before.is_none();
            let after = match before {
                Some(before) => self.leaves.insert(local, before),
                None => self.leaves.remove(&local),
            };
            if is_new && !keep_new {
                changes.remove(&local);
            } else {
                changes.entry(local).or_insert(after.expect("the local was set"));
            }
        }
        changes
    }
}
