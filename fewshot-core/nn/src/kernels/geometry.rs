//! The sizes of a window that slides over a batch of images.

use std::ops::Range;

/// Every size in a convolution or pooling. Pairs are `[rows, columns]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Geometry {
    pub batch: usize,
    pub input: [usize; 2],
    pub output: [usize; 2],
    pub kernel: [usize; 2],
    pub padding: [usize; 2],
    pub stride: usize,
    pub in_channels: usize,
    pub out_channels: usize,
}

impl Geometry {
    pub fn input_shape(&self) -> [usize; 4] {
        [self.batch, self.input[0], self.input[1], self.in_channels]
    }

    pub fn output_shape(&self) -> [usize; 4] {
        [self.batch, self.output[0], self.output[1], self.out_channels]
    }

    pub fn weight_shape(&self) -> [usize; 4] {
        [self.kernel[0], self.kernel[1], self.in_channels, self.out_channels]
    }

    /// The numbers in one input image.
    pub fn image_len(&self) -> usize {
        self.input[0] * self.input[1] * self.in_channels
    }

    /// The output pixels of the whole batch.
    pub fn output_pixels(&self) -> usize {
        self.batch * self.output[0] * self.output[1]
    }

    /// The inputs under the window.
    pub fn patch_len(&self) -> usize {
        self.kernel[0] * self.kernel[1] * self.in_channels
    }

    /// Along an axis, the inputs under the window at an output position.
    #[inline(always)]
    pub fn covered(&self, axis: usize, position: usize) -> Range<usize> {
        let (start, padding) = (position * self.stride, self.padding[axis]);
        let end = (start + self.kernel[axis] - padding).min(self.input[axis]);
        start.saturating_sub(padding)..end
    }
}
