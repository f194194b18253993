use std::borrow::Borrow;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::lookback::motion;
use crate::pixels::Sample;
use crate::view::reduce;
use crate::window::{Extremes, Readings, Window, is_reading};
use crate::{Blend, Depth, Error, Image, Part, Pixels, Region, Resize, Result, TimeWindow, Transform};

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
    /// Whether the last halving is always done here. Model format 1 left it to the JPEG decoder.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    halves_last: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    reads_whole: bool,
    /// The width and height of the frames that the region and mask are measured in, once that is fitted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    frame_size: Option<[usize; 2]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    time_window: Option<TimeWindow>,
    /// One 8-bit channel of 0 (hidden) and 1 (kept), saved as a tensor.
    #[serde(skip)]
    mask: Option<Image>,
}

impl Intake {
    pub(crate) const KIND: &str = "intake";

    /// Keeps only this rectangle, in pixels of the training frames. It is scaled to the same view at another resolution.
    pub fn region(self, region: Region) -> Self {
        Self { region: Some(region), frame_size: None, ..self }
    }

    /// Blacks out the pixels that are dark in `mask`: under half of its brightest. It has the size of a whole
    /// training frame, and is scaled as a [`region`](Self::region) is.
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

    /// Shows the model a blend of each frame's recent past, which a [`Lookback`](crate::Lookback) has given it. A frame
    /// without one stands for itself, and [lacks its past](Self::lacks_past).
    pub fn over(self, time_window: impl Into<Option<TimeWindow>>) -> Self {
        Self { time_window: time_window.into(), ..self }
    }

    /// What [`over`](Self::over) has set.
    pub fn time_window(&self) -> Option<TimeWindow> {
        self.time_window
    }

    /// Whether this intake has a time window, and too little of it is known for the frame.
    pub fn lacks_past(&self, frame: &Image) -> bool {
        self.time_window.is_some() && frame.past_seconds().is_none()
    }

    /// Halves large frames at the end, for as long as their shorter side keeps `least_side` pixels. A JPEG can then
    /// be decoded at twice that size, with nearly the same result. The learners set this; only the first setting counts, so
    /// `usize::MAX` keeps frames whole.
    pub fn reduce_to(self, least_side: usize) -> Self {
        if self.reduce_to.is_some() { self } else { Self { reduce_to: Some(least_side), halves_last: true, ..self } }
    }

    /// Has frames reach the intake at their full size, so that a place in a frame is the same place in its file.
    pub fn reading_whole(self) -> Self {
        Self { reads_whole: true, ..self }
    }

    /// What to pass to [`Image::open_reduced`] for this intake's frames.
    pub fn least_side(&self) -> usize {
        // A region and a mask are measured in the whole frame's pixels, and a window clips before pixels are averaged.
        let plain = self.region.is_none() && self.mask.is_none() && self.window.is_none() && !self.reads_whole;
        // Most JPEGs keep colour at half size, so one that is decoded at the final size has half of the colour detail
        // that the same pixels give as a PNG or a video.
        let factor = if self.halves_last { 2 } else { 1 };
        self.reduce_to.filter(|_| plain).map_or(usize::MAX, |side| side.saturating_mul(factor))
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
    /// The window spans every value that most of some 3×3 patch reaches, and a tenth more on each side. So dead pixels
    /// and lines do not set it, while a hot spot of five pixels in one frame does. Fitting again at another depth drops
    /// a [`window`](Self::window) that was set, whose units no longer hold. Fails if there are no frames, their depths
    /// differ, or the region, mask or window does not suit them.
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
            if self.frame_size.is_none() && (self.region.is_some() || self.mask.is_some()) {
                intake.measure_in(frame)?;
            }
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

    /// How far a frame's values reach outside the window, in widths of the window. A spot of five pixels counts, and
    /// dead pixels do not. It is 0 for a frame that [`apply`](Transform::apply) refuses.
    pub fn beyond_window(&self, frame: &Image) -> f32 {
        let (Ok((visible, mask)), Ok(window)) = (self.visible(frame), self.window_for(frame)) else { return 0.0 };
        Extremes::beyond(window, &readings(&visible, mask.as_ref()))
    }

    /// This intake without its depth and window, even one that was set, to be [fitted](Self::fit) on another camera.
    pub fn without_window(&self) -> Self {
        Self { window: None, fitted: None, depth: None, ..self.clone() }
    }

    /// Notes a training frame's size. Among frames of several sizes, nothing says which a region was drawn on.
    fn measure_in(&mut self, frame: &Image) -> Result<()> {
        let (first, size) = (*self.frame_size.get_or_insert(size_of(frame)), size_of(frame));
        let mask = self.mask.as_ref().map_or(size, size_of);
        require(mask == size, "mask", || format!("it is {}, but the frame is {}", show(mask), show(size)))?;
        require(is_nearly(size, first), "frame size", || {
            format!("it is {}, but an earlier frame is {}, so the region cannot fit both", show(size), show(first))
        })
    }

    /// The region of interest of a frame and of the mask.
    fn visible(&self, frame: &Image) -> Result<(Image, Option<Image>)> {
        if let Some(expected) = self.depth.filter(|&depth| depth != frame.depth()) {
            return Err(Error::Depth { found: frame.depth(), expected });
        }
        let (size, region) = (size_of(frame), self.region.and(Some(self.region_in(frame)?)));
        let mask = self.mask.as_ref().map(|mask| crop(&Resize::new(size[0], size[1]).apply(mask, 0)?, region));
        Ok((crop(frame, region)?, mask.transpose()?))
    }

    /// The pixels of a frame that the intake keeps: its region at this frame's resolution, or else all. Fails if the region
    /// or mask was drawn on another shape.
    pub fn region_in(&self, frame: &Image) -> Result<Region> {
        let size = size_of(frame);
        let drawn_on = self.mask.as_ref().map(size_of).or(self.frame_size).unwrap_or(size);
        let has_its_shape =
            ((size[0] as f64 * drawn_on[1] as f64) / (size[1] as f64 * drawn_on[0] as f64) - 1.0).abs() < 0.01;
        // A few rows more or fewer, such as a codec's padding, leave a region where it is.
        let is_padded = self.mask.is_none() && is_nearly(size, drawn_on);
        require(has_its_shape || is_padded, "frame size", || {
            format!("it is {}, but the region or mask was drawn on another shape, {}", show(size), show(drawn_on))
        })?;
        let scaled =
            |region: Region| if has_its_shape && size != drawn_on { region.scaled(drawn_on, size) } else { region };
        Ok(self.region.map_or(Region::new(0, 0, size[0], size[1]), scaled))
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
        self.time_window.into_iter().try_for_each(TimeWindow::check)?;
        self.window.into_iter().chain(self.fitted).try_for_each(Window::check)?;
        let Some(mask) = &self.mask else { return Ok(()) };
        let mask = crop(mask, self.region)?;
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

    /// The frame, or the blend of its past if there is a time window.
    fn blended(&self, frame: &Image) -> Result<Image> {
        let (Some(window), past) = (self.time_window, frame.past.as_deref()) else { return Ok(frame.clone()) };
        let suits = past.is_none_or(|past| {
            past.seconds == window.seconds && (window.blend == Blend::Mean || past.deviation.is_some())
        });
        require(suits, "time window", || format!("the model sees {window}, but the frames were read for another"))?;
        let (mean, deviation) = past.map_or((frame, None), |past| (&past.mean, past.deviation.as_ref()));
        Ok(match window.blend {
            Blend::Mean => mean.clone(),
            Blend::Motion => motion(mean, deviation, self.window_for(frame)?.low),
        })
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
        // A missing reading takes its neighbours' level, where black would look like a cold spot.
        let mut mended = Vec::new();
        if frame.depth() == Depth::Float {
            for (index, _) in readings.values.iter().enumerate().filter(|&(_, &value)| !is_reading(value)) {
                mended.push((index, readings.medians_around(index).map_or(0.0, |(median, _)| window.level(median))));
            }
        }
        // In place, since a large frame's floats take much memory.
        let mut levels = readings.values;
        levels.iter_mut().for_each(|value| *value = window.level(*value));
        mended.into_iter().for_each(|(index, level)| levels[index] = level);
        Image::new(width, height, channels, Pixels::F32(hide(levels, channels, mask.as_ref(), 0.0)))
    }
}

impl Transform for Intake {
    fn apply(&self, frame: &Image, _seed: u64) -> Result<Image> {
        let mut taken = reduce(self.levelled(&self.blended(frame)?)?, self.reduce_to.unwrap_or(usize::MAX))?;
        taken.past = None;
        Ok(taken)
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

fn crop(image: &Image, region: Option<Region>) -> Result<Image> {
    region.map_or_else(|| Ok(image.clone()), |region| region.apply(image, 0))
}

fn size_of(image: &Image) -> [usize; 2] {
    [image.width(), image.height()]
}

/// Whether two sizes are within 5% of each other.
fn is_nearly(a: [usize; 2], b: [usize; 2]) -> bool {
    a.into_iter().zip(b).all(|(a, b)| a.abs_diff(b) <= b / 20)
}

fn show([width, height]: [usize; 2]) -> String {
    format!("{width}×{height}")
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
