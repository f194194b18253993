//! What every chart shares.

use maud::{Markup, html};

pub(super) const INK: &str = "#1f2933";
pub(super) const MUTED: &str = "#616e7c";
pub(super) const GRID: &str = "#e4e7eb";
const LONGEST_LABEL: usize = 28;

/// A drawing that stands alone as a file and can be placed in a page.
pub(super) fn document(title: &str, width: f64, height: f64, content: Markup) -> Markup {
    html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox={"0 0 " (round(width)) " " (round(height))}
            width=(round(width)) height=(round(height)) role="img" aria-label=(printable(title))
            font-family="system-ui, sans-serif" font-size="12" fill=(INK) {
            rect width="100%" height="100%" fill="#fff" {}
            text x="14" y="24" font-size="14" font-weight="600" { (printable(title)) }
            (content)
        }
    }
}

/// A coordinate to a tenth of a pixel, which keeps files small.
pub(super) fn round(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

/// Text without the characters that XML cannot hold even when escaped.
pub(super) fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}

/// A name cut to fit beside a chart, which shows whole when pointed at.
pub(super) fn label(name: &str) -> Markup {
    let name = printable(name);
    html! {
        @match name.char_indices().nth(LONGEST_LABEL) {
            Some((cut, _)) => { (name[..cut]) "…" title { (name) } }
            None => (name),
        }
    }
}

/// About how many pixels the widest of some [`label`]s takes. East Asian characters are twice as wide as others.
pub(super) fn label_width<'a>(names: impl IntoIterator<Item = &'a str>) -> f64 {
    let width =
        |name: &str| name.chars().take(LONGEST_LABEL + 1).map(|c| if c < '\u{2e80}' { 7.0 } else { 13.0 }).sum();
    names.into_iter().map(width).fold(0.0, f64::max)
}

/// The colour of the `n`th series: Okabe and Ito's, which colour-blind readers can tell apart, then a spread of hues.
pub(super) fn colour(n: usize) -> String {
    const FIRST: [&str; 8] = ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#5d3a9b", "#8c8c2b"];
    FIRST.get(n).map_or_else(|| format!("hsl({}, 60%, {}%)", n * 137 % 360, 35 + n % 3 * 12), |&colour| colour.into())
}
