//! The axes of a chart, and the frame that they make.

use crate::page::colour;
use maud::{Markup, html};

const WIDTH: f64 = 760.0;
/// The space around the plot: left, top, right with the legend, and bottom.
const MARGINS: [f64; 4] = [64.0, 30.0, 160.0, 46.0];
const LEGEND_LINE: f64 = 19.0;

pub(crate) struct Axis {
    title: String,
    low: f64,
    high: f64,
    logarithmic: bool,
    ticks: Vec<f64>,
}

/// The least and the greatest of the values that can be drawn.
pub(crate) fn range(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let finite = values.filter(|value| value.is_finite());
    finite.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0.0, 1.0))
}

impl Axis {
    /// From a round value to a round value, around `low` and `high`.
    pub fn linear(title: &str, (low, high): (f64, f64)) -> Self {
        let rough = ((high - low).max(high.abs() / 100.0) / 6.0).clamp(1e-9, 1e30);
        let power = 10_f64.powf(rough.log10().floor());
        let step = power * [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= rough).unwrap_or(10.0);
        let first = (low / step + 1e-9).floor();
        let count = ((high / step - 1e-9).ceil() - first).clamp(1.0, 12.0) as u32;
        let ticks: Vec<f64> = (0..=count).map(|n| (first + f64::from(n)) * step).collect();
        Self { title: title.into(), low: ticks[0], high: ticks[count as usize], logarithmic: false, ticks }
    }

    pub fn logarithmic(title: &str, (low, high): (f64, f64)) -> Self {
        let low = low.clamp(1e-9, 1e30);
        let high = high.clamp(2.0 * low, 1e31);
        let factors: &[f64] = if high / low > 1e3 { &[1.0] } else { &[1.0, 2.0, 5.0] };
        let round = (-9..32).flat_map(|power| factors.iter().map(move |factor| factor * 10_f64.powi(power)));
        let ticks = round.filter(|tick| (low..=high).contains(tick)).collect();
        Self { title: title.into(), low, high, logarithmic: true, ticks }
    }

    /// One without ticks, for `count` rows that are drawn at 0.5, 1.5 and so on from the bottom.
    pub fn rows(count: usize) -> Self {
        Self { title: String::new(), low: 0.0, high: count.max(1) as f64, logarithmic: false, ticks: Vec::new() }
    }

    /// From 0 to 1 along the axis. What lies outside is drawn on the edge.
    fn place(&self, value: f64) -> f64 {
        let scaled = |value: f64| if self.logarithmic { value.max(self.low).ln() } else { value };
        let place = (scaled(value) - scaled(self.low)) / (scaled(self.high) - scaled(self.low));
        if place.is_nan() { 0.0 } else { place.clamp(0.0, 1.0) }
    }
}

fn label(tick: f64) -> String {
    format!("{tick:.6}").trim_end_matches('0').trim_end_matches('.').into()
}

pub(crate) struct Frame {
    pub x: Axis,
    pub y: Axis,
    /// Of the plot alone.
    pub height: f64,
}

impl Frame {
    pub fn x(&self, value: f64) -> String {
        format!("{:.1}", MARGINS[0] + self.x.place(value) * (WIDTH - MARGINS[0] - MARGINS[2]))
    }

    pub fn y(&self, value: f64) -> String {
        format!("{:.1}", MARGINS[1] + (1.0 - self.y.place(value)) * self.height)
    }

    /// A whole SVG image of `marks`. The legend's names have the colours of their positions; on an axis of
    /// [`rows`](Axis::rows) each stands beside its row, the first on top.
    pub fn draw(&self, description: &str, legend: &[&str], marks: Markup) -> Markup {
        let Self { x, y, height } = self;
        let bottom = MARGINS[1] + height;
        let right = WIDTH - MARGINS[2];
        let total = MARGINS[1] + height + MARGINS[3];
        let line = if y.ticks.is_empty() { height / y.high } else { LEGEND_LINE };
        let short = |name: &str| match name.char_indices().nth(18) {
            Some((end, _)) => format!("{}…", &name[..end]),
            None => name.into(),
        };
        html! {
            svg xmlns="http://www.w3.org/2000/svg" width=(WIDTH) height=(total) viewBox=(format!("0 0 {WIDTH} {total}"))
                role="img" aria-label=(description) font-family="system-ui, sans-serif" font-size="12" fill="#1f2328" {
                rect width=(WIDTH) height=(total) fill="#fff" {}
                @for &tick in &x.ticks {
                    path d=(format!("M{} {}V{bottom}", self.x(tick), MARGINS[1])) stroke="#e4e8ec" {}
                    text x=(self.x(tick)) y=(bottom + 17.0) text-anchor="middle" { (label(tick)) }
                }
                @for &tick in &y.ticks {
                    path d=(format!("M{} {}H{right}", MARGINS[0], self.y(tick))) stroke="#e4e8ec" {}
                    text x=(MARGINS[0] - 7.0) y=(self.y(tick)) dy="4" text-anchor="end" { (label(tick)) }
                }
                text x=((MARGINS[0] + right) / 2.0) y=(bottom + 38.0) text-anchor="middle" { (x.title) }
                text x=(MARGINS[0]) y="16" { (y.title) }
                g.marks { (marks) }
                @for (n, name) in legend.iter().enumerate().take((height / line).round() as usize) {
                    @let middle = MARGINS[1] + (n as f64 + 0.5) * line;
                    circle cx=(right + 16.0) cy=(middle) r="5" fill=(colour(n)) {}
                    text x=(right + 27.0) y=(middle) dy="4" { (short(name)) }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_axis_holds_its_range_between_round_ticks_whatever_the_range() {
        let labels = |axis: Axis| axis.ticks.into_iter().map(label).collect::<Vec<_>>();
        assert_eq!(labels(Axis::linear("", (1.003, 1.27))), ["1", "1.05", "1.1", "1.15", "1.2", "1.25", "1.3"]);
        assert_eq!(labels(Axis::logarithmic("", (1.0, 60.0))), ["1", "2", "5", "10", "20", "50"]);
        for ends in [(0.0, 0.0), (3.0, 3.0), (1e-12, 1e-11), (0.0, 1e300), range([f64::NAN].into_iter())] {
            for axis in [Axis::linear("", ends), Axis::logarithmic("", ends)] {
                assert!(axis.low < axis.high && axis.ticks.len() < 50, "{ends:?}");
                assert!([ends.0, ends.1, f64::NAN].iter().all(|&value| (0.0..=1.0).contains(&axis.place(value))));
            }
        }
    }
}
