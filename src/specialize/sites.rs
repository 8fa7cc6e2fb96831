//! Which lengths and ints of an entry's parameters a build is made for.
//!
//! They are the lengths of what is differentiated and of all rows, and any other that counts the steps of an inner loop.
//! The length of a data series counts an outermost loop, or one that is only inside others over the same series.

use super::interpreter::{Domain, Facts, InstanceId, Instances, LEVELS, interpret};
use super::lengths::{Length, Lengths};
use crate::analysis::SHORT;
use crate::ir::{Base, Block, Op, Program, Ty};
use crate::lower::{Flat, Lowered};
use rustc_hash::FxHashSet;

/// What a build knows of the arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    /// Of `x`, if that is a vector.
    pub(super) x: Length,
    /// Of each leaf of the parameters.
    pub(super) leaves: Vec<Lengths>,
}

/// One for each leaf of the parameters.
#[derive(Default)]
pub struct Sites(Vec<Site>);

#[derive(Clone, Copy)]
struct Site {
    ty: Ty,
    is_in_x: bool,
    /// Whether the int, or the length of the outermost level, is in the key.
    is_keyed: bool,
}

impl Sites {
    pub fn new(lowered: &Lowered) -> Sites {
        let mut sites = Vec::new();
        for parameter in &lowered.parameters {
            let is_in_x = parameter.is_differentiated && lowered.input == Flat::Vector;
            let site = |&ty: &Ty| Site { ty, is_in_x, is_keyed: is_in_x && ty.is_array() };
            sites.extend(lowered.layouts[parameter.layout].leaves.iter().map(site));
        }
        let in_doubt = |site: &Site| !site.is_keyed && (site.ty == Ty::INT || site.ty.is_array());
        let mut bits = (0..u64::BITS).map(|bit| 1 << bit);
        let own: Vec<u64> =
            sites.iter().map(|site| in_doubt(site).then(|| bits.next()).flatten().unwrap_or(0)).collect();
        if own.iter().any(|&bit| bit != 0) {
            let args = own.iter().map(|&bit| [Sources(bit), Sources::ANY, Sources::ANY]).collect();
            let instances = interpret(&lowered.program, &[(lowered.entry, args)]);
            let ints = sites.iter().zip(&own).filter(|(site, _)| site.ty == Ty::INT).map(|(_, bit)| bit).sum();
            let mut nests =
                Nests { program: &lowered.program, instances: &instances, ints, seen: <_>::default(), inner: 0 };
            nests.call(instances.keys().next().expect("the entry has an instance"), None);
            sites.iter_mut().zip(own).for_each(|(site, bit)| site.is_keyed |= nests.inner & bit != 0);
        }
        Sites(sites)
    }

    /// Whether every call has the same key.
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|site| !site.is_keyed && site.ty.depth < 2)
    }

    /// The key of arguments whose leaves have these lengths, unless it says nothing.
    pub fn key(&self, x: usize, measured: impl Iterator<Item = Lengths>) -> Option<Key> {
        let leaves: Vec<_> = self.0.iter().zip(measured).map(|(site, lengths)| site.coarsen(lengths)).collect();
        let settles_its_reals = |(site, lengths): (&Site, &Lengths)| {
            let levels = lengths.iter().take_while(|length| length.exactly().is_some()).count();
            !site.is_in_x || levels >= site.ty.depth as usize && !matches!(site.ty.base, Base::Tag | Base::Box(_))
        };
        let x = if self.0.iter().zip(&leaves).all(settles_its_reals) { Length::Exactly(x as i64) } else { Length::Any };
        leaves.iter().flatten().any(|&length| length != Length::Any).then_some(Key { x, leaves })
    }
}

impl Site {
    fn coarsen(self, measured: Lengths) -> Lengths {
        let mut kept = [Length::Any; LEVELS];
        for level in (0..LEVELS).rev() {
            kept[level] = match measured[level] {
                Length::Exactly(length) if (1..=SHORT as i64).contains(&length) && (level > 0 || self.is_keyed) => {
                    Length::Exactly(length)
                }
                known if known.is_positive() && kept.get(level + 1).is_some_and(|&rows| rows != Length::Any) => {
                    Length::Positive
                }
                _ => Length::Any,
            };
        }
        kept
    }
}

/// The sites that an int is computed from, each as a bit.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Sources(u64);

impl Domain for Sources {
    const ANY: Sources = Sources(0);

    fn constant(_: i64) -> Sources {
        Sources::ANY
    }

    fn join(self, other: Sources) -> Sources {
        Sources(self.0 | other.0)
    }

    fn operate(op: &Op, args: &[Sources]) -> Sources {
        match op {
            Op::Bound | Op::Guard(_) => args[0],
            Op::Int(_) | Op::Checked(_) | Op::SameLength => args[0].join(args[1]),
            _ => Sources::ANY,
        }
    }

    fn index(self) -> Sources {
        self
    }

    fn may_be(self, _: bool) -> bool {
        true
    }

    fn coarse(self) -> Sources {
        self
    }
}

/// Finds the sites that count inner loops. Inside a loop, `around` has the sites that count all the loops there are.
struct Nests<'a> {
    program: &'a Program,
    instances: &'a Instances<Sources>,
    ints: u64,
    seen: FxHashSet<(InstanceId, Option<u64>)>,
    inner: u64,
}

impl Nests<'_> {
    fn call(&mut self, id: InstanceId, around: Option<u64>) {
        let instance = &self.instances[id];
        let around = if instance.recurs { Some(0) } else { around };
        if self.seen.insert((id, around)) {
            self.block(id, &self.program.funcs[instance.func].body, around);
        }
    }

    fn block(&mut self, id: InstanceId, block: &Block, around: Option<u64>) {
        let instance = &self.instances[id];
        for inst in &block.insts {
            let mut inside = around;
            if inst.op.is_loop() {
                let [Sources(counts), ..]: Facts<_> =
                    inst.as_index().map(|index| instance.facts(index)).unwrap_or_default();
                self.inner |= around.map_or(0, |around| counts & (self.ints | !around));
                inside = Some(around.unwrap_or(u64::MAX) & counts);
            }
            inst.blocks.iter().for_each(|block| self.block(id, block, inside));
            instance.callees(inst).iter().for_each(|&callee| self.call(callee, around));
        }
    }
}
