use serde::{Deserialize, Serialize};

use crate::tool::Function;
use crate::width::matrix::{Matrix, add_scaled, dot};
use crate::width::random::Random;
use crate::width::{COMBINATORS, Problem};

#[derive(Serialize, Deserialize)]
pub struct Input {
    model: Model,
    trees: Vec<Tree>,
    scores: Vec<f64>,
}

impl Problem for Input {
    const DIMENSIONS: &[(&str, [usize; 2])] = &[("trees", [4, 100]), ("width", [4, 32])];
    const FORMS: &[Function] = &[COMBINATORS];

    fn generate(sizes: &[usize], random: &mut Random) -> Self {
        let (count, width) = (sizes[0], sizes[1]);
        let (left, right) = (random.weights(width, width), random.weights(width, width));
        let model = Model { embeddings: random.matrix(WORDS, width), left, right, readout: random.vector(width) };
        let trees = (0..count).map(|_| Tree::generate(10 + random.below(20), random)).collect();
        Self { model, trees, scores: random.vector(count) }
    }

    #[inline(always)]
    fn gradient(&self) -> (f64, Vec<f64>) {
        let Model { embeddings, left, right, readout } = &self.model;
        let (left_columns, right_columns) = (left.transposed(), right.transposed());
        let [mut d_embeddings, mut d_left, mut d_right] = [embeddings, left, right].map(Matrix::zeros_like);
        let (mut d_readout, mut sum, mut total) = (vec![0.0; readout.len()], vec![0.0; readout.len()], 0.0);
        let mut nodes = Vec::new();
        for (tree, score) in self.trees.iter().zip(&self.scores) {
            nodes.clear();
            let root = tree.list(&mut nodes);
            let mut codes = Matrix::zeros(nodes.len(), readout.len());
            for (i, node) in nodes.iter().enumerate() {
                match *node {
                    Listed::Leaf(word) => codes[i].copy_from_slice(&embeddings[word]),
                    Listed::Node(a, b) => {
                        sum.fill(0.0);
                        left_columns.add_rows(&codes[a], &mut sum);
                        right_columns.add_rows(&codes[b], &mut sum);
                        for (code, sum) in codes[i].iter_mut().zip(&sum) {
                            *code = sum.tanh();
                        }
                    }
                }
            }

            let error = dot(readout, &codes[root]) - score;
            total += error * error;
            let mut d_codes = Matrix::zeros_like(&codes);
            add_scaled(&mut d_readout, 2.0 * error, &codes[root]);
            add_scaled(&mut d_codes[root], 2.0 * error, readout);
            for (i, node) in nodes.iter().enumerate().rev() {
                match *node {
                    Listed::Leaf(word) => add_scaled(&mut d_embeddings[word], 1.0, &d_codes[i]),
                    Listed::Node(a, b) => {
                        let d_sum = &mut sum;
                        for ((d_sum, d_code), code) in d_sum.iter_mut().zip(&d_codes[i]).zip(&codes[i]) {
                            *d_sum = d_code * (1.0 - code * code);
                        }
                        d_left.add_outer(d_sum, &codes[a]);
                        d_right.add_outer(d_sum, &codes[b]);
                        left.add_rows(d_sum, &mut d_codes[a]);
                        right.add_rows(d_sum, &mut d_codes[b]);
                    }
                }
            }
        }
        (total, [d_embeddings.reals, d_left.reals, d_right.reals, d_readout].concat())
    }
}

const WORDS: usize = 50;

#[derive(Serialize, Deserialize)]
struct Model {
    embeddings: Matrix,
    left: Matrix,
    right: Matrix,
    readout: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
enum Tree {
    Leaf(usize),
    Node(Box<Tree>, Box<Tree>),
}

/// A node whose children are places in a list.
enum Listed {
    Leaf(usize),
    Node(usize, usize),
}

impl Tree {
    fn generate(leaves: usize, random: &mut Random) -> Self {
        if leaves == 1 {
            return Self::Leaf(random.below(WORDS));
        }
        let left = 1 + random.below(leaves - 1);
        Self::Node(Self::generate(left, random).into(), Self::generate(leaves - left, random).into())
    }

    /// Appends its nodes, children first, and gives its own place.
    fn list(&self, nodes: &mut Vec<Listed>) -> usize {
        let node = match self {
            Self::Leaf(word) => Listed::Leaf(*word),
            Self::Node(a, b) => Listed::Node(a.list(nodes), b.list(nodes)),
        };
        nodes.push(node);
        nodes.len() - 1
    }
}
