//! Finds the arrays that a loop, or a run of writes, updates without ever sharing them.

use crate::ir::{Block, Carry, Func, Inst, Op, Value, Values};
use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};

/// The versions of an array of scalars that a loop writes to. Each is only indexed, and only until the next is made.
/// So if nothing else holds the array when the loop starts, they are all one piece of memory.
pub struct Versions {
    pub values: FxHashSet<Value>,
    /// Whether any version is made by [`Op::Push`].
    pub grows: bool,
    written: bool,
    orderly_uses: usize,
}

impl Versions {
    pub fn of(values: &Values, the_loop: &Inst, carry: Carry) -> Option<Versions> {
        let ty = values.ty(carry.param);
        if !ty.is_array() || ty.element().is_heap() {
            return None;
        }
        let mut versions = Versions { values: FxHashSet::default(), grows: false, written: false, orderly_uses: 0 };
        versions.follow_carry(the_loop, carry)?;
        let (mut uses, mut lengths) = (0, 0);
        the_loop.blocks[0].visit_uses(&mut |value| uses += usize::from(versions.values.contains(&value)));
        the_loop
            .visit(&mut |inst| lengths += usize::from(inst.op == Op::Len && versions.values.contains(&inst.subject())));
        (versions.written && uses == versions.orderly_uses + lengths).then_some(versions)
    }

    fn follow_carry(&mut self, the_loop: &Inst, carry: Carry) -> Option<()> {
        self.values.extend([carry.param, carry.last]);
        self.orderly_uses += 1;
        (self.follow(&the_loop.blocks[0], carry.param)? == carry.next).then_some(())
    }

    /// The version that is current at the end of a block.
    fn follow(&mut self, block: &Block, mut current: Value) -> Option<Value> {
        for inst in &block.insts {
            match inst.op {
                Op::Index | Op::Hold if inst.subject() == current => self.orderly_uses += 1,
                Op::Set | Op::Push if inst.subject() == current => {
                    self.orderly_uses += 1;
                    self.written = true;
                    self.grows |= inst.op == Op::Push;
                    current = inst.result();
                }
                Op::If => {
                    let [if_true, if_false] = [&inst.blocks[0], &inst.blocks[1]];
                    let ends = (self.follow(if_true, current)?, self.follow(if_false, current)?);
                    match (0..inst.results.len()).find(|&k| (if_true.results[k], if_false.results[k]) == ends) {
                        Some(k) => {
                            self.orderly_uses += 2;
                            current = inst.results[k];
                        }
                        None if ends == (current, current) => {}
                        None => return None,
                    }
                }
                Op::For(_) | Op::While => match inst.carries().find(|carry| carry.initial == current) {
                    Some(carry) => {
                        self.orderly_uses += 1;
                        self.follow_carry(inst, carry)?;
                        current = carry.last;
                    }
                    None if self.follow(&inst.blocks[0], current)? == current => {}
                    None => return None,
                },
                _ => continue,
            }
            self.values.insert(current);
        }
        Some(current)
    }
}

/// The results of writes to arrays of scalars that are only indexed and then written again, all in their own block.
pub fn transient_versions(func: &Func) -> EntitySet<Value> {
    let is_write = |inst: &Inst| inst.op == Op::Set && !func.values.ty(inst.result()).element().is_heap();
    let mut blocks = vec![&func.body];
    func.body.visit(&mut |inst| blocks.extend(&inst.blocks));
    blocks.retain(|block| block.insts.iter().filter(|inst| is_write(inst)).nth(1).is_some());
    let (mut uses, mut transient) = (SecondaryMap::<Value, usize>::new(), EntitySet::new());
    if !blocks.is_empty() {
        func.body.visit_uses(&mut |value| uses[value] += 1);
    }
    for block in blocks {
        let mut reads = FxHashMap::<Value, usize>::default();
        for inst in block.insts.iter().filter(|inst| inst.op == Op::Index || is_write(inst)) {
            let array = inst.access().array;
            if inst.op == Op::Index {
                reads.entry(array).and_modify(|reads| *reads += 1);
            } else {
                transient.extend(reads.remove(&array).filter(|&reads| reads + 1 == uses[array]).map(|_| array));
                reads.insert(inst.result(), 0);
            }
        }
    }
    transient
}
