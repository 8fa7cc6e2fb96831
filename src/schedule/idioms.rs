//! Recognises the loops that only take dot products and add multiples of strips, which matrix products are made of.

use crate::ir::{Inst, IntOp, List, Op, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// Each addition is a pass over its target, so many are better made in one loop.
const MAX_ADDITIONS: usize = 8;

/// Consecutive reals of an array, from `start` on.
#[derive(Clone, Copy)]
pub struct Strip {
    pub array: Value,
    pub start: Option<Value>,
    /// If there is one, the array holds rows or their shadows, and the reals are in this column of them.
    pub column: Option<Value>,
    /// If there is one, the array holds its rows end to end, this far apart. `start` and `column` then add up.
    pub stride: Option<Value>,
}

/// `absorbing` tells [`Op::Scale`] from [`Op::Mul`].
pub struct Dot {
    pub strips: [Strip; 2],
    pub negated: bool,
    pub absorbing: bool,
}

pub struct Addition {
    pub target: Strip,
    pub factor: Option<Value>,
    pub source: Strip,
    /// Whether the product is subtracted.
    pub negated: bool,
    pub absorbing: bool,
    /// Whether the sum is rounded once. Nothing for an accumulation, which may be rounded in any way.
    pub fused: Option<bool>,
}

/// All that a loop does.
pub struct Kernels {
    pub dots: Vec<Dot>,
    pub additions: Vec<Addition>,
}

struct Body<'a> {
    index: Value,
    local: FxHashSet<Value>,
    written: FxHashSet<Value>,
    definitions: FxHashMap<Value, &'a Inst>,
}

impl Body<'_> {
    fn outer(&self, value: Value) -> Option<Value> {
        (!self.local.contains(&value)).then_some(value)
    }

    /// Tries `pattern` on the two arguments of the operation that defines a value, in either order.
    fn commuted<T>(&self, value: Value, ops: &[Op], pattern: impl Fn(Value, Value) -> Option<T>) -> Option<T> {
        let args = &self.definitions.get(&value).filter(|inst| ops.contains(&inst.op))?.args;
        pattern(args[0], args[1]).or_else(|| pattern(args[1], args[0]))
    }

    fn strip(&self, array: Value, index: Value) -> Option<Strip> {
        if let Some(view) = self.definitions.get(&array) {
            let row = if view.op == Op::Cells { self.definitions.get(&view.subject())? } else { view };
            let rows = (row.op == Op::Index).then(|| self.strip(row.subject(), row.position()))??;
            return rows.column.is_none().then_some(Strip { column: Some(self.outer(index)?), ..rows });
        }
        let (mut offsets, array) = (List::new(), self.outer(array)?);
        let step = self.without_offsets(index, &mut offsets);
        let stride = self.commuted(step, &[Op::Int(IntOp::Mul)], |it, by| self.outer(by).filter(|_| it == self.index));
        let (start, column) = match (stride, &offsets[..]) {
            (None, [] | [_]) if step == self.index => (offsets.first().copied(), None),
            (Some(_), &[column]) => (None, Some(column)),
            (Some(_), &[start, column]) => (Some(start), Some(column)),
            _ => return None,
        };
        Some(Strip { array, start, column, stride })
    }

    /// An int without the values from outside the loop that are added to it, which go to `offsets`.
    fn without_offsets(&self, int: Value, offsets: &mut List) -> Value {
        let Some((rest, offset)) = self.commuted(int, &[Op::Int(IntOp::Add)], |rest, it| Some((rest, self.outer(it)?)))
        else {
            return int;
        };
        offsets.push(offset);
        self.without_offsets(rest, offsets)
    }

    /// The strip that a value is an element of, and whether it is that element negated.
    fn read(&self, value: Value) -> Option<(Strip, bool)> {
        let inst = self.definitions.get(&value)?;
        match inst.op {
            Op::Neg => self.read(inst.subject()).map(|(strip, negated)| (strip, !negated)),
            Op::Index | Op::Load if !self.written.contains(&inst.subject()) => {
                Some((self.strip(inst.subject(), inst.position())?, false))
            }
            _ => None,
        }
    }

    fn dot(&self, term: Value) -> Option<Dot> {
        let [a, b] = self.commuted(term, &[Op::Mul, Op::Scale], |a, b| Some([self.read(a)?, self.read(b)?]))?;
        Some(Dot { strips: [a.0, b.0], negated: a.1 != b.1, absorbing: self.definitions[&term].op == Op::Scale })
    }

    /// A product of an element of a strip, as its factor, that strip and whether it is negated.
    fn multiple(&self, term: Value, products: &[Op]) -> Option<(Option<Value>, (Strip, bool))> {
        let scaled = |factor, item| Some((Some(self.outer(factor)?), self.read(item)?));
        self.read(term).map(|all| (None, all)).or_else(|| self.commuted(term, products, scaled))
    }

    /// An addition for each term of what is accumulated.
    fn accumulation(&self, target: Strip, term: Value, additions: &mut Vec<Addition>) -> Option<()> {
        let sum = self.definitions.get(&term).filter(|_| additions.len() < MAX_ADDITIONS)?;
        if sum.op == Op::Add {
            return sum.args.iter().try_for_each(|&term| self.accumulation(target, term, additions));
        }
        let (factor, (source, negated)) = self.multiple(term, &[Op::Scale, Op::ScaleAdd])?;
        additions.push(Addition { target, factor, source, negated, absorbing: true, fused: None });
        if sum.op == Op::ScaleAdd { self.accumulation(target, sum.addend(), additions) } else { Some(()) }
    }

    /// A store of what was there plus a product.
    fn update(&self, target: Strip, store: &Inst) -> Option<Addition> {
        let is_old = |old| {
            self.definitions.get(&old).is_some_and(|load| load.op == Op::Load && load.args[..] == store.args[..2])
        };
        let (new, sum) = (store.item(), self.definitions.get(&store.item())?);
        let (term, fused) = match sum.op {
            Op::Sub
                if let [old, term] = sum.operands()
                    && is_old(old) =>
            {
                (term, false)
            }
            Op::MulAdd | Op::ScaleAdd if is_old(sum.addend()) => (new, true),
            _ => (self.commuted(new, &[Op::Add], |old, term| is_old(old).then_some(term))?, false),
        };
        let products = if fused { [Op::MulAdd, Op::ScaleAdd] } else { [Op::Mul, Op::Scale] };
        let (factor, (source, negated)) = self.multiple(term, &products)?;
        let absorbing = matches!(self.definitions[&term].op, Op::Scale | Op::ScaleAdd);
        let negated = negated != (sum.op == Op::Sub);
        Some(Addition { target, factor, source, negated, absorbing, fused: Some(fused) })
    }
}

impl Kernels {
    pub fn find(the_loop: &Inst) -> Option<Kernels> {
        use Op::*;
        let block = &the_loop.blocks[0];
        let is_plain = |inst: &Inst| {
            matches!(inst.op, Int(_) | Index | Load | Store | Accumulate | Cells)
                || matches!(inst.op, Mul | Scale | Add | Sub | Neg | MulAdd | ScaleAdd)
        };
        let stores = block.insts.iter().filter(|inst| inst.op == Store).count();
        if the_loop.op == While || the_loop.args.len() > 1 || stores > 1 || !block.insts.iter().all(is_plain) {
            return None;
        }
        let definitions = block.insts.iter().filter_map(|inst| Some((*inst.results.first()?, inst))).collect();
        let writes = block.insts.iter().filter(|inst| matches!(inst.op, Store | Accumulate));
        let written = writes.clone().map(|write| write.subject()).collect();
        let body = Body { index: block.params[0], local: block.defined().collect(), written, definitions };
        let mut additions = Vec::new();
        for write in writes {
            let target = body.strip(write.subject(), write.position())?;
            match write.op {
                Store => additions.push(body.update(target, write)?),
                _ => body.accumulation(target, write.item(), &mut additions)?,
            }
        }
        let dots = the_loop.sums().map(|(term, _)| body.dot(term)).collect::<Option<_>>()?;
        (stores == 0 || additions.len() == 1).then_some(Kernels { dots, additions })
    }
}
