//! Pictures of results, as SVG, drawn with `plotters`.

mod fit;
mod posterior;

use std::ops::Range;

pub use fit::{Curve, Scatter, draw_fit};
use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
pub use posterior::draw_posterior;

use crate::error::{Diagnostic, Error, ErrorKind};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Chart<'c, 'a> = ChartContext<'c, SVGBackend<'a>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;
type Drawn<T = ()> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

/// `plotters` rounds every place to a whole unit, which would make curves jagged if that were a pixel.
const PX: u32 = 8;
const FONT: &str = "sans-serif";
const INK: RGBColor = RGBColor(50, 50, 50);
/// Okabe and Ito's, which people with any kind of colour vision can tell apart.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];

fn picture(size: (u32, u32), draw: impl FnOnce(&Area) -> Drawn) -> Result<String, Error> {
    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    let drawn = area.fill(&WHITE).and_then(|()| draw(&area)).and_then(|()| area.present());
    drop(area);
    drawn.map_err(|error| Diagnostic::new(ErrorKind::Internal, format!("cannot draw the plot: {error}")))?;
    let sized = |(width, height): (u32, u32)| format!(r#"width="{width}" height="{height}""#);
    Ok(svg.replacen(&sized(size), &sized((size.0 / PX, size.1 / PX)), 1))
}

/// An axis: its label, and what it covers. One without a label has no numbers either.
struct Axis<'a>(Option<&'a str>, Range<f64>);

fn chart<'c, 'a>(area: &'c Area<'a>, Axis(x_label, xs): Axis, Axis(y_label, ys): Axis) -> Drawn<Chart<'c, 'a>> {
    let (width, height) = area.dim_in_pixel();
    let room =
        |label: Option<&str>, bare, full| PX * label.map_or(6, |label| if label.is_empty() { bare } else { full });
    let mut chart = ChartBuilder::on(area)
        .margin(6 * PX)
        .margin_right(24 * PX)
        .x_label_area_size(room(x_label, 22, 42))
        .y_label_area_size(room(y_label, 66, 74).max(20 * PX))
        .build_cartesian_2d(xs.clone(), ys.clone())?;
    let tick = |label: Option<&str>, range: Range<f64>| {
        let is_shown = label.is_some();
        move |value: &f64| if is_shown { tick(*value, &range) } else { String::new() }
    };
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(RGBColor(234, 234, 234).stroke_width(PX))
        .axis_style(RGBColor(150, 150, 150).stroke_width(PX))
        .set_all_tick_mark_size(3 * PX)
        .label_style((FONT, 15 * PX).into_font().color(&INK))
        .axis_desc_style((FONT, 17 * PX).into_font().color(&INK))
        .x_labels((width / PX / 70) as usize)
        .y_labels(if y_label.is_some() { (height / PX / 36).max(5) as usize } else { 0 })
        .x_label_formatter(&tick(x_label, xs))
        .y_label_formatter(&tick(y_label, ys))
        .x_desc(caption(x_label.unwrap_or_default(), width))
        .y_desc(caption(y_label.unwrap_or_default(), height))
        .draw()?;
    Ok(chart)
}

/// With no more digits than tell it from its neighbours.
fn tick(value: f64, range: &Range<f64>) -> String {
    let (width, size) = (range.end - range.start, range.start.abs().max(range.end.abs()));
    let digits = (value.abs() / width).log10().max(0.0) as usize + 3;
    match format!("{value:.digits$e}").parse::<f64>() {
        Ok(value) if value.abs() > 1e-6 * width && (1e-3..1e6).contains(&size) => format!("{value}"),
        Ok(value) if value.abs() > 1e-6 * width => format!("{value:e}"),
        _ => "0".into(),
    }
}

/// A user's text, cut to fit the room, and without the characters that XML forbids.
fn caption(text: &str, room: u32) -> String {
    let most = (room / PX / 8) as usize;
    let is_allowed = |character: char| !character.is_control() && !matches!(character, '\u{fffe}' | '\u{ffff}');
    let kept = text.chars().take(most).map(|character| if is_allowed(character) { character } else { ' ' });
    kept.chain(text.chars().nth(most).map(|_| '…')).collect()
}

/// The least and the greatest of the values that can be drawn.
fn extremes(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let drawable = values.into_iter().filter(|value| value.abs() < 1e300);
    drawable.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| (low.min(value), high.max(value)))
}

/// What covers the values, with a margin.
fn extent(values: impl IntoIterator<Item = f64>) -> Range<f64> {
    let (low, high) = Some(extremes(values)).filter(|(low, high)| low <= high).unwrap_or((0.0, 1.0));
    let size = low.abs().max(high.abs());
    let margin = if size < 1e-290 {
        1.0
    } else if low == high {
        0.1 * size
    } else {
        (0.04 * (high - low)).max(1e-13 * size)
    };
    low - margin..high + margin
}

/// Joins the points, but not across one that is not finite.
fn line(chart: &mut Chart, points: impl Iterator<Item = (f64, f64)>, style: ShapeStyle) -> Drawn {
    let points: Vec<_> = points.collect();
    let runs = points.split(|(_, y)| !y.is_finite()).map(|run| PathElement::new(run, style));
    chart.draw_series(runs).map(drop)
}
