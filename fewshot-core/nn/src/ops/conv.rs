//! Convolution, transposed convolution and linear layers.

use candle_core::{Result, Tensor, bail};

use super::bridge::with_values;
use super::graph::{Gradients, SavedInput, record};
use super::portable;
use crate::kernels::conv::{self as kernel, Algorithm, Filter};
use crate::kernels::geometry::Geometry;
use crate::kernels::recycling::recycle;

/// How a kernel moves over an image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    /// The step between positions, in both directions.
    pub stride: usize,
    /// The rows added above and below, and the columns added left and right; fewer than the kernel has.
    pub padding: [usize; 2],
}

impl Window {
    /// The geometry of pooling `side × side` squares of an input.
    pub(super) fn pooling(self, input: &Tensor, side: usize) -> Result<Geometry> {
        let channels = input.dims4()?.3;
        self.geometry(input.dims(), &[side, side, channels, channels])
    }

    /// A window with the same padding on all sides.
    pub const fn new(stride: usize, padding: usize) -> Self {
        Self { stride, padding: [padding; 2] }
    }

    /// Checks the shapes of an input and of `[rows, columns, inputs, outputs]` weights against each other.
    pub(crate) fn geometry(self, input: &[usize], weights: &[usize]) -> Result<Geometry> {
        let Self { stride, padding } = self;
        if let (&[batch, height, width, channels], &[rows, columns, in_channels, out_channels]) = (input, weights)
            && channels == in_channels
            && stride > 0
            && !input.contains(&0)
            && out_channels > 0
            && (padding[0] + 1..=height + 2 * padding[0]).contains(&rows)
            && (padding[1] + 1..=width + 2 * padding[1]).contains(&columns)
        {
            let (input, kernel) = ([height, width], [rows, columns]);
            let output = [0, 1].map(|axis| (input[axis] + 2 * padding[axis] - kernel[axis]) / stride + 1);
            return Ok(Geometry { batch, input, output, kernel, padding, stride, in_channels, out_channels });
        }
        bail!("a kernel of shape {weights:?} with {self:?} does not fit an input of shape {input:?}")
    }
}

/// Convolves with `weights` of shape `[rows, columns, inputs, outputs]`. Fails if the shapes do not fit together.
pub fn conv(input: &Tensor, weights: &Tensor, window: Window) -> Result<Tensor> {
    Convolution::new(input, weights, window, false)?.apply(input, weights)
}

/// The adjoint of [`conv`] with the same weights: from their output channels to their input channels. A side of `n`
/// becomes `(n − 1) · stride + kernel − 2 · padding`. Fails if the shapes do not fit together.
pub fn conv_transposed(input: &Tensor, weights: &Tensor, window: Window) -> Result<Tensor> {
    Convolution::new(input, weights, window, true)?.apply(input, weights)
}

/// The product of `[rows, inputs]` and `[inputs, outputs]` matrices, the same on any number of threads. Fails if the
/// shapes do not fit together.
pub fn linear(input: &Tensor, weights: &Tensor) -> Result<Tensor> {
    let as_image = |matrix: &Tensor| matrix.unsqueeze(0)?.unsqueeze(0);
    conv(&as_image(input)?, &as_image(weights)?, Window::new(1, 0))?.flatten_to(2)
}

/// A checked convolution, run forwards or transposed.
#[derive(Clone, Copy)]
pub(super) struct Convolution {
    geometry: Geometry,
    algorithm: Algorithm,
    transposed: bool,
}

impl Convolution {
    pub fn new(input: &Tensor, weights: &Tensor, window: Window, transposed: bool) -> Result<Self> {
        let geometry = if transposed {
            let ((batch, height, width, _), (rows, columns, channels, _)) = (input.dims4()?, weights.dims4()?);
            let grown = |side: usize, kernel: usize, padding: usize| {
                (side * window.stride + kernel).saturating_sub(window.stride + 2 * padding)
            };
            let output =
                [batch, grown(height, rows, window.padding[0]), grown(width, columns, window.padding[1]), channels];
            let geometry = window.geometry(&output, weights.dims())?;
            if geometry.output_shape() != input.dims() {
                bail!(
                    "a transposed kernel of shape {:?} does not fit an input of shape {:?}",
                    weights.dims(),
                    input.dims()
                )
            }
            geometry
        } else {
            window.geometry(input.dims(), weights.dims())?
        };
        Ok(Self { geometry, algorithm: Algorithm::for_training(&geometry), transposed })
    }

    pub fn output_shape(&self) -> [usize; 4] {
        if self.transposed { self.geometry.input_shape() } else { self.geometry.output_shape() }
    }

    fn adjoint(self) -> Self {
        Self { transposed: !self.transposed, ..self }
    }

    pub fn forward(&self, input: &[f32], weights: &[f32]) -> Vec<f32> {
        let Self { geometry, algorithm, transposed } = self;
        if *transposed {
            kernel::input_gradient(*algorithm, geometry, weights, input)
        } else {
            Filter::new(*algorithm, geometry, weights).convolve(geometry, input, None)
        }
    }

    /// What turns the output's gradient into those of the input and the weights, each only if something depends on it.
    pub fn backward(self, input: &Tensor, weights: &Tensor) -> impl FnOnce(Vec<f32>) -> Result<Gradients> + use<> {
        // Only the weights' gradient reads the input, which may have to be remade for it.
        let (wants_input, input, weights) =
            (input.track_op(), weights.track_op().then(|| SavedInput::new(input)), weights.detach());
        move |gradient| {
            let of_input = || with_values([&weights], |[weights]| self.adjoint().forward(&gradient, weights));
            let of_weights = |input: SavedInput| {
                input.read(|input| {
                    let [before, after] = if self.transposed { [&gradient, input] } else { [input, &gradient] };
                    kernel::weight_gradient(self.algorithm, &self.geometry, before, after)
                })
            };
            let gradients = [wants_input.then(of_input).transpose()?, input.map(of_weights).transpose()?, None];
            recycle(gradient);
            Ok(gradients)
        }
    }

    pub fn portable(&self, input: &Tensor, weights: &Tensor) -> Result<Tensor> {
        if self.transposed {
            portable::conv_transposed(input, weights, &self.geometry)
        } else {
            portable::conv(input, weights, &self.geometry)
        }
    }

    fn apply(self, input: &Tensor, weights: &Tensor) -> Result<Tensor> {
        if !input.device().is_cpu() {
            return self.portable(input, weights);
        }
        let output = with_values([input, weights], |[input, weights]| self.forward(input, weights))?;
        record([input, weights, weights], output, self.output_shape(), None, self.backward(input, weights))
    }
}
