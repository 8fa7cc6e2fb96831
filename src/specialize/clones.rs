//! Writes a copy of each instance, with what is known of its ints in their place.
//!
//! The checks of an access stay, but hold its index to a constant. That the array has this length is trusted.

use super::interpreter::{Domain, Instance, InstanceId, Instances, LEVELS, interpret};
use super::lengths::{Length, Lengths};
use super::sites::Key;
use crate::analysis::MAX_SCALARS;
use crate::ir::{
    Block, Builder, Certificate, Compare, Derivative, Fault, Func, FuncId, Inst, LANES, List, Op, Program, Renaming,
    Rule, Ty, Value,
};
use crate::lower::Flat;
use crate::opt::{gather, spread};
use cranelift_entity::EntityRef;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// Gives what takes the place of the roots, and of the entry that the first calls, for arguments with this key. The roots
/// take `x` first, if it is flat.
pub fn specialize(
    program: &mut Program,
    roots: &[FuncId],
    entry: FuncId,
    x: Option<Flat>,
    key: &Key,
) -> (Vec<FuncId>, FuncId) {
    let x = match x {
        Some(Flat::Vector) => vec![[key.x.coarse(), Length::Any, Length::Any]],
        Some(Flat::Scalars(count)) => vec![[Length::Any; LEVELS]; count],
        None => Vec::new(),
    };
    // A direction may follow, which is like `x`.
    let args = [&x[..], &key.leaves, &x].concat();
    let roots: Vec<_> =
        roots.iter().map(|&root| (root, args[..program.funcs[root].body.params.len()].into())).collect();
    program.keeps_lanes = key.leaves.iter().flatten().any(|length| length.exactly() >= Some(LANES as i64));
    let instances = interpret(program, &roots);

    let mut cloner = Cloner { program, instances: &instances, ids: FxHashMap::default(), queue: Vec::new() };
    let roots = instances.keys().take(roots.len()).map(|root| cloner.id(root, Results::Whole)).collect();
    let first = instances.values().next().expect("there is a root");
    let mut called = Vec::new();
    program.funcs[first.func].body.visit(&mut |inst| called.extend(first.callees(inst)));
    let own = called.into_iter().find(|&id: &InstanceId| instances[id].func == entry && !instances[id].recurs);
    let (entry, mut clones) = (own.map_or(entry, |own| cloner.id(own, Results::Whole)), Vec::new());
    while let Some(&(id, results)) = cloner.queue.get(clones.len()) {
        clones.push(cloner.function(&instances[id], results));
    }
    clones.into_iter().for_each(|clone| _ = program.funcs.push(clone));
    (roots, entry)
}

/// How a copy gives its results.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Results {
    Whole,
    /// With short arrays as their scalars, which the optimiser cannot arrange through recursion.
    Spread,
}

struct Cloner<'a> {
    program: &'a Program,
    instances: &'a Instances<Length>,
    ids: FxHashMap<(InstanceId, Results), FuncId>,
    /// In the order of their ids, which follow those of the program.
    queue: Vec<(InstanceId, Results)>,
}

/// A copy that is being written.
struct Copy<'a> {
    b: Builder,
    instance: &'a Instance<Length>,
    renaming: Renaming,
    /// The arrays that are to be returned as scalars.
    returned: FxHashSet<Value>,
}

impl Cloner<'_> {
    fn id(&mut self, instance: InstanceId, results: Results) -> FuncId {
        *self.ids.entry((instance, results)).or_insert_with(|| {
            self.queue.push((instance, results));
            FuncId::new(self.program.funcs.len() + self.queue.len() - 1)
        })
    }

    fn function(&mut self, instance: &Instance<Length>, results: Results) -> Func {
        let source = &self.program.funcs[instance.func];
        let b = Builder::over(source.values.clone(), Default::default());
        let mut copy = Copy { b, instance, renaming: Renaming::default(), returned: FxHashSet::default() };
        if results == Results::Spread {
            copy.note_returned(&source.body, &source.body.results);
        }
        let body = self.block(&mut copy, &source.body, |copy, given| match results {
            Results::Whole => {}
            Results::Spread => {
                copy.b.certificate = Certificate::Trusted;
                for (result, &lengths) in std::mem::take(given).into_iter().zip(instance.results()) {
                    let shape = short(copy.b.ty(result), lengths);
                    spread(&mut copy.b, result, &shape, given);
                }
            }
        });
        Func { name: source.name.clone(), values: copy.b.values, body, sealed: false, linear: source.linear.clone() }
    }

    fn block(&mut self, copy: &mut Copy, block: &Block, finish: impl FnOnce(&mut Copy, &mut List)) -> Block {
        copy.b.reopen(Block { params: block.params.clone(), ..Block::default() });
        copy.substitute(&block.params);
        for inst in &block.insts {
            self.inst(copy, inst);
            copy.substitute(&inst.results);
        }
        let mut results = copy.renamed(&block.results);
        finish(copy, &mut results);
        copy.b.close(&results)
    }

    fn inst(&mut self, copy: &mut Copy, inst: &Inst) {
        let write_out_returned = |copy: &mut Copy, given: &mut List| {
            for (given, result) in given.iter_mut().zip(&inst.results) {
                if inst.op == Op::If && copy.returned.contains(result) {
                    *given = copy.written_out(*given, *result);
                }
            }
        };
        let blocks = inst.blocks.iter().map(|block| self.block(copy, block, write_out_returned)).collect();
        let (args, results) = (copy.renamed(&inst.args), inst.results.clone());
        let mut new = Inst { op: inst.op.clone(), args, blocks, results, ..*inst };
        copy.b.inherit(inst);
        let is_known = |array| !matches!(copy.length(array), Length::Any | Length::Never);
        if inst.extents(&copy.b.values).iter().filter_map(|extent| extent.array).any(is_known) {
            new.certificate = Certificate::Trusted;
        }
        match (&inst.op, &new.args[..], copy.instance.callees(inst)) {
            (Op::SameLength, &[a, b], _) if a != b && copy.length(inst.result()).exactly().is_some() => {
                let same = copy.b.compare(Compare::Eq, a, b);
                copy.b.effect(Op::Assert(Fault::Lengths), &[same, a, b]);
            }
            // A loop that may be unrolled needs no carries.
            (Op::For(_), &[count, ..], _) if copy.b.values.as_int(count).is_some_and(|count| count < LANES as i64) => {}
            (Op::For(_) | Op::While, ..) => {
                for (initial, carry) in new.initials_mut().iter_mut().zip(inst.carries()) {
                    *initial = copy.written_out(*initial, carry.param);
                }
            }
            (Op::Call(_), _, &[callee]) if self.instances[callee].recurs => return self.call_spread(copy, new, callee),
            (op, _, callees) => {
                let callees: Vec<_> = callees.iter().map(|&callee| self.id(callee, Results::Whole)).collect();
                new.op = with_callees(op, &callees);
            }
        }
        copy.b.push(new);
    }

    fn call_spread(&mut self, copy: &mut Copy, mut call: Inst, callee: InstanceId) {
        call.op = Op::Call(self.id(callee, Results::Spread));
        copy.b.open();
        for (result, &lengths) in std::mem::take(&mut call.results).into_iter().zip(self.instances[callee].results()) {
            let ty = copy.b.ty(result);
            let gathered = gather(&mut copy.b, ty, &short(ty, lengths), &mut call.results);
            copy.renaming.insert(result, gathered);
        }
        let after = copy.b.close(&[]).insts;
        copy.b.current().insts.extend([call].into_iter().chain(after));
    }
}

/// The lengths of an array whose loops are all too short for lanes, or none.
fn short(ty: Ty, lengths: Lengths) -> Vec<usize> {
    let is_short = |length: &usize| (1..LANES).contains(length);
    let level = |level: usize| lengths.get(level)?.exactly()?.try_into().ok().filter(is_short);
    let shape: Option<Vec<_>> = (0..ty.depth as usize).map(level).collect();
    shape.filter(|shape| shape.iter().product::<usize>() <= MAX_SCALARS).unwrap_or_default()
}

impl Copy<'_> {
    fn length(&self, value: Value) -> Length {
        self.instance.facts(value)[0]
    }

    fn renamed(&mut self, values: &[Value]) -> List {
        values.iter().map(|&value| self.b.renamed(None, &self.renaming, value)).collect()
    }

    /// Has constants stand for the ints that are known. Bools are left, since the verifier proves accesses from them.
    fn substitute(&mut self, values: &[Value]) {
        for &value in values {
            if let (Ty::INT, Length::Exactly(int)) = (self.b.ty(value), self.length(value)) {
                self.renaming.insert(value, self.b.int(int));
            }
        }
    }

    /// A short array as a literal of its elements, which shows the optimiser that it has the shape of `like`.
    fn written_out(&mut self, array: Value, like: Value) -> Value {
        fn literal(b: &mut Builder, array: Value, shape: &[usize]) -> Value {
            let Some((&length, rows)) = shape.split_first() else { return array };
            let mut elements = List::new();
            spread(b, array, &[length], &mut elements);
            elements.iter_mut().for_each(|element| *element = literal(b, *element, rows));
            b.typed(Op::Array, &elements, b.ty(array))
        }
        let shape = short(self.b.ty(array), self.instance.facts(like));
        self.b.certified(Certificate::Trusted, |b| literal(b, array, &shape))
    }

    fn note_returned(&mut self, block: &Block, results: &[Value]) {
        self.returned.extend(results);
        for inst in block.insts.iter().filter(|inst| inst.op == Op::If) {
            for side in &inst.blocks {
                let pairs = side.results.iter().zip(&inst.results);
                let given: List =
                    pairs.filter(|(_, result)| results.contains(result)).map(|(&given, _)| given).collect();
                self.note_returned(side, &given);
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
