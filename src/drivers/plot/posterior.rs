//! The picture of a posterior: for each real, the density and the trace of every chain.

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{Area, Axis, COLOURS, Drawn, FONT, INK, PX, caption, chart, extent, extremes, line, picture};
use crate::Error;
use crate::drivers::Posterior;
use crate::drivers::sample::diagnostics::{moments, quantile};

const WIDTH: u32 = 900 * PX;
const ROW_HEIGHT: u32 = 132 * PX;
const FOOTER_HEIGHT: u32 = 26 * PX;
const MOST_ROWS: usize = 16;
const MOST_TRACE_POINTS: usize = 1000;

pub fn draw_posterior(posterior: &Posterior) -> Result<String, Error> {
    // Every parameter shows its first real before any shows its second.
    let moving = |reals: std::ops::Range<usize>| reals.filter(|&real| posterior.summaries[real].sd != 0.0).enumerate();
    let mut shown = Vec::from_iter(posterior.variables.iter().flat_map(|variable| moving(variable.reals.clone())));
    let count = shown.len();
    shown.sort_unstable();
    shown.truncate(MOST_ROWS);
    shown.sort_unstable_by_key(|&(_, real)| real);

    let height = ROW_HEIGHT * shown.len() as u32;
    picture((WIDTH, height + FOOTER_HEIGHT), |area| {
        let (rows, footer) = area.split_vertically(height);
        for (row, &(_, real)) in rows.split_evenly((shown.len(), 1)).iter().zip(&shown) {
            draw_real(row, posterior, real)?;
        }
        let mut note = "density and trace, in a colour for each chain".to_owned();
        note.extend((posterior.divergences > 0).then_some("; black ticks: divergences"));
        note.extend((shown.len() < count).then(|| format!("; {} of {count} reals", shown.len())));
        let style =
            (FONT, 14 * PX).into_font().color(&RGBColor(120, 120, 120)).pos(Pos::new(HPos::Center, VPos::Center));
        footer.draw_text(&note, &style, (WIDTH as i32 / 2, 12 * PX as i32))
    })
}

fn draw_real(area: &Area, posterior: &Posterior, real: usize) -> Drawn {
    let (heading, area) = area.split_vertically(20 * PX);
    heading.draw_text(
        &caption(&posterior.names[real], WIDTH),
        &(FONT, 17 * PX).into_font().color(&INK),
        (14 * PX as i32, 7 * PX as i32),
    )?;
    let ((left, right), traces) = (area.split_horizontally(340 * PX), posterior.traces(real));
    let colour = |chain: usize| COLOURS[chain % COLOURS.len()];

    let mut sorted = traces.concat();
    sorted.sort_unstable_by(f64::total_cmp);
    // A heavy tail must not squeeze the bulk into a line.
    let bulk = extremes([0.002, 0.998].map(|share| quantile(&sorted, share)));
    let densities = Vec::from_iter(traces.iter().map(|trace| density(trace, bulk)));
    let top = extent(densities.iter().flatten().map(|&(_, height)| height).chain([0.0])).end;
    let mut densities_chart = chart(&left, Axis(Some(""), extent([bulk.0, bulk.1])), Axis(None, 0.0..top))?;
    for (chain, density) in densities.into_iter().enumerate() {
        line(&mut densities_chart, density.into_iter(), colour(chain).mix(0.85).stroke_width(2 * PX))?;
    }

    let (longest, values) = (traces.iter().map(Vec::len).max().unwrap_or(1), extent(sorted));
    let mut chart = chart(&right, Axis(Some(""), 0.0..longest as f64), Axis(Some(""), values.clone()))?;
    let stride = longest.div_ceil(MOST_TRACE_POINTS);
    for (chain, trace) in traces.iter().enumerate() {
        let points = trace.iter().enumerate().step_by(stride).map(|(draw, &value)| (draw as f64, value));
        line(&mut chart, points, colour(chain).mix(0.5).stroke_width(PX))?;
    }
    let diverged =
        posterior.chains.iter().flat_map(|chain| chain.stats.iter().enumerate().filter(|(_, it)| it.diverging));
    let diverged = std::collections::BTreeSet::from_iter(diverged.map(|(draw, _)| draw / stride * stride));
    let ends = [values.start, values.start + 0.08 * (values.end - values.start)];
    chart
        .draw_series(
            diverged.into_iter().map(|draw| PathElement::new(ends.map(|y| (draw as f64, y)), BLACK.stroke_width(PX))),
        )
        .map(drop)
}

/// A kernel estimate between two ends, with Silverman's width. The kernel is reflected at the ends, so that a density
/// that is highest on a bound shows that.
fn density(trace: &[f64], (low, high): (f64, f64)) -> Vec<(f64, f64)> {
    const BINS: usize = 160;
    let (bin, mut counts) = ((high - low) / BINS as f64, [0.0; BINS]);
    let inside = Vec::from_iter(trace.iter().copied().filter(|value| (low..=high).contains(value)));
    inside.iter().for_each(|value| counts[(((value - low) / bin) as usize).min(BINS - 1)] += 1.0);
    let width = (0.9 * moments(&inside).1.sqrt() * (inside.len() as f64).powf(-0.2) / bin).max(1.0);
    let kernel = Vec::from_iter((0..2 * BINS).map(|apart| (-0.5 * (apart as f64 / width).powi(2)).exp() / width));
    let height = |at: usize| {
        let weight = |from: usize| kernel[at.abs_diff(from)] + kernel[at + from + 1] + kernel[2 * BINS - 1 - at - from];
        counts.iter().enumerate().map(|(from, count)| count * weight(from)).sum::<f64>() / trace.len() as f64
    };
    (0..BINS).map(|at| (low + (at as f64 + 0.5) * bin, height(at))).collect()
}
