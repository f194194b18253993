//! The contact sheet of suggested frames.

use super::{Page, Picture};
use crate::{Dataset, Result, Suggestion};

impl Page {
    /// Adds a contact sheet: the suggested frames of a set, group by group. Fails if a picture cannot be encoded.
    pub fn suggestions(self, frames: &dyn Dataset, suggestions: &[Suggestion]) -> Result<Self> {
        let page = self.text(
            "Rename each group's folder after the state that it shows, merge those that show the same, and move any frame \
             that does not belong.",
        );
        suggestions.chunk_by(|a, b| a.group == b.group).try_fold(page, |page, group| {
            let share = 100.0 * group.iter().map(|suggestion| suggestion.share).sum::<f64>();
            let picture = |each: &Suggestion| Picture::large(&each.picture, super::file_name(&frames.id(each.index)));
            let title = format!("{}: {share:.1}% of the frames", group[0].folder());
            Ok(page.subheading(&title).pictures(group.iter().map(picture).collect::<Result<Vec<_>>>()?))
        })
    }
}
