//! A counter-based generator whose draws are the same on every machine.

use super::Level;
use super::logarithm::log_unchecked;
use super::simd::entry::{entry_point, native};
use super::simd::portable::Unfused;
use super::simd::{Plain, Real, Simd};
use super::trigonometric::cos;

/// The finaliser of SplitMix64: each input bit flips about half of the output.
#[inline(always)]
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// The seed enters before and after the first mixing, so that no seed's draws are a shifted copy of another's.
#[inline(always)]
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
    box_muller::<Plain>(draw(seed, i, 2).into(), draw(seed, i, 3).into()).into()
}

#[inline(always)]
fn box_muller<S: Simd>(distance: Real<S>, turn: Real<S>) -> Real<S> {
    let cosine = cos(turn * std::f64::consts::TAU).expect("the angle is less than a turn");
    (log_unchecked(distance).high * -2.0).sqrt() * cosine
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

/// The address of [`normal`] for eight lanes. It takes their seeds and then their indices, and writes over the seeds.
pub fn normals_address(level: Level) -> *const u8 {
    let entry = entry_point!(level, fn(words: &mut [[i64; 8]; 2]) -> () {
        let (mut reals, mut turns) = ([0.0; 8], [0.0; 8]);
        for lane in 0..8 {
            reals[lane] = draw(words[0][lane], words[1][lane], 2);
            turns[lane] = draw(words[0][lane], words[1][lane], 3);
        }
        box_muller::<Unfused<Eight>>(Real::load(&reals), Real::load(&turns)).store(&mut reals);
        words[0] = reals.map(|real| real.to_bits().cast_signed());
    });
    entry as *const u8
}
