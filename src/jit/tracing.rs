//! The host's side of `dbg`, and of the assertions whose messages show more than a few numbers.

use std::io::Write;
use std::sync::Arc;

use super::Options;
use super::host::{Reader, Typed, count_words};
use crate::codegen::{self, Code};
use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::ir::{Block, Fault, HostCall, Op};
use crate::limits::Limits;
use crate::lower::Trace;
use crate::lower::layout::Layouts;
use crate::pipeline;
use crate::source::{Files, Location};

/// The bytes of one value in the message of an assertion.
const LONGEST_SHOWN: usize = 200;

/// Compiles the trace as it is written, so that each `dbg` keeps its place.
pub fn compile(
    Trace { mut program, root }: Trace,
    layouts: &Layouts,
    options: &Options,
    files: Files,
) -> Outcome<Code> {
    let layouts = Arc::new(layouts.clone());
    for func in program.funcs.values() {
        func.body.visit(&mut |inst| {
            let Op::Host(call) = &inst.op else { return };
            if call.name != Trace::PRINT {
                return;
            }
            let (file, source) = files.get(inst.span.file);
            let Location { line, column, .. } = Location::new(source, inst.span.start);
            let place = format!("{file}:{line}:{column}");
            link(call, layouts.clone(), options.limits, move |values| {
                // A closed standard error is no reason to fail.
                _ = std::io::stderr().write_all(format!("[{place}] {}\n", values[0]).as_bytes());
                Ok(())
            });
        });
    }
    pipeline::run(&mut program, &[root], None, &pipeline::Settings { optimize: false, ..options.settings() })?;
    program.funcs.values_mut().for_each(|func| pass_over_ties(&mut func.body));
    codegen::compile(&program, &[root], &codegen::Options { guarded: true, ..options.codegen() })
}

/// At a tie, an inner derivative would end the trace, to be run again with care.
fn pass_over_ties(block: &mut Block) {
    block.insts.retain(|inst| inst.op != Op::Assert(Fault::Tie));
    block.insts.iter_mut().flat_map(|inst| &mut inst.blocks).for_each(pass_over_ties);
}

/// For a call whose name is the message of an assertion that has failed.
pub fn link_assertion(call: &HostCall, layouts: Arc<Layouts>, limits: Limits) {
    let message = call.name.clone();
    link(call, layouts, limits, move |values| {
        let shorten = |value: &String| match value.floor_char_boundary(LONGEST_SHOWN) {
            end if end < value.len() => format!("{}...", &value[..end]),
            _ => value.clone(),
        };
        let message = Fault::fill(&message, |index, _| shorten(&values[index]));
        Err(Diagnostic::new(ErrorKind::Assert, format!("assertion failed: {message}")))
    });
}

/// Gives a call's arguments to `show` as JSON.
fn link(
    call: &HostCall,
    layouts: Arc<Layouts>,
    limits: Limits,
    show: impl Fn(&[String]) -> Outcome<()> + Send + Sync + 'static,
) {
    // They are read on the stack of the call.
    let limits = Limits { nesting: limits.nesting.min(super::externs::NESTING), ..limits };
    _ = call.linked.set(Box::new(move |call, words| {
        let (mut values, mut next) = (Vec::new(), words);
        for &layout in &call.parameters {
            let count = count_words(&layouts[layout].leaves);
            // SAFETY: generated code passes the words of the live arguments.
            let datum = unsafe { Reader::read(&layouts, &limits, layout, std::slice::from_raw_parts(next, count)) };
            next = next.wrapping_add(count);
            let mut json = Vec::new();
            let is_whole = datum.is_ok_and(|datum| Typed::new(&layouts, layout, &datum).write_json(&mut json).is_ok());
            values.push(if is_whole {
                String::from_utf8_lossy(&json).into_owned()
            } else {
                "(too large to show)".into()
            });
        }
        // SAFETY: there is room for the one result, a bool.
        unsafe { words.write(1) };
        show(&values)
    }));
}
