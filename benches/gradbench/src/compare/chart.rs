//! A bar for each program's derivative speedup, and a dot for each of its workloads, on a logarithmic axis.

use svg::Document;
use svg::node::element::{Circle, Line, Rectangle, Text};

use super::report::{Kind, Report, Row, score, show_ratio};

const WIDTH: f64 = 760.0;
const LEFT: f64 = 180.0;
const RIGHT: f64 = WIDTH - 90.0;
const TOP: f64 = 64.0;
const ROW_HEIGHT: f64 = 24.0;

pub fn draw(report: &Report) -> Document {
    let speedups = |rows: &[Row]| -> Vec<f64> {
        rows.iter().filter(|row| row.kind == Kind::Derivative).filter_map(Row::speedup).collect()
    };
    let mut bars: Vec<_> =
        report.groups().map(|rows| (rows[0].group.as_str(), score(rows, Kind::Derivative), speedups(rows))).collect();
    bars.push(("geometric mean", report.overall(Kind::Derivative), Vec::new()));

    // The axis runs between two powers of two.
    let powers = speedups(&report.rows).into_iter().map(f64::log2).filter(|power| power.is_finite());
    let (low, high) = powers.fold((-1.0_f64, 1.0_f64), |(low, high), p| (low.min(p.floor()), high.max(p.ceil())));
    let x = |ratio: f64| (LEFT + (RIGHT - LEFT) * (ratio.log2() - low) / (high - low)).clamp(LEFT, RIGHT).round();
    let bottom = TOP + ROW_HEIGHT * bars.len() as f64;
    let height = bottom + 36.0;

    let mut chart = Document::new()
        .set("viewBox", (0.0, 0.0, WIDTH, height))
        .set("font-family", "sans-serif")
        .set("font-size", 13)
        .add(rectangle(0.0, 0.0, WIDTH, height, "white"))
        .add(
            text("Derivatives: the fastest peer's time over gradlift's", WIDTH / 2.0, 24.0, "middle")
                .set("font-size", 16),
        )
        .add(text("Right of 1× gradlift is faster. Each dot is a workload.", WIDTH / 2.0, 44.0, "middle"));
    for power in low as i32..=high as i32 {
        let (at, colour) = (x(2_f64.powi(power)), if power == 0 { "#222" } else { "#ddd" });
        let label = if power < 0 { format!("1/{}", 2_f64.powi(-power)) } else { format!("{}×", 2_f64.powi(power)) };
        let line = Line::new().set("x1", at).set("x2", at).set("y1", TOP).set("y2", bottom).set("stroke", colour);
        chart = chart.add(line).add(text(&label, at, bottom + 18.0, "middle"));
    }
    for (index, (name, mean, dots)) in bars.into_iter().enumerate() {
        let middle = TOP + ROW_HEIGHT * (index as f64 + 0.5);
        chart = chart.add(text(name, LEFT - 12.0, middle + 4.0, "end"));
        chart = chart.add(text(&show_ratio(mean), WIDTH - 20.0, middle + 4.0, "end"));
        if let Some(mean) = mean {
            let (start, end, colour) = if mean < 1.0 { (mean, 1.0, "#e8a060") } else { (1.0, mean, "#6fa8dc") };
            chart = chart.add(rectangle(x(start), middle - 8.0, x(end) - x(start), 16.0, colour));
        }
        for dot in dots {
            chart = chart.add(Circle::new().set("cx", x(dot)).set("cy", middle).set("r", 3).set("fill", "#222"));
        }
    }
    chart
}

fn text(content: &str, x: f64, y: f64, anchor: &str) -> Text {
    Text::new(content).set("x", x).set("y", y).set("text-anchor", anchor)
}

fn rectangle(x: f64, y: f64, width: f64, height: f64, colour: &str) -> Rectangle {
    Rectangle::new().set("x", x).set("y", y).set("width", width).set("height", height).set("fill", colour)
}
