//! Tells a harmless tie from one that may matter, by running a function beside a *twin* at a nearby point.
//!
//! The twin takes the path of the function, so each of its reals is the same formula at the other point. A tie whose
//! sides are equal there too is an identity, and the path is right all around. Unlike a tangent, the twin also sees
//! sides that part only at a higher order. The twin of a real that has come through a kink is NaN.

use super::corners::{self, Corner};
use super::differentiating;
use super::jitter::{Amount, Jitter};
use super::motion::{self, HIGHEST_ORDER, Motion};
use crate::ad::companions::Companions;
use crate::ad::{picked, real_mask};
use crate::error::Outcome;
use crate::ir::{
    Block, Builder, Compare, Derivative, Fault, Func, FuncId, Inst, List, Mask, Op, Program, Rounding, Ty, Value,
};
use crate::source::Span;
use cranelift_entity::EntitySet;
use gradlift_runtime::math::{Binary, Indexed};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// The share of their motion by which sides may part, through rounding.
const OF_MOTION: f64 = 1e-9;
const OF_VALUE: f64 = 4.0 * f64::EPSILON;

pub struct Twins {
    motions: BTreeMap<FuncId, Motion>,
    differentiating: EntitySet<FuncId>,
    /// `(parameters..., twins of those that move...) -> (results..., twins of those that hold reals..., alarms)`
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
    ) -> Value {
        let moved = |(&twin, &wrt)| if wrt { self.jitter.moved(program, b, twin, Amount::Finite) } else { twin };
        let twins: List = twins.iter().zip(&of.wrt).map(moved).collect();
        self.call(program, b, of.func, [&point[..twins.len()], &twins]).1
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
        let (results, alarms) = self.call(program, &mut b, of.func, [&point, &twins]);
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
    ) -> (List, Value) {
        let copy = *self.copies.entry(func).or_insert_with(|| {
            self.pending.push(func);
            program.reserve()
        });
        let (moving, results) = (self.moving_params(&program.funcs[func], func), program.funcs[func].result_types());
        let args: List = args.iter().copied().chain(picked(twins, &moving)).collect();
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
        self.b.certificate = crate::ir::Certificate::Trusted;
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
        let b = Builder::over(values, body.insts.first().map_or(Default::default(), |inst| inst.span)).trusted();
        let has_while = body.any(&mut |inst| inst.op == Op::While);
        let (twins, closed, squares) = Default::default();
        let mut writer = Writer { all, program, func, b, twins, alarms: None, closed, squares, has_while };
        let twins: List = picked(&body.params, &moving).map(|param| writer.declare(param)).collect();
        writer.b.current().params = body.params.iter().copied().chain(twins).collect();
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

    fn alarm_where(&mut self, condition: Value, weight: f64) -> Value {
        let args = [condition, self.b.real(weight), self.b.real(0.0)];
        self.b.op(Op::Select, &args)
    }

    /// One for a tie that can be settled to a side, and NaN if that is being done but the twins do not tell.
    fn soft_alarm_where(&mut self, condition: Value, twins: [Value; 2]) -> Value {
        if !self.all.takes_sides {
            return self.alarm_where(condition, 1.0);
        }
        let (gap, [zero, one]) = (self.b.op(Op::Sub, &twins), [0.0, 1.0].map(|real| self.b.real(real)));
        let nan_or_zero = self.b.op(Op::Mul, &[gap, zero]);
        let weight = self.b.op(Op::Add, &[nan_or_zero, one]);
        self.b.op(Op::Select, &[condition, weight, zero])
    }

    /// A comparison that looks at the twins if it ties and they part.
    fn compare_to_side(&mut self, mut inst: Inst) {
        let (sides, twins) = (inst.operands(), inst.operands().map(|side| self.companion(side)));
        let parts = self.parts(sides, twins);
        let alarms = self.soft_alarm_where(parts, twins);
        self.count(alarms);
        inst.args = (0..2).map(|k| self.b.op(Op::Select, &[parts, twins[k], sides[k]])).collect();
        self.b.push(inst);
    }

    /// A kink as a comparison and a choice. Its mean slope would be wrong beside a factor that has taken a side.
    fn kink_to_side(&mut self, inst: Inst) -> Outcome<()> {
        let (x, zero, is_less) = (inst.args[0], self.b.real(0.0), self.b.values.fresh(Ty::BOOL));
        let (sides, if_less, otherwise) = match inst.op {
            Op::Min => ([x, inst.args[1]], x, inst.args[1]),
            Op::Max => ([inst.args[1], x], x, inst.args[1]),
            _ => {
                let [negated, twin] = [x, self.companion(x)].map(|real| self.b.op(Op::Neg, &[real]));
                self.bind(negated, twin);
                ([x, zero], negated, x)
            }
        };
        self.compare_to_side(self.b.defining(is_less, Op::Compare(Compare::Lt), &sides));
        self.inst(self.b.defining(inst.result(), Op::Select, &[is_less, if_less, otherwise]))
    }

    /// The position, among those that tie for the extreme, of the most extreme twin.
    fn search_to_side(&mut self, mut inst: Inst, largest: bool) {
        let (mut plain, [array, length]) = (inst.clone(), inst.operands());
        plain.renew_results(&mut self.b.values);
        let (twins, first) = (self.companion(array), plain.result());
        self.contest(plain);
        let (extreme, last) = (self.b.op(Op::Index, &[array, first]), if largest { f64::MIN } else { f64::MAX });
        inst.args[0] = self.b.build(length, |b, index| {
            let [element, twin] = [array, twins].map(|array| b.op(Op::Index, &[array, index]));
            let args = [b.compare(Compare::Eq, element, extreme), twin, b.real(last)];
            [b.op(Op::Select, &args)][..].into()
        })[0];
        self.b.push(Inst { certificate: self.b.certificate, ..inst });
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
        let (results, alarms) = self.all.call(self.program, &mut self.b, func, [&inst.args, &twins]);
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
                alarms.push(self.all.alarms(self.program, &mut self.b, derivative, [&inst.args, &twins]));
            }
            Op::Ruled(rule) => {
                if self.all.differentiating.contains(rule.func) {
                    alarms.push(self.all.call(self.program, &mut self.b, rule.func, [&inst.args, &inst.args]).1);
                }
                if self.motion().follows_rule(&inst) {
                    // Any tangents will do, and each argument has the shape of one.
                    let reals = real_mask(self.program, &self.b.values.types(&inst.args));
                    let tangents: List = picked(&inst.args, &reals).collect();
                    let [args, twins] = [&inst.args, &twins].map(|point| [&point[..], &tangents].concat());
                    alarms.push(self.all.call(self.program, &mut self.b, rule.tangent, [&args, &twins]).1);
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

    fn contest(&mut self, inst: Inst) {
        let ([array, length], best) = (inst.operands(), inst.result());
        self.b.push(inst);
        if self.motion().order == 0 {
            return;
        }
        let arrays = [array, self.companion(array)];
        let [extreme, its_twin] = arrays.map(|array| self.b.op(Op::Index, &[array, best]));
        let (index, _) = self.b.open_for(&[]);
        let [element, twin] = arrays.map(|array| self.b.op(Op::Index, &[array, index]));
        let [position, best] = [index, best].map(|int| self.b.op(Op::ToReal, &[int]));
        let both = [self.parts([element, extreme], [twin, its_twin]), self.b.compare(Compare::Ne, position, best)];
        let matters = self.b.op(Op::And, &both);
        let yields = crate::ir::Yields {
            terms: [self.soft_alarm_where(matters, [twin, its_twin])][..].into(),
            ..Default::default()
        };
        let total = self.b.close_for(length, &[], crate::ir::Order::Any, yields).terms[0];
        self.count(total);
    }

    /// Whether two sides are equal and finite, but their twins are not equal.
    fn parts(&mut self, [x, y]: [Value; 2], twins: [Value; 2]) -> Value {
        let b = &mut self.b;
        if b.values.as_real(y) == Some(0.0) {
            let both = [b.compare(Compare::Eq, x, y), b.compare(Compare::Ne, twins[0], y)];
            return b.op(Op::And, &both);
        }
        let distance = |b: &mut Builder, from, to| {
            let difference = b.op(Op::Sub, &[to, from]);
            b.op(Op::Abs, &[difference])
        };
        let share = |b: &mut Builder, share, of| {
            let share = b.real(share);
            b.op(Op::Mul, &[of, share])
        };
        let (gap, zero) = (b.op(Op::Sub, &[x, y]), b.real(0.0));
        let (motion, size, apart) = (distance(b, x, twins[0]), b.op(Op::Abs, &[x]), distance(b, twins[0], twins[1]));
        let slack = [share(b, OF_MOTION, motion), share(b, OF_VALUE, size)];
        let slack = b.op(Op::Add, &slack);
        let stay = b.compare(Compare::Le, apart, slack);
        let both = [b.compare(Compare::Eq, gap, zero), b.op(Op::Not, &[stay])];
        b.op(Op::And, &both)
    }

    fn scalar(&mut self, inst: Inst) {
        self.b.push(inst.clone());
        let is_arithmetic = inst.results.len() == 1 && inst.args.iter().all(|&arg| !self.b.ty(arg).is_heap());
        if !is_arithmetic || matches!(inst.op, Op::Host(_)) {
            return self.move_results(&inst);
        }
        let (twins, result) = (self.twins_of(&inst.args), inst.result());
        self.note_square(&inst);
        let mut twin = self.needs(result).then(|| self.on_path(&inst, &twins));
        let is_length = inst.op == Op::Sqrt && self.squares.contains(&inst.subject());
        let corner = if is_length { Some(Corner::Kink) } else { corners::corner(&inst.op) };
        let order = self.motion().order;
        let with_itself = matches!((&inst.op, &inst.args[..]), (Op::Compare(_) | Op::Min | Op::Max, [x, y]) if x == y);
        let matters = |_: &Corner| !with_itself && (order > 0 || corners::corner(&inst.op) == Some(Corner::Pole));
        if let Some(corner) = corner.filter(matters) {
            let [sides, twin_sides] =
                [&inst.args, &twins].map(|args| corners::sides(&mut self.b, &inst.op, args, inst.args[0]));
            let mut alarm = self.parts(sides, twin_sides);
            let condition = match (corner, twin) {
                (Corner::Kink, Some(plain)) if order == 1 && !self.all.takes_sides => {
                    let nan = self.b.real(f64::NAN);
                    twin = Some(self.b.op(Op::Select, &[alarm, nan, plain]));
                    let gap = self.b.op(Op::Sub, &twin_sides);
                    Some(self.b.compare(Compare::Ne, gap, gap))
                }
                _ => self.is_singular_power(&inst),
            };
            alarm = condition.map_or(alarm, |condition| self.b.op(Op::And, &[alarm, condition]));
            let alarms = match inst.op {
                Op::Compare(_) | Op::Abs | Op::Min | Op::Max => self.soft_alarm_where(alarm, twin_sides),
                _ => self.alarm_where(alarm, f64::NAN),
            };
            self.count(alarms);
        }
        self.twins.extend(twin.map(|twin| (result, twin)));
    }

    /// The twin of a result, on the side of any corner that the result is on.
    fn on_path(&mut self, inst: &Inst, twins: &[Value]) -> Value {
        let (b, args) = (&mut self.b, &inst.args);
        let (low, high, if_less, otherwise) = match inst.op {
            Op::Abs => (args[0], b.real(0.0), b.op(Op::Neg, twins), twins[0]),
            Op::Min => (args[0], args[1], twins[0], twins[1]),
            Op::Max => (args[1], args[0], twins[0], twins[1]),
            _ => {
                let twin = b.values.fresh(b.ty(inst.result()));
                b.push(Inst { args: twins.into(), results: [twin][..].into(), ..inst.clone() });
                if inst.op != Op::Sub || inst.rounding == Rounding::Relaxed || !self.has_while {
                    return twin;
                }
                // What a solver has left of its interval may be zero here, and rounding there.
                let share = b.real(OF_VALUE);
                let rounding = b.op(Op::Mul, &[twins[0], share]);
                (b.op(Op::Abs, &[twin]), b.op(Op::Abs, &[rounding]), b.real(0.0), twin)
            }
        };
        let is_less = b.compare(Compare::Lt, low, high);
        b.op(Op::Select, &[is_less, if_less, otherwise])
    }

    /// For a power of zero, whether it lacks any of the derivatives that are taken.
    fn is_singular_power(&mut self, inst: &Inst) -> Option<Value> {
        let (order, exponent) = (self.motion().order.max(1), *inst.args.get(1)?);
        match inst.op {
            Op::Indexed(Indexed::PowInt) => {
                let zero = self.b.int(0);
                Some(self.b.compare(Compare::Lt, exponent, zero))
            }
            Op::Binary(Binary::Pow) if order < HIGHEST_ORDER => {
                let order = self.b.real(order.into());
                Some(self.b.compare(Compare::Le, exponent, order))
            }
            _ => None,
        }
    }

    fn note_square(&mut self, inst: &Inst) {
        let is_square =
            |&arg: &Value| self.squares.contains(&arg) || self.b.values.as_real(arg).is_some_and(|x| x >= 0.0);
        let found = match (&inst.op, &inst.args[..]) {
            (Op::Mul, [x, y]) if x == y => true,
            (Op::Mul | Op::Add, args) => args.iter().all(is_square),
            (Op::MulAdd, [x, y, rest]) => x == y && is_square(rest),
            (Op::Indexed(Indexed::PowInt), &[_, n]) => self.b.values.as_int(n) == Some(2),
            _ => false,
        };
        self.squares.extend(found.then(|| inst.result()));
    }
}
