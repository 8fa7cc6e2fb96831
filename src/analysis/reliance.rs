//! Which values are sure to keep a check alive.
//!
//! A check stays only while its result is used. A pass that computes an element in place of reading it hands the check
//! of the read to that computation, so no later folding may find that the element ignores its index.

use crate::ir::{Block, Inst, IntOp, Op, Value, Values};
use gradlift_runtime::math::{Binary, Indexed};
use rustc_hash::FxHashSet;

/// The values of a loop's body that use its index, whichever constants inlining may still bring.
pub fn users_of_index(body: &Block, values: &Values) -> FxHashSet<Value> {
    let mut users = FxHashSet::from_iter([body.params[0]]);
    add_users(body, values, &mut users);
    users
}

fn add_users(block: &Block, values: &Values, users: &mut FxHashSet<Value>) {
    for inst in &block.insts {
        inst.blocks.iter().for_each(|block| add_users(block, values, users));
        for (k, &result) in inst.results.iter().enumerate() {
            if is_user(inst, k, values, |value| users.contains(&value)) {
                users.insert(result);
            }
        }
    }
}

/// Whether result `k` goes on using one of the values that pass the test.
fn is_user(inst: &Inst, k: usize, values: &Values, uses: impl Fn(Value) -> bool) -> bool {
    let among = |operands: &[Value]| operands.iter().filter(|&&operand| uses(operand)).count();
    // A choice folds if its condition is known, or if its sides are equal.
    let chooses = |condition, a, b| {
        among(&[condition, a, b]) >= 2 || uses(condition) && a != b && values.is_constant(a) && values.is_constant(b)
    };
    match (&inst.op, &inst.args[..]) {
        (Op::If, &[condition]) => chooses(condition, inst.blocks[0].results[k], inst.blocks[1].results[k]),
        (Op::Select, &[condition, a, b]) => chooses(condition, a, b),
        (Op::For(_), args) => uses(args[0]) || uses(inst.blocks[0].results[k]),
        (Op::While, _) => uses(inst.blocks[0].results[k + 1]),
        (Op::Int(IntOp::Sub) | Op::Checked(IntOp::Sub), args) => among(args) == 1,
        // One constant, such as a factor or an exponent of 0, can settle these.
        (Op::Int(IntOp::Mul | IntOp::Rem) | Op::Checked(IntOp::Mul | IntOp::Rem) | Op::And | Op::Or, &[a, b]) => {
            among(&[a, b]) > 0 && [a, b].into_iter().all(|operand| uses(operand) || values.is_constant(operand))
        }
        (Op::Binary(Binary::Pow) | Op::Indexed(Indexed::PowInt), &[base, exponent]) => {
            uses(exponent) || uses(base) && values.is_constant(exponent)
        }
        // Any one part may be all that is read of these.
        (Op::Array | Op::Pack | Op::Push, args) => !args.is_empty() && among(args) == args.len(),
        (Op::Set, &[array, _, element]) => uses(array) && uses(element),
        (op, args) => op.callees().next().is_none() && among(args) > 0,
    }
}
