use candle_core::Var;
use candle_core::backprop::GradStore;

use crate::ops::update;
use crate::{Error, Result, Weight};

const EPSILON: f64 = 1e-8;

/// The Adam optimiser as PyTorch defines it, without weight decay. Unlike candle's, its state can be saved.
#[derive(Debug)]
pub struct Adam {
    betas: [f64; 2],
    /// Each weight, with the running means of its gradient and of the gradient's square.
    weights: Vec<(Weight, [Var; 2])>,
}

impl Adam {
    /// Optimises the trainable ones of `weights`. The usual `betas` are 0.9 and 0.999.
    pub fn new(weights: &[Weight], betas: [f64; 2]) -> Result<Self> {
        let with_moments = |weight: &Weight| {
            let zeros = || Var::zeros(weight.value.shape(), weight.value.dtype(), weight.value.device());
            Ok((weight.clone(), [zeros()?, zeros()?]))
        };
        Ok(Self {
            betas,
            weights: weights.iter().filter(|weight| weight.trainable).map(with_moments).collect::<Result<_>>()?,
        })
    }

    /// The moments, to keep in a [`Checkpoint`](crate::Checkpoint) beside the weights.
    pub fn state(&self) -> Vec<Weight> {
        let moments = self.weights.iter().flat_map(|(weight, moments)| {
            let moment = |(order, value): (usize, &Var)| Weight {
                name: format!("moment{order}.{}", weight.name),
                value: value.clone(),
                trainable: false,
            };
            (1..).zip(moments).map(moment)
        });
        moments.collect()
    }

    /// Takes the step that follows `steps_taken` earlier ones.
    ///
    /// A trainable weight without a gradient is an error: some of candle's operations cut the graph silently.
    pub fn step(&self, gradients: &GradStore, learning_rate: f64, steps_taken: usize) -> Result<()> {
        let [first, second] = self.betas;
        let [first_bias, second_bias] = self.betas.map(|beta| 1.0 - beta.powf(steps_taken as f64 + 1.0));
        let (rate, spread) = (learning_rate / first_bias, second_bias.sqrt().recip());
        for (Weight { name, value, .. }, [mean, square]) in &self.weights {
            let gradient = gradients.get(value).ok_or_else(|| Error::NoGradient { weight: name.clone() })?;
            if value.device().is_cpu() {
                let [first, second, rate, spread] = [1.0 - first, 1.0 - second, rate, spread].map(|value| value as f32);
                update(mean, gradient, gradient, move |mean, gradient, _| mean + first * (gradient - mean))?;
                update(square, gradient, gradient, move |square, gradient, _| {
                    square + second * (gradient * gradient - square)
                })?;
                update(value, mean, square, move |value, mean, square| {
                    value - rate * mean / (square.sqrt() * spread + EPSILON as f32)
                })?;
            } else {
                mean.set(&((mean.detach() * first)? + (gradient * (1.0 - first))?)?)?;
                square.set(&((square.detach() * second)? + (gradient.sqr()? * (1.0 - second))?)?)?;
                value.set(
                    &(value.detach()
                        - ((mean.detach() * rate)? / square.detach().sqrt()?.affine(spread, EPSILON)?)?)?,
                )?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use candle_nn::{AdamW, Optimizer, ParamsAdamW};

    use super::*;
    use crate::testing::{assert_close, noise_tensor, values};

    #[test]
    fn follows_candles_adam() -> Result<()> {
        let [ours, theirs] = [0, 0].map(|seed| Weight::new("w", &noise_tensor(&[37], seed)).unwrap());
        let adam = Adam::new(std::slice::from_ref(&ours), [0.9, 0.999])?;
        let mut reference =
            AdamW::new(vec![theirs.value.clone()], ParamsAdamW { lr: 0.05, weight_decay: 0.0, ..Default::default() })?;
        let loss = |weight: &Weight| weight.value.sin()?.sqr()?.sum_all();
        for step in 0..20 {
            adam.step(&loss(&ours)?.backward()?, 0.05, step)?;
            reference.backward_step(&loss(&theirs)?)?;
        }
        assert_close(&values(&ours.value), &values(&theirs.value), 1e-4);
        assert!(adam.step(&loss(&theirs)?.backward()?, 0.05, 20).is_err());
        Ok(())
    }
}
