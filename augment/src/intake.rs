use std::borrow::Borrow;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::pixels::Sample;
use crate::view::reduce;
use crate::window::{Extremes, Readings, Window, is_reading};
use crate::{Depth, Error, Image, Part, Pixels, Region, Result, Transform};

/// The first thing that a model does to a frame: mask it, crop it, and map its raw values to 0–1.
///
/// One window serves every frame, so a warmer frame stays brighter. [`fit`](Self::fit) finds it from the training
/// frames; 8-bit frames keep 0–255 and stay 8-bit, and others become floats. A fitted intake refuses frames of
/// another [`Depth`].
///
/// ```
/// use fewshot_augment::{Image, Intake, Pixels, Transform};
///
/// let flat = |counts| Image::new(8, 8, 1, Pixels::U16(vec![counts; 64]));
/// let intake = Intake::default().fit([flat(6900), flat(7000)])?;
/// assert_eq!(intake.range(), Some(6890.0..=7010.0));
/// assert_eq!(intake.apply(&flat(6950)?, 0)?.unit_samples()[0], 0.5);
/// # Ok::<(), fewshot_augment::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Intake {
    region: Option<Region>,
    /// A window that the user chose, in place of `fitted`.
    window: Option<Window>,
    fitted: Option<Window>,
    depth: Option<Depth>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reduce_to: Option<usize>,
    /// One 8-bit channel of 0 (hidden) and 1 (kept), saved as a tensor.
    #[serde(skip)]
    mask: Option<Image>,
}

impl Intake {
    pub(crate) const KIND: &str = "intake";

    /// Keeps only this rectangle of every frame.
    pub fn region(self, region: Region) -> Self {
        Self { region: Some(region), ..self }
    }

    /// Blacks out the pixels that are dark in `mask`: under half of its brightest. It has the size of a whole frame.
    pub fn mask(self, mask: &Image) -> Self {
        let levels = mask.unit_samples();
        let threshold = levels.iter().copied().fold(0.0, f32::max) / 2.0;
        let kept = levels.chunks(mask.channels()).map(|pixel| u8::from(pixel.iter().any(|&level| level > threshold)));
        let mask = Image::new(mask.width(), mask.height(), 1, Pixels::U8(kept.collect()));
        Self { mask: Some(mask.expect("one sample for each pixel of an image")), ..self }
    }

    /// Sets the raw values that become black and white, in place of those that [`fit`](Self::fit) would find.
    pub fn window(self, range: RangeInclusive<f32>) -> Self {
        Self { window: Some(Window { low: *range.start(), high: *range.end() }), ..self }
    }

    /// Halves large frames at the end, for as long as their shorter side keeps `least_side` pixels. A JPEG can then
    /// be decoded at that size, with nearly the same result. The learners set this; only the first setting counts, so
    /// `usize::MAX` keeps frames whole.
    pub fn reduce_to(self, least_side: usize) -> Self {
        Self { reduce_to: self.reduce_to.or(Some(least_side)), ..self }
    }

    /// What to pass to [`Image::open_reduced`] for this intake's frames.
    pub fn least_side(&self) -> usize {
        // A region and a mask are measured in the whole frame's pixels, and a window clips before pixels are averaged.
        let plain = self.region.is_none() && self.mask.is_none() && self.window.is_none();
        self.reduce_to.filter(|_| plain).unwrap_or(usize::MAX)
    }

    /// The raw values that become black and white, once they are set or fitted.
    pub fn range(&self) -> Option<RangeInclusive<f32>> {
        self.window.or(self.fitted).map(|window| window.low..=window.high)
    }

    /// The depth of the frames that this was fitted on.
    pub fn depth(&self) -> Option<Depth> {
        self.depth
    }

    /// This intake with the depth and window of the training frames, which are read one at a time.
    ///
    /// The window spans every value that most of some 3×3 patch reaches, and a tenth more on each side. So dead
    /// pixels and lines do not set it, while a hot spot of five pixels in one frame does.
    /// Fitting again at another depth drops a [`window`](Self::window) that was set, whose units no longer hold.
    pub fn fit<I: Borrow<Image>, E: From<Error>>(
        &self,
        frames: impl IntoIterator<Item = Result<I, E>>,
    ) -> Result<Self, E> {
        self.check()?;
        let mut intake = Self { fitted: None, depth: None, ..self.clone() };
        let mut extremes = Extremes::NONE;
        for frame in frames {
            let frame = frame?;
            let frame = frame.borrow();
            let (visible, mask) = intake.visible(frame)?;
            if frame.depth() != Depth::Bits(8) {
                extremes.include(&readings(&visible, mask.as_ref()));
            }
            intake.depth = Some(frame.depth());
        }
        if self.depth.is_some_and(|depth| Some(depth) != intake.depth) {
            intake.window = None;
        }
        intake.fitted = Some(match intake.depth {
            None => Err(Error::Setting { name: "training frames", reason: "there are none".into() })?,
            Some(Depth::Bits(8)) => Window::BYTES,
            Some(depth) => extremes.window(depth)?,
        });
        Ok(intake)
    }

    /// The share of a frame's unmasked samples that the window clips or that are not numbers.
    /// It is 1 for a frame that [`apply`](Transform::apply) refuses.
    pub fn outside_window(&self, frame: &Image) -> f32 {
        let (Ok((visible, mask)), Ok(window)) = (self.visible(frame), self.window_for(frame)) else { return 1.0 };
        if window == Window::BYTES && frame.depth() == Depth::Bits(8) {
            return 0.0;
        }
        let values = readings(&visible, mask.as_ref()).values;
        let inside = values.iter().filter(|&&value| window.contains(value)).count();
        let hidden = hidden_pixels(mask.as_ref()).count() * frame.channels();
        1.0 - inside as f32 / (values.len() - hidden) as f32
    }

    /// The region of interest of a frame and of the mask.
    fn visible(&self, frame: &Image) -> Result<(Image, Option<Image>)> {
        if let Some(expected) = self.depth.filter(|&depth| depth != frame.depth()) {
            return Err(Error::Depth { found: frame.depth(), expected });
        }
        if let Some(mask) = &self.mask {
            require((mask.width(), mask.height()) == (frame.width(), frame.height()), "mask", || {
                format!(
                    "it is {}×{}, but the frame is {}×{}",
                    mask.width(),
                    mask.height(),
                    frame.width(),
                    frame.height()
                )
            })?;
        }
        Ok((self.crop(frame)?, self.mask.as_ref().map(|mask| self.crop(mask)).transpose()?))
    }

    fn crop(&self, image: &Image) -> Result<Image> {
        self.region.map_or_else(|| Ok(image.clone()), |region| region.apply(image, 0))
    }

    fn window_for(&self, frame: &Image) -> Result<Window> {
        match self.window.or(self.fitted) {
            Some(window) => window.check().map(|()| window),
            None if frame.depth() == Depth::Bits(8) => Ok(Window::BYTES),
            None => Err(Error::Setting {
                name: "intake",
                reason: format!("{} frames need a window: fit it on the training frames", frame.depth()),
            }),
        }
    }

    fn check(&self) -> Result<()> {
        self.region.iter().try_for_each(Region::check)?;
        self.window.into_iter().chain(self.fitted).try_for_each(Window::check)?;
        let Some(mask) = &self.mask else { return Ok(()) };
        let mask = self.crop(mask)?;
        require(hidden_pixels(Some(&mask)).count() < mask.pixels().len(), "mask", || {
            "it hides every pixel: white marks those to keep".into()
        })
    }

    pub(crate) fn restore(part: &Part) -> Result<Self> {
        let mut intake: Self = part.config()?;
        if let Some(mask) = part.tensors.get("mask") {
            let &[height, width] = &mask.shape[..] else { return Err(part.damaged("its mask is not a matrix")) };
            let mask = Image::new(width, height, 1, Pixels::F32(mask.data.clone()));
            intake = intake.mask(&mask.map_err(|error| part.damaged(error))?);
        }
        intake.check().map_err(|error| part.damaged(error))?;
        Ok(intake)
    }

    /// The frame masked, cropped and windowed.
    fn levelled(&self, frame: &Image) -> Result<Image> {
        let (visible, mask) = self.visible(frame)?;
        let window = self.window_for(frame)?;
        let (width, height, channels) = (visible.width(), visible.height(), visible.channels());
        if let (Pixels::U8(samples), Window::BYTES) = (visible.pixels(), window) {
            let Some(mask) = mask else { return Ok(visible) };
            return Ok(visible.sibling(width, height, hide(samples.clone(), channels, Some(&mask), 0)));
        }
        let readings = readings(&visible, mask.as_ref());
        let mut levels: Vec<f32> = readings.values.iter().map(|&value| window.level(value)).collect();
        // A missing reading takes its neighbours' level, where black would look like a cold spot.
        if frame.depth() == Depth::Float {
            for (index, _) in readings.values.iter().enumerate().filter(|&(_, &value)| !is_reading(value)) {
                levels[index] = readings.medians_around(index).map_or(0.0, |(median, _)| window.level(median));
            }
        }
        Image::new(width, height, channels, Pixels::F32(hide(levels, channels, mask.as_ref(), 0.0)))
    }
}

impl Transform for Intake {
    fn apply(&self, frame: &Image, _seed: u64) -> Result<Image> {
        reduce(self.levelled(frame)?, self.reduce_to.unwrap_or(usize::MAX))
    }

    fn to_part(&self) -> Result<Part> {
        self.check()?;
        let part = Part::new(Self::KIND, self)?;
        Ok(match &self.mask {
            Some(mask) => part.with_tensor("mask", &[mask.height(), mask.width()], readings(mask, None).values),
            None => part,
        })
    }
}

fn hidden_pixels(mask: Option<&Image>) -> impl Iterator<Item = usize> {
    let kept = match mask.map(Image::pixels) {
        Some(Pixels::U8(kept)) => &kept[..],
        _ => &[],
    };
    kept.iter().enumerate().filter(|&(_, &kept)| kept == 0).map(|(pixel, _)| pixel)
}

fn hide<S: Sample>(mut samples: Vec<S>, channels: usize, mask: Option<&Image>, fill: S) -> Vec<S> {
    hidden_pixels(mask).for_each(|pixel| samples[pixel * channels..][..channels].fill(fill));
    samples
}

fn readings(image: &Image, mask: Option<&Image>) -> Readings {
    let values = hide(image.pixels().values(), image.channels(), mask, f32::NAN);
    Readings { values, width: image.width(), height: image.height(), channels: image.channels() }
}
