//! Each kernel against a plain loop, at every length around its group and block sizes and at several alignments.

use gradlift_runtime::kernels;
use gradlift_runtime::math::Level;
use gradlift_runtime::math::random::{normal, uniform};

fn for_each_array(mut check: impl FnMut(Level, &mut [f64], &[f64])) {
    for level in Level::available() {
        for len in (0..70).chain([1023, 1024, 1025, 1031, 1032, 2050, 3100]) {
            for offset in [0, 1, 3] {
                let array = |seed| (0..offset + len).map(|i| normal(seed + len as i64, i as i64)).collect::<Vec<_>>();
                check(level, &mut array(0)[offset..], &array(9999)[..len]);
            }
        }
    }
}

/// Every index of a short array, and both ends and some others of a long one.
fn positions(len: usize) -> impl Iterator<Item = usize> {
    (0..len).filter(move |i| *i < 35 || len - i < 35 || i % 97 == 0)
}

fn bits(values: &[f64]) -> Vec<u64> {
    values.iter().map(|value| if value.is_nan() { u64::MAX } else { value.to_bits() }).collect()
}

#[test]
fn arg_extreme_finds_the_first_extreme_or_nan() {
    let check = |level, values: &[f64]| {
        for largest in [false, true] {
            let beats = |a: f64, b: f64| if largest { a > b } else { a < b };
            let best = (0..values.len()).fold(0, |best, i| if beats(values[i], values[best]) { i } else { best });
            let expected = values.iter().position(|value| value.is_nan()).unwrap_or(best);
            assert_eq!(kernels::arg_extreme(level, values, largest), expected, "{level:?}, {}", values.len());
        }
    };
    for_each_array(|level, values, _| {
        check(level, values);
        for planted in [f64::INFINITY, -9.0, f64::NAN] {
            // From the right, so that each new one comes before its equals.
            let mut values = values.to_vec();
            for i in positions(values.len()).collect::<Vec<_>>().into_iter().rev() {
                values[i] = planted;
                check(level, &values);
            }
        }
        for constant in [f64::INFINITY, f64::NEG_INFINITY] {
            values.fill(constant);
            check(level, values);
        }
        values.iter_mut().zip(0..).for_each(|(value, i)| *value = 0f64.copysign(uniform(1, i) - 0.5));
        check(level, values);
    });
}

#[test]
fn a_nan_is_found_anywhere() {
    for_each_array(|level, values, _| {
        let check = |values: &[f64], expected| {
            let mut copy = vec![0.0; values.len()];
            assert_eq!(kernels::has_nan(level, values), expected);
            assert_eq!(kernels::copy_finding_nan(level, values, &mut copy), expected);
            assert_eq!(bits(&copy), bits(values));
        };
        check(values, false);
        for i in positions(values.len()) {
            values[i] = f64::NAN;
            check(values, true);
            values[i] = f64::INFINITY;
        }
        check(values, false);
    });
}

#[test]
fn add_into_adds() {
    for_each_array(|level, target, source| {
        let expected: Vec<_> = target.iter().zip(source).map(|(a, b)| a + b).collect();
        kernels::add_into(level, target, source);
        assert_eq!(bits(target), bits(&expected));
    });
}
