//! Which values a derivative has to follow.
//!
//! A value is *active* if it depends on what is differentiated and matters to a wanted result. An active array or box
//! travels with a companion: its tangent, or its shadow. So does a constant one that may take an active one's place,
//! in a branch or a row; it gets its companion where it is made, so that a join never costs more than O(1).

use super::picked;
use crate::analysis::{Direction, Graph, flows};
use crate::ir::{Block, FuncId, Inst, Mask, Op, Program, Renaming, Value};
use cranelift_entity::{EntityRef, EntitySet};
use rustc_hash::FxHashMap;

/// A function, the parameters that come with a derivative, and the results whose derivative is wanted.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Request {
    pub func: FuncId,
    pub given: Mask,
    /// The given parameters that vary. The others are constants that only have a companion.
    pub active: Mask,
    pub wanted: Mask,
}

impl Request {
    pub fn new(func: FuncId, given: Mask, wanted: Mask) -> Request {
        Request { func, active: given.clone(), given, wanted }
    }
}

/// The parameters that each request needs a companion for.
#[derive(Default)]
pub struct Demands(FxHashMap<Request, Mask>);

#[derive(Default)]
pub struct Activity {
    active: EntitySet<Value>,
    tracked: EntitySet<Value>,
}

impl Activity {
    pub fn new(program: &Program, request: &Request, demands: &mut Demands) -> Activity {
        let func = &program.funcs[request.func];
        let values = (0..func.values.count()).map(Value::new);
        let mut by_type = FxHashMap::default();
        let mut holds_reals = |ty| *by_type.entry(ty).or_insert_with(|| program.boxes.holds_reals(ty));
        let real: Vec<_> = values.clone().map(|value| holds_reals(func.values.ty(value))).collect();

        let (mut graph, mut calls) = (Graph::new(real.len()), Vec::new());
        func.body.visit(&mut |inst| {
            flows(inst, |from, to| graph.add_edge(from.index(), to.index()));
            // A carry has a companion for the whole loop or not at all.
            inst.carries().for_each(|carry| graph.add_edge(carry.last.index(), carry.param.index()));
            if inst.op.callees().next().is_some() {
                let call = graph.add_node();
                inst.args.iter().for_each(|arg| graph.add_edge(arg.index(), call));
                inst.results.iter().for_each(|result| graph.add_edge(call, result.index()));
                calls.push(inst);
            }
        });

        let wanted = || picked(&func.body.results, &request.wanted).map(Value::index);
        let useful = graph.reach(Direction::Backward, wanted(), |node| real.get(node).is_none_or(|&real| real));
        let varying = picked(&func.body.params, &request.active).map(Value::index);
        let active = graph.reach(Direction::Forward, varying, |node| useful[node]);
        let mut activity = Activity::default();
        activity.active.extend(values.clone().filter(|value| active[value.index()]));
        activity.tracked = activity.active.clone();

        let mut seeds: Vec<_> = activity.active.iter().map(Value::index).chain(wanted()).collect();
        for call in calls.into_iter().filter(|call| activity.concerns(call)) {
            if let Op::Call(callee) | Op::Checkpoint(callee) = call.op {
                let demanded = demands.of(program, activity.request(callee, call));
                seeds.extend(picked(&call.args, &demanded).map(Value::index));
            }
        }
        let on_heap = |node: usize| real.get(node) == Some(&true) && func.values.ty(Value::new(node)).is_heap();
        let mut paired = graph.reach(Direction::Backward, seeds.iter().copied(), on_heap);
        let mut rows = EntitySet::new();
        rows_read_once(&func.body, &mut rows);
        if !rows.is_empty() {
            let is_root = |node: usize| rows.contains(Value::new(node)) && !active[node];
            let inner = graph.reach(Direction::Backward, seeds, |node| on_heap(node) && !is_root(node));
            paired.iter_mut().enumerate().for_each(|(node, paired)| *paired &= inner[node] || is_root(node));
        }
        activity.tracked.extend(values.filter(|&value| paired[value.index()] && !func.values.is_constant(value)));
        activity
    }

    pub fn is_active(&self, value: Value) -> bool {
        self.active.contains(value)
    }

    /// Whether a value is active, or is a constant array or box with a companion.
    pub fn is_tracked(&self, value: Value) -> bool {
        self.tracked.contains(value)
    }

    /// Whether an instruction has an active result.
    pub fn concerns(&self, inst: &Inst) -> bool {
        inst.results.iter().any(|&result| self.is_active(result))
    }

    /// What a call asks of its callee.
    pub fn request(&self, func: FuncId, call: &Inst) -> Request {
        let tracked = |values: &[Value]| values.iter().map(|&value| self.is_tracked(value)).collect();
        let active = call.args.iter().map(|&arg| self.is_active(arg)).collect();
        Request { func, given: tracked(&call.args), active, wanted: tracked(&call.results) }
    }

    /// Treats copies like their originals.
    pub fn extend_to(&mut self, copies: &Renaming) {
        extend_to_copies(&mut self.active, copies);
        extend_to_copies(&mut self.tracked, copies);
    }
}

/// The rows that an outermost loop reads at its own index. A constant one can get its companion there, since that
/// happens once per row.
fn rows_read_once(block: &Block, rows: &mut EntitySet<Value>) {
    for inst in &block.insts {
        match inst.op {
            Op::If => inst.blocks.iter().for_each(|side| rows_read_once(side, rows)),
            Op::For(_) => {
                let mut indices = vec![inst.blocks[0].params[0]];
                for inst in inst.blocks[0].insts.iter() {
                    match inst.op {
                        Op::Bound if indices.contains(&inst.passed()) => indices.push(inst.result()),
                        Op::Index if indices.contains(&inst.position()) => _ = rows.insert(inst.result()),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }
}

pub fn extend_to_copies(set: &mut EntitySet<Value>, copies: &Renaming) {
    for (&original, &copy) in copies {
        if set.contains(original) {
            set.insert(copy);
        }
    }
}

impl Demands {
    fn of(&mut self, program: &Program, request: Request) -> Mask {
        if let Some(demanded) = self.0.get(&request) {
            return demanded.clone();
        }
        // A recursive call demands nothing more. If it needs more, it makes the companions itself.
        self.0.insert(request.clone(), request.given.clone());
        let activity = Activity::new(program, &request, self);
        let demanded: Mask = program.funcs[request.func].body.params.iter().map(|&p| activity.is_tracked(p)).collect();
        self.0.insert(request, demanded.clone());
        demanded
    }
}
