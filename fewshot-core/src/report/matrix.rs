use maud::html;

use super::svg::{self, GRID, INK, MUTED, round};
use crate::Confusion;

const TOP: f64 = 42.0;

/// A confusion matrix, shaded by each cell's share of its row so that a rare class's mistakes stand out too.
pub(super) fn to_svg(title: &str, classes: &[String], confusion: &Confusion) -> String {
    let counts = confusion.counts();
    let cell = (400.0 / counts.nrows() as f64).floor().clamp(22.0, 64.0);
    let side = cell * counts.nrows() as f64;
    let names = svg::label_width(classes.iter().map(String::as_str));
    let (left, bottom) = (names + 42.0, TOP + side);
    let slanted = names > cell;
    let below = if slanted { 0.72 * names + 24.0 } else { 22.0 };
    let middle = |n: usize| cell * (n as f64 + 0.5);
    let content = html! {
        rect x=(left) y=(TOP) width=(side) height=(side) fill="#f8fafc" stroke=(GRID) {}
        g text-anchor="middle" font-size=(if cell < 36.0 { 9 } else { 13 }) {
            @for ((row, column), &count) in counts.indexed_iter().filter(|(_, count)| **count > 0) {
                @let shade = (count as f64 / confusion.class_sizes()[row] as f64).sqrt();
                @let (x, y) = (left + middle(column), TOP + middle(row));
                rect x=(x - cell / 2.0) y=(y - cell / 2.0) width=(cell) height=(cell) stroke="#fff"
                    fill=(if row == column { "#0072b2" } else { "#d55e00" }) fill-opacity=(format!("{:.2}", shade.max(0.1))) {}
                text x=(x) y=(y + 4.0) fill=(if shade > 0.7 { "#fff" } else { INK }) { (count) }
            }
        }
        @for (n, class) in classes.iter().take(counts.nrows()).enumerate() {
            text x=(left - 8.0) y=(TOP + middle(n) + 4.0) text-anchor="end" { (svg::label(class)) }
            text transform={"translate(" (left + middle(n)) " " (bottom + 16.0) ")" @if slanted { " rotate(-45)" }}
                text-anchor=(if slanted { "end" } else { "middle" }) { (svg::label(class)) }
        }
        g fill=(MUTED) text-anchor="middle" {
            text x=(left + side / 2.0) y=(round(bottom + below + 16.0)) { "answer" }
            text transform={"translate(20 " (TOP + side / 2.0) ") rotate(-90)"} { "true class" }
        }
    };
    svg::document(title, (left + side + 16.0).max(320.0), bottom + below + 28.0, content).into_string()
}
