//! Promotion of memory to values: turns a shadow into built arrays, which can then be fused into their readers.
//!
//! ```text
//!    s = new_shadow(n); for i in 0..n { s[i] += f(i); } collect(s)
//! => build(n, |i| f(i))
//! ```
//!
//! One or two loops must add to every cell at their own index, and nothing else may touch the shadow before it is
//! collected.

use super::edit::rewrite;
use crate::analysis::{Defs, Shapes, Use, Uses};
use crate::ir::{Block, Effects, Func, Inst, List, Op, Rounding, Ty, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// With more loops than this, adding in place touches less memory than an array for each.
const LOOPS: usize = 2;

pub fn promote_shadows(func: &mut Func, _: &Effects) -> bool {
    if !func.body.any(&mut |inst| inst.op == Op::NewShadow) {
        return false;
    }
    let (views, collected) = plan(func);
    if views.is_empty() {
        return false;
    }
    // For each shadow, its length and the arrays that add up to its cells.
    let mut parts: FxHashMap<Value, (Value, List)> = FxHashMap::default();
    rewrite(func, |editor, mut inst| match inst.op {
        Op::For(_) => {
            let is_planned = |inner: &mut Inst| inner.op == Op::Accumulate && views.contains_key(&inner.subject());
            let mut terms: Vec<(Value, Value)> = Vec::new();
            editor.b.rounding = Rounding::Relaxed;
            for added in inst.body_mut().insts.extract_if(.., is_planned).collect::<Vec<_>>() {
                let [view, _, term] = added.operands();
                let shadow = views[&view];
                match terms.iter_mut().find(|(other, _)| *other == shadow) {
                    Some((_, total)) => {
                        *total = editor.append(inst.body_mut(), |editor| editor.b.op(Op::Add, &[*total, term]))
                    }
                    None => terms.push((shadow, term)),
                }
            }
            for (shadow, term) in terms {
                let array = inst.add_build(&mut editor.b.values, term);
                parts.entry(shadow).or_insert((inst.count(), List::new())).1.push(array);
            }
            editor.b.push(inst);
        }
        Op::Collect if collected.contains(&inst.subject()) => {
            let (length, arrays) = &parts[&inst.subject()];
            editor.b.rounding = Rounding::Relaxed;
            let total = arrays.iter().copied().reduce(|total, array| {
                editor.b.build(*length, |b, index| {
                    let both = [total, array].map(|part| b.op(Op::Index, &[part, index]));
                    List::from_elem(b.op(Op::Add, &both), 1)
                })[0]
            });
            editor.replace(inst.result(), total.expect("a loop fills it"));
        }
        _ => editor.b.push(inst),
    });
    true
}

/// The views of the shadows to turn, each with its shadow, and those shadows.
fn plan(func: &Func) -> (FxHashMap<Value, Value>, FxHashSet<Value>) {
    let defs = Defs::new(func);
    let mut planner = Planner {
        uses: Uses::new(func, |value| matches!(func.values.ty(value), Ty::SHADOW | Ty::REAL_ARRAY)),
        shapes: Shapes::new(func, &defs),
        defs: &defs,
        views: FxHashMap::default(),
    };
    planner.block(&func.body);
    let collected = planner.views.values().copied().collect();
    (planner.views, collected)
}

struct Planner<'a> {
    defs: &'a Defs<'a>,
    uses: Uses<'a>,
    shapes: Shapes<'a>,
    views: FxHashMap<Value, Value>,
}

impl Planner<'_> {
    fn block(&mut self, block: &Block) {
        // For each shadow made in this block, the additions that cover it and the loops that they are in.
        let mut filled: FxHashMap<Value, (usize, FxHashSet<Value>)> = FxHashMap::default();
        for inst in &block.insts {
            inst.blocks.iter().for_each(|inner| self.block(inner));
            match inst.op {
                Op::NewShadow => _ = filled.insert(inst.result(), Default::default()),
                Op::For(_) => {
                    for shadow in inst.body().insts.iter().filter_map(|inner| self.covered(inst, inner)) {
                        if let Some((additions, loops)) = filled.get_mut(&shadow) {
                            *additions += 1;
                            loops.insert(inst.index());
                        }
                    }
                }
                Op::Collect => match filled.remove(&inst.subject()) {
                    Some((additions, loops)) if (1..=LOOPS).contains(&loops.len()) => {
                        self.choose(inst.subject(), additions)
                    }
                    _ => {}
                },
                _ => {}
            }
        }
    }

    /// The shadow whose every cell this instruction adds to, once over the whole loop.
    fn covered(&self, the_loop: &Inst, inst: &Inst) -> Option<Value> {
        let (Op::Accumulate, &[view, index, _]) = (&inst.op, &inst.args[..]) else { return None };
        let (Op::Cells, &[shadow]) = self.defs.op(view)? else { return None };
        let (Op::NewShadow, &[length]) = self.defs.op(shadow)? else { return None };
        (index == the_loop.index() && self.shapes.are_equal(length, the_loop.count())).then_some(shadow)
    }

    /// Takes a shadow if it is collected once, and those additions are all else that happens to it.
    fn choose(&mut self, shadow: Value, additions: usize) {
        let view = |used: &Use| {
            if let Use::Arg(inst @ Inst { op: Op::Cells, .. }, _) = used { Some(inst.result()) } else { None }
        };
        let views: List = self.uses.of(shadow).iter().filter_map(view).collect();
        let view_uses: usize = views.iter().map(|&view| self.uses.of(view).len()).sum();
        if self.uses.of(shadow).len() == views.len() + 1 && view_uses == additions {
            self.views.extend(views.into_iter().map(|view| (view, shadow)));
        }
    }
}
