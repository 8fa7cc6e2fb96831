//! Takes the flushes of a loop's carries off the path that each iteration waits for.
//!
//! ```text
//! for n, s |i, c| { yield flush(0.9 * c) }   =>   for n, s |i, c| { d = 0.9 * c; yield if i % 64 == 63 { flush(d) } else { d } }
//! ```

use crate::ir::{Block, Builder, Inst, List, Op, Renaming, Value};

/// `index` is that of the counted loop whose body this is.
pub fn thin_out(b: &mut Builder, block: &mut Block, index: Option<Value>) {
    for inst in &mut block.insts {
        let index = inst.as_index();
        inst.blocks.iter_mut().for_each(|block| thin_out(b, block, index));
    }
    let is_flush = |inst: &Inst| inst.op == Op::Flush;
    if !block.insts.iter().any(|inst| is_flush(inst) && block.results.contains(&inst.result())) {
        return;
    }
    // A vectorized recurrence has one for each lane, of which the last is enough.
    let mut unflushed = Renaming::default();
    for flush in block.insts.extract_if(.., |inst| is_flush(inst)) {
        unflushed.insert(flush.result(), *unflushed.get(&flush.subject()).unwrap_or(&flush.subject()));
    }
    let fading: Vec<_> = (0..block.results.len()).filter(|&k| unflushed.contains_key(&block.results[k])).collect();
    block.replace_uses(&mut |value| *unflushed.get(&value).unwrap_or(&value));

    let mut results = block.results.clone();
    b.reopen(std::mem::take(block));
    let is_due = if let Some(index) = index { b.is_flush_due(index) } else { b.bool(true) };
    let flushed = b.branch(is_due, |b, is_due| -> List {
        fading.iter().map(|&k| if is_due { b.op(Op::Flush, &results[k..=k]) } else { results[k] }).collect()
    });
    fading.into_iter().zip(flushed).for_each(|(k, flushed)| results[k] = flushed);
    *block = b.close(&results);
}
