//! For each program, its input and its gradient by hand. `d_x` is the derivative of the result by `x`.

mod attention;
mod factorization;
mod garch;
mod gaussian_process;
mod hierarchical;
mod interpreter;
mod kalman;
mod logistic;
mod markov;
mod monte_carlo;
mod network;
mod pair_potential;
mod stencil;
mod time_warping;
mod tree;

use super::Program;

macro_rules! programs {
    ($($name:ident),+) => {
        &[$(Program::new::<$name::Input>(
            stringify!($name),
            include_str!(concat!("../../../programs/width/", stringify!($name), ".gl")),
        )),+]
    };
}

pub const PROGRAMS: &[Program] = programs![
    attention,
    factorization,
    garch,
    gaussian_process,
    hierarchical,
    interpreter,
    kalman,
    logistic,
    markov,
    monte_carlo,
    network,
    pair_potential,
    stencil,
    time_warping,
    tree
];
