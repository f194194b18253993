//! The space of cheap corrections.

use fewshot_core::augment::{
    Affine, AmplitudeMatch, Blur, ColourMatch, Gamma, HistogramMatch, HorizontalFlip, Invert, Levels, Pipeline,
    QuarterTurns, RandomScale, Vignette,
};
use fewshot_core::{Image, Transform};
use rayon::prelude::*;

use crate::stats::median;
use crate::{Candidate, Result};

/// Frames are corrected with a shorter side in this range: enough to move by parts of a pixel, and still quick.
const WORKING_SIDES: (usize, usize) = (48, 320);
/// The frames of each camera that a match is fitted on.
pub(super) const MATCHED_FRAMES: usize = 96;
const SPECTRUM_FRAMES: usize = 32;

/// A setting that is turned by degrees.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Dial {
    Scale,
    Blur,
    Vignette,
    Gain,
    Gamma,
    Offset,
    Stretch,
    Rotation,
    Right,
    Down,
}

impl Dial {
    pub const ALL: [Self; 10] = {
        use Dial::*;
        [Scale, Blur, Vignette, Gain, Gamma, Offset, Stretch, Rotation, Right, Down]
    };

    /// The name, the amount of one notch, and the notches allowed. Factors are counted in octaves.
    fn scale(self) -> (&'static str, f32, std::ops::RangeInclusive<i8>) {
        match self {
            Self::Scale => ("scale", 0.125, -8..=8),
            Self::Blur => ("blur", 0.0025, 0..=16),
            Self::Vignette => ("vignette", 0.075, -8..=8),
            Self::Gain => ("gain", 0.2, -12..=12),
            Self::Gamma => ("gamma", 0.25, -8..=8),
            Self::Offset => ("offset", 0.04, -12..=12),
            Self::Stretch => ("stretch", 0.1, -6..=6),
            Self::Rotation => ("rotation", 5.0, -9..=9),
            Self::Right => ("right", 0.025, -12..=12),
            Self::Down => ("down", 0.025, -12..=12),
        }
    }
}

/// A setting that is on or off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Switch {
    Histogram,
    Colour,
    Amplitude,
    Invert,
    Mirror,
    QuarterTurn,
    HalfTurn,
}

impl Switch {
    const ALL: [(Self, &str); 7] = [
        (Self::Histogram, "histogram"),
        (Self::Colour, "colour"),
        (Self::Amplitude, "amplitude"),
        (Self::Invert, "invert"),
        (Self::Mirror, "mirror"),
        (Self::QuarterTurn, "quarter turn"),
        (Self::HalfTurn, "half turn"),
    ];
}

/// One point of the space. The default changes nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Correction {
    notches: [i8; Dial::ALL.len()],
    switches: [bool; Switch::ALL.len()],
}

impl Correction {
    /// With a dial turned, as far as it goes.
    pub fn turned(mut self, dial: Dial, notches: i8) -> Self {
        let allowed = dial.scale().2;
        self.notches[dial as usize] = (self.notches[dial as usize] + notches).clamp(*allowed.start(), *allowed.end());
        self
    }

    pub fn toggled(mut self, switches: &[Switch]) -> Self {
        switches.iter().for_each(|&switch| self.switches[switch as usize] ^= true);
        self
    }

    fn has(self, switch: Switch) -> bool {
        self.switches[switch as usize]
    }

    fn uses(self, dials: &[Dial]) -> bool {
        dials.iter().any(|&dial| self.notches[dial as usize] != 0)
    }

    fn value(self, dial: Dial) -> f32 {
        let amount = f32::from(self.notches[dial as usize]) * dial.scale().1;
        if matches!(dial, Dial::Scale | Dial::Stretch | Dial::Gain | Dial::Gamma) { amount.exp2() } else { amount }
    }

    pub fn name(self) -> String {
        let switches = Switch::ALL.iter().filter(|(switch, _)| self.has(*switch)).map(|(_, name)| name.to_string());
        let dials = Dial::ALL.into_iter().filter(|&dial| self.uses(&[dial])).map(|dial| match dial {
            Dial::Rotation => format!("rotation {}°", self.value(dial)),
            Dial::Blur | Dial::Right | Dial::Down => format!("{} {:.2}%", dial.scale().0, 100.0 * self.value(dial)),
            _ => format!("{} {:.2}", dial.scale().0, self.value(dial)),
        });
        let settings: Vec<String> = switches.chain(dials).collect();
        if settings.is_empty() { Candidate::UNTRANSLATED.into() } else { settings.join(", ") }
    }
}

/// Brings a large image down to the working size.
pub(super) struct Shrink;

impl Transform for Shrink {
    fn apply(&self, image: &Image, seed: u64) -> fewshot_core::augment::Result<Image> {
        RandomScale::new(image.width().min(image.height()).min(WORKING_SIDES.1), 1.0).apply(image, seed)
    }
}

/// What turns a [`Correction`] into a transform for one pair of cameras.
pub(super) struct Cameras {
    /// The shorter side at which frames are corrected.
    side: usize,
    /// The level of the new camera's background, if its frames have a plain one.
    background: Option<f32>,
    frames: Vec<Image>,
    source: Vec<Image>,
    /// Whether the source images are as sharp as the classifier saw them, which thumbnails are not.
    source_is_sharp: bool,
}

impl Cameras {
    /// Takes one or more frames, and any number of source images.
    pub fn new(frames: &[Image], source: Vec<Image>, source_is_sharp: bool) -> Self {
        let frames = frames[..frames.len().min(MATCHED_FRAMES)].to_vec();
        let side = median(frames.iter().map(|frame| frame.width().min(frame.height()) as f32).collect()) as usize;
        let edges: Vec<f32> = frames.iter().flat_map(edge_levels).collect();
        let level = median(edges.clone());
        let plain = edges.iter().filter(|edge| (*edge - level).abs() < 0.01).count() > edges.len() / 2;
        let background = plain.then_some(level.clamp(0.0, 1.0));
        Self { side: side.clamp(WORKING_SIDES.0, WORKING_SIDES.1), background, frames, source, source_is_sharp }
    }

    /// Whether there are the source images that a correction needs.
    pub fn allow(&self, correction: Correction) -> bool {
        let matches = correction.has(Switch::Histogram) || correction.has(Switch::Colour);
        (!matches || !self.source.is_empty()) && (!correction.has(Switch::Amplitude) || self.source_is_sharp)
    }

    /// Undoes the lens, then the mounting, and then the sensor's tones.
    pub fn transform(&self, correction: Correction) -> Result<Pipeline> {
        let value = |dial| correction.value(dial);
        let mut steps = Steps { pipeline: Pipeline::new(), frames: self.frames.clone() };
        if correction == Correction::default() {
            return Ok(steps.pipeline);
        }
        steps.add(true, |_| Ok(RandomScale::new(self.side, 1.0)))?;
        steps.add(correction.uses(&[Dial::Vignette]), |_| Ok(Vignette::new(-value(Dial::Vignette))))?;
        steps.add(correction.uses(&[Dial::Blur]), |_| Ok(Blur::new(value(Dial::Blur) * self.side as f32)))?;

        let turns =
            usize::from(correction.has(Switch::QuarterTurn)) + 2 * usize::from(correction.has(Switch::HalfTurn));
        steps.add(correction.has(Switch::Mirror), |_| Ok(HorizontalFlip::new(1.0)))?;
        steps.add(turns > 0, |_| Ok(QuarterTurns(turns)))?;
        steps.add(correction.uses(&[Dial::Scale, Dial::Stretch, Dial::Rotation, Dial::Right, Dial::Down]), |_| {
            let affine = Affine::default().scale(value(Dial::Scale)).stretch(value(Dial::Stretch));
            let affine = affine.rotation(value(Dial::Rotation)).shift(value(Dial::Right), value(Dial::Down));
            Ok(self.background.map_or(affine, |level| affine.fill(level)))
        })?;

        steps.add(correction.has(Switch::Invert), |_| Ok(Invert))?;
        steps.add(correction.has(Switch::Colour), |frames| ColourMatch::fit(frames, &self.source))?;
        steps.add(correction.has(Switch::Histogram), |frames| HistogramMatch::fit(frames, &self.source))?;
        steps.add(correction.has(Switch::Amplitude), |frames| {
            let few = |images: &[Image]| images[..images.len().min(SPECTRUM_FRAMES)].to_vec();
            AmplitudeMatch::fit(&few(frames), &few(&self.source))
        })?;
        steps.add(correction.uses(&[Dial::Gamma]), |_| Ok(Gamma::new(value(Dial::Gamma))))?;
        // Gain acts about the usual level, so that it changes the contrast alone. The step also clamps floats.
        steps.add(true, |frames| {
            let level = median(frames.iter().map(|frame| median(frame.unit_samples())).collect()).clamp(0.0, 1.0);
            Ok(Levels::new(value(Dial::Gain), level * (1.0 - value(Dial::Gain)) + value(Dial::Offset)))
        })?;
        Ok(steps.pipeline)
    }
}

/// A pipeline, and some frames as it leaves them, on which the next step is fitted.
struct Steps {
    pipeline: Pipeline,
    frames: Vec<Image>,
}

impl Steps {
    fn add<T: Transform + 'static>(
        &mut self,
        wanted: bool,
        fit: impl FnOnce(&[Image]) -> fewshot_core::augment::Result<T>,
    ) -> Result<()> {
        if wanted {
            let step = fit(&self.frames)?;
            self.frames = self.frames.par_iter().map(|frame| step.apply(frame, 0)).collect::<Result<_, _>>()?;
            self.pipeline = std::mem::take(&mut self.pipeline).then(step);
        }
        Ok(())
    }
}

fn edge_levels(frame: &Image) -> Vec<f32> {
    let (levels, row) = (frame.unit_samples(), frame.width() * frame.channels());
    let sides = levels.chunks(row).flat_map(|row| [row[0], row[row.len() - 1]]);
    sides.chain(levels[..row].iter().chain(&levels[levels.len() - row..]).step_by(frame.channels()).copied()).collect()
}
