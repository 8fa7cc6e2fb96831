//! Turns an equation and a table of data into a program.

use std::error::Error;

use gradlift::jit::Context;

#[derive(Clone, Default)]
pub struct Model {
    /// Such as `y = a * exp(-k * x)`.
    pub equation: String,
    /// Statements that come before the equation.
    pub constants: String,
    pub parameters: Vec<String>,
    pub columns: Vec<(String, Vec<f64>)>,
}

impl Model {
    /// Reads a line of names and lines of numbers, separated by commas or spaces.
    pub fn from_table(text: &str) -> Result<Model, Box<dyn Error>> {
        let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty());
        let mut rows = lines.map(|line| match line.contains(',') {
            true => line.split(',').map(str::trim).collect(),
            false => line.split_whitespace().collect::<Vec<_>>(),
        });
        let names = rows.next().ok_or("the table is empty")?;
        let mut columns: Vec<_> = names.iter().map(|name| (name.to_string(), Vec::new())).collect();
        for row in rows {
            if row.len() != names.len() {
                return Err(format!("the row {row:?} does not fit the header {names:?}").into());
            }
            for ((_, column), cell) in columns.iter_mut().zip(row) {
                column.push(cell.parse().map_err(|_| format!("`{cell}` is not a number"))?);
            }
        }
        Ok(Model { columns, ..Model::default() })
    }

    /// A program with the entries `residuals` and `sum_of_squares`. Each takes the parameters, and the columns as data.
    pub fn source(&self) -> Result<String, &'static str> {
        let (observed, predicted) = self.equation.split_once('=').ok_or("the equation has no `=`")?;
        let columns = self.columns.iter().map(|(name, _)| name);
        let typed = self.parameters.iter().map(|name| format!("{name}: real, "));
        let signature: String = typed.chain(columns.clone().map(|name| format!("data {name}: [real], "))).collect();
        let arguments: String = self.parameters.iter().chain(columns.clone()).map(|name| format!("{name}, ")).collect();
        let cells: String = columns.map(|name| format!("let {name} = {name}[row_]; ")).collect();
        let (constants, first) = (&self.constants, &self.columns[0].0);
        Ok(format!(
            "fn residuals({signature}) -> [real] {{
                build(len({first}), |row_| {{
                    {constants}{cells}
                    ({predicted}) - ({observed})
                }})
            }}
            fn sum_of_squares({signature}) -> real {{ sum(map(residuals({arguments}), |r| r^2)) }}"
        ))
    }

    pub fn bind<'data, F>(&'data self, mut context: Context<'data, F>) -> Result<Context<'data, F>, gradlift::Error> {
        for (name, column) in &self.columns {
            context.bind(name, column)?;
        }
        Ok(context)
    }
}
