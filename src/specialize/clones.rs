//! Writes a copy of each instance, with what is known of its ints in their place.
//!
//! The checks of an access stay, but hold its index to a constant. That the array has this length is trusted.

use super::interpreter::{Domain, Instance, InstanceId, LEVELS, interpret};
use super::lengths::Length;
use super::sites::Key;
use crate::ir::{
    Block, Builder, Certificate, Compare, Derivative, Fault, Func, FuncId, Inst, List, Op, Program, Renaming, Rule, Ty,
    Value,
};
use crate::lower::Flat;
use cranelift_entity::{EntityRef, SecondaryMap};
use std::sync::Arc;

/// Gives the roots that take the place of these for arguments with this key. They take `x` first, if it is flat.
pub fn specialize(program: &mut Program, roots: &[FuncId], x: Option<Flat>, key: &Key) -> Vec<FuncId> {
    let x = match x {
        Some(Flat::Vector) => vec![[key.x.coarse(), Length::Any, Length::Any]],
        Some(Flat::Scalars(count)) => vec![[Length::Any; LEVELS]; count],
        None => Vec::new(),
    };
    // A direction may follow, which is like `x`.
    let args = [&x[..], &key.leaves, &x].concat();
    let roots: Vec<_> =
        roots.iter().map(|&root| (root, args[..program.funcs[root].body.params.len()].into())).collect();
    let instances = interpret(program, &roots);

    let mut cloner = Cloner { program, ids: SecondaryMap::new(), queue: Vec::new() };
    let roots = instances.keys().take(roots.len()).map(|root| cloner.id(root)).collect();
    let mut clones = Vec::new();
    while let Some(&id) = cloner.queue.get(clones.len()) {
        clones.push(cloner.function(&instances[id]));
    }
    clones.into_iter().for_each(|clone| _ = program.funcs.push(clone));
    roots
}

struct Cloner<'a> {
    program: &'a Program,
    ids: SecondaryMap<InstanceId, Option<FuncId>>,
    /// In the order of their ids, which follow those of the program.
    queue: Vec<InstanceId>,
}

/// A copy that is being written.
struct Clone<'a> {
    b: Builder,
    source: &'a Func,
    instance: &'a Instance<Length>,
    renaming: Renaming,
}

impl Cloner<'_> {
    fn id(&mut self, instance: InstanceId) -> FuncId {
        *self.ids[instance].get_or_insert_with(|| {
            self.queue.push(instance);
            FuncId::new(self.program.funcs.len() + self.queue.len() - 1)
        })
    }

    fn function(&mut self, instance: &Instance<Length>) -> Func {
        let source = &self.program.funcs[instance.func];
        let b = Builder::over(source.values.clone(), Default::default());
        let mut clone = Clone { b, source, instance, renaming: Renaming::default() };
        let body = self.block(&mut clone, &source.body);
        Func { name: source.name.clone(), values: clone.b.values, body, sealed: false, linear: source.linear.clone() }
    }

    fn block(&mut self, clone: &mut Clone, block: &Block) -> Block {
        clone.b.reopen(Block { params: block.params.clone(), ..Block::default() });
        clone.substitute(&block.params);
        for inst in &block.insts {
            self.inst(clone, inst);
            clone.substitute(&inst.results);
        }
        let results = clone.renamed(&block.results);
        clone.b.close(&results)
    }

    fn inst(&mut self, clone: &mut Clone, inst: &Inst) {
        let blocks = inst.blocks.iter().map(|block| self.block(clone, block)).collect();
        let callees: Vec<_> = clone.instance.callees(inst).iter().map(|&callee| self.id(callee)).collect();
        let (op, args) = (with_callees(&inst.op, &callees), clone.renamed(&inst.args));
        let mut copy = Inst { op, args, blocks, results: inst.results.clone(), ..*inst };
        clone.b.inherit(inst);
        let is_known = |array| !matches!(clone.length(array), Length::Any | Length::Never);
        if inst.extents(&clone.source.values).iter().filter_map(|extent| extent.array).any(is_known) {
            copy.certificate = Certificate::Trusted;
        }
        match (&inst.op, &copy.args[..]) {
            (Op::SameLength, &[a, b]) if a != b && clone.length(inst.result()).exactly().is_some() => {
                let same = clone.b.compare(Compare::Eq, a, b);
                clone.b.effect(Op::Assert(Fault::Lengths), &[same, a, b]);
            }
            _ => {}
        }
        clone.b.push(copy);
    }
}

impl Clone<'_> {
    fn length(&self, value: Value) -> Length {
        self.instance.facts(value)[0]
    }

    fn renamed(&mut self, values: &[Value]) -> List {
        values.iter().map(|&value| self.b.renamed(None, &self.renaming, value)).collect()
    }

    /// Has constants stand for the ints and bools that are known.
    fn substitute(&mut self, values: &[Value]) {
        for &value in values {
            if let (ty @ (Ty::INT | Ty::BOOL), Length::Exactly(int)) = (self.b.ty(value), self.length(value)) {
                self.renaming.insert(value, self.b.values.constant(ty, int.cast_unsigned()));
            }
        }
    }
}

/// Code that cannot run keeps the functions that it has.
fn with_callees(op: &Op, callees: &[FuncId]) -> Op {
    match (op, callees) {
        (Op::Call(_), &[func]) => Op::Call(func),
        (Op::Checkpoint(_), &[func]) => Op::Checkpoint(func),
        (Op::Derive(derivative), &[func]) => Op::Derive(Arc::new(Derivative { func, ..Derivative::clone(derivative) })),
        (Op::Ruled(rule), &[func, tangent, ref rest @ ..]) => {
            let mut rest = rest.iter().copied();
            let [pullback, jet] = [rule.pullback, rule.jet].map(|own| own.and_then(|_| rest.next()));
            Op::Ruled(Arc::new(Rule { func, tangent, pullback, jet }))
        }
        _ => op.clone(),
    }
}
