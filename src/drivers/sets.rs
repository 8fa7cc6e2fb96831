//! The sets that parameters lie in, and coordinates that cover each.

use super::dot;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Set {
    /// Each real lies between these bounds, which differ and may be infinite.
    Interval(f64, f64),
    /// Each real has this value, and no coordinate.
    Fixed(f64),
    /// The reals ascend between these bounds.
    Ordered(f64, f64),
    Simplex,
    /// The rows of a square matrix of this size.
    CholeskyCorr(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chart {
    /// Any coordinates give a point inside the set, as a sampler needs. Each map comes with its log Jacobian.
    Open,
    /// The coordinates lie in a box whose faces are the set's edges, so that a search can end on one.
    Boxed,
}

const ANY: (f64, f64) = (f64::NEG_INFINITY, f64::INFINITY);
/// How far a start value may be from summing to 1, since it was typed with few digits.
const SLACK: f64 = 1e-4;

impl Set {
    pub fn dimension(self, chart: Chart, reals: usize) -> usize {
        match (self, chart) {
            (Self::Fixed(_), _) => 0,
            (Self::Simplex, Chart::Open) => reals - 1,
            (Self::CholeskyCorr(size), _) => (reals - size) / 2,
            _ => reals,
        }
    }

    /// The bounds of a coordinate of [`Chart::Boxed`].
    pub fn faces(self, index: usize) -> (f64, f64) {
        match self {
            Self::Interval(low, high) => (low, high),
            Self::Ordered(low, high) => match (index > 0 || low.is_finite(), high.is_finite()) {
                (true, true) => (0.0, 1.0),
                (false, false) => ANY,
                _ => (0.0, f64::INFINITY),
            },
            Self::Simplex => (0.0, f64::INFINITY),
            Self::Fixed(_) | Self::CholeskyCorr(_) => ANY,
        }
    }

    /// Writes the point `x` that has the coordinates `u`, and gives the log Jacobian.
    pub fn constrain(self, chart: Chart, u: &[f64], x: &mut [f64]) -> f64 {
        let mut log_jacobian = 0.0;
        match self {
            Self::Fixed(value) => x.fill(value),
            Self::Interval(low, high) if chart == Chart::Boxed || (low, high) == ANY => x.copy_from_slice(u),
            Self::Interval(mut low, high) | Self::Ordered(mut low, high) => {
                for (x, &u) in x.iter_mut().zip(u) {
                    let placed = Placed::new(chart, low, high, u);
                    (*x, log_jacobian) = (placed.x, log_jacobian + placed.log_jacobian);
                    if matches!(self, Self::Ordered(..)) {
                        low = placed.x;
                    }
                }
            }
            Self::Simplex if chart == Chart::Boxed => {
                let total: f64 = u.iter().sum();
                x.iter_mut().zip(u).for_each(|(x, u)| *x = u / total);
            }
            // The logarithms, less their mean, are a combination of Helmert's orthonormal contrasts.
            Self::Simplex => {
                let mut later = 0.0;
                for k in (0..u.len()).rev() {
                    let weight = u[k] * helmert(k);
                    (x[k + 1], later) = (later - (k + 1) as f64 * weight, later + weight);
                }
                x[0] = later;
                let top = x.iter().copied().fold(f64::NEG_INFINITY, f64::max);
                x.iter_mut().for_each(|x| *x = (*x - top).exp());
                let total: f64 = x.iter().sum();
                x.iter_mut().for_each(|x| *x /= total);
                log_jacobian = -(x.len() as f64) * (top + total.ln());
            }
            // Each coordinate gives a partial correlation: the share of its row's remaining length that an entry takes.
            Self::CholeskyCorr(size) => {
                x.fill(0.0);
                for (i, row) in x.chunks_exact_mut(size).enumerate() {
                    let mut rest = 1.0;
                    for (entry, u) in row.iter_mut().zip(&u[triangle(i)]) {
                        let kept = u.cosh().recip();
                        log_jacobian += (rest * kept * kept).ln();
                        (*entry, rest) = (rest * u.tanh(), rest * kept);
                    }
                    row[i] = rest;
                }
            }
        }
        if chart == Chart::Open { log_jacobian } else { 0.0 }
    }

    /// Turns a gradient by `x` into one by `u`, to which it adds that of the log Jacobian.
    pub fn pull_back(self, chart: Chart, (u, x): (&[f64], &[f64]), by_x: &[f64], by_u: &mut [f64]) {
        let jacobian = f64::from(chart == Chart::Open);
        match self {
            Self::Fixed(_) => {}
            Self::Interval(low, high) if chart == Chart::Boxed || (low, high) == ANY => by_u.copy_from_slice(by_x),
            Self::Interval(low, high) | Self::Ordered(low, high) => {
                let mut from_next = 0.0;
                for k in (0..u.len()).rev() {
                    let follows = k > 0 && matches!(self, Self::Ordered(..));
                    let placed = Placed::new(chart, if follows { x[k - 1] } else { low }, high, u[k]);
                    let slope = by_x[k] + from_next;
                    by_u[k] = slope * placed.by_u.0 + jacobian * placed.by_u.1;
                    if follows {
                        from_next = slope * placed.by_low.0 + if chart == Chart::Open { placed.by_low.1 } else { 0.0 };
                    }
                }
            }
            Self::Simplex if chart == Chart::Boxed => {
                let (total, mean) = (u.iter().sum::<f64>(), dot(by_x, x));
                by_u.iter_mut().zip(by_x).for_each(|(by_u, by_x)| *by_u = (by_x - mean) / total);
            }
            Self::Simplex => {
                let (offset, mut earlier) = (dot(by_x, x) + x.len() as f64, 0.0);
                let by_log = |k: usize| x[k] * (by_x[k] - offset);
                for (k, by_u) in by_u.iter_mut().enumerate() {
                    earlier += by_log(k);
                    *by_u = (earlier - (k + 1) as f64 * by_log(k + 1)) * helmert(k);
                }
            }
            Self::CholeskyCorr(size) => {
                for (i, (row, by_row)) in x.chunks_exact(size).zip(by_x.chunks_exact(size)).enumerate() {
                    let (u, by_u) = (&u[triangle(i)], &mut by_u[triangle(i)]);
                    let (mut later, mut rest) = (by_row[i] * row[i], row[i]);
                    for j in (0..i).rev() {
                        let shrinking = u[j].tanh() * (later + jacobian * (i - j + 1) as f64);
                        by_u[j] = by_row[j] * rest / u[j].cosh() - shrinking;
                        (later, rest) = (later + by_row[j] * row[j], rest.hypot(row[j]));
                    }
                }
            }
        }
    }

    /// Writes the coordinates of `x`. Says whether the chart covers it.
    pub fn locate(self, chart: Chart, x: &[f64], u: &mut [f64]) -> bool {
        let mut fits = true;
        match self {
            Self::Fixed(_) => {}
            Self::Interval(..) if chart == Chart::Boxed => u.copy_from_slice(x),
            Self::Interval(mut low, high) | Self::Ordered(mut low, high) => {
                for (u, &x) in u.iter_mut().zip(x) {
                    *u = Placed::locate(chart, low, high, x);
                    if matches!(self, Self::Ordered(..)) {
                        low = x;
                    }
                }
            }
            Self::Simplex => {
                fits = (x.iter().sum::<f64>() - 1.0).abs() < SLACK;
                let mut earlier = 0.0;
                for (k, u) in u.iter_mut().enumerate() {
                    earlier += x[k].ln();
                    *u = if chart == Chart::Boxed {
                        x[k]
                    } else {
                        (earlier - (k + 1) as f64 * x[k + 1].ln()) * helmert(k)
                    };
                }
            }
            Self::CholeskyCorr(size) => {
                for (i, row) in x.chunks_exact(size).enumerate() {
                    let mut rest = row[i];
                    for (u, &entry) in u[triangle(i)].iter_mut().zip(row).rev() {
                        (*u, rest) = ((entry / rest).asinh(), rest.hypot(entry));
                    }
                    fits &=
                        row[i] > 0.0 && (rest - 1.0).abs() < SLACK && row[i + 1..].iter().all(|&entry| entry == 0.0);
                }
            }
        }
        let within = |(low, high): (f64, f64), u| chart == Chart::Open || (low..=high).contains(u);
        fits && u.iter().enumerate().all(|(index, u)| u.is_finite() && within(self.faces(index), u))
    }

    /// Completes "it must".
    pub fn requirement(self, chart: Chart) -> String {
        let range =
            |low, high| if chart == Chart::Open { format!("({low}, {high})") } else { format!("[{low}, {high}]") };
        match self {
            Self::Fixed(value) => format!("be {value}"),
            Self::Interval(low, high) if (low, high) == ANY => "be finite".into(),
            Self::Interval(low, high) => format!("lie in {}", range(low, high)),
            Self::Ordered(low, high) => format!("ascend, within {}", range(low, high)),
            Self::Simplex => "be positive and sum to 1".into(),
            Self::CholeskyCorr(_) => "be lower triangular, with a positive diagonal and rows of length 1".into(),
        }
    }
}

/// What scales contrast `k` to length 1.
fn helmert(k: usize) -> f64 {
    (((k + 1) * (k + 2)) as f64).sqrt().recip()
}

/// Where the entries left of the diagonal in row `i` lie among those of all rows.
fn triangle(i: usize) -> std::ops::Range<usize> {
    let start = i * i.saturating_sub(1) / 2;
    start..start + i
}

/// One real between two bounds. Each pair holds a derivative of the real, and one of the log Jacobian.
struct Placed {
    x: f64,
    log_jacobian: f64,
    by_u: (f64, f64),
    by_low: (f64, f64),
}

impl Placed {
    #[inline(always)]
    fn new(chart: Chart, low: f64, high: f64, u: f64) -> Self {
        let gap = || if chart == Chart::Open { (u.exp(), u.exp()) } else { (u, 1.0) };
        match (low.is_finite(), high.is_finite()) {
            (false, false) => Self { x: u, log_jacobian: 0.0, by_u: (1.0, 0.0), by_low: (0.0, 0.0) },
            (true, false) => Self { x: low + gap().0, log_jacobian: u, by_u: (gap().1, 1.0), by_low: (1.0, 0.0) },
            (false, true) => Self { x: high - gap().0, log_jacobian: u, by_u: (-gap().1, 1.0), by_low: (0.0, 0.0) },
            (true, true) => {
                let logistic = |u: f64| (1.0 + (-u).exp()).recip();
                let (share, rest) = if chart == Chart::Open { (logistic(u), logistic(-u)) } else { (u, 1.0 - u) };
                let width = high - low;
                let slope = if chart == Chart::Open { width * share * rest } else { width };
                // Measured from the nearer bound, the real keeps its digits there and cannot pass it.
                let x = if share < rest { low + width * share } else { high - width * rest };
                Self { x, log_jacobian: slope.ln(), by_u: (slope, rest - share), by_low: (rest, -width.recip()) }
            }
        }
    }

    fn locate(chart: Chart, low: f64, high: f64, x: f64) -> f64 {
        match (low.is_finite(), high.is_finite(), chart) {
            (false, false, _) => x,
            (true, false, Chart::Open) => (x - low).ln(),
            (true, false, Chart::Boxed) => x - low,
            (false, true, Chart::Open) => (high - x).ln(),
            (false, true, Chart::Boxed) => high - x,
            (true, true, Chart::Open) => ((x - low) / (high - x)).ln(),
            (true, true, Chart::Boxed) if x == low => 0.0,
            (true, true, Chart::Boxed) => (x - low) / (high - low),
        }
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::DMatrix;

    use super::*;

    const INF: f64 = f64::INFINITY;
    const SETS: [(Set, usize); 10] = [
        (Set::Interval(-INF, INF), 2),
        (Set::Interval(2.0, INF), 2),
        (Set::Interval(-INF, 3.0), 2),
        (Set::Interval(-1.0, 4.0), 3),
        (Set::Ordered(-INF, INF), 4),
        (Set::Ordered(0.0, INF), 3),
        (Set::Ordered(-INF, 2.0), 3),
        (Set::Ordered(-1.0, 2.0), 4),
        (Set::Simplex, 5),
        (Set::CholeskyCorr(4), 16),
    ];

    fn coordinates(set: Set, chart: Chart, reals: usize, phase: f64) -> Vec<f64> {
        (0..set.dimension(chart, reals)).map(|k| 0.5 + 0.4 * (phase + 2.0 * k as f64).sin()).collect()
    }

    fn point(set: Set, chart: Chart, reals: usize, u: &[f64]) -> (Vec<f64>, f64) {
        let mut x = vec![0.0; reals];
        let log_jacobian = set.constrain(chart, u, &mut x);
        (x, log_jacobian)
    }

    fn slope(u: &[f64], k: usize, f: impl Fn(&[f64]) -> f64) -> f64 {
        let at = |step: f64| f(&Vec::from_iter(u.iter().enumerate().map(|(i, u)| u + f64::from(i == k) * step)));
        (at(1e-6) - at(-1e-6)) / 2e-6
    }

    #[test]
    fn gradients_agree_with_differences() {
        for ((set, reals), chart) in SETS.into_iter().flat_map(|set| [(set, Chart::Open), (set, Chart::Boxed)]) {
            let (u, by_x) = (coordinates(set, chart, reals, 1.0), Vec::from_iter((0..reals).map(|k| (k as f64).cos())));
            let mut by_u = vec![0.0; u.len()];
            set.pull_back(chart, (&u, &point(set, chart, reals, &u).0), &by_x, &mut by_u);
            for (k, by_u) in by_u.iter().enumerate() {
                let total = |(x, log_jacobian): (Vec<f64>, f64)| dot(&x, &by_x) + log_jacobian;
                let wanted = slope(&u, k, |u| total(point(set, chart, reals, u)));
                assert!((by_u - wanted).abs() < 1e-7, "{set:?} {chart:?} {k}: {by_u} for {wanted}");
            }
        }
    }

    #[test]
    fn the_log_jacobian_is_that_of_the_free_reals_up_to_a_constant() {
        for (set, reals) in SETS {
            let is_free = |k: &usize| !matches!(set, Set::CholeskyCorr(size) if k % size >= k / size);
            let free: Vec<usize> = (0..reals).filter(is_free).collect();
            let [first, second] = [1.0, 2.5].map(|phase| {
                let u = coordinates(set, Chart::Open, reals, phase);
                let entry = |i: usize, k| slope(&u, k, |u| point(set, Chart::Open, reals, u).0[free[i]]);
                DMatrix::from_fn(u.len(), u.len(), entry).determinant().abs().ln()
                    - point(set, Chart::Open, reals, &u).1
            });
            assert!((first - second).abs() < 1e-7, "{set:?}");
        }
    }

    #[test]
    fn both_charts_find_a_point_again() {
        for ((set, reals), chart) in SETS.into_iter().flat_map(|set| [(set, Chart::Open), (set, Chart::Boxed)]) {
            let (x, _) = point(set, Chart::Open, reals, &coordinates(set, Chart::Open, reals, 1.0));
            let mut u = vec![0.0; set.dimension(chart, reals)];
            assert!(set.locate(chart, &x, &mut u), "{set:?} {chart:?}");
            assert!(point(set, chart, reals, &u).0.iter().zip(&x).all(|(a, b)| (a - b).abs() < 1e-12), "{set:?}");
        }
    }
}
