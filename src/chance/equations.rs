//! While loops and recursion, as polynomial equations.
//!
//! The code is split into *points*, at its loop heads, calls and joins. An unknown is the weight of reaching a point in
//! some state, since the start of some call. Generated code finds the unknowns one by one, as the prelude asks for them,
//! and lists the paths from each. The prelude pairs calls with their returns, and solves. A tail call is a jump.

use super::paths::{MAX_PATHS, MAX_STATES, Paths, Sink, Table};
use super::writer::{Writer, definitions};
use crate::error::Outcome;
use crate::ir::{Block, Chance, Compare, Fault, Inst, List, Op, Renaming, Ty, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::mem::take;

/// How a path ends, as the prelude numbers it. A [`Chance::Goto`] has this and a point.
#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Jump,
    /// To a point that enters a call. The point after that one takes its results.
    Wait,
    Enter,
    Return,
}

const EXITS: usize = 4;

#[derive(Default)]
struct Point {
    /// What a path passes to it.
    params: List,
    /// What a call returns to it.
    answers: List,
    code: Vec<Inst>,
}

struct Splitter<'w, 'a, 'h> {
    w: &'w mut Writer<'a, 'h>,
    /// First those of the members of the group.
    points: Vec<Point>,
}

impl Writer<'_, '_> {
    /// The table of the `results` of some code, which may call the members of a recursive group.
    pub fn solve(&mut self, code: Vec<Inst>, results: &[Value], members: Vec<Block>) -> Outcome<Table> {
        let span = code[0].span;
        let mut splitter = Splitter { w: self, points: members.iter().map(|_| Point::default()).collect() };
        let mut state: List = results.into();
        for (k, Block { params, insts, results }) in members.into_iter().enumerate() {
            splitter.points[k].params = params;
            splitter.points[k].code = splitter.split(insts, splitter.exit(Exit::Return, 0, &results));
        }
        let root = splitter.point(&[]);
        splitter.points[root].code = splitter.split(code, splitter.exit(Exit::Return, 0, results));
        let start = splitter.exit(Exit::Enter, root, &[]);
        let mut points = splitter.finish();

        self.b.span = span;
        let mut widths = FxHashMap::<Ty, usize>::default();
        let mut types = Vec::new();
        for values in points.iter().flat_map(|point| [&point.params, &point.answers]).chain([&state]) {
            widths.clear();
            for ty in self.b.values.types(values) {
                let width = *widths.entry(ty).and_modify(|width| *width += 1).or_insert(1);
                types.extend((types.iter().filter(|&&other| other == ty).count() < width).then_some(ty));
            }
        }
        state.extend(points.iter().flat_map(|point| point.params.iter().chain(&point.answers).copied()));
        let branches = self.b.bool(points.iter().any(|point| waits(&point.code)));
        for point in &mut points {
            point.code = self.reduce(take(&mut point.code))?;
        }
        let listing = self.listing(types, &state);
        let columns = listing.columns(&self.b.values.types(results));
        let (paths, graph) = self.explore(start, points, Sink::List(listing))?;

        self.b.span = span;
        let solved = self.call("solve", &[&graph[..], &paths.table.weights(), &[branches]].concat());
        let &[is_finite, is_critical, rows, digits, scales] = &solved[..] else {
            unreachable!("as the prelude has it")
        };
        let message = "the total weight of these random choices is infinite: each turn gains more than it loses";
        self.b.effect(Op::Assert(Fault::message(message)), &[is_finite]);
        let smooth = self.expander.host.prelude("_smooth_unless", span)?;
        let weights = self.call_func(smooth, &[is_critical, digits, scales]);
        let columns: List = columns.into_iter().map(|k| paths.table.0[k]).collect();
        Ok(Table([self.gather(&columns, rows), weights].concat().into()))
    }

    /// Lists the paths from every state that can be reached. Gives those and the prelude's graph of them.
    fn explore(&mut self, start: Inst, points: Vec<Point>, sink: Sink) -> Outcome<(Paths, List)> {
        let Sink::List(listing) = &sink else { unreachable!("equations need every path") };
        let (none, unit) = (self.no_paths(listing), self.unit_weight());
        let first = self.enumerate(vec![start], unit, &sink, none)?;
        let initial = [&first[..], &self.call("graph", &[])].concat();
        let carries = self.b.open_while(&initial);
        let (leaves, graph) = carries.split_at(first.len());
        let advanced = self.call("advance", &[graph, &leaves[..2]].concat());
        let (graph, &[target, from, answered, states, steps]) = advanced.split_last_chunk().expect("a task");
        self.limit(listing, states, MAX_STATES);
        self.limit(listing, steps, MAX_PATHS);

        let mut cases = Vec::new();
        for point in points {
            self.b.open();
            for (values, row) in [(&point.params, from), (&point.answers, answered)] {
                let columns = listing.columns(&self.b.values.types(values));
                let held = self.read(&columns.into_iter().map(|k| leaves[2 + k]).collect::<List>(), row);
                self.alias(values, &held);
            }
            let leaves = self.enumerate(point.code, unit, &sink, leaves.into())?;
            cases.push(self.b.close(&leaves));
        }
        let zero = self.b.int(0);
        let again = self.b.compare(Compare::Le, zero, target);
        let leaves = self.only_if(again, leaves, |this| Ok(this.switch(target, 0, cases)))?;
        let last = self.b.close_while(&initial, again, &[&leaves[..], graph].concat());
        Ok((Paths::of(&last[..first.len()]), last[first.len()..].into()))
    }

    /// Runs one of the cases, which are numbered from `first`, and finds it by bisection.
    fn switch(&mut self, number: Value, first: usize, mut cases: Vec<Block>) -> List {
        if let [case] = &cases[..] {
            self.extend(&case.insts);
            return case.results.clone();
        }
        let high = cases.split_off(cases.len() / 2);
        let middle = first + cases.len();
        let [low, high] = [(first, cases), (middle, high)].map(|(first, cases)| {
            self.b.open();
            let results = self.switch(number, first, cases);
            self.b.close(&results)
        });
        let middle = self.b.int(middle as i64);
        let is_low = self.b.compare(Compare::Lt, number, middle);
        self.b.join(is_low, low, high)
    }
}

fn exit_of(inst: &Inst) -> Option<(Exit, usize)> {
    let Op::Chance(Chance::Goto(target)) = inst.op else { return None };
    Some(([Exit::Jump, Exit::Wait, Exit::Enter, Exit::Return][target % EXITS], target / EXITS))
}

fn waits(code: &[Inst]) -> bool {
    code.iter().any(|inst| inst.any(&mut |inner| matches!(exit_of(inner), Some((Exit::Wait, _)))))
}

/// The same end of a path, with other values in place of some.
fn with(end: &Inst, values: &[Value], others: &[Value]) -> Inst {
    let (mut end, renaming): (_, Renaming) =
        (end.clone(), values.iter().copied().zip(others.iter().copied()).collect());
    end.replace_uses(&mut |value| renaming.get(&value).copied().unwrap_or(value));
    end
}

impl Splitter<'_, '_, '_> {
    fn point(&mut self, params: &[Value]) -> usize {
        self.points.push(Point { params: params.into(), ..Point::default() });
        self.points.len() - 1
    }

    fn exit(&self, exit: Exit, point: usize, args: &[Value]) -> Inst {
        self.w.goto(point * EXITS + exit as usize, args)
    }

    fn either(&self, condition: Value, sides: [Vec<Inst>; 2]) -> Inst {
        let blocks = sides.map(|insts| Block { insts, ..Block::default() }).into();
        Inst { blocks, ..self.w.b.unwritten(Op::If, &[condition], List::new()) }
    }

    /// Makes points of what follows each call and loop head in some code, and gives what comes before them.
    fn split(&mut self, mut code: Vec<Inst>, mut end: Inst) -> Vec<Inst> {
        let splits = |inst: &Inst| {
            matches!(inst.op, Op::Chance(Chance::Recur(_))) || inst.op == Op::While && self.w.has_effects(inst)
        };
        let positions: Vec<_> = (0..code.len()).filter(|&k| code[k].any(&mut |inst| splits(inst))).collect();
        let mut ending = None;
        for position in positions.into_iter().rev() {
            let mut rest = code.split_off(position + 1);
            let inst = code.pop().expect("it was found there");
            if !rest.is_empty() || ending.is_some() {
                rest.push(ending.unwrap_or(end));
                let point = self.point(&inst.results);
                self.points[point].code = rest;
                end = self.exit(Exit::Jump, point, &inst.results);
            }
            self.w.b.span = inst.span;
            ending = Some(self.enter(inst, &end));
        }
        code.push(ending.unwrap_or(end));
        code
    }

    /// The end of a path that runs an instruction, and then goes on as `end` says.
    fn enter(&mut self, mut inst: Inst, end: &Inst) -> Inst {
        match inst.op {
            Op::If => {
                let side = |side: Block| self.split(side.insts, with(end, &inst.results, &side.results));
                let sides: Vec<_> = take(&mut inst.blocks).into_iter().map(side).collect();
                self.either(inst.condition(), sides.try_into().ok().expect("a branch has two sides"))
            }
            Op::While => {
                let Block { params, insts, results } = take(inst.body_mut());
                let (head, next) = (self.point(&params), &results[1..]);
                let sides = [self.exit(Exit::Jump, head, next), with(end, &inst.results, next)];
                self.points[head].code = self.split(insts, self.either(results[0], sides.map(|end| vec![end])));
                self.exit(Exit::Jump, head, &inst.args)
            }
            Op::For(_) => {
                let Block { params, mut insts, results } = take(inst.body_mut());
                let (head, b) = (self.point(&params), &mut self.w.b);
                let (zero, one, next, more) = (b.int(0), b.int(1), b.values.fresh(Ty::INT), b.values.fresh(Ty::BOOL));
                insts.insert(0, b.defining(next, Op::Int(crate::ir::IntOp::Add), &[params[0], one]));
                let test = b.defining(more, Op::Compare(Compare::Lt), &[params[0], inst.count()]);
                let body = self.split(insts, self.exit(Exit::Jump, head, &[&[next], &results[..]].concat()));
                self.points[head].code =
                    vec![test, self.either(more, [body, vec![with(end, &inst.results, &params[1..])]])];
                self.exit(Exit::Jump, head, &[&[zero], inst.initials()].concat())
            }
            Op::Chance(Chance::Recur(member)) => {
                if matches!(exit_of(end), Some((Exit::Return, _))) && end.args == inst.results {
                    return self.exit(Exit::Jump, member, &inst.args);
                }
                let args: List = inst.args.iter().map(|&arg| self.w.b.values.fresh(self.w.b.values.ty(arg))).collect();
                let wait = self.point(&args);
                self.points[wait].code = vec![self.exit(Exit::Enter, member, &args)];
                self.points.push(Point { params: List::new(), answers: inst.results, code: vec![end.clone()] });
                self.exit(Exit::Wait, wait, &inst.args)
            }
            _ => unreachable!("nothing else holds a call or a loop"),
        }
    }

    /// Makes each point take just what it needs from those before it.
    fn finish(self) -> Vec<Point> {
        let Splitter { w, mut points } = self;
        let declared = |point: &Point| point.params.iter().chain(&point.answers).copied().collect::<FxHashSet<_>>();
        let defined: Vec<FxHashSet<_>> = points.iter().map(|it| &definitions(&it.code) | &declared(it)).collect();
        let inner: FxHashSet<_> = defined.iter().flatten().copied().collect();
        let mut needs: Vec<BTreeSet<_>> = points
            .iter()
            .map(|it| w.inputs(&it.code).into_iter().filter(|value| inner.contains(value)).collect())
            .collect();
        let mut edges = Vec::new();
        for (from, point) in points.iter().enumerate() {
            let mut note = |inst: &Inst| match exit_of(inst) {
                Some((Exit::Jump, to)) => edges.push((from, to)),
                Some((Exit::Wait, to)) => edges.extend([(from, to), (to, to + 1)]),
                _ => {}
            };
            point.code.iter().for_each(|inst| inst.visit(&mut note));
        }
        let mut changed = true;
        while take(&mut changed) {
            for &(from, to) in &edges {
                let passed: Vec<_> = needs[to].iter().copied().filter(|value| !defined[to].contains(value)).collect();
                changed = passed.into_iter().fold(changed, |changed, value| needs[from].insert(value) | changed);
            }
        }

        let used = |k: usize| points[k].params.iter().map(|param| needs[k].contains(param)).collect::<Vec<_>>();
        let passed = |k: usize| needs[k].iter().copied().filter(|value| !defined[k].contains(value)).collect::<List>();
        let takes: Vec<_> = (0..points.len()).map(|k| (used(k), passed(k))).collect();
        let state = |k: usize, args: &[Value]| -> List {
            let kept = args.iter().zip(&takes[k].0).filter(|(_, used)| **used).map(|(&arg, _)| arg);
            kept.chain(takes[k].1.iter().copied()).collect()
        };
        for (k, point) in points.iter_mut().enumerate() {
            let mut block = Block { insts: take(&mut point.code), ..Block::default() };
            block.visit_mut(&mut |inst| match exit_of(inst) {
                None | Some((Exit::Return, _)) => {}
                Some((_, to)) => inst.args = state(to, &inst.args),
            });
            (point.code, point.params) = (block.insts, state(k, &point.params));
        }
        // A call goes on from the state that waited for it.
        for (wait, resume) in edges.into_iter().filter(|&(from, to)| to == from + 1) {
            if matches!(points[wait].code.first().and_then(exit_of), Some((Exit::Enter, _))) {
                points[resume].params = points[wait].params.clone();
            }
        }
        points
    }
}
