//! Gathers the code under a handler, and leaves in it only what can matter: any value that survives may be part of a state.

use super::writer::Writer;
use super::{Expander, Labels, Method, Version, activity, is_effect, misuse};
use crate::error::Outcome;
use crate::ir::{Block, Builder, Chance, Func, FuncId, Inst, List, Mask, Op, Program, Renaming, Value};
use crate::opt::remove_dead_code;
use crate::source::Span;
use cranelift_entity::EntitySet;
use rustc_hash::{FxHashMap, FxHashSet};
use std::mem::take;
use std::rc::Rc;

/// The most instructions, with all that it inlines, of a function with effects that is inlined. A larger one makes a
/// table at each call.
const INLINED_EFFECTS: usize = 600;
/// The same for any other, which is inlined only to show which of its results are active or zero.
const INLINED_PURE: usize = 30;

/// A function and, if it recurs, its group, all over one table of values.
pub struct Model {
    pub name: String,
    pub root: Block,
    pub members: Vec<Block>,
}

/// What the plain calls of a program say about its functions.
#[derive(Default)]
pub struct Calls {
    /// Those that can reach an effect without passing a handler.
    pub effectful: EntitySet<FuncId>,
    groups: FxHashMap<FuncId, Rc<[FuncId]>>,
    inlined: EntitySet<FuncId>,
}

fn called(op: &Op) -> Option<FuncId> {
    if let Op::Call(func) | Op::Checkpoint(func) = *op { Some(func) } else { None }
}

impl Calls {
    pub fn new(program: &Program, funcs: &[FuncId]) -> Calls {
        let mut graph = petgraph::Graph::<FuncId, ()>::new();
        let nodes: FxHashMap<_, _> = funcs.iter().map(|&func| (func, graph.add_node(func))).collect();
        for func in funcs {
            let mut link = |callee| graph.add_edge(nodes[func], nodes[&callee], ());
            program.funcs[*func].body.visit(&mut |inst| _ = called(&inst.op).map(&mut link));
        }
        let (mut calls, mut sizes) = (Calls::default(), FxHashMap::<FuncId, usize>::default());
        for group in petgraph::algo::kosaraju_scc(&graph) {
            let recurs = group.len() > 1 || graph.contains_edge(group[0], group[0]);
            let group: Vec<_> = group.into_iter().map(|node| graph[node]).collect();
            let has_effects =
                |&func: &FuncId| program.funcs[func].body.any(&mut |it| is_effect(&it.op, &calls.effectful));
            let is_effectful = group.iter().any(has_effects);
            calls.effectful.extend(group.iter().copied().filter(|_| is_effectful));
            if recurs {
                let group: Rc<[FuncId]> = group.into();
                calls.groups.extend(group.iter().map(|&func| (func, group.clone())));
                continue;
            }
            let mut size = 0;
            let size_of = |inst: &Inst| called(&inst.op).and_then(|callee| sizes.get(&callee).copied()).unwrap_or(1);
            program.funcs[group[0]].body.visit(&mut |inst| size += size_of(inst));
            if size <= if is_effectful { INLINED_EFFECTS } else { INLINED_PURE } {
                sizes.insert(group[0], size.max(1));
                calls.inlined.insert(group[0]);
            }
        }
        calls
    }

    pub fn reject_unhandled(&self, program: &Program, entry: FuncId, funcs: &[FuncId]) -> Outcome<()> {
        const HANDLERS: &str = "`expect`, `outcomes`, `log_mass`, `expected_ticks` or `estimate`";
        if let Some((name, span)) = self.first_effect(program, entry) {
            let message = format!("{name} is reached outside any handler: {HANDLERS}");
            return Err(misuse(&message, span, "pass the code to one as a closure, as in `expect(|| ...)`"));
        }
        let mut differentiated = Vec::new();
        for &func in funcs {
            program.funcs[func].body.visit(&mut |inst| {
                differentiated.extend(inst.op.callees().filter(|_| matches!(inst.op, Op::Derive(_) | Op::Ruled(_))));
            });
        }
        match differentiated.into_iter().find_map(|func| self.first_effect(program, func)) {
            None => Ok(()),
            Some((name, span)) => {
                let message = format!("{name} is reached from a derivative or a solver, with no handler in between");
                Err(misuse(&message, span, &format!("make the choices first, or call {HANDLERS} inside that function")))
            }
        }
    }

    fn first_effect(&self, program: &Program, from: FuncId) -> Option<(&'static str, Span)> {
        if !self.effectful.contains(from) {
            return None;
        }
        let mut found = None;
        for func in program.reachable_through(&[from], |op| called(op).is_some()) {
            program.funcs[func].body.visit(&mut |inst| found = found.or(written(&inst.op).zip(Some(inst.span))));
        }
        found
    }

    /// Whether a function calls itself on every path.
    fn never_returns(&self, program: &Program, func: FuncId) -> bool {
        self.groups.contains_key(&func) && program.funcs[func].body.insts.iter().any(|it| it.op == Op::Call(func))
    }
}

/// How the source spells an effect.
pub fn written(op: &Op) -> Option<&'static str> {
    let Op::Chance(chance) = op else { return None };
    Some(match chance {
        Chance::Flip => "`flip`",
        Chance::Choose => "`choose`",
        Chance::Weigh => "`factor`",
        Chance::Observe => "`observe`",
        Chance::Tick => "`tick`",
        _ => return None,
    })
}

pub fn gather<'a, 'h>(
    expander: &'a mut Expander<'h>,
    version: &Version,
    span: Span,
) -> Outcome<(Writer<'a, 'h>, Model)> {
    let Expander { host, calls, labels, .. } = &mut *expander;
    let (program, func) = (&*host.program(), version.func);
    let recurs = calls.groups.get(&func).filter(|_| calls.effectful.contains(func));
    let group = recurs.map_or(&[][..], |group| group);
    let (b, method) = (Builder::new(span), version.method);
    let mut inliner = Inliner { program, calls, from: labels, group, method, b, labels: Labels::default() };
    let members: Vec<_> = group.iter().map(|&member| inliner.function(member)).collect();
    let mut root = match group.iter().position(|&member| member == func) {
        None => inliner.function(func),
        Some(k) => {
            let params = inliner.b.params(&program.funcs[func].param_types());
            let results =
                inliner.b.inst(Op::Chance(Chance::Recur(k)), &params, vec![], &program.funcs[func].result_types());
            inliner.b.close(&results)
        }
    };
    retain(&mut root.results, &version.wanted);
    let (name, Inliner { b, labels, .. }) = (program.funcs[func].name.clone(), inliner);

    let mut model = Model { name, root, members };
    expander.host.spend(model.blocks().map(Block::size).sum(), span)?;
    let mut writer = Writer::new(expander, b.values, labels, span);
    writer.prune(&mut model);
    model.share_invariants(&writer.b);
    let seeds = model.root.params.iter().zip(&writer.expander.active[&func]).filter(|(_, active)| **active);
    let (boxes, seeds) = (&writer.expander.host.program().boxes, seeds.map(|(&param, _)| param));
    writer.active = activity::of_values(boxes, &writer.b.values, (&model.root, &model.members), seeds);
    Ok((writer, model))
}

fn retain(values: &mut List, kept: &[bool]) {
    let mut flags = kept.iter();
    values.retain(|_| flags.next() == Some(&true));
}

struct Inliner<'a> {
    program: &'a Program,
    calls: &'a Calls,
    from: &'a FxHashMap<FuncId, Labels>,
    group: &'a [FuncId],
    method: Method,
    b: Builder,
    labels: Labels,
}

impl Inliner<'_> {
    fn function(&mut self, func: FuncId) -> Block {
        self.block(func, &mut Renaming::default(), &self.program.funcs[func].body)
    }

    fn block(&mut self, func: FuncId, renaming: &mut Renaming, block: &Block) -> Block {
        self.b.open();
        let params = self.b.params(&self.program.funcs[func].values.types(&block.params));
        let results = self.inline(func, renaming, block, &params);
        self.b.close(&results)
    }

    fn inline(&mut self, func: FuncId, renaming: &mut Renaming, block: &Block, args: &[Value]) -> List {
        let values = &self.program.funcs[func].values;
        self.define(func, renaming, &block.params, args);
        for inst in &block.insts {
            let args: List = inst.args.iter().map(|&arg| self.b.renamed(Some(values), renaming, arg)).collect();
            let (types, callee) = (values.types(&inst.results), called(&inst.op));
            let is_effectful = callee.is_some_and(|callee| self.calls.effectful.contains(callee));
            let never_ends = inst.op == Op::While && values.as_int(inst.condition()) == Some(1)
                || callee.is_some_and(|callee| self.calls.never_returns(self.program, callee));
            let results = if never_ends && self.method == Method::Exact {
                let no = self.b.bool(false);
                self.b.inherit(inst);
                self.b.effect(Op::Chance(Chance::Observe), &[no]);
                types.iter().map(|&ty| self.b.blank(ty)).collect()
            } else if let Some(callee) = callee.filter(|&callee| self.calls.inlined.contains(callee))
                && (is_effectful || inst.op == Op::Call(callee))
            {
                self.inline(callee, &mut Renaming::default(), &self.program.funcs[callee].body, &args)
            } else {
                let op = match (self.group.iter().position(|&member| Some(member) == callee), callee) {
                    (Some(k), _) => Op::Chance(Chance::Recur(k)),
                    (_, Some(callee)) if is_effectful => Op::Call(callee),
                    _ => inst.op.clone(),
                };
                let blocks = inst.blocks.iter().map(|block| self.block(func, renaming, block)).collect();
                self.b.inherit(inst);
                self.b.inst(op, &args, blocks, &types)
            };
            self.define(func, renaming, &inst.results, &results);
        }
        block.results.iter().map(|&result| self.b.renamed(Some(values), renaming, result)).collect()
    }

    fn define(&mut self, func: FuncId, renaming: &mut Renaming, originals: &[Value], copies: &[Value]) {
        for (original, &copy) in originals.iter().zip(copies) {
            renaming.insert(*original, copy);
            if let Some(label) = self.from.get(&func).and_then(|labels| labels.get(original)) {
                self.labels.entry(copy).or_insert_with(|| label.clone());
            }
        }
    }
}

impl Writer<'_, '_> {
    /// Removes dead code, with the parameters and results of the group that only feed each other.
    fn prune(&mut self, model: &mut Model) {
        let none = |member: &Block| [&member.params, &member.results].map(|values| vec![false; values.len()]);
        let mut live: Vec<_> = model.members.iter().map(none).collect();
        loop {
            let before = live.clone();
            let mut pruned = vec![self.pruned(model.root.clone(), &mut live).0];
            for (k, member) in model.members.iter().enumerate() {
                let mut member = member.clone();
                retain(&mut member.results, &live[k][1]);
                let (member, used) = self.pruned(member, &mut live);
                live[k][0].iter_mut().zip(&member.params).for_each(|(flag, param)| *flag |= used.contains(param));
                pruned.push(member);
            }
            if live == before {
                (model.root, model.members) = (pruned.remove(0), pruned);
                break;
            }
        }
        model.members.iter_mut().zip(&live).for_each(|(member, [params, _])| retain(&mut member.params, params));
        for block in model.blocks_mut() {
            let mut used = FxHashSet::default();
            block.visit_uses(&mut |value| _ = used.insert(value));
            block.visit_mut(&mut |inst| match inst.op {
                Op::Chance(Chance::Recur(k)) => retain(&mut inst.results, &live[k][1]),
                Op::Call(func) if self.expander.calls.effectful.contains(func) => {
                    let wanted: Mask = inst.results.iter().map(|result| used.contains(result)).collect();
                    retain(&mut inst.results, &wanted);
                    self.wanted.insert((func, inst.results.first().copied()), wanted);
                }
                _ => {}
            });
        }
    }

    /// A block without its dead code, if only the `live` parameters are passed, and the values that it then uses. Marks the
    /// results that it needs.
    fn pruned(&mut self, mut body: Block, live: &mut [[Mask; 2]]) -> (Block, FxHashSet<Value>) {
        body.visit_mut(&mut |inst| {
            if let Op::Chance(Chance::Recur(k)) = inst.op {
                retain(&mut inst.args, &live[k][0]);
            }
        });
        let mut func = Func { values: take(&mut self.b.values), body, ..Func::default() };
        remove_dead_code(&mut func, &self.expander.effects);
        self.b.values = func.values;
        let mut used = FxHashSet::default();
        func.body.visit_uses(&mut |value| _ = used.insert(value));
        func.body.visit(&mut |inst| {
            if let Op::Chance(Chance::Recur(k)) = inst.op {
                live[k][1].iter_mut().zip(&inst.results).for_each(|(flag, result)| *flag |= used.contains(result));
            }
        });
        (func.body, used)
    }
}

impl Model {
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        [&self.root].into_iter().chain(&self.members)
    }

    pub fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        [&mut self.root].into_iter().chain(&mut self.members)
    }

    /// Replaces each parameter of the group that is always the same constant, or the same parameter of the root.
    fn share_invariants(&mut self, b: &Builder) {
        // `None` for one that varies. One that no call has reached yet is missing.
        let mut known: FxHashMap<_, _> = self.root.params.iter().map(|&param| (param, Some(param))).collect();
        let params: FxHashSet<_> = self.members.iter().flat_map(|member| member.params.clone()).collect();
        let mut passed = Vec::new();
        self.blocks().for_each(|block| {
            block.visit(&mut |inst| {
                if let Op::Chance(Chance::Recur(k)) = inst.op {
                    passed.extend(inst.args.iter().copied().zip(self.members[k].params.iter().copied()));
                }
            });
        });
        let mut changed = true;
        while take(&mut changed) {
            for &(arg, param) in &passed {
                let value = match known.get(&arg) {
                    Some(&value) => value,
                    None if params.contains(&arg) => continue,
                    None => b.values.is_constant(arg).then_some(arg),
                };
                let met = value.filter(|_| known.get(&param).is_none_or(|&old| old == value));
                changed |= known.insert(param, met) != Some(met);
            }
        }
        let shared = |value| known.get(&value).copied().flatten();
        let varies = |member: &Block| member.params.iter().map(|&param| shared(param).is_none()).collect();
        let kept: Vec<Mask> = self.members.iter().map(varies).collect();
        self.members.iter_mut().zip(&kept).for_each(|(member, kept)| retain(&mut member.params, kept));
        for block in self.blocks_mut() {
            block.replace_uses(&mut |value| shared(value).unwrap_or(value));
            block.visit_mut(&mut |inst| {
                if let Op::Chance(Chance::Recur(k)) = inst.op {
                    retain(&mut inst.args, &kept[k]);
                }
            });
        }
    }
}
