//! The things that went wrong in one run, and the taints that name sets of them.

use super::Probe;
use std::collections::HashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// The sides of a comparison were equal, but move apart.
    Tie,
    Kink,
    /// A zero met an infinite slope.
    Indeterminate,
    /// Finite operands gave a finite result, whose derivative is not.
    Slope,
    /// An operand that moves gave an infinity, as in `log(0)`.
    Pole,
    /// Any other NaN or infinity was made.
    NotFinite,
    /// A NaN or infinity that no operation made was used.
    Given,
}

impl Cause {
    pub fn is_not_finite(self) -> bool {
        matches!(self, Cause::Slope | Cause::Pole | Cause::NotFinite | Cause::Given)
    }
}

/// Every time that one cause struck at one place.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub cause: Cause,
    /// The index of the probe that saw it first. One that is no echo takes the place of one that is.
    pub probe: usize,
    pub operands: [f64; 2],
    pub result: f64,
    pub count: u64,
    /// Whether only echoes saw it.
    pub echo: bool,
    /// Whether it reached a result, or changed the course of the program.
    pub matters: bool,
}

/// A set of events.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Taint(u32);

impl Taint {
    /// A quiet NaN that no arithmetic makes. Its sign is free, since derivative code may negate it.
    const MARK: u64 = 0x7ffd_1ff7 << 32;
    const MASK: u64 = 0x7fff_ffff << 32;

    pub fn companion(self) -> f64 {
        f64::from_bits(Taint::MARK | u64::from(self.0))
    }
}

#[derive(Default)]
pub struct Events {
    pub all: Vec<Event>,
    by_place: HashMap<(u32, Cause), (usize, Taint)>,
    /// The ascending events of each taint.
    sets: Vec<Vec<usize>>,
    by_members: HashMap<Vec<usize>, Taint>,
}

impl Events {
    /// Past these bounds, events are reported without waiting to see whether they reach a result.
    const MOST_MEMBERS: usize = 64;
    const MOST_SETS: usize = 1 << 17;

    pub fn note(&mut self, cause: Cause, (index, probe): (usize, Probe), operands: [f64; 2], result: f64) -> Taint {
        let first = Event { cause, probe: index, operands, result, count: 0, echo: probe.echo, matters: false };
        let (event, taint) = *self.by_place.entry((probe.place, cause)).or_insert_with(|| {
            self.sets.push(vec![self.all.len()]);
            self.all.push(first);
            (self.all.len() - 1, Taint(self.sets.len() as u32 - 1))
        });
        let event = &mut self.all[event];
        if event.echo && !probe.echo {
            *event = Event { matters: event.matters, ..first };
        }
        event.count += u64::from(event.echo == probe.echo);
        taint
    }

    pub fn taint(&self, companion: f64) -> Option<Taint> {
        let (bits, taint) = (companion.to_bits(), Taint(companion.to_bits() as u32));
        (bits & Taint::MASK == Taint::MARK && (taint.0 as usize) < self.sets.len()).then_some(taint)
    }

    pub fn members(&self, taint: Taint) -> Vec<Event> {
        self.sets[taint.0 as usize].iter().map(|&event| self.all[event]).collect()
    }

    pub fn union(&mut self, first: Option<Taint>, second: Taint) -> Taint {
        let Some(first) = first.filter(|&first| first != second) else { return second };
        let mut members = [first, second].map(|taint| &self.sets[taint.0 as usize][..]).concat();
        members.sort_unstable();
        members.dedup();
        if let Some(&known) = self.by_members.get(&members) {
            return known;
        }
        if members.len() > Events::MOST_MEMBERS || self.by_members.len() == Events::MOST_SETS {
            self.report(first, |_| true);
            return second;
        }
        self.sets.push(members.clone());
        *self.by_members.entry(members).or_insert(Taint(self.sets.len() as u32 - 1))
    }

    pub fn report(&mut self, taint: Taint, wanted: impl Fn(Cause) -> bool) {
        for &event in &self.sets[taint.0 as usize] {
            self.all[event].matters |= wanted(self.all[event].cause);
        }
    }
}
