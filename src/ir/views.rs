//! The operands of each kind of operation, by name. Asking an operation of another kind is a fault of the compiler.

use super::{Block, Inst, Op, Value};

/// A read or write of one element, or of consecutive lanes.
#[derive(Clone, Copy)]
pub struct Access {
    pub array: Value,
    pub index: Value,
    /// What is written or added.
    pub item: Option<Value>,
}

impl Inst {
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
}
