//! Writes instructions into nested blocks. It folds nothing: that is the optimiser's job.

use super::{
    Block, Certificate, Compare, Fault, Func, Inst, IntOp, List, Loop, Op, Order, Rounding, Ty, Value, Values,
};
use crate::source::Span;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

/// A loop needs an [`Op::Flush`] only once in this many iterations.
pub const FLUSH_PERIOD: i64 = 64;

pub struct Builder {
    pub values: Values,
    /// Given to each new instruction.
    pub span: Span,
    /// Given to each new instruction.
    pub rounding: Rounding,
    /// Given to each new instruction.
    pub certificate: Certificate,
    open: Vec<Block>,
}

/// What one iteration of a counted loop gives.
#[derive(Default)]
pub struct Yields {
    pub carries: List,
    pub terms: List,
    pub elements: List,
}

/// Maps the values of code being copied to their copies.
pub type Renaming = FxHashMap<Value, Value>;

impl Builder {
    /// Starts a function with no parameters yet.
    pub fn new(span: Span) -> Builder {
        Builder::over(Values::default(), span)
    }

    /// Starts a block that can use, and adds to, the values of an existing function.
    pub fn over(values: Values, span: Span) -> Builder {
        Builder {
            values,
            span,
            rounding: Rounding::Strict,
            certificate: Certificate::Checks,
            open: vec![Block::default()],
        }
    }

    /// For code that mirrors the accesses of other code.
    pub fn trusted(self) -> Builder {
        Builder { certificate: Certificate::Trusted, ..self }
    }

    /// Runs `write` with a certificate that is no stronger than this one.
    pub fn certified<T>(&mut self, certificate: Certificate, write: impl FnOnce(&mut Builder) -> T) -> T {
        let outer = self.certificate;
        self.certificate = outer.max(certificate);
        let written = write(self);
        self.certificate = outer;
        written
    }

    /// Does the same to arrays that were made with one length, where the checks are on the first.
    pub fn in_step(&mut self, arrays: &[Value], mut write: impl FnMut(&mut Builder, usize, Value) -> Value) -> List {
        let certificate = |k| if k == 0 { Certificate::Checks } else { Certificate::Trusted };
        arrays.iter().enumerate().map(|(k, &array)| self.certified(certificate(k), |b| write(b, k, array))).collect()
    }

    /// Makes new instructions stand for this one.
    pub fn inherit(&mut self, inst: &Inst) {
        (self.span, self.rounding, self.certificate) = (inst.span, inst.rounding, inst.certificate);
    }

    pub fn finish(mut self, name: impl Into<String>, results: &[Value]) -> Func {
        let body = self.close(results);
        Func { name: name.into(), values: self.values, body, ..Func::default() }
    }

    /// Starts a block inside the current one.
    pub fn open(&mut self) {
        self.open.push(Block::default());
    }

    /// Continues a block that was closed, dropping its results.
    pub fn reopen(&mut self, block: Block) {
        self.open.push(block);
    }

    /// Opens a block with the parameters of `block`, and gives that one's instructions, to be written again.
    pub fn rewrite(&mut self, block: &mut Block) -> Vec<Inst> {
        self.reopen(Block { params: std::mem::take(&mut block.params), ..Block::default() });
        std::mem::take(&mut block.insts)
    }

    pub fn close(&mut self, results: &[Value]) -> Block {
        Block { results: results.into(), ..self.open.pop().expect("a block is open") }
    }

    /// The block being written.
    pub fn current(&mut self) -> &mut Block {
        self.open.last_mut().expect("a block is open")
    }

    /// The blocks being written, outermost first.
    pub fn open_blocks(&mut self) -> &mut [Block] {
        &mut self.open
    }

    pub fn blocks(&self) -> &[Block] {
        &self.open
    }

    /// Adds a parameter to the current block.
    pub fn param(&mut self, ty: Ty) -> Value {
        let param = self.values.fresh(ty);
        self.current().params.push(param);
        param
    }

    pub fn params(&mut self, types: &[Ty]) -> List {
        types.iter().map(|&ty| self.param(ty)).collect()
    }

    pub fn ty(&self, value: Value) -> Ty {
        self.values.ty(value)
    }

    pub fn real(&mut self, value: f64) -> Value {
        self.values.constant(Ty::REAL, value.to_bits())
    }

    pub fn int(&mut self, value: i64) -> Value {
        self.values.constant(Ty::INT, value.cast_unsigned())
    }

    pub fn bool(&mut self, value: bool) -> Value {
        self.values.constant(Ty::BOOL, value.into())
    }

    pub fn tag(&mut self, variant: usize) -> Value {
        self.values.constant(Ty::TAG, variant as u64)
    }

    /// Zero, false, the empty array or null: what stands in a leaf that holds nothing.
    pub fn blank(&mut self, ty: Ty) -> Value {
        self.values.constant(ty, 0)
    }

    /// Appends an instruction whose results already exist.
    pub fn push(&mut self, inst: Inst) {
        self.current().insts.push(inst);
    }

    pub fn inst(&mut self, op: Op, args: &[Value], blocks: Vec<Block>, types: &[Ty]) -> List {
        let results: List = types.iter().map(|&ty| self.values.fresh(ty)).collect();
        self.push(Inst { blocks, ..self.unwritten(op, args, results.clone()) });
        results
    }

    /// An instruction, not yet written, for a result that already has uses.
    pub fn defining(&self, result: Value, op: Op, args: &[Value]) -> Inst {
        self.unwritten(op, args, smallvec![result])
    }

    /// The same for any number of results.
    pub fn unwritten(&self, op: Op, args: &[Value], results: List) -> Inst {
        Inst {
            rounding: self.rounding,
            certificate: self.certificate,
            ..Inst::new(op, args.into(), results, self.span)
        }
    }

    /// An operation with one result, of the type given.
    pub fn typed(&mut self, op: Op, args: &[Value], ty: Ty) -> Value {
        self.inst(op, args, Vec::new(), &[ty])[0]
    }

    /// An operation with one result, whose type follows from the arguments.
    pub fn op(&mut self, op: Op, args: &[Value]) -> Value {
        let ty = op.result_type(|k| self.ty(args[k])).expect("the arguments give the result's type");
        self.typed(op, args, ty)
    }

    /// An operation with no result.
    pub fn effect(&mut self, op: Op, args: &[Value]) {
        self.inst(op, args, Vec::new(), &[]);
    }

    pub fn int_op(&mut self, op: IntOp, a: Value, b: Value) -> Value {
        self.op(Op::Int(op), &[a, b])
    }

    /// `value + offset`, known not to overflow.
    pub fn offset(&mut self, value: Value, offset: i64) -> Value {
        let offset = self.int(offset);
        self.int_op(IntOp::Add, value, offset)
    }

    pub fn compare(&mut self, compare: Compare, a: Value, b: Value) -> Value {
        self.op(Op::Compare(compare), &[a, b])
    }

    /// The first int, made to keep the checks behind the second.
    pub fn tie(&mut self, int: Value, checked: Value) -> Value {
        let ok = self.bool(true);
        self.op(Op::Guard(Fault::Never), &[int, ok, checked])
    }

    pub fn is_flush_due(&mut self, index: Value) -> Value {
        let (period, last) = (self.int(FLUSH_PERIOD), self.int(FLUSH_PERIOD - 1));
        let phase = self.int_op(IntOp::Rem, index, period);
        self.compare(Compare::Eq, phase, last)
    }

    /// An [`Op::If`] of two closed blocks.
    pub fn join(&mut self, condition: Value, if_true: Block, if_false: Block) -> List {
        let types = self.values.types(&if_true.results);
        self.inst(Op::If, &[condition], vec![if_true, if_false], &types)
    }

    /// An [`Op::If`]. `side` writes the block for true, then the one for false.
    pub fn branch(&mut self, condition: Value, mut side: impl FnMut(&mut Builder, bool) -> List) -> List {
        let [if_true, if_false] = [true, false].map(|taken| {
            self.open();
            let results = side(self, taken);
            self.close(&results)
        });
        self.join(condition, if_true, if_false)
    }

    /// Starts the body of a counted loop, and gives its index and carries.
    pub fn open_for(&mut self, initial: &[Value]) -> (Value, List) {
        self.open();
        (self.param(Ty::INT), self.params(&self.values.types(initial)))
    }

    /// Ends the body of a counted loop, and gives its last carries, its sums and its arrays.
    pub fn close_for(&mut self, count: Value, initial: &[Value], order: Order, yields: Yields) -> Yields {
        let Yields { carries, terms, elements } = yields;
        let shape = Loop { carries: carries.len(), sums: terms.len(), order, block: 0 };
        let body = self.close(&[&carries[..], &terms, &elements].concat());
        let mut types = self.values.types(&body.results);
        types[shape.carries + shape.sums..].iter_mut().for_each(|ty| *ty = ty.array());
        let results = self.inst(Op::For(shape), &[&[count], initial].concat(), vec![body], &types);
        let (carries, rest) = results.split_at(shape.carries);
        let (terms, elements) = rest.split_at(shape.sums);
        Yields { carries: carries.into(), terms: terms.into(), elements: elements.into() }
    }

    /// A counted loop with no carries or sums. It builds an array of each value that `body` gives.
    pub fn build(&mut self, count: Value, body: impl FnOnce(&mut Builder, Value) -> List) -> List {
        let (index, _) = self.open_for(&[]);
        let elements = body(self, index);
        self.close_for(count, &[], Order::Any, Yields { elements, ..Yields::default() }).elements
    }

    /// Starts the body of a while loop, and gives its carries.
    pub fn open_while(&mut self, initial: &[Value]) -> List {
        self.open();
        self.params(&self.values.types(initial))
    }

    pub fn close_while(&mut self, initial: &[Value], again: Value, next: &[Value]) -> List {
        let body = self.close(&[&[again], next].concat());
        self.inst(Op::While, initial, vec![body], &self.values.types(initial))
    }

    /// The copy of a value of the function that has `from`. Without `from`, the value is this function's own, and
    /// stands for itself unless it was renamed.
    pub fn renamed(&mut self, from: Option<&Values>, renaming: &Renaming, value: Value) -> Value {
        match (renaming.get(&value), from) {
            (Some(&copy), _) => copy,
            (None, Some(from)) => self.values.constant(from.ty(value), from.bits(value).expect("a value in scope")),
            (None, None) => value,
        }
    }

    /// Appends a copy of an instruction and its blocks, and records the copies of what it defines.
    pub fn copy(&mut self, from: Option<&Values>, renaming: &mut Renaming, inst: &Inst) {
        let args = inst.args.iter().map(|&arg| self.renamed(from, renaming, arg)).collect();
        let copy_block = |block: &Block| {
            self.open();
            let params = self.params(&from.unwrap_or(&self.values).types(&block.params));
            let results = self.inline(from, renaming, block, &params);
            self.close(&results)
        };
        let blocks = inst.blocks.iter().map(copy_block).collect();
        let mut results = smallvec![];
        for &result in &inst.results {
            let copy = self.values.fresh(from.unwrap_or(&self.values).ty(result));
            renaming.insert(result, copy);
            results.push(copy);
        }
        self.push(Inst { op: inst.op.clone(), args, blocks, results, ..*inst });
    }

    /// Appends a copy of a block's instructions, with `args` for its parameters, and gives its results.
    pub fn inline(&mut self, from: Option<&Values>, renaming: &mut Renaming, block: &Block, args: &[Value]) -> List {
        renaming.extend(block.params.iter().copied().zip(args.iter().copied()));
        for inst in &block.insts {
            self.copy(from, renaming, inst);
        }
        block.results.iter().map(|&result| self.renamed(from, renaming, result)).collect()
    }
}

impl Op {
    /// The type of the one result, if the arguments settle it. [`Op::Index`] and [`Op::Load`] give their scalar form.
    pub fn result_type(&self, arg: impl Fn(usize) -> Ty) -> Option<Ty> {
        use Op::*;
        let lanes_of = |ty| if ty == Ty::BOOL { Ty::BOOL_LANES } else { Ty::REAL_LANES };
        Some(match self {
            Add | Sub | Mul | Div | Neg | MulAdd | Scale | ScaleAdd | Sqrt | Abs | Floor | Ceil | Min | Max => arg(0),
            Flush | Over => arg(0),
            Unary(_) | Binary(_) | Indexed(_) | And | Or | Not | Slice | Set | Push | StopGradient | Screen => arg(0),
            Int(_) | Checked(_) | ToInt | Bits | Bound | SameLength | Guard(_) | Len | ArgExtreme { .. } => Ty::INT,
            ToReal | Uniform | Normal | Probe | SumLanes => Ty::REAL,
            Compare(_) if arg(0) == Ty::REAL_LANES => Ty::BOOL_LANES,
            Compare(_) | IsNull | AnyLane => Ty::BOOL,
            Select => arg(1),
            Index | Load if arg(0).is_array() => arg(0).element(),
            NewShadow | Fork | SliceShadow => Ty::SHADOW,
            Cells | FieldCell(_) | Collect => Ty::REAL_ARRAY,
            Splat | Join => lanes_of(arg(0)),
            Lane(_) if arg(0) == Ty::BOOL_LANES => Ty::BOOL,
            Lane(_) => Ty::REAL,
            _ => return None,
        })
    }
}
