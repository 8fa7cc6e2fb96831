//! Rematerialization of the one element that is picked from an array by searching it, as in `minimum(map(..))`.
//!
//! ```text
//!    b = build(n, f); b[argmin(b)]
//! => b = build(n, f); f(argmin(b))
//! ```
//!
//! The search and the read must be the array's only uses. It then only gives an index, so derivatives skip it and cost
//! one element instead of all.

use super::edit::rewrite;
use crate::analysis::{Aliases, Uses, users_of_index};
use crate::ir::{Block, Effect, Effects, Func, Inst, Op, Value, Values};
use rustc_hash::FxHashMap;

/// The largest body that is copied.
const COPIED: usize = 300;

pub fn rematerialize_extremes(func: &mut Func, effects: &Effects) -> bool {
    if !func.body.any(&mut |inst| matches!(inst.op, Op::ArgExtreme { .. })) {
        return false;
    }
    let picks = find_picks(func, effects);
    if picks.is_empty() {
        return false;
    }
    rewrite(func, |editor, inst| match inst.results.first().and_then(|result| picks.get(result)) {
        Some(body) => {
            let element = editor.inline_element(body, inst.access().index);
            // The body of a later pick may use this one.
            editor.replace_everywhere(inst.result(), element);
        }
        None => editor.b.push(inst),
    });
    true
}

fn find_picks(func: &Func, effects: &Effects) -> FxHashMap<Value, Block> {
    let (aliases, uses) = (Aliases::new(func), Uses::new(func, |value| func.values.ty(value).is_array()));
    let mut finder = Finder { values: &func.values, effects, aliases, uses, picks: FxHashMap::default() };
    finder.block(&func.body);
    finder.picks
}

struct Finder<'a> {
    values: &'a Values,
    effects: &'a Effects,
    aliases: Aliases,
    uses: Uses<'a>,
    /// The body that gives each picked element from its index.
    picks: FxHashMap<Value, Block>,
}

impl Finder<'_> {
    fn block(&mut self, block: &Block) {
        let (mut built, mut searched) = (FxHashMap::default(), FxHashMap::default());
        block.insts.iter().flat_map(|inst| &inst.blocks).for_each(|block| self.block(block));
        for inst in &block.insts {
            match inst.op {
                Op::For(_) if inst.builds().count() == 1 && inst.results.len() == 1 => {
                    _ = built.insert(inst.result(), inst)
                }
                Op::ArgExtreme { .. } => searched.extend(built.remove_entry(&inst.subject())),
                Op::Index => match searched.get(&inst.subject()) {
                    Some(build) if self.can_repeat(build, inst) => {
                        _ = self.picks.insert(inst.result(), build.body().clone())
                    }
                    _ => {}
                },
                _ => {}
            }
        }
    }

    /// A body that searches or calls is left alone, or the copies would multiply with each level.
    fn can_repeat(&self, build: &Inst, read: &Inst) -> bool {
        let (body, between) = (build.body(), self.aliases.extent(build).start..self.aliases.extent(read).end);
        self.uses.of(build.result()).len() == 2
            && body.size() <= COPIED
            && !body.any(&mut |inst| matches!(inst.op, Op::ArgExtreme { .. }) || inst.op.callees().next().is_some())
            && self.effects.of_block(body) <= Effect::Asserts
            && !self.aliases.is_updated(body, between)
            && build.builds().all(|(element, _)| users_of_index(body, self.values).contains(&element))
    }
}
