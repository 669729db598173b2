//! One metric over time, as SVG.

use jiff::Timestamp;

use crate::baseline::Baseline;
use crate::metric::Direction;
use crate::table::number;

const LEFT: f64 = 72.0;
const RIGHT: f64 = 470.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 170.0;
/// A longer series is drawn as this many means, about one for every two pixels.
const MOST_POINTS: usize = 200;

#[derive(Clone)]
pub struct Point {
    pub time: Timestamp,
    pub value: f64,
    pub commit: String,
}

pub struct Chart {
    /// In time order.
    pub merged: Vec<Point>,
    pub candidates: Vec<Point>,
    pub baseline: Option<Baseline>,
    pub threshold: f64,
}

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

fn thin(points: &[Point]) -> Vec<Point> {
    let mean = |run: &[Point]| match run {
        [point] => point.clone(),
        _ => Point {
            time: run[run.len() / 2].time,
            value: run.iter().map(|point| point.value).sum::<f64>() / run.len() as f64,
            commit: format!("(mean of {})", run.len()),
        },
    };
    points
        .chunks(points.len().div_ceil(MOST_POINTS).max(1))
        .map(mean)
        .collect()
}

/// Maps `low..=high` onto `from..=to`, and a single value onto the middle.
fn scale(low: f64, high: f64, from: f64, to: f64) -> impl Fn(f64) -> f64 {
    move |value| {
        from + (to - from)
            * if high > low {
                (value - low) / (high - low)
            } else {
                0.5
            }
    }
}

impl Chart {
    /// `None` if there is nothing to draw.
    pub fn svg(&self, title: &str) -> Option<String> {
        let merged = thin(&self.merged);
        let candidates = &self.candidates[self.candidates.len().saturating_sub(MOST_POINTS)..];
        let points = || merged.iter().chain(candidates);
        let limit = |b: Baseline| {
            b.value
                * (1.0
                    + self.threshold
                        * if b.direction == Direction::Minimize {
                            1.0
                        } else {
                            -1.0
                        })
        };
        let lines: Vec<_> = self
            .baseline
            .iter()
            .flat_map(|&b| [("baseline", b.value), ("limit", limit(b))])
            .collect();
        let values = || {
            points()
                .map(|point| point.value)
                .chain(lines.iter().map(|line| line.1))
        };
        let (first, last) = (
            points().map(|point| point.time).min()?,
            points().map(|point| point.time).max()?,
        );
        let (low, high) = (values().reduce(f64::min)?, values().reduce(f64::max)?);
        let across = scale(
            first.as_millisecond() as f64,
            last.as_millisecond() as f64,
            LEFT + 8.0,
            RIGHT - 8.0,
        );
        let (x, y) = (
            |point: &Point| across(point.time.as_millisecond() as f64),
            scale(low, high, BOTTOM, TOP),
        );

        let rule = |class: &str, value: f64| {
            format!(
                r#"<path class="{class}" d="M{LEFT} {:.1}H{RIGHT}"/>"#,
                y(value)
            )
        };
        let text = |x: f64, y: f64, anchor: &str, text: String| {
            format!(r#"<text x="{x}" y="{y:.1}" text-anchor="{anchor}">{text}</text>"#)
        };
        let mut svg = format!(
            r#"<svg viewBox="0 0 480 196" role="img" aria-label="{} over time">"#,
            escape(title)
        );
        for value in [low, low.midpoint(high), high] {
            svg += &(rule("grid", value) + &text(LEFT - 6.0, y(value) + 4.0, "end", number(value)));
        }
        svg += &text(
            LEFT,
            BOTTOM + 20.0,
            "start",
            first.strftime("%Y-%m-%d").to_string(),
        );
        svg += &text(
            RIGHT,
            BOTTOM + 20.0,
            "end",
            last.strftime("%Y-%m-%d").to_string(),
        );
        svg.extend(lines.iter().map(|&(class, value)| rule(class, value)));
        let path: Vec<_> = merged
            .iter()
            .map(|point| format!("{:.1},{:.1}", x(point), y(point.value)))
            .collect();
        svg += &format!(r#"<polyline points="{}"/>"#, path.join(" "));
        for (index, point) in points().enumerate() {
            let class = match self.baseline {
                _ if index >= merged.len() => "candidate",
                Some(baseline) if baseline.is_missed_by(point.value, self.threshold) => "worse",
                _ => "merged",
            };
            let tip = format!(
                "{} at {:.0} {}",
                number(point.value),
                point.time,
                escape(&point.commit)
            );
            let (cx, cy) = (x(point), y(point.value));
            svg += &format!(
                r#"<circle class="{class}" cx="{cx:.1}" cy="{cy:.1}" r="2.5"><title>{tip}</title></circle>"#
            );
        }
        Some(svg + "</svg>")
    }
}
