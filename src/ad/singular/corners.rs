//! The one table of the points where an operation on reals is not smooth.

use crate::ir::{Builder, Op, Value};
use gradlift_runtime::math::{Binary, Indexed, Unary};

#[derive(Clone, Copy, PartialEq)]
pub enum Corner {
    /// The result is continuous, and its slope there is the mean of those in any two opposite directions. So a first
    /// derivative is right if it exists, unless the result goes on to another corner.
    Kink,
    /// The result jumps, or steers the program.
    Jump,
    /// The result or its slope is not finite, which the fast build sees as a NaN if it meets a zero.
    Pole,
}

/// Of an operation whose first argument is a real.
pub fn corner(op: &Op) -> Option<Corner> {
    use Unary::*;
    Some(match op {
        Op::Abs | Op::Min | Op::Max | Op::Binary(Binary::Hypot) => Corner::Kink,
        Op::Compare(_) | Op::Floor | Op::Ceil | Op::ToInt | Op::Unary(Round) => Corner::Jump,
        Op::Div | Op::Over | Op::Sqrt | Op::Binary(Binary::Pow | Binary::Atan2) => Corner::Pole,
        Op::Unary(Cbrt | Log | Log2 | Log10 | Log1p | Asin | Acos | Acosh | Atanh | Lgamma) => Corner::Pole,
        Op::Indexed(Indexed::PowInt | Indexed::Polygamma) => Corner::Pole,
        _ => return None,
    })
}

pub fn is_kink(op: &Op) -> bool {
    corner(op) == Some(Corner::Kink)
}

/// Two reals that are equal if `args` are on the corner that is nearest to the first argument `near`.
pub fn sides(b: &mut Builder, op: &Op, args: &[Value], near: Value) -> [Value; 2] {
    let (x, zero) = (args[0], b.real(0.0));
    match op {
        Op::Compare(_) | Op::Min | Op::Max => [x, args[1]],
        Op::Div | Op::Over => [args[1], zero],
        Op::Floor | Op::Ceil | Op::ToInt => [x, b.op(Op::Floor, &[near])],
        Op::Unary(Unary::Round) => {
            let half = [b.op(Op::Floor, &[near]), b.real(0.5)];
            [x, b.op(Op::Add, &half)]
        }
        Op::Binary(Binary::Hypot | Binary::Atan2) => {
            let sizes = [x, args[1]].map(|side| b.op(Op::Abs, &[side]));
            [b.op(Op::Add, &sizes), zero]
        }
        Op::Unary(Unary::Log1p) => [x, b.real(-1.0)],
        Op::Unary(Unary::Asin | Unary::Acos | Unary::Acosh | Unary::Atanh) => [b.op(Op::Abs, &[x]), b.real(1.0)],
        Op::Unary(Unary::Lgamma) | Op::Indexed(Indexed::Polygamma) => {
            let whole = b.op(Op::Floor, &[near]);
            [x, b.op(Op::Min, &[whole, zero])]
        }
        _ => [x, zero],
    }
}
