//! Deforestation, or producer-consumer fusion: computes the elements of a built array where they are read, so that the
//! array is never made.
//!
//! ```text
//!    b = build(n, |i| exp(a[i])); for j in 0..n { s += b[j]; }
//! => for j in 0..n { s += exp(a[j]); }
//! ```
//!
//! A body moves to its reader if each element is read at most once and no work loses its lanes. A few cheap
//! instructions are copied to any read. Neither happens if what they read is updated in between, or if the check of the
//! read could be lost.

use super::edit::{Editor, rewrite};
use crate::analysis::{Affine, Aliases, Defs, is_costly, is_elementwise, is_vector_math, users_of_index};
use crate::ir::{Access, Block, Certificate, Effect, Effects, Func, Inst, IntOp, LANES, Op, Value, Values};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

/// The largest body that moves into its consumer.
const MOVED: usize = 300;
/// The most instructions that are copied to each read of an element.
const COPIED: usize = 16;

pub fn deforest(func: &mut Func, effects: &Effects) -> bool {
    if !func.body.any(&mut |inst| inst.builds().next().is_some()) {
        return false;
    }
    let (defs, aliases) = (Defs::new(func), Aliases::new(func));
    let mut collector = UseCollector {
        defs: &defs,
        aliases: &aliases,
        around: Vec::new(),
        blocks: Vec::new(),
        arrays: FxHashMap::default(),
        producers: FxHashMap::default(),
    };
    collector.block(&func.body);
    let UseCollector { arrays, producers, .. } = collector;
    if arrays.values().all(|array| array.reads == 0 && array.screens == 0) {
        return false;
    }
    let mut fuser = Fuser {
        effects,
        aliases,
        arrays,
        producers,
        sources: FxHashMap::default(),
        bodies: FxHashMap::default(),
        changed: false,
    };
    rewrite(func, |editor, inst| match inst.op {
        Op::For(_) => fuser.producer(editor, inst),
        // What read the screened array now reads the array itself.
        Op::Index if matches!(fuser.sources.get(&inst.subject()), Some(Source::Screened)) => editor.b.push(inst),
        Op::Index | Op::Screen if fuser.sources.contains_key(&inst.subject()) => fuser.read(editor, &inst),
        _ => editor.b.push(inst),
    });
    fuser.changed
}

/// How a built array is used.
#[derive(Default)]
struct Array {
    /// The index of the loop that builds it.
    producer: Option<Value>,
    reads: usize,
    screens: usize,
    escapes: bool,
    /// Whether an element may be read many times.
    reread: bool,
    /// Whether the index of a read rests on a check.
    checked: bool,
}

/// How the arrays of one loop are read.
struct Producer {
    loops: usize,
    /// The index of the first read, and its block by depth and address.
    first: Option<(Value, usize, *const Block)>,
    /// Whether every read is of that element, in that block, and never repeated by a loop.
    single: bool,
    /// Whether a read is in a loop whose iterations depend on each other.
    serial: bool,
    /// Whether a read is in a loop that [`is_vector_math`].
    in_vector_math: bool,
    /// Whether the count depends on a check, which must outlive the loop.
    checked: bool,
    /// The position by which every read has happened.
    end: u32,
}

struct UseCollector<'a> {
    defs: &'a Defs<'a>,
    aliases: &'a Aliases,
    around: Vec<&'a Inst>,
    blocks: Vec<*const Block>,
    arrays: FxHashMap<Value, Array>,
    producers: FxHashMap<Value, Producer>,
}

impl<'a> UseCollector<'a> {
    fn block(&mut self, block: &'a Block) {
        self.blocks.push(block);
        for inst in &block.insts {
            match (&inst.op, inst.args.first().and_then(|array| self.arrays.get_mut(array))) {
                (Op::Index, Some(_)) => self.read(inst),
                (Op::Screen, Some(array)) => array.screens += 1,
                _ => self.escape(&inst.args),
            }
            self.around.extend(Some(inst).filter(|inst| inst.op.is_loop()));
            inst.blocks.iter().for_each(|block| self.block(block));
            self.around.truncate(self.around.len() - usize::from(inst.op.is_loop()));
            if inst.builds().next().is_some() {
                let (index, loops) = (inst.index(), self.around.len());
                let checked = rests_on_check(self.defs, inst.count(), 4);
                self.producers.insert(
                    index,
                    Producer {
                        loops,
                        first: None,
                        single: true,
                        serial: false,
                        in_vector_math: false,
                        checked,
                        end: 0,
                    },
                );
                self.arrays.extend(
                    inst.builds().map(|(_, array)| (array, Array { producer: Some(index), ..Array::default() })),
                );
            }
        }
        self.escape(&block.results);
        self.blocks.pop();
    }

    fn escape(&mut self, values: &[Value]) {
        for value in values {
            self.arrays.get_mut(value).into_iter().for_each(|array| array.escapes = true);
        }
    }

    fn read(&mut self, read: &Inst) {
        let Access { array, index, .. } = read.access();
        let array = self.arrays.get_mut(&array).expect("a built array");
        let producer = array.producer.and_then(|index| self.producers.get_mut(&index)).expect("its loop");
        let loops = &self.around[producer.loops..];
        let once = match loops {
            [] => true,
            [consumer] if consumer.op != Op::While => {
                Affine::of(self.defs, consumer.index(), index).is_some_and(|affine| affine.stride != 0)
            }
            _ => false,
        };
        array.reads += 1;
        array.reread |= !once;
        array.checked |= rests_on_check(self.defs, index, 4);
        let (index, depth) = (self.defs.unchecked(index), self.blocks.len() - 1);
        let (first, depth, block) = *producer.first.get_or_insert((index, depth, self.blocks[depth]));
        producer.single &= once && first == index && self.blocks.get(depth) == Some(&block);
        producer.serial |= loops.iter().any(|consumer| consumer.carries().next().is_some());
        producer.in_vector_math |= loops.iter().any(|consumer| is_vector_math(consumer));
        producer.end = self.aliases.extent(loops.first().unwrap_or(&read)).end;
    }
}

/// Whether what is known of an int may come from a check that only its use keeps, as that `k % n` is below `n`.
fn rests_on_check(defs: &Defs, int: Value, depth: u32) -> bool {
    match defs.op(int) {
        None | Some((Op::Len, _)) => false,
        Some((Op::Int(_) | Op::Checked(IntOp::Add | IntOp::Sub | IntOp::Mul), args)) if depth > 0 => {
            args.iter().any(|&arg| rests_on_check(defs, arg, depth - 1))
        }
        Some(_) => true,
    }
}

/// Where the elements of an array that is no longer read come from.
enum Source {
    /// A copy of this function of the index.
    Copied(Block, Option<Value>),
    /// This result of the body of the loop with this index.
    Moved(Value, usize),
    /// The array itself, whose elements are screened already.
    Screened,
}

struct Fuser<'a> {
    effects: &'a Effects,
    aliases: Aliases,
    arrays: FxHashMap<Value, Array>,
    producers: FxHashMap<Value, Producer>,
    sources: FxHashMap<Value, Source>,
    /// The bodies that move to their first read, each with the count to check its index against.
    bodies: FxHashMap<Value, (Block, Option<Value>)>,
    changed: bool,
}

impl Fuser<'_> {
    fn producer(&mut self, editor: &mut Editor, mut inst: Inst) {
        let index = inst.index();
        let Some(producer) = self.producers.get(&index) else { return editor.b.push(inst) };
        let count = producer.checked.then_some(inst.count());
        let between = self.aliases.extent(&inst).start..producer.end;
        let body = inst.body();
        let indexed = users_of_index(body, &editor.b.values);
        let keeps_check = |element: Value, array: &Array| !array.checked || indexed.contains(&element);
        let is_only_read = |array: &Array| !array.escapes && array.screens == 0;
        if producer.single
            && producer.first.is_some()
            && inst.results.iter().all(|result| self.arrays.get(result).is_some_and(is_only_read))
            && inst.builds().all(|(element, array)| keeps_check(element, &self.arrays[&array]))
            && body.size() <= MOVED
            && !(producer.serial && body.insts.iter().any(|inst| is_costly(inst) && !is_elementwise(inst)))
            && !(producer.in_vector_math && body.any(&mut |inst| inst.op.is_loop()))
            && self.effects.of_block(body) <= Effect::Partial
            && !self.aliases.is_updated(body, between.clone())
        {
            self.sources.extend(inst.results.iter().enumerate().map(|(k, &array)| (array, Source::Moved(index, k))));
            self.bodies.insert(index, (inst.blocks.remove(0), count));
            return;
        }
        let mut positions = None;
        for k in 0..inst.results.len() {
            let (array, element) = (inst.results[k], inst.yields()[k]);
            let Some(uses) = self.arrays.get(&array) else { continue };
            if uses.screens == 1 && uses.reads == 0 && !uses.escapes {
                let body = inst.body_mut();
                body.results[k] = editor.append(body, |editor| editor.b.op(Op::Screen, &[element]));
                self.sources.insert(array, Source::Screened);
            } else if uses.reads > 0
                && uses.screens == 0
                && keeps_check(element, uses)
                && let Some(slice) = backward_slice(&inst, element, positions.get_or_insert_with(|| definitions(&inst)))
                && is_cheap(&slice, uses, &editor.b.values)
                && !self.aliases.is_updated(&slice, between.clone())
            {
                self.sources.insert(array, Source::Copied(slice, count));
            }
        }
        editor.b.push(inst);
    }

    fn read(&mut self, editor: &mut Editor, read: &Inst) {
        let checked = |editor: &mut Editor, count: Option<Value>| {
            let index = read.access().index;
            count.map_or(index, |count| editor.b.op(Op::Bound, &[index, count]))
        };
        let element = match &self.sources[&read.subject()] {
            Source::Screened => read.subject(),
            Source::Copied(slice, count) => {
                let index = checked(editor, *count);
                editor.inline_element(slice, index)
            }
            Source::Moved(producer, k) => {
                let (body, count) = self.bodies.get_mut(producer).expect("the producer came first");
                if let Some(param) = body.params.pop() {
                    let index = checked(editor, *count);
                    body.replace_uses(&mut |value| if value == param { index } else { value });
                    if read.certificate == Certificate::Trusted {
                        body.trust();
                    }
                    editor.b.current().insts.append(&mut body.insts);
                }
                body.results[*k]
            }
        };
        editor.replace(read.result(), element);
        self.changed = true;
    }
}

/// The position in a body of the instruction that gives each value. Carries have none.
fn definitions(the_loop: &Inst) -> FxHashMap<Value, Option<usize>> {
    let results =
        the_loop.body().insts.iter().enumerate().flat_map(|(k, inst)| inst.results.iter().map(move |&v| (v, Some(k))));
    results.chain(the_loop.carried().iter().map(|&carry| (carry, None))).collect()
}

/// The few plain instructions that give an element from the index alone.
fn backward_slice(the_loop: &Inst, element: Value, positions: &FxHashMap<Value, Option<usize>>) -> Option<Block> {
    let body = the_loop.body();
    let (mut needed, mut pending) = (FxHashSet::default(), vec![element]);
    while let Some(value) = pending.pop() {
        let Some(&position) = positions.get(&value) else { continue };
        let inst = &body.insts[position?];
        if !inst.blocks.is_empty() || needed.len() > COPIED {
            return None;
        }
        if needed.insert(position?) {
            pending.extend(&inst.args);
        }
    }
    let mut needed: Vec<_> = needed.into_iter().collect();
    needed.sort_unstable();
    let insts = needed.into_iter().map(|position| body.insts[position].clone()).collect();
    Some(Block { params: smallvec![the_loop.index()], insts, results: smallvec![element] })
}

/// Whether computing an element again costs about what loading it does.
fn is_cheap(slice: &Block, uses: &Array, values: &Values) -> bool {
    // No kernel takes a matrix with such rows, so it needs no table of them.
    let is_short_row = slice.insts.last().is_some_and(|last| {
        last.op == Op::Slice && values.as_int(last.operands::<3>()[2]).is_some_and(|width| width < LANES as i64)
    });
    let cost = |inst: &Inst| match inst.op {
        Op::Int(IntOp::Div | IntOp::Rem) | Op::Checked(IntOp::Div | IntOp::Rem) => None,
        // An array that is read many times is worth gathering or selecting once, so that those reads are plain.
        Op::Int(IntOp::Mul) | Op::Checked(IntOp::Mul) | Op::Select if uses.reread && !is_short_row => None,
        Op::Int(_) | Op::Checked(_) | Op::Compare(_) | Op::And | Op::Or | Op::Not | Op::Len => Some(0),
        Op::Bound | Op::Guard(_) | Op::SameLength => Some(0),
        Op::Index | Op::Slice | Op::ToReal | Op::Select | Op::Add | Op::Sub | Op::Mul | Op::Neg => Some(1),
        _ => None,
    };
    let allowed = match (uses.escapes, uses.reread) {
        (true, _) => usize::from(slice.insts.is_empty()).checked_sub(1),
        (_, true) => Some(1),
        _ => Some(if uses.reads <= 2 { 3 } else { 2 }),
    };
    slice.insts.iter().map(cost).sum::<Option<usize>>().zip(allowed).is_some_and(|(cost, allowed)| cost <= allowed)
}
