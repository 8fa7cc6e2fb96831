//! A counter-based generator whose draws are the same on every machine.

use super::logarithm::log_unchecked;
use super::simd::Plain;
use super::simd::entry::native;
use super::trigonometric::cos;

/// The finaliser of SplitMix64: each input bit flips about half of the output.
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// The seed enters before and after the first mixing, so that no seed's draws are a shifted copy of another's.
fn draw(seed: i64, i: i64, stream: u64) -> f64 {
    const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
    let key = mix((seed as u64).wrapping_add(GOLDEN.wrapping_mul(stream)));
    let bits = mix(mix((i as u64).wrapping_mul(GOLDEN).wrapping_add(key)) ^ key);
    ((bits >> 12) as f64 + 0.5) * f64::EPSILON
}

/// The `i`-th draw from the open interval (0, 1).
pub fn uniform(seed: i64, i: i64) -> f64 {
    draw(seed, i, 1)
}

/// The `i`-th draw from the standard normal distribution.
pub fn normal(seed: i64, i: i64) -> f64 {
    // Box and Muller's transform, with no fused multiply-add on any machine.
    let radius = (log_unchecked::<Plain>(draw(seed, i, 2).into()).high * -2.0).sqrt();
    let cosine = cos((std::f64::consts::TAU * draw(seed, i, 3)).into()).expect("the angle is less than a turn");
    (radius * cosine).into()
}

/// The address of [`uniform`] as `fn(seed: i64, i: i64) -> f64`.
pub fn uniform_address() -> *const u8 {
    native! { fn entry(seed: i64, i: i64) -> f64 { uniform(seed, i) } }
    entry as *const u8
}

/// The address of [`normal`] as `fn(seed: i64, i: i64) -> f64`.
pub fn normal_address() -> *const u8 {
    native! { fn entry(seed: i64, i: i64) -> f64 { normal(seed, i) } }
    entry as *const u8
}
