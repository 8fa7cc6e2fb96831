use serde::{Deserialize, Serialize};

use crate::tool::Function;
use crate::width::random::Random;
use crate::width::{COMBINATORS, LOOPS, Problem};

#[derive(Serialize, Deserialize)]
pub struct Input {
    atoms: Vec<[f64; 3]>,
}

impl Problem for Input {
    const DIMENSIONS: &[(&str, [usize; 2])] = &[("atoms", [27, 1000])];
    const FORMS: &[Function] = &[LOOPS, COMBINATORS];

    fn generate(sizes: &[usize], random: &mut Random) -> Self {
        let side = (sizes[0] as f64).cbrt().round() as usize;
        let site = |i: usize| [i % side, i / side % side, i / side / side];
        Self { atoms: (0..sizes[0]).map(|i| site(i).map(|k| 1.2 * k as f64 + random.uniform(-0.1, 0.1))).collect() }
    }

    #[inline(always)]
    fn gradient(&self) -> (f64, Vec<f64>) {
        let (mut d_atoms, mut total) = (vec![[0.0; 3]; self.atoms.len()], 0.0);
        for (i, a) in self.atoms.iter().enumerate() {
            let mut d_a = [0.0; 3];
            for (b, d_b) in self.atoms[..i].iter().zip(&mut d_atoms) {
                let offset = [a[0] - b[0], a[1] - b[1], a[2] - b[2]];
                let inverse = 1.0 / (offset[0] * offset[0] + offset[1] * offset[1] + offset[2] * offset[2]);
                let attraction = inverse * inverse * inverse;
                total += 4.0 * (attraction * attraction - attraction);
                let slope = 24.0 * inverse * attraction * (1.0 - 2.0 * attraction);
                for k in 0..3 {
                    d_a[k] += slope * offset[k];
                    d_b[k] -= slope * offset[k];
                }
            }
            d_atoms[i] = d_a;
        }
        (total, d_atoms.into_flattened())
    }
}
