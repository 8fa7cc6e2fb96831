//! Makes calls: lays out the arguments, runs a root, tries again with more care if it must, and copies out the results.

use gradlift_runtime::layout::ARRAY_WORDS;
use gradlift_runtime::{Budget, Entry, Failure};

use super::bindings::{Binding, Bindings};
use super::buffer::Buffer;
use super::build::Build;
use super::build::careful::{Careful, Findings, Request};
use super::builds::{BuildId, Kept};
use super::compiled::{Compiled, Root};
use super::host::{Datum, Reader, array_words, elements, input};
use super::stack::on_large_stack;
use crate::ad::singular::Care;
use crate::codegen::Code;
use crate::error::{Diagnostic, Error, ErrorKind, Outcome};
use crate::lower::Flat;
use crate::opt::Delivery;

/// The most calls that start in careful code after one needed it. A start at zero is alone, but a dead unit is not.
const MOST_CAREFUL_CALLS: u32 = 64;

/// All that changes from call to call. Every method takes the program that the runner was made for.
pub struct Runner {
    pub runtime: gradlift_runtime::Context,
    bindings: Bindings,
    /// If not, nothing can be bound.
    has_context: bool,
    /// The words of `x`, of the bound parameters, of what is kept of them, and of a direction or a buffer.
    args: Vec<u64>,
    /// The length of `x` that `args` is laid out for.
    prepared: Option<usize>,
    /// The one that suits `args`.
    build: BuildId,
    kept: Kept,
    shortcut: Option<Shortcut>,
    results: Vec<u64>,
    /// The root that last needed care.
    troubled: Root,
    /// Whether the last careful call ended in the sided build, which also serves harmless ties.
    took_sides: bool,
    careful_calls: u32,
    /// How many there will be after the next call that needs care. It doubles for each in a row.
    setbacks: u32,
    /// The length of the last result that was given a new vector.
    last_outputs: usize,
    /// Of the last call through the native pointer that failed, with its thread.
    pub error: Option<(Error, std::thread::ThreadId)>,
}

/// All that it takes to repeat the last call for the gradient of a vector, which is what a solver does.
#[derive(Clone, Copy)]
struct Shortcut {
    length: usize,
    entry: Entry,
    clears: bool,
}

impl Runner {
    pub fn new(compiled: &Compiled) -> Self {
        let crate::Limits { stack_bytes, memory_bytes, timeout, .. } = compiled.options.limits;
        let threads = compiled.options.threads;
        Self {
            runtime: gradlift_runtime::Context::new(Budget { stack_bytes, memory_bytes, timeout, threads }),
            bindings: Bindings(compiled.parameters.iter().map(|_| None).collect()),
            has_context: true,
            args: Vec::new(),
            prepared: None,
            build: BuildId::default(),
            kept: Kept::default(),
            shortcut: None,
            results: vec![0; compiled.returns.iter().map(|returns| returns.words).max().unwrap_or(0)],
            troubled: Root::Value,
            took_sides: false,
            careful_calls: 0,
            setbacks: 0,
            last_outputs: 0,
            error: None,
        }
    }

    pub fn without_context(compiled: &Compiled) -> Self {
        Self { has_context: false, ..Self::new(compiled) }
    }

    pub fn bindings(&self) -> &Bindings {
        &self.bindings
    }

    pub fn bind(&mut self, index: usize, binding: Binding) {
        (self.prepared, self.shortcut) = (None, None);
        self.bindings.0[index] = Some(binding);
    }

    #[inline(always)]
    fn build<'a>(&self, compiled: &'a Compiled) -> &'a Build {
        compiled.builds.get(self.build)
    }

    /// Compiles the fast code of every root, for the bindings and an `x` of this length.
    pub fn compile(&mut self, compiled: &Compiled, x: &[f64]) -> Result<(), Error> {
        let prepared = if compiled.builds.take_x() { self.prepare(compiled, x) } else { self.prepare_whole(compiled) };
        prepared.map_err(|fault| compiled.error(fault))?;
        compiled.roots().try_for_each(|root| self.build(compiled).code(compiled, root).map(drop))
    }

    /// The real that the entry gives, with its gradient if there is room for one.
    #[inline(always)]
    pub fn objective(&mut self, compiled: &Compiled, x: &[f64], gradient: Option<&mut [f64]>) -> Result<f64, Error> {
        match (gradient, self.shortcut) {
            (Some(gradient), Some(shortcut)) if x.len() == shortcut.length && gradient.len() == shortcut.length => {
                self.take_shortcut(compiled, shortcut, x, Buffer::new(gradient))
            }
            (gradient, _) => self.any_objective(compiled, x, gradient),
        }
    }

    #[inline(always)]
    fn take_shortcut(
        &mut self,
        compiled: &Compiled,
        shortcut: Shortcut,
        x: &[f64],
        buffer: Buffer,
    ) -> Result<f64, Error> {
        let (args, results) = (self.args.as_mut_ptr(), self.results.as_mut_ptr());
        shortcut.clears.then(|| buffer.clear());
        // SAFETY: `args` is laid out for this length, from the array `x` to the buffer. The results are the value and an
        // array of that length, which is the buffer or is ours to release.
        unsafe {
            args.cast::<[u64; ARRAY_WORDS]>().write(array_words(x.as_ptr(), x.len()));
            args.add(self.args.len() - ARRAY_WORDS)
                .cast::<[u64; ARRAY_WORDS]>()
                .write(array_words(buffer.start, buffer.length));
            if let Err(failure) = self.runtime.call(&shortcut.entry, args, results) {
                self.recover(compiled, Root::First, Some(buffer), &failure)?;
            }
            let [value, owner, first, _] = results.cast::<[u64; 1 + ARRAY_WORDS]>().read();
            buffer.receive(std::ptr::with_exposed_provenance(first as usize));
            self.runtime.release(owner);
            Ok(f64::from_bits(value))
        }
    }

    #[inline(never)]
    fn any_objective(&mut self, compiled: &Compiled, x: &[f64], gradient: Option<&mut [f64]>) -> Result<f64, Error> {
        let Some(gradient) = gradient else {
            return self.call_flat(compiled, Root::Value, x, Extra::Nothing, |results| Ok(results.real()));
        };
        let buffer = Buffer::new(gradient);
        let value = self.call_flat(compiled, Root::First, x, Extra::Buffer(buffer), |results| {
            let value = results.real();
            // SAFETY: `gradient` is not used again.
            unsafe { results.deliver(compiled.input, "gradient", buffer) }.map(|()| value)
        })?;
        if compiled.input == Flat::Vector && self.setbacks == 0 && compiled.trace.is_none() {
            let clears = self.build(compiled).delivery(Root::First) == Some(Delivery::Accumulates);
            self.shortcut = Some(Shortcut {
                length: x.len(),
                entry: *self.build(compiled).code(compiled, Root::First)?.entry(0),
                clears,
            });
        }
        Ok(value)
    }

    pub fn outputs(&mut self, compiled: &Compiled, x: &[f64], y: &mut [f64]) -> Result<(), Error> {
        let buffer = Buffer::new(y);
        // SAFETY: `y` is not used again.
        let read = |results: &mut Results| unsafe { results.deliver(compiled.output, "y", buffer) };
        self.call_flat(compiled, Root::Value, x, Extra::Buffer(buffer), read)
    }

    /// The result is likely to be as long as the last one, and is then written straight to the new vector.
    pub fn new_outputs(&mut self, compiled: &Compiled, x: &[f64]) -> Result<Vec<f64>, Error> {
        let with_room = |length| {
            let mut y = Vec::<f64>::with_capacity(length);
            gradlift_runtime::prefer_huge_pages(y.spare_capacity_mut());
            y
        };
        let mut y = with_room(self.last_outputs);
        let buffer = Buffer { start: y.as_mut_ptr(), length: self.last_outputs };
        let y = self.call_flat(compiled, Root::Value, x, Extra::Buffer(buffer), |results| {
            let reals = results.reals(compiled.output);
            if reals.as_ptr() == buffer.start && reals.len() == buffer.length {
                // SAFETY: the call has written these reals.
                unsafe { y.set_len(buffer.length) };
                return Ok(y);
            }
            let mut other = with_room(reals.len());
            other.extend_from_slice(reals);
            Ok(other)
        })?;
        self.last_outputs = self.build(compiled).delivery(Root::Value).map_or(0, |_| y.len());
        Ok(y)
    }

    pub fn jacobian(
        &mut self,
        compiled: &Compiled,
        x: &[f64],
        y: &mut [f64],
        jacobian: &mut [f64],
    ) -> Result<(), Error> {
        self.call_flat(compiled, Root::First, x, Extra::Nothing, |results| {
            results.vector(compiled.output, "y", y)?;
            results.matrix("jacobian", x.len(), jacobian)
        })
    }

    pub fn hvp(
        &mut self,
        compiled: &Compiled,
        x: &[f64],
        direction: &[f64],
        gradient: &mut [f64],
        product: &mut [f64],
    ) -> Result<f64, Error> {
        check_length("direction", direction.len(), x.len())?;
        self.call_flat(compiled, Root::Second, x, Extra::Direction(direction), |results| {
            let value = results.real();
            results.vector(compiled.input, "gradient", gradient)?;
            results.vector(compiled.input, "product", product).map(|()| value)
        })
    }

    pub fn hessian(
        &mut self,
        compiled: &Compiled,
        x: &[f64],
        gradient: &mut [f64],
        hessian: &mut [f64],
    ) -> Result<f64, Error> {
        self.call_flat(compiled, Root::Second, x, Extra::Nothing, |results| {
            let value = results.real();
            results.vector(compiled.input, "gradient", gradient)?;
            results.matrix("hessian", x.len(), hessian).map(|()| value)
        })
    }

    /// Runs an entry that was compiled as it is written.
    pub fn run(&mut self, compiled: &Compiled) -> Result<Datum, Error> {
        self.prepare_whole(compiled).map_err(|fault| compiled.error(fault))?;
        let (layouts, limits) = (&compiled.layouts, &compiled.options.limits);
        self.call(compiled, Root::Value, None, |results| {
            // SAFETY: the results are live, and are the leaves of the entry's result.
            on_large_stack(limits, || unsafe { Reader::read(layouts, limits, compiled.result, results.0) })?
        })
    }

    /// Runs code whose one root takes the arguments of a flat goal, and gives nothing.
    pub fn run_instrumented(&mut self, compiled: &Compiled, code: &Code, x: &[f64]) -> Result<(), Error> {
        self.prepare(compiled, x)?;
        pass(compiled.input, x, &mut self.args);
        self.enter(code).map_err(|failure| {
            let bug = || Diagnostic::new(ErrorKind::Internal, "guarded code asked to be run again");
            self.report(compiled, code.diagnose(&failure).unwrap_or_else(bug))
        })
    }

    /// Takes the limit of every derivative in the first derivative of a flat goal, to learn whether they exist.
    pub fn examine(&mut self, compiled: &Compiled, careful: &Careful, x: &[f64]) -> Result<Findings, Error> {
        self.prepare(compiled, x)?;
        pass(compiled.input, x, &mut self.args);
        Ok(self.enter_carefully(compiled, careful, (Root::First, None, Care::Thorough))?.unwrap_or_default())
    }

    #[inline(always)]
    fn call_flat<T>(
        &mut self,
        compiled: &Compiled,
        root: Root,
        x: &[f64],
        extra: Extra,
        read: impl FnOnce(&mut Results) -> Outcome<T>,
    ) -> Result<T, Error> {
        if self.prepared != Some(x.len()) {
            self.prepare(compiled, x).map_err(|fault| compiled.error(fault))?;
        }
        pass(compiled.input, x, &mut self.args);
        let (last, mut cleared) = (self.args.len() - extra_words(compiled), None);
        match (extra, self.build(compiled).delivery(root)) {
            (Extra::Direction(direction), _) => pass(compiled.input, direction, &mut self.args[last..]),
            (Extra::Buffer(buffer), Some(delivery)) => {
                if delivery == Delivery::Accumulates {
                    check_length("gradient", buffer.length, x.len())?;
                    cleared = Some(buffer);
                }
                self.args[last..][..ARRAY_WORDS].copy_from_slice(&array_words(buffer.start, buffer.length));
            }
            _ => {}
        }
        self.call(compiled, root, cleared, read)
    }

    #[cold]
    fn prepare(&mut self, compiled: &Compiled, x: &[f64]) -> Outcome<()> {
        (self.prepared, self.shortcut) = (None, None);
        self.args.clear();
        self.args.resize(flat_words(compiled.input), 0);
        self.bindings.push_words(compiled, x, &mut self.args).map_err(|fault| match fault.span {
            // A fault that is placed at a parameter asks for a binding.
            Some(_) if !self.has_context => fault.help("make a context with `context()`, bind it there, and call that"),
            _ => fault,
        })?;
        (self.build, self.kept) = self.bindings.build(compiled, x, &mut self.runtime)?;
        self.args.extend(self.kept.words.iter().copied().chain(std::iter::repeat_n(0, extra_words(compiled))));
        self.prepared = Some(x.len());
        Ok(())
    }

    /// For a root that takes the parameters as they are bound, and no `x`.
    fn prepare_whole(&mut self, compiled: &Compiled) -> Outcome<()> {
        self.args = self.bindings.all_words(compiled)?;
        (self.build, self.kept) = self.bindings.build(compiled, &[], &mut self.runtime)?;
        Ok(())
    }

    /// Runs a root on `args`, which holds its arguments. Each attempt starts with zeros in `cleared`.
    #[inline(always)]
    fn call<T>(
        &mut self,
        compiled: &Compiled,
        root: Root,
        cleared: Option<Buffer>,
        read: impl FnOnce(&mut Results) -> Outcome<T>,
    ) -> Result<T, Error> {
        if let Some(trace) = &compiled.trace {
            self.trace(compiled, trace)?;
        }
        let is_troubled = root == self.troubled;
        if self.careful_calls > 0 && is_troubled {
            self.careful_calls -= 1;
            self.call_carefully(compiled, root, cleared)?;
        } else {
            cleared.into_iter().for_each(Buffer::clear);
            match self.enter(self.build(compiled).code(compiled, root)?) {
                Ok(()) if is_troubled => self.setbacks = 0,
                Ok(()) => {}
                Err(failure) => self.recover(compiled, root, cleared, &failure)?,
            }
        }
        let outcome = read(&mut Results(&self.results));
        for &reference in &compiled.returns[root as usize].references {
            // SAFETY: the call gave this array or box, and `read` has done with it.
            unsafe { self.runtime.release(self.results[reference]) };
        }
        Ok(outcome?)
    }

    /// Any other error is the call's to report, since it may be in work that the optimiser drops.
    #[cold]
    fn trace(&mut self, compiled: &Compiled, trace: &Code) -> Result<(), Error> {
        let fault = self.enter(trace).err().and_then(|failure| trace.diagnose(&failure));
        let fault = fault.filter(|fault| matches!(fault.kind, ErrorKind::Limit | ErrorKind::Cancelled));
        fault.map_or(Ok(()), |fault| Err(self.report(compiled, fault)))
    }

    #[inline(always)]
    fn enter(&mut self, code: &Code) -> Result<(), Failure> {
        // SAFETY: `args` holds the root's arguments, which are the host's own values and outlive the call's results.
        // `results` has room for those of any root.
        unsafe { self.runtime.call(code.entry(0), self.args.as_ptr(), self.results.as_mut_ptr()) }
    }

    #[cold]
    fn recover(
        &mut self,
        compiled: &Compiled,
        root: Root,
        cleared: Option<Buffer>,
        failure: &Failure,
    ) -> Result<(), Error> {
        if let Some(fault) = self.build(compiled).code(compiled, root)?.diagnose(failure) {
            return Err(self.report(compiled, fault));
        }
        (self.troubled, self.careful_calls, self.shortcut) = (root, self.setbacks, None);
        self.setbacks = (2 * self.setbacks + 1).min(MOST_CAREFUL_CALLS);
        self.call_carefully(compiled, root, cleared)
    }

    #[inline(never)]
    fn call_carefully(&mut self, compiled: &Compiled, root: Root, cleared: Option<Buffer>) -> Result<(), Error> {
        let build = self.build(compiled);
        for care in [Care::Wary, Care::Sided, Care::Exact].into_iter().skip(usize::from(self.took_sides)) {
            cleared.into_iter().for_each(Buffer::clear);
            if self.enter_carefully(compiled, &build.careful, (root, build.delivery(root), care))?.is_some() {
                self.took_sides = care == Care::Sided;
                break;
            }
        }
        Ok(())
    }

    fn enter_carefully(
        &mut self,
        compiled: &Compiled,
        careful: &Careful,
        what: Request,
    ) -> Result<Option<Findings>, Error> {
        let (args, results) = (self.args.as_ptr(), self.results.as_mut_ptr());
        // SAFETY: as in `enter`, since careful code takes the same arguments and gives no other results.
        let enter = |runtime: &mut gradlift_runtime::Context, code: &Code| unsafe {
            runtime.call(code.entry(0), args, results)
        };
        careful.call(&compiled.options, what, &mut self.runtime, enter).map_err(|fault| self.report(compiled, fault))
    }

    fn report(&mut self, compiled: &Compiled, fault: Diagnostic) -> Error {
        // A call that ran away may have taken all the memory or stack that it was allowed.
        if matches!(fault.kind, ErrorKind::Limit | ErrorKind::Cancelled) {
            self.runtime.shrink();
        }
        compiled.error(fault)
    }
}

#[inline(always)]
pub fn flat_words(flat: Flat) -> usize {
    match flat {
        Flat::Scalars(count) => count,
        Flat::Vector => ARRAY_WORDS,
    }
}

#[inline(always)]
fn extra_words(compiled: &Compiled) -> usize {
    flat_words(compiled.input).max(ARRAY_WORDS)
}

/// What a root may take after the bound parameters.
#[derive(Clone, Copy)]
enum Extra<'a> {
    Nothing,
    Direction(&'a [f64]),
    Buffer(Buffer),
}

#[inline(always)]
fn pass(flat: Flat, reals: &[f64], args: &mut [u64]) {
    match flat {
        Flat::Scalars(_) => args.iter_mut().zip(reals).for_each(|(word, real)| *word = real.to_bits()),
        Flat::Vector => args[..ARRAY_WORDS].copy_from_slice(&array_words(reals.as_ptr(), reals.len())),
    }
}

#[inline(always)]
fn check_length(buffer: &str, given: usize, needed: usize) -> Outcome<()> {
    #[cold]
    fn refusal(buffer: &str, given: usize, needed: usize) -> Diagnostic {
        input(format!("`{buffer}` has length {given}, but must have length {needed}"))
    }
    if given == needed { Ok(()) } else { Err(refusal(buffer, given, needed)) }
}

/// The live results of a call that are yet to be read. They are read in order, each as what the root gives there.
struct Results<'call>(&'call [u64]);

impl<'call> Results<'call> {
    #[inline(always)]
    fn take(&mut self, words: usize) -> &'call [u64] {
        self.0.split_off(..words).expect("the root has this result")
    }

    #[inline(always)]
    fn real(&mut self) -> f64 {
        f64::from_bits(self.take(1)[0])
    }

    #[inline(always)]
    fn reals(&mut self, flat: Flat) -> &'call [f64] {
        let words = self.take(flat_words(flat));
        // SAFETY: any word is a real, and the array is live and holds reals.
        unsafe {
            match flat {
                Flat::Scalars(count) => std::slice::from_raw_parts(words.as_ptr().cast(), count),
                Flat::Vector => elements(words),
            }
        }
    }

    #[inline(always)]
    fn vector(&mut self, flat: Flat, name: &str, buffer: &mut [f64]) -> Outcome<()> {
        let reals = self.reals(flat);
        check_length(name, buffer.len(), reals.len()).map(|()| buffer.copy_from_slice(reals))
    }

    /// Like [`Self::vector`], for a result that may be in the buffer already.
    ///
    /// # Safety
    /// Nothing else uses the buffer.
    #[inline(always)]
    unsafe fn deliver(&mut self, flat: Flat, name: &str, buffer: Buffer) -> Outcome<()> {
        let reals = self.reals(flat);
        check_length(name, buffer.length, reals.len())?;
        // SAFETY: the reals are as many as the buffer holds.
        unsafe { buffer.receive(reals.as_ptr()) };
        Ok(())
    }

    fn matrix(&mut self, name: &str, columns: usize, buffer: &mut [f64]) -> Outcome<()> {
        // SAFETY: the array is live and holds arrays.
        let rows = unsafe { elements::<[u64; ARRAY_WORDS]>(self.take(ARRAY_WORDS)) };
        check_length(name, buffer.len(), rows.len().saturating_mul(columns))?;
        for (row, room) in rows.iter().zip(buffer.chunks_exact_mut(columns.max(1))) {
            Results(row).vector(Flat::Vector, name, room)?;
        }
        Ok(())
    }
}
