//! Cuts long functions, as the last step before code is generated. Register allocation takes more than linear time in
//! the length of a function, and each part reuses the memory that the one before it was compiled in.
//!
//! A number that one part leaves for another waits in a *frame*, an array that the function makes when it starts.
//! References are passed as arguments and results, so that they are counted as they were before.

use super::outline;
use crate::ir::{Block, Builder, Func, FuncId, Inst, LANES, List, Op, Program, Renaming, Ty, Value};
use cranelift_entity::SecondaryMap;
use std::collections::BTreeMap;
use std::mem::take;

/// Numbers of instructions.
#[derive(Clone, Copy)]
struct Sizes {
    /// Of a function that is left whole.
    function: usize,
    /// In a longer one, of a branch or loop that goes into a part as a whole.
    region: usize,
    part: usize,
}

const USUAL: Sizes = Sizes { function: 6000, region: 1500, part: 300 };
/// For tests, so that ordinary programs are cut.
const SMALL: Sizes = Sizes { function: 30, region: 20, part: 6 };

pub fn cut_long_functions(program: &mut Program, roots: &[FuncId], small_parts: bool) {
    let sizes = if small_parts { SMALL } else { USUAL };
    for id in program.reachable(roots) {
        if program.funcs[id].body.size() > sizes.function {
            let mut func = take(&mut program.funcs[id]);
            let mut body = take(&mut func.body);
            let b = Builder::over(take(&mut func.values), body.insts[0].span);
            let plan = plan(take(&mut body.insts), &body.results, sizes);
            let mut cutter = Cutter { program, func, b, homes: SecondaryMap::new(), frames: BTreeMap::new() };
            cutter.find_homes(&plan, &body.results);
            body.insts = cutter.write(plan, &mut body.results);
            program.funcs[id] = cutter.finish(body);
        }
    }
}

enum Step {
    Part(Vec<Inst>),
    /// An instruction that stays, with the steps that take the place of the instructions of each of its blocks.
    Kept(Inst, Vec<Vec<Step>>),
}

fn plan(insts: Vec<Inst>, results: &[Value], sizes: Sizes) -> Vec<Step> {
    let size = |inst: &Inst| 1 + inst.blocks.iter().map(Block::size).sum::<usize>();
    let is_short = insts.iter().map(size).sum::<usize>() <= sizes.part;
    let (mut steps, mut room, count) = (Vec::new(), 0, insts.len());
    for (position, mut inst) in insts.into_iter().enumerate() {
        let size = size(&inst);
        let may_be_tail_call = position + 1 == count
            && inst.results[..] == *results
            && inst.any(&mut |inst| matches!(inst.op, Op::Call(_)));
        if is_short || size > sizes.region || may_be_tail_call {
            let inner =
                inst.blocks.iter_mut().map(|block| plan(take(&mut block.insts), &block.results, sizes)).collect();
            steps.push(Step::Kept(inst, inner));
        } else if let (Some(Step::Part(part)), 1..) = (steps.last_mut(), room) {
            part.push(inst);
            room -= size.min(room);
        } else {
            steps.push(Step::Part(vec![inst]));
            room = sizes.part.saturating_sub(size);
        }
    }
    steps
}

/// How a value gets out of the part that defines it.
#[derive(Clone, Copy, Default, PartialEq)]
enum Home {
    /// No part defines it.
    #[default]
    Caller,
    /// Nothing outside its part uses it.
    Part,
    Returned,
    Frame {
        frame: Value,
        index: i64,
    },
}

struct Cutter<'a> {
    program: &'a mut Program,
    func: Func,
    b: Builder,
    homes: SecondaryMap<Value, Home>,
    /// The frame for each type of element, and its length.
    frames: BTreeMap<Ty, (Value, i64)>,
}

impl Cutter<'_> {
    /// Uses follow definitions, so any use of a part's value after that part is from outside it.
    fn find_homes(&mut self, steps: &[Step], results: &[Value]) {
        for step in steps {
            match step {
                Step::Part(insts) => {
                    insts.iter().for_each(|inst| inst.visit_uses(&mut |value| self.export(value)));
                    insts.iter().flat_map(|inst| &inst.results).for_each(|&value| self.homes[value] = Home::Part);
                }
                Step::Kept(inst, inner) => {
                    inst.args.iter().for_each(|&arg| self.export(arg));
                    inner.iter().zip(&inst.blocks).for_each(|(steps, block)| self.find_homes(steps, &block.results));
                }
            }
        }
        results.iter().for_each(|&result| self.export(result));
    }

    fn export(&mut self, value: Value) {
        if self.homes[value] != Home::Part {
            return;
        }
        let (element, count) = match self.b.ty(value) {
            Ty::REAL_LANES => (Ty::REAL, LANES as i64),
            ty if ty.is_heap() || ty.is_lanes() => return self.homes[value] = Home::Returned,
            ty => (ty, 1),
        };
        let (frame, length) = self.frames.entry(element).or_insert_with(|| (self.b.values.fresh(element.array()), 0));
        self.homes[value] = Home::Frame { frame: *frame, index: *length };
        *length += count;
    }

    fn write(&mut self, steps: Vec<Step>, results: &mut [Value]) -> Vec<Inst> {
        self.b.open();
        for step in steps {
            match step {
                Step::Part(insts) => self.write_part(insts),
                Step::Kept(mut inst, inner) => {
                    for (block, steps) in inst.blocks.iter_mut().zip(inner) {
                        block.insts = self.write(steps, &mut block.results);
                    }
                    inst.args.iter_mut().for_each(|arg| *arg = self.load(*arg));
                    self.b.push(inst);
                }
            }
        }
        results.iter_mut().for_each(|result| *result = self.load(*result));
        self.b.close(&[]).insts
    }

    fn write_part(&mut self, insts: Vec<Inst>) {
        let (mut at_hand, mut returned) = (Renaming::default(), List::new());
        self.b.open();
        for mut inst in insts {
            self.b.span = inst.span;
            inst.replace_uses(&mut |value| *at_hand.entry(value).or_insert_with(|| self.load(value)));
            let results = inst.results.clone();
            self.b.push(inst);
            for result in results {
                at_hand.insert(result, result);
                match self.homes[result] {
                    Home::Frame { frame, index } => {
                        let index = self.b.int(index);
                        self.b.effect(Op::Store, &[frame, index, result]);
                    }
                    Home::Returned => returned.push(result),
                    Home::Caller | Home::Part => {}
                }
            }
        }
        let insts = self.b.close(&[]).insts;
        let call = outline(self.program, (&self.func.name, &self.b.values), insts, returned);
        self.b.push(call);
    }

    fn load(&mut self, value: Value) -> Value {
        let Home::Frame { frame, index } = self.homes[value] else { return value };
        let index = self.b.int(index);
        self.b.typed(Op::Load, &[frame, index], self.b.ty(value))
    }

    fn finish(mut self, mut body: Block) -> Func {
        let allocate = |&(frame, length): &(Value, i64)| {
            let length = self.b.int(length);
            self.b.defining(frame, Op::Alloc, &[length])
        };
        body.insts.splice(0..0, self.frames.values().map(allocate));
        Func { values: self.b.values, body, ..self.func }
    }
}
