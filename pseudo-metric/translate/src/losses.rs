//! What each network minimises. `domains` has a row for each real image, with a 1 at its domain.

use fewshot_nn::Result;
use fewshot_nn::candle_core::Tensor;

use crate::critic::Critic;
use crate::generator::Generator;

const PENALTY: f64 = 10.0;
const CYCLE: f64 = 10.0;
const IDENTITY: f64 = 0.1;

/// `mix` says, for each image, how far from its translation towards itself the gradient penalty is taken.
pub(crate) fn of_critic(
    generator: &Generator,
    critic: &Critic,
    real: &Tensor,
    domains: &Tensor,
    mix: &Tensor,
) -> Result<Tensor> {
    let (count, fake) = (real.dim(0)?, generator.forward(real, [domains, &(1.0 - domains)?], false)?);
    let (patches, logits) = critic.forward(&Tensor::cat(&[real, &fake], 0)?, true)?;
    let wasserstein = (patches.narrow(0, count, count)? - patches.narrow(0, 0, count)?)?.mean_all()?;
    let between = ((real - &fake)?.broadcast_mul(&mix.reshape((count, 1, 1, 1))?)? + fake)?;
    let penalty = (critic.gradient_penalty(&between)? * PENALTY)?;
    Ok((wasserstein + penalty + cross_entropy(&logits.narrow(0, 0, count)?, domains)?)?)
}

pub(crate) fn of_generator(generator: &Generator, critic: &Critic, real: &Tensor, domains: &Tensor) -> Result<Tensor> {
    // Across domains and within them in one batch, which instance norm allows. Each mean then covers two terms.
    let (count, twice) = (real.dim(0)?, Tensor::cat(&[real, real], 0)?);
    let own = Tensor::cat(&[domains, domains], 0)?;
    let wanted = Tensor::cat(&[&(1.0 - domains)?, domains], 0)?;
    let fake = generator.forward(&twice, [&own, &wanted], true)?;
    let back = generator.forward(&fake, [&wanted, &own], true)?;
    let (patches, logits) = critic.forward(&fake, false)?;
    let cycle = ((back - twice)?.abs()?.mean_all()? * CYCLE)?;
    let identity = ((fake.narrow(0, count, count)? - real)?.abs()?.mean_all()? * IDENTITY)?;
    Ok((((cross_entropy(&logits, &wanted)? - patches.mean_all()? + cycle)? * 2.0)? + identity)?)
}

fn cross_entropy(logits: &Tensor, truth: &Tensor) -> Result<Tensor> {
    Ok((logits.log_sum_exp(1)? - (logits * truth)?.sum(1)?)?.mean_all()?)
}
