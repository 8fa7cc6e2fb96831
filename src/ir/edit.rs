//! Adds outputs to branches and loops, and removes them.

use super::{Builder, Inst, IntOp, Op, Rounding, Ty, Value, Values};

impl Inst {
    /// Adds a carry to a loop, and gives its last value.
    pub fn add_carry(&mut self, values: &mut Values, initial: Value, param: Value, next: Value) -> Value {
        let (position, condition) = match &mut self.op {
            Op::For(shape) => {
                shape.carries += 1;
                (shape.carries - 1, 0)
            }
            _ => (self.args.len(), 1),
        };
        let last = values.fresh(values.ty(param));
        self.args.push(initial);
        self.blocks[0].params.push(param);
        self.blocks[0].results.insert(condition + position, next);
        self.results.insert(position, last);
        last
    }

    /// Adds a sum to a counted loop, and gives its total.
    pub fn add_sum(&mut self, values: &mut Values, term: Value) -> Value {
        let Op::For(shape) = &mut self.op else { unreachable!("only a counted loop has sums") };
        let (position, total) = (shape.carries + shape.sums, values.fresh(values.ty(term)));
        shape.sums += 1;
        self.blocks[0].results.insert(position, term);
        self.results.insert(position, total);
        total
    }

    /// Makes a counted loop build one more array, and gives it.
    pub fn add_build(&mut self, values: &mut Values, element: Value) -> Value {
        let array = values.fresh(values.ty(element).array());
        self.blocks[0].results.push(element);
        self.results.push(array);
        array
    }

    /// Makes a loop keep a value of its body from every iteration, and gives the array of them.
    pub fn add_column(&mut self, values: &mut Values, value: Value) -> Value {
        match self.op {
            Op::While => self.gather(values, values.ty(value).array(), Op::Push, value),
            _ => self.add_build(values, value),
        }
    }

    /// Makes a while loop count its iterations, and gives their number.
    pub fn count_iterations(&mut self, values: &mut Values) -> Value {
        let one = values.constant(Ty::INT, 1);
        self.gather(values, Ty::INT, Op::Int(IntOp::Add), one)
    }

    /// Adds a carry that starts blank, and that `op` combines with an item at the end of each iteration.
    fn gather(&mut self, values: &mut Values, ty: Ty, op: Op, item: Value) -> Value {
        let (initial, param, next) = (values.constant(ty, 0), values.fresh(ty), values.fresh(ty));
        let (args, results) = ([param, item][..].into(), [next][..].into());
        let step = Inst { op, args, blocks: Vec::new(), results, span: self.span, rounding: Rounding::Strict };
        self.blocks[0].insts.push(step);
        self.add_carry(values, initial, param, next)
    }

    /// Adds a result to a branch, and gives it.
    pub fn add_branch_result(&mut self, values: &mut Values, if_true: Value, if_false: Value) -> Value {
        let result = values.fresh(values.ty(if_true));
        self.blocks[0].results.push(if_true);
        self.blocks[1].results.push(if_false);
        self.results.push(result);
        result
    }

    /// Writes an allocation for each array that a counted loop builds, and makes the loop store into it instead.
    pub fn store_builds(&mut self, b: &mut Builder) {
        for (element, array) in self.builds().collect::<Vec<_>>() {
            self.remove_output(self.results.len() - 1);
            let plain = |op, args: &[Value], results: &[Value]| Inst {
                op,
                args: args.into(),
                results: results.into(),
                blocks: Vec::new(),
                ..*self
            };
            b.push(plain(Op::Alloc, &self.args[..1], &[array]));
            let store = plain(Op::Store, &[array, self.blocks[0].params[0], element], &[]);
            self.blocks[0].insts.push(store);
        }
    }

    /// Removes a result of a branch or a loop, together with what gives it.
    pub fn remove_output(&mut self, k: usize) {
        let (is_carry, control, condition) = match &mut self.op {
            Op::For(shape) if k < shape.carries => {
                shape.carries -= 1;
                (true, 1, 0)
            }
            Op::For(shape) => {
                shape.sums -= usize::from(k < shape.carries + shape.sums);
                (false, 1, 0)
            }
            op => (*op == Op::While, 0, usize::from(*op == Op::While)),
        };
        if is_carry {
            self.args.remove(control + k);
            self.blocks[0].params.remove(control + k);
        }
        self.blocks.iter_mut().for_each(|block| _ = block.results.remove(condition + k));
        self.results.remove(k);
    }
}
