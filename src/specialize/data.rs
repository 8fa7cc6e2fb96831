//! Takes the work on data alone out of the entry, and passes its results down from each root.

use crate::ir::{Derivative, FuncId, List, Op, Program};
use crate::opt::{DataHalves, split_data};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Gives the function from the leaves that are data to what is kept, if there is such work. Each root then takes that
/// after `x` and the parameters. The first root calls the entry, and the others reach it through that one.
pub fn hoist_data(program: &mut Program, roots: &[FuncId], entry: FuncId, is_data: &[bool]) -> Option<FuncId> {
    if !is_data.contains(&true) || !is_data.contains(&false) {
        return None;
    }
    let DataHalves { shared, rest } = split_data(program, entry, is_data)?;
    let types = shared.result_types();

    // Where each function on the way takes the kept values. A derivative may need its last parameter to stay so.
    let taken = program.funcs[roots[0]].body.params.len();
    let mut places: FxHashMap<_, _> = roots.iter().map(|&root| (root, taken)).collect();
    for func in program.reachable(roots) {
        if program.funcs[func].body.any(&mut |inst| inst.op.callees().any(|callee| places.contains_key(&callee))) {
            places.entry(func).or_insert(0);
        }
    }
    let (shared, rest) = (program.funcs.push(shared), program.funcs.push(rest));
    for (&id, &place) in &places {
        let func = &mut program.funcs[id];
        let kept: List = types.iter().map(|&ty| func.values.fresh(ty)).collect();
        func.body.params.insert_from_slice(place, &kept);
        func.body.visit_mut(&mut |inst| {
            if id == roots[0] && inst.op == Op::Call(entry) {
                inst.op = Op::Call(rest);
                return inst.args.extend_from_slice(&kept);
            }
            let Some(&place) = inst.op.callees().next().and_then(|callee| places.get(&callee)) else { return };
            inst.args.insert_from_slice(place, &kept);
            if let Op::Derive(derivative) = &mut inst.op {
                let Derivative { wrt, .. } = Arc::make_mut(derivative);
                wrt.splice(place..place, kept.iter().map(|_| false));
            }
        });
    }
    Some(shared)
}
