//! Outer-loop and whole-function vectorization: rewrites the body of a loop to run one iteration per lane.
//!
//! ```text
//! |i| { yield if x[i] < c { exp(x[i]) } else { c } }   =>   |i| { v = x[i..][..8]; yield select v < splat c, exp(v), splat c }
//! ```
//!
//! The loop need not be innermost. Inner loops whose counts are the same in all lanes stay loops, branches that differ
//! become masks, and an array or box that each iteration makes for itself is interleaved with those of the other lanes.
//! Calls go to versions of their functions for lanes. Each lane does the arithmetic of its iteration in the same order,
//! so no bits change.

mod boxes;
mod callees;
mod calls;
mod control;
mod descent;
mod divergence;
mod forms;
mod groups;
mod matrices;
mod memory;
mod neighbours;
mod recurrence;
mod refusal;
mod rows;
mod skip;

pub use callees::Callees;
pub use groups::{VectorLoop, last_group, padded, vectorize};
pub use refusal::{Attempt, Obstacle, Refusal};

use crate::analysis::Accesses;
use crate::ir::{Block, BoxId, Builder, Effect, Effects, FuncId, Inst, IntOp, LANES, List, Op, Renaming, Ty, Value};
use divergence::Divergence;
use forms::{Form, Place};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

/// What the body of a loop shares with the functions that it calls.
#[derive(Default)]
struct Trial {
    divergence: Divergence,
    /// Whether a write may fork a shadow.
    forks: bool,
    versions: FxHashMap<calls::Version, FuncId>,
    boxes: FxHashMap<BoxId, BoxId>,
}

/// Writes the body of a loop, or of a function that it calls.
struct Vectorizer<'a> {
    b: &'a mut Builder,
    callees: &'a mut Callees,
    trial: &'a mut Trial,
    /// The loop's index, which a function does not see.
    index: Value,
    /// In a function, the arrays that it did not make. Interleaving one at each call could cost more than the call.
    borrowed: FxHashSet<Value>,
    /// If a write may fork a shadow, the arrays of the body whose reals other holders may share. A copy would hide them.
    aliases: FxHashSet<Value>,
    /// The values that may differ between iterations.
    varying: FxHashSet<Value>,
    /// Each value of the body, and where it is defined. Any other is the same in all lanes.
    forms: FxHashMap<Value, (Form, Place)>,
    splats: FxHashMap<Value, Value>,
    descends: bool,
    /// The place just before the loop.
    before: Place,
    /// The start of a group, where assumptions about it are tested, if any may be made.
    head: Option<Place>,
    assumptions: Vec<Value>,
    /// The comparisons that cost less lane by lane than the scalar iterations that an assumption would bring.
    masked: FxHashSet<Value>,
    /// The inner loops around this point.
    loops: usize,
    mask: Option<control::Mask>,
    /// In a group that is not full, the lanes that are not copies of others. A copy may do all that its original does,
    /// but add to shared memory or store a reference there.
    originals: Option<Value>,
    /// Conditions that come from comparing reals, and so have proved nothing about an index.
    of_reals: FxHashSet<Value>,
    /// What the iterations do to the memory that they share, as far as they have been written.
    shared: Accesses,
    /// The arrays in which each iteration is assumed to have a row to itself, and the slices of those rows.
    windowed: FxHashSet<Value>,
    /// Arrays that the body makes, and that are the same in all lanes.
    private: FxHashSet<Value>,
    /// Whether anything is read that the loop may also write.
    loads: bool,

    shifted_indices: Renaming,
    rows: rows::Rows,
    neighbours: neighbours::Neighbours,
}

impl<'a> Vectorizer<'a> {
    /// For a loop or for the region of a function, to be written from this open block on.
    fn new(b: &'a mut Builder, callees: &'a mut Callees, trial: &'a mut Trial, region: &Inst, block: usize) -> Self {
        let (func, body) = (region.op.callees().next(), region.body());
        let mut borrowed = FxHashSet::default();
        if func.is_some() {
            borrowed.extend(body.params.iter().copied());
            body.visit(&mut |inst| {
                borrowed.extend(inst.results.iter().filter(|_| !matches!(inst.op, Op::Alloc | Op::Array)))
            });
        }
        let mut aliases = FxHashSet::default();
        body.visit(&mut |inst| {
            let is_new = matches!(inst.op, Op::Alloc | Op::Array) && b.ty(inst.result()) == Ty::REAL_ARRAY;
            let defined = inst.results.iter().chain(inst.blocks.iter().flat_map(|block| &block.params));
            aliases.extend(defined.filter(|&&value| trial.forks && !is_new && b.ty(value).is_array()));
        });
        Vectorizer {
            aliases,
            varying: trial.divergence.varying.of(func).cloned().unwrap_or_default(),
            index: if func.is_some() { b.values.fresh(Ty::INT) } else { region.index() },
            borrowed,
            descends: false,
            forms: FxHashMap::default(),
            splats: FxHashMap::default(),
            before: Place { block, loops: 0 },
            head: None,
            assumptions: Vec::new(),
            masked: groups::choices_of_reals(&b.values, body),
            loops: 0,
            mask: None,
            originals: None,
            of_reals: FxHashSet::default(),
            shared: Accesses::with_views(region),
            windowed: FxHashSet::default(),
            private: FxHashSet::default(),
            loads: region.any(&mut |inst| inst.op == Op::Load),

            shifted_indices: region.shifted_indices(),
            rows: rows::Rows::find(region),
            neighbours: neighbours::Neighbours::find(&b.values, region),
            b,
            callees,
            trial,
        }
    }

    /// Runs `write` in a new block, which it closes if it succeeds.
    fn attempt<T>(
        b: &mut Builder,
        callees: &mut Callees,
        the_loop: &Inst,
        write: impl FnOnce(&mut Vectorizer) -> Attempt<T>,
    ) -> Attempt<T> {
        let divergence = Divergence::find(&b.values, the_loop, callees);
        let called = divergence.varying.entered.iter().map(|func| &callees.sources[func].region);
        let forks = called.chain([the_loop]).any(|region| region.any(&mut |inst| inst.op == Op::Fork));
        let mut trial = Trial { divergence, forks, ..Trial::default() };
        callees.budget -= trial.divergence.called_size;
        let outside = b.open_blocks().len();
        b.span = the_loop.span;
        b.open();
        let written = write(&mut Vectorizer::new(b, callees, &mut trial, the_loop, outside));
        while b.open_blocks().len() > outside {
            b.close(&[]);
        }
        written
    }

    fn insts(&mut self, block: &Block) -> Attempt<()> {
        block.insts.iter().try_for_each(|inst| self.inst(inst))
    }

    fn inst(&mut self, inst: &Inst) -> Attempt<()> {
        self.note_rows(inst);
        self.operation(inst).map_err(|refusal| refusal.obstacle.at(refusal.span.unwrap_or(inst.span)))?;
        self.scatter_rows();
        Ok(())
    }

    fn operation(&mut self, inst: &Inst) -> Attempt<()> {
        use Op::*;
        self.b.span = inst.span;
        let forms: Vec<_> = inst.args.iter().map(|&arg| self.form(arg)).collect();
        let uniform = forms.iter().all(|form| matches!(form, Form::Uniform(_)));
        let form = match (&inst.op, &forms[..]) {
            (If, _) => return self.branch(inst),
            (For(_) | While, _) => return self.inner_loop(inst),
            (Put, _) => return self.put(inst),
            (Track, _) => return self.track(inst.subject()),
            (Alloc | NewShadow | Own | Fork | Rejoin | Extend | Collect | Load | Store | Accumulate, _) => {
                return self.memory(inst);
            }
            (&Call(func), _) => return self.call(func, inst),
            (&Kernel(crate::ir::Kernel::Matrix { product, absorbing, .. }), _) => {
                return self.matrix_kernel(inst, product, absorbing);
            }
            (Parallel(_) | Checkpoint(_) | Derive(_) | Ruled(_) | Kernel(_) | Host(_), _) => {
                return Err(Obstacle::OpaqueCall.into());
            }
            (Pack | PackShadow, _) if self.is_packed(inst.result()) => return self.pack(inst),
            (Array | Set | Push, _) if self.is_packed(inst.result()) => return self.memory(inst),
            (Field(_) | FieldCell(_) | IsNull, &[Form::Interleaved(packed)]) => self.unpack(inst, packed),
            (StopGradient, &[form]) => form,
            _ if uniform => {
                self.uniform(inst);
                return Ok(());
            }
            (Screen, _) if inst.is_watch() => self.watch(inst)?,
            (Index | Array | Set | Take | Push, _) => return self.memory(inst),
            (_, [Form::Interleaved(_), ..]) => return self.memory(inst),
            (Pack, _) => return Err(Obstacle::UnevenBox.into()),

            (Len, _) if let Some(form) = self.assume_same_length(inst.subject()) => form,
            (&Compare(compare), _) if let Some(form) = self.assume_inside(compare, inst) => form,
            (Int(op), &[a, b]) if let Some(form) = self.strided(*op, a, b) => form,
            (Bound, &[Form::Strided(first, stride), Form::Uniform(length)])
                if self.mask.is_none()
                    && let Some(span) = stride.checked_mul(LANES as i64 - 1) =>
            {
                // Both ends are checked, and each check is kept alive by the next.
                let first = self.b.op(Bound, &[first, length]);
                let last = self.b.offset(first, span);
                let last = self.b.op(Bound, &[last, length]);
                Form::Strided(self.b.offset(last, -span), stride)
            }
            (SameLength, [Form::Uniform(_), _] | [_, Form::Uniform(_)]) if self.mask.is_none() => {
                let k = usize::from(!matches!(forms[0], Form::Uniform(_)));
                let (known, others) = (self.lane(inst.args[k], 0), self.each(inst.args[1 - k])?);
                let agree = |known, other| self.b.op(SameLength, &if k == 0 { [known, other] } else { [other, known] });
                Form::Uniform(others.into_iter().fold(known, agree))
            }
            (Guard(_), &[Form::Uniform(mut passed), ..]) if self.mask.is_none() => {
                for lane in 0..LANES {
                    let rest = inst.args[1..].iter().map(|&arg| self.lane(arg, lane));
                    let args: List = std::iter::once(passed).chain(rest).collect();
                    passed = self.b.op(inst.op.clone(), &args);
                }
                Form::Uniform(passed)
            }
            (ToReal, &[Form::Strided(first, 1)]) if inst.subject() == self.index => {
                let first = self.b.op(ToReal, &[first]);
                let args = [self.b.op(Splat, &[first]), self.constants(|lane| lane)];
                Form::Vector(self.b.op(Add, &args))
            }
            (Normal, _) => {
                let ints: Vec<_> = inst.args.iter().map(|&int| self.each(int)).collect::<Attempt<_>>()?;
                Form::Vector(self.b.typed(Kernel(crate::ir::Kernel::Normals), ints.as_flattened(), Ty::REAL_LANES))
            }
            (Unary(_) | Binary(_), _) if self.mask.is_some() => {
                let args: List = inst.args.iter().map(|&arg| self.argument(arg)).collect();
                Form::Vector(self.b.op(inst.op.clone(), &args))
            }
            (Indexed(_), &[_, Form::Uniform(order)]) => {
                let reals = self.argument(inst.subject());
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
            _ => return self.scattered(inst),
        };
        self.define(inst.result(), form);
        Ok(())
    }

    /// The lanes that are off get an argument that no special function takes its slow path for.
    fn argument(&mut self, real: Value) -> Value {
        match self.form(real) {
            Form::Uniform(_) => self.vector(real),
            _ => self.where_on(real, |b| b.values.constant(Ty::REAL_LANES, 0.5f64.to_bits())),
        }
    }

    /// One test serves all the lanes that are on.
    fn watch(&mut self, inst: &Inst) -> Attempt<Form> {
        let [value, tied] = inst.operands();
        let tied = self.vector(tied);
        let tied = self.mask.map_or(tied, |mask| self.b.op(Op::And, &[mask.lanes, tied]));
        if self.b.ty(value) == Ty::REAL {
            let reals = self.vector(value);
            return Ok(Form::Vector(self.b.op(Op::Screen, &[reals, tied])));
        }
        let mut ints = self.each(value)?;
        ints[0] = self.b.op(Op::Screen, &[ints[0], tied]);
        Ok(Form::Each(ints))
    }

    fn works_on_vectors(&self, inst: &Inst, forms: &[Form]) -> bool {
        let all = |types: &[Ty]| inst.args.iter().all(|&arg| types.contains(&self.b.ty(arg)));
        match inst.op {
            Op::And | Op::Or | Op::Not => forms.iter().any(|form| matches!(form, Form::Vector(_))),
            Op::Select => all(&[Ty::REAL, Ty::BOOL]),
            Op::ToInt | Op::Bits => false,
            _ => all(&[Ty::REAL]),
        }
    }

    fn strided(&mut self, op: IntOp, a: Form, b: Form) -> Option<Form> {
        if let (IntOp::Add, Form::Pairs(firsts), Form::Uniform(shift))
        | (IntOp::Add, Form::Uniform(shift), Form::Pairs(firsts)) = (op, a, b)
        {
            return Some(Form::Pairs(firsts.map(|first| self.b.int_op(op, first, shift))));
        }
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
        let args: List = inst.args.iter().map(|&arg| self.lane(arg, 0)).collect();
        // What follows from an assumption must be known here, for the branches that it decides.
        if let Some(known) = self.fold_logic(&inst.op, &args) {
            return self.define(inst.result(), Form::Uniform(known));
        }
        let results = self.b.inst(inst.op.clone(), &args, Vec::new(), &self.b.values.types(&inst.results));
        inst.results.iter().zip(results).for_each(|(&result, value)| self.define(result, Form::Uniform(value)));
    }

    fn fold_logic(&mut self, op: &Op, args: &[Value]) -> Option<Value> {
        let known = |k: usize| self.b.values.as_int(args[k]).map(|bit| bit != 0);
        match op {
            Op::Not => known(0).map(|bit| self.b.bool(!bit)),
            Op::And | Op::Or => (0..2).find_map(|k| Some(args[if known(k)? == (*op == Op::And) { 1 - k } else { k }])),
            _ => None,
        }
    }

    /// Writes an instruction once per lane. Under a mask, it runs where it could do harm only if its lane is on.
    fn lane_by_lane(&mut self, inst: &Inst, mut args: impl FnMut(&mut Self, usize) -> List) {
        let harmless = Effects::default().of_op(&inst.op) == Effect::Total;
        let types = self.b.values.types(&inst.results);
        let mut lanes = List::new();
        for lane in 0..LANES {
            let args = args(self, lane);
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
                _ => Form::Each(std::array::from_fn(|lane| lanes[lane])),
            };
            self.define(result, form);
        }
    }

    /// One constant per lane.
    fn constants(&mut self, constant: impl Fn(usize) -> usize) -> Value {
        let numbers: List = (0..LANES).map(|lane| self.b.real(constant(lane) as f64)).collect();
        self.at(self.before, |b| smallvec![b.op(Op::Join, &numbers)])[0]
    }
}
