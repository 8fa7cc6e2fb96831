//! Reverse mode in the style of CHAD: a function becomes a primal block, which also gives residuals, and a transposed
//! block, which is linear from the cotangents of the results to those of the parameters.
//!
//! Cotangents of reals are values. Cotangents of arrays and boxes accumulate in place, in *shadows* that the primal
//! block passes along with the references (`primal`), so a read transposes in O(1) wherever the array came from.
//! `transpose` writes the linear code as if every primal value were still at hand, and `residuals` then stores or
//! recomputes those that are not. Where a cotangent is known in advance, `joint` runs both blocks together and stores
//! nothing.

mod boundary;
mod inner;
mod joint;
mod primal;
mod rereading;
mod residuals;
mod rewind;
mod transpose;
mod underflow;

use super::activity::{Activity, Request};
use super::companions::Companions;
use super::{Expander, picked, slopes};
use crate::analysis::{Writes, Written, transient_versions};
use crate::error::Outcome;
use crate::ir::{Block, Builder, Derivative, Effects, Func, FuncId, List, Mask, Mode, Op, Program, Ty, Value, shape};
use crate::source::Span;
use cranelift_entity::EntitySet;
use rewind::{History, Rewound};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::sync::Arc;

/// `(parameters..., a shadow per wrt on the heap..., seeds...) -> (results..., a cotangent per real wrt...)`
pub fn sweep(expander: &mut Expander, derivative: &Derivative, span: Span) -> Outcome<FuncId> {
    let Mode::Reverse { seeded } = &derivative.mode else { unreachable!("only reverse mode has sweeps") };
    let mut funcs = expander.fix_rounding(derivative.func)?;
    expander.watch(derivative);
    expander.reversed.push(derivative.func);
    let program = &mut *expander.program;
    let source = &program.funcs[derivative.func];
    let (param_types, result_types) = (source.param_types(), source.result_types());
    let mut func = derivative.func;
    if !expander.passes.joins_sweeps() {
        // Only callees are split, so make this function one.
        let mut b = Builder::new(span).trusted();
        let params = b.params(&param_types);
        let results = b.inst(Op::Call(func), &params, Vec::new(), &result_types);
        func = program.funcs.push(b.finish(program.funcs[func].name.clone(), &results));
        funcs.push(func);
    }
    let groups = program.call_groups(&[func]);
    let mut reverse = Reverse {
        root: func,
        writes: Writes::new(program, &funcs),
        effects: Effects::new(program, &[func]),
        recursive: groups.into_iter().filter(|(_, recurs)| *recurs).flat_map(|(group, _)| group).collect(),
        splits: FxHashMap::default(),
        joints: FxHashMap::default(),
        evidently_linear: true,
        expander,
    };
    let request = Request::new(func, derivative.wrt.clone(), seeded.clone());
    let joint = reverse.joint(request, false)?;
    track_inputs(reverse.expander.program, (func, joint), &derivative.wrt, &reverse.writes.written(func), span);
    for split in reverse.splits.into_values().filter(|_| reverse.evidently_linear) {
        expander.passes.verify_transposed(expander.program, split.transposed)?;
    }
    Ok(joint)
}

/// The inputs get their shadows from the caller, but this is where it is known which of them may be written.
fn track_inputs(program: &mut Program, (source, joint): (FuncId, FuncId), wrt: &[bool], written: &Written, span: Span) {
    let mut b = Builder::new(span).trusted();
    let [originals, params] = [source, joint].map(|func| picked(&program.funcs[func].body.params, wrt));
    for (_, param) in originals.zip(params).filter(|&(original, _)| written.possible.contains(original)) {
        b.effect(Op::Track, &[param]);
    }
    program.funcs[joint].body.insts.splice(0..0, b.close(&[]).insts);
}

/// The function that does what [`Mode::Reverse`] says.
pub fn expand(expander: &mut Expander, derivative: &Arc<Derivative>, seeded: &[bool], span: Span) -> Outcome<FuncId> {
    let joint = expander.sweep(derivative, span)?;
    let source = &expander.program.funcs[derivative.func];
    let (name, param_types, result_types) =
        (format!("{}.vjp", source.name), source.param_types(), source.result_types());

    let mut b = Builder::new(span).trusted();
    let params = b.params(&param_types);
    let seeds: List = picked(&result_types, seeded).map(|ty| b.param(ty)).collect();
    let (on_heap, reals): (List, List) = picked(&params, &derivative.wrt).partition(|&param| b.ty(param).is_heap());
    let shadows: List = on_heap.iter().map(|&param| boundary::fresh_shadow(expander, &mut b, param)).collect();
    let types = [&result_types[..], &b.values.types(&reals)].concat();
    let mut results = b.inst(Op::Call(joint), &[&params[..], &shadows, &seeds].concat(), Vec::new(), &types);
    let mut cotangents = results.drain(result_types.len()..).collect::<List>().into_iter();
    let mut shadows = shadows.into_iter();
    for param in picked(&params, &derivative.wrt) {
        results.push(match b.ty(param).is_heap() {
            true => boundary::collect(expander.program, &mut b, param, shadows.next().expect("one each")),
            false => b.op(Op::Screen, &[cotangents.next().expect("one each")]),
        });
    }
    let id = expander.program.reserve();
    expander.define(id, Func { sealed: true, ..b.finish(name, &results) })
}

/// More residuals than this go in a box. A caller takes on those of its callees, so they could double with each level.
const MOST_RESIDUALS: usize = 64;

/// A request, and whether it comes from inside one term of a sum.
type Key = (Request, bool);

/// What the functions of one derivative share.
struct Reverse<'a, 'b> {
    expander: &'a mut Expander<'b>,
    root: FuncId,
    writes: Writes,
    effects: Effects,
    recursive: FxHashSet<FuncId>,
    splits: FxHashMap<Key, Split>,
    joints: FxHashMap<Key, FuncId>,
    /// False once a transposed block holds an inner sweep or a solver, which the verifier cannot see to be linear.
    evidently_linear: bool,
}

#[derive(Clone)]
struct Split {
    /// `(parameters..., given shadows...) -> (results..., wanted shadows..., residuals...)`
    primal: FuncId,
    /// `(resupplied..., residuals..., rewound results..., cotangents of wanted reals...) ->
    /// (cotangents of given reals..., rewound parameters...)`
    transposed: FuncId,
    /// The primal block's arguments that the caller passes again, since it often has them for nothing.
    resupplied: Mask,
    residuals: Vec<Ty>,
    rewound: Vec<Rewound>,
}

/// Differentiates one function. The primal code keeps its values, so whatever is known of them stays true.
struct Sweep<'r, 'a, 'b> {
    reverse: &'r mut Reverse<'a, 'b>,
    b: Builder,
    activity: Activity,
    written: Written,
    history: History,
    /// Versions of an array that a loop updates in place, and that all have one shadow.
    unshared: EntitySet<Value>,
    /// Versions that only the next write sees, so that it need not ask whether they are shared.
    transient: EntitySet<Value>,
    shadows: FxHashMap<Value, Value>,
    /// The reads, additions and subtractions so far, of which an increment is made.
    updates: FxHashMap<Value, (Op, [Value; 2])>,
    /// The reals that are divided by, whose reciprocals the transposed code has anyway.
    divisors: EntitySet<Value>,
    /// What the primal code tells the transposed code about an instruction, by its first result.
    notes: FxHashMap<Value, Note>,
    /// The cotangents gathered so far in the block being transposed.
    cotangents: BTreeMap<Value, Value>,
    inside_term: bool,
    /// The serial loops around the code being transposed.
    recurrences: usize,
}

#[derive(Clone)]
enum Note {
    /// A push, and the index that it wrote.
    PushedAt(Value),
    /// A write of the old element plus or minus a term, which leaves the cell as it is.
    Added { term: Value, negated: bool },
    /// A call of a primal block.
    Called { request: Request, transposed: FuncId, args: List, rewound: Vec<Rewound> },
    /// A sum that stored nothing, and runs again when its cotangent is known.
    Replay,
    /// An instruction that already ran together with its transpose.
    Joint,
}

impl<'a, 'b> Reverse<'a, 'b> {
    /// Starts a function that takes the parameters of the requested one, then their shadows.
    fn begin(&mut self, request: &Request, inside_term: bool) -> (Sweep<'_, 'a, 'b>, String, Block) {
        let activity = Activity::new(self.expander.program, request, &mut self.expander.demands);
        let func = &self.expander.program.funcs[request.func];
        let is_root = request.func == self.root && !self.recursive.contains(&self.root);
        let (transient, history) = (transient_versions(func), History::new(func, &activity, is_root));
        let Func { name, values, body, .. } = func.clone();
        let mut sweep = Sweep {
            b: Builder::over(values, body.insts.first().map_or(Span::default(), |inst| inst.span)).trusted(),
            activity,
            written: self.writes.written(request.func),
            history,
            transient,
            unshared: EntitySet::new(),
            shadows: FxHashMap::default(),
            updates: FxHashMap::default(),
            divisors: EntitySet::new(),
            notes: FxHashMap::default(),
            cotangents: BTreeMap::new(),
            inside_term,
            recurrences: 0,
            reverse: self,
        };
        let shadows: List = sweep.on_heap(&body.params, &request.given).iter().map(|&p| sweep.declare(p)).collect();
        sweep.b.current().params = body.params.iter().copied().chain(shadows).collect();
        sweep.supply(&body.params);
        (sweep, name, body)
    }

    /// `(parameters..., given shadows..., wanted cotangents...) -> (results..., cotangents of given reals...)`
    fn joint(&mut self, request: Request, inside_term: bool) -> Outcome<FuncId> {
        let key = (request, inside_term);
        if let Some(&func) = self.joints.get(&key) {
            return Ok(func);
        }
        let id = self.expander.program.reserve();
        self.joints.insert(key.clone(), id);
        let (mut sweep, name, body) = self.begin(&key.0, inside_term);
        let seed = |result| (result, sweep.b.param(sweep.b.ty(result)));
        let mut seeds: Vec<_> = picked(&body.results, &key.0.wanted).map(seed).collect();
        seeds.iter_mut().for_each(|(_, seed)| *seed = sweep.flush_in_recursion(key.0.func, *seed));
        sweep.joint_insts(body.insts, &seeds)?;
        let mut results = body.results;
        results.extend(sweep.reals(&body.params, &key.0.given).iter().map(|&param| sweep.take_or_zero(param)));
        let func = sweep.b.finish(format!("{name}.joint"), &results);
        self.define(id, func)
    }

    fn define(&mut self, id: FuncId, mut func: Func) -> Outcome<FuncId> {
        slopes::expand_quotients(&mut func);
        self.expander.define(id, func)
    }

    fn split(&mut self, request: Request, inside_term: bool) -> Outcome<Split> {
        let key = (request, inside_term);
        if let Some(split) = self.splits.get(&key) {
            return Ok(split.clone());
        }
        let (request, program) = (&key.0, &mut *self.expander.program);
        let (primal, transposed) = (program.reserve(), program.reserve());
        // A recursive call needs the signatures before the residuals are known, so they go in a box.
        let tape = self.recursive.contains(&request.func).then(|| Ty::boxed(program.boxes.reserve()));
        let (mut sweep, name, body) = self.begin(request, inside_term);
        let params = sweep.b.current().params.clone();
        let resupplied = params.iter().map(|&p| tape.is_none() || sweep.can_hold(p) && sweep.b.ty(p) != Ty::REAL);
        let mut split = Split {
            primal,
            transposed,
            resupplied: resupplied.collect(),
            residuals: Vec::from_iter(tape),
            rewound: Vec::new(),
        };
        sweep.reverse.splits.insert(key.clone(), split.clone());

        body.insts.into_iter().try_for_each(|inst| sweep.mirror(inst))?;
        let mut results = body.results.clone();
        results.extend(sweep.on_heap(&body.results, &request.wanted).iter().map(|&result| sweep.companion(result)));
        let mut forward = sweep.b.close(&results);
        split.rewound = sweep.record_writes(&mut forward, |_| tape.is_none());
        sweep.reverse.evidently_linear &= split.rewound.is_empty();

        sweep.b.open();
        for found in &split.rewound {
            let last = sweep.b.param(sweep.b.ty(results[found.result]));
            sweep.history.at_hand.insert(results[found.result], last);
        }
        for result in sweep.reals(&body.results, &request.wanted) {
            let seed = sweep.b.param(Ty::REAL);
            let seed = sweep.flush_in_recursion(request.func, seed);
            sweep.give(result, seed);
        }
        sweep.transpose(&mut forward.insts)?;
        let mut gradients: List =
            sweep.reals(&body.params, &request.given).iter().map(|&p| sweep.take_or_zero(p)).collect();
        gradients.extend(split.rewound.iter().map(|found| sweep.restored(params[found.param])));
        let mut backward = sweep.b.close(&gradients);

        let plan =
            sweep.plan_residuals(&forward, &backward, &picked(&params, &split.resupplied).collect::<List>(), false);
        let boxes = &mut sweep.reverse.expander.program.boxes;
        let tape = tape.or_else(|| (plan.stored().len() > MOST_RESIDUALS).then(|| Ty::boxed(boxes.reserve())));
        let (mut stored, mut loaded) = (List::new(), List::new());
        loaded.extend(tape.map(|ty| sweep.b.values.fresh(ty)));
        plan.apply(&mut sweep.b, &mut backward, |b, value| {
            stored.push(value);
            if tape.is_some() {
                return b.typed(Op::Field(stored.len() - 1), &loaded, b.ty(value));
            }
            loaded.push(value);
            value
        });
        let mut b = sweep.b;
        if let Some(id) = tape.and_then(Ty::as_box) {
            // In the order that they were made. The last field is freed first, which then runs straight back through memory.
            stored.reverse();
            for inst in backward.insts.iter_mut().filter(|inst| inst.args == loaded) {
                if let Op::Field(position) = &mut inst.op {
                    *position = stored.len() - 1 - *position;
                }
            }
            self.expander.program.boxes.define(id, b.values.types(&stored));
            split.residuals = vec![Ty::boxed(id)];
            b.reopen(forward);
            results.push(b.typed(Op::Pack, &stored, Ty::boxed(id)));
            forward = b.close(&results);
        } else {
            let mut used = EntitySet::new();
            backward.visit_uses(&mut |value| _ = used.insert(value));
            split.resupplied.iter_mut().zip(&params).for_each(|(again, &param)| *again &= used.contains(param));
            split.residuals = b.values.types(&stored);
            forward.results.extend(stored);
        }
        let known: List = picked(&params, &split.resupplied).chain(loaded).collect();
        let linear = (0..known.len() + backward.params.len()).map(|k| k >= known.len() + split.rewound.len()).collect();
        backward.params.insert_many(0, known);

        let func =
            |suffix, body| Func { name: format!("{name}.{suffix}"), values: b.values.clone(), body, ..Func::default() };
        self.define(primal, func("primal", forward))?;
        self.define(transposed, Func { linear, ..func("transposed", backward) })?;
        self.splits.insert(key, split.clone());
        Ok(split)
    }
}

impl Sweep<'_, '_, '_> {
    fn on_heap(&self, values: &[Value], mask: &[bool]) -> List {
        picked(values, mask).filter(|&value| self.b.ty(value).is_heap()).collect()
    }

    fn reals(&self, values: &[Value], mask: &[bool]) -> List {
        picked(values, mask).filter(|&value| !self.b.ty(value).is_heap()).collect()
    }

    /// The arguments of a call, then the shadows that go with them.
    fn with_shadows(&mut self, args: &[Value], request: &Request) -> List {
        args.iter().copied().chain(self.on_heap(args, &request.given).iter().map(|&arg| self.companion(arg))).collect()
    }

    fn can_hold(&self, value: Value) -> bool {
        !self.written.likely.contains(value)
    }

    /// Adds to the cotangent of a real.
    fn give(&mut self, value: Value, cotangent: Value) {
        if self.activity.is_active(value) {
            let total = slopes::add(&mut self.b, self.cotangents.get(&value).copied(), cotangent);
            self.cotangents.insert(value, total);
        }
    }

    /// Adds a cotangent of any type, which has the shape of its value.
    fn give_whole(&mut self, value: Value, cotangent: Value) {
        if !self.b.ty(value).is_heap() {
            self.give(value, cotangent);
        } else if self.activity.is_active(value) {
            let shadow = self.companion(value);
            boundary::scatter(self.reverse.expander.program, &mut self.b, cotangent, shadow);
        }
    }

    /// Gives a result the cotangent that came with the call.
    fn seed(&mut self, result: Value, seed: Value) {
        shape::assert_same_shape(self.reverse.expander.program, &mut self.b, result, seed);
        self.give_whole(result, seed);
        self.keep_alive(result);
    }

    /// Lets the writes before this point see that an array is still read.
    fn keep_alive(&mut self, array: Value) {
        if self.written.possible.contains(array) && !self.unshared.contains(array) {
            self.b.effect(Op::Hold, &[array]);
        }
    }

    fn take_or_zero(&mut self, value: Value) -> Value {
        self.cotangents.remove(&value).unwrap_or_else(|| self.b.real(0.0))
    }

    /// Runs `inner` on a nested block, and gives the cotangents that it leaves for values from outside.
    fn scoped(&mut self, inner: impl FnOnce(&mut Self) -> Outcome<()>) -> Outcome<BTreeMap<Value, Value>> {
        let (outer, at_hand) = (std::mem::take(&mut self.cotangents), self.history.at_hand.clone());
        inner(self)?;
        self.history.at_hand = at_hand;
        Ok(std::mem::replace(&mut self.cotangents, outer))
    }
}
