//! Changes a function in place.

use crate::ir::{Block, Builder, Certificate, Compare, Func, Inst, List, Loop, Op, Renaming, Ty, Value};
use crate::source::Span;
use cranelift_entity::{SecondaryMap, packed_option::PackedOption};
use rustc_hash::FxHashMap;
use std::mem::take;

/// Values that stand for others.
#[derive(Default)]
pub struct Replacements(SecondaryMap<Value, PackedOption<Value>>);

impl Replacements {
    pub fn get(&self, mut value: Value) -> Value {
        while let Some(next) = self.0[value].expand() {
            value = next;
        }
        value
    }

    /// What replaces a value directly, which may be replaced in turn.
    pub fn next(&self, value: Value) -> Option<Value> {
        self.0[value].expand()
    }

    pub fn set(&mut self, old: Value, new: Value) {
        self.0[old] = new.into();
    }

    /// Like [`Self::set`], for a new value that may be the old one or be replaced itself.
    pub fn alias(&mut self, old: Value, new: Value) {
        let new = self.get(new);
        if new != old {
            self.set(old, new);
        }
    }

    pub fn alias_all(&mut self, old: &[Value], new: &[Value]) {
        old.iter().zip(new).for_each(|(&old, &new)| self.alias(old, new));
    }

    pub fn remove(&mut self, old: Value) {
        if self.0[old].is_some() {
            self.0[old] = None.into();
        }
    }
}

/// A builder over a function that is being rewritten.
pub struct Editor {
    pub b: Builder,
    /// The loops around the instruction at hand.
    pub loops: usize,
    /// The [`depth`](super::outline::depth) of the instruction at hand.
    pub depth: usize,
    replaced: Replacements,
    /// Whether a value was replaced after some of its uses were passed.
    late: bool,
}

/// Hands each instruction to `visit`, after those nested in it. It pushes the instruction or what replaces it.
pub fn rewrite(func: &mut Func, mut visit: impl FnMut(&mut Editor, Inst)) {
    let b = Builder::over(take(&mut func.values), Span::default());
    let mut editor = Editor { b, loops: 0, depth: 0, replaced: Replacements::default(), late: false };
    editor.block(&mut func.body, &mut visit);
    if editor.late {
        func.body.replace_uses(&mut |value| editor.replaced.get(value));
    }
    func.values = editor.b.values;
}

/// The counted loops of a function that pass the test.
pub fn counted_loops(func: &Func, test: impl Fn(&Inst, Loop) -> bool) -> Vec<&Inst> {
    let mut loops = Vec::new();
    func.body.visit(&mut |inst| loops.extend(inst.as_counted().filter(|&shape| test(inst, shape)).map(|_| inst)));
    loops
}

/// Hands `write` each counted loop that has a plan under its index. Tells whether there are any.
pub fn rewrite_loops<P>(func: &mut Func, plans: FxHashMap<Value, P>, write: impl Fn(&mut Editor, Inst, &P)) -> bool {
    if !plans.is_empty() {
        rewrite(func, |editor, inst| match inst.as_index().and_then(|index| plans.get(&index)) {
            Some(plan) => write(editor, inst, plan),
            None => editor.b.push(inst),
        });
    }
    !plans.is_empty()
}

impl Editor {
    /// Gives the weakest certificate of an access in the block. What replaces a loop or a branch inherits that of its blocks.
    fn block(&mut self, block: &mut Block, visit: &mut impl FnMut(&mut Editor, Inst)) -> Certificate {
        let mut weakest = Certificate::Checks;
        self.b.reopen(Block { insts: Vec::with_capacity(block.insts.len()), ..Block::default() });
        for mut inst in take(&mut block.insts) {
            inst.args.iter_mut().for_each(|arg| *arg = self.replaced.get(*arg));
            let around = (self.loops, self.depth);
            self.loops += usize::from(inst.op.is_loop());
            self.depth += super::outline::levels(&inst);
            let inside = inst.blocks.iter_mut().map(|block| self.block(block, visit)).max().unwrap_or(inst.certificate);
            (self.loops, self.depth) = around;
            self.b.inherit(&inst);
            (self.b.certificate, weakest) = (inside, weakest.max(inside));
            visit(self, inst);
        }
        block.results.iter_mut().for_each(|result| *result = self.replaced.get(*result));
        block.insts = self.b.close(&[]).insts;
        weakest
    }

    /// Replaces a value whose uses are all still to come.
    pub fn replace(&mut self, old: Value, new: Value) {
        self.replaced.alias(old, new);
    }

    pub fn replace_all(&mut self, old: &[Value], new: &[Value]) {
        self.replaced.alias_all(old, new);
    }

    /// Replaces a value wherever it is used.
    pub fn replace_everywhere(&mut self, old: Value, new: Value) {
        self.replaced.alias(old, new);
        self.late = true;
    }

    /// Runs `write`, and puts what it writes at the start of a block.
    pub fn prepend<T>(&mut self, block: &mut Block, write: impl FnOnce(&mut Editor) -> T) -> T {
        self.b.open();
        let written = write(self);
        block.insts.splice(0..0, self.b.close(&[]).insts);
        written
    }

    /// Runs `write`, and puts what it writes at the end of a block.
    pub fn append<T>(&mut self, block: &mut Block, write: impl FnOnce(&mut Editor) -> T) -> T {
        self.b.reopen(take(block));
        let written = write(self);
        let results = self.b.current().results.clone();
        *block = self.b.close(&results);
        written
    }

    /// Writes a counted loop after `prepare`, which may change it and runs only if the loop has iterations.
    pub fn before_iterations(&mut self, mut inst: Inst, prepare: impl FnOnce(&mut Editor, &mut Inst)) {
        let Some(runs) = self.has_iterations(&inst) else {
            prepare(self, &mut inst);
            return self.b.push(inst);
        };
        let results = inst.renew_results(&mut self.b.values);
        let mut skipped = List::from(inst.initials());
        skipped.extend(results[inst.initials().len()..].iter().map(|&result| self.b.blank(self.b.ty(result))));
        let (yields, place) = (inst.results.clone(), (inst.span, inst.rounding));
        self.b.open();
        prepare(self, &mut inst);
        self.b.push(inst);
        let ran = self.b.close(&yields);
        (self.b.span, self.b.rounding) = place;
        self.define_by_branch(results, runs, [ran, Block { results: skipped, ..Block::default() }]);
    }

    /// Loop versioning: writes a copy of one instruction for when the condition holds, and of another, which has the
    /// same results, for when it does not. Gives the values of the first copy.
    pub fn version(&mut self, condition: Value, if_true: &Inst, if_false: &Inst) -> Renaming {
        let [(first, copies), (second, _)] = [if_true, if_false].map(|inst| {
            let mut copies = Renaming::default();
            self.b.open();
            self.b.copy(None, &mut copies, inst);
            (self.b.close(&inst.results.iter().map(|result| copies[result]).collect::<List>()), copies)
        });
        self.define_by_branch(if_true.results.clone(), condition, [first, second]);
        copies
    }

    /// Writes a branch for results that already have uses.
    pub fn define_by_branch(&mut self, results: List, condition: Value, sides: [Block; 2]) {
        self.b.push(Inst { blocks: sides.into(), ..self.b.unwritten(Op::If, &[condition], results) });
    }

    /// Writes the body of a function in place of a call to it.
    pub fn inline_call(&mut self, call: &Inst, callee: &Func) {
        let results = self.b.inline(Some(&callee.values), &mut Renaming::default(), &callee.body, &call.args);
        self.replaced.alias_all(&call.results, &results);
    }

    /// Writes the body of a loop that builds an array in place of the read at hand, and gives the element.
    pub fn inline_element(&mut self, body: &Block, index: Value) -> Value {
        self.b.open();
        let element = self.b.inline(None, &mut Renaming::default(), body, &[index])[0];
        let mut copy = self.b.close(&[]);
        if self.b.certificate == Certificate::Trusted {
            copy.trust();
        }
        self.b.current().insts.append(&mut copy.insts);
        element
    }

    /// Tests whether a loop runs at all, unless it is sure to.
    pub fn has_iterations(&mut self, inst: &Inst) -> Option<Value> {
        if inst.op == Op::While || self.b.values.as_int(inst.count()).is_some_and(|count| count > 0) {
            return None;
        }
        let zero = self.b.int(0);
        Some(self.b.compare(Compare::Lt, zero, inst.count()))
    }
}

/// Appends the scalars of an array that has this shape.
pub fn spread(b: &mut Builder, value: Value, shape: &[usize], scalars: &mut List) {
    let Some((&length, rows)) = shape.split_first() else { return scalars.push(value) };
    for index in 0..length {
        let index = b.int(index as i64);
        let element = b.op(Op::Index, &[value, index]);
        spread(b, element, rows, scalars);
    }
}

/// An array that is known to have this length, as a literal of its elements.
pub fn as_literal(b: &mut Builder, array: Value, length: usize) -> Value {
    let mut elements = List::new();
    spread(b, array, &[length], &mut elements);
    b.typed(Op::Array, &elements, b.ty(array))
}

/// Makes an array of this type and shape from new values, which it appends to `scalars` for the caller to define.
pub fn gather(b: &mut Builder, ty: Ty, shape: &[usize], scalars: &mut List) -> Value {
    let Some((&length, rows)) = shape.split_first() else {
        scalars.push(b.values.fresh(ty));
        return scalars[scalars.len() - 1];
    };
    let elements: List = (0..length).map(|_| gather(b, ty.element(), rows, scalars)).collect();
    b.typed(Op::Array, &elements, ty)
}
