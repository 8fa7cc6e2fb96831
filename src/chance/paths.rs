//! Runs through every path of some reduced code, and gathers where they end.

use super::writer::Writer;
use crate::error::Outcome;
use crate::ir::{Block, BoxId, Builder, Chance, Compare, Fault, FuncId, Inst, List, Op, Ty, Value, Yields};
use crate::source::Span;
use smallvec::smallvec;

/// The most states of one table, or of one system of equations.
pub const MAX_STATES: i64 = 1_000_000;
/// The most paths into them.
pub const MAX_PATHS: i64 = 8_000_000;
/// The most ints, reals and tags that the ends of those paths hold.
const MAX_WORDS: i64 = 64_000_000;

/// `digits * exp(scale)`
pub type Weight = [Value; 2];

/// An array for each value of a state, and then two for its weight.
#[derive(Clone)]
pub struct Table(pub List);

impl Table {
    pub fn columns(&self) -> &[Value] {
        &self.0[..self.0.len() - 2]
    }

    pub fn weights(&self) -> Weight {
        *self.0.last_chunk().expect("a table has weights")
    }
}

/// Paths that have not been merged.
pub struct Paths {
    /// The state at the end of each, spelled as ints, and where each one's words end.
    pub spelling: [Value; 2],
    pub table: Table,
}

impl Paths {
    pub fn of(leaves: &[Value]) -> Paths {
        Paths { spelling: [leaves[0], leaves[1]], table: Table(leaves[2..].into()) }
    }
}

/// Where paths end.
pub enum Sink {
    /// One state. Its leaves are whether a path has got there, its weight and its values.
    Total { adds: bool },
    /// The leaves of [`Paths`].
    List(Listing),
}

pub struct Listing {
    /// The type of each column. A value goes to the first column of its type that is free.
    pub types: Vec<Ty>,
    /// How many values at the start of a state are left out of its spelling.
    pub unspelled: usize,
    /// The error past a limit.
    pub excess: (Fault, Span),
}

impl Listing {
    /// The column of each value of a state.
    pub fn columns(&self, state: &[Ty]) -> Vec<usize> {
        let mut free = vec![true; self.types.len()];
        let column = |ty: &Ty| {
            let k = (0..free.len()).find(|&k| free[k] && self.types[k] == *ty).expect("there are enough columns");
            free[k] = false;
            k
        };
        state.iter().map(column).collect()
    }
}

impl Writer<'_, '_> {
    pub fn unit_weight(&mut self) -> Weight {
        [self.b.real(1.0), self.b.real(0.0)]
    }

    pub fn times(&mut self, a: Weight, b: Weight) -> Weight {
        let [one, zero] = self.unit_weight();
        if a[0] != one && b[0] != one {
            return *self.call("times", &[a, b].concat()).first_chunk().expect("a weight");
        }
        let scale = if a[1] == zero { b[1] } else { self.b.op(Op::Add, &[a[1], b[1]]) };
        [if a[0] == one { b[0] } else { a[0] }, scale]
    }

    /// For states that hold these values, of which the error past a limit names those that the source does.
    pub fn listing(&self, types: Vec<Ty>, state: &[Value]) -> Listing {
        let named = |wanted: &dyn Fn(Value) -> bool| {
            let labels = state.iter().filter(|&&value| wanted(value)).filter_map(|value| self.labels.get(value));
            let labels: std::collections::BTreeSet<_> = labels.map(|label| format!("`{label}`")).collect();
            Some(labels.into_iter().collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty())
        };
        let cause = match (named(&|value| self.b.ty(value).base == Ty::REAL.base), named(&|_| true)) {
            (Some(reals), _) => format!(", because the reals in {reals} change from one to the next"),
            (_, Some(all)) => format!(", which differ in {all}"),
            _ => String::new(),
        };
        let message = format!(
            "these random choices lead to too many states{cause}. An exact handler takes up to {MAX_STATES} states and \
             {MAX_PATHS} steps between them; `estimate` samples instead"
        );
        Listing { types, unspelled: 0, excess: (Fault::Message(message.into()), self.b.span) }
    }

    /// Fails unless the count is within its limit.
    pub fn limit(&mut self, listing: &Listing, count: Value, limit: i64) {
        let limit = self.b.int(limit);
        let ok = self.b.compare(Compare::Le, count, limit);
        self.b.push(Inst::new(Op::Assert(listing.excess.0.clone()), smallvec![ok], List::new(), listing.excess.1));
    }

    /// The leaves of no paths.
    pub fn no_paths(&mut self, listing: &Listing) -> List {
        let types = [&[Ty::INT; 2], &listing.types[..], &[Ty::REAL; 2]].concat();
        types.into_iter().map(|ty| self.b.blank(ty.array())).collect()
    }

    /// The table of where reduced code ends, with equal states merged.
    pub fn table(&mut self, code: Vec<Inst>, state: &[Value]) -> Outcome<Table> {
        let listing = self.listing(self.b.values.types(state), state);
        let (none, unit, sink) = (self.no_paths(&listing), self.unit_weight(), Sink::List(listing));
        let Paths { spelling, table } = Paths::of(&self.enumerate(code, unit, &sink, none)?);
        let merged = self.call("merge", &[spelling, table.weights()].concat());
        let count = self.b.op(Op::Len, &merged[..1]);
        if let Sink::List(listing) = &sink {
            self.limit(listing, count, MAX_STATES);
        }
        Ok(Table([&self.gather(table.columns(), merged[0])[..], &merged[1..]].concat().into()))
    }

    /// For reduced code that ends in one state at most: whether it ends, its weight and that state.
    pub fn total(&mut self, code: Vec<Inst>, state: &[Ty]) -> Outcome<(Value, Weight, List)> {
        let (adds, may_drop) = (code.iter().any(|it| self.may_fork(it)), code.iter().any(|it| self.may_drop(it)));
        let mut none: List = smallvec![self.b.bool(false)];
        none.extend(self.call("nothing", &[]));
        none.extend(state.iter().map(|&ty| self.b.blank(ty)));
        let unit = self.unit_weight();
        let total = self.enumerate(code, unit, &Sink::Total { adds }, none)?;
        Ok((if may_drop { total[0] } else { self.b.bool(true) }, [total[1], total[2]], total[3..].into()))
    }

    /// Writes plain code that adds each path to the `leaves` of a sink, and gives the new ones.
    pub fn enumerate(&mut self, code: Vec<Inst>, mut weight: Weight, sink: &Sink, leaves: List) -> Outcome<List> {
        let mut code = code.into_iter();
        while let Some(inst) = code.next() {
            self.b.span = inst.span;
            match inst.op {
                Op::Chance(Chance::Weigh) => weight = self.times(weight, inst.operands()),
                Op::Chance(Chance::Observe | Chance::Skip) => {
                    let rest = |this: &mut Self| this.enumerate(code.collect(), weight, sink, leaves.clone());
                    return self.only_if(inst.subject(), &leaves, rest);
                }
                Op::Chance(Chance::Fork) => {
                    let each = self.counted(inst.subject(), &leaves, |this, index, leaves| {
                        this.alias(&inst.results, &[index]);
                        let carries = this.enumerate(code.collect(), weight, sink, leaves)?;
                        Ok(Yields { carries, ..Yields::default() })
                    });
                    return Ok(each?.carries);
                }
                Op::Chance(Chance::Goto(target)) => return Ok(self.arrive(sink, leaves, (target, &inst.args), weight)),
                Op::If if self.has_effects(&inst) => {
                    let (condition, mut sides) = (inst.condition(), Vec::<Block>::new());
                    for side in inst.blocks {
                        self.b.open();
                        let leaves = self.enumerate(side.insts, weight, sink, leaves.clone())?;
                        sides.push(self.b.close(&leaves));
                    }
                    return Ok(self.b.join(condition, sides.remove(0), sides.remove(0)));
                }
                _ => self.b.push(inst),
            }
        }
        unreachable!("every path has an end")
    }

    fn arrive(&mut self, sink: &Sink, leaves: List, (target, state): (usize, &[Value]), weight: Weight) -> List {
        let listing = match sink {
            Sink::Total { adds } => {
                let sum = if *adds { self.call("plus", &[&leaves[1..3], &weight].concat()) } else { weight[..].into() };
                return [&[self.b.bool(true)], &sum[..], state].concat().into();
            }
            Sink::List(listing) => listing,
        };
        let target = self.b.int(target as i64);
        let spelled = [&[target], &state[listing.unspelled..]].concat();
        let words = spelled.into_iter().fold(leaves[0], |words, value| self.spell(words, value));
        let mut row: List = listing.types.iter().map(|&ty| self.b.blank(ty)).collect();
        listing.columns(&self.b.values.types(state)).into_iter().zip(state).for_each(|(k, &value)| row[k] = value);
        let [end, count] = [words, leaves[1]].map(|array| self.b.op(Op::Len, &[array]));
        self.limit(listing, end, MAX_WORDS);
        self.limit(listing, count, MAX_PATHS - 1);
        let pairs = leaves[1..].iter().zip([&[end], &row[..], &weight].concat());
        [words].into_iter().chain(pairs.map(|(&array, item)| self.b.op(Op::Push, &[array, item]))).collect()
    }

    /// Appends ints to `words` that tell a value from every other of its type.
    pub fn spell(&mut self, words: Value, mut value: Value) -> Value {
        let program = self.expander.host.program();
        if program.boxes.holds_reals(self.b.ty(value)) {
            value = self.b.op(Op::StopGradient, &[value]);
        }
        Speller { program, spellers: &mut self.expander.spellers }.spell(&mut self.b, words, value)
    }
}

struct Speller<'a> {
    program: &'a mut crate::ir::Program,
    spellers: &'a mut rustc_hash::FxHashMap<BoxId, FuncId>,
}

impl Speller<'_> {
    fn spell(&mut self, b: &mut Builder, words: Value, value: Value) -> Value {
        let ty = b.ty(value);
        if let Some(id) = ty.as_box() {
            let (speller, is_null) = (self.box_speller(id, b.span), b.op(Op::IsNull, &[value]));
            let words = self.spell(b, words, is_null);
            let fields = |b: &mut Builder| b.typed(Op::Call(speller), &[words, value], Ty::INT.array());
            return b.branch(is_null, |b, is_null| smallvec![if is_null { words } else { fields(b) }])[0];
        }
        if !ty.is_array() {
            let word = if ty == Ty::INT { value } else { b.op(Op::Bits, &[value]) };
            return b.op(Op::Push, &[words, word]);
        }
        let length = b.op(Op::Len, &[value]);
        let initial = [self.spell(b, words, length)];
        let (index, words) = b.open_for(&initial);
        let element = b.op(Op::Index, &[value, index]);
        let yields = Yields { carries: smallvec![self.spell(b, words[0], element)], ..Yields::default() };
        b.close_for(length, &initial, crate::ir::Order::Any, yields).carries[0]
    }

    fn box_speller(&mut self, id: BoxId, span: Span) -> FuncId {
        if let Some(&speller) = self.spellers.get(&id) {
            return speller;
        }
        let (speller, mut b) = (self.program.reserve(), Builder::new(span).trusted());
        self.spellers.insert(id, speller);
        let (mut words, boxed) = (b.param(Ty::INT.array()), b.param(Ty::boxed(id)));
        for (k, ty) in self.program.boxes.fields(id).to_vec().into_iter().enumerate() {
            let field = b.typed(Op::Field(k), &[boxed], ty);
            words = self.spell(&mut b, words, field);
        }
        self.program.funcs[speller] = b.finish("spell", &[words]);
        speller
    }
}
