//! Changes the outputs of branches and loops, and the range of a counted loop.

use super::{Builder, Inst, IntOp, List, Mask, Op, Ty, Value, Values};

impl Inst {
    /// Adds a carry to a loop, and gives its last value.
    pub fn add_carry(&mut self, values: &mut Values, initial: Value, param: Value, next: Value) -> Value {
        let (position, (_, condition)) = (self.initials().len(), self.control_operands());
        if let Op::For(shape) = &mut self.op {
            shape.carries += 1;
        }
        let last = values.fresh(values.ty(param));
        self.args.push(initial);
        self.body_mut().params.push(param);
        self.body_mut().results.insert(condition + position, next);
        self.results.insert(position, last);
        last
    }

    /// Adds a sum to a counted loop, and gives its total.
    pub fn add_sum(&mut self, values: &mut Values, term: Value) -> Value {
        let Op::For(shape) = &mut self.op else { unreachable!("only a counted loop has sums") };
        let (position, total) = (shape.carries + shape.sums, values.fresh(values.ty(term)));
        shape.sums += 1;
        self.body_mut().results.insert(position, term);
        self.results.insert(position, total);
        total
    }

    /// Makes a counted loop build one more array, and gives it.
    pub fn add_build(&mut self, values: &mut Values, element: Value) -> Value {
        let array = values.fresh(values.ty(element).array());
        self.body_mut().results.push(element);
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
        let step = Inst::new(op, args, results, self.span);
        self.body_mut().insts.push(step);
        self.add_carry(values, initial, param, next)
    }

    /// Adds a result to a branch, and gives it.
    pub fn add_branch_result(&mut self, values: &mut Values, if_true: Value, if_false: Value) -> Value {
        let result = values.fresh(values.ty(if_true));
        self.blocks.iter_mut().zip([if_true, if_false]).for_each(|(side, value)| side.results.push(value));
        self.results.push(result);
        result
    }

    /// Writes an allocation for each array that a counted loop builds, and makes the loop store into it instead.
    pub fn store_builds(&mut self, b: &mut Builder) {
        for (element, array) in self.builds().collect::<Vec<_>>() {
            // The arrays are the last outputs.
            self.results.pop();
            self.body_mut().results.pop();
            let plain = |op, args: &[Value], results: &[Value]| Inst {
                op,
                args: args.into(),
                results: results.into(),
                blocks: Vec::new(),
                ..*self
            };
            b.push(plain(Op::Alloc, &[self.count()], &[array]));
            let store = plain(Op::Store, &[array, self.index(), element], &[]);
            self.body_mut().insts.push(store);
        }
    }

    /// Drops the results of a branch or loop that fail the test, with the carries and yields behind them.
    pub fn retain_outputs(&mut self, keep: impl Fn(Value) -> bool) {
        let kept: Mask = self.results.iter().map(|&result| keep(result)).collect();
        let retain = |list: &mut List, skipped: usize| {
            let mut flags = std::iter::repeat_n(&true, skipped).chain(&kept);
            list.retain(|_| flags.next() == Some(&true));
        };
        let (control, condition) = self.control_operands();
        retain(&mut self.args, control);
        retain(&mut self.results, 0);
        for block in &mut self.blocks {
            retain(&mut block.params, control);
            retain(&mut block.results, condition);
        }
        if let Op::For(shape) = &mut self.op {
            shape.sums = kept[shape.carries..][..shape.sums].iter().filter(|&&flag| flag).count();
            shape.carries = self.args.len() - 1;
        }
    }

    pub fn remove_output(&mut self, k: usize) {
        let removed = self.results[k];
        self.retain_outputs(|result| result != removed);
    }

    /// Gives an instruction new results, so that another can define the old ones, which it gives.
    pub fn renew_results(&mut self, values: &mut Values) -> List {
        let fresh = self.results.iter().map(|&result| values.fresh(values.ty(result))).collect();
        std::mem::replace(&mut self.results, fresh)
    }

    /// Makes a counted loop run only `count` of its iterations, from `first` on.
    pub fn restrict(&mut self, b: &mut Builder, first: Value, count: Value) {
        let step = b.values.fresh(Ty::INT);
        let index = self.replace_index(step);
        self.body_mut().insts.insert(0, b.defining(index, Op::Int(IntOp::Add), &[first, step]));
        self.set_count(count);
    }
}
