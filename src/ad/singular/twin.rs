//! Tells a harmless tie from one that may matter, by running a function beside a *twin* at a nearby point.
//!
//! The twin takes the path of the function, so each of its reals is the same formula at the other point. A tie whose
//! sides are equal there too is an identity, and the path is right all around. Unlike a tangent, the twin also sees
//! sides that part only at a higher order. The twin of a real that has come through a kink is NaN.

mod ties;

use super::differentiating;
use super::jitter::{Amount, Jitter};
use super::motion::{self, HIGHEST_ORDER, Motion};
use crate::ad::companions::Companions;
use crate::ad::{picked, real_mask};
use crate::error::Outcome;
use crate::ir::{
    Block, Builder, Certificate, Compare, Derivative, Fault, Func, FuncId, Inst, List, Mask, Mode, Op, Program, Ty,
    Value, shape,
};
use crate::source::Span;
use cranelift_entity::EntitySet;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;
use std::collections::BTreeMap;

pub struct Twins {
    motions: BTreeMap<FuncId, Motion>,
    differentiating: EntitySet<FuncId>,
    /// `(parameters..., twins of those that move..., order) -> (results..., twins of those that hold reals..., alarms)`
    copies: FxHashMap<FuncId, FuncId>,
    pending: Vec<FuncId>,
    jitter: Jitter,
    /// Whether the function leaves its own path at a tie, for that of its twin.
    takes_sides: bool,
}

impl Twins {
    pub fn new(program: &Program, derivatives: &[&Derivative], takes_sides: bool) -> Twins {
        let roots: Vec<_> = derivatives.iter().map(|derivative| derivative.func).collect();
        let (motions, differentiating) = (motion::find(program, derivatives), differentiating(program, &roots));
        Twins {
            motions,
            differentiating,
            copies: FxHashMap::default(),
            pending: Vec::new(),
            jitter: Jitter::default(),
            takes_sides,
        }
    }

    /// Writes a count of the ties that may matter to one of the derivatives, at its point and the twins of that. It is NaN
    /// if one of them cannot be settled to a side.
    pub fn alarms(
        &mut self,
        program: &mut Program,
        b: &mut Builder,
        of: &Derivative,
        [point, twins]: [&[Value]; 2],
        outer_order: Value,
    ) -> Value {
        let moved = |(&twin, &wrt)| if wrt { self.jitter.moved(program, b, twin, Amount::Finite) } else { twin };
        let twins: List = twins.iter().zip(&of.wrt).map(moved).collect();
        let order = b.offset(outer_order, if of.mode == Mode::Jet { HIGHEST_ORDER.into() } else { 1 });
        self.call(program, b, of.func, [&point[..twins.len()], &twins], order).1
    }

    /// The function of a derivative, with its ties settled to one side.
    pub fn sided(&mut self, program: &mut Program, of: &Derivative, side: Amount, span: Span) -> FuncId {
        let (mut b, count) = (Builder::new(span).trusted(), program.funcs[of.func].body.results.len());
        let point = b.params(&program.funcs[of.func].param_types());
        self.jitter.rewind();
        let twin = |(&value, &wrt): (&Value, &bool)| match wrt {
            true => {
                let still = b.op(Op::StopGradient, &[value]);
                self.jitter.moved(program, &mut b, still, side)
            }
            false => value,
        };
        let twins: List = point.iter().zip(&of.wrt).map(twin).collect();
        let order = b.int(1);
        let (results, alarms) = self.call(program, &mut b, of.func, [&point, &twins], order);
        // The other path may have poles of its own.
        let is_soft = b.compare(Compare::Eq, alarms, alarms);
        b.effect(Op::Assert(Fault::Tie), &[is_soft]);
        program.funcs.push(b.finish("sided", &results[..count]))
    }

    /// Writes the functions that have been called.
    pub fn finish(mut self, program: &mut Program) -> Outcome<()> {
        while let Some(func) = self.pending.pop() {
            program.funcs[self.copies[&func]] = Writer::function(&mut self, program, func)?;
        }
        Ok(())
    }

    fn moving_params(&self, func: &Func, id: FuncId) -> Mask {
        func.body.params.iter().map(|&param| self.motions[&id].moving.contains(param)).collect()
    }

    /// Gives the results and then their twins, and the alarms.
    fn call(
        &mut self,
        program: &mut Program,
        b: &mut Builder,
        func: FuncId,
        [args, twins]: [&[Value]; 2],
        order: Value,
    ) -> (List, Value) {
        let copy = *self.copies.entry(func).or_insert_with(|| {
            self.pending.push(func);
            program.reserve()
        });
        let (moving, results) = (self.moving_params(&program.funcs[func], func), program.funcs[func].result_types());
        let args: List = args.iter().copied().chain(picked(twins, &moving)).chain([order]).collect();
        let reals = real_mask(program, &results);
        let types: Vec<_> = results.iter().copied().chain(picked(&results, &reals)).chain([Ty::REAL]).collect();
        let mut results = b.inst(Op::Call(copy), &args, Vec::new(), &types);
        let alarms = results.pop().expect("the alarms come last");
        (results, alarms)
    }
}

struct Writer<'a> {
    all: &'a mut Twins,
    program: &'a mut Program,
    func: FuncId,
    b: Builder,
    twins: FxHashMap<Value, Value>,
    /// The derivatives that are taken of this very call. A rule calls its own function with one less, which ends that.
    order: Value,
    /// Of the block being written.
    alarms: Option<Value>,
    /// Of the blocks just closed.
    closed: Vec<Option<Value>>,
    /// Sums of squares, whose roots are as `hypot` is.
    squares: FxHashSet<Value>,
    has_while: bool,
}

impl Companions for Writer<'_> {
    fn builder(&mut self) -> &mut Builder {
        &mut self.b
    }

    fn known(&self, value: Value) -> Option<Value> {
        self.twins.get(&value).copied()
    }

    fn bind(&mut self, value: Value, twin: Value) {
        self.twins.insert(value, twin);
    }

    fn needs(&self, value: Value) -> bool {
        self.motion().moving.contains(value)
    }

    fn companion_type(&mut self, ty: Ty) -> Option<Ty> {
        Some(ty)
    }

    fn fresh(&mut self, value: Value) -> Value {
        value
    }

    fn companion(&mut self, value: Value) -> Value {
        self.known(value).unwrap_or(value)
    }

    fn mirror_block(&mut self, block: &mut Block) -> Outcome<()> {
        let outer = self.alarms.take();
        self.b.rewrite(block).into_iter().try_for_each(|inst| self.mirror(inst))?;
        *block = self.b.close(&block.results);
        self.closed.push(std::mem::replace(&mut self.alarms, outer));
        Ok(())
    }

    fn inst(&mut self, inst: Inst) -> Outcome<()> {
        self.b.certificate = Certificate::Trusted;
        match &inst.op {
            Op::If | Op::For(_) | Op::While => return self.region(inst),
            &(Op::Call(func) | Op::Checkpoint(func)) if self.concerns(func, &inst) => self.call(func, inst),
            Op::Derive(_) | Op::Ruled(_) => self.opaque(inst),
            _ if !self.motion().moves_any(&inst.args) => self.b.push(inst),
            Op::Compare(_) if self.all.takes_sides => self.compare_to_side(inst),
            Op::Abs | Op::Min | Op::Max if self.all.takes_sides => return self.kink_to_side(inst),
            &Op::ArgExtreme { largest } if self.all.takes_sides => self.search_to_side(inst, largest),
            Op::ArgExtreme { .. } => self.contest(inst),
            Op::Array | Op::Index | Op::Slice | Op::Set | Op::Take | Op::Push | Op::Pack | Op::Field(_)
                if self.motion().moves_any(&inst.results) =>
            {
                self.mirror_move(inst)
            }
            _ => self.scalar(inst),
        }
        Ok(())
    }
}

impl Writer<'_> {
    fn function(all: &mut Twins, program: &mut Program, func: FuncId) -> Outcome<Func> {
        let moving = all.moving_params(&program.funcs[func], func);
        let Func { name, values, body, .. } = program.funcs[func].clone();
        let reals = real_mask(program, &values.types(&body.results));
        let mut b = Builder::over(values, body.insts.first().map_or(Default::default(), |inst| inst.span)).trusted();
        let has_while = body.any(&mut |inst| inst.op == Op::While);
        let order = b.values.fresh(Ty::INT);
        let (twins, closed, squares) = Default::default();
        let mut writer = Writer { all, program, func, b, twins, order, alarms: None, closed, squares, has_while };
        let twins: List = picked(&body.params, &moving).map(|param| writer.declare(param)).collect();
        writer.b.current().params = body.params.iter().copied().chain(twins).chain([order]).collect();
        body.insts.into_iter().try_for_each(|inst| writer.mirror(inst))?;
        let mut results = body.results.clone();
        results.extend(picked(&body.results, &reals).map(|result| writer.companion(result)));
        results.push(writer.alarms.unwrap_or_else(|| writer.b.real(0.0)));
        Ok(writer.b.finish(format!("{name}.twin"), &results))
    }

    fn motion(&self) -> &Motion {
        &self.all.motions[&self.func]
    }

    fn twins_of(&mut self, values: &[Value]) -> List {
        values.iter().map(|&value| self.companion(value)).collect()
    }

    fn concerns(&self, callee: FuncId, call: &Inst) -> bool {
        self.motion().moves_any(&call.args) || self.all.differentiating.contains(callee)
    }

    fn count(&mut self, alarms: Value) {
        self.alarms = Some(self.alarms.map_or(alarms, |before| self.b.op(Op::Add, &[before, alarms])));
    }

    fn region(&mut self, inst: Inst) -> Outcome<()> {
        let (blocks, sums) = (inst.blocks.len(), inst.sums().collect::<Vec<_>>());
        self.mirror_region(inst)?;
        self.squares
            .extend(sums.into_iter().filter(|sum| self.squares.contains(&sum.0)).map(|sum| sum.1).collect::<List>());
        let inner = self.closed.split_off(self.closed.len() - blocks);
        if inner.iter().all(Option::is_none) {
            return Ok(());
        }
        let (zero, mut region) = (self.b.real(0.0), self.b.current().insts.pop().expect("it was just written"));
        let (values, first) = (&mut self.b.values, inner[0].unwrap_or(zero));
        let total = match region.op {
            Op::If => region.add_branch_result(values, first, inner[1].unwrap_or(zero)),
            Op::For(_) => region.add_sum(values, first),
            _ => {
                let [before, after] = [Ty::REAL; 2].map(|ty| values.fresh(ty));
                region.body_mut().insts.push(self.b.defining(after, Op::Add, &[before, first]));
                region.add_carry(&mut self.b.values, zero, before, after)
            }
        };
        self.b.push(region);
        self.count(total);
        Ok(())
    }

    fn call(&mut self, func: FuncId, inst: Inst) {
        let twins = self.twins_of(&inst.args);
        let (results, alarms) = self.all.call(self.program, &mut self.b, func, [&inst.args, &twins], self.order);
        let (count, reals) = (inst.results.len(), real_mask(self.program, &self.b.values.types(&inst.results)));
        self.b.current().insts.last_mut().expect("it was just written").results[..count].copy_from_slice(&inst.results);
        self.twins.extend(picked(&inst.results, &reals).zip(results[count..].iter().copied()));
        self.count(alarms);
    }

    /// Looks inside a derivative or a rule. Its results are taken to move in every way.
    fn opaque(&mut self, inst: Inst) {
        let twins = self.twins_of(&inst.args);
        let mut alarms = List::new();
        match &inst.op {
            Op::Derive(derivative) => {
                alarms.push(self.all.alarms(self.program, &mut self.b, derivative, [&inst.args, &twins], self.order));
            }
            Op::Ruled(rule) => {
                if self.all.differentiating.contains(rule.func) {
                    let none = self.b.int(0);
                    alarms.push(self.all.call(self.program, &mut self.b, rule.func, [&inst.args, &inst.args], none).1);
                }
                if self.motion().follows_rule(&inst) {
                    // An argument has the shape of its tangent. One that is still gets zeros, since its slope may be NaN.
                    let reals = real_mask(self.program, &self.b.values.types(&inst.args));
                    let tangent =
                        |arg| if self.needs(arg) { arg } else { shape::zero_like(self.program, &mut self.b, arg) };
                    let tangents: List = picked(&inst.args, &reals).map(tangent).collect();
                    let [args, twins] = [&inst.args, &twins].map(|point| [&point[..], &tangents].concat());
                    let (none, lower) = (self.b.int(0), self.b.offset(self.order, -1));
                    let is_taken = self.b.compare(Compare::Lt, none, self.order);
                    alarms.extend(self.b.branch(is_taken, |b, is_taken| match is_taken {
                        true => smallvec![self.all.call(self.program, b, rule.tangent, [&args, &twins], lower).1],
                        false => smallvec![b.real(0.0)],
                    }));
                }
            }
            _ => {}
        }
        for alarms in alarms {
            let zero = self.b.real(0.0);
            let any = self.b.compare(Compare::Ne, alarms, zero);
            let alarms = self.alarm_where(any, f64::NAN);
            self.count(alarms);
        }
        self.b.push(inst.clone());
        self.move_results(&inst);
    }

    fn move_results(&mut self, inst: &Inst) {
        let amount = if self.motion().is_any_kinked(&inst.args) { Amount::Unknown } else { Amount::Finite };
        for &result in &inst.results {
            if self.needs(result) {
                let twin = self.all.jitter.moved(self.program, &mut self.b, result, amount);
                self.bind(result, twin);
            }
        }
    }
}
