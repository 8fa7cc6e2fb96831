//! Inner loops that multiply a shared matrix with each lane's vector. One read of the matrix then serves all the lanes,
//! as in a product of two matrices.

use super::forms::{Form, interleave, position};
use super::rows::{gather, interleaved_zeros, scatter};
use super::{Attempt, Obstacle, Vectorizer};
use crate::ir::{Block, Compare, Inst, IntOp, Kernel, List, Op, Renaming, Ty, Value};
use crate::schedule::products::Products;
use gradlift_runtime::kernels::matrix::Product;

/// From this many elements of a matrix on, the kernels pay for their calls and their arrays.
const MIN_ELEMENTS: i64 = 36;

impl Vectorizer<'_> {
    /// Whether a loop has products with matrices that all lanes share.
    pub(super) fn shared_products(&self, the_loop: &Inst) -> bool {
        let is_shared = |products: &Products| products.lines().all(|line| !self.varying.contains(&line));
        self.mask.is_none() && Products::find(&self.b.values, the_loop).is_some_and(|it| is_shared(&it))
    }

    /// Puts the loop that was just written for `the_loop` beside kernels that do the same.
    pub(super) fn offer_matrix_kernels(&mut self, the_loop: &Inst) -> Option<()> {
        // Writing the kernels may add to the open block, and they must see that.
        let mut written = self.b.current().insts.pop()?;
        let (depth, loops) = (self.b.open_blocks().len(), self.loops);
        let by_kernels = self.by_matrix_kernels(the_loop);
        while self.b.open_blocks().len() > depth {
            self.b.close(&[]);
        }
        (self.loops, self.mask) = (loops, None);
        self.forget_closed_rows();
        let types = self.b.values.types(&written.results);
        let Some((is_large, large)) = by_kernels.filter(|(_, large)| self.b.values.types(&large.results) == types)
        else {
            self.b.push(written);
            return None;
        };
        let own: List = types.into_iter().map(|ty| self.b.values.fresh(ty)).collect();
        let results = std::mem::replace(&mut written.results, own.clone());
        let blocks = vec![large, Block { results: own, insts: vec![written], ..Block::default() }];
        self.b.push(Inst { blocks, results, ..self.b.defining(is_large, Op::If, &[is_large]) });
        Some(())
    }

    /// Writes the test whether the matrix is large, and gives it with the block for that case.
    fn by_matrix_kernels(&mut self, the_loop: &Inst) -> Option<(Value, Block)> {
        self.b.open();
        let mut copies = Renaming::default();
        self.b.copy(None, &mut copies, the_loop);
        let varying: Vec<_> =
            copies.iter().filter(|(old, _)| self.varying.contains(old)).map(|(_, &new)| new).collect();
        self.varying.extend(varying);
        let copy = self.b.current().insts.pop()?;
        let (products, results) = (Products::find(&self.b.values, &copy)?, copy.results.clone());
        let (width, least) = (products.width(self.b, &copy), self.b.int(MIN_ELEMENTS));
        let elements = self.b.int_op(IntOp::Mul, width, copy.count());
        let is_large = self.b.compare(Compare::Le, least, elements);
        let test = self.b.close(&[]);
        self.b.open();
        for (array, element) in products.write(self.b, copy) {
            if element.is_none_or(|element| self.varying.contains(&element)) {
                self.varying.insert(array);
            }
        }
        let large = self.b.close(&[]);

        // The loop comes after the test, so what it gathers must not be scattered yet.
        let unscattered = std::mem::take(&mut self.rows.unscattered);
        let tested = test.insts.iter().try_for_each(|inst| self.inst(inst));
        self.rows.unscattered = unscattered;
        tested.ok()?;
        let Form::Uniform(is_large) = self.form(is_large) else { return None };
        self.b.open();
        self.insts(&large).ok()?;
        let held = results.iter().flat_map(|&result| match self.form(result) {
            Form::Uniform(held) | Form::Vector(held) | Form::Interleaved(held) | Form::Strided(held, _) => vec![held],
            Form::Each(lanes) => lanes.to_vec(),
            Form::Pairs(firsts) => firsts.to_vec(),
        });
        let held: List = held.collect();
        Some((is_large, self.b.close(&held)))
    }

    pub(super) fn matrix_kernel(&mut self, inst: &Inst, product: Product, absorbing: bool) -> Attempt<()> {
        use Form::{Each, Interleaved, Uniform};
        let mut forms: Vec<_> = inst.args.iter().map(|&arg| self.form(arg)).collect();
        let [.., Uniform(matrix), Uniform(height), Uniform(width), Uniform(start)] = forms[..] else {
            return Err(Obstacle::UnevenValue.into());
        };
        // A loop in lanes adds in sequence.
        let product = if let Product::Dots { .. } = product { Product::Dots { sequential: true } } else { product };
        let call = |this: &mut Self, interleaved, per_row, per_column| {
            let kernel = Op::Kernel(Kernel::Matrix { product, interleaved, absorbing });
            this.b.effect(kernel, &[per_row, per_column, matrix, height, width, start]);
        };
        let [per_row, per_column, _, _, columns, _] = inst.args[..] else { unreachable!("a matrix kernel takes six") };
        // A kernel works on a copy of the lanes' windows. It starts from what they hold, so it rounds as the loop does.
        let (side, target, length) =
            if let Product::Dots { .. } = product { (0, per_row, height) } else { (1, per_column, width) };
        let window = match (product, forms[side]) {
            (Product::Outer { .. }, _) => None,
            (_, Each(rows)) if self.windowed.contains(&target) => Some((gather(self.b, rows, length), rows)),
            _ => None,
        };
        window.iter().for_each(|&(copy, _)| forms[side] = Interleaved(copy));
        let is_private = |array| self.private.contains(&array);
        match (product, forms[0], forms[1]) {
            (Product::Dots { .. }, Uniform(totals), Uniform(vector)) if is_private(per_row) => {
                call(self, false, totals, vector);
            }
            (Product::Combination { .. } | Product::ColumnDots, Uniform(factors), Uniform(target))
                if is_private(per_column) =>
            {
                call(self, false, factors, target);
            }
            (Product::Dots { .. }, Interleaved(totals), _) => {
                let vectors = self.interleaved(per_column, width)?;
                call(self, true, totals, vectors);
            }
            (Product::Combination { .. } | Product::ColumnDots, _, Interleaved(targets)) => {
                let factors = self.interleaved(per_row, height)?;
                call(self, true, factors, targets);
            }
            (Product::Combination { .. }, _, Each(cells)) => {
                let (factors, stand_in) = (self.counted(per_row, height)?, self.gathering(per_column, columns));
                let targets = stand_in.unwrap_or_else(|| interleaved_zeros(self.b, width));
                call(self, true, factors, targets);
                stand_in.is_none().then(|| scatter(self.b, Op::Accumulate, targets, cells, width));
            }
            (Product::Outer { .. }, ..) => {
                let (factors, vectors) = (self.counted(per_row, height)?, self.interleaved(per_column, width)?);
                call(self, true, factors, vectors);
            }
            _ => return Err(Obstacle::UnevenValue.into()),
        }
        window.into_iter().for_each(|(copy, rows)| scatter(self.b, Op::Store, copy, rows, length));
        Ok(())
    }

    /// The first elements of each lane's array, interleaved.
    fn interleaved(&mut self, array: Value, length: Value) -> Attempt<Value> {
        let (zero, stand_in) = (self.b.int(0), self.rows.stand_ins.get(&array).copied());
        let arrays: List = match stand_in.map_or(self.form(array), Form::Interleaved) {
            Form::Interleaved(all) => return Ok(all),
            Form::Uniform(shared) => [shared][..].into(),
            Form::Each(rows) => rows[..].into(),
            _ => return Err(Obstacle::UnevenValue.into()),
        };
        let starts: List = arrays.into_iter().map(|array| self.b.op(Op::Slice, &[array, zero, length])).collect();
        Ok(interleave(self.b, &starts))
    }

    /// The same, with zeros in the lanes that are copies.
    fn counted(&mut self, array: Value, length: Value) -> Attempt<Value> {
        let all = self.interleaved(array, length)?;
        let Some(originals) = self.originals else { return Ok(all) };
        let (size, zeros) = (position(self.b, Ty::REAL_ARRAY, length), self.b.blank(Ty::REAL_LANES));
        let counted = self.b.typed(Op::Alloc, &[size], Ty::REAL_ARRAY);
        self.b.build(length, |b, index| {
            let first = position(b, Ty::REAL_ARRAY, index);
            let lanes = b.typed(Op::Load, &[all, first], Ty::REAL_LANES);
            let lanes = b.op(Op::Select, &[originals, lanes, zeros]);
            b.effect(Op::Store, &[counted, first, lanes]);
            List::new()
        });
        Ok(counted)
    }
}
