//! Reads and writes for all lanes at once, and whether the iterations may do them side by side.

use super::forms::{Form, Layout, length, position, stretch};
use super::{Attempt, Obstacle, Vectorizer};
use crate::ir::{Access, Builder, Inst, IntOp, Kernel, LANES, List, Op, Ty, Value};
use smallvec::smallvec;

impl Vectorizer<'_> {
    pub(super) fn memory(&mut self, inst: &Inst) -> Attempt<()> {
        use Form::{Interleaved, Uniform};
        let forms: Vec<_> = inst.args.iter().map(|&arg| self.form(arg)).collect();
        let heap = inst
            .args
            .iter()
            .chain(&inst.results)
            .map(|&value| self.b.ty(value))
            .find(|ty| ty.is_heap())
            .expect("the operation is one on memory");
        let stretched = |b: &mut Builder, length| position(b, heap, length);
        let args: List = match (&inst.op, &forms[..]) {
            (Op::Index | Op::Load | Op::Store | Op::Accumulate, _) => return self.access(inst),
            (Op::Alloc | Op::Own, [Uniform(_)]) if !self.varying.contains(&inst.result()) => {
                self.uniform(inst);
                self.private.insert(inst.result());
                return Ok(());
            }
            (Op::Alloc | Op::NewShadow, &[Uniform(length)]) => {
                let factor = self.b.int(stretch(heap));
                smallvec![self.b.op(Op::Checked(IntOp::Mul), &[length, factor])]
            }
            (Op::Array | Op::Set | Op::Take | Op::Push, _) => return self.update(inst, heap),
            (Op::Own, &[Uniform(_)]) => {
                let copy = self.regardless_of_holders(inst.subject())?;
                let results = self.b.inst(Op::Own, &copy, Vec::new(), &[heap, Ty::BOOL]);
                // The array may have other holders, which its copy does not show. To fork is right either way.
                if self.trial.forks {
                    [Op::Track, Op::Hold].into_iter().for_each(|op| self.b.effect(op, &copy));
                }
                self.define_all(inst.results.iter().copied(), &[Layout::Interleaved, Layout::Uniform], results);
                return Ok(());
            }
            (Op::Own | Op::Cells | Op::Collect | Op::Rejoin | Op::Hold | Op::Screen, &[Interleaved(all)]) => {
                smallvec![all]
            }
            (Op::Fork | Op::SliceShadow | Op::Extend, &[Interleaved(all), Uniform(k)]) => {
                smallvec![all, stretched(self.b, k)]
            }
            (Op::Slice, &[Interleaved(all), Uniform(start), Uniform(length)]) => {
                smallvec![all, stretched(self.b, start), stretched(self.b, length)]
            }
            (Op::Len, &[Interleaved(all)]) => {
                let length = length(self.b, all);
                self.define(inst.result(), Uniform(length));
                return Ok(());
            }
            (&Op::ArgExtreme { largest }, &[Interleaved(all), Uniform(length)]) => {
                let found = self.b.typed(Op::Kernel(Kernel::LaneExtremes { largest }), &[all, length], Ty::REAL_LANES);
                let indices = std::array::from_fn(|lane| {
                    let number = self.b.op(Op::Lane(lane), &[found]);
                    self.b.op(Op::ToInt, &[number])
                });
                self.define(inst.result(), Form::Each(indices));
                return Ok(());
            }
            (_, [Interleaved(_), ..]) | (Op::Alloc | Op::NewShadow, _) => return Err(Obstacle::UnevenArray.into()),
            (_, [Form::Each(_), ..]) => return Err(Obstacle::UpdatesRows.into()),
            _ => return Err(Obstacle::UnevenValue.into()),
        };
        let types = self.interleaved_types(&inst.results);
        let results = self.b.inst(inst.op.clone(), &args, Vec::new(), &types);
        for (&result, value) in inst.results.iter().zip(results) {
            self.define(result, if self.b.ty(value).is_heap() { Interleaved(value) } else { Uniform(value) });
        }
        Ok(())
    }

    /// Interleaves an array once, before it has several holders. A copy for each would hide that they share a shadow.
    pub(super) fn track(&mut self, array: Value) -> Attempt<()> {
        // Parts of a shared array may have been taken before the loop, and stay as they are.
        if let Form::Uniform(shared) = self.form(array) {
            self.b.effect(Op::Track, &[shared]);
        }
        let interleaved = self.regardless_of_holders(array)?[0];
        self.forms.insert(array, (Form::Interleaved(interleaved), self.place(array)));
        self.b.effect(Op::Track, &[interleaved]);
        Ok(())
    }

    /// Makes or changes an array of the lanes' own.
    fn update(&mut self, inst: &Inst, ty: Ty) -> Attempt<()> {
        let ty = if inst.op == Op::Array { self.b.ty(inst.result()) } else { ty };
        let mut args = List::new();
        for &arg in &inst.args {
            args.extend(match self.b.ty(arg) {
                Ty::INT if ty.base != Ty::INT.base => {
                    self.laid_out(arg, Layout::Uniform).or(Err(Obstacle::UnevenArray))?
                }
                Ty::REAL => self.laid_out(arg, Layout::Vector)?,
                // What a write to reals gives has no other holder either way.
                Ty::REAL_ARRAY if ty == Ty::REAL_ARRAY => self.regardless_of_holders(arg)?,
                ty if ty.is_heap() => self.laid_out(arg, Layout::Interleaved)?,
                _ => return Err(Obstacle::ArrayOfInts.into()),
            });
        }
        let types = self.interleaved_types(&inst.results);
        let b = &mut *self.b;
        let results = match (&inst.op, &args[..]) {
            _ if ty != Ty::REAL_ARRAY => b.inst(inst.op.clone(), &args, Vec::new(), &types),
            (Op::Array, _) => {
                let size = b.int((args.len() * LANES) as i64);
                let array = b.typed(Op::Alloc, &[size], ty);
                for (k, &lanes) in args.iter().enumerate() {
                    let first = b.int((k * LANES) as i64);
                    b.effect(Op::Store, &[array, first, lanes]);
                }
                smallvec![array]
            }
            (Op::Set, &[array, index, lanes]) => {
                let (array, first) =
                    (b.inst(Op::Own, &[array], Vec::new(), &[ty, Ty::BOOL])[0], position(b, ty, index));
                b.effect(Op::Store, &[array, first, lanes]);
                smallvec![array]
            }
            (Op::Push, &[array, lanes]) => smallvec![(0..LANES).fold(array, |array, lane| {
                let item = b.op(Op::Lane(lane), &[lanes]);
                b.op(Op::Push, &[array, item])
            })],
            _ => return Err(Obstacle::UnevenArray.into()),
        };
        inst.results.iter().zip(results).for_each(|(&result, array)| self.define(result, Form::Interleaved(array)));
        Ok(())
    }

    /// An index, load, store or accumulation.
    fn access(&mut self, inst: &Inst) -> Attempt<()> {
        let Access { array, index, item } = inst.access();
        let element = self.b.ty(array).element();
        let may_use_copy = inst.op == Op::Index && self.mask.is_none() && matches!(self.form(index), Form::Uniform(_));
        let copy = self.rows.stand_ins.get(&array).filter(|_| may_use_copy).map(|&copy| Form::Interleaved(copy));
        match (copy.or_else(|| self.revisited(inst)).unwrap_or(self.form(array)), self.form(index)) {
            (Form::Interleaved(rows), Form::Uniform(index)) if element.is_heap() => match item {
                Some(row) => {
                    let row = self.laid_out(row, Layout::Interleaved)?[0];
                    self.b.effect(Op::Store, &[rows, index, row]);
                }
                None => {
                    let row = self.b.op(Op::Index, &[rows, index]);
                    self.define(inst.result(), Form::Interleaved(row));
                }
            },
            (Form::Interleaved(_), _) if element.is_heap() => return Err(Obstacle::UnevenValue.into()),
            (Form::Interleaved(all), Form::Uniform(index)) if element == Ty::REAL => {
                let first = position(self.b, Ty::REAL_ARRAY, index);
                self.consecutive(inst, all, first);
            }
            (Form::Interleaved(all), _) => self.lane_by_lane(inst, |this, lane| {
                let index = this.lane(index, lane);
                let first = position(this.b, Ty::REAL_ARRAY, index);
                let mut args: List = smallvec![all, this.b.offset(first, lane as i64)];
                args.extend(item.map(|item| this.lane(item, lane)));
                args
            }),
            (Form::Uniform(_), _) if self.private.contains(&array) && inst.op == Op::Store => {
                Obstacle::UnevenValue
                    .unless(inst.args.iter().all(|&arg| matches!(self.form(arg), Form::Uniform(_))))?;
                self.uniform(inst);
            }
            (Form::Uniform(shared), form) => {
                let rises = matches!(form, Form::Strided(..) | Form::Pairs(_));
                let is_step = index == self.index || self.shifted_indices.contains_key(&index);
                let own = is_step || rises && self.place(index).loops == 0;
                let in_range = element == Ty::REAL && self.mask.is_none_or(|mask| mask.spares_indices);
                if inst.op != Op::Index {
                    // The array stands for its window, which is not any one index.
                    let part = if self.windowed.contains(&array) { Some(array) } else { own.then_some(index) };
                    self.shared.record(array, inst, part);
                }
                match form {
                    Form::Strided(first, 1) if in_range => {
                        if inst.op != Op::Accumulate || !self.put_off(inst, first) {
                            self.consecutive(inst, shared, first);
                        }
                    }
                    Form::Pairs(firsts) if in_range => self.in_pairs(inst, shared, firsts),
                    Form::Uniform(index) if let (Op::Accumulate, Some(item)) = (&inst.op, item) => {
                        let items = self.where_counted(item);
                        let total = self.b.op(Op::SumLanes, &[items]);
                        self.b.effect(Op::Accumulate, &[shared, index, total]);
                    }
                    Form::Uniform(_) if inst.op == Op::Load => self.uniform(inst),
                    _ => self.scattered(inst)?,
                }
            }
            _ if matches!(inst.op, Op::Index | Op::Accumulate) => self.scattered(inst)?,
            _ => return Err(Obstacle::UpdatesRows.into()),
        }
        Ok(())
    }

    pub(super) fn put(&mut self, inst: &Inst) -> Attempt<()> {
        let (store, Access { array, index, .. }) = (Inst { op: Op::Store, ..inst.clone() }, inst.access());
        match (self.form(array), self.form(index), self.mask) {
            (Form::Uniform(array), Form::Strided(first, 1), None) => self.consecutive(&store, array, first),
            _ => self.scattered(&store)?,
        }
        Ok(())
    }

    pub(super) fn scattered(&mut self, inst: &Inst) -> Attempt<()> {
        let args: Vec<_> = inst.args.iter().map(|&arg| self.each(arg)).collect::<Attempt<_>>()?;
        let write = |this: &mut Self| this.lane_by_lane(inst, |_, lane| args.iter().map(|all| all[lane]).collect());
        let counts = inst.op == Op::Accumulate || inst.op == Op::Store && self.b.ty(inst.subject()).element().is_heap();
        if counts {
            self.without_copies(write)
        } else {
            write(self)
        }
        Ok(())
    }

    fn consecutive(&mut self, inst: &Inst, array: Value, first: Value) {
        let Some(item) = inst.access().item else {
            let lanes = self.b.typed(inst.op.clone(), &[array, first], Ty::REAL_LANES);
            return self.define(inst.result(), Form::Vector(lanes));
        };
        let items = self.where_on(item, |b| match inst.op {
            Op::Store => b.typed(Op::Load, &[array, first], Ty::REAL_LANES),
            _ => b.blank(Ty::REAL_LANES),
        });
        self.b.effect(inst.op.clone(), &[array, first, items]);
    }

    /// All pairs are read before any is written, so those that overlap write the same.
    fn in_pairs(&mut self, inst: &Inst, array: Value, firsts: [Value; LANES / 2]) {
        let places = [&[array], &firsts[..]].concat();
        let old = self.b.typed(Op::LoadPairs, &places, Ty::REAL_LANES);
        let Some(item) = inst.access().item else { return self.define(inst.result(), Form::Vector(old)) };
        let new = if inst.op == Op::Store {
            self.where_on(item, |_| old)
        } else {
            let items = self.where_on(item, |b| b.blank(Ty::REAL_LANES));
            self.b.op(Op::Add, &[old, items])
        };
        self.b.effect(Op::StorePairs, &[&places[..], &[new]].concat());
    }

    /// A real in the lanes whose share counts toward a total, and zero in the rest.
    pub(super) fn where_counted(&mut self, value: Value) -> Value {
        self.without_copies(|this| this.where_on(value, |b| b.blank(Ty::REAL_LANES)))
    }

    /// A real in the lanes that are on, and what `otherwise` gives in the rest.
    pub(super) fn where_on(&mut self, value: Value, otherwise: impl FnOnce(&mut Builder) -> Value) -> Value {
        let lanes = self.vector(value);
        let Some(mask) = self.mask else { return lanes };
        let otherwise = otherwise(self.b);
        self.b.op(Op::Select, &[mask.lanes, lanes, otherwise])
    }
}
