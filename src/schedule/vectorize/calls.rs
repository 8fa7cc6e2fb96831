//! Calls, for all lanes at once: each goes to a version of its function for the layouts of its arguments.

use super::control::Mask;
use super::forms::{Form, Layout};
use super::{Attempt, Obstacle, Vectorizer};
use crate::analysis::Counts;
use crate::ir::{Base, Builder, Effect, Func, FuncId, Inst, LANES, List, Op, Ty, Value};
use rustc_hash::FxHashMap;

/// The longest rows that are interleaved for a call, which may read little of them.
const MAX_ROW: i64 = 64;

/// The words that a recursive version may keep across a call, if a million of its frames are to fit the stack.
/// What it spills between calls can take as much again.
const MAX_FRAME: usize = 64;

/// After its arguments, a version takes the lanes that are on and those that are not copies, unless that is all.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Version {
    func: FuncId,
    params: Vec<Layout>,
    /// If there is a mask, whether it spares indices.
    mask: Option<bool>,
    has_copies: bool,
}

impl Vectorizer<'_> {
    pub(super) fn call(&mut self, func: FuncId, inst: &Inst) -> Attempt<()> {
        let changes_memory = self.callees.effects.of_op(&inst.op) == Effect::Memory;
        let is_uniform = inst.args.iter().all(|&arg| matches!(self.form(arg), Form::Uniform(_)));
        if is_uniform && !changes_memory && !inst.results.iter().any(|result| self.varying.contains(result)) {
            self.uniform(inst);
            return Ok(());
        }
        let source = self.callees.sources.get(&func).ok_or(Obstacle::OpaqueCall)?.clone();
        let varying = self.trial.divergence.varying.of(Some(func)).ok_or(Obstacle::LargeCallee)?;
        // Lanes that part ways in a recursion would each pay for the paths of all.
        Obstacle::UnevenRecursion.unless(!source.recurs || self.mask.is_none())?;
        let layout = |&value: &Value| Layout::of(source.values.ty(value), varying.contains(&value));
        let [expected, results]: [Vec<_>; 2] =
            [&source.body().params, &source.body().results].map(|values| values.iter().map(layout).collect());

        let params: Vec<_> =
            inst.args.iter().zip(expected).map(|(&arg, expected)| self.passing(arg, expected)).collect();
        let mut args = self.all_laid_out(inst.args.iter().copied(), &params)?;
        args.extend(self.mask.map(|mask| mask.lanes).into_iter().chain(self.originals));
        for (&arg, _) in inst.args.iter().zip(&params).filter(|(_, layout)| **layout == Layout::Uniform) {
            if changes_memory && self.b.ty(arg).is_heap() {
                self.shared.record(arg, inst, None);
            }
        }
        let mask = self.mask.map(|mask| mask.spares_indices);
        let version = self.version(Version { func, params, mask, has_copies: self.originals.is_some() }, &results)?;
        let types = self.held_types(&inst.results, &results);
        let held = self.b.inst(Op::Call(version), &args, Vec::new(), &types);
        self.define_all(inst.results.iter().copied(), &results, held);
        Ok(())
    }

    /// How an argument is passed. An array that other calls pass in lanes is interleaved here, where that is done once.
    fn passing(&mut self, arg: Value, expected: Layout) -> Layout {
        let ty = self.b.ty(arg);
        match self.form(arg) {
            Form::Uniform(held) if expected == Layout::Interleaved && self.b.values.is_constant(held) => expected,
            Form::Uniform(_) if expected == Layout::Interleaved && ty.base == Base::Real => expected,
            Form::Uniform(_) if expected != Layout::Vector => Layout::Uniform,
            Form::Interleaved(_) => Layout::Interleaved,
            Form::Each(_) if ty == Ty::REAL_ARRAY && self.assume_short(arg, MAX_ROW).is_some() => Layout::Interleaved,
            _ => Layout::varying(ty),
        }
    }

    fn held_types(&mut self, values: &[Value], layouts: &[Layout]) -> Vec<Ty> {
        let held = |(&value, &layout): (&Value, &Layout)| {
            std::iter::repeat_n(
                self.held_type(self.b.ty(value), layout),
                if layout == Layout::Each { LANES } else { 1 },
            )
        };
        values.iter().zip(layouts).flat_map(held).collect()
    }

    fn version(&mut self, version: Version, results: &[Layout]) -> Attempt<FuncId> {
        if let Some(&known) = self.trial.versions.get(&version) {
            return Ok(known);
        }
        let source = self.callees.sources[&version.func].clone();
        self.callees.budget = self.callees.budget.checked_sub(source.size).ok_or(Obstacle::LargeCallee)?;
        let id = self.callees.program.reserve();
        self.trial.versions.insert(version.clone(), id);

        let mut b = Builder::over(source.values.clone(), self.b.span);
        b.rounding = self.b.rounding;
        let mut callee = Vectorizer::new(&mut b, self.callees, self.trial, &source.region, 0);
        let types = callee.held_types(&source.body().params, &version.params);
        let held = callee.b.params(&types);
        callee.define_all(source.body().params.iter().copied(), &version.params, held);
        callee.mask = version.mask.map(|spares_indices| Mask::new(callee.b.param(Ty::BOOL_LANES), spares_indices));
        callee.originals = version.has_copies.then(|| callee.b.param(Ty::BOOL_LANES));
        callee.insts(source.body())?;
        let only_adds = |(array, counts): (Value, Counts)| callee.private.contains(&array) || counts.only_adds();
        Obstacle::CalleeWrites.unless(callee.shared.iter().all(only_adds))?;
        let held = callee.all_laid_out(source.body().results.iter().copied(), results)?;

        let func = b.finish(format!("{}.lanes", source.name), &held);
        Obstacle::LargeFrame.unless(!source.recurs || frame_words(&func) <= MAX_FRAME)?;
        self.callees.costs.learn_call(id, &func.values, &func.body, source.recurs);
        self.callees.program.funcs[id] = func;
        self.callees.versions.push(id);
        Ok(id)
    }
}

/// The most words that are defined before a call and used after it, or passed to it.
fn frame_words(func: &Func) -> usize {
    let words = |value: Value| func.values.ty(value).words();
    let (mut calls, mut defined, mut used) = (Vec::new(), FxHashMap::default(), FxHashMap::default());
    defined.extend(func.body.params.iter().map(|&param| (param, 0)));
    // The sides of a branch follow each other here, so this errs on the high side.
    func.body.visit(&mut |inst| {
        used.extend(inst.args.iter().map(|&arg| (arg, calls.len())));
        if matches!(inst.op, Op::Call(_)) {
            calls.push(inst.args.iter().copied().map(words).sum::<usize>());
        }
        let results: List = if inst.blocks.is_empty() { inst.results.clone() } else { List::new() };
        defined.extend(results.into_iter().map(|result| (result, calls.len())));
    });
    for (value, first) in defined {
        calls[first..used.get(&value).map_or(first, |&last| last.max(first))]
            .iter_mut()
            .for_each(|kept| *kept += words(value));
    }
    calls.into_iter().max().unwrap_or(0)
}
