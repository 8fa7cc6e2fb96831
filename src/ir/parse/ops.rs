//! Reads an operation, with its attributes and its callee.

use super::{Outcome, Parser};
use crate::ir::print::mnemonic;
use crate::ir::{Compare, Derivative, Fault, IntOp, Kernel, Loop, Mask, Mode, Op, Order, ParallelLoop, Rule};
use gradlift_runtime::kernels::matrix::Product;
use gradlift_runtime::math::{Binary, Indexed, Unary};
use gradlift_runtime::split::Capture;
use rustc_hash::FxHashMap;
use std::sync::{Arc, LazyLock};

impl Parser<'_> {
    pub(super) fn op(&mut self) -> Outcome<Op> {
        let name = self.word()?;
        let has_attributes = self.lexer.remainder().starts_with('[');
        if has_attributes {
            self.expect("[")?;
        }
        Ok(match (name, has_attributes) {
            ("guard", true) => Op::Guard(self.fault()?),
            ("assert", true) => Op::Assert(self.fault()?),
            ("for", false) => Op::For(Loop { carries: 0, sums: 0, order: Order::Any, block: 0 }),
            ("for", true) => Op::For(self.shape()?),
            ("call", false) => Op::Call(self.func_id()?),
            ("call", true) => Op::Ruled(Arc::new(self.rule()?)),
            ("checkpoint", false) => Op::Checkpoint(self.func_id()?),
            ("parallel", true) => Op::Parallel(Arc::new(self.parallel()?)),
            ("jvp" | "vjp" | "jet" | "jacobian", true) => Op::Derive(Arc::new(self.derivative(name)?)),
            (_, true) => return Err(format!("`{name}` has no attributes")),
            (_, false) => self.plain_op(name)?,
        })
    }

    fn plain_op(&mut self, word: &str) -> Outcome<Op> {
        static BY_NAME: LazyLock<FxHashMap<String, Op>> =
            LazyLock::new(|| plain_ops().into_iter().map(|op| (mnemonic(&op), op)).collect());

        // The fields of a kernel are part of its name.
        let line = self.lexer.remainder().lines().next().unwrap_or_default();
        let fields = line.rfind('}').filter(|_| word.starts_with("kernel.")).map_or("", |end| &line[..=end]);
        self.lexer.bump(fields.len());
        let name = format!("{word}{fields}");
        let number = word.rsplit('.').next().and_then(|number| number.parse().ok());
        let mut numbered = number.into_iter().flat_map(|k| [Op::Field(k), Op::FieldCell(k), Op::Lane(k)]);
        let found = BY_NAME.get(&name).cloned().or_else(|| numbered.find(|op| mnemonic(op) == name));
        found.ok_or_else(|| format!("there is no operation `{name}`"))
    }

    /// Reads `key: value`, if that key comes next.
    fn attribute<T>(&mut self, key: &str, value: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<Option<T>> {
        if !self.eat(key) {
            return Ok(None);
        }
        let value = self.expect(":").and_then(|()| value(self))?;
        self.eat(",");
        Ok(Some(value))
    }

    fn required<T>(&mut self, key: &str, value: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        self.attribute(key, value)?.ok_or_else(|| format!("expected `{key}`"))
    }

    fn fault(&mut self) -> Outcome<Fault> {
        let fault = match self.attribute("asserted", Self::text)? {
            Some(text) => Fault::Asserted(text),
            None if self.peek().starts_with('"') => Fault::Message(self.text()?),
            None => self.variant([Fault::OutOfBounds, Fault::Lengths, Fault::Never, Fault::Unchecked, Fault::Tie])?,
        };
        self.expect("]").map(|()| fault)
    }

    fn text(&mut self) -> Outcome<Arc<str>> {
        self.lexer.next();
        serde_json::from_str::<String>(self.lexer.slice()).map(Arc::from).map_err(|error| error.to_string())
    }

    fn shape(&mut self) -> Outcome<Loop> {
        let sums = self.attribute("sums", Self::number)?.unwrap_or(0);
        let order = self.attribute("order", |this| this.variant([Order::Sequential, Order::Lanes]))?;
        let block = self.attribute("block", Self::number)?.unwrap_or(0);
        self.expect("]").map(|()| Loop { carries: 0, sums, order: order.unwrap_or(Order::Any), block })
    }

    fn rule(&mut self) -> Outcome<Rule> {
        let tangent = self.required("rule", Self::func_id)?;
        let (pullback, jet) = (self.attribute("pullback", Self::func_id)?, self.attribute("jet", Self::func_id)?);
        self.expect("]")?;
        Ok(Rule { func: self.func_id()?, tangent, pullback, jet })
    }

    fn parallel(&mut self) -> Outcome<ParallelLoop> {
        use Capture::*;
        let block = self.required("block", Self::number)?;
        let capture = |this: &mut Self| this.variant([Read, Filled, Added, AddedInStep, CellsInStep, Drained]);
        let captures = self.required("captures", |this| this.list("(", ")", capture))?;
        self.expect("]")?;
        Ok(ParallelLoop { func: self.func_id()?, block, captures })
    }

    fn derivative(&mut self, name: &str) -> Outcome<Derivative> {
        let wrt = self.required("wrt", Self::mask)?;
        let mode = match name {
            "jvp" => Mode::Forward,
            "vjp" => Mode::Reverse { seeded: self.required("seeded", Self::mask)? },
            "jet" => Mode::Jet,
            _ => Mode::Jacobian,
        };
        self.expect("]")?;
        Ok(Derivative { func: self.func_id()?, wrt, mode })
    }

    fn mask(&mut self) -> Outcome<Mask> {
        self.list("(", ")", |this| Ok(this.number::<u8>()? != 0))
    }
}

/// Every operation that its [`mnemonic`] tells all about, but for those with a number.
#[rustfmt::skip]
pub(super) fn plain_ops() -> Vec<Op> {
    let mut ops = {
        use Op::*;
        vec![
            Add, Sub, Mul, Div, Neg, MulAdd, Scale, ScaleAdd, Flush, Sqrt, Abs, Floor, Ceil, Min, Max,
            ToReal, ToInt, Bits, And, Or, Not, Select, Uniform, Normal, Bound, SameLength,
            Array, Len, Index, Slice, Set, Take, Push, Pack, IsNull, If, While, Endless,
            StopGradient, Over, Screen, Probe,
            NewShadow, PackShadow, Fork, Rejoin, Extend, SliceShadow, Cells, Collect,
            Alloc, Own, Hold, Track, Load, Store, Put, Accumulate,
            LoadPairs, StorePairs, Splat, Join, SumLanes, AnyLane,
        ]
    };
    ops.extend(Unary::ALL.iter().copied().map(Op::Unary));
    ops.extend(Binary::ALL.iter().copied().map(Op::Binary));
    ops.extend(Indexed::ALL.iter().copied().map(Op::Indexed));
    ops.extend([Compare::Eq, Compare::Ne, Compare::Lt, Compare::Le].map(Op::Compare));
    ops.extend([false, true].map(|largest| Op::ArgExtreme { largest }));
    for op in [IntOp::Add, IntOp::Sub, IntOp::Mul, IntOp::Div, IntOp::Rem, IntOp::Min, IntOp::Max] {
        ops.extend([Op::Int(op), Op::Checked(op)]);
    }
    ops.extend(kernels().into_iter().map(Op::Kernel));
    ops
}

fn kernels() -> Vec<Kernel> {
    use {Kernel::*, Product::*};
    let mut kernels = vec![Normals];
    let mut products = vec![ColumnDots];
    for flag in [false, true] {
        kernels.push(LaneExtremes { largest: flag });
        products.extend([Dots { sequential: flag }, Combination { fused: flag }, Outer { shadows: flag }]);
    }
    for (interleaved, absorbing) in [(false, false), (false, true), (true, false), (true, true)] {
        kernels.extend(products.iter().map(|&product| Matrix { product, interleaved, absorbing }));
    }
    kernels
}
