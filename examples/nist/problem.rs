//! Reads a nonlinear regression problem of NIST's Statistical Reference Datasets.

use std::error::Error;
use std::path::Path;

use gradlift::drivers::Table;

pub struct Problem {
    pub name: String,
    pub equation: String,
    pub table: Table,
    pub parameters: Vec<Parameter>,
}

/// With its certified value and standard error.
pub struct Parameter {
    pub name: String,
    pub starts: [f64; 2],
    pub value: f64,
    pub error: f64,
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
        let name = after("Dataset Name:")?.split_whitespace().next().unwrap_or_default();

        // Two lines name the model's class and count its parameters. Then may come a value of `pi`, and the equation.
        let lines = after("Model:")?.lines().skip(2).map(str::trim).take_while(|line| !line.starts_with("Starting"));
        let written = lines.filter(|line| !line.starts_with("pi =")).collect::<Vec<_>>().join(" ");
        let written = written.replace('[', "(").replace(']', ")").replace("arctan", "atan");
        let without_error = written.trim_end().strip_suffix('e').and_then(|rest| rest.trim_end().strip_suffix('+'));
        let equation = without_error.ok_or("the equation does not end in `+ e`")?.to_owned();

        let mut parameters = Vec::new();
        for line in after("Start 2")?.lines() {
            if let [name, "=", first, second, value, error] = line.split_whitespace().collect::<Vec<_>>()[..] {
                let starts = [first.parse()?, second.parse()?];
                parameters.push(Parameter { name: name.into(), starts, value: value.parse()?, error: error.parse()? });
            }
        }
        Ok(Problem { name: name.into(), equation, table: Table::new(name, text.as_bytes()), parameters })
    }
}

/// A made-up problem in NIST's format, whose residuals at the answer are 0.1, -0.2 and 0.1.
#[cfg(test)]
pub const SAMPLE: &str = "
Dataset Name:  Sample
Data:          1 Response, 1 Predictor
Model:         Miscellaneous Class
               2 Parameters (b1 and b2)

               pi = 3.141592653589793E0
               y = b1**2 * exp[0*x]
                   + 4*b2*x * arctan[1]/pi  +  e

          Starting values                  Certified Values
        Start 1     Start 2           Parameter     Standard Deviation
  b1 =   9           2.5          3.0000000000E+00  6.2360956446E-02
  b2 =   9           0.4          5.0000000000E-01  1.7320508076E-01

Residual Sum of Squares:                    6.0000000000E-02

Data:   y          x
       9.6E0      1E0
       9.8E0      2E0
      10.6E0      3E0
";
