//! Linear combinations of terms, in exact integers.

use super::terms::Term;
use smallvec::{SmallVec, smallvec};

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Sum {
    /// Sorted by term, with no coefficient of zero.
    pub parts: SmallVec<[(Term, i64); 4]>,
    pub constant: i128,
}

impl From<i128> for Sum {
    fn from(constant: i128) -> Sum {
        Sum { parts: SmallVec::new(), constant }
    }
}

impl From<Term> for Sum {
    fn from(term: Term) -> Sum {
        Sum { parts: smallvec![(term, 1)], constant: 0 }
    }
}

impl Sum {
    /// Nothing if it overflows.
    pub fn combine(weighted: [(&Sum, i64); 2]) -> Option<Sum> {
        let mut total = Sum::default();
        for (sum, weight) in weighted {
            total.constant = total.constant.checked_add(sum.constant.checked_mul(weight.into())?)?;
            for &(term, coefficient) in &sum.parts {
                let position = total.parts.partition_point(|part| part.0 < term);
                if total.parts.get(position).is_none_or(|part| part.0 != term) {
                    total.parts.insert(position, (term, 0));
                }
                let slot = &mut total.parts[position].1;
                *slot = slot.checked_add(coefficient.checked_mul(weight)?).filter(|&it| it != i64::MIN)?;
            }
        }
        total.parts.retain(|part| part.1 != 0);
        Some(total)
    }

    pub fn weight_of(&self, term: Term) -> i64 {
        self.parts.iter().find_map(|&(other, coefficient)| (other == term).then_some(coefficient)).unwrap_or(0)
    }

    /// The tightest sum that is negative for the same ints: `2a - 1` becomes `a - 1`.
    pub fn tightened(mut self) -> Sum {
        let divisor = self.parts.iter().fold(0, |all, part| gcd(all, part.1.abs()));
        self.parts.iter_mut().for_each(|part| part.1 /= divisor);
        self.constant =
            if divisor == 0 { self.constant.clamp(-1, 0) } else { self.constant.div_euclid(divisor.into()) };
        self
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
