//! The list of functions, and their entry points.

use super::exponential::{self, tail};
use super::simd::entry::{entry_point, native};
use super::simd::trace::Trace;
use super::simd::{Plain, Real};
use super::{Level, erf, gamma, logarithm, polygamma, power, sinc, trigonometric};

/// Declares an enum from rows of a variant, its name, its usual path and its path for rare arguments.
macro_rules! functions {
    ($(#[$comment:meta])* $kind:ident($($parameter:ident: $type:ty),*), $scalar:ident, $wide:ident, $trace:ident($($known:ident: $known_type:ty)?) {
        $($(#[$variant_comment:meta])* $variant:ident $name:literal $usual:path, $rare:expr;)*
    }) => {
        $(#[$comment])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $kind {
            $($(#[$variant_comment])* $variant),*
        }

        impl $kind {
            pub const ALL: &[$kind] = &[$($kind::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $($kind::$variant => $name),*
                }
            }

            /// The value, with the bits that generated code gets at the best level of this CPU.
            pub fn eval(self, $($parameter: $type),*) -> f64 {
                self.scalar(Level::detect())($($parameter),*)
            }

            /// The address of the scalar function, whose arguments and result are those of [`Self::eval`].
            pub fn address(self, level: Level) -> *const u8 {
                self.scalar(level) as *const u8
            }

            fn scalar(self, level: Level) -> native!(type fn($($type),*) -> f64) {
                match self {
                    $($kind::$variant => $scalar!(level, $usual, $rare)),*
                }
            }

            /// The address of the function of eight lanes, whose signature is given with the enum.
            pub fn wide_address(self, level: Level) -> *const u8 {
                match self {
                    $($kind::$variant => $wide!(level, $usual, $kind::$variant) as *const u8),*
                }
            }

            /// The usual path of the function of eight lanes, unless it branches.
            pub fn trace(self, $($known: $known_type)?) -> Option<Trace> {
                let known = ($($known,)?);
                match self {
                    $($kind::$variant => Trace::of($trace!($usual, known))),*
                }
            }
        }
    };
}

/// A scalar entry point. The rare path stays out of line, so that the usual one needs no stack frame.
macro_rules! scalar {
    ($level:ident, $usual:path, $rare:expr, $($parameter:ident: $type:ty),*) => {{
        native! {
            #[cold]
            #[inline(never)]
            fn rare($($parameter: $type),*) -> f64 {
                let function: fn($($type),*) -> f64 = $rare;
                function($($parameter),*)
            }
        }
        entry_point!($level, fn($($parameter: $type),*) -> f64 {
            let usual: Option<Real<One>> = $usual($($parameter.into()),*);
            match usual {
                Some(value) => value.into(),
                None => rare($($parameter),*),
            }
        })
    }};
}

macro_rules! scalar_unary {
    ($level:ident, $usual:path, $rare:expr) => { scalar!($level, $usual, $rare, x: f64) };
}

macro_rules! scalar_binary {
    ($level:ident, $usual:path, $rare:expr) => { scalar!($level, $usual, $rare, x: f64, y: f64) };
}

macro_rules! scalar_indexed {
    ($level:ident, $usual:path, $rare:expr) => { scalar!($level, $usual, $rare, x: f64, n: i64) };
}

macro_rules! wide_unary {
    ($level:ident, $usual:path, $function:expr) => {
        entry_point!($level, fn(lanes: &mut [f64; 8]) -> () {
            match $usual(Real::<Eight>::load(lanes)) {
                Some(values) => values.store(lanes),
                None => by_lane(lanes, &|x, _| $function.scalar(LEVEL)(x)),
            }
        })
    };
}

macro_rules! wide_binary {
    ($level:ident, $usual:path, $function:expr) => {
        entry_point!($level, fn(lanes: &mut [[f64; 8]; 2]) -> () {
            let [xs, ys] = lanes;
            match $usual(Real::<Eight>::load(xs), Real::load(ys)) {
                Some(values) => values.store(xs),
                None => by_lane(xs, &|x, lane| $function.scalar(LEVEL)(x, ys[lane])),
            }
        })
    };
}

macro_rules! wide_indexed {
    ($level:ident, $usual:path, $function:expr) => {
        entry_point!($level, fn(lanes: &mut [f64; 8], n: i64) -> () {
            match $usual(Real::<Eight>::load(lanes), n) {
                Some(values) => values.store(lanes),
                None => by_lane(lanes, &|x, _| $function.scalar(LEVEL)(x, n)),
            }
        })
    };
}

#[cold]
#[inline(never)]
fn by_lane(lanes: &mut [f64; 8], function: &dyn Fn(f64, usize) -> f64) {
    *lanes = std::array::from_fn(|lane| function(lanes[lane], lane));
}

macro_rules! trace_unary {
    ($usual:path, $known:ident) => {{
        let () = $known;
        |[x, _]| $usual(x)
    }};
}

macro_rules! trace_binary {
    ($usual:path, $known:ident) => {{
        let () = $known;
        |[x, y]| $usual(x, y)
    }};
}

macro_rules! trace_indexed {
    ($usual:path, $known:ident) => {
        |[x, _]| $usual(x, $known.0)
    };
}

functions! {
    /// A function of one real. Its wide form is `fn(&mut [f64; 8])`.
    Unary(x: f64), scalar_unary, wide_unary, trace_unary() {
        Cbrt "cbrt" power::cbrt, libm::cbrt;
        Exp "exp" exponential::exp, |nan| nan;
        Expm1 "expm1" exponential::expm1, |x| tail(x, 0.0);
        Log "log" logarithm::log, libm::log;
        Log1p "log1p" logarithm::log1p, libm::log1p;
        Log2 "log2" logarithm::log2, libm::log2;
        Log10 "log10" logarithm::log10, libm::log10;
        Sin "sin" trigonometric::sin, libm::sin;
        Cos "cos" trigonometric::cos, libm::cos;
        Tan "tan" trigonometric::tan, libm::tan;
        Asin "asin" trigonometric::asin, libm::asin;
        Acos "acos" trigonometric::acos, libm::acos;
        Atan "atan" trigonometric::atan, |nan| nan;
        Sinh "sinh" exponential::sinh, |x| tail(x.abs(), -1.0).copysign(x);
        Cosh "cosh" exponential::cosh, |x| tail(x.abs(), -1.0);
        Tanh "tanh" exponential::tanh, |nan| nan;
        /// The slope of `tanh`, accurate in the tails too.
        Sech2 "sech2" exponential::sech2, |x| tail(-2.0 * x.abs(), 2.0);
        Asinh "asinh" logarithm::asinh, libm::asinh;
        Acosh "acosh" logarithm::acosh, |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) };
        Atanh "atanh" logarithm::atanh, libm::atanh;
        Erf "erf" erf::erf, |nan| nan;
        Erfc "erfc" erf::erfc, |nan| nan;
        /// The logarithm of |Γ|.
        Lgamma "lgamma" gamma::lgamma, gamma::rare_lgamma;
        Sigmoid "sigmoid" exponential::sigmoid, |x| tail(x, 0.0);
        Softplus "softplus" exponential::softplus, |nan| nan;
        /// Halves go away from zero.
        Round "round" power::round, |integer| integer;
    }
}

functions! {
    /// A function of two reals. Its wide form is `fn(&mut [[f64; 8]; 2])`, and writes over the first.
    Binary(x: f64, y: f64), scalar_binary, wide_binary, trace_binary() {
        Pow "pow" power::pow, libm::pow;
        /// The ordinate comes first, as in C.
        Atan2 "atan2" trigonometric::atan2, libm::atan2;
        Hypot "hypot" power::hypot, libm::hypot;
    }
}

impl Binary {
    /// The same for a known second argument.
    pub fn trace_with(self, y: f64) -> Option<Trace> {
        let is_half = self == Binary::Pow && power::is_half::<Plain>(y.into()).all();
        if is_half { Trace::of(|[x, _]| power::half_power(x, y)) } else { self.trace() }
    }
}

functions! {
    /// A function of a real and an integer. Its wide form is `fn(&mut [f64; 8], n: i64)`.
    Indexed(x: f64, n: i64), scalar_indexed, wide_indexed, trace_indexed(n: i64) {
        /// `x` to the power `n`.
        PowInt "pow_int" power::pow_int, power::rare_pow_int;
        /// The n-th derivative of the digamma function.
        Polygamma "polygamma" gamma::polygamma, polygamma::rare_polygamma;
        /// The n-th derivative of `sin(x) / x`.
        Sinc "sinc" sinc::sinc, sinc::rare_sinc;
    }
}
