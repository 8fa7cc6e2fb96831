//! The calls that the user wrote, and those that inlined code came through, so that an error can name them.

use super::Inst;
use crate::source::Span;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Default)]
pub struct CallSites {
    /// The span of each callee. Passes make calls too, with any span.
    written: FxHashSet<Span>,
    /// What [`Span::via`] counts, from 1: the calls inside a function that was inlined, and the call of it.
    inlined: Vec<(u32, Span)>,
}

impl CallSites {
    pub fn write(&mut self, callee: Span) {
        self.written.insert(callee);
    }

    /// Whether a call with this span tells the user anything.
    pub fn is_shown(&self, call: Span) -> bool {
        call.via != 0 || self.written.contains(&call)
    }

    /// Marks the instructions that have taken the place of a call.
    pub fn inline(&mut self, call: Span, insts: &mut [Inst]) {
        if !self.is_shown(call) {
            return;
        }
        let mut longer = FxHashMap::default();
        let mut extend = |inst: &mut Inst| {
            inst.span.via = *longer.entry(inst.span.via).or_insert_with_key(|&inner| {
                self.inlined.push((inner, call));
                self.inlined.len() as u32
            });
        };
        insts.iter_mut().for_each(|inst| mark(inst, &mut extend));
    }

    /// The calls that led to `place`, from the innermost out and each once, given those that were not inlined.
    pub fn callers(&self, place: Span, trail: impl DoubleEndedIterator<Item = Span>) -> Vec<Span> {
        let mut pending: Vec<_> = trail.rev().map(|call| (0, Some(call))).chain([(place.via, None)]).collect();
        let (mut seen, mut callers) = (FxHashSet::from_iter([place]), Vec::new());
        while let Some(next) = pending.pop() {
            match next {
                (0, None) => {}
                (0, Some(call)) => {
                    callers.extend(Some(call).filter(|&it| self.written.contains(&it) && seen.insert(it)));
                    pending.push((call.via, None));
                }
                (via, _) => {
                    let (inner, call) = self.inlined[via as usize - 1];
                    pending.extend([(0, Some(call)), (inner, None)]);
                }
            }
        }
        callers
    }
}

fn mark(inst: &mut Inst, extend: &mut impl FnMut(&mut Inst)) {
    extend(inst);
    inst.blocks.iter_mut().flat_map(|block| &mut block.insts).for_each(|inner| mark(inner, extend));
}
