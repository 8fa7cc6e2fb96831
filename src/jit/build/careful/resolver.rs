//! Answers exact code when it has met a singular point, by running that derivative on series.

use std::mem::take;

use gradlift_runtime::limit::{ADD_CELLS, Machine, Step};
use gradlift_runtime::probe::{self, REALS};
use gradlift_runtime::{Assistant, Leader};

use super::verdict::{self, Findings, Heading, Run, Shown};
use super::{compile, guarded};
use crate::ad::singular::Site;
use crate::ad::singular::limit::Signal;
use crate::codegen::Code;
use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::ir::Program;
use crate::jit::Options;
use crate::jit::lazy::Lazy;
use crate::pipeline;

pub struct LimitCode {
    code: Code,
    steps: Vec<Step>,
}

pub struct Resolver<'a> {
    program: &'a Program,
    options: &'a Options,
    sites: &'a [(Site, Lazy<Outcome<LimitCode>>)],
    leader: Leader,
    assistant: Option<Assistant>,
    /// What the path of the value gave.
    usual: Shown<f64>,
    mended: std::vec::IntoIter<f64>,
    outcome: Outcome<Findings>,
}

impl<'a> Resolver<'a> {
    pub fn new(
        program: &'a Program,
        options: &'a Options,
        sites: &'a [(Site, Lazy<Outcome<LimitCode>>)],
        leader: Leader,
    ) -> Self {
        let (usual, mended) = Default::default();
        Resolver { program, options, sites, leader, assistant: None, usual, mended, outcome: Ok(Findings::default()) }
    }

    pub fn finish(self) -> Outcome<Findings> {
        self.outcome
    }

    pub fn hear(&mut self, index: i64, word: u64, &[real, ..]: &[f64; REALS]) -> f64 {
        match Signal::ALL[index as usize] {
            Signal::Value => self.usual.values.push(real),
            Signal::Slope => self.usual.slopes.push(real),
            Signal::Take => return self.mended.next().unwrap_or(f64::NAN),
            Signal::Resolve => {
                let failed = || Diagnostic::new(ErrorKind::Internal, "the limit of a derivative failed");
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.resolve(word)));
                if let Err(fault) = outcome.unwrap_or_else(|_| Err(failed())) {
                    self.outcome = Err(fault);
                    return 1.0;
                }
            }
            Signal::Move => {}
        }
        0.0
    }

    fn resolve(&mut self, packed: u64) -> Outcome<()> {
        // SAFETY: the probe passes a live box, whose first field is the number of its site.
        let (site, built) = &self.sites[unsafe { Assistant::fields(packed).read() } as usize];
        let build = |options: &Options| {
            let mut program = self.program.clone();
            let (root, steps) = pipeline::run_on_series(&mut program, site, &options.settings())?;
            Ok(LimitCode { code: guarded(options, &program, root)?, steps })
        };
        let code = built.get_or_init(|| compile(self.options, build)).as_ref().map_err(Clone::clone)?;
        let assistant = self.assistant.get_or_insert_with(|| self.leader.assistant());
        let memory = self.options.limits.memory_bytes;
        let mut run = |heading: &Heading| run(code, assistant, packed, heading, memory);
        let (slopes, findings) = verdict::settle(&site.derivative.mode, take(&mut self.usual), &mut run)
            .map_err(|fault| Diagnostic { span: fault.span.or(Some(site.span)), ..fault })?;
        self.mended = slopes.into_iter();
        self.outcome.iter_mut().for_each(|all| all.include(findings));
        Ok(())
    }
}

fn run(code: &LimitCode, assistant: &mut Assistant, packed: u64, heading: &Heading, memory: usize) -> Outcome<Run> {
    let (mut machine, mut run) = (Machine::new(heading.terms, heading.side), Run::default());
    let (canceller, mut is_stopped) = (assistant.canceller(), false);
    let mut listener = |index: i64, word: u64, &[x, y, native, ..]: &[f64; REALS]| {
        let step = || Some(code.steps[(index as usize).checked_sub(Signal::ALL.len())?]);
        let Some(step) = (if index == ADD_CELLS { Some(Step::Add) } else { step() }) else {
            match Signal::ALL[index as usize] {
                Signal::Move => {
                    run.inputs += 1;
                    return machine.moving(x, heading.speed(run.inputs - 1, x, y));
                }
                Signal::Value => {
                    run.shown.values.push(machine.limit(x));
                    run.weights.push(y);
                }
                _ => run.shown.slopes.push(machine.limit(x)),
            }
            return 0.0;
        };
        run.steps += 1;
        if is_stopped || run.steps > heading.most_steps || machine.bytes() > memory {
            (!std::mem::replace(&mut is_stopped, true)).then(|| canceller.cancel());
            return f64::NAN;
        }
        machine.step(step, [x, y], word.cast_signed(), native)
    };
    // SAFETY: the root takes the fields of this box, which its own call keeps alive, and gives nothing.
    let outcome = probe::listen(&mut listener, || unsafe { assistant.call(code.code.entry(0), packed) });
    if machine.bytes() > memory {
        let message = "out of memory for the limit of a derivative at a singular point";
        return Err(
            Diagnostic::new(ErrorKind::Limit, message).help("raise the limit on memory, or start off this point")
        );
    }
    (run.doubt, run.has_met_a_corner) = (machine.doubt, machine.has_met_a_corner);
    run.is_endless = is_stopped;
    match outcome.map_err(|failure| (failure.interruption, code.code.diagnose(&failure))) {
        Ok(()) => {}
        Err(_) if is_stopped => {}
        Err((_, Some(Diagnostic { kind: ErrorKind::Runtime | ErrorKind::Assert, .. }))) => run.is_outside = true,
        // Recursion that ends only on a tie.
        Err((None, Some(fault))) if fault.message.starts_with("stack overflow") => run.is_endless = true,
        Err((_, fault)) => return Err(fault.expect("guarded code never asks to be run again")),
    }
    Ok(run)
}
