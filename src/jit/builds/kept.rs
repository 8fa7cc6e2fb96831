//! The work on data alone, which a binding does once, and what is kept of it.

use bumpalo::Bump;
use gradlift_runtime::layout::{ARRAY_WORDS, WORD};

use crate::codegen::{self, Code};
use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::ir::{FuncId, Program, Ty};
use crate::jit::Options;
use crate::jit::host::{array_words, count_words, elements};
use crate::pipeline;

/// What is kept may take this many times the memory of the data, and this many bytes more.
const MOST_KEPT: (usize, usize) = (8, 16 << 20);
/// The work may take this many times what it may keep.
const SCRATCH: usize = 4;

pub struct DataWork {
    code: Code,
    params: Vec<Ty>,
    results: Vec<Ty>,
}

/// The words of the results, which point into the arena.
#[derive(Default)]
pub struct Kept {
    pub words: Vec<u64>,
    arena: Bump,
}

impl DataWork {
    /// Belongs in a run of the compiler.
    pub fn new(mut program: Program, func: FuncId, options: &Options) -> Outcome<DataWork> {
        pipeline::run(&mut program, &[func], None, &options.settings())?;
        let code = codegen::compile(&program, &[func], &options.codegen())?;
        Ok(DataWork { code, params: program.funcs[func].param_types(), results: program.funcs[func].result_types() })
    }

    /// Gives `None` if the work fails or has too much to keep. Then it must be left to each call, which may not need it all.
    ///
    /// # Safety
    /// `data` holds the words of the parameters that are data, as the host's own values.
    pub unsafe fn run(&self, runtime: &mut gradlift_runtime::Context, data: &[u64]) -> Outcome<Option<Kept>> {
        // SAFETY: the caller vouches for the data.
        let given: usize = leaves(&self.params, data).map(|(ty, words)| unsafe { bytes(ty, words) }).sum();
        let mut room = given.saturating_mul(MOST_KEPT.0).saturating_add(MOST_KEPT.1);
        let mut results = vec![0; count_words(&self.results)];
        // SAFETY: the same, and there is room for the results.
        let call = |runtime: &mut gradlift_runtime::Context| unsafe {
            runtime.call(self.code.entry(0), data.as_ptr(), results.as_mut_ptr())
        };
        if let Err(failure) = runtime.with_memory_limit(room.saturating_mul(SCRATCH), call) {
            let stop = |fault: &Diagnostic| failure.interruption.is_some() || fault.kind == ErrorKind::Internal;
            runtime.shrink();
            return self.code.diagnose(&failure).filter(stop).map_or(Ok(None), Err);
        }
        let mut kept = Kept { words: results.clone(), ..Kept::default() };
        let mut rest = &mut kept.words[..];
        let fits = self.results.iter().all(|&ty| {
            let words = rest.split_off_mut(..ty.words()).expect("the work gives each result");
            // SAFETY: the results are live.
            unsafe { copy(ty, words, &kept.arena, &mut room) }.is_some()
        });
        for (_, array) in leaves(&self.results, &results).filter(|(ty, _)| ty.is_array()) {
            // SAFETY: the call gave this array, and it has been copied.
            unsafe { runtime.release(array[0]) };
        }
        Ok(fits.then_some(kept))
    }
}

fn leaves<'a>(types: &'a [Ty], mut words: &'a [u64]) -> impl Iterator<Item = (Ty, &'a [u64])> {
    types.iter().map(move |&ty| (ty, words.split_off(..ty.words()).expect("there are words for each leaf")))
}

/// What the arrays of a value take, outside any box.
///
/// # Safety
/// The words are a live value of this type.
unsafe fn bytes(ty: Ty, words: &[u64]) -> usize {
    match ty.depth {
        0 => 0,
        1 => words[2] as usize * WORD,
        // SAFETY: its elements are live arrays.
        _ => unsafe { elements::<[u64; ARRAY_WORDS]>(words).iter().map(|row| bytes(ty.element(), row)).sum() },
    }
}

/// Makes the words point to a copy in the arena, unless that takes more than there is room for.
///
/// # Safety
/// They are a live value of this type, which has no boxes.
unsafe fn copy(ty: Ty, words: &mut [u64], arena: &Bump, room: &mut usize) -> Option<()> {
    if !ty.is_array() {
        return Some(());
    }
    let (length, width) = (words[2] as usize, ty.element().words());
    *room = room.checked_sub(length * width * WORD)?;
    // SAFETY: the array is live, and its elements lie side by side.
    let cells = unsafe { arena.try_alloc_slice_copy(elements::<u64>(&[words[0], words[1], (length * width) as u64])) };
    let cells = cells.ok()?;
    if ty.element().is_array() {
        // SAFETY: the rows are live.
        cells.chunks_exact_mut(width).try_for_each(|row| unsafe { copy(ty.element(), row, arena, room) })?;
    }
    words.copy_from_slice(&array_words(cells.as_ptr(), length));
    Some(())
}
