//! How many cycles a loop will take, roughly, from the lengths that are known before it starts.

use crate::ir::{Block, Builder, Compare, FuncId, Inst, IntOp, Op, Program, Ty, Value, Values};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

/// The iterations assumed where nothing tells. Too few only forgoes threads, and too many would slow a small call.
const UNKNOWN_COUNT: f64 = 8.0;
/// The calls assumed of a recursive function.
const UNKNOWN_CALLS: f64 = 32.0;
/// An operation in a loop that fills the lanes, and in one that only multiplies and adds, which kernels take.
const OPERATION: f64 = 0.25;
const KERNEL_OPERATION: f64 = 0.04;

/// The cycles of one run of a block.
#[derive(Default)]
pub struct Work {
    fixed: f64,
    /// The count of each inner loop, if it has one, and the work of its body.
    loops: Vec<(Option<Value>, Work)>,
}

/// What is known of the functions that loops call.
#[derive(Default)]
pub struct Calls(FxHashMap<FuncId, Callee>);

#[derive(Clone, Copy, Default)]
struct Callee {
    work: f64,
    touches: Touches,
    calls_host: bool,
}

/// The cells that some code may add to, besides those of a derivative that it holds whole.
#[derive(Clone, Copy, Default)]
pub struct Touches {
    pub cells: bool,
    pub fields: bool,
}

impl Calls {
    pub fn study_callees(&mut self, program: &Program, id: FuncId) {
        for (group, recurs) in program.call_groups_where(&[id], |func| !self.0.contains_key(&func)) {
            let mut all = Callee::default();
            for func in group.iter().map(|&func| &program.funcs[func]) {
                all.work += self.work(&func.body).typical(&func.values) * if recurs { UNKNOWN_CALLS } else { 1.0 };
                all.calls_host |= self.calls_host(&func.body);
                all.touches = if func.sealed { all.touches } else { self.touches(&func.body, all.touches) };
            }
            self.0.extend(group.into_iter().map(|func| (func, all)));
        }
    }

    fn callee(&self, inst: &Inst) -> Callee {
        inst.op.callees().next().and_then(|func| self.0.get(&func).copied()).unwrap_or_default()
    }

    /// Whether a block, or a derivative of it, may call a function of the host's.
    pub fn calls_host(&self, block: &Block) -> bool {
        let does = |func| self.0.get(&func).is_some_and(|callee| callee.calls_host);
        block.any(&mut |inst| matches!(inst.op, Op::Host(_)) || inst.op.callees().any(does))
    }

    pub fn touches(&self, block: &Block, mut found: Touches) -> Touches {
        block.visit(&mut |inst| {
            let called = self.callee(inst).touches;
            found.cells |= called.cells || matches!(inst.op, Op::Accumulate | Op::Rejoin | Op::Collect);
            found.fields |= called.fields || matches!(inst.op, Op::FieldCell(_));
        });
        found
    }

    pub fn work(&self, block: &Block) -> Work {
        let mut work = Work::default();
        self.add(block, &mut work);
        work
    }

    fn add(&self, block: &Block, work: &mut Work) {
        use Op::*;
        let is_linear = |inst: &Inst| {
            matches!(inst.op, Int(_) | Index | Load | Accumulate | Hold | Mul | Scale | MulAdd | ScaleAdd | Add)
        };
        let operation = if block.insts.iter().all(is_linear) { KERNEL_OPERATION } else { OPERATION };
        work.fixed += operation;
        for inst in &block.insts {
            work.fixed += match inst.op {
                For(_) | While => {
                    work.loops.push(((inst.op != While).then(|| inst.count()), self.work(inst.body())));
                    4.0
                }
                If => {
                    inst.blocks.iter().for_each(|side| self.add(side, work));
                    1.0
                }
                Div | Sqrt => 2.0,
                Alloc | NewShadow | Pack | Own | Uniform | Normal => 16.0,
                _ if inst.op.is_special() => 6.0,
                _ => operation + self.callee(inst).work,
            };
        }
    }
}

impl Work {
    pub fn typical(&self, values: &Values) -> f64 {
        let count =
            |count: &Option<Value>| count.and_then(|count| values.as_int(count)).map_or(UNKNOWN_COUNT, |n| n as f64);
        self.fixed + self.loops.iter().map(|(times, body)| count(times) * body.typical(values)).sum::<f64>()
    }

    /// Writes the work of a whole loop, of whose body this is the work.
    pub fn write(mut self, b: &mut Builder, the_loop: &Inst) -> Value {
        // A loop that is long enough to matter has left the cache.
        self.fixed = self.fixed.max(1.0);
        let mut sources = FxHashMap::default();
        the_loop.visit(&mut |inst| {
            let params = inst.blocks.iter().flat_map(|block| &block.params);
            sources.extend(params.chain(&inst.results).map(|&value| (value, inst)));
        });
        Probe { b, sources, likely: FxHashMap::default() }.work(Some(the_loop.count()), &self)
    }
}

/// Works out before a loop the counts inside it, taking the first row of an array for all of them.
struct Probe<'a> {
    b: &'a mut Builder,
    sources: FxHashMap<Value, &'a Inst>,
    likely: FxHashMap<Value, Option<Value>>,
}

impl Probe<'_> {
    fn work(&mut self, count: Option<Value>, body: &Work) -> Value {
        let mut cycles = self.b.real(body.fixed);
        for (count, inner) in &body.loops {
            let inner = self.work(*count, inner);
            cycles = self.b.op(Op::Add, &[cycles, inner]);
        }
        let count = match count.and_then(|count| self.likely(count)) {
            Some(count) => self.b.op(Op::ToReal, &[count]),
            None => self.b.real(UNKNOWN_COUNT),
        };
        self.b.op(Op::Mul, &[count, cycles])
    }

    fn likely(&mut self, value: Value) -> Option<Value> {
        let Some(&inst) = self.sources.get(&value) else { return Some(value) };
        if let Some(&known) = self.likely.get(&value) {
            return known;
        }
        let found = self.follow(value, inst);
        self.likely.insert(value, found);
        found
    }

    fn follow(&mut self, value: Value, inst: &Inst) -> Option<Value> {
        if let Some(carry) = inst.carries().find(|carry| carry.param == value || carry.last == value) {
            return self.likely(carry.initial);
        }
        Some(match (&inst.op, &inst.args[..]) {
            (Op::For(_), &[count, ..]) if value == inst.index() => {
                let (count, two) = (self.likely(count)?, self.b.int(2));
                self.b.int_op(IntOp::Div, count, two)
            }
            (Op::If, _) => {
                self.likely(inst.blocks.first()?.results[inst.results.iter().position(|&result| result == value)?])?
            }
            (Op::SameLength, &[one, other]) => self.likely(one).or_else(|| self.likely(other))?,
            (Op::Bound | Op::Guard(_), &[passed, ..]) => self.likely(passed)?,
            (&(Op::Int(op) | Op::Checked(op)), &[left, right]) if !matches!(op, IntOp::Div | IntOp::Rem) => {
                let (left, right) = (self.likely(left)?, self.likely(right)?);
                self.b.int_op(op, left, right)
            }
            (Op::Len, &[array]) => {
                let array = self.likely(array)?;
                self.b.op(Op::Len, &[array])
            }
            (Op::Index, &[array, _]) if self.b.ty(value).is_array() || self.b.ty(value) == Ty::INT => {
                let (array, zero, ty) = (self.likely(array)?, self.b.int(0), self.b.ty(value));
                let length = self.b.op(Op::Len, &[array]);
                let any = self.b.compare(Compare::Lt, zero, length);
                self.b.branch(any, |b, any| smallvec![if any { b.op(Op::Index, &[array, zero]) } else { b.blank(ty) }])
                    [0]
            }
            _ => return None,
        })
    }
}
