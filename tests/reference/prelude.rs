//! The prelude functions that generated programs call, each written from its definition.

use std::cmp::Ordering;

use gradlift::types::typed::{Operator, Type};

use super::interpreter::{Flow, Interpreter};
use super::number::Number;
use super::value::Value::{self, Int, Real};

fn total(terms: impl IntoIterator<Item = Number>) -> Number {
    terms.into_iter().fold(0.0.into(), |sum, term| sum + term)
}

fn dot<'p>(left: &Value, right: &Value) -> Value<'p> {
    Real(total(left.reals().into_iter().zip(right.reals()).map(|(left, right)| left * right)))
}

fn matvec<'p>(matrix: &Value, vector: &Value) -> Value<'p> {
    matrix.items().iter().map(|row| dot(row, vector)).collect()
}

fn transpose<'p>(matrix: &Value<'p>) -> Value<'p> {
    let column = |index: usize| matrix.items().iter().map(|row| row.items()[index].clone()).collect::<Value>();
    (0..matrix.items().first().map_or(0, |row| row.items().len())).map(column).collect()
}

fn rows(matrix: &Value) -> Vec<Vec<Number>> {
    matrix.items().iter().map(Value::reals).collect()
}

/// Column by column, taking each one's outer product off the rest of the lower triangle.
fn cholesky<'p>(mut rows: Vec<Vec<Number>>) -> Value<'p> {
    for column in 0..rows.len() {
        let root = rows[column][column].apply("sqrt");
        rows[column][column + 1..].fill(0.0.into());
        rows[column][column] = root.clone();
        for i in column + 1..rows.len() {
            rows[i][column] = rows[i][column].clone() / root.clone();
            for j in column + 1..=i {
                rows[i][j] = rows[i][j].clone() - rows[i][column].clone() * rows[j][column].clone();
            }
        }
    }
    rows.into_iter().map(|row| row.into_iter().collect::<Value>()).collect()
}

fn solve_lower<'p>(rows: Vec<Vec<Number>>, side: Vec<Number>) -> Value<'p> {
    let mut found: Vec<Number> = Vec::new();
    for (row, side) in rows.into_iter().zip(side) {
        let known = total(row.iter().zip(&found).map(|(weight, x)| weight.clone() * x.clone()));
        found.push((side - known) / row[found.len()].clone());
    }
    found.into_iter().collect()
}

/// Clears the upper triangle from the last column back, with the largest pivot each time.
fn solve<'p>(mut rows: Vec<Vec<Number>>, mut side: Vec<Number>) -> Value<'p> {
    for column in (0..rows.len()).rev() {
        let size = |&row: &usize| rows[row][column].value().abs();
        let best = (0..=column).max_by(|a, b| size(a).total_cmp(&size(b))).unwrap();
        rows.swap(best, column);
        side.swap(best, column);
        for i in 0..column {
            let factor = rows[i][column].clone() / rows[column][column].clone();
            side[i] = side[i].clone() - factor.clone() * side[column].clone();
            let pivots = rows[column][..column].to_vec();
            for (entry, pivot) in rows[i].iter_mut().zip(pivots) {
                *entry = entry.clone() - factor.clone() * pivot;
            }
        }
    }
    solve_lower(rows, side)
}

fn logsumexp(terms: Vec<Number>) -> Number {
    let shift = terms.iter().map(Number::value).fold(f64::NEG_INFINITY, f64::max);
    total(terms.into_iter().map(|term| (term - shift).apply("exp"))).apply("log") + shift
}

/// The larger of two numbers if `side` is `Greater`. A tie is split evenly.
fn extreme<'p>(side: Ordering, left: &Value<'p>, right: &Value<'p>) -> Value<'p> {
    let order = match (left, right) {
        (Int(left), Int(right)) => left.cmp(right),
        _ => match left.real().value().partial_cmp(&right.real().value()) {
            None | Some(Ordering::Equal) => return Real((left.real() + right.real()) * 0.5),
            Some(order) => order,
        },
    };
    if order == side { left.clone() } else { right.clone() }
}

fn first_extreme(side: Ordering, array: &Value) -> usize {
    let values = array.floats();
    (0..values.len())
        .fold(0, |best, index| if values[index].partial_cmp(&values[best]) == Some(side) { index } else { best })
}

fn elements<'p>(mut list: &Value<'p>) -> Vec<Value<'p>> {
    let mut elements = Vec::new();
    while let [head, tail] = list.items() {
        elements.push(head.clone());
        list = tail;
    }
    elements
}

fn list<'p>(elements: &[Value<'p>]) -> Value<'p> {
    elements.iter().rfold(Value::unit(), |tail, head| Value::Data(1, vec![head.clone(), tail].into()))
}

impl<'p> Interpreter<'p> {
    pub(super) fn prelude(&self, name: &str, types: &[Type], arguments: &[Value<'p>]) -> Flow<'p> {
        let lengths =
            arguments.iter().map(|argument| if let Value::Data(_, items) = argument { items.len() } else { 0 });
        self.burn(if name == "len" { 1 } else { lengths.sum() })?;
        if let [Real(x)] = arguments
            && let Some(result) = x.elementary(name)
        {
            return Ok(Real(result));
        }
        let call = |f, arguments: &[&Value<'p>]| self.call(f, arguments.iter().copied().cloned().collect());
        let map = |items: &[Value<'p>], f| items.iter().map(|item| call(f, &[item])).collect::<Flow>();
        Ok(match (name, arguments) {
            ("PI", []) => Real(std::f64::consts::PI.into()),
            ("real", [n]) => Real((n.int() as f64).into()),
            ("int", [x]) => Int(x.real().value() as i64),
            ("abs", [n]) => Int(n.int().abs()),
            ("div", [a, b]) => self.arithmetic(Operator::Divide, a, b)?,
            ("max", [a, b]) => extreme(Ordering::Greater, a, b),
            ("min", [a, b]) => extreme(Ordering::Less, a, b),
            ("clamp", [x, low, high]) => extreme(Ordering::Less, &extreme(Ordering::Greater, x, low), high),
            ("hypot", [x, y]) => Real((x.real().powi(2) + y.real().powi(2)).apply("sqrt")),
            ("logaddexp", [x, y]) => Real(logsumexp(vec![x.real(), y.real()])),

            ("len", [a]) => Int(a.items().len() as i64),
            ("build", [n, f]) => (0..n.int()).map(|index| call(f, &[&Int(index)])).collect::<Flow>()?,
            ("fill", [n, x]) => (0..n.int()).map(|_| x.clone()).collect(),
            ("map", [a, f]) => map(a.items(), f)?,
            ("zip_with", [a, b, f]) => {
                a.items().iter().zip(b.items()).map(|(a, b)| call(f, &[a, b])).collect::<Flow>()?
            }
            ("fold", [a, start, f]) => {
                a.items().iter().try_fold(start.clone(), |state, item| call(f, &[&state, item]))?
            }
            ("scan", [a, start, f]) => {
                let mut state = start.clone();
                let step = |item| call(f, &[&state, item]).inspect(|next| state = next.clone());
                a.items().iter().map(step).collect::<Flow>()?
            }
            ("filter", [a, keep]) => {
                let verdicts = map(a.items(), keep)?;
                a.items()
                    .iter()
                    .zip(verdicts.items())
                    .filter(|(_, kept)| kept.is_true())
                    .map(|(item, _)| item.clone())
                    .collect()
            }
            ("push", [a, x]) => a.items().iter().chain([x]).cloned().collect(),
            ("concat", [a, b]) => a.items().iter().chain(b.items()).cloned().collect(),
            ("reverse", [a]) => a.items().iter().rev().cloned().collect(),
            ("flatten", [a]) => {
                self.burn(a.items().iter().map(|row| row.items().len()).sum())?;
                a.items().iter().flat_map(Value::items).cloned().collect()
            }
            ("sort", [a]) => {
                let mut sorted = a.reals();
                // Adding zero makes the two zeros equal.
                sorted.sort_by(|left, right| (left.value() + 0.0).total_cmp(&(right.value() + 0.0)));
                sorted.into_iter().collect()
            }

            ("sum", [a]) => match a.items() {
                [] if types == [Type::Int] => Int(0),
                [] => Real(0.0.into()),
                [first, rest @ ..] => {
                    rest.iter().try_fold(first.clone(), |sum, item| self.arithmetic(Operator::Add, &sum, item))?
                }
            },
            ("product", [a]) => Real(a.reals().into_iter().fold(1.0.into(), |product, factor| product * factor)),
            ("dot", [a, b]) => dot(a, b),
            ("norm", [a]) if a.floats().iter().all(|&element| element == 0.0) => Real(0.0.into()),
            ("norm", [a]) => Real(dot(a, a).real().apply("sqrt")),
            ("maximum", [a]) => a.items()[first_extreme(Ordering::Greater, a)].clone(),
            ("minimum", [a]) => a.items()[first_extreme(Ordering::Less, a)].clone(),
            ("argmax", [a]) => Int(first_extreme(Ordering::Greater, a) as i64),
            ("argmin", [a]) => Int(first_extreme(Ordering::Less, a) as i64),
            ("logsumexp", [a]) => Real(logsumexp(a.reals())),
            ("softmax", [a]) => {
                let normaliser = logsumexp(a.reals());
                a.map_reals(|term| (term - normaliser.clone()).apply("exp"))
            }
            ("transpose", [m]) => transpose(m),
            ("matvec", [m, v]) => self.burn(m.items().len() * v.items().len()).map(|()| matvec(m, v))?,
            ("matmul", [a, b]) => {
                self.burn(a.items().len() * b.reals().len())?;
                let columns = transpose(b);
                a.items().iter().map(|row| matvec(&columns, row)).collect()
            }
            ("cholesky", [m]) => self.burn(m.items().len().pow(3) / 3).map(|()| cholesky(rows(m)))?,
            ("solve", [m, b]) => self.burn(m.items().len().pow(3) / 2).map(|()| solve(rows(m), b.reals()))?,
            ("solve_lower", [m, b]) => self.burn(m.items().len().pow(2)).map(|()| solve_lower(rows(m), b.reals()))?,

            ("to_list", [a]) => list(a.items()),
            ("to_array", [l]) => elements(l).into_iter().collect(),
            ("list_len", [l]) => Int(elements(l).len() as i64),
            ("list_map", [l, f]) => list(map(&elements(l), f)?.items()),
            ("list_fold", [l, start, f]) => {
                elements(l).iter().try_rfold(start.clone(), |state, item| call(f, &[item, &state]))?
            }
            _ => self.chance(name, arguments)?,
        })
    }
}
