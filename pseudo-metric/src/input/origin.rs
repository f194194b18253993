use std::path::{Path, PathBuf};

use fewshot_core::internal::write_atomically;
use serde::{Deserialize, Serialize};

use super::table::unreadable;
use crate::Result;

/// How a table of features was made. It is kept beside the table, so that unlike features are never compared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The network, its weights and its layer, and how images were resized for it.
    pub network: String,
    /// The raw values that became black and white, unless the images were plain 8-bit ones.
    pub window: Option<[f32; 2]>,
}

impl Origin {
    /// Writes it beside a table: that of `x.npy` is `x.npy.json`. Fails if the file cannot be written.
    pub fn save_beside(&self, table: impl AsRef<Path>) -> Result<()> {
        Ok(write_atomically(beside(table.as_ref()), |file| Ok(serde_json::to_writer(file, self)?))?)
    }

    /// The origin of a table, if one was saved.
    pub(super) fn of(table: &Path) -> Result<Option<Self>> {
        let path = beside(table);
        if !path.is_file() {
            return Ok(None);
        }
        let bytes = std::fs::read(&path).map_err(fewshot_core::Error::io(&path))?;
        serde_json::from_slice(&bytes).map_err(|error| unreadable(&path, error))
    }

    /// Checks that a table's features can be compared with those of the source, whose origin this is.
    pub(super) fn check(&self, table: &Path) -> Result<()> {
        let Some(other) = Self::of(table)? else { return Ok(()) };
        let reason = match (self.window, other.window) {
            _ if self.network != other.network => {
                format!("its features are from {}, but the source's are from {}", other.network, self.network)
            }
            (Some([low, high]), Some(window)) if window != [low, high] => format!(
                "its images were taken through the window {} to {}, and the source's through {low} to {high}, which \
                 hides any difference in level; make these features again with the source's window",
                window[0], window[1]
            ),
            _ => return Ok(()),
        };
        Err(unreadable(table, reason))
    }
}

fn beside(table: &Path) -> PathBuf {
    table.with_added_extension("json")
}
