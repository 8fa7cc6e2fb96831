//! Differentiation, from IR to IR.
//!
//! Forward mode, jets and Jacobians give pure code, so they are expanded at once. Reverse mode gives code that accumulates in
//! place, which is never differentiated: its operation stays as it is until every derivative around it has been
//! taken, and those follow from the symmetry of second derivatives (see `nested`).

mod activity;
pub mod check;
mod companions;
mod directions;
mod forward;
mod jacobian;
mod jet;
mod nested;
mod reverse;
pub mod singular;
mod slopes;

use crate::deadline;
use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::ir::{self, Block, BoxId, Derivative, Func, FuncId, Inst, Mode, Op, Program, Value};
use crate::source::Span;
use activity::{Demands, Request};
use cranelift_entity::EntitySet;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The passes that run between derivatives, so that each differentiates good code.
pub trait Passes {
    /// Optimises what `root` reaches, unless that has been done and it is not among the `changed`.
    fn optimize(&mut self, program: &mut Program, root: FuncId, changed: &[FuncId]);

    /// Fixes the rounding of a function, so that its value has the same bits alone and beside its gradient.
    /// Callers come first. With `in_lanes`, it will run in a loop that fills the lanes.
    fn fix_rounding(&mut self, program: &mut Program, func: FuncId, in_lanes: bool);

    /// Whether primal and transposed code may run together, where that spares the tape.
    fn joins_sweeps(&self) -> bool;

    fn watches(&self) -> Watches;

    fn verify_transposed(&self, program: &Program, transposed: FuncId) -> Outcome<()>;
}

/// What becomes of the tests for ties.
#[derive(Clone, Copy, PartialEq)]
pub enum Watches {
    Kept,
    /// They are there until rounding is fixed, so that it is fixed just as it is with them.
    Removed,
    None,
}

/// Removes every derivative operation from what `roots` run, and gives the functions that this changed last.
pub fn expand(program: &mut Program, roots: &[FuncId], passes: &mut dyn Passes, budget: usize) -> Outcome<Vec<FuncId>> {
    check_rules(program, roots)?;
    let differentiating = singular::differentiating(program, roots);
    let mut expander = Expander::new(program, passes, budget);
    let funcs = expander.expand_all(roots)?;
    let copied = expander.copied_expansions();
    let mut changed: Vec<_> = funcs.iter().copied().filter(|&func| expander.remove_markers(func)).collect();
    let gives_up = |root: &FuncId| differentiating.contains(*root) && expander.passes.watches() == Watches::Kept;
    let watched: FxHashSet<_> =
        expander.program.reachable(&roots.iter().copied().filter(gives_up).collect::<Vec<_>>()).into_iter().collect();
    let unwatched =
        funcs.into_iter().filter(|func| expander.passes.watches() != Watches::None && !watched.contains(func));
    changed.extend(unwatched.filter(|&func| singular::remove_watches(expander.program, func)));
    if expander.passes.joins_sweeps() {
        for (expansion, varying) in std::mem::take(&mut expander.swept).into_iter().rev() {
            expander.share_primal(expansion, &varying, copied.contains(&expansion))?;
            changed.push(expansion);
        }
    }
    Ok(changed)
}

pub fn check_rules(program: &Program, roots: &[FuncId]) -> Outcome<()> {
    let mut rules = FxHashMap::default();
    for func in program.reachable(roots) {
        program.funcs[func].body.visit(&mut |inst| match &inst.op {
            Op::Ruled(rule) if rule.pullback.is_none() => _ = rules.entry(rule.tangent).or_insert(inst),
            _ => {}
        });
    }
    for (rule, call) in rules {
        let tangents: Vec<_> = (0..program.funcs[rule].body.params.len()).map(|k| k >= call.args.len()).collect();
        if let Some(span) = ir::find_nonlinearity(program, rule, &tangents, call.span) {
            return Err(Diagnostic::new(ErrorKind::Type, "a derivative rule must be linear in its tangents")
                .at(span)
                .help("make its result a sum of tangents, each times a factor that does not depend on the tangents"));
        }
    }
    Ok(())
}

/// How deep derivatives may nest. Each level at least doubles the code, unless a rule keeps asking for more.
const MAX_DEPTH: usize = 64;

/// The operands that count as one operation, since a few calls can pass ever more values.
const OPERANDS: usize = 3;

/// The size that new code will have once all the derivatives around it are taken, at the least that is usual.
fn foreseen(size: usize, depth: usize) -> usize {
    /// Smaller code may yet fold away, as the derivatives of `sin` or of a polynomial do.
    const SMALL: usize = 1000;
    const GROWTH: f64 = 1.5;
    if size < SMALL { size } else { (size as f64 * GROWTH.powi(depth.saturating_sub(1) as i32)) as usize }
}

struct Expander<'a> {
    program: &'a mut Program,
    passes: &'a mut dyn Passes,
    /// The operations that derivatives may still add.
    budget: usize,
    /// The derivatives that are being taken, or that will be taken of the code being written.
    depth: usize,
    /// Functions that have no forward derivative or jet left.
    pure: EntitySet<FuncId>,
    fixed: EntitySet<FuncId>,
    expansions: FxHashMap<Arc<Derivative>, FuncId>,
    sweeps: FxHashMap<Arc<Derivative>, FuncId>,
    tangents: FxHashMap<Request, FuncId>,
    jets: FxHashMap<Request, FuncId>,
    converters: jet::Converters,
    shadow_boxes: FxHashMap<BoxId, BoxId>,
    demands: Demands,
    /// The functions whose primal code reverse mode has copied.
    reversed: Vec<FuncId>,
    /// The expansions that a loop runs for one direction after another, with the parameters that it changes.
    swept: BTreeMap<FuncId, ir::Mask>,
    /// Whether one of them is being made.
    in_lanes: bool,
}

impl<'a> Expander<'a> {
    fn new(program: &'a mut Program, passes: &'a mut dyn Passes, budget: usize) -> Self {
        Expander {
            program,
            passes,
            budget,
            depth: 0,
            pure: EntitySet::new(),
            fixed: EntitySet::new(),
            expansions: FxHashMap::default(),
            sweeps: FxHashMap::default(),
            tangents: FxHashMap::default(),
            jets: FxHashMap::default(),
            converters: jet::Converters::default(),
            shadow_boxes: FxHashMap::default(),
            demands: Demands::default(),
            reversed: Vec::new(),
            swept: BTreeMap::new(),
            in_lanes: false,
        }
    }

    /// Expands every derivative that will run, leaving the operations in place. Gives the functions that will run.
    fn expand_all(&mut self, roots: &[FuncId]) -> Outcome<Vec<FuncId>> {
        let (mut seen, mut funcs) = (EntitySet::new(), Vec::new());
        let mut pending: Vec<_> = roots.iter().rev().map(|&root| (root, false)).collect();
        while let Some((root, in_lanes)) = pending.pop() {
            self.in_lanes = in_lanes;
            for func in self.fix_rounding(root)?.into_iter().filter(|&func| seen.insert(func)) {
                funcs.push(func);
                let swept = directions::swept(&self.program.funcs[func].body);
                for inst in self.find(func, |op| matches!(op, Op::Derive(_) | Op::Ruled(_))) {
                    let varying = inst.results.first().and_then(|result| swept.get(result));
                    self.in_lanes = varying.is_some();
                    let callee = match &inst.op {
                        Op::Ruled(rule) => rule.func,
                        _ => self.expansion_of(&inst)?,
                    };
                    if let Some(varying) = varying {
                        let anywhere = self.swept.entry(callee).or_insert_with(|| varying.clone());
                        anywhere.iter_mut().zip(varying).for_each(|(anywhere, here)| *anywhere |= here);
                    }
                    pending.push((callee, self.in_lanes));
                }
            }
        }
        Ok(funcs)
    }

    /// The functions that run as part of `root`, and that a derivative of it goes through.
    fn called(&self, root: FuncId) -> Vec<FuncId> {
        self.program.reachable_through(&[root], |op| matches!(op, Op::Call(_) | Op::Checkpoint(_)))
    }

    fn find(&self, func: FuncId, wanted: impl Fn(&Op) -> bool) -> Vec<Inst> {
        let mut found = Vec::new();
        self.program.funcs[func].body.visit(&mut |inst| found.extend(wanted(&inst.op).then(|| inst.clone())));
        found
    }

    /// Optimises what `root` calls and expands its forward derivatives and jets. Gives those functions.
    fn prepare(&mut self, root: FuncId) -> Outcome<Vec<FuncId>> {
        let is_pure = |op: &Op| matches!(op, Op::Derive(what) if !matches!(what.mode, Mode::Reverse { .. }));
        let mut changed = Vec::new();
        for _ in 0..MAX_DEPTH {
            self.passes.optimize(self.program, root, &std::mem::take(&mut changed));
            let funcs = self.called(root);
            for &func in &funcs {
                if self.pure.contains(func) {
                    continue;
                }
                let found = self.find(func, is_pure);
                if found.is_empty() {
                    self.pure.insert(func);
                    continue;
                }
                found.iter().try_for_each(|inst| self.expansion_of(inst).map(drop))?;
                self.program.funcs[func].body.visit_mut(&mut |inst| match &inst.op {
                    Op::Derive(what) if is_pure(&inst.op) => {
                        self.expansions.get(what).inspect(|&&expansion| inst.op = Op::Call(expansion));
                    }
                    _ => {}
                });
                changed.push(func);
            }
            if changed.is_empty() {
                return Ok(funcs);
            }
        }
        Err(endless_nesting())
    }

    /// Prepares what `root` calls, and fixes its rounding. Gives those functions.
    fn fix_rounding(&mut self, root: FuncId) -> Outcome<Vec<FuncId>> {
        let funcs = self.prepare(root)?;
        for &func in funcs.iter().rev().filter(|&&func| self.fixed.insert(func)) {
            self.passes.fix_rounding(self.program, func, self.in_lanes);
        }
        Ok(funcs)
    }

    /// Comes between preparing the function of a derivative and copying it.
    fn watch(&mut self, derivative: &Derivative) {
        if self.passes.watches() != Watches::None {
            singular::watch(self.program, derivative);
        }
    }

    /// The function that does what a derivative operation says.
    fn expansion_of(&mut self, inst: &Inst) -> Outcome<FuncId> {
        let Op::Derive(derivative) = &inst.op else { unreachable!("only a derivative has an expansion") };
        self.expansion(derivative, inst.span)
    }

    fn expansion(&mut self, derivative: &Arc<Derivative>, span: Span) -> Outcome<FuncId> {
        if let Some(&func) = self.expansions.get(derivative) {
            return Ok(func);
        }
        let func = match &derivative.mode {
            Mode::Forward => self.nest(span, |this| forward::expand(this, derivative, span)),
            Mode::Reverse { seeded } => self.nest(span, |this| reverse::expand(this, derivative, seeded, span)),
            Mode::Jacobian => self.nest(span, |this| jacobian::expand(this, derivative, span)),
            Mode::Jet => self.nest(span, |this| jet::expand(this, derivative, span)),
        }?;
        self.expansions.insert(derivative.clone(), func);
        Ok(func)
    }

    /// A reverse derivative that accumulates in its caller's shadows.
    fn sweep(&mut self, derivative: &Arc<Derivative>, span: Span) -> Outcome<FuncId> {
        if let Some(&func) = self.sweeps.get(derivative) {
            return Ok(func);
        }
        let func = self.nest(span, |this| reverse::sweep(this, derivative, span))?;
        self.sweeps.insert(derivative.clone(), func);
        Ok(func)
    }

    fn nest(&mut self, span: Span, expand: impl FnOnce(&mut Self) -> Outcome<FuncId>) -> Outcome<FuncId> {
        if self.depth == MAX_DEPTH {
            return Err(endless_nesting().at(span));
        }
        self.depth += 1;
        let func = expand(self);
        self.depth -= 1;
        func.map_err(|error| Diagnostic { span: error.span.or(Some(span)), ..error })
    }

    /// Gives a reserved function its body.
    fn define(&mut self, id: FuncId, func: Func) -> Outcome<FuncId> {
        let mut operands = func.body.params.len();
        func.body.visit_uses(&mut |_| operands += 1);
        self.spend(func.body.size().max(operands / OPERANDS))?;
        self.program.funcs[id] = func;
        Ok(id)
    }

    fn spend(&mut self, operations: usize) -> Outcome<()> {
        if foreseen(operations, self.depth) > self.budget {
            let message = "derivatives grow this program past the limit on operations";
            let help = "each nested derivative multiplies the code; `jet` gives high orders without that";
            return Err(Diagnostic::new(ErrorKind::Limit, message).help(help));
        }
        self.budget -= operations;
        deadline::check()
    }

    /// Turns what only mattered to derivatives into plain code. Says whether there was any.
    fn remove_markers(&mut self, func: FuncId) -> bool {
        let expanded = slopes::expand_quotients(&mut self.program.funcs[func]);
        let body = &mut self.program.funcs[func].body;
        let mut stopped = FxHashMap::default();
        let changed = remove_markers(body, &self.expansions, &mut stopped);
        if !stopped.is_empty() {
            body.replace_uses(&mut |value| stopped.get(&value).copied().unwrap_or(value));
        }
        changed || expanded
    }
}

fn remove_markers(
    block: &mut Block,
    expansions: &FxHashMap<Arc<Derivative>, FuncId>,
    stopped: &mut FxHashMap<Value, Value>,
) -> bool {
    let mut changed = false;
    block.insts.retain_mut(|inst| {
        inst.op = Op::Call(match &inst.op {
            Op::Derive(derivative) => expansions[derivative],
            Op::Ruled(rule) => rule.func,
            Op::Checkpoint(func) => *func,
            Op::StopGradient => {
                stopped.insert(inst.result(), stopped.get(&inst.subject()).copied().unwrap_or(inst.subject()));
                changed = true;
                return false;
            }
            _ => {
                inst.blocks.iter_mut().for_each(|block| changed |= remove_markers(block, expansions, stopped));
                return true;
            }
        });
        changed = true;
        true
    });
    changed
}

fn endless_nesting() -> Diagnostic {
    Diagnostic::new(ErrorKind::Type, "these derivatives nest without end")
        .help("a rule may call its function, but not differentiate it; `jet` gives derivatives of any order")
}

/// The items that a mask picks.
fn picked<'a, T: Copy>(items: &'a [T], mask: &'a [bool]) -> impl Iterator<Item = T> + 'a {
    items.iter().zip(mask).filter(|(_, picked)| **picked).map(|(&item, _)| item)
}

/// One item for each place that a mask picks, and `None` for the others.
fn spread<T>(mask: &[bool], items: impl IntoIterator<Item = T>) -> Vec<Option<T>> {
    let mut items = items.into_iter();
    mask.iter().map(|&picked| if picked { items.next() } else { None }).collect()
}

/// Which of these types can have a derivative.
fn real_mask(program: &Program, types: &[ir::Ty]) -> ir::Mask {
    types.iter().map(|&ty| program.boxes.holds_reals(ty)).collect()
}
