use std::fmt::Display;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Chart, Picture, matrix};
use crate::atomic::write_atomically;
use crate::{Confusion, Error, Result};

/// An HTML page, built from top to bottom. Charts that follow each other share a row where they fit.
#[derive(Clone, Debug)]
pub struct Page {
    title: String,
    body: String,
    /// Each chart's file name and SVG.
    charts: Vec<(String, String)>,
}

impl Page {
    /// A page with only a title.
    pub fn new(title: &str) -> Self {
        Self { title: title.into(), body: String::new(), charts: Vec::new() }
    }

    /// Starts a section.
    pub fn heading(self, text: &str) -> Self {
        self.with(html! { h2 { (text) } })
    }

    /// Starts a part of a section.
    pub fn subheading(self, text: &str) -> Self {
        self.with(html! { h3 { (text) } })
    }

    /// Adds a paragraph.
    pub fn text(self, text: &str) -> Self {
        self.with(html! { p { (text) } })
    }

    /// Adds a paragraph that must not be missed.
    pub fn warning(self, text: &str) -> Self {
        self.with(html! { p.warning { (text) } })
    }

    /// Adds a row of headline figures, each a name and a value.
    pub fn figures(self, figures: impl IntoIterator<Item = (impl Display, impl Display)>) -> Self {
        self.with(html! { dl { @for (name, value) in figures { div { dt { (name) } dd { (value) } } } } })
    }

    /// Adds a table. The first column names the rows, and the others are aligned as numbers.
    pub fn table(
        self,
        header: impl IntoIterator<Item = impl Display>,
        rows: impl IntoIterator<Item = impl IntoIterator<Item = impl Display>>,
    ) -> Self {
        self.with(html! {
            .table {
                table {
                    thead { tr { @for name in header { th { (name) } } } }
                    tbody { @for row in rows { tr { @for cell in row { td { (cell) } } } } }
                }
            }
        })
    }

    /// Adds a chart, with a link that saves it as SVG.
    pub fn chart(self, chart: &Chart) -> Self {
        self.with_svg(&chart.title, chart.to_svg())
    }

    /// Adds a confusion matrix as a chart, with the names of its classes.
    pub fn confusion(self, title: &str, classes: &[String], confusion: &Confusion) -> Self {
        self.with_svg(title, matrix::to_svg(title, classes, confusion))
    }

    /// Adds a row of pictures.
    pub fn pictures(self, pictures: impl IntoIterator<Item = Picture>) -> Self {
        self.picture_groups([("", pictures.into_iter().collect())])
    }

    /// Adds a row of pictures in titled groups.
    pub fn picture_groups(self, groups: impl IntoIterator<Item = (impl Display, Vec<Picture>)>) -> Self {
        self.with(html! {
            .pictures {
                @for (title, pictures) in groups {
                    section { h4 { (title) } div { @for picture in pictures { (picture.to_html()) } } }
                }
            }
        })
    }

    /// Adds another page, folded under its title until the reader opens it.
    pub fn folded(mut self, page: Page) -> Self {
        self.charts.extend(page.charts);
        self.with(html! { details { summary { (page.title) } .flow { (PreEscaped(page.body)) } } })
    }

    /// The page as the text of an HTML file.
    pub fn to_html(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body { main.flow { h1 { (self.title) } (PreEscaped(&self.body)) } }
            }
        };
        page.into_string()
    }

    /// Writes the page as one HTML file. Fails if the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_atomically(path, |file| file.write_all(self.to_html().as_bytes()))
    }

    /// Writes each chart into a folder, which is made if need be, under a name such as `03-confusion-matrix.svg`. Fails
    /// if the folder or a file cannot be written.
    pub fn save_charts(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        std::fs::create_dir_all(folder).map_err(Error::io(folder))?;
        self.charts.iter().zip(1..).try_for_each(|((name, svg), number)| {
            write_atomically(folder.join(format!("{number:02}-{name}")), |file| file.write_all(svg.as_bytes()))
        })
    }

    fn with(mut self, markup: Markup) -> Self {
        self.body += &markup.into_string();
        self.body.push('\n');
        self
    }

    fn with_svg(mut self, title: &str, svg: String) -> Self {
        let title: String = title.to_lowercase().chars().take(48).collect();
        let words: Vec<&str> = title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let name = words.join("-") + ".svg";
        let figure = html! {
            figure.chart { (PreEscaped(&svg)) a download=(name) href=(data_url("image/svg+xml", svg.as_bytes())) { "SVG" } }
        };
        self.charts.push((name, svg));
        self.with(figure)
    }
}

pub(super) fn data_url(media_type: &str, bytes: &[u8]) -> String {
    format!("data:{media_type};base64,{}", BASE64_STANDARD.encode(bytes))
}
