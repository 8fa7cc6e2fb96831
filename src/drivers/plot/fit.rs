//! The picture of a fit: the data, the curve with its band, and the residuals.

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{Area, Axis, COLOURS, Chart, Drawn, FONT, INK, PX, caption, chart, extent, extremes, line, picture};
use crate::Error;

const WIDTH: u32 = 720 * PX;
/// Of more points than this, each run of rows shows its first, and now and then its worst.
const MOST_POINTS: usize = 3000;

/// What is drawn of a fit.
#[derive(Clone, Debug, Default)]
pub struct Scatter {
    points: Vec<Point>,
    /// How many there were in all.
    count: usize,
    title: String,
    x_label: String,
    /// `None` if there are only residuals.
    y_label: Option<String>,
    is_weighted: bool,
    /// Whether the data is drawn against the fitted values, since there is not one column to draw it against.
    is_against_fit: bool,
    pub curve: Option<Curve>,
}

#[derive(Clone, Copy, Debug)]
struct Point {
    x: f64,
    y: f64,
    sigma: f64,
    residual: f64,
}

#[derive(Clone, Debug)]
pub struct Curve {
    pub xs: Vec<f64>,
    pub ys: Vec<f64>,
    /// The standard error of each height.
    pub errors: Vec<f64>,
    pub degrees_of_freedom: f64,
}

impl Curve {
    /// Evenly spaced from the least to the greatest.
    pub fn grid(xs: &[f64], points: usize) -> Option<Vec<f64>> {
        let (low, high) = extremes(xs.iter().copied());
        (low < high).then(|| (0..points).map(|index| low + (high - low) * index as f64 / (points - 1) as f64).collect())
    }
}

impl Scatter {
    pub fn of_residuals(residuals: &[f64], is_weighted: bool) -> Self {
        let point = |row: usize| Point { x: (row + 1) as f64, y: 0.0, sigma: 0.0, residual: residuals[row] };
        let (points, count) = (shown_rows(residuals).map(point).collect(), residuals.len());
        Self { points, count, x_label: "point".into(), is_weighted, ..Self::default() }
    }

    pub fn of_formula(residuals: &[f64], observed: &[f64], weights: Option<&[f64]>, xs: Option<&[f64]>) -> Self {
        let point = |row: usize| {
            let (y, residual, sigma) = (observed[row], residuals[row], weights.map(|weights| weights[row].recip()));
            Point {
                x: xs.map_or(y - residual * sigma.unwrap_or(1.0), |xs| xs[row]),
                y,
                sigma: sigma.unwrap_or(0.0),
                residual,
            }
        };
        let (points, count) =
            (shown_rows(residuals).map(point).filter(|it| it.x.is_finite()).collect(), residuals.len());
        Self { points, count, is_weighted: weights.is_some(), is_against_fit: xs.is_none(), ..Self::default() }
    }

    pub fn label(&mut self, title: &str, x_label: Option<String>, y_label: String) {
        self.x_label = x_label.unwrap_or_else(|| format!("fitted {y_label}"));
        (self.title, self.y_label) = (title.into(), Some(y_label));
    }

    fn dots(&self, chart: &mut Chart, height: impl Fn(&Point) -> f64) -> Drawn {
        let (radius, opacity) = if self.points.len() > 300 { (2, 0.35) } else { (3, 0.85) };
        let dot = |point: &Point| Circle::new((point.x, height(point)), radius * PX, COLOURS[0].mix(opacity).filled());
        chart.draw_series(self.points.iter().map(dot)).map(drop)
    }
}

/// An even sample of the rows, and the few that fit worst, so that no outlier is hidden.
fn shown_rows(residuals: &[f64]) -> impl Iterator<Item = usize> {
    const WORST: usize = 20;
    let stride = residuals.len().div_ceil(MOST_POINTS).max(1);
    let worst_of = move |start: usize| {
        let rows = start..residuals.len().min(start + residuals.len().div_ceil(WORST));
        rows.max_by(|&a, &b| residuals[a].abs().total_cmp(&residuals[b].abs())).filter(|row| row % stride != 0)
    };
    (0..residuals.len())
        .step_by(stride)
        .chain((0..residuals.len()).step_by(residuals.len().div_ceil(WORST).max(1)).filter_map(worst_of))
}

pub fn draw_fit(scatter: &Scatter) -> Result<String, Error> {
    picture((WIDTH, PX * if scatter.y_label.is_some() { 500 } else { 320 }), |area| {
        let xs = extent(scatter.points.iter().map(|point| point.x));
        let (heading, mut rest) = area.split_vertically(46 * PX);
        draw_heading(&heading, scatter)?;
        if let Some(label) = &scatter.y_label {
            let (upper, lower) = rest.split_vertically(290 * PX);
            draw_data(&upper, scatter, Axis(None, xs.clone()), label)?;
            rest = lower;
        }
        let reach = extent(scatter.points.iter().flat_map(|point| [point.residual, -point.residual]));
        let label = if scatter.is_weighted { "residual / σ" } else { "residual" };
        let mut chart = chart(&rest, Axis(Some(&scatter.x_label), xs.clone()), Axis(Some(label), reach))?;
        line(&mut chart, [(xs.start, 0.0), (xs.end, 0.0)].into_iter(), COLOURS[1].stroke_width(PX))?;
        scatter.dots(&mut chart, |point| point.residual)
    })
}

fn draw_heading(area: &Area, scatter: &Scatter) -> Drawn {
    let has_band = scatter.curve.as_ref().is_some_and(|curve| curve.errors.iter().any(|error| error.is_finite()));
    let notes = [
        has_band.then(|| "shaded: 95% confidence band".into()),
        (scatter.is_weighted && scatter.y_label.is_some()).then(|| "bars: σ".into()),
        (scatter.points.len() < scatter.count).then(|| format!("{} of {} points", scatter.points.len(), scatter.count)),
    ];
    let notes = notes.into_iter().flatten().collect::<Vec<String>>().join("; ");
    let style =
        |size: u32, colour| (FONT, size * PX).into_font().color(colour).pos(Pos::new(HPos::Center, VPos::Center));
    let middle = |down: u32| ((WIDTH / 2 + 25 * PX) as i32, (down * PX) as i32);
    area.draw_text(&caption(&scatter.title, WIDTH - 100 * PX), &style(19, &INK), middle(18))?;
    area.draw_text(&notes, &style(14, &RGBColor(120, 120, 120)), middle(38))
}

fn draw_data(area: &Area, scatter: &Scatter, across: Axis, label: &str) -> Drawn {
    let data = || scatter.points.iter().flat_map(|point| [point.y - point.sigma, point.y + point.sigma]);
    // A pole of the curve must not flatten the data.
    let near = extent(data());
    let is_near = |y: &f64| (y - (near.start + near.end) / 2.0).abs() < near.end - near.start;
    let ys = extent(data().chain(scatter.curve.iter().flat_map(|curve| &curve.ys).copied().filter(is_near)));
    let (diagonal, clip) = (across.1.start.max(ys.start)..across.1.end.min(ys.end), |y: f64| y.clamp(ys.start, ys.end));
    let mut chart = chart(area, across, Axis(Some(label), ys.clone()))?;

    if let Some(Curve { xs, ys: heights, errors, degrees_of_freedom }) = &scatter.curve {
        let reach = student_quantile(*degrees_of_freedom);
        let band = Vec::from_iter(xs.iter().zip(heights).zip(errors).map(|((&x, &y), error)| (x, y, reach * error)));
        let outline = |run: &[(f64, f64, f64)]| {
            let upper = run.iter().map(|&(x, y, reach)| (x, clip(y + reach)));
            let lower = run.iter().rev().map(|&(x, y, reach)| (x, clip(y - reach)));
            Polygon::new(Vec::from_iter(upper.chain(lower)), COLOURS[1].mix(0.22))
        };
        chart.draw_series(band.split(|(_, y, reach)| !(y + reach).is_finite()).map(outline))?;
    }
    let bar = |it: &Point| {
        PathElement::new([(it.x, it.y - it.sigma), (it.x, it.y + it.sigma)], COLOURS[0].mix(0.45).stroke_width(PX))
    };
    chart.draw_series(scatter.points.iter().filter(|point| point.sigma > 0.0).map(bar))?;
    scatter.dots(&mut chart, |point| point.y)?;
    let style = COLOURS[1].stroke_width(2 * PX);
    match &scatter.curve {
        Some(curve) => line(
            &mut chart,
            curve.xs.iter().zip(&curve.ys).map(|(&x, &y)| (x, if ys.contains(&y) { y } else { f64::NAN })),
            style,
        ),
        None if scatter.is_against_fit => {
            line(&mut chart, [diagonal.start, diagonal.end].into_iter().map(|y| (y, y)), style)
        }
        None => Ok(()),
    }
}

/// The 97.5% quantile of Student's t, to within 1%: exact for 1 and 2, and otherwise Fisher's series.
fn student_quantile(freedom: f64) -> f64 {
    match freedom {
        1.0 => 12.706,
        2.0 => 4.303,
        _ => 1.96 + (2.372 + (2.823 + 2.556 / freedom) / freedom) / freedom,
    }
}
