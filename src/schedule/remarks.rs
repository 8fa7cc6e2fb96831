//! Optimization remarks: which loops of the source fill the lanes and go to threads, and why the others do not.

use super::loops::{Reach, Verdict};
use super::parallelize::{Parallelizer, Serial};
use super::vectorize::{Obstacle, Refusal};
use crate::ir::{Block, FuncId, Inst, Op, Program, Value};
use crate::source::{Files, Location, Span, quoted};
use rustc_hash::{FxHashMap, FxHashSet};

/// One for each loop that runs, in the order of the source.
pub struct Remarks(Vec<Remark>);

struct Remark {
    span: Span,
    /// The loops around it that have the same place, as those of one call to the prelude do.
    depth: usize,
    is_derivative: bool,
    lanes: Lanes,
    threads: Threads,
}

enum Lanes {
    Through(Span),
    Own(Verdict),
    /// Nothing is left of it but the kernels that replace its inner loops.
    Dissolved,
}

#[derive(Clone, Copy)]
enum Threads {
    Through(Span),
    Own,
    /// With the operation at fault, if there is one.
    Refused(Serial, Option<Span>),
}

/// Schedules a program as [`schedule`](super::schedule) does, and reports on the loops that `root` reaches.
pub fn explain(mut program: Program, mut funcs: Vec<FuncId>, root: FuncId, parallelizer: &Parallelizer) -> Remarks {
    let (effects, mut verdicts) = (super::prepare(&mut program, &mut funcs), FxHashMap::default());
    super::fill_lanes(&mut program.clone(), &mut funcs, effects, Reach::Any, |func, found| {
        verdicts.extend(found.iter().map(|&(index, verdict)| ((func, index), verdict)));
    });
    let groups = program.call_groups(&[root]).into_iter();
    let recursive = groups.filter(|&(_, recurs)| recurs).flat_map(|(group, _)| group).collect();
    let (seen, remarks) = Default::default();
    let mut survey = Survey { program: &program, parallelizer, verdicts, recursive, seen, remarks };
    survey.function(root, Around::default());
    survey.remarks.sort_by_key(|remark| (remark.span.start, remark.is_derivative));
    Remarks(survey.remarks)
}

/// The loops around some code, in its function and in those that call it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Around {
    in_lanes: Option<Span>,
    on_threads: Option<Span>,
    in_recursion: bool,
    /// The place of the innermost, and how many have it.
    innermost: (Span, usize),
    /// In the function of a parallel loop and before that loop, whether threads may run it.
    outlined: Option<bool>,
}

struct Survey<'a> {
    program: &'a Program,
    parallelizer: &'a Parallelizer,
    verdicts: FxHashMap<(FuncId, Value), Verdict>,
    recursive: FxHashSet<FuncId>,
    seen: FxHashSet<(FuncId, Around)>,
    remarks: Vec<Remark>,
}

impl Survey<'_> {
    fn function(&mut self, func: FuncId, mut around: Around) {
        around.in_recursion |= self.recursive.contains(&func);
        if around.in_recursion {
            around.innermost = Default::default();
        }
        if self.seen.insert((func, around)) {
            self.block(func, &self.program.funcs[func].body, around);
        }
    }

    fn block(&mut self, func: FuncId, block: &Block, around: Around) {
        for inst in &block.insts {
            match (&inst.op, &inst.args[..]) {
                (Op::For(_) | Op::While, _) => self.the_loop(func, inst, around),
                (Op::Parallel(parallel), &[work, ..]) => {
                    let suits_threads = self.program.funcs[func].values.as_real(work) != Some(0.0);
                    self.function(parallel.func, Around { outlined: Some(suits_threads), ..around });
                }
                (&Op::Call(callee), _) => self.function(callee, around),
                _ => inst.blocks.iter().for_each(|side| self.block(func, side, around)),
            }
        }
    }

    fn the_loop(&mut self, func: FuncId, inst: &Inst, mut around: Around) {
        let span = inst.span;
        let lanes = match (around.in_lanes, inst.as_index()) {
            (Some(outer), _) => Lanes::Through(outer),
            (None, None) => Lanes::Own(Verdict::Scalar(Obstacle::While.into())),
            (None, Some(index)) => self.verdicts.get(&(func, index)).copied().map_or(Lanes::Dissolved, Lanes::Own),
        };
        let threads = self.threads(func, inst, around);
        if matches!(lanes, Lanes::Own(Verdict::Vectorized | Verdict::Padded)) {
            around.in_lanes = Some(span);
        }
        if matches!(threads, Threads::Own) {
            around.on_threads = Some(span);
        }
        let depth = if around.innermost.0 == span { around.innermost.1 } else { 0 };
        self.remarks.push(Remark { span, depth, is_derivative: self.is_derivative(func, inst), lanes, threads });
        self.block(func, inst.body(), Around { innermost: (span, depth + 1), outlined: None, ..around });
    }

    fn threads(&self, func: FuncId, inst: &Inst, around: Around) -> Threads {
        match (around.outlined, around.on_threads) {
            (_, Some(outer)) => Threads::Through(outer),
            (Some(true), None) => Threads::Own,
            (Some(false), None) => Threads::Refused(Serial::SharedBoxes, None),
            _ if inst.op == Op::While => Threads::Refused(Serial::While, None),
            _ if let Some(update) = self.carried_update(func, inst) => Threads::Refused(Serial::Carried, Some(update)),
            _ if inst.carries().next().is_some() => Threads::Refused(Serial::Carried, None),
            _ if around.in_recursion => Threads::Refused(Serial::Recursive, None),
            _ => Threads::Refused(self.parallelizer.refusal(inst), None),
        }
    }

    /// The place of an operation that gives a carry its next value, or writes to an array that was carried.
    fn carried_update(&self, func: FuncId, the_loop: &Inst) -> Option<Span> {
        let (mut owned, mut found) = (FxHashSet::default(), None);
        self.program.funcs[func].body.visit(&mut |inst| owned.extend((inst.op == Op::Own).then(|| inst.result())));
        the_loop.body().visit(&mut |inst| {
            inst.results.iter().for_each(|result| _ = owned.remove(result));
            let is_update = inst.op == Op::Store && owned.contains(&inst.subject());
            if is_update || the_loop.carries().any(|carry| inst.results.contains(&carry.next)) {
                found.get_or_insert(inst.span);
            }
        });
        found
    }

    fn is_derivative(&self, func: FuncId, the_loop: &Inst) -> bool {
        let is_transposed = |func: FuncId| !self.program.funcs[func].linear.is_empty();
        let mut has_slopes = |inst: &Inst| {
            matches!(inst.op, Op::Scale | Op::ScaleAdd | Op::Accumulate | Op::Cells | Op::Collect | Op::Flush)
                || inst.op.callees().any(is_transposed)
        };
        is_transposed(func) || the_loop.any(&mut has_slopes)
    }
}

impl Remarks {
    /// Copies of a loop that fare alike are shown once. The loops that unpack the entry's arguments and pack its results
    /// have the entry's own place, and are left out.
    pub fn show(&self, files: Files, entry: Span) -> String {
        let mut seen = FxHashSet::default();
        let written = self.0.iter().filter(|remark| is_written(remark.span) && remark.span != entry);
        written.map(|remark| remark.show(files)).filter(|text| seen.insert(text.clone())).collect()
    }
}

impl Remark {
    fn show(&self, files: Files) -> String {
        let place = |span: Span| {
            let Location { line, column, .. } = Location::new(files.get(span.file).1, span.start);
            let file = if span.file == 0 { String::new() } else { format!("{}:", files.get(span.file).0) };
            format!("{file}{line}:{column}")
        };
        let code = |span: Span| format!("{} {}", place(span), quoted(files.text(span)));
        let through = |outer| format!("yes, through the loop at {}", place(outer));
        let refused = |reason: &str, fault: Option<Span>| match fault.filter(|&it| it != self.span && is_written(it)) {
            Some(fault) => format!("no, {reason}\n    at {}", code(fault)),
            None => format!("no, {reason}"),
        };
        let lanes = match self.lanes {
            Lanes::Through(outer) => through(outer),
            Lanes::Own(Verdict::Vectorized | Verdict::Padded) => "yes".into(),
            Lanes::Own(Verdict::MatrixKernel { .. }) | Lanes::Dissolved => "yes, by a matrix kernel".into(),
            Lanes::Own(Verdict::Scalar(Refusal { obstacle, span })) => refused(obstacle.explanation(), span),
        };
        let threads = match self.threads {
            Threads::Through(outer) => through(outer),
            Threads::Own => "yes, if it has enough work".into(),
            Threads::Refused(reason, fault) => refused(reason.explanation(), fault),
        };
        let inner = if self.depth > 0 { format!(", inner loop {}", self.depth) } else { String::new() };
        let derivative = if self.is_derivative { ", derivative" } else { "" };
        format!("{}{inner}{derivative}\n  lanes: {lanes}\n  threads: {threads}\n", code(self.span))
    }
}

fn is_written(span: Span) -> bool {
    span != Span::default() && !span.in_prelude
}
