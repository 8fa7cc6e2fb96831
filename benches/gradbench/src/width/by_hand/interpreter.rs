use serde::{Deserialize, Serialize};

use crate::tool::Function;
use crate::width::matrix::Matrix;
use crate::width::random::Random;
use crate::width::{LOOPS, Problem};

#[derive(Serialize, Deserialize)]
pub struct Input {
    constants: Vec<f64>,
    formula: Formula,
    xs: Matrix,
    ys: Vec<f64>,
}

impl Problem for Input {
    const DIMENSIONS: &[(&str, [usize; 2])] = &[("leaves", [8, 100]), ("samples", [20, 1000])];
    const FORMS: &[Function] = &[LOOPS];

    fn generate(sizes: &[usize], random: &mut Random) -> Self {
        let (leaves, samples) = (sizes[0], sizes[1]);
        let mut constants = Vec::new();
        let formula = Formula::generate(leaves, &mut constants, random);
        Self { constants, formula, xs: random.matrix(samples, INPUTS), ys: random.vector(samples) }
    }

    #[inline(always)]
    fn gradient(&self) -> (f64, Vec<f64>) {
        let (mut d_constants, mut slopes, mut total) = (vec![0.0; self.constants.len()], Vec::new(), 0.0);
        for (i, y) in self.ys.iter().enumerate() {
            let error = self.formula.evaluate(&self.constants, &self.xs[i], &mut slopes) - y;
            total += error * error;
            self.formula.pull_back(2.0 * error, &mut slopes, &mut d_constants);
        }
        (total, d_constants)
    }
}

const INPUTS: usize = 3;

#[derive(Serialize, Deserialize)]
enum Formula {
    Input(usize),
    Constant(usize),
    Add(Box<Formula>, Box<Formula>),
    Multiply(Box<Formula>, Box<Formula>),
    Sine(Box<Formula>),
}

impl Formula {
    fn generate(leaves: usize, constants: &mut Vec<f64>, random: &mut Random) -> Self {
        if leaves == 1 {
            if random.below(2) == 0 {
                return Self::Input(random.below(INPUTS));
            }
            constants.push(random.normal());
            return Self::Constant(constants.len() - 1);
        }
        let left = 1 + random.below(leaves - 1);
        let [a, b] = [left, leaves - left].map(|leaves| Box::new(Self::generate(leaves, constants, random)));
        match random.below(4) {
            0 | 1 => Self::Add(a, b),
            2 => Self::Multiply(a, b),
            _ => Self::Sine(Self::Multiply(a, b).into()),
        }
    }

    /// Pushes the slopes that `pull_back` pops.
    fn evaluate(&self, constants: &[f64], x: &[f64], slopes: &mut Vec<f64>) -> f64 {
        match self {
            Self::Input(i) => x[*i],
            Self::Constant(i) => constants[*i],
            Self::Add(a, b) => a.evaluate(constants, x, slopes) + b.evaluate(constants, x, slopes),
            Self::Multiply(a, b) => {
                let (a, b) = (a.evaluate(constants, x, slopes), b.evaluate(constants, x, slopes));
                slopes.extend([b, a]);
                a * b
            }
            Self::Sine(a) => {
                let (sine, cosine) = a.evaluate(constants, x, slopes).sin_cos();
                slopes.push(cosine);
                sine
            }
        }
    }

    fn pull_back(&self, d_value: f64, slopes: &mut Vec<f64>, d_constants: &mut [f64]) {
        let mut pulled = || d_value * slopes.pop().expect("`evaluate` pushed it");
        match self {
            Self::Input(_) => {}
            Self::Constant(i) => d_constants[*i] += d_value,
            Self::Add(a, b) => {
                b.pull_back(d_value, slopes, d_constants);
                a.pull_back(d_value, slopes, d_constants);
            }
            Self::Multiply(a, b) => {
                let (d_b, d_a) = (pulled(), pulled());
                b.pull_back(d_b, slopes, d_constants);
                a.pull_back(d_a, slopes, d_constants);
            }
            Self::Sine(a) => a.pull_back(pulled(), slopes, d_constants),
        }
    }
}
