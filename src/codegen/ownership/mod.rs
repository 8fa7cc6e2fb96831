//! Where to count references.
//!
//! A value is *owned* if it holds a count, which its last use moves on or gives up. Otherwise it is *borrowed*: at each
//! of its uses, something that holds it is still to be used anyway. So borrowing never makes an object live longer, and
//! a count of one always means that nothing else will look at the object.

mod flow;

pub use flow::Flow;

use crate::ir::{Block, Func, FuncId, Inst, List, Op, Program, Value};
use cranelift_entity::{EntitySet, SecondaryMap};
use flow::{Role, is_reference, role};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// How many values the search for a live lender visits, which keeps the pass linear.
const SEARCH: usize = 24;

/// A place in a function, named by the address of its instruction or block.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Point {
    Before(*const Inst),
    After(*const Inst),
    Start(*const Block),
    End(*const Block),
}

/// What to do to counts at one point: first retain, then release.
#[derive(Default)]
pub struct Counts {
    pub retain: List,
    pub release: List,
    /// Whether the call is so near its end that nothing depends on the counts or wants the memory.
    pub is_final: bool,
}

/// The changes of counts in one function.
pub type Plan = FxHashMap<Point, Counts>;

/// With `ends_call`, no generated code runs after the function.
pub fn plan(program: &Program, flow: &Flow, id: FuncId, ends_call: bool) -> Plan {
    let func = &program.funcs[id];
    let mut planner = Planner {
        program,
        flow,
        id,
        func,
        depth: SecondaryMap::new(),
        live: EntitySet::new(),
        trail: Vec::new(),
        loops: Vec::new(),
        owned: EntitySet::new(),
        carries: FxHashMap::default(),
        events: Vec::new(),
    };
    planner.measure_depths(&func.body, 0);
    func.body.params.iter().for_each(|&param| planner.own_if_made(param));
    planner.block(&func.body, |_| true);

    let mut plan = Plan::default();
    for (point, event, value) in planner.events {
        match (event, planner.owned.contains(value)) {
            (Event::Shared, _) | (Event::Moved, false) => plan.entry(point).or_default().retain.push(value),
            (Event::Died, true) => plan.entry(point).or_default().release.push(value),
            (Event::Moved, true) | (Event::Died, false) => {}
        }
    }
    if ends_call {
        mark_final(program, &func.body, &mut plan);
    }
    plan
}

/// Marks the points outside loops that nothing but the adding up of cotangents follows.
fn mark_final(program: &Program, block: &Block, plan: &mut Plan) {
    let mark = |plan: &mut Plan, point| _ = plan.entry(point).and_modify(|counts| counts.is_final = true);
    mark(plan, Point::End(block));
    for inst in block.insts.iter().rev() {
        mark(plan, Point::After(inst));
        inst.blocks.iter().filter(|_| inst.op == Op::If).for_each(|side| mark_final(program, side, plan));
        if inst.any(&mut |inst| makes_objects(program, inst)) {
            return;
        }
    }
}

fn makes_objects(program: &Program, inst: &Inst) -> bool {
    use Op::*;
    match &inst.op {
        Parallel(split) => program.funcs[split.func].body.any(&mut |inst| makes_objects(program, inst)),
        op => matches!(
            op,
            Call(_) | Host(_) | Array | Alloc | Set | Take | Push | Own | Pack | NewShadow | PackShadow | Fork | Extend
        ),
    }
}

/// What befalls a value. What that costs is known only later, with whether the value is owned.
enum Event {
    /// One more count is needed.
    Shared,
    /// Its last use takes a count.
    Moved,
    Died,
}

/// Walks a function backward, so that it meets the last use of each value first.
struct Planner<'a> {
    program: &'a Program,
    flow: &'a Flow,
    id: FuncId,
    func: &'a Func,
    /// How many loops are around each value's definition.
    depth: SecondaryMap<Value, u32>,
    live: EntitySet<Value>,
    /// Values in the order that they became live.
    trail: Vec<Value>,
    /// For each loop around this point, the values from just outside it that it uses.
    loops: Vec<Vec<Value>>,
    owned: EntitySet<Value>,
    /// Whether each carry of the loops around this point is borrowed.
    carries: FxHashMap<Value, bool>,
    events: Vec<(Point, Event, Value)>,
}

impl Planner<'_> {
    fn measure_depths(&mut self, block: &Block, depth: u32) {
        for &value in block.params.iter().chain(block.insts.iter().flat_map(|inst| &inst.results)) {
            self.depth[value] = depth;
        }
        for inst in &block.insts {
            inst.blocks.iter().for_each(|inner| self.measure_depths(inner, depth + u32::from(inst.op.is_loop())));
        }
    }

    /// `takes` says whether the block's result at a position goes to an owner.
    fn block(&mut self, block: &Block, takes: impl Fn(usize) -> bool) {
        let end = Point::End(block);
        self.uses(&block.results, takes, end, end);
        block.insts.iter().rev().for_each(|inst| self.inst(inst));
        self.define(&block.params, Point::Start(block));
    }

    fn inst(&mut self, inst: &Inst) {
        let (before, after) = (Point::Before(inst), Point::After(inst));
        inst.results.iter().for_each(|&result| self.own_if_made(result));
        self.define(&inst.results, after);
        match inst.op {
            Op::If => self.branch(inst),
            Op::For(_) | Op::While => self.repeat(inst),
            Op::Call(callee) => {
                let (flow, params) = (self.flow, &self.program.funcs[callee].body.params);
                self.uses(&inst.args, |position| flow.may_need_count(callee, params[position]), before, after);
            }
            _ => {
                let owned = inst.results.first().is_some_and(|&result| self.owned.contains(result));
                if owned && role(&inst.op, 0) == Role::Opened {
                    self.events.push((after, Event::Shared, inst.result()));
                }
                let takes = |position| match role(&inst.op, position) {
                    Role::Read | Role::Opened => false,
                    Role::Passed => owned,
                    Role::Stored | Role::Updated => true,
                };
                self.uses(&inst.args, takes, before, after);
            }
        }
    }

    /// What only one side uses dies at the start of the other.
    fn branch(&mut self, inst: &Inst) {
        let takes: SmallVec<[bool; 8]> = inst.results.iter().map(|&result| self.owned.contains(result)).collect();
        let used = [0, 1].map(|side| {
            let mark = self.trail.len();
            self.block(&inst.blocks[side], |position| takes[position]);
            let mut used = self.trail.split_off(mark);
            used.retain(|&value| self.live.remove(value));
            used
        });
        for side in [0, 1] {
            used[side].iter().for_each(|&value| _ = self.live.insert(value));
            let unused = used[1 - side].iter().filter(|&&value| !self.live.contains(value));
            self.events.extend(unused.map(|&value| (Point::Start(&inst.blocks[side]), Event::Died, value)));
            used[side].iter().for_each(|&value| _ = self.live.remove(value));
        }
        used.into_iter().flatten().for_each(|value| _ = self.revive(value));
    }

    /// What the body uses from outside lives until the loop ends.
    fn repeat(&mut self, inst: &Inst) {
        let body = inst.body();
        let mut takes = SmallVec::<[bool; 8]>::new();
        for carry in inst.carries() {
            let owned = self.owned.contains(carry.last) || !self.is_lent(carry.param);
            if owned {
                self.owned.extend([carry.param, carry.last]);
            }
            takes.push(owned);
        }
        self.carries.extend(inst.carries().zip(&takes).map(|(carry, owned)| (carry.param, !owned)));
        let carried = |values: &[Value]| {
            let (first, takes) = (values.len() - takes.len(), &takes);
            move |position: usize| position >= first && takes[position - first]
        };
        self.loops.push(Vec::new());
        self.block(body, carried(&body.results));
        let outside = self.loops.pop().expect("the loop is open");
        inst.carries().for_each(|carry| _ = self.carries.remove(&carry.param));

        let (before, after) = (Point::Before(inst), Point::After(inst));
        self.uses(&outside, |_| false, before, after);
        self.uses(&inst.args, carried(&inst.args), before, after);
    }

    fn own_if_made(&mut self, value: Value) {
        if self.may_need_count(value) && self.flow.lenders(self.id, value).next().is_none() {
            self.owned.insert(value);
        }
    }

    fn define(&mut self, values: &[Value], point: Point) {
        for &value in values {
            if is_reference(self.func, value) && !self.live.remove(value) {
                self.events.push((point, Event::Died, value));
            }
        }
    }

    /// Values that are only read must last until `after`. Those taken need their counts at `before`.
    fn uses(&mut self, values: &[Value], takes: impl Fn(usize) -> bool, before: Point, after: Point) {
        let func = self.func;
        let references = || values.iter().copied().enumerate().filter(|&(_, value)| is_reference(func, value));
        for taken in [false, true] {
            let mark = self.trail.len();
            for (_, value) in references().filter(|&(position, _)| takes(position) == taken) {
                match (self.revive(value), taken) {
                    (true, false) => self.events.push((after, Event::Died, value)),
                    (true, true) => self.events.push((before, Event::Moved, value)),
                    (false, true) => self.events.push((before, Event::Shared, value)),
                    (false, false) => {}
                }
            }
            for last in mark..self.trail.len() {
                if !self.is_lent(self.trail[last]) {
                    self.owned.insert(self.trail[last]);
                }
            }
        }
    }

    /// Notes a use, and says whether it is the last.
    fn revive(&mut self, value: Value) -> bool {
        if let Some(outside) = self.loops.get_mut(self.depth[value] as usize) {
            outside.push(value);
            return false;
        }
        let last = self.live.insert(value);
        if last {
            self.trail.push(value);
        }
        last
    }

    fn may_need_count(&self, value: Value) -> bool {
        is_reference(self.func, value) && self.flow.may_need_count(self.id, value)
    }

    /// Whether others keep the value's object alive here, whichever of its lenders it came from.
    fn is_lent(&self, value: Value) -> bool {
        let mut seen: SmallVec<[Value; SEARCH]> = smallvec::smallvec![value];
        let mut next = 0;
        while let Some(&borrower) = seen.get(next) {
            next += 1;
            let is_live = self.live.contains(borrower) || (self.depth[borrower] as usize) < self.loops.len();
            let carry = self.carries.get(&borrower);
            if !self.may_need_count(borrower) || (borrower != value && is_live) || carry == Some(&true) {
                continue;
            }
            let mut lenders = self.flow.lenders(self.id, borrower).peekable();
            if carry.is_some() || lenders.peek().is_none() || seen.len() > SEARCH {
                return false;
            }
            for lender in lenders {
                if !seen.contains(&lender) {
                    seen.push(lender);
                }
            }
        }
        true
    }
}
