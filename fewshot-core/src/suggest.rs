//! Chooses which of many unlabelled frames to label.

use ndarray::{Array2, ArrayView1, ArrayView2, Axis, s};

use crate::augment::Intake;
use crate::data::{for_each_batch, one_each, thumbnail};
use crate::distance::sketch;
use crate::stats::{argmax, evenly, members};
use crate::{AnyModel, Dataset, Embedder, Error, Image, Progress, Result, Subset, Transform, distance};

/// The most frames that are looked at, evenly spread: a day of video at one frame in three seconds.
const MOST_FRAMES: usize = 30_000;
const MOST_SUGGESTED: usize = 1000;
/// Features are folded into so many numbers, which keeps their distances to within a few per cent.
const SKETCH: usize = 512;
const ROUNDS: usize = 10;
/// Groups are small, since it is easier to give two of them one name than to part a mixed one.
const FRAMES_A_GROUP: usize = 3;
const MOST_GROUPS: usize = 12;
/// What a frame that a model is sure of still counts for, against 1 for an unknown one.
const LEAST_DOUBT: f32 = 0.05;
const PICTURE_SIDE: usize = 256;

/// A frame that is worth labelling.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Suggestion {
    /// Its index in the data set.
    pub index: usize,
    /// Its group of similar frames, from 0 for the commonest. Suggestions are in the order of their groups.
    pub group: usize,
    /// The share of all the frames that are more like it than like any other suggestion.
    pub share: f64,
    /// A small copy, as the intake leaves it.
    pub picture: Image,
}

impl Suggestion {
    /// The name of its group's folder, such as `group-01`.
    pub fn folder(&self) -> String {
        format!("group-{:02}", self.group + 1)
    }
}

/// Up to `count` frames that show everything in a set, the rare as well as the common.
///
/// The frames pass the fitted intake and the embedder once. They are clustered by k-means, started from the frames that
/// lie furthest apart so that a rare state gets a cluster, and each cluster gives its most typical frame. Fails if `count`
/// is not from 1 to 1,000, there are no frames, or one cannot be used.
pub fn suggest(
    embedder: &dyn Embedder,
    intake: &Intake,
    frames: &dyn Dataset,
    count: usize,
    progress: &Progress,
) -> Result<Vec<Suggestion>> {
    let embed = |images: &[Image]| {
        let taken = images.iter().map(|image| intake.apply(image, 0)).collect::<Result<Vec<_>, _>>()?;
        Ok((vec![1.0; images.len()], embedder.embed(&taken)?))
    };
    let survey = Survey::new(frames, intake, count, progress, embed)?;
    let mean = survey.steady.mean_axis(Axis(0)).expect("there are frames").insert_axis(Axis(0));
    let central = nearest(mean.view(), survey.steady.view())[0];
    let mut centres =
        survey.steady.select(Axis(0), &survey.furthest(survey.steady.slice(s![central..=central, ..]), count));
    for _ in 0..ROUNDS {
        let clusters = members(nearest(survey.steady.view(), centres.view()), centres.nrows());
        for (mut centre, rows) in centres.outer_iter_mut().zip(clusters).filter(|(_, rows)| !rows.is_empty()) {
            centre.assign(&survey.steady.select(Axis(0), &rows).mean_axis(Axis(0)).expect("it has rows"));
        }
    }
    // A frame must be typical both alone and with its neighbours, which one at a change of state is not.
    let apart =
        distance::squared(centres.view(), survey.steady.view()) + distance::squared(centres.view(), survey.own.view());
    let mut chosen: Vec<usize> = Vec::new();
    for row in apart.outer_iter() {
        chosen.push(argmax((0..row.len()).map(|n| if chosen.contains(&n) { f32::MIN } else { -row[n] })));
    }
    survey.describe(&chosen, intake)
}

impl AnyModel {
    /// Up to `count` frames that would teach this model most: those that it doubts, and that lie far from its own images
    /// and from each other. Fails as [`suggest`] does.
    pub fn suggest(&self, frames: &dyn Dataset, count: usize, progress: &Progress) -> Result<Vec<Suggestion>> {
        let doubt = |unknown: bool, confidence: f32| {
            if unknown { 1.0 } else { (2.0 - 2.0 * confidence).clamp(LEAST_DOUBT, 1.0) }
        };
        let survey = Survey::new(frames, self.intake(), count, progress, |images| {
            let (doubts, features): (Vec<f32>, _) = match self {
                Self::Classes(model) => {
                    let (answers, features) = model.classify_with_features(images)?;
                    (answers.iter().map(|answer| doubt(answer.unknown, answer.confidence)).collect(), features)
                }
                Self::Quantity(gauge) => {
                    let (answers, features) = gauge.measure_with_features(images)?;
                    (answers.iter().map(|answer| doubt(answer.unknown, 1.0)).collect(), features)
                }
                Self::Normal(detector) => {
                    let (answers, features) = detector.inspect_with_features(images)?;
                    (answers.iter().map(|answer| doubt(answer.prediction.unknown, 1.0)).collect(), features)
                }
            };
            // A frame whose past is missing is unknown for that alone, and cannot be learnt.
            let usable = |(doubt, image): (f32, &Image)| if self.intake().lacks_past(image) { 0.0 } else { doubt };
            Ok((doubts.into_iter().zip(images).map(usable).collect(), features))
        })?;
        let known = match self {
            Self::Classes(model) => sketch(model.support().rows(), SKETCH),
            Self::Quantity(gauge) => sketch(gauge.rows(), SKETCH),
            Self::Normal(detector) => sketch(detector.rows().view(), SKETCH),
        };
        let chosen = survey.furthest(known.view(), count);
        survey.describe(&chosen, self.intake())
    }
}

/// The features of a set's frames.
struct Survey<'a> {
    frames: Subset<'a>,
    own: Array2<f32>,
    /// Each frame's features averaged with its neighbours' in a recording, in which flicker counts for less than a state.
    steady: Array2<f32>,
    weights: Vec<f32>,
}

impl<'a> Survey<'a> {
    /// `describe` gives the weight and the features of each image of a batch.
    fn new(
        all: &'a dyn Dataset,
        intake: &Intake,
        count: usize,
        progress: &Progress,
        describe: impl Fn(&[Image]) -> Result<(Vec<f32>, Array2<f32>)>,
    ) -> Result<Self> {
        if !(1..=MOST_SUGGESTED).contains(&count) {
            return Err(Error::Setting { name: "count", reason: format!("{count} is not from 1 to {MOST_SUGGESTED}") });
        } else if all.is_empty() {
            return Err(Error::Empty { what: "the set to search" });
        }
        let frames = Subset::new(all, evenly(0..all.len(), MOST_FRAMES))?;
        let (mut own, mut weights) = (Array2::zeros((0, SKETCH)), Vec::new());
        for_each_batch(&frames, intake.least_side(), "searching", progress, |_, images| {
            let (found, features) = describe(images)?;
            one_each("rows of features", features.nrows(), images.len())?;
            crate::model::check("the embedder's features", features.view(), features.shape())?;
            own.append(Axis(0), sketch(features.view(), SKETCH).view()).expect("one width");
            weights.extend(found);
            Ok(())
        })?;
        let recordings = Vec::from_iter((0..frames.len()).map(|n| frames.moment(n).map(|moment| moment.recording)));
        let mut steady = own.clone();
        for (n, mut row) in steady.outer_iter_mut().enumerate().filter(|(n, _)| recordings[*n].is_some()) {
            let around =
                (n.saturating_sub(1)..own.nrows().min(n + 2)).filter(|&other| recordings[other] == recordings[n]);
            row.assign(&own.select(Axis(0), &Vec::from_iter(around)).mean_axis(Axis(0)).expect("it has itself"));
        }
        Ok(Self { frames, own, steady, weights })
    }

    /// Frames in turn, each the furthest by its weight from the `known` rows and the earlier ones. Repeats are left out.
    fn furthest(&self, known: ArrayView2<f32>, count: usize) -> Vec<usize> {
        let some = evenly(0..known.nrows(), 2 * MOST_SUGGESTED);
        let (mut apart, mut chosen) = (distance::nearest(self.steady.view(), known, &some), Vec::new());
        while chosen.len() < count {
            let next = argmax(apart.iter().zip(&self.weights).map(|(apart, weight)| weight * apart * apart));
            if !chosen.is_empty() && apart[next] * self.weights[next] == 0.0 {
                break;
            }
            let from_next = distance::nearest(self.steady.view(), self.steady.view(), &[next]);
            apart.iter_mut().zip(from_next).for_each(|(apart, from_next)| *apart = apart.min(from_next));
            chosen.push(next);
        }
        chosen
    }

    fn describe(&self, chosen: &[usize], intake: &Intake) -> Result<Vec<Suggestion>> {
        let rows = self.steady.select(Axis(0), chosen);
        let sizes = crate::stats::counts(&nearest(self.steady.view(), rows.view()), chosen.len());
        // The user judges a frame by its own looks, and at a change of state its neighbours belong to another group.
        let looks = &rows + &self.own.select(Axis(0), chosen);
        let mut groups = agglomerate(looks.view(), chosen.len().div_ceil(FRAMES_A_GROUP).clamp(2, MOST_GROUPS));
        groups.sort_by_key(|group| std::cmp::Reverse(group.iter().map(|&n| sizes[n]).sum::<usize>()));
        let mut suggestions = Vec::new();
        for (group, mut members) in groups.into_iter().enumerate() {
            members.sort_by_key(|&n| chosen[n]);
            for n in members {
                let frame = self.frames.reduced_image(chosen[n], intake.least_side())?;
                let picture = thumbnail(&intake.apply(&frame, 0)?, PICTURE_SIDE)?;
                let share = sizes[n] as f64 / self.frames.len() as f64;
                suggestions.push(Suggestion { index: self.frames.indices()[chosen[n]], group, share, picture });
            }
        }
        Ok(suggestions)
    }
}

/// For each query, the position of the nearest row.
fn nearest(queries: ArrayView2<f32>, rows: ArrayView2<f32>) -> Vec<usize> {
    let least = |distances: ArrayView1<f32>| argmax(distances.iter().map(|distance| -distance));
    let chunks = queries.axis_chunks_iter(Axis(0), 1024).map(|queries| distance::squared(queries, rows));
    chunks.flat_map(|distances| Vec::from_iter(distances.outer_iter().map(least))).collect()
}

/// Joins rows into at most so many groups, always the two whose furthest members are nearest.
fn agglomerate(rows: ArrayView2<f32>, wanted: usize) -> Vec<Vec<usize>> {
    let (mut apart, mut groups) = (distance::squared(rows, rows), Vec::from_iter((0..rows.nrows()).map(|n| vec![n])));
    apart.diag_mut().fill(f32::INFINITY);
    for _ in wanted..rows.nrows() {
        let closest = argmax(apart.iter().map(|distance| -distance));
        let (kept, joined) = (closest / rows.nrows(), closest % rows.nrows());
        for other in 0..rows.nrows() {
            let furthest = apart[[kept, other]].max(apart[[joined, other]]);
            (apart[[kept, other]], apart[[other, kept]]) = (furthest, furthest);
            (apart[[joined, other]], apart[[other, joined]]) = (f32::INFINITY, f32::INFINITY);
        }
        let members = std::mem::take(&mut groups[joined]);
        groups[kept].extend(members);
    }
    groups.into_iter().filter(|group| !group.is_empty()).collect()
}
