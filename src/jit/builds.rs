//! The builds of a program: one for each key that calls have had, up to a bound, and a general one.
//!
//! None is ever replaced, so an input keeps its build, and with it its bits.

mod kept;

use std::iter::repeat_with;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Options;
use super::build::Build;
use super::lazy::Lazy;
use super::stack::run_compiler;
use crate::deadline;
use crate::error::{ErrorKind, Outcome};
use crate::ir::{self, FuncId};
use crate::lower::{Flat, Goal, Lowered, Parameter};
use crate::specialize::{Key, Lengths, Sites, hoist_data, specialize};
use kept::DataWork;
pub use kept::Kept;

/// The most specialised builds.
const MOST_BUILDS: usize = 40;
/// No more are begun once they hold this many operations.
const MOST_OPERATIONS: usize = 60_000;

/// Where a build is among those of its program.
#[derive(Clone, Copy, Default)]
pub struct BuildId(usize);

/// When the work on data alone is done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Schedule {
    /// If the options allow it.
    Once,
    EachCall,
}

#[derive(Default)]
pub struct Builds {
    /// Present while a build may yet be made.
    source: Option<Source>,
    takes_x: bool,
    sites: Sites,
    /// Taken in order. `None` closes the table.
    keys: Vec<Lazy<Option<Key>>>,
    /// One for each [`Schedule`], of the general build and then of each key.
    made: Vec<Lazy<Outcome<Box<Made>>>>,
    operations: AtomicUsize,
}

/// The program as it was lowered.
#[derive(Clone)]
struct Source {
    program: ir::Program,
    roots: Vec<FuncId>,
    entry: FuncId,
    goal: Goal,
    /// How the roots take `x`, if they do.
    x: Option<Flat>,
    /// For each leaf of the parameters.
    is_data: Vec<bool>,
}

struct Made {
    build: Build,
    /// What gives the values that its roots take after the parameters.
    data_work: Option<DataWork>,
}

impl Builds {
    /// Makes the general build at once if there is no key. Belongs in a run of the compiler.
    pub fn new(lowered: &mut Lowered, goal: Goal, options: &Options) -> Outcome<Builds> {
        let sites = if options.specializes() { Sites::new(lowered) } else { Sites::default() };
        let keys = if sites.is_empty() { 0 } else { MOST_BUILDS };
        let is_data = |it: &Parameter| vec![!it.is_differentiated; lowered.layouts[it.layout].leaves.len()];
        let source = Source {
            is_data: lowered.parameters.iter().flat_map(is_data).collect(),
            program: std::mem::take(&mut lowered.program),
            roots: lowered.roots.all(),
            entry: lowered.entry,
            goal,
            x: (goal != Goal::Run || lowered.has_gradient).then_some(lowered.input),
        };
        let mut builds = Builds {
            source: None,
            takes_x: source.x.is_some(),
            sites,
            keys: repeat_with(Lazy::default).take(keys).collect(),
            made: repeat_with(Lazy::default).take(2 * (1 + keys)).collect(),
            operations: AtomicUsize::new(0),
        };
        if keys > 0 {
            crate::ad::check_rules(&source.program, &source.roots)?;
            return Ok(Builds { source: Some(source), ..builds });
        }
        builds.source = (options.keeps_data_work() && source.is_data.contains(&true)).then(|| source.clone());
        let made = source.make(options, None, Schedule::Once)?;
        builds.made[0].get_or_init(|| Ok(made));
        Ok(builds)
    }

    /// Whether the roots take a flat `x` before the parameters.
    pub fn take_x(&self) -> bool {
        self.takes_x
    }

    /// The general build, if there is no key.
    pub fn only(&self) -> Option<&Build> {
        self.keys.is_empty().then(|| self.get(BuildId::default()))
    }

    /// A build that has been chosen.
    #[inline(always)]
    pub fn get(&self, id: BuildId) -> &Build {
        &self.made(id).build
    }

    pub fn data_work(&self, id: BuildId) -> Option<&DataWork> {
        self.made(id).data_work.as_ref()
    }

    #[inline(always)]
    fn made(&self, BuildId(place): BuildId) -> &Made {
        self.made[place].get().and_then(|made| made.as_deref().ok()).expect("the build was made")
    }

    /// How many have been made.
    pub fn count(&self) -> usize {
        self.made.iter().filter(|made| made.get().is_some()).count()
    }

    /// The key of an `x` of this length, with parameters whose leaves have these lengths.
    pub fn key(&self, x: usize, leaves: impl Iterator<Item = Lengths>) -> Option<Key> {
        self.sites.key(x, leaves)
    }

    /// Finds or makes the build for a key.
    pub fn choose(&self, options: &Options, key: Option<&Key>, schedule: Schedule) -> Outcome<BuildId> {
        let position = key.and_then(|key| self.position(key));
        let (key, place) = (position.and(key), 2 * position.map_or(0, |position| position + 1) + schedule as usize);
        let stages = |limits| {
            let source = self.source.clone().expect("a build may yet be made");
            let made = source.make(&options.clone().limits(limits), key, schedule)?;
            self.operations.fetch_add(made.build.size(), Relaxed);
            Ok(made)
        };
        let make = || deadline::within(options.limits.timeout, || run_compiler(&options.limits, stages));
        match self.made[place].get_or_init(make) {
            Ok(_) => Ok(BuildId(place)),
            // Copies of functions and loops may pass a limit that the general build keeps.
            Err(fault) if fault.kind == ErrorKind::Limit && key.is_some() => self.choose(options, None, schedule),
            Err(fault) => Err(fault.clone()),
        }
    }

    fn position(&self, key: &Key) -> Option<usize> {
        let take = || (self.operations.load(Relaxed) < MOST_OPERATIONS).then(|| key.clone());
        self.keys.iter().map_while(|own| own.get_or_init(take).as_ref()).position(|own| own == key)
    }
}

impl Source {
    fn make(self, options: &Options, key: Option<&Key>, schedule: Schedule) -> Outcome<Box<Made>> {
        let Source { mut program, mut roots, mut entry, goal, x, is_data } = self;
        if let Some(key) = key {
            (roots, entry) = specialize(&mut program, &roots, entry, x, key);
        }
        let hoists = x.is_some() && schedule == Schedule::Once && options.keeps_data_work();
        let shared = hoists.then(|| hoist_data(&mut program, &roots, entry, &is_data)).flatten();
        let data_work = shared.map(|shared| DataWork::new(program.clone(), shared, options)).transpose()?;
        Ok(Box::new(Made { build: Build::new(program, &roots, goal, options)?, data_work }))
    }
}
