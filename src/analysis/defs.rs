//! Where each value comes from.

use crate::ir::{Carry, Func, Inst, Op, Value, Values};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

pub struct Defs<'a> {
    pub values: &'a Values,
    /// In order.
    sites: Vec<Site<'a>>,
    orders: Orders,
}

/// A table for all of a function's values would cost a small part of it too much.
enum Orders {
    Dense(SecondaryMap<Value, u32>),
    Sparse(FxHashMap<Value, u32>),
}

#[derive(Clone, Copy)]
struct Site<'a> {
    inst: &'a Inst,
    is_param: bool,
    in_loop: bool,
    /// Which of the results or parameters this is.
    slot: u32,
    start: u32,
}

impl<'a> Defs<'a> {
    pub fn new(func: &'a Func) -> Defs<'a> {
        Defs::with(&func.values, &func.body.insts, Orders::Dense(SecondaryMap::with_capacity(func.values.count())))
    }

    /// Knows only what these instructions define.
    pub fn within(values: &'a Values, insts: &'a [Inst]) -> Defs<'a> {
        Defs::with(values, insts, Orders::Sparse(FxHashMap::default()))
    }

    fn with(values: &'a Values, insts: &'a [Inst], orders: Orders) -> Defs<'a> {
        let mut defs = Defs { values, sites: Vec::new(), orders };
        defs.record(insts, false);
        defs
    }

    fn record(&mut self, insts: &'a [Inst], in_loop: bool) {
        for inst in insts {
            let start = self.sites.len() as u32 + 1;
            for block in &inst.blocks {
                self.define(&block.params, inst, true, true, start);
                self.record(&block.insts, in_loop || inst.op.is_loop());
            }
            self.define(&inst.results, inst, false, in_loop, start);
        }
    }

    fn define(&mut self, values: &[Value], inst: &'a Inst, is_param: bool, in_loop: bool, start: u32) {
        for (slot, &value) in (0..).zip(values) {
            self.sites.push(Site { inst, is_param, in_loop, slot, start });
            match &mut self.orders {
                Orders::Dense(orders) => orders[value] = self.sites.len() as u32,
                Orders::Sparse(orders) => _ = orders.insert(value, self.sites.len() as u32),
            }
        }
    }

    fn site(&self, value: Value) -> Option<&Site<'a>> {
        self.sites.get((self.order(value) as usize).checked_sub(1)?)
    }

    /// The instruction that has this result.
    pub fn inst(&self, value: Value) -> Option<&'a Inst> {
        self.site(value).filter(|site| !site.is_param).map(|site| site.inst)
    }

    /// The operation and arguments of the instruction that has this result.
    pub fn op(&self, value: Value) -> Option<(&'a Op, &'a [Value])> {
        self.inst(value).map(|inst| (&inst.op, &inst.args[..]))
    }

    /// The count of the loop that has this index.
    pub fn count(&self, index: Value) -> Option<Value> {
        let site = self.site(index)?;
        (site.is_param && site.slot == 0 && site.inst.op != Op::While).then(|| site.inst.count())
    }

    /// The carry that has this parameter or last value.
    pub fn carry(&self, value: Value) -> Option<Carry> {
        let site = self.site(value)?;
        let index = usize::from(site.is_param && site.inst.op != Op::While);
        site.inst.carry((site.slot as usize).checked_sub(index)?)
    }

    /// The condition to go round again of the `while` loop that has this parameter.
    pub fn again(&self, param: Value) -> Option<Value> {
        let site = self.site(param).filter(|site| site.is_param && site.inst.op == Op::While)?;
        Some(site.inst.condition())
    }

    /// What each side gives for this result of a branch.
    pub fn sides(&self, value: Value) -> Option<[Value; 2]> {
        let site = self.site(value).filter(|site| site.inst.op == Op::If)?;
        Some(site.inst.sides().map(|side| side.results[site.slot as usize]))
    }

    /// Rises along the program, and is 0 for constants and whatever comes from outside.
    pub fn order(&self, value: Value) -> u32 {
        match &self.orders {
            Orders::Dense(orders) => orders[value],
            Orders::Sparse(orders) => orders.get(&value).copied().unwrap_or(0),
        }
    }

    /// The order of the first value that is defined inside or by the instruction that gives this one.
    pub fn start(&self, value: Value) -> u32 {
        self.site(value).map_or(0, |site| site.start)
    }

    pub fn is_in_loop(&self, value: Value) -> bool {
        self.site(value).is_some_and(|site| site.in_loop)
    }

    /// The int that a chain of checks passes through.
    pub fn unchecked(&self, mut value: Value) -> Value {
        for _ in 0..16 {
            match self.inst(value) {
                Some(check) if check.op.is_check() => value = check.passed(),
                _ => break,
            }
        }
        value
    }

    /// The lengths of the levels of a short array that is written out, as far as its rows agree.
    pub fn literal_shape(&self, array: Value) -> Vec<usize> {
        let Some((Op::Array, elements @ [first, ..])) = self.op(array) else { return Vec::new() };
        if elements.len() > super::shapes::SHORT {
            return Vec::new();
        }
        let is_shallow = self.values.ty(array).depth <= super::shapes::LEVELS as u32;
        let row = if is_shallow { self.literal_shape(*first) } else { Vec::new() };
        let agree = !row.is_empty() && elements[1..].iter().all(|&element| self.literal_shape(element) == row);
        super::shapes::short_levels(std::iter::once(elements.len()).chain(row.into_iter().filter(|_| agree)))
    }
}
