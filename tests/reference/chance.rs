//! The exact handlers, by brute force: the closure runs again for every sequence of choices, and nothing merges.

use std::cell::{Cell, RefCell};

use super::interpreter::{Flow, Interpreter, Stop};
use super::number::Number;
use super::value::Value;

/// A run that has become less likely than this is given up, which is what ends loops and recursion.
const NEGLIGIBLE: f64 = 1e-12;
const DROPPED: &str = "a run was dropped";

struct Run {
    /// The choices to make, each with the number of options that it has.
    script: Vec<(usize, usize)>,
    made: usize,
    weight: Number,
    /// The probability of the choices, leaving out those of zero.
    chance: f64,
    zeros: usize,
    ticks: usize,
}

thread_local! {
    /// The run of each handler that is under way.
    static RUNS: RefCell<Vec<Run>> = const { RefCell::new(Vec::new()) };
    static GIVEN_UP: Cell<f64> = const { Cell::new(0.0) };
}

/// The probability of the runs that were given up since this was last asked.
pub fn take_given_up() -> f64 {
    GIVEN_UP.take()
}

fn current<T>(change: impl FnOnce(&mut Run) -> T) -> T {
    RUNS.with_borrow_mut(|runs| change(runs.last_mut().expect("a handler")))
}

fn choose<'p>(weights: Vec<Number>) -> Flow<'p, usize> {
    current(|run| {
        if run.made == run.script.len() {
            run.script.push((0, weights.len()));
        }
        let choice = run.script[run.made].0;
        let share = weights[choice].clone() / total(weights);
        run.made += 1;
        run.zeros += usize::from(share.value() == 0.0);
        run.chance *= if share.value() == 0.0 { 1.0 } else { share.value() };
        run.weight = run.weight.clone() * share;
        GIVEN_UP.set(GIVEN_UP.get() + if run.chance < NEGLIGIBLE { run.chance } else { 0.0 });
        // Three zeros leave no second derivative.
        if run.chance < NEGLIGIBLE || run.zeros > 2 { Err(Stop::Failed(DROPPED)) } else { Ok(choice) }
    })
}

fn total(terms: impl IntoIterator<Item = Number>) -> Number {
    terms.into_iter().fold(0.0.into(), |sum, term| sum + term)
}

impl<'p> Interpreter<'p> {
    /// The result, the weight and the ticks of each run that ends.
    fn runs(&self, closure: &Value<'p>) -> Flow<'p, Vec<(Value<'p>, Number, usize)>> {
        let (mut ended, mut script) = (Vec::new(), Vec::new());
        loop {
            let run = Run { script, made: 0, weight: 1.0.into(), chance: 1.0, zeros: 0, ticks: 0 };
            RUNS.with_borrow_mut(|runs| runs.push(run));
            let result = self.call(closure, Vec::new());
            let run = RUNS.with_borrow_mut(Vec::pop).expect("just pushed");
            match result {
                Ok(result) => ended.push((result, run.weight, run.ticks)),
                Err(Stop::Failed(DROPPED)) => {}
                Err(stop) => return Err(stop),
            }
            script = run.script;
            while script.pop_if(|(choice, options)| *choice + 1 == *options).is_some() {}
            let Some((choice, _)) = script.last_mut() else { return Ok(ended) };
            *choice += 1;
        }
    }

    fn mean(&self, closure: &Value<'p>, of: impl Fn(&Value<'p>, usize) -> Number) -> Flow<'p> {
        let runs = self.runs(closure)?;
        let mass = total(runs.iter().map(|run| run.1.clone()));
        let sum = total(runs.iter().map(|(result, weight, ticks)| of(result, *ticks) * weight.clone()));
        if mass.value() > 0.0 { Ok(Value::Real(sum / mass)) } else { Err(Stop::Failed("no run has any weight")) }
    }

    pub(super) fn chance(&self, name: &str, arguments: &[Value<'p>]) -> Flow<'p> {
        match (name, arguments) {
            ("flip", [p]) => return Ok(Value::Bool(choose(vec![p.real(), -p.real() + 1.0])? == 0)),
            ("choose", [weights]) => return Ok(Value::Int(choose(weights.reals())? as i64)),
            ("factor", [log]) => current(|run| run.weight = run.weight.clone() * log.real().apply("exp")),
            ("observe", [holds]) => holds.is_true().then_some(()).ok_or(Stop::Failed(DROPPED))?,
            ("tick", []) => current(|run| run.ticks += 1),
            ("outcomes", [closure]) => {
                let pair = |(result, weight, _)| Value::pair(result, Value::Real(weight));
                return Ok(self.runs(closure)?.into_iter().map(pair).collect());
            }
            ("log_mass", [closure]) => {
                return Ok(Value::Real(total(self.runs(closure)?.into_iter().map(|run| run.1)).apply("log")));
            }
            ("expect", [closure]) => return self.mean(closure, |result, _| result.real()),
            ("expected_ticks", [closure]) => return self.mean(closure, |_, ticks| (ticks as f64).into()),
            _ => return self.derivative(name, arguments),
        }
        Ok(Value::unit())
    }
}
