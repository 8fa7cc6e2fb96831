//! Boxes that each iteration makes. The lanes share one, of a type that has lanes in the fields that differ.

use super::forms::{Form, Layout};
use super::{Attempt, Vectorizer};
use crate::ir::{Base, BoxId, Inst, Op, Ty, Value};

impl Vectorizer<'_> {
    /// The type of each value that holds one of this type in a layout.
    pub(super) fn held_type(&mut self, ty: Ty, layout: Layout) -> Ty {
        match (layout, ty.base) {
            (Layout::Vector, Base::Bool) => Ty::BOOL_LANES,
            (Layout::Vector, _) => Ty::REAL_LANES,
            (Layout::Interleaved, Base::Box(id)) => Ty { base: Base::Box(self.box_for_lanes(id)), ..ty },
            _ => ty,
        }
    }

    /// The types of an operation's results, if those on the heap are interleaved.
    pub(super) fn interleaved_types(&mut self, results: &[Value]) -> Vec<Ty> {
        results.iter().map(|&result| self.held_type(self.b.ty(result), Layout::Interleaved)).collect()
    }

    /// Whether a value is or holds boxes that the lanes share.
    pub(super) fn is_packed(&self, value: Value) -> bool {
        let is_packed = |id| self.trial.divergence.packed.contains(&id);
        self.varying.contains(&value) && matches!(self.b.ty(value).base, Base::Box(id) if is_packed(id))
    }

    /// A field has no room for an int per lane, so those are hoped to agree.
    fn field_layouts(&self, id: BoxId) -> Vec<Layout> {
        let layout = |(k, &ty): (usize, &Ty)| {
            Layout::of(ty, self.trial.divergence.fields.contains(&(id, k)) && !matches!(ty, Ty::INT | Ty::TAG))
        };
        self.callees.program.boxes.fields(id).iter().enumerate().map(layout).collect()
    }

    fn box_for_lanes(&mut self, id: BoxId) -> BoxId {
        if let Some(&known) = self.trial.boxes.get(&id) {
            return known;
        }
        let for_lanes = self.callees.program.boxes.reserve();
        self.trial.boxes.insert(id, for_lanes);
        let fields = self.callees.program.boxes.fields(id).to_vec().into_iter().zip(self.field_layouts(id));
        let fields = fields.map(|(ty, layout)| self.held_type(ty, layout)).collect();
        self.callees.program.boxes.define(for_lanes, fields);
        for_lanes
    }

    pub(super) fn pack(&mut self, inst: &Inst) -> Attempt<()> {
        let id = self.b.ty(inst.result()).as_box().expect("it is a box");
        let fields = self.all_laid_out(inst.args.iter().copied(), &self.field_layouts(id))?;
        let ty = Ty::boxed(self.box_for_lanes(id));
        let packed = self.b.typed(inst.op.clone(), &fields, ty);
        self.define(inst.result(), Form::Interleaved(packed));
        Ok(())
    }

    /// Looks into a box that the lanes share.
    pub(super) fn unpack(&mut self, inst: &Inst, packed: Value) -> Form {
        let layout = match inst.op {
            Op::Field(k) => self.field_layouts(self.b.ty(inst.subject()).as_box().expect("it is a box"))[k],
            Op::FieldCell(_) => Layout::Interleaved,
            _ => Layout::Uniform,
        };
        let ty = self.held_type(self.b.ty(inst.result()), layout);
        let held = self.b.typed(inst.op.clone(), &[packed], ty);
        layout.form(&mut [held].into_iter())
    }
}
