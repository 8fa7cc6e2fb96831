//! Tells which reals are the same *function* of what is differentiated.
//!
//! Two states whose reals are equal may still have different derivatives, so they must not merge. Each active value
//! therefore gets a name: an int that is computed beside it, and hashes the expression that made it. States merge if
//! their values and their names agree. The name of a sum is the sum of the names, so the order of terms does not matter.
//!
//! Names also tell a weight that is zero whatever the parameters, as in `rate * real(0)`, from one that has a slope
//! there. Only the second kind of branch is followed. So `Flip` gains two operands, which say whether its probability
//! has a slope at 0 and at 1, and `Choose` gains whether its weights are active, and their names if those are known.

use super::model::Model;
use super::writer::Writer;
use crate::ir::{Block, Chance, Compare, Inst, IntOp, List, Op, Renaming, Ty, Value};
use cranelift_entity::EntitySet;
use std::hash::BuildHasher;
use std::mem::take;

/// Sums of names are taken modulo this prime.
const MODULUS: i64 = (1 << 61) - 1;
const ZERO: i64 = 0;
const ONE: i64 = 1;
/// What is mixed into the names of constants, and of captures.
const CONSTANTS: i64 = -1;
const CAPTURES: i64 = -2;

/// The name of a handler's `k`th capture, with no simple relation to any other.
pub fn of_capture(k: usize) -> u64 {
    mixed(CAPTURES, k as i64).cast_unsigned()
}

/// What [`Namer::mix`] computes.
fn mixed(a: i64, b: i64) -> i64 {
    gradlift_runtime::math::random::uniform(a, b).to_bits().cast_signed() % MODULUS
}

pub fn name_reals(w: &mut Writer, model: &mut Model) {
    let active = |values: &List| values.iter().map(|&value| w.active.contains(value)).collect();
    let members = model.members.iter().map(|member| [active(&member.params), active(&member.results)]).collect();
    let mut namer = Namer { w, members, generic: EntitySet::new(), elements: Renaming::default() };
    model.blocks_mut().for_each(|block| namer.name_params(block));
    let boxes = &namer.w.expander.host.program().boxes;
    let named: Vec<_> = model.root.results.iter().map(|&result| boxes.holds_reals(namer.w.b.ty(result))).collect();
    namer.block(&mut model.root, &named);
    for (k, member) in model.members.iter_mut().enumerate() {
        namer.block(member, &namer.members[k][1].clone());
    }
}

struct Namer<'w, 'a, 'h> {
    w: &'w mut Writer<'a, 'h>,
    /// The active parameters and results of each member of the group.
    members: Vec<[Vec<bool>; 2]>,
    /// Names that are known to be neither [`ZERO`] nor [`ONE`].
    generic: EntitySet<Value>,
    /// The names of the elements of an array, where each has its own.
    elements: Renaming,
}

impl Namer<'_, '_, '_> {
    fn fresh_name(&mut self, value: Value) -> Value {
        let name = self.w.b.values.fresh(Ty::INT);
        self.w.names.insert(value, name);
        name
    }

    fn name_params(&mut self, block: &mut Block) {
        let active: List = block.params.iter().copied().filter(|&param| self.w.active.contains(param)).collect();
        block.params.extend(active.into_iter().map(|param| self.fresh_name(param)));
    }

    /// Names all that a block defines, and makes it give the names of the `named` results too.
    fn block(&mut self, block: &mut Block, named: &[bool]) {
        self.w.b.rewrite(block).into_iter().for_each(|inst| self.inst(inst));
        let names = self.names(&block.results, named);
        *block = self.w.b.close(&[&block.results[..], &names].concat());
    }

    fn names(&mut self, values: &[Value], named: &[bool]) -> List {
        values.iter().zip(named).filter(|(_, named)| **named).map(|(&value, _)| self.name(value)).collect()
    }

    /// Gives an instruction a further result for the name of each `named` one.
    fn name_results(&mut self, inst: &mut Inst, named: &[bool]) {
        for k in (0..named.len()).filter(|&k| named[k]) {
            inst.results.push(self.fresh_name(inst.results[k]));
        }
    }

    fn inst(&mut self, mut inst: Inst) {
        self.w.b.span = inst.span;
        let active: Vec<_> = inst.results.iter().map(|&result| self.w.active.contains(result)).collect();
        let has_effects = self.w.has_effects(&inst);
        match inst.op {
            Op::Chance(Chance::Flip) => {
                let slopes = [ZERO, ONE].map(|name| self.may_leave(inst.subject(), name));
                inst.args.extend(slopes);
            }
            Op::Chance(Chance::Choose) => {
                let names = self.elements.get(&inst.subject()).copied();
                let is_active = self.w.b.bool(self.w.active.contains(inst.subject()));
                inst.args.extend([is_active, names.unwrap_or_else(|| self.w.b.blank(Ty::INT.array()))]);
            }
            Op::Chance(Chance::Recur(k)) => {
                let [params, results] = self.members[k].clone();
                let names = self.names(&inst.args, &params);
                inst.args.extend(names);
                self.name_results(&mut inst, &results);
            }
            Op::Call(func) if has_effects => {
                let names = self.names(&inst.args, &self.w.expander.active[&func].clone());
                inst.args.extend(names);
                let boxes = &self.w.expander.host.program().boxes;
                let named: Vec<_> = inst.results.iter().map(|&result| boxes.holds_reals(self.w.b.ty(result))).collect();
                self.name_results(&mut inst, &named);
            }
            Op::If if has_effects || active.contains(&true) => {
                inst.blocks.iter_mut().for_each(|side| self.block(side, &active));
                self.name_results(&mut inst, &active);
            }
            Op::For(_) | Op::While if has_effects => self.name_carries(&mut inst),
            _ if active.contains(&true) => self.plain(&mut inst),
            _ => {}
        }
        self.w.b.push(inst);
    }

    /// Also turns what a loop sums or builds into carries, as a state holds nothing else.
    fn name_carries(&mut self, inst: &mut Inst) {
        let outputs = inst.sums().map(|sum| (Op::Add, sum)).chain(inst.builds().map(|build| (Op::Push, build)));
        for (op, (item, total)) in outputs.collect::<Vec<_>>() {
            inst.retain_outputs(|result| result != total);
            let (values, position) = (&mut self.w.b.values, inst.initials().len());
            let ty = values.ty(total);
            let (initial, param, next) = (values.constant(ty, 0), values.fresh(ty), values.fresh(ty));
            inst.add_carry(values, initial, param, next);
            inst.results[position] = total;
            inst.body_mut().insts.push(self.w.b.defining(next, op, &[param, item]));
            if self.w.active.contains(total) {
                self.w.active.extend([param, next]);
            }
        }
        let carries: Vec<_> = inst.carries().filter(|carry| self.w.active.contains(carry.param)).collect();
        let starts: Vec<_> = carries.iter().map(|it| (self.name(it.initial), self.fresh_name(it.param))).collect();
        let named: Vec<_> = inst.carried().iter().map(|&param| self.w.active.contains(param)).collect();
        let named = [vec![false; inst.control_operands().1], named].concat();
        self.block(inst.body_mut(), &named);
        for (carry, (initial, param)) in carries.iter().zip(starts) {
            inst.args.push(initial);
            inst.body_mut().params.push(param);
            inst.results.push(self.fresh_name(carry.last));
        }
        if let Op::For(shape) = &mut inst.op {
            shape.carries += carries.len();
        }
    }

    /// Names the results of an instruction that has no effects. The names come first, so no cut can part them.
    fn plain(&mut self, inst: &mut Inst) {
        let result = inst.results[0];
        let name = match (&inst.op, &inst.args[..]) {
            (Op::Add | Op::Sub | Op::Mul | Op::Div, &[a, b]) => self.arithmetic(&inst.op, a, b),
            (Op::Select, &[condition, a, b]) => {
                let args = [condition, self.name(a), self.name(b)];
                self.w.b.op(Op::Select, &args)
            }
            (Op::Index, &[array, index]) if let Some(&names) = self.elements.get(&array) => {
                self.w.b.op(Op::Index, &[names, index])
            }
            _ => return self.opaque(inst),
        };
        self.w.names.insert(result, name);
    }

    fn opaque(&mut self, inst: &mut Inst) {
        self.w.expander.serial += 1;
        let site = if inst.blocks.is_empty() { 0 } else { self.w.expander.serial };
        let mut hash = self.w.b.int(rustc_hash::FxBuildHasher.hash_one((&inst.op, site)).cast_signed());
        let named: List = self.w.inputs(std::slice::from_ref(inst)).into_iter().collect();
        let is_name = |value: Value| named.iter().any(|other| self.w.names.get(other) == Some(&value));
        let captured = named.iter().copied().filter(|&value| !is_name(value)).collect();
        for input in if inst.blocks.is_empty() { inst.args.clone() } else { captured } {
            let name = self.name(input);
            hash = self.mix(hash, name);
        }
        for (k, &result) in inst.results.iter().enumerate() {
            if self.w.active.contains(result) {
                let position = self.w.b.int(k as i64);
                let name = self.mix(hash, position);
                self.w.names.insert(result, name);
            }
        }
        self.name_elements(inst);
    }

    /// Weights for `choose` are often listed or built, with zeros for what cannot happen.
    fn name_elements(&mut self, inst: &mut Inst) {
        if inst.results.len() != 1 || self.w.b.ty(inst.result()) != Ty::REAL_ARRAY {
            return;
        }
        if inst.op == Op::Array {
            let names = self.names(&inst.args, &vec![true; inst.args.len()]);
            let names = self.w.b.typed(Op::Array, &names, Ty::INT.array());
            self.elements.insert(inst.result(), names);
        } else if inst.builds().count() == 1 {
            let mut body = take(inst.body_mut());
            self.block(&mut body, &[true]);
            let name = body.results.pop().expect("just added");
            *inst.body_mut() = body;
            if !self.generic.contains(name) {
                let names = inst.add_build(&mut self.w.b.values, name);
                self.elements.insert(inst.results[0], names);
            }
        }
    }

    fn arithmetic(&mut self, op: &Op, a: Value, b: Value) -> Value {
        let (a, b) = (self.name(a), self.name(b));
        let is_generic = |name| self.generic.contains(name) || self.w.b.values.as_int(name).is_some_and(|it| it > ONE);
        let is_generic = is_generic(a) && is_generic(b);
        let [zero, one, modulus] = [ZERO, ONE, MODULUS].map(|name| self.w.b.int(name));
        let name = if let Op::Add | Op::Sub = op {
            let sum = self.w.b.int_op(if *op == Op::Add { IntOp::Add } else { IntOp::Sub }, a, b);
            self.w.b.int_op(IntOp::Rem, sum, modulus)
        } else {
            // Each case is two names, and the result if they are equal.
            let (first, cases) = match op {
                Op::Mul => (a, vec![[a, one, b], [b, one, a], [a, zero, zero], [b, zero, zero]]),
                _ => (self.w.b.offset(a, MODULUS), vec![[a, b, one], [b, one, a], [a, zero, zero]]),
            };
            let mixed = self.mix(first, b);
            cases.into_iter().filter(|_| !is_generic).fold(mixed, |otherwise, [left, right, result]| {
                let applies = self.w.b.compare(Compare::Eq, left, right);
                self.w.b.op(Op::Select, &[applies, result, otherwise])
            })
        };
        self.generic.extend(is_generic.then_some(name));
        name
    }

    fn mix(&mut self, a: Value, b: Value) -> Value {
        let (draw, modulus) = (self.w.b.op(Op::Uniform, &[a, b]), self.w.b.int(MODULUS));
        let bits = self.w.b.op(Op::Bits, &[draw]);
        let name = self.w.b.int_op(IntOp::Rem, bits, modulus);
        self.generic.insert(name);
        name
    }

    /// A value that is not active is named by what it holds.
    fn name(&mut self, value: Value) -> Value {
        if let Some(&name) = self.w.names.get(&value) {
            return name;
        }
        match self.w.b.ty(value) {
            Ty::REAL => match self.w.b.values.as_real(value) {
                Some(0.0) => self.w.b.int(ZERO),
                Some(1.0) => self.w.b.int(ONE),
                Some(real) => self.w.b.int(mixed(CONSTANTS, real.to_bits().cast_signed())),
                None => {
                    let (seed, bits) = (self.w.b.int(CONSTANTS), self.w.b.op(Op::Bits, &[value]));
                    [ZERO, ONE].into_iter().fold(self.mix(seed, bits), |otherwise, name| {
                        let (real, name) = (self.w.b.real(name as f64), self.w.b.int(name));
                        let applies = self.w.b.compare(Compare::Eq, value, real);
                        self.w.b.op(Op::Select, &[applies, name, otherwise])
                    })
                }
            },
            ty if ty.is_heap() => {
                let none = self.w.b.blank(Ty::INT.array());
                let words = self.w.spell(none, value);
                self.w.call("digest", &[words])[0]
            }
            Ty::INT => value,
            _ => self.w.b.op(Op::Bits, &[value]),
        }
    }

    /// Whether a real could move away from 0 or 1, given the name of that constant.
    fn may_leave(&mut self, real: Value, constant: i64) -> Value {
        match self.w.names.get(&real) {
            Some(&name) if !self.generic.contains(name) => {
                let constant = self.w.b.int(constant);
                self.w.b.compare(Compare::Ne, name, constant)
            }
            name => self.w.b.bool(name.is_some()),
        }
    }
}
