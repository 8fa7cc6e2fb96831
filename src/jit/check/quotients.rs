//! Compares a slope with difference quotients, from wide to narrow.
//!
//! A slope is *contradicted* where the quotients of both sides, at two widths, agree with each other and not with it.
//! Curvature, a kink nearby or one jump cannot do that: their quotients change with the side or with the width.

/// The widest step, as a share of the input or of 1.
const WIDEST: f64 = 0.1;
const NARROWING: f64 = 3.0;
/// The narrowest step, as a share of the input.
const NARROWEST: f64 = 1e-8;
const MOST_WIDTHS: usize = 36;
/// The least share by which a slope is worth contradicting.
const SIGNIFICANT: f64 = 1e-4;
/// How many times the rounding of the value a difference must be.
const CLEARANCE: f64 = 1e3;

#[derive(Clone, Copy)]
pub struct Contradiction {
    pub slope: f64,
    pub quotient: f64,
    /// The narrowest step that shows it.
    pub width: f64,
}

/// `value` gives the function at a step along one line, on which the input has this `size`, or NaN.
pub fn contradict(slope: f64, size: f64, mut value: impl FnMut(f64) -> f64) -> Option<Contradiction> {
    let (centre, mut width) = (value(0.0), WIDEST * size.max(1.0));
    let (mut wider, mut found, mut confirmations) = ([f64::NAN; 2], None, 0);
    for _ in 0..MOST_WIDTHS {
        let quotients = [width, -width].map(|step| (value(step) - centre) / step);
        let rounding = CLEARANCE * f64::EPSILON * centre.abs() / width;
        let window: Vec<_> = quotients.into_iter().chain(wider).filter(|quotient| quotient.is_finite()).collect();
        let has_both_sides =
            window.len() == 4 || window.len() == 2 && quotients.map(f64::is_finite) == wider.map(f64::is_finite);
        if let Some(quotient) = plateau(&window, slope, rounding).filter(|_| has_both_sides) {
            found = Some(Contradiction { slope, quotient, width });
        } else if found.is_some() {
            break;
        }
        let central = (quotients[0] + quotients[1]) / 2.0;
        confirmations =
            if (central - slope).abs() <= SIGNIFICANT / 10.0 * slope.abs() + rounding { confirmations + 1 } else { 0 };
        (wider, width) = (quotients, width / NARROWING);
        if confirmations == 2 || width < NARROWEST * size {
            break;
        }
    }
    found
}

/// The mean of quotients that are all on one side of the slope, and much closer to each other than to it or to zero.
fn plateau(quotients: &[f64], slope: f64, rounding: f64) -> Option<f64> {
    let (low, high) = (quotients.iter().copied().reduce(f64::min)?, quotients.iter().copied().reduce(f64::max)?);
    let (gap, spread, size) = ((low - slope).max(slope - high), high - low, low.abs().max(high.abs()));
    // From one side alone, a logarithm would pass for a plateau.
    let spread = if quotients.len() < 4 { 20.0 * spread } else { spread };
    let is_clear =
        gap > SIGNIFICANT * (size + slope.abs()) + rounding && spread <= gap && spread <= size / 2.0 + rounding;
    is_clear.then(|| quotients.iter().sum::<f64>() / quotients.len() as f64)
}
