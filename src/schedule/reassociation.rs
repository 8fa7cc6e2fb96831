//! Reassociation: shortens the path from a loop's carry to its next value, which each iteration has to wait for.
//!
//! ```text
//! (carried + a) + b   =>   (a + b) + carried
//! ```

use crate::ir::{Inst, Op, Rounding, Value};
use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

/// Only relaxed additions are reordered.
pub fn add_carries_last(the_loop: &mut Inst, uses: &SecondaryMap<Value, u32>) {
    let mut carried: FxHashSet<_> = the_loop.carries().map(|carry| carry.param).collect();
    let Some(body) = the_loop.blocks.first_mut().filter(|_| !carried.is_empty()) else { return };
    // Each addition of a carried value and another, by its result: its position, and those two.
    let (mut insts, mut mixed) = (Vec::<Option<Inst>>::new(), FxHashMap::<Value, (usize, [Value; 2])>::default());
    for mut inst in std::mem::take(&mut body.insts) {
        let mut is_carried = false;
        inst.visit_uses(&mut |value| is_carried |= carried.contains(&value));
        carried.extend(inst.results.iter().filter(|_| is_carried));
        if let (Op::Add, Rounding::Relaxed, &[first, second]) = (&inst.op, inst.rounding, &inst.args[..])
            && let [late, early] = if carried.contains(&first) { [first, second] } else { [second, first] }
            && carried.contains(&late)
            && !carried.contains(&early)
        {
            let mut parts = [early, late];
            if let Some((position, [earlier, later])) = mixed.remove(&late).filter(|_| uses[late] == 1) {
                let inner = insts[position].take().expect("it has not moved yet");
                insts.push(Some(Inst { args: [earlier, early][..].into(), ..inner }));
                carried.remove(&late);
                parts = [late, later];
            }
            inst.args = parts[..].into();
            mixed.insert(inst.result(), (insts.len(), parts));
        }
        insts.push(Some(inst));
    }
    body.insts = insts.into_iter().flatten().collect();
}
