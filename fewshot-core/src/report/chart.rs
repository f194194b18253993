use maud::{Markup, html};

use super::axis::Axis;
use super::svg::{self, GRID, INK, MUTED};

const LEFT: f64 = 66.0;
const TOP: f64 = 42.0;
const LEGEND_LINE: f64 = 19.0;
const LEGEND_LINES: usize = 22;

/// How a series is drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mark {
    /// A line through the points, in order.
    Line,
    /// A dashed line through the points, in order.
    Dashed,
    /// A dot at each point.
    Dots,
    /// An outlined square at each point.
    Squares,
    /// A star at each point.
    Stars,
}

#[derive(Clone, Debug)]
struct Series {
    mark: Mark,
    /// The position of its name in the legend.
    colour: Option<usize>,
    points: Vec<(f64, f64)>,
}

/// Lines and points over two axes, which fit themselves to the data.
#[derive(Clone, Debug)]
pub struct Chart {
    pub(super) title: String,
    axes: Option<(String, String)>,
    series: Vec<Series>,
    names: Vec<(Mark, String)>,
    keys: Vec<(Mark, String)>,
}

impl Chart {
    /// An empty chart with a title and the names of its axes.
    pub fn new(title: &str, x: &str, y: &str) -> Self {
        Self { axes: Some((svg::printable(x), svg::printable(y))), ..Self::map(title) }
    }

    /// A larger chart with no axes, for positions that mean something only beside each other.
    pub fn map(title: &str) -> Self {
        Self { title: title.into(), axes: None, series: Vec::new(), names: Vec::new(), keys: Vec::new() }
    }

    /// Draws points over the earlier ones, leaving out any that are not finite.
    ///
    /// Series of one name share a colour and a line of the legend. A series with an empty name is grey and has none.
    pub fn series(mut self, mark: Mark, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let points: Vec<_> = points.into_iter().filter(|(x, y)| x.is_finite() && y.is_finite()).collect();
        if points.is_empty() {
            return self;
        }
        if !name.is_empty() && self.names.iter().all(|known| known.1 != name) {
            self.names.push((mark, name.into()));
        }
        self.series.push(Series { mark, colour: self.names.iter().position(|known| known.1 == name), points });
        self
    }

    /// Adds a line to the legend that says what a mark means, whatever its colour.
    pub fn key(mut self, mark: Mark, meaning: &str) -> Self {
        self.keys.push((mark, meaning.into()));
        self
    }

    /// The chart as the text of an SVG file.
    pub fn to_svg(&self) -> String {
        let (left, right, bottom) = if self.axes.is_some() { (LEFT, 420.0, 290.0) } else { (14.0, 760.0, 580.0) };
        let points = || self.series.iter().flat_map(|series| &series.points);
        let x = Axis::new(points().map(|point| point.0), (left, right));
        let y = Axis::new(points().map(|point| point.1), (bottom, TOP));
        let (legend, legend_width, legend_bottom) = self.legend(right + 14.0);
        let content = html! {
            rect x=(left) y=(TOP) width=(right - left) height=(bottom - TOP) fill="none" stroke=(GRID) {}
            @if let Some((x_name, y_name)) = &self.axes {
                g fill=(MUTED) text-anchor="middle" {
                    @for (at, text) in x.ticks() {
                        line x1=(at) x2=(at) y1=(TOP) y2=(bottom) stroke=(GRID) {}
                        text x=(at) y=(bottom + 17.0) { (text) }
                    }
                    @for (at, text) in y.ticks() {
                        line x1=(left) x2=(right) y1=(at) y2=(at) stroke=(GRID) {}
                        text x=(left - 6.0) y=(at) dy="4" text-anchor="end" { (text) }
                    }
                    text x=((left + right) / 2.0) y=(bottom + 36.0) { (x_name) }
                    text transform={"translate(16 " ((TOP + bottom) / 2.0) ") rotate(-90)"} { (y_name) }
                }
            }
            @for Series { mark, colour, points } in &self.series {
                (draw(*mark, *colour, &points.iter().map(|&(a, b)| (x.pixel(a), y.pixel(b))).collect::<Vec<_>>()))
            }
            (legend)
        };
        let height = (bottom + if self.axes.is_some() { 48.0 } else { 14.0 }).max(legend_bottom);
        svg::document(&self.title, right + 20.0 + legend_width, height, content).into_string()
    }

    /// The legend, its width and its lower edge.
    fn legend(&self, left: f64) -> (Markup, f64, f64) {
        let named = self.names.iter().enumerate().map(|(colour, entry)| (Some(colour), entry));
        let entries: Vec<_> = self.keys.iter().map(|entry| (None, entry)).chain(named).collect();
        let column = svg::label_width(entries.iter().map(|(_, entry)| entry.1.as_str())) + 32.0;
        let lines = LEGEND_LINES.max(entries.len().div_ceil(4));
        let legend = html! {
            @for (n, (colour, (mark, name))) in entries.iter().enumerate() {
                @let (x, y) = (left + (n / lines) as f64 * column, TOP + 8.0 + (n % lines) as f64 * LEGEND_LINE);
                @match mark {
                    Mark::Line | Mark::Dashed => (draw(*mark, *colour, &[(x, y), (x + 18.0, y)])),
                    _ => (draw(*mark, *colour, &[(x + 9.0, y)])),
                }
                text x=(x + 24.0) y=(y + 4.0) { (svg::label(name)) }
            }
        };
        let bottom = TOP + 8.0 + entries.len().min(lines) as f64 * LEGEND_LINE;
        (legend, entries.len().div_ceil(lines) as f64 * column, bottom)
    }
}

fn draw(mark: Mark, colour: Option<usize>, points: &[(f64, f64)]) -> Markup {
    const STAR: &str = "m0-11 3.2 6.6 7.3 1-5.3 5.1 1.3 7.2-6.5-3.4-6.5 3.4 1.3-7.2-5.3-5.1 7.3-1z";
    let colour = colour.map_or("#9aa5b1".into(), svg::colour);
    let path = |shape: &str| points.iter().map(|(x, y)| format!("M{x} {y}{shape}")).collect::<String>();
    html! {
        @match mark {
            Mark::Line | Mark::Dashed if points.len() > 1 => {
                polyline points=(points.iter().map(|(x, y)| format!("{x},{y} ")).collect::<String>()) fill="none"
                    stroke=(colour) stroke-width="2" stroke-linejoin="round"
                    stroke-dasharray=[(mark == Mark::Dashed).then_some("5 3")] {}
            }
            Mark::Squares => path d=(path("m-3.5-3.5h7v7h-7z")) fill=(colour) stroke=(INK) {},
            Mark::Stars => path d=(path(STAR)) fill=(colour) stroke=(INK) stroke-width="1.2" stroke-linejoin="round" {},
            _ => {
                @let (radius, opacity) = if points.len() > 50 { (2.8, 0.6) } else { (3.8, 0.8) };
                g fill=(colour) fill-opacity=(opacity) { @for (x, y) in points { circle cx=(x) cy=(y) r=(radius) {} } }
            }
        }
    }
}
