//! Elementary and special functions, one real or eight at a time.
//!
//! Every address here and in `kernels` follows the System V convention on x86-64, whatever the operating system, and
//! the C convention elsewhere. `V` stands for a vector of two `f64` in a register.

macro_rules! native {
    (fn $name:ident $($rest:tt)*) => {
        #[cfg(target_arch = "x86_64")]
        #[allow(improper_ctypes_definitions)]
        extern "sysv64" fn $name $($rest)*
        #[cfg(not(target_arch = "x86_64"))]
        #[allow(improper_ctypes_definitions)]
        extern "C" fn $name $($rest)*
    };
}

mod level;
pub mod random;

pub use level::Level;

#[cfg(target_arch = "x86_64")]
type V = std::arch::x86_64::__m128d;
#[cfg(target_arch = "aarch64")]
type V = std::arch::aarch64::float64x2_t;

fn lanes(vectors: [V; 4]) -> [f64; 8] {
    // SAFETY: both types are eight reals.
    unsafe { std::mem::transmute(vectors) }
}

macro_rules! functions {
    ($kind:ident ($($argument:ident: $type:ty),*) ($($wide:ident: $wide_type:ty),*) |$lane:ident| $pick:tt
     { $($variant:ident $name:literal $function:expr,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $kind { $($variant),* }
        impl $kind {
            pub const ALL: &[$kind] = &[$($kind::$variant),*];
            pub fn name(self) -> &'static str { match self { $($kind::$variant => $name),* } }
        }
        functions!(@ $kind ($($argument: $type),*) ($($argument),*) ($($wide: $wide_type,)* out: &mut [f64; 8]) out
            $lane $pick { $($variant $function,)* });
    };
    (@ $kind:ident ($($argument:ident: $type:ty),*) $call:tt $wide:tt $out:ident $lane:ident $pick:tt $list:tt) => {
        functions!(@@ $kind (self, $($argument: $type),*) self ($($argument: $type),*) $call $wide $out $lane $pick $list);
    };
    (@@ $kind:ident $method:tt $this:ident $scalar:tt $call:tt $wide:tt $out:ident $lane:ident $pick:tt
     { $($variant:ident $function:expr,)* }) => {
        impl $kind {
            /// The value, with the bits that generated code gets on this CPU.
            pub fn eval $method -> f64 { match $this { $($kind::$variant => $function $call),* } }
            /// The address of `fn(x) -> f64`, `fn(x, y) -> f64` or `fn(x, n: i64) -> f64`.
            pub fn address(self, _level: Level) -> *const u8 {
                match self { $($kind::$variant => {
                    native! { fn entry $scalar -> f64 { $function $call } }
                    entry as *const u8
                })* }
            }
            /// The address of `fn(V, V, V, V, out: *mut [f64; 8])`. A binary function takes four more `V` before
            /// `out`, and an indexed one an `i64`.
            pub fn wide_address(self, _level: Level) -> *const u8 {
                match self { $($kind::$variant => {
                    native! { fn entry $wide { *$out = std::array::from_fn(|$lane| $function $pick); } }
                    entry as *const u8
                })* }
            }
        }
    };
}

functions!(Unary (x: f64) (a: V, b: V, c: V, d: V) |i| (lanes([a, b, c, d])[i]) {
    Cbrt "cbrt" libm::cbrt, Exp "exp" libm::exp, Expm1 "expm1" libm::expm1, Log "log" libm::log,
    Log1p "log1p" libm::log1p, Log2 "log2" libm::log2, Log10 "log10" libm::log10, Sin "sin" libm::sin,
    Cos "cos" libm::cos, Tan "tan" libm::tan, Asin "asin" libm::asin, Acos "acos" libm::acos, Atan "atan" libm::atan,
    Sinh "sinh" libm::sinh, Cosh "cosh" libm::cosh, Tanh "tanh" libm::tanh, Sech2 "sech2" sech2,
    Asinh "asinh" libm::asinh, Acosh "acosh" libm::acosh, Atanh "atanh" libm::atanh, Erf "erf" libm::erf,
    Erfc "erfc" libm::erfc, Lgamma "lgamma" libm::lgamma, Sigmoid "sigmoid" sigmoid, Softplus "softplus" softplus,
    Round "round" libm::round,
});
functions!(Binary (x: f64, y: f64) (a: V, b: V, c: V, d: V, e: V, f: V, g: V, h: V)
    |i| (lanes([a, b, c, d])[i], lanes([e, f, g, h])[i]) {
    Pow "pow" libm::pow, Atan2 "atan2" libm::atan2, Hypot "hypot" libm::hypot,
});
functions!(Indexed (x: f64, n: i64) (a: V, b: V, c: V, d: V, n: i64) |i| (lanes([a, b, c, d])[i], n) {
    PowInt "pow_int" pow_int, Polygamma "polygamma" polygamma, Sinc "sinc" sinc,
});

/// The largest exponent that [`small_power`] takes. Each product rounds, so larger ones would pass 2 ulp.
pub const MAX_SMALL_POWER: u32 = 4;

/// `x` to the power `n` in `1..=MAX_SMALL_POWER`, multiplied in the order that [`Indexed::PowInt`] uses.
#[inline(always)]
pub fn small_power<T: Copy>(x: T, n: u32, mut multiply: impl FnMut(T, T) -> T) -> T {
    let mut power = x;
    for bit in (0..n.ilog2()).rev() {
        power = multiply(power, power);
        if n >> bit & 1 == 1 {
            power = multiply(power, x);
        }
    }
    power
}

fn pow_int(x: f64, n: i64) -> f64 {
    if (1..=MAX_SMALL_POWER as i64).contains(&n) {
        return small_power(x, n as u32, |a, b| a * b);
    }
    let magnitude = libm::pow(x.abs(), n as f64);
    if n & 1 == 1 { magnitude.copysign(x) } else { magnitude }
}

fn sech2(x: f64) -> f64 {
    let decay = libm::exp(-2.0 * x.abs());
    4.0 * decay / ((1.0 + decay) * (1.0 + decay))
}

fn sigmoid(x: f64) -> f64 {
    let decay = libm::exp(-x.abs());
    (if x < 0.0 { decay } else { 1.0 }) / (1.0 + decay)
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + libm::log1p(libm::exp(-x.abs()))
}

fn polygamma(mut x: f64, n: i64) -> f64 {
    if !(0..=170).contains(&n) || x < -1e6 {
        return f64::NAN;
    }
    let order = n as f64;
    let mut sum = 0.0;
    while x < 40.0 + 2.0 * order {
        sum += libm::pow(x, -order - 1.0);
        x += 1.0;
    }
    let mut term = libm::pow(x, -order - 1.0);
    sum += term / 2.0 + if n == 0 { -libm::log(x) } else { libm::pow(x, -order) / order };
    term *= (order + 1.0) / x;
    for (k, weight) in [1.0 / 12.0, -1.0 / 720.0, 1.0 / 30240.0, -1.0 / 1209600.0].into_iter().enumerate() {
        sum += weight * term;
        term *= (order + 2.0 * k as f64 + 2.0) * (order + 2.0 * k as f64 + 3.0) / (x * x);
    }
    (1..=n).fold(-sum, |product, k| -product * k as f64)
}

fn sinc(x: f64, n: i64) -> f64 {
    if x.abs() < 2.0 + n as f64 / 3.0 {
        let (mut sum, mut term) = (0.0, 1.0);
        for k in 0..100 {
            sum += [1.0, 0.0, -1.0, 0.0][((n + k) & 3) as usize] * term / (n + k + 1) as f64;
            term *= x / (k + 1) as f64;
        }
        return sum;
    }
    let (sin, cos) = libm::sincos(x);
    (0..=n).fold(0.0, |lower, k| ([sin, cos, -sin, -cos][(k & 3) as usize] - k as f64 * lower) / x)
}
