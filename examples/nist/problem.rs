//! Reads a nonlinear regression problem of NIST's Statistical Reference Datasets.

use std::error::Error;
use std::path::Path;

use crate::model::Model;

pub struct Problem {
    pub name: String,
    pub model: Model,
    /// The first start, the second start and the certified value, each for every parameter.
    pub points: [Vec<f64>; 3],
    pub sum_of_squares: f64,
}

impl Problem {
    /// Every `.dat` file of a folder, by name.
    pub fn read_folder(folder: &Path) -> Result<Vec<Problem>, Box<dyn Error>> {
        let mut problems = Vec::new();
        for entry in folder.read_dir().map_err(|error| format!("{}: {error}", folder.display()))? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "dat") {
                let problem = Self::parse(&std::fs::read_to_string(&path)?);
                problems.push(problem.map_err(|error| format!("{}: {error}", path.display()))?);
            }
        }
        problems.sort_by(|a, b| a.name.cmp(&b.name));
        if problems.is_empty() { Err(format!("{} has no .dat file", folder.display()).into()) } else { Ok(problems) }
    }

    pub fn parse(text: &str) -> Result<Problem, Box<dyn Error>> {
        let after = |label| text.rsplit_once(label).map(|(_, rest)| rest).ok_or(format!("there is no `{label}`"));
        let word_after = |label| after(label).map(|rest| rest.split_whitespace().next().unwrap_or_default());

        // Two lines name the model's class and count its parameters. Then come constants and the equation.
        let lines = after("Model:")?.lines().skip(2).map(str::trim);
        let formula: Vec<_> = lines.take_while(|line| !line.starts_with("Starting")).collect();
        let mut model = Model::from_table(after("Data:")?)?;
        (model.constants, model.equation) = translate(&formula)?;

        let mut points: [Vec<f64>; 3] = Default::default();
        for line in after("Start 2")?.lines() {
            if let [name, "=", first, second, certified, _deviation] = line.split_whitespace().collect::<Vec<_>>()[..] {
                model.parameters.push(name.to_owned());
                for (point, number) in points.iter_mut().zip([first, second, certified]) {
                    point.push(number.parse()?);
                }
            }
        }
        let sum_of_squares = word_after("Residual Sum of Squares:")?.parse()?;
        Ok(Problem { name: word_after("Dataset Name:")?.to_owned(), model, points, sum_of_squares })
    }
}

/// From Fortran's notation to statements that define the constants, and the equation without its error term.
fn translate(lines: &[&str]) -> Result<(String, String), &'static str> {
    let mut equations: Vec<String> = Vec::new();
    for line in lines {
        let line = line.replace("**", "^").replace('[', "(").replace(']', ")").replace("arctan", "atan");
        match equations.last_mut() {
            Some(unfinished) if !line.contains('=') => *unfinished += &format!(" {line}"),
            _ if line.is_empty() => {}
            _ => equations.push(line),
        }
    }
    let last = equations.pop().ok_or("there is no equation")?;
    let without_error = last.trim_end().strip_suffix('e').and_then(|rest| rest.trim_end().strip_suffix('+'));
    let constants: String = equations.iter().map(|constant| format!("let {constant}; ")).collect();
    Ok((format!("let pi = PI; {constants}"), without_error.ok_or("the equation does not end in `+ e`")?.to_owned()))
}

/// A made-up problem in NIST's format, whose residuals at the answer are 0.1, -0.2 and 0.1.
#[cfg(test)]
pub const SAMPLE: &str = "
Dataset Name:  Sample
Data:          1 Response, 1 Predictor
Model:         Miscellaneous Class
               2 Parameters (b1 and b2)

               two = 2.0E0
               y = b1**two * exp[0*x]
                   + 4*b2*x * arctan[1]/pi  +  e

          Starting values                  Certified Values
        Start 1     Start 2           Parameter     Standard Deviation
  b1 =   9           2.5          3.0000000000E+00  1.0E-01
  b2 =   9           0.4          5.0000000000E-01  1.0E-01

Residual Sum of Squares:                    6.0000000000E-02

Data:   y          x
       9.6E0      1E0
       9.8E0      2E0
      10.6E0      3E0
";
