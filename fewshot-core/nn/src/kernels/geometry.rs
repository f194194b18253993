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

    /// The inputs under one row of the window, which also lie side by side in the image.
    #[inline(always)]
    pub fn run(&self) -> usize {
        self.kernel[1] * self.in_channels
    }

    /// The numbers in a row of the input with its padding.
    #[inline(always)]
    pub fn padded_row_len(&self) -> usize {
        (self.input[1] + 2 * self.padding[1]) * self.in_channels
    }

    /// The numbers in one input image with its padding.
    pub fn padded_len(&self) -> usize {
        (self.input[0] + 2 * self.padding[0]) * self.padded_row_len()
    }

    /// Where in a padded image the patch under an output position starts.
    #[inline(always)]
    pub fn patch_start(&self, [y, x]: [usize; 2]) -> usize {
        (y * self.padded_row_len() + x * self.in_channels) * self.stride
    }

    /// The distance in a padded image from a patch's start to its end.
    pub fn patch_span(&self) -> usize {
        (self.kernel[0] - 1) * self.padded_row_len() + self.run()
    }

    /// The next output position, row by row.
    #[inline(always)]
    pub fn after(&self, [y, x]: [usize; 2]) -> [usize; 2] {
        if x + 1 < self.output[1] { [y, x + 1] } else { [y + 1, 0] }
    }

    /// Whether each patch is one pixel, and each pixel a patch.
    pub fn is_pointwise(&self) -> bool {
        self.kernel == [1, 1] && self.stride == 1
    }

    /// The 2×2 pooling of the output, which drops the last row or column of an odd size.
    pub fn halving(&self) -> Self {
        let (input, output, in_channels) = (self.output, self.output.map(|side| side / 2), self.out_channels);
        Self { input, output, kernel: [2, 2], padding: [0, 0], stride: 2, in_channels, ..*self }
    }

    /// Along an axis, the inputs under the window at an output position.
    #[inline(always)]
    pub fn covered(&self, axis: usize, position: usize) -> Range<usize> {
        let (start, padding) = (position * self.stride, self.padding[axis]);
        let end = (start + self.kernel[axis] - padding).min(self.input[axis]);
        start.saturating_sub(padding)..end
    }
}
