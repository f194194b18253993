//! Brings a camera's frames to the bit depth at which its training frames were saved.

use crate::pixels::Sample;
use crate::{Depth, Image, Intake, Pixels};

impl Intake {
    /// A frame of the training camera, delivered at another bit depth, as the training files would hold it.
    ///
    /// Counts stay as they are if the training frames hold the same counts in wider samples, as a 16-bit PNG holds
    /// those of a 12-bit camera. Otherwise white maps to white. An 8-bit or float frame is left as it is, for
    /// [`apply`](crate::Transform::apply) to refuse: its counts cannot be recovered.
    pub fn match_depth(&self, frame: Image) -> Image {
        let (Some(wanted), Depth::Bits(bits), Pixels::U16(counts)) = (self.depth(), frame.depth(), frame.pixels())
        else {
            return frame;
        };
        let (width, height) = (frame.width(), frame.height());
        let Depth::Bits(wanted_bits) = wanted else {
            return frame.sibling(width, height, frame.pixels().values()).with_depth(wanted);
        };
        let [white, wanted_white] = [bits, wanted_bits].map(|bits| 2_f32.powi(bits.into()) - 1.0);
        let same_counts = match wanted_bits {
            _ if wanted_bits == bits => return frame,
            8 => false,
            // A window reaches a tenth beyond the training frames. One that reaches further is of stretched counts.
            _ if wanted_bits > bits => self.range().is_some_and(|window| *window.end() <= 1.125 * white),
            _ => counts.iter().all(|&count| f32::from(count) <= wanted_white),
        };
        let scaled = counts.iter().map(|&count| f32::from(count) * (wanted_white / white));
        match wanted_bits {
            _ if same_counts => frame.clone(),
            8 => frame.sibling(width, height, scaled.map(u8::nearest).collect()),
            _ => frame.sibling(width, height, scaled.map(u16::nearest).collect()),
        }
        .with_depth(wanted)
    }

    /// A picture whose black and white are the ends of the window, in the raw values and depth of the training frames.
    ///
    /// It is for 8-bit images that were made from such frames, as by an image translator. An intake of 8-bit frames, or
    /// one that is not fitted, leaves the picture as it is.
    pub fn to_raw(&self, picture: &Image) -> Image {
        let deep = self.depth().filter(|&depth| depth != Depth::Bits(8));
        let Some((depth, window)) = deep.zip(self.range()) else { return picture.clone() };
        let (width, height, (low, high)) = (picture.width(), picture.height(), window.into_inner());
        let values = picture.unit_samples().into_iter().map(|level| low + level * (high - low));
        match depth {
            Depth::Float => picture.sibling(width, height, values.collect()),
            Depth::Bits(_) => picture.sibling(width, height, values.map(u16::nearest).collect()),
        }
        .with_depth(depth)
    }
}
