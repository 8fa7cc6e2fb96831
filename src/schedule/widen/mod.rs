//! Rewrites the body of a loop to run one iteration per lane.
//!
//! The loop need not be innermost. Inner loops whose counts are the same in all lanes stay loops, branches that differ
//! become masks, and an array that each iteration makes for itself is interleaved with those of the other lanes. Each
//! lane does the arithmetic of its iteration in the same order, so no bits change.

mod control;
mod forms;
mod memory;
mod varying;

use crate::ir::{Block, Builder, Effect, Effects, Inst, IntOp, LANES, List, Op, Order, Ty, Value, Yields};
use forms::{Form, Place};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

/// The part of a loop that runs in lanes, ready to be written.
pub struct WideLoop {
    before: Vec<Inst>,
    initial: List,
    pub body: Block,
    /// How to combine the lanes of each carry and each sum, unless it has none.
    combine: Vec<Option<Op>>,
}

impl WideLoop {
    /// Writes that many groups of iterations, and gives the original loop's carries and sums so far.
    pub fn write(self, b: &mut Builder, groups: Value) -> List {
        b.current().insts.extend(self.before);
        let carries = self.body.results.clone();
        b.reopen(self.body);
        let last = b.close_for(groups, &self.initial, Order::Any, Yields { carries, ..Yields::default() }).carries;
        let combined = |(lanes, combine)| match combine {
            None => lanes,
            Some(Op::SumLanes) => b.op(Op::SumLanes, &[lanes]),
            Some(op) => {
                let lanes: List = (0..LANES).map(|lane| b.op(Op::Lane(lane), &[lanes])).collect();
                lanes.into_iter().reduce(|all, lane| b.op(op.clone(), &[all, lane])).expect("there are lanes")
            }
        };
        last.into_iter().zip(self.combine).map(combined).collect()
    }
}

/// The wide form of a counted loop that builds no arrays, if its iterations can run side by side.
pub fn widen(b: &mut Builder, the_loop: &Inst, order: Order) -> Option<WideLoop> {
    let extremes: Vec<_> = the_loop.carries().map(|carry| extreme(the_loop, carry)).collect::<Option<_>>()?;
    let outside = b.open_blocks().len();
    b.span = the_loop.span;
    b.open();
    let mut widener = Widener {
        varying: varying::find(the_loop),
        index: the_loop.blocks[0].params[0],
        forms: FxHashMap::default(),
        splats: FxHashMap::default(),
        before: Place { block: outside, loops: 0 },
        loops: 0,
        mask: None,
        of_reals: FxHashSet::default(),
        memory: memory::Accesses::default(),
        b,
    };
    let wide = widener.outer_loop(the_loop, order, extremes);
    while b.open_blocks().len() > outside {
        b.close(&[]);
    }
    wide
}

/// The operation of a carry that only keeps a running minimum or maximum, for which any order gives the same.
fn extreme(the_loop: &Inst, carry: crate::ir::Carry) -> Option<Op> {
    let body = &the_loop.blocks[0];
    let step = body.insts.iter().find(|inst| matches!(inst.op, Op::Min | Op::Max) && inst.result() == carry.next)?;
    let mut uses = 0;
    body.visit_uses(&mut |value| uses += usize::from(value == carry.param || value == carry.next));
    (step.args.contains(&carry.param) && uses == 2).then(|| step.op.clone())
}

struct Widener<'a> {
    b: &'a mut Builder,
    index: Value,
    /// The values that may differ between iterations.
    varying: FxHashSet<Value>,
    /// Each value of the body, and where it is defined. Any other is the same in all lanes.
    forms: FxHashMap<Value, (Form, Place)>,
    splats: FxHashMap<Value, Value>,
    /// The place just before the loop.
    before: Place,
    /// The inner loops around this point.
    loops: usize,
    mask: Option<control::Mask>,
    /// Conditions that come from comparing reals, and so have proved nothing about an index.
    of_reals: FxHashSet<Value>,
    memory: memory::Accesses,
}

impl Widener<'_> {
    fn outer_loop(&mut self, the_loop: &Inst, order: Order, extremes: Vec<Op>) -> Option<WideLoop> {
        let sequential = order == Order::Sequential;
        let zero = self.b.blank(if sequential { Ty::REAL } else { Ty::REALS });
        let mut initial: List = the_loop.carries().map(|carry| self.vector(carry.initial)).collect();
        initial.extend(the_loop.sums().map(|_| zero));

        let (group, carried) = self.b.open_for(&initial);
        let lanes = self.b.int(LANES as i64);
        let first = self.b.int_op(IntOp::Mul, group, lanes);
        self.define(self.index, Form::Strided(first, 1));
        the_loop.carries().zip(&carried).for_each(|(carry, &lanes)| self.define(carry.param, Form::Vector(lanes)));
        self.insts(&the_loop.blocks[0])?;
        self.memory.are_independent().then_some(())?;

        let mut next: List = the_loop.carries().map(|carry| self.vector(carry.next)).collect();
        for ((term, _), &total) in the_loop.sums().zip(&carried[next.len()..]) {
            let terms = if sequential { self.each(term)?.to_vec() } else { vec![self.vector(term)] };
            next.push(terms.into_iter().fold(total, |total, term| self.b.op(Op::Add, &[total, term])));
        }
        let body = self.b.close(&next);
        let sums = the_loop.sums().map(|_| (!sequential).then_some(Op::SumLanes));
        let combine = extremes.into_iter().map(Some).chain(sums).collect();
        Some(WideLoop { before: self.b.close(&[]).insts, initial, body, combine })
    }

    fn insts(&mut self, block: &Block) -> Option<()> {
        for inst in &block.insts {
            self.b.span = inst.span;
            self.inst(inst)?;
        }
        Some(())
    }

    fn inst(&mut self, inst: &Inst) -> Option<()> {
        use Op::*;
        let forms: Vec<_> = inst.args.iter().map(|&arg| self.form(arg)).collect();
        let uniform = forms.iter().all(|form| matches!(form, Form::Uniform(_)));
        let form = match (&inst.op, &forms[..]) {
            (If, _) => return self.branch(inst),
            (For(_) | While, _) => return self.inner_loop(inst),
            (Alloc | NewShadow | Own | Fork | Rejoin | Collect | Load | Store | Accumulate, _) => {
                return self.memory(inst);
            }
            (Call(_) | Extend | PackShadow | Kernel(_), _) => return None,
            _ if uniform => {
                self.uniform(inst);
                return Some(());
            }
            (Index, _) => return self.memory(inst),
            (_, [Form::Interleaved(_), ..]) => return self.memory(inst),
            (Set | Take | Push | Array | Pack, _) => return None,

            (Int(op), &[a, b]) if let Some(form) = self.strided(*op, a, b) => form,
            (Bound, &[Form::Strided(first, stride), Form::Uniform(length)]) if self.mask.is_none() => {
                // Both ends are checked, and each check is kept alive by the next.
                let span = stride.checked_mul(LANES as i64 - 1)?;
                let first = self.b.op(Bound, &[first, length]);
                let last = self.b.offset(first, span);
                let last = self.b.op(Bound, &[last, length]);
                Form::Strided(self.b.offset(last, -span), stride)
            }
            (SameLength, [Form::Uniform(_), _] | [_, Form::Uniform(_)]) if self.mask.is_none() => {
                let k = usize::from(!matches!(forms[0], Form::Uniform(_)));
                let (known, others) = (self.lane(inst.args[k], 0)?, self.each(inst.args[1 - k])?);
                let agree = |known, other| self.b.op(SameLength, &if k == 0 { [known, other] } else { [other, known] });
                Form::Uniform(others.into_iter().fold(known, agree))
            }
            (ToReal, &[Form::Strided(first, _)]) if inst.args[0] == self.index => {
                let first = self.b.op(ToReal, &[first]);
                let args = [self.b.op(Splat, &[first]), self.lane_numbers()];
                Form::Vector(self.b.op(Add, &args))
            }
            (Indexed(_), &[_, Form::Uniform(order)]) => {
                let reals = self.vector(inst.args[0]);
                Form::Vector(self.b.op(inst.op.clone(), &[reals, order]))
            }
            _ if self.works_on_vectors(inst, &forms) => {
                let args: List = inst.args.iter().map(|&arg| self.vector(arg)).collect();
                let only_reals = |&arg: &Value| self.b.ty(arg) == Ty::REAL || self.proves_nothing(arg);
                if self.b.ty(inst.result()) == Ty::BOOL && inst.args.iter().all(only_reals) {
                    self.of_reals.insert(inst.result());
                }
                Form::Vector(self.b.op(inst.op.clone(), &args))
            }
            _ => {
                return self
                    .lane_by_lane(inst, |this, lane| inst.args.iter().map(|&arg| this.lane(arg, lane)).collect());
            }
        };
        self.define(inst.result(), form);
        Some(())
    }

    fn works_on_vectors(&self, inst: &Inst, forms: &[Form]) -> bool {
        let all = |types: &[Ty]| inst.args.iter().all(|&arg| types.contains(&self.b.ty(arg)));
        match inst.op {
            Op::And | Op::Or | Op::Not => forms.iter().any(|form| matches!(form, Form::Vector(_))),
            Op::Select => all(&[Ty::REAL, Ty::BOOL]),
            Op::ToInt => false,
            _ => all(&[Ty::REAL]),
        }
    }

    fn strided(&mut self, op: IntOp, a: Form, b: Form) -> Option<Form> {
        let [(a, a_stride), (b, b_stride)] = [a, b].map(|form| match form {
            Form::Uniform(value) => (Some(value), 0),
            Form::Strided(first, stride) => (Some(first), stride),
            _ => (None, 0),
        });
        let (a, b) = (a?, b?);
        let stride = match op {
            IntOp::Add => a_stride.checked_add(b_stride),
            IntOp::Sub => a_stride.checked_sub(b_stride),
            IntOp::Mul if b_stride == 0 => a_stride.checked_mul(self.b.values.as_int(b)?),
            IntOp::Mul if a_stride == 0 => b_stride.checked_mul(self.b.values.as_int(a)?),
            _ => None,
        }?;
        let first = self.b.int_op(op, a, b);
        Some(if stride == 0 { Form::Uniform(first) } else { Form::Strided(first, stride) })
    }

    /// Writes an instruction once for all lanes.
    fn uniform(&mut self, inst: &Inst) {
        let args: List = inst.args.iter().map(|&arg| self.lane(arg, 0).expect("it is uniform")).collect();
        let results = self.b.inst(inst.op.clone(), &args, Vec::new(), &self.b.values.types(&inst.results));
        inst.results.iter().zip(results).for_each(|(&result, value)| self.define(result, Form::Uniform(value)));
        self.memory.note_view(inst);
    }

    /// Writes an instruction once per lane. Under a mask, it runs where it could do harm only if its lane is on.
    fn lane_by_lane(&mut self, inst: &Inst, mut args: impl FnMut(&mut Self, usize) -> Option<List>) -> Option<()> {
        let harmless = Effects::default().of_op(&inst.op) == Effect::Total || inst.op == Op::Hold;
        let types = self.b.values.types(&inst.results);
        let mut lanes = List::new();
        for lane in 0..LANES {
            let args = args(self, lane)?;
            let run = |b: &mut Builder| b.inst(inst.op.clone(), &args, Vec::new(), &types);
            lanes.extend(match self.lane_is_on(lane).filter(|_| !harmless) {
                Some(on) => {
                    self.b.branch(on, |b, on| if on { run(b) } else { types.iter().map(|&ty| b.blank(ty)).collect() })
                }
                None => run(self.b),
            });
        }
        if let Some(&result) = inst.results.first() {
            let form = match types[0] {
                Ty::REAL => Form::Vector(self.b.op(Op::Join, &lanes)),
                _ => Form::Each(lanes[..].try_into().ok()?),
            };
            self.define(result, form);
            self.memory.note_view(inst);
        }
        Some(())
    }

    /// The reals 0, 1, 2 and so on, one per lane.
    fn lane_numbers(&mut self) -> Value {
        let numbers: List = (0..LANES).map(|lane| self.b.real(lane as f64)).collect();
        self.at(self.before, |b| smallvec![b.op(Op::Join, &numbers)])[0]
    }
}
