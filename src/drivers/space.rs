//! The space that a driver moves in: the entry's reals with their names, the set that each lies in, and their starts.

use std::borrow::Cow;
use std::ops::Range;

use serde_value::Value;

use super::inputs::{Arguments, Source};
use super::model::{Model, Parameter};
use super::sets::{Chart, Set};
use super::{input, labels};
use crate::error::{Diagnostic, Error, ErrorKind, Outcome};
use crate::jit::Context;
use crate::source::quoted;
use crate::types::suggest;
use crate::types::typed::AttributeKind;

/// The most reals that `#[len]` may give one parameter.
const MOST_REALS: usize = 1 << 24;

/// A differentiated parameter of the entry.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Variable {
    pub name: String,
    /// Its place among all the reals.
    pub reals: Range<usize>,
    /// Its lengths, if it is a real or a rectangular array of them.
    pub shape: Option<Vec<usize>>,
}

#[derive(Clone)]
pub(super) struct Space {
    pub chart: Chart,
    pub names: Vec<String>,
    pub variables: Vec<Variable>,
    /// How many coordinates there are.
    pub dimension: usize,
    /// The start value of each real that was given one.
    pub given: Vec<Option<f64>>,
    blocks: Vec<Block>,
}

#[derive(Clone)]
struct Block {
    set: Set,
    reals: Range<usize>,
    coordinates: Range<usize>,
}

/// What the attributes say of one parameter.
#[derive(Clone, Default)]
struct Attributes {
    lengths: Option<Vec<usize>>,
    lower: Option<Vec<f64>>,
    upper: Option<Vec<f64>>,
    structure: Option<AttributeKind>,
}

impl Space {
    /// Binds the arguments in `context`. It adds one of the right shape for each parameter that has no start value.
    pub fn new<'a, F>(
        (model, parameters): (&Model, &[Parameter]),
        arguments: &mut Arguments<'a>,
        context: &mut Context<'a, F>,
        chart: Chart,
    ) -> Result<Self, Error> {
        let attributes = evaluate_attributes(model, parameters, arguments)?;
        let unknowns = || parameters.iter().zip(&attributes).filter(|(parameter, _)| parameter.is_differentiated);
        let starts: Vec<bool> = unknowns().map(|(parameter, _)| arguments.get(&parameter.name).is_some()).collect();
        for ((parameter, attributes), _) in unknowns().zip(&starts).filter(|(_, has_start)| !**has_start) {
            let value = blank(parameter, attributes).map_err(|fault| model.error(fault.at(parameter.span)))?;
            arguments.found.push((parameter.name.clone(), Source::Serde(Cow::Owned(value))));
        }
        arguments.bind(context, |name| parameters.iter().any(|parameter| parameter.name == name))?;

        let (point, (names, variables, given, blocks)) = (context.point()?, Default::default());
        let (mut space, positions) =
            (Self { chart, names, variables, dimension: 0, given, blocks }, labels::positions(point.len()));
        for ((parameter, attributes), has_start) in unknowns().zip(starts) {
            let (value, first) = (context.unflatten(&parameter.name, &positions)?, space.names.len());
            space.names.extend(labels::name_positions(&parameter.name, &value)?);
            let reals = first..space.names.len();
            space.given.extend(point[reals.clone()].iter().map(|&real| has_start.then_some(real)));
            space.variables.push(Variable { name: parameter.name.clone(), reals, shape: shape(&value) });
            space
                .add_blocks(model, attributes, &value, parameter.rank)
                .map_err(|fault| model.error(fault.at(parameter.span)))?;
        }
        if let Some((name, ..)) = model.bounds.iter().find(|(name, ..)| !space.names.iter().any(|it| covers(name, it)))
        {
            let known = space.variables.iter().map(|variable| variable.name.as_str());
            let fault = input(format!("there is no parameter {} to bound", quoted(name)));
            return Err(fault.maybe_help(suggest::choose_among(name, known)).into());
        }
        match space.dimension {
            0 => Err(input("the model has no parameter that can move")
                .help("a parameter is a real that is not `data`")
                .into()),
            _ => Ok(space),
        }
    }

    /// Covers the last variable, whose value has this shape and this many levels of arrays.
    fn add_blocks(&mut self, model: &Model, attributes: &Attributes, value: &Value, rank: usize) -> Outcome<()> {
        let Variable { name, reals, .. } = self.variables.last().cloned().expect("it was just added");
        if let Some(lengths) = attributes.lengths.as_ref().filter(|lengths| !has_lengths(value, lengths)) {
            return Err(input(format!("the start value of `{name}` does not have the lengths {lengths:?}")));
        }
        let bounds = self.bounds(model, attributes, &name, reals.clone())?;
        let Some(structure) = attributes.structure else {
            let sets = bounds.chunk_by(|a, b| a == b).map(|run| match run[0] {
                (low, high) if low == high => (Set::Fixed(low), run.len()),
                (low, high) => (Set::Interval(low, high), run.len()),
            });
            sets.for_each(|(set, count)| self.push(set, count));
            return Ok(());
        };
        let (low, high) = bounds.first().copied().unwrap_or((f64::NEG_INFINITY, f64::INFINITY));
        let may_be_bounded = structure == AttributeKind::Ordered && low < high;
        if bounds.iter().any(|&it| it != (low, high)) || (!may_be_bounded && (low.is_finite() || high.is_finite())) {
            return Err(input(format!("these bounds do not go with the attributes of `{name}`")));
        }
        let mut parts = Vec::new();
        descend(value, rank - if structure == AttributeKind::CholeskyCorr { 2 } else { 1 }, &mut parts);
        for part in parts {
            match (structure, shape(part).as_deref()) {
                (AttributeKind::Ordered, Some(&[count])) => self.push(Set::Ordered(low, high), count),
                (AttributeKind::Simplex, Some(&[count])) if count > 0 => self.push(Set::Simplex, count),
                (AttributeKind::CholeskyCorr, Some(&[rows, columns])) if rows == columns => {
                    self.push(Set::CholeskyCorr(rows), rows * rows);
                }
                (AttributeKind::CholeskyCorr, _) => {
                    return Err(input(format!("`{name}` must be square, and not empty")));
                }
                _ => return Err(input(format!("`{name}` is empty, so it cannot sum to 1"))),
            }
        }
        Ok(())
    }

    /// Those of each real: the tightest of its attributes' and the model's.
    fn bounds(&self, model: &Model, of: &Attributes, name: &str, reals: Range<usize>) -> Outcome<Vec<(f64, f64)>> {
        let counts = of.lower.iter().chain(&of.upper).map(Vec::len);
        if let Some(count) = counts.into_iter().find(|&count| count != 1 && count != reals.len()) {
            return Err(input(format!("`{name}` holds {} reals, but has {count} bounds", reals.len())));
        }
        let bounds = self.names[reals].iter().enumerate().map(|(index, name)| {
            let own = |bounds: &Option<Vec<f64>>, none| bounds.as_ref().map_or(none, |it| it[index % it.len()]);
            let others = model.bounds.iter().filter(|(bounded, ..)| covers(bounded, name)).map(|it| (it.1, it.2));
            let mut all = others.chain([(own(&of.lower, f64::NEG_INFINITY), own(&of.upper, f64::INFINITY))]);
            all.try_fold((f64::NEG_INFINITY, f64::INFINITY), |(low, high), (lower, upper)| {
                let tight = (low.max(lower), high.min(upper));
                let is_empty = tight.0 > tight.1 || tight.0 == f64::INFINITY || tight.1 == f64::NEG_INFINITY;
                match lower.is_nan() || upper.is_nan() {
                    true => Err(input(format!("a bound of `{name}` is NaN"))),
                    false if is_empty => {
                        Err(input(format!("`{name}` cannot be at least {} and at most {}", tight.0, tight.1)))
                    }
                    false => Ok(tight),
                }
            })
        });
        bounds.collect()
    }

    fn push(&mut self, set: Set, count: usize) {
        let (first, start) = (self.blocks.last().map_or(0, |block| block.reals.end), self.dimension);
        self.dimension += set.dimension(self.chart, count);
        match self.blocks.last_mut() {
            Some(last) if last.set == set && matches!(set, Set::Interval(..)) => {
                (last.reals.end, last.coordinates.end) = (first + count, self.dimension);
            }
            _ => self.blocks.push(Block { set, reals: first..first + count, coordinates: start..self.dimension }),
        }
    }

    /// Writes the reals that have the coordinates `u`, and gives the log Jacobian.
    pub fn constrain(&self, u: &[f64], x: &mut [f64]) -> f64 {
        let each = |it: &Block| it.set.constrain(self.chart, &u[it.coordinates.clone()], &mut x[it.reals.clone()]);
        self.blocks.iter().map(each).sum()
    }

    pub fn reals(&self, u: &[f64]) -> Vec<f64> {
        let mut x = vec![0.0; self.names.len()];
        self.constrain(u, &mut x);
        x
    }

    /// Turns a gradient by the reals into one by the coordinates, with that of the log Jacobian.
    pub fn pull_back(&self, (u, x): (&[f64], &[f64]), by_x: &[f64], by_u: &mut [f64]) {
        for Block { set, reals, coordinates } in &self.blocks {
            let at = (&u[coordinates.clone()], &x[reals.clone()]);
            set.pull_back(self.chart, at, &by_x[reals.clone()], &mut by_u[coordinates.clone()]);
        }
    }

    /// How many directions of [`Chart::Boxed`] move no real.
    pub fn spare_coordinates(&self) -> usize {
        self.blocks.iter().filter(|block| block.set == Set::Simplex).count()
    }

    /// The bounds of each coordinate of [`Chart::Boxed`].
    pub fn faces(&self) -> Vec<(f64, f64)> {
        self.blocks.iter().flat_map(|block| (0..block.coordinates.len()).map(|index| block.set.faces(index))).collect()
    }

    /// The coordinates of the start values. A real that has none takes what `prefer` gives, if its bounds allow that.
    /// Otherwise `draw` gives its coordinate in [`Chart::Open`].
    pub fn start(&self, mut prefer: impl FnMut() -> Option<f64>, mut draw: impl FnMut() -> f64) -> Outcome<Vec<f64>> {
        let mut u = vec![0.0; self.dimension];
        for Block { set, reals, coordinates } in &self.blocks {
            let open: Vec<f64> = (0..set.dimension(Chart::Open, reals.len())).map(|_| draw()).collect();
            let mut x = vec![0.0; reals.len()];
            set.constrain(Chart::Open, &open, &mut x);
            for (x, given) in x.iter_mut().zip(&self.given[reals.clone()]) {
                let is_inside = |real: &f64| matches!(*set, Set::Interval(low, high) if low < *real && *real < high);
                *x = given.or(prefer().filter(is_inside)).unwrap_or(*x);
            }
            let u = &mut u[coordinates.clone()];
            if self.chart == Chart::Open && self.given[reals.clone()].iter().all(Option::is_none) {
                u.copy_from_slice(&open);
            } else if !set.locate(self.chart, &x, u) {
                let is_alone =
                    |&at: &usize| matches!(set, Set::Interval(..)) && !set.locate(self.chart, &x[at..=at], &mut [0.0]);
                let whole = self.variables.iter().find(|variable| variable.reals.contains(&reals.start));
                let name =
                    (0..x.len()).find(is_alone).map(|at| &self.names[reals.start + at]).or(whole.map(|it| &it.name));
                let name = name.expect("each real belongs to a variable");
                return Err(input(format!("the start value of `{name}` must {}", set.requirement(self.chart))));
            }
        }
        Ok(u)
    }

    /// Whether each real lies on a bound of its interval, or is held.
    pub fn on_bounds(&self, x: &[f64]) -> Vec<bool> {
        let is_on = |set, x: f64| match set {
            Set::Interval(low, high) | Set::Ordered(low, high) => x == low || x == high,
            Set::Simplex => x == 0.0,
            Set::Fixed(_) => true,
            Set::CholeskyCorr(_) => false,
        };
        self.blocks.iter().flat_map(|block| x[block.reals.clone()].iter().map(move |&x| is_on(block.set, x))).collect()
    }

    /// The parameters whose reals are `x`, as a JSON object that can be an input.
    pub fn arguments<F>(&self, context: &Context<F>, x: &[f64]) -> Result<String, Error> {
        let member = |it: &Variable| Ok((Value::String(it.name.clone()), context.unflatten(&it.name, x)?));
        let object = Value::Map(self.variables.iter().map(member).collect::<Result<_, Error>>()?);
        Ok(serde_json::to_string(&object).map_err(|error| input(error.to_string()))?)
    }
}

/// Whether `name` is that of the real, or of something that holds it.
fn covers(name: &str, real: &str) -> bool {
    real.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(['[', '.']))
}

/// For each parameter.
fn evaluate_attributes(
    model: &Model,
    parameters: &[Parameter],
    arguments: &Arguments,
) -> Result<Vec<Attributes>, Error> {
    let mut all = vec![Attributes::default(); parameters.len()];
    let Some((written, program)) = model.options.attributes(&model.source)? else { return Ok(all) };
    let mut context = program.context();
    arguments.bind(&mut context, |name| parameters.iter().any(|it| it.name == name && it.serves_attributes))?;
    // No arguments at all make `()`.
    let values = if let Value::Seq(values) = context.run()?.deserialize()? { values } else { Vec::new() };
    for attribute in &written {
        let (of, mut numbers) = (&mut all[attribute.parameter], Vec::new());
        values[attribute.arguments.clone()].iter().for_each(|value| push_numbers(value, &mut numbers));
        match attribute.kind {
            AttributeKind::Lower => of.lower = Some(numbers),
            AttributeKind::Upper => of.upper = Some(numbers),
            AttributeKind::Len if numbers.iter().any(|&length| length < 0.0) => {
                return Err(model.error(input("a length cannot be negative").at(attribute.span)));
            }
            AttributeKind::Len => of.lengths = Some(numbers.iter().map(|&length| length as usize).collect()),
            structure => of.structure = Some(structure),
        }
    }
    Ok(all)
}

fn push_numbers(value: &Value, numbers: &mut Vec<f64>) {
    match value {
        Value::F64(real) => numbers.push(*real),
        Value::I64(int) => numbers.push(*int as f64),
        Value::Seq(items) => items.iter().for_each(|item| push_numbers(item, numbers)),
        _ => {}
    }
}

/// A value of the parameter's shape.
fn blank(parameter: &Parameter, attributes: &Attributes) -> Outcome<Value> {
    let (name, lengths) = (&parameter.name, attributes.lengths.as_deref().unwrap_or_default());
    let Some(template) = parameter.template.clone().filter(|_| lengths.len() == parameter.rank) else {
        let help = match parameter.template {
            Some(_) => "give it a start value, or its lengths as in `#[len(n)]`. If it is known, mark it `data`",
            None => "give it a start value. If it is known, mark it `data`",
        };
        return Err(input(format!("the shape of `{name}` is not known")).help(help));
    };
    if lengths.iter().fold(1, |count: usize, &length| count.saturating_mul(length.max(1))) > MOST_REALS {
        let message = format!("`{name}` has the lengths {lengths:?}, and the limit is {MOST_REALS} elements");
        return Err(Diagnostic::new(ErrorKind::Limit, message));
    }
    Ok(lengths.iter().rfold(template, |element, &length| Value::Seq(vec![element; length])))
}

fn shape(value: &Value) -> Option<Vec<usize>> {
    match value {
        Value::F64(_) => Some(Vec::new()),
        Value::Seq(items) => {
            let inner = items.first().map_or(Some(Vec::new()), shape)?;
            items.iter().all(|item| shape(item).as_ref() == Some(&inner)).then(|| [vec![items.len()], inner].concat())
        }
        _ => None,
    }
}

fn has_lengths(value: &Value, lengths: &[usize]) -> bool {
    let Some((&length, inner)) = lengths.split_first() else { return true };
    matches!(value, Value::Seq(items) if items.len() == length && items.iter().all(|item| has_lengths(item, inner)))
}

/// Collects the arrays that lie `depth` levels down.
fn descend<'v>(value: &'v Value, depth: usize, parts: &mut Vec<&'v Value>) {
    match value {
        Value::Seq(items) if depth > 0 => items.iter().for_each(|item| descend(item, depth - 1, parts)),
        _ => parts.push(value),
    }
}
