//! Functions as tangents. `jvp` in an argument that holds functions is a derivative in the amount by which that is
//! nudged along its tangent, and a nudged function is a closure that nudges its result.
//!
//! Lambda sets must see those closures, so the prelude's `_nudged` is replaced, by type, as instances are found.

use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::ir::{List, shape};
use crate::lower::body::{Body, Spread};
use crate::lower::instances::{Instance, InstanceId, Instances, Use};
use crate::lower::jumps::Flow;
use crate::lower::layout::Kind;
use crate::lower::mono::{Head, TypeId};
use crate::lower::sets::Node;
use crate::source::Span;

/// The prelude has a function for each number of parameters up to this.
const MAX_PARAMETERS: usize = 6;

impl Instances<'_> {
    /// What stands for `jvp` or `_nudged` at a type that holds functions.
    pub fn for_functions(&mut self, of: Use, span: Span) -> Outcome<Use> {
        let types = &mut self.sets.types;
        let name = &types.typed.function(of.id).name[..];
        if of.site.is_none() || !matches!(name, "jvp" | "_nudged") {
            return Ok(of);
        }
        let ty = types.parts(of.generics, span)?[0];
        let parts = types.parts(ty, span)?;
        let (name, generics) = match (name, types.head(ty)) {
            _ if !types.holds_function(ty) => return Ok(of),
            ("jvp", _) => ("_jvp_of_functions".into(), of.generics),
            (_, Head::Function) if parts.len() > MAX_PARAMETERS + 1 => {
                let message = format!("`jvp` takes functions of up to {MAX_PARAMETERS} parameters");
                return Err(Diagnostic::new(ErrorKind::Limit, message).at(span).help("gather some in a tuple"));
            }
            (_, Head::Function) => (format!("_nudged_{}", parts.len() - 1), types.make(Head::Tuple, parts, span)?),
            (_, Head::Array) => ("_nudged_array".into(), types.make(Head::Tuple, parts, span)?),
            _ => ("_nudged_fields".into(), of.generics),
        };
        Ok(Use { id: types.typed.prelude_function(&name).expect("in the prelude"), generics, ..of })
    }

    /// Gives `_nudged_fields` an instance of `_nudged` for each field of its type.
    pub fn infer_nudged_fields(&mut self, instance: InstanceId, span: Span) -> Outcome<()> {
        let Instance { of, result, ref parameters, .. } = self.instances[instance];
        let (x, dx) = (parameters[0], parameters[1]);
        let id = self.sets.types.typed.prelude_function("_nudged").expect("in the prelude");
        let mut fields = Vec::new();
        for (k, nudged) in self.sets.parts(result, span)?.into_iter().enumerate() {
            let generics = self.sets.types.make(Head::Tuple, [self.sets.ty(nudged)].into(), span)?;
            let arguments = vec![self.sets.part(x, k, span)?, self.sets.part(dx, k, span)?, Node::Plain(TypeId::REAL)];
            fields.push(self.instance(Use { id, generics, ..of }, arguments, span)?);
            self.sets.unify(nudged, self.instances[fields[k]].result);
        }
        self.nudged_fields.insert(instance, fields);
        Ok(())
    }
}

impl Body<'_, '_> {
    /// The body of `_nudged_fields`.
    pub fn nudge_fields(&mut self, [x, dx, amount]: [&Spread; 3]) -> Flow<List> {
        let Instance { result: node, .. } = self.lowering.all.instances[self.instance];
        let result = self.lowering.layout(node, self.b.span)?;
        let nudge = |this: &mut Self, first: usize, fields: Vec<Spread>, tangents: Vec<Spread>| {
            let mut leaves = List::new();
            for (k, (field, tangent)) in fields.into_iter().zip(tangents).enumerate() {
                let instance = this.lowering.all.nudged_fields[&this.instance][first + k];
                leaves.extend(this.call_instance(instance, &[field, tangent, amount.clone()])?);
            }
            Flow::Ok(leaves)
        };
        if !matches!(self.layout(x.layout).kind, Kind::Enum(_)) {
            let (fields, tangents) = (self.fields(x), self.fields(dx));
            let leaves = nudge(self, 0, fields, tangents)?;
            return Ok(self.close_record(result, leaves));
        }
        shape::assert_same_shape(&mut self.lowering.program, &mut self.b, x.leaves[0], dx.leaves[0]);
        self.by_variant(x, &mut |this, variant, fields| {
            let (first, tangents) =
                (this.lowering.all.sets.first_field(node, variant), this.variant_fields(dx, variant));
            let leaves = nudge(this, first, fields, tangents)?;
            Ok(this.variant(result, variant, &leaves))
        })
    }
}
