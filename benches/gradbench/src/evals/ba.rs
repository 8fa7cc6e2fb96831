//! Bundle adjustment. Its input is one camera, point and observation, to be repeated, and its output a sample.

use std::num::NonZeroU32;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::call::Call;
use crate::protocol::{Evaluation, Runs};

const CAMERA_REALS: usize = 11;
const POINT_REALS: usize = 3;
/// A reprojection error depends on one camera, one point and one weight.
const ROW_ENTRIES: usize = CAMERA_REALS + POINT_REALS + 1;

#[derive(Deserialize)]
struct Input {
    n: NonZeroU32,
    m: NonZeroU32,
    p: NonZeroU32,
    cam: [f64; CAMERA_REALS],
    x: [f64; POINT_REALS],
    w: f64,
    feat: [f64; 2],
}

#[derive(Serialize)]
struct Scene {
    cameras: Vec<Value>,
    points: Vec<[f64; POINT_REALS]>,
    observations: Vec<Observation>,
}

#[derive(Serialize)]
struct Observation {
    camera: u32,
    point: u32,
    weight: f64,
    feature: [f64; 2],
}

impl Scene {
    fn new(input: &Value) -> Result<Self> {
        let Input { n, m, p, cam, x, w, feat } = Input::deserialize(input)?;
        let most = u32::MAX / (2 * ROW_ENTRIES as u32 + 1);
        ensure!(n.max(m).max(p).get() <= most, "`n`, `m` and `p` may be at most {most}");
        let camera = json!({
            "rotation": cam[..3],
            "center": cam[3..6],
            "focal_length": cam[6],
            "principal_point": cam[7..9],
            "distortion": cam[9..],
        });
        let observation = |i: u32| Observation { camera: i % n, point: i % m, weight: w, feature: feat };
        Ok(Self {
            cameras: vec![camera; n.get() as usize],
            points: vec![x; m.get() as usize],
            observations: (0..p.get()).map(observation).collect(),
        })
    }

    /// Where each row of the Jacobian starts among its entries, and the column of each entry.
    fn sparsity(&self) -> (Vec<u32>, Vec<u32>) {
        let first_point = (CAMERA_REALS * self.cameras.len()) as u32;
        let first_weight = first_point + (POINT_REALS * self.points.len()) as u32;
        let span =
            |first: u32, index: u32, reals: usize| first + index * reals as u32..first + (index + 1) * reals as u32;
        let count = self.observations.len();
        let (mut starts, mut columns) =
            (Vec::with_capacity(3 * count + 1), Vec::with_capacity((2 * ROW_ENTRIES + 1) * count));
        for (weight, observation) in (first_weight..).zip(&self.observations) {
            for _ in 0..2 {
                starts.push(columns.len() as u32);
                columns.extend(span(0, observation.camera, CAMERA_REALS));
                columns.extend(span(first_point, observation.point, POINT_REALS));
                columns.push(weight);
            }
        }
        for weight in (first_weight..).take(count) {
            starts.push(columns.len() as u32);
            columns.push(weight);
        }
        starts.push(columns.len() as u32);
        (starts, columns)
    }
}

pub fn arguments(input: &Value) -> Result<String> {
    Ok(serde_json::to_string(&Scene::new(input)?)?)
}

pub fn errors(call: Call, input: &Value) -> Result<Evaluation> {
    super::timed(call, input, |reals| {
        let count = reals.len() / 3;
        json!({
            "reproj_error": { "elements": reals[..2], "repeated": count },
            "w_err": { "element": reals[2 * count], "repeated": count },
        })
    })
}

/// The other tools allocate the sparse matrix and write its indices inside the timed region, so this does too.
pub fn jacobian(mut call: Call, input: &Value) -> Result<Evaluation> {
    let (scene, mut starts, mut columns) = (Scene::new(input)?, Vec::new(), Vec::new());
    let times = Runs::of(input).time(|| {
        (starts, columns) = Default::default();
        (starts, columns) = scene.sparsity();
        call.run_afresh()
    })?;
    let output = json!({ "rows": sample(&starts), "cols": sample(&columns), "vals": sample(&call.result) });
    Ok(Evaluation { output, times })
}

/// As many items as one observation has entries, and the last.
fn sample<T>(items: &[T]) -> Vec<&T> {
    items.iter().take(2 * ROW_ENTRIES).chain(items.last()).collect()
}
