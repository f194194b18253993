use std::time::Instant;

use ndarray::aview1;
use serde::Serialize;

use super::Clip;
use super::confusion::mean;
use crate::data::{for_each_batch, values};
use crate::{Classifier, Dataset, Error, Gauge, Measurement, Progress, Result};

/// How a [`Gauge`] does on images of known value. It serialises to the figures, without the single readings.
///
/// Each image counts with its reading, even if it is called unknown.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GaugeEvaluation {
    /// The number of test images.
    pub images: usize,
    /// The share of the true values' variance that the readings explain; none if those are all the same.
    pub r2: Option<f64>,
    /// In the quantity's own units.
    pub mean_absolute_error: f64,
    /// Likewise.
    pub root_mean_squared_error: f64,
    /// The share of the intervals that hold the truth, which should be about 0.9.
    pub coverage: f64,
    /// The share of the images that were called unknown.
    pub unknown_share: f64,
    /// The pace of reading and measuring in batches.
    pub frames_per_second: f64,
    /// A result for each clip, if the images are frames of recordings.
    pub clips: Vec<ClipReading>,
    /// Each image's true value.
    #[serde(skip)]
    pub truth: Vec<f64>,
    /// Each image's reading.
    #[serde(skip)]
    pub measurements: Vec<Measurement>,
}

/// One clip's part in a [`GaugeEvaluation`]. Each figure is a mean over its frames.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ClipReading {
    /// Which clip it is.
    #[serde(flatten)]
    pub clip: Clip,
    /// Its true value.
    pub truth: f64,
    /// Its reading.
    pub value: f64,
    /// The share of its intervals that hold the truth.
    pub coverage: f64,
    /// The share of its frames that were called unknown.
    pub unknown_share: f64,
}

impl GaugeEvaluation {
    /// Scores a gauge. Fails if there are no images, or one has no value or cannot be measured.
    pub fn new(gauge: &Gauge, test: &dyn Dataset, progress: &Progress) -> Result<Self> {
        if test.is_empty() {
            return Err(Error::Empty { what: "the test set" });
        }
        let (truth, start, mut found) = (values(test)?, Instant::now(), Vec::new());
        for_each_batch(test, gauge.least_side(), "measuring", progress, |_, images| {
            gauge.measure(images).map(|measurements| found.extend(measurements))
        })?;
        let overall = |of: &dyn Fn(usize) -> f64| mean((0..truth.len()).map(of));
        let error = |n: usize| found[n].value - truth[n];
        let covers = |n: usize| f64::from((found[n].interval.0..=found[n].interval.1).contains(&truth[n]));
        let is_unknown = |n: usize| f64::from(found[n].unknown);
        let reading = |clip: Clip| ClipReading {
            truth: clip.mean(|n| truth[n]),
            value: clip.mean(|n| found[n].value),
            coverage: clip.mean(covers),
            unknown_share: clip.mean(is_unknown),
            clip,
        };
        let squared_error = overall(&|n| error(n).powi(2));
        Ok(Self {
            images: truth.len(),
            r2: truth.iter().any(|&value| value != truth[0]).then(|| 1.0 - squared_error / aview1(&truth).var(0.0)),
            mean_absolute_error: overall(&|n| error(n).abs()),
            root_mean_squared_error: squared_error.sqrt(),
            coverage: overall(&covers),
            unknown_share: overall(&is_unknown),
            frames_per_second: truth.len() as f64 / start.elapsed().as_secs_f64(),
            clips: Clip::all(test).into_iter().map(reading).collect(),
            truth,
            measurements: found,
        })
    }

    /// The figures as text, each with its name.
    pub fn figures(&self) -> [[String; 2]; 4] {
        [
            ["R²".into(), self.r2.map_or("none".into(), |r2| format!("{r2:.3}"))],
            ["Mean absolute error".into(), significant(self.mean_absolute_error, self.mean_absolute_error)],
            ["Intervals that hold the truth".into(), percent(self.coverage)],
            ["Called unknown".into(), percent(self.unknown_share)],
        ]
    }

    /// The clips as text: a header, and a row for each.
    pub fn clip_table(&self) -> Vec<[String; 5]> {
        let row = |ClipReading { clip, truth, value, coverage, unknown_share }: &ClipReading| {
            let [truth, value] = [truth, value].map(|&number| significant(number, self.mean_absolute_error));
            [clip.name(), truth, value, percent(*coverage), percent(*unknown_share)]
        };
        let header = ["Clip", "Truth", "Mean reading", "Covered", "Unknown"].map(String::from);
        [header].into_iter().chain(self.clips.iter().map(row)).collect()
    }
}

pub(super) fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// A number with as many decimals as show two digits of its error.
#[doc(hidden)]
pub fn significant(value: f64, error: f64) -> String {
    format!("{value:.0$}", (1.0 - error.log10().floor()).clamp(0.0, 12.0) as usize)
}
