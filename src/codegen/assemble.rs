//! Turns functions into machine code, which is most of the time that compiling takes. In a large program,
//! other threads do that while this one writes the next function.

use super::link::{Object, Symbol};
use super::target::Target;
use super::tune::tune;
use super::{Listing, x86};
use crate::error::Outcome;
use crate::ir::FuncId;
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use gradlift_runtime::layout::WORD;
use std::sync::Mutex;
use std::sync::mpsc::{TrySendError, sync_channel};

/// Functions are written several times faster than they are assembled, so more threads would wait.
pub const MOST_THREADS: usize = 4;
const WAITING_PER_HELPER: usize = 4;

pub struct Written {
    pub func: FuncId,
    pub symbol: Symbol,
    pub function: Function,
}

pub struct Assembled {
    pub func: FuncId,
    pub symbol: Symbol,
    pub object: Object,
    /// The bytes of stack that it takes itself.
    pub frame: usize,
    pub listed: Option<(Function, String)>,
}

/// Assembles each function that `write` hands over, and gives them in the order of their symbols.
pub fn assemble_all<T>(
    (target, listing): (&Target, Option<Listing>),
    helpers: usize,
    write: impl FnOnce(&mut dyn FnMut(Written)) -> Outcome<T>,
) -> Outcome<(T, Vec<Assembled>)> {
    let (sender, receiver) = sync_channel(WAITING_PER_HELPER * helpers);
    let (receiver, done) = (Mutex::new(receiver), Mutex::new(Vec::new()));
    let next = || receiver.lock().expect("receiving does not panic").recv().ok();
    let finish = |context: &mut Context, written| {
        let assembled = assemble(context, target, listing, written);
        done.lock().expect("pushing does not panic").push(assembled);
    };
    let finish_all = |context: &mut Context| std::iter::from_fn(next).for_each(|written| finish(context, written));
    let outcome = std::thread::scope(|scope| {
        // Whatever no helper takes is done here, so it does not matter if the system gives none.
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, || finish_all(&mut Context::new())).ok();
        let threads: Vec<_> = (0..helpers).filter_map(spawn).collect();
        let context = &mut Context::new();
        let outcome = write(&mut |written| {
            if let Err(TrySendError::Full(written)) = sender.try_send(written) {
                finish(context, written);
            }
        });
        drop(sender);
        finish_all(context);
        // The scope would not wait for the threads to exit, and a fork must not meet them doing so.
        threads.into_iter().for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        outcome
    })?;
    let mut all = done.into_inner().expect("pushing does not panic").into_iter().collect::<Outcome<Vec<_>>>()?;
    all.sort_unstable_by_key(|assembled| assembled.symbol);
    Ok((outcome, all))
}

fn assemble(context: &mut Context, target: &Target, listing: Option<Listing>, written: Written) -> Outcome<Assembled> {
    let Written { func, symbol, function } = written;
    context.clear();
    context.func = function;
    tune(&mut context.func, x86::vector_registers(target.level));
    let lists = listing == Some(Listing::Asm);
    let (object, frame, text) = if x86::has_wide_vectors(&context.func) {
        let x86::Compiled { object, frame, listing } = x86::compile(&context.func, target.level, lists)?;
        (object, frame, listing)
    } else {
        context.set_disasm(lists);
        let object = Object::compile(context, &*target.isa, symbol)?;
        let code = context.compiled_code().expect("the function was just compiled");
        (object, code.buffer.frame_layout().map_or(0, |frame| frame.frame_to_fp_offset as usize), code.vcode.clone())
    };
    let function = &context.func;
    // A tail call may move the frame down to make room for its arguments.
    let arguments = function.dfg.signatures.values().map(|signature| signature.params.len()).max();
    Ok(Assembled {
        func,
        symbol,
        object,
        frame: frame + 2 * WORD * (2 + arguments.unwrap_or(0)),
        listed: listing.map(|_| (function.clone(), text.unwrap_or_else(|| function.to_string()))),
    })
}
