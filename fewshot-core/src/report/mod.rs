//! Self-contained HTML pages, with no script and nothing to fetch. Names and captions always stay text.
//!
//! ```
//! use fewshot_core::report::{Chart, Mark, Page};
//!
//! let chart = Chart::new("Loss", "epoch", "loss").series(Mark::Line, "training", [(1.0, 0.9), (2.0, 0.4)]);
//! let page = Page::new("Burner 3").text("O₂ < 2%").chart(&chart).table(["state", "frames"], [["lean", "120"]]);
//! assert!(page.to_html().contains("O₂ &lt; 2%"));
//! ```

mod axis;
mod chart;
mod detection;
mod evaluation;
mod explanations;
mod matrix;
mod page;
mod picture;
mod quantity;
mod suggestions;
mod svg;
mod timeline;
mod tsne;

pub use chart::{Chart, Mark};
pub use page::Page;
pub use picture::Picture;

/// The end of an image's id, which fits under its picture.
fn file_name(id: &str) -> &str {
    id.rsplit(std::path::is_separator).next().unwrap_or(id)
}
