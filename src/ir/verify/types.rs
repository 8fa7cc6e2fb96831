//! Every value is defined once and used in scope, and every operation has operands of its types.

use crate::ir::{Block, Func, FuncId, Inst, Kernel, LANES, Mode, Op, Program, Ty, Value};
use cranelift_entity::EntitySet;
use gradlift_runtime::kernels::matrix::Product;

pub fn check(program: &Program, id: FuncId) -> Result<(), String> {
    let func = &program.funcs[id];
    Verifier { program, func, defined: EntitySet::new(), in_scope: EntitySet::new() }.block(&func.body)
}

struct Verifier<'a> {
    program: &'a Program,
    func: &'a Func,
    defined: EntitySet<Value>,
    in_scope: EntitySet<Value>,
}

impl Verifier<'_> {
    fn block(&mut self, block: &Block) -> Result<(), String> {
        self.define(&block.params)?;
        for inst in &block.insts {
            self.uses(&inst.args)?;
            inst.blocks.iter().try_for_each(|block| self.block(block))?;
            if !self.well_typed(inst) {
                return Err(format!("ill-typed: {:?} = {:?} {:?}", inst.results, inst.op, inst.args));
            }
            self.define(&inst.results)?;
        }
        self.uses(&block.results)?;
        for value in block.defined() {
            self.in_scope.remove(value);
        }
        Ok(())
    }

    fn define(&mut self, values: &[Value]) -> Result<(), String> {
        for &value in values {
            if self.func.values.is_constant(value) || !self.defined.insert(value) {
                return Err(format!("{value} is defined twice"));
            }
            self.in_scope.insert(value);
        }
        Ok(())
    }

    fn uses(&self, values: &[Value]) -> Result<(), String> {
        let missing = values.iter().find(|&&v| !self.func.values.is_constant(v) && !self.in_scope.contains(v));
        missing.map_or(Ok(()), |value| Err(format!("{value} is not in scope")))
    }

    fn well_typed(&self, inst: &Inst) -> bool {
        let types = |values| self.func.values.types(values);
        let (args, results) = (types(&inst.args), types(&inst.results));
        let blocks: Vec<_> = inst.blocks.iter().map(|block| (types(&block.params), types(&block.results))).collect();
        match (&inst.op, &blocks[..]) {
            (Op::If, [if_true, if_false]) => args == [Ty::BOOL] && if_true == if_false && *if_true == (vec![], results),
            (Op::While, [(params, yields)]) => {
                args == results && args == *params && *yields == [&[Ty::BOOL], &args[..]].concat()
            }
            (Op::For(shape), [(params, yields)]) => {
                let kept = shape.carries + shape.sums;
                let output = |(k, ty): (usize, &Ty)| if k < kept { *ty } else { ty.array() };
                yields.len() >= kept
                    && (shape.block == 0 || shape.carries == 0)
                    && args == *params
                    && args == [&[Ty::INT], &yields[..shape.carries]].concat()
                    && yields[shape.carries..kept].iter().all(|&ty| ty == Ty::REAL)
                    && yields.iter().enumerate().map(output).eq(results)
            }
            (Op::Parallel(parallel), _) if args.len() != 2 + parallel.captures.len() => false,
            (op, []) => match op.callees().next() {
                Some(callee) => self.signature(op, &self.program.funcs[callee]) == (args, results),
                None => self.fits(op, &args, &results),
            },
            _ => false,
        }
    }

    fn signature(&self, op: &Op, callee: &Func) -> (Vec<Ty>, Vec<Ty>) {
        let (mut params, mut results) = (callee.param_types(), callee.result_types());
        if let Op::Parallel(_) = op {
            params[0] = Ty::REAL;
        }
        let Op::Derive(derivative) = op else { return (params, results) };
        let chosen = |types: &[Ty], mask: &[bool]| -> Vec<Ty> {
            types.iter().zip(mask).filter(|(_, chosen)| **chosen).map(|(&ty, _)| ty).collect()
        };
        let inputs = chosen(&params, &derivative.wrt);
        let outputs: Vec<_> = results.iter().copied().filter(|&ty| self.program.boxes.holds_reals(ty)).collect();
        match &derivative.mode {
            Mode::Forward => {
                params.extend(inputs);
                results.extend(outputs);
            }
            Mode::Reverse { seeded } => {
                params.extend(chosen(&results, seeded));
                results.extend(inputs);
            }
            Mode::Jacobian => results.push(Ty::REAL_ARRAY.array()),
            Mode::Jet => {
                params.push(Ty::INT);
                params.extend(inputs.iter().map(|ty| ty.array()));
                results.extend(outputs.iter().map(|ty| ty.array()));
            }
        }
        (params, results)
    }

    fn fits(&self, op: &Op, args: &[Ty], results: &[Ty]) -> bool {
        const REAL: Ty = Ty::REAL;
        const INT: Ty = Ty::INT;
        const BOOL: Ty = Ty::BOOL;
        const SHADOW: Ty = Ty::SHADOW;
        const REAL_ARRAY: Ty = Ty::REAL_ARRAY;
        let real = |ty: &Ty| matches!(*ty, REAL | Ty::REAL_LANES);
        let truth = |ty: &Ty| matches!(*ty, BOOL | Ty::BOOL_LANES);
        let shown = |ints: &[Ty]| ints.len() <= 3 && ints.iter().all(|&ty| ty == INT || ty == REAL);
        let holds = |array: &Ty, item: &Ty| *array == item.array() || (*array, *item) == (REAL_ARRAY, Ty::REAL_LANES);
        let fields = |ty: &Ty| ty.as_box().map_or(&[][..], |id| self.program.boxes.fields(id));
        let lanes = |one: &Ty, all: &Ty| matches!((*one, *all), (REAL, Ty::REAL_LANES) | (BOOL, Ty::BOOL_LANES));
        let uniform = |result: &Ty| args.iter().all(|ty| ty == result);
        use self::Kernel::*;
        use Op::*;
        match (op, args, results) {
            (Neg | Flush | Sqrt | Abs | Floor | Ceil | Unary(_), [_], [r])
            | (Add | Sub | Mul | Div | Over | Scale | Min | Max | Binary(_), [_, _], [r])
            | (MulAdd | ScaleAdd, [_, _, _], [r]) => real(r) && uniform(r),
            (Indexed(_), [a, INT], [r]) => real(r) && a == r,
            (Compare(_), [Ty::REAL_LANES, Ty::REAL_LANES], [Ty::BOOL_LANES]) => true,
            (Compare(_), [a, b], [BOOL]) => a == b && !a.is_heap() && !a.is_lanes(),
            (Not, [_], [r]) | (And | Or, [_, _], [r]) => truth(r) && uniform(r),
            (Select, [c, a, b], [r]) => truth(c) && a == r && b == r && !r.is_heap() && c.is_lanes() == r.is_lanes(),
            (Guard(_), [INT, BOOL, ints @ ..], [INT]) | (Assert(_), [BOOL, ints @ ..], []) => shown(ints),
            (Array, _, [r]) => r.is_array() && uniform(&r.element()),
            (Len, [a], [INT]) | (Alloc, [INT] | [INT, REAL_ARRAY], [a]) => a.is_array(),
            (Index | Load, [a, INT], [item]) | (Store | Put, [a, INT, item], []) => holds(a, item),
            (Slice, [a, INT, INT], [r]) | (Own, [a], [r, BOOL]) => a.is_array() && a == r,
            (Set, [a, INT, item], [r]) | (Push, [a, item], [r]) | (Take, [a, INT], [r, item]) => {
                a == r && *a == item.array()
            }
            (Pack | PackShadow, _, [r]) => r.as_box().is_some() && fields(r) == args,
            (Field(k), [a], [r]) => fields(a).get(*k) == Some(r),
            (FieldCell(k), [a], [REAL_ARRAY]) => fields(a).get(*k).is_some_and(real),
            (Host(_), _, results) => results.iter().all(|ty| ty.depth <= 1 && ty.as_box().is_none()),
            (IsNull, [a], [BOOL]) => a.as_box().is_some(),
            (StopGradient | Screen, [a], [r]) => a == r,
            (Screen, [a, tied], [r]) => a == r && !a.is_heap() && truth(tied),
            (Probe, [INT, word, reals @ ..], [REAL]) => word.words() == 1 && reals == [REAL; 7],
            (Kernel(Matrix { product, .. }), [REAL_ARRAY, REAL_ARRAY, rows, INT, INT, INT], []) => {
                *rows == if *product == (Product::Outer { shadows: true }) { SHADOW } else { REAL_ARRAY }.array()
            }
            (Hold | Track, [a], []) => a.is_heap(),
            (Accumulate, [REAL_ARRAY, INT, item], []) => real(item),
            (Splat, [one], [all]) | (Lane(_), [all], [one]) => lanes(one, all),
            (Join, [one, ..], [all]) => args.len() == LANES && uniform(one) && lanes(one, all),
            (Int(_) | Checked(_) | Bound | SameLength, [INT, INT], [INT])
            | (ToReal, [INT], [REAL])
            | (ToInt, [REAL], [INT])
            | (Bits, [REAL | BOOL | Ty::TAG], [INT])
            | (Uniform | Normal, [INT, INT], [REAL])
            | (ArgExtreme { .. }, [REAL_ARRAY, INT], [INT])
            | (NewShadow, [INT], [SHADOW])
            | (Fork | SliceShadow, [SHADOW, INT], [SHADOW])
            | (Endless, [], [])
            | (Rejoin, [SHADOW], [])
            | (Extend, [SHADOW, INT], [])
            | (Cells | Collect, [SHADOW], [REAL_ARRAY])
            | (Kernel(Normals), [INT, .., INT], [Ty::REAL_LANES])
            | (Kernel(LaneExtremes { .. }), [REAL_ARRAY, INT], [Ty::REAL_LANES])
            | (LoadPairs, [REAL_ARRAY, INT, INT, INT, INT], [Ty::REAL_LANES])
            | (StorePairs, [REAL_ARRAY, INT, INT, INT, INT, Ty::REAL_LANES], [])
            | (SumLanes, [Ty::REAL_LANES], [REAL])
            | (AnyLane, [Ty::BOOL_LANES], [BOOL]) => true,
            _ => false,
        }
    }
}
