//! Trains a network that is built by composing closures, through the native pointer and on minibatches.

use std::array::from_fn;

use gradlift::jit;
use serde::{Deserialize, Serialize};

const SOURCE: &str = "
    struct Layer { weights: [[real]], biases: [real] }

    fn affine(layer: Layer) -> fn([real]) -> [real] { |x| matvec(layer.weights, x) + layer.biases }

    fn then<A, B, C>(first: fn(A) -> B, second: fn(B) -> C) -> fn(A) -> C { |x| second(first(x)) }

    fn network(layers: [Layer]) -> fn([real]) -> [real] {
        fold(layers[1..], affine(layers[0]), |net, layer| net.then(|h| map(h, tanh)).then(affine(layer)))
    }

    fn loss(layers: [Layer], data inputs: [[real]], data targets: [real]) -> real {
        let net = network(layers);
        sum(zip_with(inputs, targets, |input, target| (net(input)[0] - target)^2)) / real(len(inputs))
    }";

const BATCH: usize = 32;

#[derive(Serialize, Deserialize)]
struct Layer {
    weights: Vec<Vec<f64>>,
    biases: Vec<f64>,
}

fn main() -> Result<(), gradlift::Error> {
    // Evenly scattered over -1..1, and the same on every run.
    let scatter = |index: usize, stride: f64| 2.0 * (index as f64 * stride).fract() - 1.0;
    let inputs: [[f64; 2]; 512] = from_fn(|index| [scatter(index, 0.754_877_666), scatter(index, 0.569_840_291)]);
    let targets = inputs.map(|[x, y]| (3.0 * x).sin() * y);

    let mut draws = (1_usize..).map(|index| 0.7 * scatter(index * index, 0.618_033_989));
    let layers = [(2, 12), (12, 12), (12, 1)].map(|(inputs, outputs)| Layer {
        weights: (0..outputs).map(|_| draws.by_ref().take(inputs).collect()).collect(),
        biases: vec![0.0; outputs],
    });

    let loss = jit::grad(SOURCE)?;
    let (native, mut context) = (loss.as_ptr(), loss.context());
    let mut x = context.flatten("layers", &layers)?;
    let (mut gradient, mut velocity) = (vec![0.0; x.len()], vec![0.0; x.len()]);
    let before = context.bind("inputs", &inputs[..])?.bind("targets", &targets[..])?.value(&x)?;

    for (inputs, targets) in inputs.chunks(BATCH).zip(targets.chunks(BATCH)).cycle().take(4000) {
        context.bind("inputs", inputs)?.bind("targets", targets)?;
        // SAFETY: `loss` and the context are alive, and `x` is as long as `gradient`.
        unsafe { native(x.len() as u32, x.as_ptr(), gradient.as_mut_ptr(), context.as_ptr()) };
        context.take_error().map_or(Ok(()), Err)?;
        for ((x, velocity), slope) in x.iter_mut().zip(&mut velocity).zip(&gradient) {
            *velocity = 0.9 * *velocity - 0.03 * slope;
            *x += *velocity;
        }
    }

    let after = context.bind("inputs", &inputs[..])?.bind("targets", &targets[..])?.value(&x)?;
    let trained: Vec<Layer> = context.unflatten("layers", &x)?;
    println!("{} parameters; mean squared error {before:.5} before, {after:.5} after", x.len());
    println!("last layer: {:.2?} + {:.2?}", trained[2].weights[0], trained[2].biases[0]);
    assert!(after < 1e-3 && after < before / 100.0, "the network did not learn");
    Ok(())
}

#[test]
fn learns() {
    main().unwrap();
}
