//! Assignment. It touches only the leaves assigned, and takes each row out of its array so that it changes in place.

use super::body::{Body, Spread};
use super::jumps::Flow;
use super::layout::LayoutId;
use super::visit;
use crate::ir::{Builder, List, Op, Value};
use crate::source::Span;
use crate::types::typed::{Access, Expr, ExprKind, Operator, Place, Target};

/// An [`Access`] that has been evaluated.
#[derive(Clone, Copy)]
enum Step {
    Field(usize),
    Index(Value),
}

/// What to put in a place.
enum Edit<'e, B> {
    Replace(List),
    Change(&'e mut dyn FnMut(&mut B, Spread) -> Flow<List>),
}

impl<'a> Body<'a, '_> {
    pub fn assign(&mut self, target: &'a Target, value: &'a Expr) -> Flow<()> {
        if let Target::Place(place) = target
            && let ExprKind::Call { callee, arguments } = &value.kind
            && matches!(callee.kind, ExprKind::Function(_))
            && visit::indices(place).next().is_some()
            && let Some(moved) = arguments.iter().position(|argument| reads_place(argument, place, &place.path))
            && !assigns(value)
        {
            return self.assign_through_call(place, callee, arguments, moved);
        }
        let value = self.spread(value)?;
        self.assign_value(target, value)
    }

    /// `rows[i] = push(rows[i], x)` moves the row into the call, so that nothing else holds it there.
    fn assign_through_call(
        &mut self,
        place: &'a Place,
        callee: &Expr,
        arguments: &'a [Expr],
        moved: usize,
    ) -> Flow<()> {
        let others = arguments.iter().enumerate().filter(|&(k, _)| k != moved);
        let mut others: Vec<_> = others.map(|(_, argument)| self.spread(argument)).collect::<Flow<_>>()?;
        let mut call = |this: &mut Self, old| {
            others.insert(moved, old);
            this.call_named(callee, &others)
        };
        self.edit(place, Edit::Change(&mut call))
    }

    fn assign_value(&mut self, target: &'a Target, value: Spread) -> Flow<()> {
        match target {
            Target::Place(place) => self.edit(place, Edit::Replace(value.leaves)),
            Target::Tuple(targets) => {
                targets.iter().zip(self.fields(&value)).try_for_each(|(target, item)| self.assign_value(target, item))
            }
            Target::Ignore => Ok(()),
        }
    }

    pub fn update(&mut self, place: &'a Place, operator: Operator, value: &'a Expr, span: Span) -> Flow<()> {
        let operand = self.spread(value)?;
        let mut apply = |this: &mut Self, old| {
            this.at(span);
            Ok(this.arithmetic(operator, &old, &operand)?.leaves)
        };
        self.edit(place, Edit::Change(&mut apply))
    }

    fn edit(&mut self, place: &'a Place, edit: Edit<Self>) -> Flow<()> {
        let step = |access: &'a Access| match access {
            Access::Field(k) => Ok(Step::Field(*k)),
            Access::Index(index) => self.scalar(index).map(Step::Index),
        };
        let path: Vec<_> = place.path.iter().map(step).collect::<Flow<_>>()?;
        let function = self.lowering.all.instances[self.instance].function;
        let layout = self.layout_at(place, &function.locals[place.local.0 as usize].ty, place.span)?;
        let mut leaves = self.locals.of(place.local).clone();
        self.at(place.span);
        self.charge(leaves.len() / 16)?;
        self.edit_path(layout, &mut leaves, &path, edit)?;
        self.locals.set(place.local, leaves);
        Ok(())
    }

    fn edit_path(
        &mut self,
        mut layout: LayoutId,
        leaves: &mut [Value],
        mut path: &[Step],
        edit: Edit<Self>,
    ) -> Flow<()> {
        // Fields choose leaves whatever arrays lie around them, as far as the first boxed struct.
        let (mut touched, mut indices) = (leaves, Vec::new());
        while let [step, rest @ ..] = path {
            let range;
            (layout, range) = match *step {
                Step::Field(_) if self.record_box(layout).is_some() => break,
                Step::Field(k) => self.field_range(layout, k),
                Step::Index(index) => {
                    indices.push(index);
                    let element = self.element_layout(layout);
                    (element, 0..self.layout(element).leaves.len())
                }
            };
            if range.is_empty()
                && let Some(&(mut array)) = touched.first()
            {
                for index in indices.drain(..) {
                    self.assert_bound(array, index);
                    array = self.read(array, index);
                }
            }
            (touched, path) = (&mut touched[range], rest);
        }
        let span = self.b.span;
        let (mut inner, mut holders) = (List::from(&*touched), Vec::new());
        let is_replaced = path.is_empty() && matches!(edit, Edit::Replace(_));
        for (level, &index) in indices.iter().enumerate() {
            let index = self.bound(&inner, index);
            let mut arrays = inner.clone();
            if !is_replaced || level + 1 < indices.len() {
                inner = self.b.in_step(&inner, |b, k, _| take(b, &mut arrays[k], index));
            }
            holders.push((arrays, index));
        }
        let old = Spread { layout, leaves: inner };
        let mut new = match (path, edit) {
            ([], Edit::Replace(leaves)) => leaves,
            ([], Edit::Change(change)) => change(self, old)?,
            ([Step::Field(k), rest @ ..], edit) => {
                let (mut fields, (field, range)) = (self.open_record(&old), self.field_range(layout, *k));
                self.edit_path(field, &mut fields[range], rest, edit)?;
                self.close_record(layout, fields)
            }
            _ => unreachable!("the path stops only at a field"),
        };
        self.at(span);
        for (arrays, index) in holders.into_iter().rev() {
            new = self.b.in_step(&arrays, |b, k, array| b.op(Op::Set, &[array, index, new[k]]));
        }
        touched.copy_from_slice(&new);
        Ok(())
    }
}

fn take(b: &mut Builder, array: &mut Value, index: Value) -> Value {
    let ty = b.ty(*array);
    if !ty.element().is_heap() {
        return b.op(Op::Index, &[*array, index]);
    }
    let taken = b.inst(Op::Take, &[*array, index], Vec::new(), &[ty, ty.element()]);
    *array = taken[0];
    taken[1]
}

fn assigns(expr: &Expr) -> bool {
    let mut found = false;
    visit::assignments(expr, &mut |_| found = true);
    found
}

/// Whether an expression is written as this path in the local of a place.
fn reads_place(expr: &Expr, place: &Place, path: &[Access]) -> bool {
    match (&expr.kind, path) {
        (ExprKind::Local(local), []) => *local == place.local,
        (ExprKind::Field(record, k), [rest @ .., Access::Field(field)]) => {
            k == field && reads_place(record, place, rest)
        }
        (ExprKind::Index { array, index }, [rest @ .., Access::Index(other)]) => {
            same_index(index, other) && reads_place(array, place, rest)
        }
        _ => false,
    }
}

fn same_index(a: &Expr, b: &Expr) -> bool {
    use ExprKind::*;
    match (&a.kind, &b.kind) {
        (Int(a), Int(b)) => a == b,
        (Local(a), Local(b)) => a == b,
        (Field(a, j), Field(b, k)) => j == k && same_index(a, b),
        (Index { array: a, index: i }, Index { array: b, index: j }) => same_index(a, b) && same_index(i, j),
        (Arithmetic { first: a, steps: these }, Arithmetic { first: b, steps: those }) => {
            let mut steps = these.iter().zip(those);
            same_index(a, b)
                && these.len() == those.len()
                && steps.all(|(a, b)| a.operator == b.operator && same_index(&a.operand, &b.operand))
        }
        _ => false,
    }
}
