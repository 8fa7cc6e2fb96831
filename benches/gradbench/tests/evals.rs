//! Each eval's primal against a value worked out by hand, and its derivative against differences of the primal.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

struct Tool {
    module: &'static str,
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Tool {
    fn start(module: &'static str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gradlift-bench"));
        let mut child = command.arg("tool").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut tool = Self { module, output: BufReader::new(child.stdout.take().unwrap()), child };
        assert_eq!(tool.ask(json!({"id": 0, "kind": "start", "eval": module}))["tool"], "gradlift");
        let response = tool.ask(json!({"id": 1, "kind": "define", "module": module}));
        assert_eq!(response["success"], true, "{response}");
        tool
    }

    fn ask(&mut self, message: Value) -> Value {
        self.child.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        let response: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(response["id"], message["id"]);
        response
    }

    fn evaluate(&mut self, function: &str, input: &Value) -> Value {
        self.ask(json!({"id": 2, "kind": "evaluate", "module": self.module, "function": function, "input": input}))
    }

    fn output(&mut self, function: &str, input: &Value) -> Value {
        let response = self.evaluate(function, input);
        assert_eq!(response["success"], true, "{response}");
        response["output"].clone()
    }

    fn reals(&mut self, function: &str, input: &Value) -> Vec<f64> {
        let output = self.output(function, input);
        leaves(&output, "").iter().map(|path| output.pointer(path).unwrap().as_f64().unwrap()).collect()
    }

    /// The slopes of the function's reals, for each number under the paths of `input`.
    fn differences(&mut self, function: &str, input: &Value, paths: &[&str]) -> Vec<Vec<f64>> {
        const STEP: f64 = 1e-6;
        let column = |path: String| {
            let [above, below] = [STEP, -STEP].map(|step| {
                let mut moved = input.clone();
                let number = moved.pointer_mut(&path).unwrap();
                *number = json!(number.as_f64().unwrap() + step);
                self.reals(function, &moved)
            });
            above.iter().zip(below).map(|(above, below)| (above - below) / (2.0 * STEP)).collect()
        };
        paths.iter().flat_map(|path| leaves(input, path)).map(column).collect()
    }

    /// Checks the gradient of the primal's last real.
    fn check_gradient(&mut self, [primal, gradient]: [&str; 2], input: &Value, paths: &[&str]) {
        let expected: Vec<f64> = self.differences(primal, input, paths).iter().map(|c| c[c.len() - 1]).collect();
        assert_close(&self.reals(gradient, input), &expected);
    }
}

impl Drop for Tool {
    fn drop(&mut self) {
        _ = self.child.wait();
    }
}

/// The paths of the numbers under `path`, depth first.
fn leaves(root: &Value, path: &str) -> Vec<String> {
    match root.pointer(path).unwrap() {
        Value::Array(items) => (0..items.len()).flat_map(|i| leaves(root, &format!("{path}/{i}"))).collect(),
        Value::Object(members) => members.keys().flat_map(|name| leaves(root, &format!("{path}/{name}"))).collect(),
        _ => vec![path.into()],
    }
}

#[track_caller]
fn assert_close(actual: &[f64], expected: &[f64]) {
    let is_close = |(a, e): (&f64, &f64)| (a - e).abs() <= 1e-6 * e.abs().max(1.0);
    assert!(actual.len() == expected.len() && actual.iter().zip(expected).all(is_close), "{actual:?} {expected:?}");
}

fn wavy(height: usize, width: usize) -> Value {
    (0..height).map(|i| (0..width).map(|j| ((1 + i * width + j) as f64).sin()).collect::<Value>()).collect()
}

#[test]
fn hello() {
    let mut tool = Tool::start("hello");
    assert_eq!([tool.output("square", &json!(3.0)), tool.output("double", &json!(3.0))], [9.0, 6.0]);
}

#[test]
fn runs_are_repeated_and_failures_answered() {
    let mut tool = Tool::start("lse");
    let response = tool.evaluate("primal", &json!({"x": [0.0], "min_runs": 3, "min_seconds": 0}));
    assert_eq!(response["timings"].as_array().unwrap().len(), 3);
    assert_eq!(tool.evaluate("primal", &json!({}))["error"], "the input has no `x`");
    assert_eq!(tool.evaluate("primal", &json!({"x": []}))["success"], false);
    assert_eq!(tool.evaluate("other", &json!({}))["error"], "`lse` has no function `other`");
    assert_eq!(tool.ask(json!({"id": 3, "kind": "define", "module": "other"}))["success"], false);
    tool.ask(json!({"id": 4, "kind": "unheard of"}));
}

#[test]
fn llsq() {
    let (mut tool, input) = (Tool::start("llsq"), json!({"x": [1.0, 2.0, 3.0], "n": 3}));
    assert_close(&tool.reals("primal", &input), &[(9.0 + 1.0 + 25.0) / 2.0]);
    tool.check_gradient(["primal", "gradient"], &input, &["/x"]);
}

#[test]
fn lse() {
    let (mut tool, input) = (Tool::start("lse"), json!({"x": [1000.0, 1000.0 + 3_f64.ln()]}));
    assert_close(&tool.reals("primal", &input), &[1000.0 + 4_f64.ln()]);
    assert_close(&tool.reals("gradient", &input), &[0.25, 0.75]);
}

#[test]
fn gmm() {
    let mut tool = Tool::start("gmm");
    // A standard normal density at 2, and the density at 1 of χ² with two degrees of freedom.
    let input = json!({"alpha": [0.3], "mu": [[0.0]], "q": [[0.0]], "l": [[]], "x": [[2.0]], "m": 0, "gamma": 1.0});
    assert_close(&tool.reals("objective", &input), &[-2.0 - std::f64::consts::TAU.ln() / 2.0 - 0.5 - 2_f64.ln()]);
    let input = json!({
        "alpha": [0.3, -0.2], "mu": wavy(2, 3), "q": wavy(2, 3), "l": wavy(2, 3), "x": wavy(5, 3), "m": 1, "gamma": 0.7,
    });
    tool.check_gradient(["objective", "jacobian"], &input, &["/alpha", "/mu", "/q", "/l"]);
}

#[test]
fn ode() {
    // The solution is a polynomial that the method follows exactly.
    let (mut tool, input) = (Tool::start("ode"), json!({"x": [1.0, 2.0, 3.0], "s": 4}));
    assert_close(&tool.reals("primal", &input), &[2.0, 4.0, 8.0]);
    assert_close(&tool.reals("gradient", &input), &[8.0, 4.0, 8.0 / 3.0]);
}

#[test]
fn det() {
    let (mut tool, input) = (Tool::start("det"), json!({"A": [1, 2, 3, 0, 4, 5, 1, 0, 6], "ell": 3}));
    assert_close(&tool.reals("primal", &input), &[22.0]);
    assert_close(&tool.reals("gradient", &input), &[24.0, 5.0, -4.0, -12.0, 3.0, 2.0, -2.0, -5.0, 4.0]);
}

#[test]
fn lstm() {
    let mut tool = Tool::start("lstm");
    // With no weights the gates are half open, so the cell is halved and half of its `tanh` comes out.
    let input = json!({
        "main_params": vec![[0; 4]; 2], "extra_params": [[1], [1], [0]], "state": [[0], [2]], "sequence": [[0], [1]],
    });
    let prediction = 1_f64.tanh() / 2.0;
    assert_close(&tool.reals("objective", &input), &[(prediction.exp() + 2.0).ln() - prediction]);
    let input =
        json!({"main_params": wavy(4, 12), "extra_params": wavy(3, 3), "state": wavy(4, 3), "sequence": wavy(5, 3)});
    tool.check_gradient(["objective", "jacobian"], &input, &["/main_params", "/extra_params"]);
}

#[test]
fn kmeans() {
    let mut tool = Tool::start("kmeans");
    let input = json!({"points": [[0, 0], [2, 4], [10, 10]], "centroids": [[0, 1], [9, 12]]});
    assert_close(&tool.reals("cost", &input), &[1.0 + 13.0 + 5.0]);
    assert_eq!(tool.output("dir", &input), json!([[-1.0, -1.0], [-1.0, 2.0]]));
}

#[test]
fn ba() {
    let mut tool = Tool::start("ba");
    // A quarter turn about the z axis takes the point to (0, 1, 2) before the camera.
    let camera = [0.0, 0.0, std::f64::consts::FRAC_PI_2, 1.0, 1.0, 1.0, 4.0, 5.0, 6.0, 2.0, 8.0];
    let input = json!({"n": 2, "m": 3, "p": 4, "cam": camera, "x": [2.0, 1.0, 3.0], "w": 0.5, "feat": [1.0, 4.0]});
    assert_close(&tool.reals("objective", &input), &[2.0, 3.0, 4.0, 0.75, 4.0]);

    let columns = tool.differences("objective", &input, &["/cam", "/x", "/w"]);
    let entries: Vec<f64> =
        (0..2).flat_map(|row| columns.iter().map(move |column| column[row])).chain([-1.0]).collect();
    let starts = (0..8).map(|row| 15 * row).chain(120..=124).chain([124]);
    let row = (0..11).chain(22..25).chain([31]);
    let indices = starts.chain(row.clone()).chain(row).chain([34]).map(f64::from);
    assert_close(&tool.reals("jacobian", &input), &indices.chain(entries).collect::<Vec<_>>());
}

#[test]
fn ht() {
    const BONES: i32 = 22;
    let mut tool = Tool::start("ht");
    let shift = |x: f64| json!([[1, 0, 0, x], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]);
    let model = json!({
        "parents": (-1..BONES - 1).collect::<Value>(),
        "base_relatives": vec![shift(0.1); BONES as usize],
        "inverse_base_absolutes": (1..=BONES).map(|bone| shift(-0.1 * f64::from(bone))).collect::<Value>(),
        "base_positions": [[1, 0, 0, 1], [0, 1, 0, 1], [0, 0, 1, 1]],
        "weights": vec![[1.0 / f64::from(BONES); BONES as usize]; 3],
        "triangles": [[0, 1, 2]],
        "is_mirrored": true,
    });
    let data = json!({"model": model, "correspondences": [0], "points": [[1.0, 2.0, 3.0]]});
    for (us, at_rest) in [(json!([]), [2.0, 2.0, 3.0]), (json!([[0.2, 0.3]]), [1.2, 1.7, 2.5])] {
        let mut input = json!({"theta": vec![0.0; 26], "us": us, "data": data});
        assert_close(&tool.reals("objective", &input), &at_rest);
        input["theta"] = wavy(1, 26)[0].take();
        let columns = tool.differences("objective", &input, &["/us", "/theta"]);
        let rows: Vec<f64> = (0..3).flat_map(|row| columns.iter().map(move |column| column[row])).collect();
        assert_close(&tool.reals("jacobian", &input), &rows);
    }
}

/// The results are those that GradBench expects.
#[test]
fn nested_descents() {
    let (mut particle, mut saddle) = (Tool::start("particle"), Tool::start("saddle"));
    for modes in ["ff", "fr", "rf", "rr"] {
        assert_close(&particle.reals(modes, &json!({"w": 0.0})), &[0.207_191_874_648_611_6]);
        let point: Vec<f64> = saddle.reals(modes, &json!({"start": [1.0, 1.0]})).iter().map(|x| x * 1e6).collect();
        assert_close(&point, &[8.246_324_826_140_356; 4]);
    }
}
