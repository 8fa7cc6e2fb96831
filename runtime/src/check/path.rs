//! The path of a run: how its comparisons of moving reals came out.

use super::judge::Judge;
use super::{Action, Probe, operands};
use std::sync::Arc;

/// Later turns are only counted.
const LONGEST: usize = 1 << 24;

#[derive(Clone, Copy, PartialEq)]
struct Turn {
    probe: u32,
    outcome: u32,
}

#[derive(Default)]
pub struct Path {
    turns: Vec<Turn>,
    /// How many times each place was reached. A loop may have two probes of its condition.
    pub visits: Vec<u64>,
    /// What each place saw first.
    pub operands: Vec<[f64; 2]>,
}

impl Path {
    /// Runs instrumented code on this thread.
    pub fn record<T>(probes: &Arc<[Probe]>, run: impl FnOnce() -> T) -> (T, Path) {
        let mut judge = Judge::new(probes.clone());
        let mut path =
            Path { turns: Vec::new(), visits: vec![0; probes.len()], operands: vec![[0.0; 2]; probes.len()] };
        let mut listener = |index: i64, _, reals: &[f64; 7]| {
            let ([x, y], index) = (operands(reals), index as usize);
            let outcome = match probes[index].action {
                Action::Compare => Some(x.value.partial_cmp(&y.value).map_or(2, |order| order as i64)),
                Action::Step | Action::Round => Some(reals[6] as i64),
                Action::Truncate => Some(x.value as i64),
                _ => None,
            };
            if let Some(outcome) = outcome.filter(|_| !probes[index].echo) {
                let place = probes[index].place as usize;
                if path.visits[place] == 0 {
                    path.operands[place] = [x.value, y.value];
                }
                path.visits[place] += 1;
                // What does not move can only follow from an earlier turn, or is deliberate.
                if path.turns.len() < LONGEST && (x.companion != 0.0 || y.companion != 0.0) {
                    path.turns.push(Turn { probe: index as u32, outcome: outcome as u32 });
                }
            }
            judge.probe(index, [x, y], reals[6])
        };
        (crate::probe::listen(&mut listener, run), path)
    }

    /// The position and the probe of the first turn that another path does not take.
    pub fn parts_from(&self, other: &Path) -> Option<(usize, usize)> {
        let common = self.turns.iter().zip(&other.turns).take_while(|(own, other)| own == other).count();
        self.turns.get(common).or(other.turns.get(common)).map(|turn| (common, turn.probe as usize))
    }
}
