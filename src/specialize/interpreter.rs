//! An abstract interpreter of ints and of the lengths of arrays, which tells each call from the others.

use crate::ir::{Block, Derivative, FuncId, Inst, Mode, Op, Program, Rule, Ty, Value};
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::hash::Hash;

/// The levels of nested arrays whose lengths are followed.
pub const LEVELS: usize = 3;
/// The instances may be this many times as large as the program, and this much more, before calls stop being told apart.
const GROWTH: (usize, usize) = (8, 20_000);

/// What is known of an int or bool. The default is what holds of one that is never computed.
pub trait Domain: Copy + Default + Eq + Hash {
    const ANY: Self;

    fn constant(int: i64) -> Self;

    fn join(self, other: Self) -> Self;

    /// The result of an operation on ints and bools.
    fn operate(op: &Op, args: &[Self]) -> Self;

    /// The index of a loop with this count.
    fn index(self) -> Self;

    /// Whether a bool may have this value.
    fn may_be(self, truth: bool) -> bool;

    /// As much as is worth telling a function of an int, or of the length of one array.
    fn coarse(self) -> Self;
}

/// Of an array: its length, then that of each of its rows, and so on. Of an int or bool: its value.
pub type Facts<D> = [D; LEVELS];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct InstanceId(u32);
entity_impl!(InstanceId, "instance");

/// A function, with what is known of its arguments.
pub struct Instance<D: Domain> {
    pub func: FuncId,
    args: Vec<Facts<D>>,
    results: Vec<Facts<D>>,
    facts: SecondaryMap<Value, Facts<D>>,
    /// What each instruction that can run calls, in the order of [`Op::callees`].
    callees: FxHashMap<*const Inst, SmallVec<[InstanceId; 1]>>,
    pub recurs: bool,
    /// The last round that walked it.
    round: usize,
}

impl<D: Domain> Instance<D> {
    pub fn callees(&self, inst: &Inst) -> &[InstanceId] {
        self.callees.get(&std::ptr::from_ref(inst)).map_or(&[], |callees| callees)
    }

    pub fn results(&self) -> &[Facts<D>] {
        &self.results
    }

    /// Of a value that is not a constant.
    pub fn facts(&self, value: Value) -> Facts<D> {
        self.facts[value]
    }
}

pub type Instances<D> = PrimaryMap<InstanceId, Instance<D>>;

/// The first instances are those of the roots. Whatever calls a root is taken to pass it the same.
pub fn interpret<D: Domain>(program: &Program, roots: &[(FuncId, Vec<Facts<D>>)]) -> Instances<D> {
    let size: usize = program.funcs.values().map(|func| func.body.size()).sum();
    let (instances, known, active) = Default::default();
    let fuel = GROWTH.0 * size + GROWTH.1;
    let mut this = Interpreter { program, roots, instances, known, active, fuel, round: 0, grew: false, stale: true };
    roots.iter().for_each(|(func, args)| _ = this.instance(*func, args.clone()));
    while std::mem::take(&mut this.stale) {
        this.round += 1;
        roots.iter().for_each(|(func, args)| _ = this.call(*func, args));
    }
    this.instances
}

struct Interpreter<'a, D: Domain> {
    program: &'a Program,
    roots: &'a [(FuncId, Vec<Facts<D>>)],
    instances: Instances<D>,
    known: FxHashMap<(FuncId, Vec<Facts<D>>), InstanceId>,
    /// The instances being walked, outermost first.
    active: Vec<InstanceId>,
    fuel: usize,
    round: usize,
    /// Whether a carry of the function at hand has grown in this walk.
    grew: bool,
    /// Whether a recursive call has been given results that have grown since.
    stale: bool,
}

fn join<D: Domain>(a: Facts<D>, b: Facts<D>) -> Facts<D> {
    std::array::from_fn(|level| a[level].join(b[level]))
}

fn around<D: Domain>(length: D, [rows, cells, _]: Facts<D>) -> Facts<D> {
    [length, rows, cells]
}

/// Forgets what a value of this type cannot have, or what is not followed: the ints in an array, and what is in a box.
fn fit<D: Domain>(ty: Ty, facts: Facts<D>) -> Facts<D> {
    let levels = if ty == Ty::INT || ty == Ty::BOOL { 1 } else { ty.depth as usize };
    std::array::from_fn(|level| if level < levels { facts[level] } else { D::ANY })
}

impl<D: Domain> Interpreter<'_, D> {
    fn instance(&mut self, func: FuncId, args: Vec<Facts<D>>) -> InstanceId {
        *self.known.entry((func, args)).or_insert_with_key(|(_, args)| {
            let body = &self.program.funcs[func].body;
            self.fuel = self.fuel.saturating_sub(body.size());
            let (results, (facts, callees)) = (vec![Facts::default(); body.results.len()], Default::default());
            self.instances.push(Instance { func, args: args.clone(), results, facts, callees, recurs: false, round: 0 })
        })
    }

    /// Arguments beyond those given may be anything.
    fn call(&mut self, func: FuncId, given: &[Facts<D>]) -> InstanceId {
        let source = &self.program.funcs[func];
        let mut args: Vec<_> = given.iter().map(|&[first, rows, cells]| [first.coarse(), rows, cells]).collect();
        args.resize(source.body.params.len(), [D::ANY; LEVELS]);
        let caller = self.active.iter().rev().map(|&id| &self.instances[id]).find(|outer| outer.func == func);
        if let Some((_, own)) = self.roots.iter().find(|(root, _)| *root == func) {
            args.clone_from(own);
        } else if let Some(outer) = caller {
            for (arg, &before) in args.as_flattened_mut().iter_mut().zip(outer.args.as_flattened()) {
                let joined = arg.join(before);
                *arg = if joined == before || before == D::default() { joined } else { D::ANY };
            }
        }
        if self.fuel == 0 && !self.known.contains_key(&(func, args.clone())) {
            args.fill([D::ANY; LEVELS]);
        }
        let id = self.instance(func, args);
        if let Some(position) = self.active.iter().position(|&outer| outer == id) {
            self.active[position..].iter().for_each(|&id| self.instances[id].recurs = true);
        } else if self.instances[id].round != self.round {
            self.walk(id);
        }
        id
    }

    fn walk(&mut self, id: InstanceId) {
        let (body, outer) = (&self.program.funcs[self.instances[id].func].body, self.grew);
        self.instances[id].round = self.round;
        self.active.push(id);
        self.learn_all(&body.params, &self.instances[id].args.clone());
        self.grew = true;
        while std::mem::take(&mut self.grew) {
            self.block(body);
        }
        let results = self.get_all(&body.results);
        let instance = &mut self.instances[id];
        self.stale |= instance.recurs && instance.results != results;
        (instance.results, self.grew) = (results, outer);
        self.active.pop();
    }

    fn current(&self) -> InstanceId {
        *self.active.last().expect("an instance is being walked")
    }

    fn get(&self, value: Value) -> Facts<D> {
        let instance = &self.instances[self.current()];
        let values = &self.program.funcs[instance.func].values;
        let constant = |bits: u64| fit(values.ty(value), around(D::constant(bits.cast_signed()), Facts::default()));
        values.bits(value).map_or_else(|| instance.facts[value], constant)
    }

    fn get_all(&self, values: &[Value]) -> Vec<Facts<D>> {
        values.iter().map(|&value| self.get(value)).collect()
    }

    /// Tells whether that was news.
    fn learn(&mut self, value: Value, facts: Facts<D>) -> bool {
        let id = self.current();
        let instance = &mut self.instances[id];
        let joined = fit(self.program.funcs[instance.func].values.ty(value), join(instance.facts[value], facts));
        std::mem::replace(&mut instance.facts[value], joined) != joined
    }

    /// Values beyond the facts may be anything.
    fn learn_all(&mut self, values: &[Value], facts: &[Facts<D>]) {
        for (k, &value) in values.iter().enumerate() {
            self.learn(value, facts.get(k).copied().unwrap_or([D::ANY; LEVELS]));
        }
    }

    fn block(&mut self, block: &Block) {
        for inst in &block.insts {
            match inst.op {
                Op::If => self.branch(inst),
                Op::For(_) | Op::While => self.repeat(inst),
                _ if inst.op.callees().next().is_some() => self.calls(inst),
                _ => self.operation(inst),
            }
        }
    }

    fn branch(&mut self, inst: &Inst) {
        let [condition, ..] = self.get(inst.condition());
        for (side, _) in inst.blocks.iter().zip([true, false]).filter(|&(_, truth)| condition.may_be(truth)) {
            self.block(side);
            self.learn_all(&inst.results, &self.get_all(&side.results));
        }
    }

    fn repeat(&mut self, inst: &Inst) {
        let count = inst.as_index().map(|index| (index, self.get(inst.count())[0]));
        count.into_iter().for_each(|(index, count)| _ = self.learn(index, [count.index(); LEVELS]));
        inst.carries().for_each(|carry| _ = self.learn(carry.param, self.get(carry.initial)));
        self.block(inst.body());
        for carry in inst.carries() {
            self.grew |= self.learn(carry.param, self.get(carry.next));
            self.learn(carry.last, self.get(carry.param));
        }
        inst.sums().for_each(|(_, total)| _ = self.learn(total, [D::ANY; LEVELS]));
        for ((element, array), (_, count)) in inst.builds().zip(count.into_iter().cycle()) {
            self.learn(array, around(count, self.get(element)));
        }
    }

    fn operation(&mut self, inst: &Inst) {
        let args: SmallVec<[_; 4]> = inst.args.iter().map(|&arg| self.get(arg)).collect();
        let rows_of = |[_, rows, cells]: Facts<D>| [rows, cells, D::ANY];
        let results: SmallVec<[_; 2]> = match (&inst.op, &args[..]) {
            (Op::Len | Op::StopGradient | Op::Screen, &[array]) => smallvec![array],
            (Op::Array, elements) => {
                let rows = elements.iter().copied().fold(Facts::default(), join);
                smallvec![around(D::constant(elements.len() as i64), rows)]
            }
            (Op::Index, &[array, _]) => smallvec![rows_of(array)],
            (Op::Take, &[array, _]) => smallvec![array, rows_of(array)],
            (Op::Slice, &[array, _, [length, ..]]) => smallvec![around(length, rows_of(array))],
            (Op::Set, &[array, _, element]) => smallvec![around(array[0], join(rows_of(array), element))],
            (Op::Push, &[array, element]) => {
                let length = D::operate(&Op::Int(crate::ir::IntOp::Add), &[array[0], D::constant(1)]);
                smallvec![around(length, join(rows_of(array), element))]
            }
            (Op::Select, &[[condition, ..], a, b]) => {
                let sides = [(a, true), (b, false)].into_iter().filter(|&(_, truth)| condition.may_be(truth));
                smallvec![sides.map(|(side, _)| side).fold(Facts::default(), join)]
            }
            (Op::Int(_) | Op::Checked(_) | Op::Compare(_) | Op::And | Op::Or | Op::Not, _)
            | (Op::Bound | Op::SameLength | Op::Guard(_), _) => {
                let ints: SmallVec<[_; 4]> = args.iter().map(|arg| arg[0]).collect();
                smallvec![[D::operate(&inst.op, &ints); LEVELS]]
            }
            _ => SmallVec::new(),
        };
        self.learn_all(&inst.results, &results);
    }

    /// A tangent or cotangent has the shape of its value.
    fn calls(&mut self, inst: &Inst) {
        let func = inst.op.callees().next().expect("the operation calls a function");
        let (program, source) = (self.program, &self.program.funcs[func]);
        let args = self.get_all(&inst.args[..source.body.params.len().min(inst.args.len())]);
        let mut callees: SmallVec<[_; 1]> = smallvec![self.call(func, &args)];
        let mut results = self.instances[callees[0]].results.clone();
        let with_reals = |facts: &[Facts<D>], types: Vec<Ty>| -> Vec<_> {
            facts.iter().zip(types).filter(|(_, ty)| program.boxes.holds_reals(*ty)).map(|(&facts, _)| facts).collect()
        };
        match &inst.op {
            Op::Derive(derivative) => match &**derivative {
                Derivative { mode: Mode::Forward, .. } => results.extend(with_reals(&results, source.result_types())),
                Derivative { mode: Mode::Reverse { .. }, wrt, .. } => {
                    results.extend(args.iter().zip(wrt).filter(|(_, wanted)| **wanted).map(|(&facts, _)| facts));
                }
                Derivative { mode: Mode::Jacobian, .. } => {
                    results.push(around(results[0][0], args[args.len() - 1]));
                }
                Derivative { mode: Mode::Jet, .. } => {}
            },
            Op::Ruled(rule) => {
                let Rule { tangent, pullback, jet, .. } = **rule;
                callees.push(self.call(tangent, &[&args[..], &with_reals(&args, source.param_types())].concat()));
                let seeded = [&args[..], &with_reals(&results, source.result_types())].concat();
                callees.extend(pullback.map(|pullback| self.call(pullback, &seeded)));
                callees.extend(jet.map(|jet| self.call(jet, &args)));
            }
            _ => {}
        }
        self.learn_all(&inst.results, &results);
        let id = self.current();
        self.instances[id].callees.insert(inst, callees);
    }
}
