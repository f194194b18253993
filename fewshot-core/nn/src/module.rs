use std::sync::{Arc, OnceLock, PoisonError};

use candle_core::{DType, Device, Tensor, Var};
use candle_nn::{ModuleT, VarBuilder, VarMap};
use fewshot_core::{Part, Registry};

use crate::{Encoder, Error, Result, Weight};

/// How far each pixel is moved to check the gradient: beyond rounding, and within most ReLUs' straight parts.
const NUDGE: f64 = 1e-3;
/// The most that the measured slope may differ from the gradient's, as a factor. candle's pooling gives 4 or more.
const MOST_SLOPE_ERROR: f32 = 1.5;

/// Any candle-nn [`Module`](candle_nn::Module) or [`ModuleT`], as an [`Encoder`].
///
/// The module gets RGB images from 0 to 1 as `[batch, 3, height, width]`, and its output is flattened. Pool with
/// [`ops::max_pool2d`](crate::ops::max_pool2d): candle's own has a wrong gradient, and training refuses it.
pub struct ModuleEncoder {
    kind: String,
    module: Box<dyn ModuleT + Send + Sync>,
    weights: Vec<Weight>,
    is_checked: OnceLock<()>,
}

impl ModuleEncoder {
    /// A module with the variables that it was built from. `kind` is the name that it is saved under.
    pub fn new(kind: &str, module: impl ModuleT + Send + Sync + 'static, variables: &VarMap) -> Self {
        // These are candle-nn's names for a batch norm's statistics, which no gradient reaches.
        let trainable = |name: &str| !name.ends_with("running_mean") && !name.ends_with("running_var");
        let weight = |(name, value): (&String, &Var)| Weight {
            name: name.clone(),
            value: value.clone(),
            trainable: trainable(name),
        };
        let mut weights =
            Vec::from_iter(variables.data().lock().unwrap_or_else(PoisonError::into_inner).iter().map(weight));
        weights.sort_by(|a, b| a.name.cmp(&b.name));
        Self { kind: kind.into(), module: Box::new(module), weights, is_checked: OnceLock::new() }
    }

    /// Adds the loader for this `kind`. `build` makes the module again, and the saved weights then replace its own.
    pub fn register<M: ModuleT + Send + Sync + 'static>(
        registry: &mut Registry,
        kind: &str,
        device: &Device,
        build: impl Fn(VarBuilder) -> candle_core::Result<M> + Send + Sync + 'static,
    ) {
        let device = device.clone();
        registry.register::<dyn Encoder>(kind, move |part, _| {
            let variables = VarMap::new();
            let module = build(VarBuilder::from_varmap(&variables, DType::F32, &device));
            let encoder = Self::new(&part.kind, module.map_err(|error| part.damaged(error))?, &variables);
            for Weight { name, value, .. } in &encoder.weights {
                value.set(&Weight::load(part, name, &device)?.value).map_err(|error| part.damaged(error))?;
            }
            Ok(Arc::new(encoder))
        });
    }

    /// Compares the gradient of the features' sum of squares with the slope that is measured along it.
    fn check_gradient(&self, images: &Tensor) -> Result<()> {
        let images = Var::from_tensor(&images.narrow(0, 0, 1)?.detach())?;
        let squares = |images: &Tensor| self.module.forward_t(images, false)?.sqr()?.sum_all();
        let gradients = squares(&images)?.backward()?;
        // A graph that is cut is reported by the optimiser, which names the weights that it does not reach.
        let Some(gradient) = gradients.get(&images) else { return Ok(()) };
        let length = gradient.sqr()?.mean_all()?.sqrt()?.to_scalar::<f32>()?;
        let step = (gradient * (NUDGE / f64::from(length)))?;
        let expected = 2.0 * (gradient * &step)?.sum_all()?.to_scalar::<f32>()?;
        let [above, below] = [images.add(&step)?, images.sub(&step)?].map(|moved| squares(&moved)?.to_scalar::<f32>());
        let (above, below) = (above?, below?);
        let (factor, is_measurable) = ((above - below) / expected, expected > 1e-5 * above);
        if is_measurable && !(MOST_SLOPE_ERROR.recip()..MOST_SLOPE_ERROR).contains(&factor) {
            return Err(Error::WrongGradient { factor });
        }
        Ok(())
    }
}

impl Encoder for ModuleEncoder {
    fn forward(&self, images: &Tensor, training: bool) -> Result<Tensor> {
        let images = images.permute((0, 3, 1, 2))?.contiguous()?;
        if training && self.is_checked.get().is_none() {
            self.check_gradient(&images)?;
            self.is_checked.get_or_init(|| ());
        }
        Ok(self.module.forward_t(&images, training)?.flatten_from(1)?)
    }

    fn weights(&self) -> Vec<Weight> {
        self.weights.clone()
    }

    fn to_part(&self) -> fewshot_core::Result<Part> {
        Ok(Weight::save(&self.weights, Part::new(&self.kind, &())?)?)
    }
}
