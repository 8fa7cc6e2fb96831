//! Compiles a function once for each [`Level`](crate::math::Level).

/// Defines a function, or names its type, in the convention that generated code calls.
#[cfg(target_arch = "x86_64")]
macro_rules! native {
    (type fn $parameters:tt -> $result:ty) => { extern "sysv64" fn $parameters -> $result };
    ($(#[$attribute:meta])* fn $($rest:tt)*) => {
        #[allow(improper_ctypes_definitions)]
        $(#[$attribute])*
        extern "sysv64" fn $($rest)*
    };
}
#[cfg(target_arch = "aarch64")]
macro_rules! native {
    (type fn $parameters:tt -> $result:ty) => { extern "C" fn $parameters -> $result };
    ($(#[$attribute:meta])* fn $($rest:tt)*) => {
        #[allow(improper_ctypes_definitions)]
        $(#[$attribute])*
        extern "C" fn $($rest)*
    };
}
pub(crate) use native;

/// The function with this signature and body, compiled for a level and as a pointer that this CPU can call. The body
/// sees its level as `LEVEL`, and that level's lanes as the types `One` and `Eight`.
macro_rules! entry_point {
    ($level:expr, fn($($parameter:ident: $type:ty),*) -> $result:ty $body:block) => {{
        use $crate::math::Level;
        use $crate::math::simd::{self, entry::entry_point, portable::{Pair, Scalar}};

        #[cfg(target_arch = "x86_64")]
        let pointer = {
            entry_point!(@define baseline Baseline "sse2" (false) Pair<Pair<simd::x86::Sse2>>,
                ($($parameter: $type),*) -> $result $body);
            entry_point!(@define avx2 Avx2 "avx2,fma" (true) Pair<simd::x86::Avx2>,
                ($($parameter: $type),*) -> $result $body);
            entry_point!(@define avx512 Avx512 "avx512f,avx512dq,avx512vl" (true) simd::x86::Avx512,
                ($($parameter: $type),*) -> $result $body);
            #[allow(improper_ctypes_definitions)]
            let pointer: unsafe extern "sysv64" fn($($type),*) -> $result = match Level::detect().min($level) {
                Level::Baseline => baseline,
                Level::Avx2 => avx2,
                Level::Avx512 => avx512,
            };
            #[allow(improper_ctypes_definitions, clippy::missing_transmute_annotations)]
            // SAFETY: the function is unsafe only for its instructions, and the CPU has them.
            let pointer: extern "sysv64" fn($($type),*) -> $result = unsafe { std::mem::transmute(pointer) };
            pointer
        };
        #[cfg(target_arch = "aarch64")]
        let pointer = {
            entry_point!(@define baseline Baseline (true) Pair<Pair<simd::neon::Neon>>,
                ($($parameter: $type),*) -> $result $body);
            let _: Level = $level;
            #[allow(improper_ctypes_definitions)]
            let pointer: extern "C" fn($($type),*) -> $result = baseline;
            pointer
        };
        pointer
    }};
    (@define $name:ident $level:ident $($features:literal)? ($fused:literal) $eight:ty,
     $parameters:tt -> $result:ty $body:block) => {
        simd::entry::native! {
            $(#[target_feature(enable = $features)])?
            #[allow(dead_code, clippy::unused_unit)]
            fn $name $parameters -> $result {
                const LEVEL: Level = Level::$level;
                type One = Scalar<$fused>;
                type Eight = $eight;
                $body
            }
        }
    };
}
pub(crate) use entry_point;
