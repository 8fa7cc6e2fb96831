//! What to write in place of a name that is misspelled, or that belongs to Rust, Python or MATLAB.

use crate::source::quoted;

/// Suggests the nearest of `names`, if one is near.
pub fn nearest<'a>(name: &str, names: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let (_, best) = names.into_iter().filter_map(|other| Some((distance(name, other)?, other))).min()?;
    Some(format!("did you mean {}?", quoted(best)))
}

/// The edits between two different names, case aside, if they are few.
fn distance(written: &str, other: &str) -> Option<usize> {
    let length = written.chars().count();
    let most = (length + 1) / 3;
    let is_plausible = written != other && length <= 60 && other.chars().count().abs_diff(length) <= most;
    is_plausible
        .then(|| strsim::osa_distance(&written.to_lowercase(), &other.to_lowercase()))
        .filter(|&edits| edits <= most)
}

fn start_alike(a: &str, b: &str) -> bool {
    a.chars().take(1).flat_map(char::to_lowercase).eq(b.chars().take(1).flat_map(char::to_lowercase))
}

/// Whether a `key` of the input is so like `name` that it should not be passed over. `id` is not like `sd`, nor `date`
/// like `rate`.
pub fn may_be_meant(name: &str, key: &str) -> bool {
    start_alike(name, key) && distance(key, name).is_some_and(|edits| edits == 0 || key.len().max(name.len()) > 2)
}

/// Whether `written` is a slip of the fingers for `name`. In mathematics one letter makes another function, as in `det`
/// and `dot` or `gelu` and `relu`, so only a long name may have a wrong one.
pub fn is_slip_for(name: &str, written: &str) -> bool {
    let letters = |name: &str| {
        let mut letters: Vec<char> = name.to_lowercase().replace('_', "").chars().collect();
        letters.dedup_by(|a, b| a == b && a.is_alphabetic());
        letters.sort_unstable();
        letters
    };
    distance(written, name).is_some_and(|edits| {
        edits <= 1 && (letters(name) == letters(written) || name.len() >= 6 && start_alike(name, written))
    })
}

/// Suggests the nearest of a few `names`, or else lists them.
pub fn choose_among<'a>(name: &str, names: impl Iterator<Item = &'a str> + Clone) -> Option<String> {
    nearest(name, names.clone()).or_else(|| {
        let listed: Vec<String> = names.clone().take(12).map(quoted).collect();
        let more = if names.count() > listed.len() { ", ..." } else { "" };
        (!listed.is_empty()).then(|| format!("the choices are {}{more}", listed.join(", ")))
    })
}

pub fn foreign_type(name: &str) -> Option<&'static str> {
    Some(match name {
        "f32" | "float" | "double" | "Float64" | "number" => "write `real`",
        "usize" | "isize" | "i8" | "i16" | "i32" | "u8" | "u16" | "u32" | "u64" | "integer" => "write `int`",
        "Vec" | "list" | "array" | "Array" | "Vector" | "ndarray" => {
            "an array of reals is `[real]`, built as `[]` or `[x; n]`"
        }
        "Matrix" => "a matrix is an array of rows, `[[real]]`",
        "Box" | "Rc" | "Arc" => "remove it: recursion needs no box, and sharing is automatic",
        "Fn" | "FnMut" | "FnOnce" => "the type of any function or closure is `fn(A, B) -> C`",
        "String" | "str" | "char" => "there are no strings: to choose among named cases, use an `enum`",
        "Result" => "use `Option`, or stop with `assert`",
        "Self" => "write the name of the type",
        "_" => "the types of an item are written out",
        _ => return None,
    })
}

pub fn foreign_name(name: &str) -> Option<&'static str> {
    Some(match name {
        "iter" | "into_iter" | "iter_mut" | "collect" | "copied" | "cloned" => {
            "remove it: `map`, `fold`, `sum` and `for` work on arrays themselves"
        }
        "clone" | "copy" | "to_vec" | "to_owned" => "remove it: assignment already acts as a copy",
        "powi" | "powf" | "power" | "square" | "sqr" => "a power is written `x^2`",
        "recip" => "write `1 / x`",
        "mul_add" => "write `a * b + c`",
        "signum" => "write `sign`",
        "exp_m1" => "write `expm1`",
        "ln_1p" => "write `log1p`",
        "fabs" => "write `abs`",
        "trunc" | "fix" => "`int(x)` rounds toward zero",
        "arcsin" | "arccos" | "arctan" | "arctan2" => "write `asin`, `acos`, `atan` or `atan2`",
        "gammaln" | "gamma" => "`lgamma(x)` is the logarithm of the gamma function",
        "expit" | "logistic" => "write `sigmoid`",
        "clip" => "write `clamp(x, lo, hi)`",
        "where" | "select" => "write `if c { a } else { b }`",
        "mod" | "rem" | "rem_euclid" => "the remainder of ints is `a % b`",
        "float" | "double" | "f64" | "from" | "into" => "convert with `real(n)` or `int(x)`",
        "length" | "size" | "numel" | "shape" | "count" | "is_empty" => "the length of an array is `len(a)`",
        "end" | "last" => "a block ends with `}`, and the last element of an array is `a[len(a) - 1]`",
        "zeros" | "ones" | "zeros_like" => "write `[0.0; n]` or `[1.0; n]`",
        "range" | "arange" => "count with `for i in 0..n`, or make an array with `build(n, |i| ...)`",
        "enumerate" => "write `for i in 0..len(a)` or `build(len(a), |i| ...)`",
        "zip" => "write `zip_with(a, b, |x, y| ...)`",
        "rev" | "reversed" | "flip" => "reverse an array with `reverse(a)`, and a loop with `for i in (0..n).rev()`",
        "append" | "extend" => "write `a = push(a, x);` or `a = concat(a, b);`",
        "pop" => "write `a = a[..len(a) - 1];`",
        "sorted" => "write `sort(a)`",
        "reduce" => "write `fold(a, init, |acc, x| ...)`",
        "prod" => "write `product(a)`",
        "logdet" | "slogdet" => "write `log_det(m)`",
        "average" | "avg" => "write `mean(a)`",
        "gammainc" | "gammaincc" | "betainc" | "betaln" => "write `gamma_p`, `gamma_q`, `beta_inc` or `lbeta`",
        "Phi" | "ndtr" | "pnorm" => "write `normal_cdf(z)`",
        "cot" | "sec" | "csc" => "write `1 / tan(x)`, `1 / cos(x)` or `1 / sin(x)`",
        "coth" | "sech" | "csch" => "write `1 / tanh(x)`, `1 / cosh(x)` or `1 / sinh(x)`",
        "rsqrt" => "write `1 / sqrt(x)`",
        "exp2" | "exp10" => "write `2^x` or `10^x`",
        "logsubexp" | "logdiffexp" => "write `a + log1mexp(b - a)`",
        "softmin" => "write `softmax(-a)`",
        "trigamma" => "write `deriv(digamma, x)`",
        "inv" => "write `inverse(m)`, or to apply an inverse, `solve(m, b)`",
        "T" => "write `transpose(m)`",
        "rand" | "randn" | "random" => "write `uniform(seed, i)` or `normal(seed, i)`",
        "unwrap" | "unwrap_or" | "expect" | "is_some" | "is_none" => "take an `Option` apart with `match`",
        "print" | "println" | "disp" | "printf" | "fprintf" => "`dbg(x)` prints a value",
        "np" | "numpy" | "jnp" | "jax" | "math" | "torch" | "scipy" | "Math" => {
            "the prelude needs no module: write `exp(x)`, `sum(a)` or `PI` alone"
        }
        "True" | "False" => "write `true` or `false`",
        "null" | "nil" => "an `Option` without a value is `None`",
        "pi" | "π" => "write `PI`",
        "inf" | "Inf" | "INFINITY" => "write `INF`",
        "nan" | "NaN" | "NAN" => "`0 / 0` is NaN, and `is_nan(x)` tests for it",
        "e" | "E" => "the exponential is `exp(x)`",
        "pass" => "an empty block is `{}`",
        "assert" => "`assert` can only be called: `assert(x > 0, \"message\");`",
        "_" => "`_` only discards a value, in a pattern or on the left of `=`",
        _ => return None,
    })
}
