//! The builds of a program: one for each key that calls have had, up to a bound, and a general one.
//!
//! None is ever replaced, so an input keeps its build, and with it its bits.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Options;
use super::build::Build;
use super::lazy::Lazy;
use super::stack::run_compiler;
use crate::deadline;
use crate::error::{ErrorKind, Outcome};
use crate::ir::{self, FuncId};
use crate::lower::{Flat, Goal, Lowered};
use crate::specialize::{Key, Lengths, Sites, specialize};

/// The most specialised builds.
const MOST_BUILDS: usize = 40;
/// No more are begun once they hold this many operations.
const MOST_OPERATIONS: usize = 60_000;

/// Where a build is among those of its program.
#[derive(Clone, Copy, Default)]
pub struct BuildId(usize);

#[derive(Default)]
pub struct Builds {
    /// As it was lowered, while a build may yet be made of it.
    program: ir::Program,
    roots: Vec<FuncId>,
    goal: Option<Goal>,
    /// How the roots take `x`, if they do.
    x: Option<Flat>,
    sites: Sites,
    /// The general build comes first. The others are taken in order.
    slots: Vec<Slot>,
    operations: AtomicUsize,
}

#[derive(Default)]
struct Slot {
    /// `None` closes the table.
    key: Lazy<Option<Key>>,
    build: Lazy<Outcome<Build>>,
}

impl Builds {
    /// Makes the general build at once if there can be no other. Belongs in a run of the compiler.
    pub fn new(lowered: &mut Lowered, goal: Goal, options: &Options) -> Outcome<Builds> {
        let sites = if options.specializes() { Sites::new(lowered) } else { Sites::default() };
        let (mut program, roots) = (std::mem::take(&mut lowered.program), lowered.roots.all());
        let slots: Vec<Slot> = (0..=if sites.is_empty() { 0 } else { MOST_BUILDS }).map(|_| Slot::default()).collect();
        if sites.is_empty() {
            let build = Build::new(std::mem::take(&mut program), &roots, goal, options)?;
            slots[0].build.get_or_init(|| Ok(build));
        } else {
            crate::ad::check_rules(&program, &roots)?;
        }
        let x = (goal != Goal::Run || lowered.has_gradient).then_some(lowered.input);
        Ok(Builds { program, roots, goal: Some(goal), x, sites, slots, operations: AtomicUsize::new(0) })
    }

    /// Whether the roots take a flat `x` before the parameters.
    pub fn take_x(&self) -> bool {
        self.x.is_some()
    }

    /// The general build, if it serves every call.
    pub fn only(&self) -> Option<&Build> {
        (self.slots.len() == 1).then(|| self.get(BuildId::default()))
    }

    /// A build that has been chosen.
    #[inline(always)]
    pub fn get(&self, BuildId(slot): BuildId) -> &Build {
        self.slots[slot].build.get().and_then(|build| build.as_ref().ok()).expect("the build was made")
    }

    /// How many have been made.
    pub fn count(&self) -> usize {
        self.slots.iter().filter(|slot| slot.build.get().is_some()).count()
    }

    /// Finds or makes the build for an `x` of this length, and parameters whose leaves have these lengths.
    pub fn choose(&self, options: &Options, x: usize, leaves: impl Iterator<Item = Lengths>) -> Outcome<BuildId> {
        if let Some(key) = self.sites.key(x, leaves)
            && let Some(slot) = self.slot_of(&key)
        {
            match self.slots[slot].build.get_or_init(|| self.make(options, Some(&key))) {
                Ok(_) => return Ok(BuildId(slot)),
                // Copies of functions and loops may pass a limit that the general build keeps.
                Err(fault) if fault.kind == ErrorKind::Limit => {}
                Err(fault) => return Err(fault.clone()),
            }
        }
        let general = self.slots[0].build.get_or_init(|| self.make(options, None));
        general.as_ref().map(|_| BuildId::default()).map_err(Clone::clone)
    }

    fn slot_of(&self, key: &Key) -> Option<usize> {
        let take = || (self.operations.load(Relaxed) < MOST_OPERATIONS).then(|| key.clone());
        let mut keys = self.slots[1..].iter().map_while(|slot| slot.key.get_or_init(take).as_ref());
        keys.position(|own| own == key).map(|position| position + 1)
    }

    fn make(&self, options: &Options, key: Option<&Key>) -> Outcome<Build> {
        let stages = |limits| {
            let mut program = self.program.clone();
            let roots = key.map_or(self.roots.clone(), |key| specialize(&mut program, &self.roots, self.x, key));
            let build =
                Build::new(program, &roots, self.goal.expect("there is a program"), &options.clone().limits(limits))?;
            self.operations.fetch_add(build.size(), Relaxed);
            Ok(build)
        };
        deadline::within(options.limits.timeout, || run_compiler(&options.limits, stages))
    }
}
