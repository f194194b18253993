//! A test set's frames, clip by clip.

use std::collections::HashMap;

use serde::Serialize;

use crate::{Dataset, Moment};

/// A recording, or one labelled span of it, in a test set.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Clip {
    /// The recording's name.
    pub path: String,
    /// The time of its first tested frame.
    pub start: f64,
    /// The time of its last.
    pub end: f64,
    /// The number of its tested frames.
    pub images: usize,
    /// Their indices in the test set.
    #[serde(skip)]
    pub indices: Vec<usize>,
}

impl Clip {
    /// The clips of a set, in the order in which they first occur. Stills belong to none.
    pub(crate) fn all(test: &dyn Dataset) -> Vec<Self> {
        let (mut clips, mut positions) = (Vec::<Self>::new(), HashMap::new());
        for index in 0..test.len() {
            let Some(Moment { recording: path, seconds, .. }) = test.moment(index) else { continue };
            let position =
                *positions.entry((path.clone(), test.group(index), test.label(index))).or_insert(clips.len());
            if position == clips.len() {
                clips.push(Self { path, start: seconds, end: seconds, images: 0, indices: Vec::new() });
            }
            let clip = &mut clips[position];
            (clip.start, clip.end, clip.images) = (clip.start.min(seconds), clip.end.max(seconds), clip.images + 1);
            clip.indices.push(index);
        }
        clips
    }

    /// The mean of something over its frames.
    pub(crate) fn mean(&self, of: impl Fn(usize) -> f64) -> f64 {
        self.indices.iter().map(|&index| of(index)).sum::<f64>() / self.images as f64
    }

    /// Such as `run.mkv, 5.0–8.5 s`.
    pub(crate) fn name(&self) -> String {
        let file = self.path.rsplit(std::path::is_separator).next().unwrap_or_default();
        format!("{file}, {:.1}–{:.1} s", self.start, self.end)
    }
}
