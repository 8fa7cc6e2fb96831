use serde::{Deserialize, Serialize};

use crate::tool::Function;
use crate::width::matrix::{Matrix, add_scaled, dot};
use crate::width::random::Random;
use crate::width::{LOOPS, Problem};

#[derive(Serialize, Deserialize)]
pub struct Input {
    users: Matrix,
    items: Matrix,
    ratings: Vec<Rating>,
}

impl Problem for Input {
    const DIMENSIONS: &[(&str, [usize; 2])] = &[("users", [20, 2000]), ("ratings", [200, 50_000]), ("rank", [4, 32])];
    const FORMS: &[Function] = &[LOOPS];

    fn generate(sizes: &[usize], random: &mut Random) -> Self {
        let (users, items, ratings, rank) = (sizes[0], sizes[0] / 2, sizes[1], sizes[2]);
        let rating = |_| Rating { user: random.below(users), item: random.below(items), score: random.normal() };
        let ratings = (0..ratings).map(rating).collect();
        Self { users: random.weights(users, rank), items: random.weights(items, rank), ratings }
    }

    #[inline(always)]
    fn gradient(&self) -> (f64, Vec<f64>) {
        let rank = self.users.width;
        let (mut gradient, mut total) = (vec![0.0; self.users.reals.len() + self.items.reals.len()], 0.0);
        let (d_users, d_items) = gradient.split_at_mut(self.users.reals.len());
        for &Rating { user, item, score } in &self.ratings {
            let error = dot(&self.users[user], &self.items[item]) - score;
            total += error * error;
            add_scaled(&mut d_users[user * rank..], 2.0 * error, &self.items[item]);
            add_scaled(&mut d_items[item * rank..], 2.0 * error, &self.users[user]);
        }
        (total, gradient)
    }
}

#[derive(Serialize, Deserialize)]
struct Rating {
    user: usize,
    item: usize,
    score: f64,
}
