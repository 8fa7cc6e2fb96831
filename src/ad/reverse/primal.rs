//! The primal block: the original code, passing a shadow along with each tracked array and box.
//!
//! A write keeps the shadow's slot if nothing else holds the array, since nobody can read the old element again.
//! Otherwise it copies the array and forks the slot. The reference count tells which, so a read of an array that may be
//! written holds it, even if the optimiser finds that the value read is not needed. And all that share its shadow must
//! go on sharing the array, which [`Op::Track`] tells the later passes.

use super::{Note, Sweep, boundary};
use crate::ad::companions::Companions;
use crate::analysis::Versions;
use crate::error::Outcome;
use crate::ir::{Builder, FuncId, Inst, List, Op, Ty, Value};
use smallvec::smallvec;

impl Companions for Sweep<'_, '_, '_> {
    fn builder(&mut self) -> &mut Builder {
        &mut self.b
    }

    fn known(&self, value: Value) -> Option<Value> {
        self.shadows.get(&value).copied()
    }

    fn bind(&mut self, value: Value, shadow: Value) {
        if !self.can_hold(value) && self.b.ty(shadow) != Ty::SHADOW {
            self.written.likely.insert(shadow);
        }
        self.shadows.insert(value, shadow);
    }

    fn needs(&self, value: Value) -> bool {
        self.activity.is_tracked(value) && self.b.ty(value).is_heap()
    }

    fn companion_type(&mut self, ty: Ty) -> Option<Ty> {
        boundary::shadow_type(self.reverse.expander, ty)
    }

    fn fresh(&mut self, value: Value) -> Value {
        if self.written.possible.contains(value) {
            self.b.effect(Op::Track, &[value]);
        }
        boundary::fresh_shadow(self.reverse.expander, &mut self.b, value)
    }

    fn inst(&mut self, inst: Inst) -> Outcome<()> {
        let gives_shadow = inst.results.iter().any(|&result| self.needs(result));
        if !gives_shadow && !self.activity.concerns(&inst) {
            self.b.push(inst);
            return Ok(());
        }
        if matches!(inst.op, Op::Index | Op::Add | Op::Sub) {
            self.updates.insert(inst.result(), (inst.op.clone(), inst.operands()));
        }
        self.divisors.extend((inst.op == Op::Div).then(|| inst.operands()).map(|[_, divisor]| divisor));
        let of_reals = self.b.ty(inst.result()) == Ty::REAL_ARRAY;
        match inst.op {
            Op::For(_) if self.should_replay(&inst) => {
                self.notes.insert(inst.result(), Note::Replay);
                self.b.push(inst);
            }
            Op::For(_) | Op::While => self.primal_loop(inst)?,
            Op::If => self.mirror_region(inst)?,
            Op::Call(func) if self.activity.concerns(&inst) => self.primal_call(func, inst)?,
            Op::Pack => self.pack(inst),
            Op::Set | Op::Push if of_reals => self.write(inst),
            Op::Slice if of_reals => {
                let [whole, start] = inst.operands();
                let whole = self.companion(whole);
                let part = self.b.op(Op::SliceShadow, &[whole, start]);
                self.bind(inst.result(), part);
                self.b.push(inst);
            }
            Op::Screen if gives_shadow => {
                let shadow = self.companion(inst.subject());
                self.bind(inst.result(), shadow);
                self.b.push(inst);
            }
            Op::Index if !gives_shadow => {
                let array = inst.subject();
                self.b.push(inst);
                self.keep_alive(array);
            }
            Op::Array if !of_reals => self.mirror_move(inst),
            Op::Index | Op::Slice | Op::Set | Op::Take | Op::Push | Op::Field(_) if gives_shadow => {
                self.mirror_move(inst);
            }
            _ => self.b.push(inst),
        }
        Ok(())
    }
}

impl Sweep<'_, '_, '_> {
    /// Whether a sum of independent terms should run again in the transposed block, rather than store something per
    /// term. Inside a term it stores, or each level of nesting would run all those below it once more.
    fn should_replay(&self, inst: &Inst) -> bool {
        let mut inside = cranelift_entity::EntitySet::new();
        inst.visit(&mut |inst| inside.extend(inst.blocks.iter().flat_map(|block| block.defined())));
        let mut holdable = true;
        inst.visit_uses(&mut |value| holdable &= self.can_hold(value) || inside.contains(value));
        !self.inside_term && self.can_run_jointly(inst) && holdable
    }

    /// An array that nothing else holds, with a shadow that no other array has.
    fn own(&mut self, array: Value) -> Value {
        let shadow = self.companion(array);
        let [owned, copied] = self.b.inst(Op::Own, &[array], Vec::new(), &[Ty::REAL_ARRAY, Ty::BOOL])[..] else {
            unreachable!("two types were given")
        };
        let own_shadow = self.b.branch(copied, |b, copied| {
            if !copied {
                return smallvec![shadow];
            }
            let length = b.op(Op::Len, &[owned]);
            smallvec![b.op(Op::Fork, &[shadow, length])]
        });
        self.written.likely.insert(owned);
        self.bind(owned, own_shadow[0]);
        owned
    }

    fn cover(&mut self, array: Value) {
        let (shadow, length) = (self.companion(array), self.b.op(Op::Len, &[array]));
        self.b.effect(Op::Extend, &[shadow, length]);
    }

    /// Recognises `a[i] += x` and `a[i] -= x`.
    fn increment(&self, write: &Inst) -> Option<Note> {
        let is_old = |value| self.updates.get(value) == Some(&(Op::Index, write.operands()));
        match self.updates.get(write.args.get(2)?)? {
            (Op::Add, [old, term] | [term, old]) if is_old(old) => Some(Note::Added { term: *term, negated: false }),
            (Op::Sub, [old, term]) if is_old(old) => Some(Note::Added { term: *term, negated: true }),
            _ => None,
        }
    }

    fn write(&mut self, mut inst: Inst) {
        let (result, pushes) = (inst.result(), inst.op == Op::Push);
        if let Some(note) = self.increment(&inst) {
            self.notes.insert(result, note);
        }
        let alone = !self.unshared.contains(result);
        if alone {
            if !self.transient.contains(inst.subject()) {
                inst.set_subject(self.own(inst.subject()));
            }
            self.bind(result, self.shadows[&inst.subject()]);
        }
        if pushes {
            let index = self.b.op(Op::Len, &inst.args[..1]);
            self.notes.insert(result, Note::PushedAt(index));
        }
        self.b.push(inst);
        if alone && pushes {
            self.cover(result);
        }
    }

    /// A loop takes ownership once of each array that it updates without sharing, so the writes cost nothing extra.
    fn primal_loop(&mut self, mut inst: Inst) -> Outcome<()> {
        let mut grown = List::new();
        let first = inst.args.len() - inst.carries().count();
        for (k, carry) in inst.carries().enumerate().collect::<Vec<_>>() {
            let Some(versions) = self.lacks(carry.param).then(|| Versions::of(&self.b.values, &inst, carry)).flatten()
            else {
                continue;
            };
            let owned = self.own(carry.initial);
            inst.args[first + k] = owned;
            for &version in &versions.values {
                self.unshared.insert(version);
                self.bind(version, self.shadows[&owned]);
            }
            // What follows the loop may share its result.
            self.unshared.remove(carry.last);
            grown.extend(versions.grows.then_some(carry.last));
        }
        self.mirror_region(inst)?;
        self.record_loop_writes();
        grown.into_iter().for_each(|array| self.cover(array));
        Ok(())
    }

    fn pack(&mut self, inst: Inst) {
        let shadow = self.declare(inst.result());
        let id = self.b.ty(shadow).as_box().expect("the shadow of a box is a box");
        let types = self.reverse.expander.program.boxes.fields(id).to_vec();
        let field = |(&field, ty): (&Value, Ty)| if ty.is_heap() { self.companion(field) } else { self.b.blank(ty) };
        let args = inst.args.iter().zip(types).map(field).collect();
        let packed = Inst { op: Op::PackShadow, args, results: smallvec![shadow], blocks: Vec::new(), ..inst };
        self.b.push(inst);
        self.b.push(packed);
    }

    fn primal_call(&mut self, func: FuncId, mut inst: Inst) -> Outcome<()> {
        let request = self.activity.request(func, &inst);
        let split = self.reverse.split(request.clone(), self.inside_term)?;
        inst.op = Op::Call(split.primal);
        inst.args = self.with_shadows(&inst.args, &request);
        for result in self.on_heap(&inst.results, &request.wanted) {
            inst.results.push(self.declare(result));
        }
        let residuals: List = split.residuals.iter().map(|&ty| self.b.values.fresh(ty)).collect();
        let args = crate::ad::picked(&inst.args, &split.resupplied).chain(residuals.iter().copied()).collect();
        inst.results.extend(residuals);
        self.notes.insert(
            inst.result(),
            Note::Called { request, transposed: split.transposed, args, rewound: split.rewound },
        );
        self.b.push(inst);
        Ok(())
    }
}
