//! Derivatives at ties and singular points.
//!
//! Following the path that the value took gives the derivative, unless a comparison ties or a zero meets an infinity.
//! A call goes through up to four builds, each made at first need:
//!
//! | [`Care`] | adds | gives up |
//! |---|---|---|
//! | `Fast` | a test of each comparison that a derivative follows (`watch`) | on any tie, or a NaN in a derivative |
//! | `Wary` | guarded products, and a run of the function beside a twin at a nearby point (`twin`) | if the sides of a tie part there |
//! | `Sided` | where they part, the derivative with ties settled to each of two sides (`sides`) | unless that shows a real kink or jump |
//! | `Exact` | for each derivative whose ties part, its limit from nearby points (`sites`, `limit`) | never |

mod corners;
mod jitter;
pub mod limit;
mod motion;
mod sides;
mod sites;
mod twin;
mod watch;

pub use sites::{Site, has_sides, take_care};
pub(super) use watch::watch;
pub use watch::{lower_watches, remove_watches};

use crate::ir::{Block, Builder, FuncId, Inst, Op, Program};
use cranelift_entity::EntitySet;
use std::mem::take;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Care {
    #[default]
    Fast,
    Wary,
    Sided,
    Exact,
    /// Takes the limit of every derivative, to learn for `check` whether it exists. Its root gives nothing.
    Thorough,
}

/// The functions that `roots` reach, and that may themselves reach an operation that passes the test.
fn reaching(program: &Program, roots: &[FuncId], test: impl Fn(&Op) -> bool) -> EntitySet<FuncId> {
    let mut found = EntitySet::new();
    for (group, _) in program.call_groups(roots) {
        let mut reaches = |inst: &Inst| test(&inst.op) || inst.op.callees().any(|callee| found.contains(callee));
        if group.iter().any(|&func| program.funcs[func].body.any(&mut reaches)) {
            found.extend(group);
        }
    }
    found
}

/// The functions that `roots` reach, and that may take a derivative.
pub fn differentiating(program: &Program, roots: &[FuncId]) -> EntitySet<FuncId> {
    reaching(program, roots, |op| matches!(op, Op::Derive(_)))
}

/// Hands each instruction of a function to `visit`, after those nested in it, to push it or what replaces it.
fn rewrite(program: &mut Program, id: FuncId, mut visit: impl FnMut(&mut Program, &mut Builder, Inst)) {
    fn block(b: &mut Builder, body: &mut Block, visit: &mut impl FnMut(&mut Builder, Inst)) {
        for mut inst in b.rewrite(body) {
            inst.blocks.iter_mut().for_each(|inner| block(b, inner, visit));
            b.span = inst.span;
            visit(b, inst);
        }
        *body = b.close(&body.results);
    }
    let mut func = take(&mut program.funcs[id]);
    let mut b = Builder::over(take(&mut func.values), Default::default()).trusted();
    block(&mut b, &mut func.body, &mut |b, inst| visit(program, b, inst));
    func.values = b.values;
    program.funcs[id] = func;
}
