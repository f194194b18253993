//! Describes a frame by the frames just before it too.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::pixels::{Sample, with_samples};
use crate::view::reduce;
use crate::window::is_reading;
use crate::{Image, Result, vectorised};

/// The most frames of a window that are kept. Those of a high-speed camera are thinned evenly.
const MOST_FRAMES: f64 = 32.0;
const FEWEST_FRAMES: usize = 3;
/// How often in the length of a window a paced past is renewed. Any less, and one answer would last as long as a stream's
/// shortest hold, and so change its state alone.
const PASTS_A_WINDOW: f64 = 3.0;
/// A pixel's deviation is small beside its level, so it is multiplied by this.
const DEVIATION_GAIN: f32 = 4.0;
/// A cut is a change between two frames that is this many times any other in the last two windows, in mean square...
const CUT_OVER_USUAL: f32 = 4.0;
/// ...and this share of the picture's own variance, which a codec's key frame in a still scene is not.
const CUT_OVER_PICTURE: f32 = 0.02;
/// A cut was a flash if, within half a window, the picture comes back to within this many times the usual change.
const BACK_OVER_USUAL: f32 = 3.0;
/// Changes are measured on every seventh sample, which takes all of three channels in turn.
const STRIDE: usize = 7;

/// The stretch of time, up to a frame, that a model sees in place of that frame alone.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimeWindow {
    /// Its length, from 0.001 to 60.
    pub seconds: f64,
    /// How its frames become one picture.
    pub blend: Blend,
}

/// How the frames of a [`TimeWindow`] become one picture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Blend {
    /// Each pixel's mean, in which flicker and noise cancel.
    Mean,
    /// Half of each pixel's mean plus four times its standard deviation, so that whatever moves is bright.
    Motion,
}

impl TimeWindow {
    /// The default length.
    pub const SECONDS: f64 = 0.5;

    /// How far before a frame a [`Lookback`] must start, to find the same cuts as one that has always run.
    pub fn lead_in(self) -> f64 {
        3.0 * self.seconds
    }

    pub(crate) fn check(self) -> Result<()> {
        require((0.001..=60.0).contains(&self.seconds), "time window", || {
            format!("{} is not from 0.001 to 60 seconds", self.seconds)
        })
    }
}

impl fmt::Display for TimeWindow {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let blend = if self.blend == Blend::Mean { "mean" } else { "motion" };
        write!(formatter, "the {blend} of the last {} s", self.seconds)
    }
}

/// What a frame carries of the time before it. Both pictures are in the frame's own units.
#[derive(Debug, PartialEq)]
pub(crate) struct Past {
    pub(crate) seconds: f64,
    /// Whether there were enough frames, over at least half of the window.
    pub(crate) is_enough: bool,
    pub(crate) mean: Image,
    /// Times [`DEVIATION_GAIN`]. It is left out when only the mean is wanted.
    pub(crate) deviation: Option<Image>,
}

/// The [`Blend::Motion`] picture, for an intake that shows the raw value `black` as black.
pub(crate) fn motion(mean: &Image, deviation: Option<&Image>, black: f32) -> Image {
    let mut values: Vec<f32> = mean.pixels().values();
    values.iter_mut().filter(|value| is_reading(**value)).for_each(|value| *value = (*value + black) / 2.0);
    let deviations = deviation.map(|deviation| deviation.pixels().values()).unwrap_or_default();
    values.iter_mut().zip(deviations).for_each(|(value, deviation)| *value += deviation);
    mean.with_values(&values)
}

/// Follows a source's frames, and gives each its past, which an [`Intake`](crate::Intake) with a time window reads.
///
/// It only looks backwards. It starts afresh at a cut, at a gap of over half the window, when time runs backwards, and
/// when the frames change in size or depth. If the picture soon comes back after a cut, the window does too.
///
/// ```
/// use fewshot_augment::{Blend, Image, Intake, Lookback, Pixels, TimeWindow, Transform};
///
/// let intake = Intake::default().over(TimeWindow { seconds: 0.5, blend: Blend::Mean });
/// let mut lookback = Lookback::for_intake(&intake).unwrap();
/// let mut latest = Image::new(1, 1, 1, Pixels::U8(vec![0]))?;
/// for (n, level) in [100, 120, 100, 120].into_iter().enumerate() {
///     latest = lookback.follow(Image::new(1, 1, 1, Pixels::U8(vec![level]))?, n as f64 / 10.0)?;
/// }
/// assert_eq!(intake.apply(&latest, 0)?.pixels(), &Pixels::U8(vec![110]));
/// # Ok::<(), fewshot_augment::Error>(())
/// ```
#[derive(Clone)]
pub struct Lookback {
    window: TimeWindow,
    least_side: usize,
    /// The frames of the window, oldest first.
    frames: VecDeque<Kept>,
    /// The time and the size of each change between two frames, over two windows.
    changes: VecDeque<(f64, f32)>,
    /// The latest paced past since the window restarted, with the time at which it was made.
    paced: Option<(f64, Arc<Past>)>,
    /// What came before the latest cut, for as long as that may prove to have been a flash.
    before_cut: Option<BeforeCut>,
}

crate::debug_as_name!(Lookback);

#[derive(Clone)]
struct BeforeCut {
    frames: VecDeque<Kept>,
    /// The change from the last of them within which the picture is back.
    near: f32,
}

#[derive(Clone)]
struct Kept {
    seconds: f64,
    whole: Image,
    reduced: Image,
}

impl Lookback {
    /// Follows frames for any intake whose [`least_side`](crate::Intake::least_side) this is. Those that are followed for
    /// [`Blend::Motion`] serve [`Blend::Mean`] too.
    pub fn new(window: TimeWindow, least_side: usize) -> Self {
        // An intake halves a frame once more than a decoder may.
        Self {
            window,
            least_side: least_side / 2,
            frames: VecDeque::new(),
            changes: VecDeque::new(),
            paced: None,
            before_cut: None,
        }
    }

    /// What an intake needs; none if it looks at single frames.
    pub fn for_intake(intake: &crate::Intake) -> Option<Self> {
        Some(Self::new(intake.time_window()?, intake.least_side()))
    }

    /// Whether the other blends the same frames in the same way.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.window, self.least_side) == (other.window, other.least_side)
    }

    /// Takes the next frame, and gives it back with its past. Fails if the window's length is out of range.
    pub fn follow(&mut self, frame: Image, seconds: f64) -> Result<Image> {
        self.push(frame.clone(), seconds)?;
        Ok(frame.with_past(Arc::new(self.past())))
    }

    /// As [`follow`](Self::follow), but the past is renewed only three times in the window's length, at a restart, and when
    /// the window has filled. The frames between [share it](Image::shares_past_with), so one answer serves them all. Fails
    /// as `follow` does.
    pub fn follow_paced(&mut self, frame: Image, seconds: f64) -> Result<Image> {
        self.push(frame.clone(), seconds)?;
        let (length, is_enough) = (self.window.seconds, self.is_enough());
        let step = |seconds: f64| (seconds * PASTS_A_WINDOW / length).floor();
        let current =
            self.paced.take().filter(|(made, past)| step(*made) == step(seconds) && past.is_enough == is_enough);
        let current = current.unwrap_or_else(|| (seconds, Arc::new(self.past())));
        Ok(frame.with_past(self.paced.insert(current).1.clone()))
    }

    /// Takes a frame whose own past is not wanted, which is quicker. Fails if the window's length is out of range.
    pub fn push(&mut self, frame: Image, seconds: f64) -> Result<()> {
        self.window.check()?;
        let (length, reduced) = (self.window.seconds, reduce(frame.clone(), self.least_side)?);
        let shape = |image: &Image| (image.width(), image.height(), image.channels(), image.depth());
        let follows = |last: &&Kept| {
            (0.0..=0.505 * length).contains(&(seconds - last.seconds)) && shape(&last.reduced) == shape(&reduced)
        };
        match self.frames.back().filter(follows).map(|last| change(&last.reduced, &reduced)) {
            Some((change, variance)) => self.note_change(seconds, change, variance),
            None => (self.frames, self.changes, self.before_cut) = Default::default(),
        }
        self.undo_flash(&reduced, seconds);
        self.paced.take_if(|_| self.frames.is_empty());
        // The margin keeps the number of frames steady where a container rounds their times.
        self.frames
            .retain(|kept| seconds - kept.seconds < 0.995 * length && !share_a_slot(kept.seconds, seconds, length));
        self.frames.push_back(Kept { seconds, whole: frame, reduced });
        Ok(())
    }

    /// The frames of the window and their times, oldest first.
    pub fn frames(&self) -> impl Iterator<Item = (&Image, f64)> {
        self.frames.iter().map(|kept| (&kept.whole, kept.seconds))
    }

    fn note_change(&mut self, seconds: f64, mut change: f32, variance: f32) {
        let length = self.window.seconds;
        self.changes.retain(|&(then, _)| seconds - then < 1.99 * length);
        // Cuts count among the usual changes, so that a lamp which blinks is cut once and then blended.
        let usual = self.changes.iter().fold(0.0, |most: f32, &(_, change)| most.max(change));
        if self.changes.len() >= FEWEST_FRAMES && change > (CUT_OVER_USUAL * usual).max(CUT_OVER_PICTURE * variance) {
            self.before_cut =
                Some(BeforeCut { frames: std::mem::take(&mut self.frames), near: BACK_OVER_USUAL * usual });
        }
        if let Some((_, earlier)) = self.changes.pop_back_if(|(then, _)| share_a_slot(*then, seconds, length)) {
            change = change.max(earlier);
        }
        self.changes.push_back((seconds, change));
    }

    /// A flame that flares for a frame or two looks like a cut. The window then goes on as it was, without those frames.
    fn undo_flash(&mut self, frame: &Image, seconds: f64) {
        let Some(before) = self.before_cut.take() else { return };
        match before.frames.back().filter(|last| seconds - last.seconds <= 0.505 * self.window.seconds) {
            Some(last) if change(&last.reduced, frame).0 < before.near => {
                (self.frames, self.paced) = (before.frames, None)
            }
            Some(_) => self.before_cut = Some(before),
            None => {}
        }
    }

    fn is_enough(&self) -> bool {
        let span = self.frames[self.frames.len() - 1].seconds - self.frames[0].seconds;
        self.frames.len() >= FEWEST_FRAMES && span >= 0.495 * self.window.seconds
    }

    fn past(&self) -> Past {
        let (last, is_enough) = (&self.frames[self.frames.len() - 1], self.is_enough());
        let share = 1.0 / self.frames.len() as f32;
        let mut mean = vec![0.0; last.reduced.pixels().len()];
        self.accumulate(&mut mean, None, |sample, _| sample);
        mean.iter_mut().for_each(|sum| *sum *= share);
        let deviation = (self.window.blend == Blend::Motion).then(|| {
            let mut squares = vec![0.0; mean.len()];
            self.accumulate(&mut squares, Some(&mean), |sample, mean| (sample - mean) * (sample - mean));
            squares.iter_mut().for_each(|sum| *sum = DEVIATION_GAIN * (*sum * share).sqrt());
            last.reduced.with_values(&squares)
        });
        Past { seconds: self.window.seconds, is_enough, mean: last.reduced.with_values(&mean), deviation }
    }

    /// Adds `term(sample, other)` of every frame to `sums`, sample by sample. Without `others`, they are zeros.
    fn accumulate(&self, sums: &mut [f32], others: Option<&[f32]>, term: impl Fn(f32, f32) -> f32 + Copy) {
        fn add<S: Sample>(sums: &mut [f32], samples: &[S], others: &[f32], term: impl Fn(f32, f32) -> f32) {
            let terms = sums.iter_mut().zip(samples).zip(others);
            vectorised(
                #[inline(always)]
                || terms.for_each(|((sum, &sample), &other)| *sum += term(sample.into(), other)),
            );
        }
        // A piece at a time, so that its sums stay in the nearest cache.
        const PIECE: usize = 4096;
        for (start, sums) in (0..).step_by(PIECE).zip(sums.chunks_mut(PIECE)) {
            let others = others.map_or(&[0.0; PIECE][..], |others| &others[start..]);
            for kept in &self.frames {
                with_samples!(kept.reduced.pixels(), samples => add(sums, &samples[start..], others, term));
            }
        }
    }
}

/// Whether two times lie so close that only the later frame is kept.
fn share_a_slot(a: f64, b: f64, length: f64) -> bool {
    (a * MOST_FRAMES / length).floor() == (b * MOST_FRAMES / length).floor()
}

/// The mean squared difference between two frames of one shape and depth, and the variance of the second.
fn change(before: &Image, after: &Image) -> (f32, f32) {
    fn sums<S: Sample>(before: &[S], after: &Image) -> [f64; 4] {
        let after: &[S] = with_samples!(after.pixels(), samples => bytemuck::cast_slice(samples));
        let pairs = before.chunks(STRIDE).zip(after.chunks(STRIDE)).map(|(a, b)| (a[0].into(), b[0].into()));
        let (mut count, mut changes, mut sum, mut squares) = (0.0, 0.0, 0.0, 0.0);
        for (before, after) in pairs.filter(|&(a, b)| is_reading(a) && is_reading(b)) {
            let (before, after) = (f64::from(before), f64::from(after));
            (count, sum) = (count + 1.0, sum + after);
            (changes, squares) = (changes + (after - before).powi(2), squares + after * after);
        }
        [count, changes, sum, squares]
    }
    let [count, changes, sum, squares] = with_samples!(before.pixels(), samples => sums(samples, after));
    ((changes / count) as f32, (squares / count - (sum / count).powi(2)) as f32)
}
