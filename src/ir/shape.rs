//! Code that walks values of one shape together, through every array and box.

use super::{BoxId, Builder, Compare, Fault, FuncId, List, Op, Program, Ty, Value};
use crate::source::Span;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

/// The function that does a walk on a type of box, by the walk's name and the span that its errors point at.
pub(super) type Walkers = FxHashMap<(&'static str, BoxId, Span), FuncId>;

/// One way to walk. The first value gives the shape; the others have an element or field wherever it does. Any
/// scalars after them go to every leaf.
pub trait Walk {
    const NAME: &'static str;

    /// Which of the values is a shadow, whose real fields are visited as views of one cell.
    const SHADOW: Option<usize> = None;

    /// The type made from a value of type `ty`, if the walk makes anything.
    fn output(&self, program: &mut Program, ty: Ty) -> Option<Ty>;

    /// Handles these values and gives what it made, or gives `None` to have their elements or fields walked.
    fn leaf(&self, program: &mut Program, b: &mut Builder, values: &[Value]) -> Option<List>;

    /// The operation that makes a box.
    fn pack(&self) -> Op {
        Op::Pack
    }
}

pub fn walk<W: Walk>(how: &W, program: &mut Program, b: &mut Builder, values: &[Value]) -> List {
    if let Some(made) = how.leaf(program, b, values) {
        return made;
    }
    let Some(id) = b.ty(values[0]).as_box() else {
        let length = b.op(Op::Len, &values[..1]);
        return b.build(length, |b, index| {
            let elements =
                b.in_step(
                    values,
                    |b, _, array| if b.ty(array).is_heap() { b.op(Op::Index, &[array, index]) } else { array },
                );
            walk(how, program, b, &elements)
        });
    };
    let output = how.output(program, Ty::boxed(id));
    let walker = box_walker(how, program, &b.values.types(values), output, b.span);
    let null = b.op(Op::IsNull, &values[..1]);
    b.branch(null, |b, null| match null {
        true => output.iter().map(|&ty| b.blank(ty)).collect(),
        false => b.inst(Op::Call(walker), values, Vec::new(), output.as_slice()),
    })
}

fn box_walker<W: Walk>(how: &W, program: &mut Program, types: &[Ty], output: Option<Ty>, span: Span) -> FuncId {
    let ids: Vec<_> = types.iter().filter_map(|ty| ty.as_box()).collect();
    if let Some(&walker) = program.walkers.get(&(W::NAME, ids[0], span)) {
        return walker;
    }
    let walker = program.reserve();
    program.walkers.insert((W::NAME, ids[0], span), walker);
    let mut b = Builder::new(span).trusted();
    let boxes = b.params(types);
    let mut made = List::new();
    for k in 0..program.boxes.fields(ids[0]).len() {
        let field = |position: usize| match program.boxes.fields(ids[position])[k] {
            Ty::REAL if W::SHADOW == Some(position) => b.op(Op::FieldCell(k), &[boxes[position]]),
            ty => b.typed(Op::Field(k), &[boxes[position]], ty),
        };
        let fields: List = (0..ids.len()).map(field).chain(boxes[ids.len()..].iter().copied()).collect();
        made.extend(walk(how, program, &mut b, &fields));
    }
    let packed = output.map(|ty| b.typed(how.pack(), &made, ty));
    program.funcs[walker] = b.finish(W::NAME, packed.as_slice());
    walker
}

/// The zero tangent: the same lengths and constructors, with 0 and `false` everywhere else.
pub fn zero_like(program: &mut Program, b: &mut Builder, value: Value) -> Value {
    struct Zero;
    impl Walk for Zero {
        const NAME: &'static str = "zero_like";

        fn output(&self, _: &mut Program, ty: Ty) -> Option<Ty> {
            Some(ty)
        }

        fn leaf(&self, _: &mut Program, b: &mut Builder, values: &[Value]) -> Option<List> {
            let ty = b.ty(values[0]);
            if ty.base == Ty::TAG.base {
                return Some(values.into());
            }
            (!ty.is_heap()).then(|| smallvec![b.blank(ty)])
        }
    }
    walk(&Zero, program, b, &[value])[0]
}

/// Asserts that a tangent has the lengths and constructors of its value.
pub fn assert_same_shape(program: &mut Program, b: &mut Builder, value: Value, tangent: Value) {
    struct Same;
    impl Walk for Same {
        const NAME: &'static str = "assert_same_shape";

        fn output(&self, _: &mut Program, _: Ty) -> Option<Ty> {
            None
        }

        fn leaf(&self, _: &mut Program, b: &mut Builder, values: &[Value]) -> Option<List> {
            let ty = b.ty(values[0]);
            let mut both = |op: Op| [b.op(op.clone(), &values[..1]), b.op(op, &values[1..])];
            if ty.is_array() {
                let [wanted, given] = both(Op::Len);
                let same = b.compare(Compare::Eq, wanted, given);
                let message = "a tangent must have the shape of its value, but has length {} where the value has {}";
                b.effect(Op::Assert(Fault::message(message)), &[same, given, wanted]);
            } else if ty == Ty::TAG || ty.is_heap() {
                let [wanted, given] = if ty == Ty::TAG { [values[0], values[1]] } else { both(Op::IsNull) };
                let same = b.compare(Compare::Eq, wanted, given);
                let message = "a tangent must have the shape of its value, but has another constructor";
                b.effect(Op::Assert(Fault::message(message)), &[same]);
            }
            let inside = if ty.is_array() { ty.element().is_heap() || ty.base == Ty::TAG.base } else { ty.is_heap() };
            (!inside).then(List::new)
        }
    }
    walk(&Same, program, b, &[value, tangent]);
}

/// The bit that tells a pullback that the cotangent of one of its arguments is wanted. The last serves all after it too.
pub fn wanted_bit(argument: usize) -> i64 {
    1 << argument.min(62)
}
