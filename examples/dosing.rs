//! Fits a drug's absorption, elimination and volume through `ode`, which runs from each dose or sample to the next.

use std::error::Error;

use gradlift::jit::{Options, solvers::LeastSquares};
use levenberg_marquardt::LevenbergMarquardt;
use serde::{Deserialize, Serialize};

const SOURCE: &str = r#"
    struct Drug { absorption: real, elimination: real, volume: real }
    struct Amounts { gut: real, blood: real }
    enum Event { Dose(real), Sample(real) }

    fn residuals(drug: Drug, data events: [(real, Event)]) -> [real] {
        let rates = |t, y: Amounts| Amounts {
            gut: -drug.absorption * y.gut,
            blood: drug.absorption * y.gut - drug.elimination * y.blood,
        };
        let mut y = Amounts { gut: 0, blood: 0 };
        let mut now = 0.0;
        let mut residuals = [];
        for (time, event) in events {
            y = ode(rates, y, now, [time], 1e-9)[0];
            now = time;
            match event {
                Dose(amount) => { y.gut += amount; }
                Sample(concentration) => { residuals = push(residuals, y.blood / drug.volume - concentration); }
            }
        }
        residuals
    }

    fn sum_of_squares(drug: Drug, data events: [(real, Event)]) -> real {
        sum(map(residuals(drug, events), |r| r^2))
    }"#;

#[derive(Debug, Serialize, Deserialize)]
struct Drug {
    absorption: f64,
    elimination: f64,
    volume: f64,
}

#[derive(Serialize)]
enum Event {
    Dose(f64),
    Sample(f64),
}

const TRUTH: Drug = Drug { absorption: 1.2, elimination: 0.25, volume: 30.0 };
const GUESS: Drug = Drug { absorption: 0.8, elimination: 0.15, volume: 20.0 };

/// Doses and hourly samples. The samples come from the closed form, so they owe nothing to the solver.
fn events() -> Vec<(f64, Event)> {
    let (doses, Drug { absorption, elimination, volume }) = ([(0.0, 100.0), (8.0, 50.0), (16.0, 75.0)], TRUTH);
    let share = |t: f64| absorption / (absorption - elimination) * ((-elimination * t).exp() - (-absorption * t).exp());
    let amount = |time: f64| doses.iter().map(|(given, dose)| dose * share((time - given).max(0.0))).sum::<f64>();
    let samples = (0..24).map(|hour| f64::from(hour) + 0.5).map(|time| (time, Event::Sample(amount(time) / volume)));
    let mut events: Vec<_> = samples.chain(doses.map(|(time, dose)| (time, Event::Dose(dose)))).collect();
    events.sort_by(|a, b| a.0.total_cmp(&b.0));
    events
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut context = Options::new().entry("residuals").jacobian(SOURCE)?.context();
    let start = context.bind_serde("events", &events())?.flatten("drug", &GUESS)?;
    let (fitted, report) = LevenbergMarquardt::new().minimize(LeastSquares::new(context, &start)?);
    fitted.take_error().map_or(Ok(()), Err)?;

    let best = fitted.x().to_vec();
    let drug: Drug = fitted.into_context().unflatten("drug", &best)?;
    println!("{drug:.6?} after {} evaluations; the truth is {TRUTH:?}", report.number_of_evaluations);
    let ratios = [drug.absorption / TRUTH.absorption, drug.elimination / TRUTH.elimination, drug.volume / TRUTH.volume];
    assert!(ratios.iter().all(|ratio| (ratio - 1.0).abs() < 1e-5));
    Ok(())
}

#[test]
fn recovers_the_drug() {
    main().unwrap();
}

#[test]
fn the_gradient_matches_differences() {
    let mut context = gradlift::jit::grad(SOURCE).unwrap().context();
    let x = context.bind_serde("events", &events()).unwrap().flatten("drug", &GUESS).unwrap();
    let mut gradient = [0.0; 3];
    context.call(&x, &mut gradient).unwrap();
    for (index, slope) in gradient.into_iter().enumerate() {
        let mut at = |scale: f64| {
            let mut moved = x.clone();
            moved[index] *= scale;
            context.value(&moved).unwrap()
        };
        let difference = (at(1.0001) - at(0.9999)) / (0.0002 * x[index]);
        assert!((difference / slope - 1.0).abs() < 1e-4, "{slope} against {difference}");
    }
}
