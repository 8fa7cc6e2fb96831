//! Array merging: lays the columns that one loop writes and another reads side by side, as the residuals of a recurrence
//! are. Each step then touches one record, through one pointer.
//!
//! ```text
//!    a = alloc n; b = alloc n; for n |i| { store a, i, x; store b, i, y }
//! => r = alloc 2 * n; for n |i| { store r, 2 * i, x; store r, 2 * i + 1, y }
//! ```
//!
//! Nothing but reads and writes of single reals may use the columns, so no vector code does.

use crate::ir::{Block, Builder, Certificate, IntOp, Op, Ty, Value};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Fewer columns than this have a register and a stream of the prefetcher each.
const FEWEST: usize = 4;

/// What the columns of a record have in common: their length, and the index of the innermost loop around each access.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Pattern {
    length: Value,
    block: *const Block,
    loops: Vec<Option<Value>>,
}

#[derive(Clone, Copy)]
struct Field {
    /// The first column, which becomes the whole array.
    records: Value,
    offset: usize,
    width: usize,
}

pub fn merge_columns(b: &mut Builder, body: &mut Block) {
    let mut columns = Columns::default();
    columns.block(b, body, None);
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for column in columns.order {
        groups.entry(columns.patterns.remove(&column)).or_default().push(column);
    }
    let mut fields = FxHashMap::default();
    for (_, group) in groups.into_iter().filter(|(pattern, group)| pattern.is_some() && group.len() >= FEWEST) {
        let field = |(offset, &column)| (column, Field { records: group[0], offset, width: group.len() });
        fields.extend(group.iter().enumerate().map(field));
    }
    if !fields.is_empty() {
        merge(b, body, &fields);
    }
}

#[derive(Default)]
struct Columns {
    order: Vec<Value>,
    patterns: FxHashMap<Value, Pattern>,
}

impl Columns {
    fn block(&mut self, b: &Builder, block: &Block, around: Option<Value>) {
        for inst in &block.insts {
            let is_scalar = |&value: &Value| b.ty(value) == Ty::REAL;
            match (&inst.op, &inst.args[..]) {
                (Op::Alloc, &[length]) if b.ty(inst.result()) == Ty::REAL_ARRAY => {
                    self.order.push(inst.result());
                    self.patterns.insert(inst.result(), Pattern { length, block, loops: Vec::new() });
                }
                (Op::Index | Op::Store, [column, _, item @ ..]) if item.iter().chain(&inst.results).all(is_scalar) => {
                    let loops = self.patterns.get_mut(column).map(|pattern| &mut pattern.loops);
                    loops
                        .into_iter()
                        .filter(|loops| loops.last() != Some(&around))
                        .for_each(|loops| loops.push(around));
                }
                (_, args) => args.iter().for_each(|arg| _ = self.patterns.remove(arg)),
            }
            inst.blocks.iter().for_each(|inner| self.block(b, inner, inst.as_index().or(around)));
        }
        block.results.iter().for_each(|result| _ = self.patterns.remove(result));
    }
}

fn merge(b: &mut Builder, block: &mut Block, fields: &FxHashMap<Value, Field>) {
    for mut inst in b.rewrite(block) {
        inst.blocks.iter_mut().for_each(|inner| merge(b, inner, fields));
        b.span = inst.span;
        let column = if inst.op == Op::Alloc { inst.results.first() } else { inst.args.first() };
        if let Some(&Field { records, offset, width }) = column.and_then(|column| fields.get(column)) {
            let width = b.int(width as i64);
            if inst.op != Op::Alloc {
                let start = b.int_op(IntOp::Mul, inst.position(), width);
                inst.set_position(b.offset(start, offset as i64));
                inst.set_subject(records);
                inst.certificate = Certificate::Trusted;
            } else if offset == 0 {
                inst.set_subject(b.op(Op::Checked(IntOp::Mul), &[inst.subject(), width]));
            } else {
                continue;
            }
        }
        b.push(inst);
    }
    *block = b.close(&block.results);
}
