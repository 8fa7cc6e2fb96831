//! The operands of each kind of operation, by name. Asking an operation of another kind is a fault of the compiler.

use super::{Block, Inst, Loop, Op, Value};

/// A read or write of one element, or of consecutive lanes.
#[derive(Clone, Copy)]
pub struct Access {
    pub array: Value,
    pub index: Value,
    /// What is written or added.
    pub item: Option<Value>,
}

impl Inst {
    /// The first `N` operands, for a pattern to name.
    pub fn operands<const N: usize>(&self) -> [Value; N] {
        *self.args.first_chunk().expect("the operation has that many operands")
    }

    /// Whether this is an [`Op::Screen`] with a condition of its own.
    pub fn is_watch(&self) -> bool {
        self.op == Op::Screen && self.args.len() == 2
    }

    pub fn set_subject(&mut self, subject: Value) {
        self.args[0] = subject;
    }

    /// The index of an access.
    pub fn position(&self) -> Value {
        self.access().index
    }

    /// What a write stores, adds or pushes.
    pub fn item(&self) -> Value {
        if self.op == Op::Push { self.args[1] } else { self.access().item.expect("the operation writes") }
    }

    /// Makes an access go to another element.
    pub fn set_position(&mut self, index: Value) {
        debug_assert!(self.as_access().is_some());
        self.args[1] = index;
    }

    /// The two results of an [`Op::Take`]: the array without the element, and the element.
    pub fn taken(&self) -> [Value; 2] {
        debug_assert!(self.op == Op::Take);
        [self.results[0], self.results[1]]
    }

    pub fn as_access(&self) -> Option<Access> {
        use Op::*;
        matches!(self.op, Index | Load | Take | Set | Store | Put | Accumulate).then(|| Access {
            array: self.args[0],
            index: self.args[1],
            item: self.args.get(2).copied(),
        })
    }

    pub fn access(&self) -> Access {
        self.as_access().expect("the operation reads or writes an element")
    }

    /// The first operand: the only one, or the array, box or shadow that the operation works on.
    pub fn subject(&self) -> Value {
        self.args[0]
    }

    /// What a fused multiply adds to its product.
    pub fn addend(&self) -> Value {
        debug_assert!(matches!(self.op, Op::MulAdd | Op::ScaleAdd));
        self.args[2]
    }

    /// The int that a check passes through.
    pub fn passed(&self) -> Value {
        debug_assert!(self.op.is_check());
        self.args[0]
    }

    /// What a branch or an assertion tests, or what makes a while loop go round again.
    pub fn condition(&self) -> Value {
        debug_assert!(matches!(self.op, Op::If | Op::Select | Op::Assert(_) | Op::While));
        if self.op == Op::While { self.body().results[0] } else { self.args[0] }
    }

    /// The ints that an assertion shows when it fails.
    pub fn shown(&self) -> &[Value] {
        debug_assert!(matches!(self.op, Op::Assert(_)));
        &self.args[1..]
    }

    /// The blocks of a branch, for true and for false.
    pub fn sides(&self) -> [&Block; 2] {
        let [if_true, if_false] = &self.blocks[..] else { unreachable!("the operation is a branch") };
        [if_true, if_false]
    }

    /// Each result of a branch, with what its two sides give for it.
    pub fn joins(&self) -> impl Iterator<Item = (Value, [Value; 2])> + '_ {
        self.results.iter().enumerate().map(|(k, &result)| (result, self.sides().map(|side| side.results[k])))
    }

    /// Of a branch or a loop, how many arguments and parameters come before the carries, and how many results of a
    /// block before those that stand for its own.
    pub fn control_operands(&self) -> (usize, usize) {
        if self.op == Op::While { (0, 1) } else { (1, 0) }
    }

    /// The values that the carries of a loop start from.
    pub fn initials(&self) -> &[Value] {
        &self.args[self.control_operands().0..]
    }

    pub fn initials_mut(&mut self) -> &mut [Value] {
        let (control, _) = self.control_operands();
        &mut self.args[control..]
    }

    /// The parameters of a loop's body for its carries.
    pub fn carried(&self) -> &[Value] {
        &self.body().params[self.control_operands().0..]
    }

    /// What the body of a loop gives for each of the loop's results.
    pub fn yields(&self) -> &[Value] {
        &self.body().results[self.control_operands().1..]
    }

    pub fn as_counted(&self) -> Option<Loop> {
        if let Op::For(shape) = self.op { Some(shape) } else { None }
    }

    /// The block of a loop.
    pub fn body(&self) -> &Block {
        debug_assert!(self.blocks.len() == 1);
        &self.blocks[0]
    }

    pub fn body_mut(&mut self) -> &mut Block {
        debug_assert!(self.blocks.len() == 1);
        &mut self.blocks[0]
    }

    /// The number of iterations of a counted loop.
    pub fn count(&self) -> Value {
        debug_assert!(matches!(self.op, Op::For(_)));
        self.args[0]
    }

    pub fn set_count(&mut self, count: Value) {
        debug_assert!(matches!(self.op, Op::For(_)));
        self.args[0] = count;
    }

    /// The induction variable, if this is a counted loop.
    pub fn as_index(&self) -> Option<Value> {
        matches!(self.op, Op::For(_)).then(|| self.body().params[0])
    }

    pub fn index(&self) -> Value {
        self.as_index().expect("the operation is a counted loop")
    }

    /// Gives a counted loop another induction variable, and gives the old one, which its body must now define.
    pub fn replace_index(&mut self, index: Value) -> Value {
        debug_assert!(matches!(self.op, Op::For(_)));
        std::mem::replace(&mut self.body_mut().params[0], index)
    }
}
