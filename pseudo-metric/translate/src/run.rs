//! The training loop.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;
use std::path::Path;

use fewshot_core::augment::Resize;
use fewshot_core::internal::write_atomically;
use fewshot_core::{Dataset, Image, Transform, mix_seed};
use fewshot_nn::candle_core::{DType, Tensor};
use fewshot_nn::{Adam, Checkpoint, Device, Error, Result, Weight};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use crate::Translator;
use crate::critic::Critic;
use crate::generator::{Generator, Shape};
use crate::losses::{of_critic, of_generator};
use crate::settings::{FixedPointGan, Plan};
use crate::translator::signed;

const IMAGES_PER_DOMAIN: usize = 4;
const BETAS: [f64; 2] = [0.5, 0.999];

impl FixedPointGan {
    /// Trains on the images of two domains, and gives `each` the translator of every checkpoint until it breaks.
    ///
    /// Black to white must span the images' samples, so pass thermal frames through an intensity window first. A
    /// resumed run first gives `each` the checkpoints that it already has, and goes on exactly as an unbroken one
    /// would. Fails if a setting is out of range, a domain has no images, the folder cannot be written, or training
    /// diverges.
    pub fn train(
        &self,
        source: &dyn Dataset,
        target: &dyn Dataset,
        mut each: impl FnMut(Translator) -> fewshot_core::Result<ControlFlow<()>>,
    ) -> Result<()> {
        let run = Run::new(self, source, target)?;
        let state =
            [run.generator.weights(), run.critic.weights(), run.adams[0].state(), run.adams[1].state()].concat();
        let state = self
            .folder
            .as_ref()
            .map(|folder| Checkpoint::new(folder.join("run.safetensors"), run.identity.clone(), state));
        let mut checkpoints: Vec<usize> =
            state.as_ref().map(Checkpoint::resume).transpose()?.flatten().unwrap_or_default();

        if let Some(folder) = &self.folder {
            std::fs::create_dir_all(folder).map_err(|cause| fewshot_core::Error::Io { path: folder.clone(), cause })?;
            for &step in checkpoints.iter().filter(|&&step| step <= self.steps) {
                if each(run.reopen(folder, step)?)?.is_break() {
                    return Ok(());
                }
            }
        }
        for step in checkpoints.last().map_or(1, |last| last + 1)..=self.steps {
            // On a thread of the pool, each kernel starts at once instead of waking one up.
            rayon::scope(|_| run.step(step - 1))?;
            if step.is_multiple_of(self.plan.interval) || step == self.steps {
                let translator = Translator::new(run.plan.shape, step, run.copy_of_generator()?, &self.device);
                checkpoints.push(step);
                if let Some((folder, state)) = self.folder.as_ref().zip(state.as_ref()) {
                    run.keep(folder, &translator)?;
                    state.save(&checkpoints)?;
                }
                if each(translator)?.is_break() {
                    break;
                }
            }
            self.progress.report("training the translator", step, self.steps)?;
        }
        Ok(())
    }
}

struct Run {
    plan: Plan,
    identity: String,
    device: Device,
    /// The source's images and the target's, at the networks' size.
    images: [Vec<Image>; 2],
    generator: Generator,
    critic: Critic,
    /// The generator's and the critic's.
    adams: [Adam; 2],
}

impl Run {
    fn new(settings: &FixedPointGan, source: &dyn Dataset, target: &dyn Dataset) -> Result<Self> {
        let (mut plan, device) = (settings.plan, settings.device.clone());
        plan.shape.check()?;
        if plan.interval == 0 {
            return Err(Error::setting("interval", "it must be at least 1"));
        }
        let images = [read("source", source, plan.shape)?, read("target", target, plan.shape)?];
        plan.shape.channels = images.iter().flatten().map(Image::channels).max().unwrap_or(1);
        let mut hasher = DefaultHasher::new();
        images.hash(&mut hasher);

        let mut seeds = (1..).map(|index| mix_seed(plan.seed, u64::MAX - index));
        let mut fresh = |name: String, shape: &[usize]| match *shape {
            [2, channels] if name.ends_with("affine") => {
                Weight::new(name, &Tensor::new(&[[1f32], [0.0]], &device)?.repeat((1, channels))?)
            }
            [_] | [2, 2] => Weight::new(name, &Tensor::zeros(shape, DType::F32, &device)?),
            _ => {
                // The variance of PyTorch's default. The last layer is stored transposed.
                let outputs = shape[shape.len() - if name.contains("last") { 2 } else { 1 }];
                let deviation = (3.0 * (shape.iter().product::<usize>() / outputs) as f32).sqrt().recip();
                Weight::normal(name, shape, deviation, seeds.next().unwrap_or_default(), &device)
            }
        };
        let (generator, critic) = (Generator::new(plan.shape, &mut fresh)?, Critic::new(plan.shape, &mut fresh)?);
        let adams = [Adam::new(&generator.weights(), BETAS)?, Adam::new(&critic.weights(), BETAS)?];
        Ok(Self { plan, identity: format!("{plan:?} {}", hasher.finish()), device, images, generator, critic, adams })
    }

    /// The step's randomness follows from its number alone.
    fn step(&self, steps_taken: usize) -> Result<()> {
        let Plan { shape, critic_steps, learning_rate, interval, seed } = self.plan;
        let mut rng = ChaCha8Rng::seed_from_u64(mix_seed(seed, steps_taken as u64));
        let domains = || (0..2 * IMAGES_PER_DOMAIN).map(|place| place % 2);
        let batch: Vec<_> = domains().filter_map(|domain| self.images[domain].choose(&mut rng)).cloned().collect();
        let real = signed(&batch, shape.channels, &self.device)?;
        let mix = Tensor::from_iter(domains().map(|_| rng.random::<f32>()), &self.device)?;
        let domains = Tensor::eye(2, DType::F32, &self.device)?.repeat((IMAGES_PER_DOMAIN, 1))?;

        // No image's loss depends on another's, and the maps are too small for one pass to keep two cores busy.
        let descend = |adam: &Adam, loss: &(dyn Fn([Tensor; 3]) -> Result<Tensor> + Sync), adam_steps| {
            let of_half = |half: usize| {
                let [real, domains, mix] =
                    [&real, &domains, &mix].map(|all| all.narrow(0, half * IMAGES_PER_DOMAIN, IMAGES_PER_DOMAIN));
                let loss = (loss([real?, domains?, mix?])? / 2.0)?;
                match loss.to_scalar::<f32>()? {
                    value if value.is_finite() => Ok(loss.backward()?),
                    loss => Err(Error::Diverged {
                        loss,
                        epoch: steps_taken / interval + 1,
                        step: steps_taken % interval + 1,
                        learning_rate,
                    }),
                }
            };
            let (first, second) = rayon::join(|| of_half(0), || of_half(1));
            let mut gradients = first?;
            gradients.extend(second?)?;
            adam.step(&gradients, learning_rate, adam_steps)
        };
        let Self { generator, critic, adams, .. } = self;
        descend(&adams[1], &|[real, domains, mix]| of_critic(generator, critic, &real, &domains, &mix), steps_taken)?;
        if (steps_taken + 1).is_multiple_of(critic_steps) {
            let loss = |[real, domains, _]: [Tensor; 3]| of_generator(generator, critic, &real, &domains);
            descend(&adams[0], &loss, steps_taken / critic_steps)?;
        }
        Ok(())
    }

    fn copy_of_generator(&self) -> Result<Generator> {
        let weights = self.generator.weights();
        Generator::new(self.plan.shape, &mut |name, _| {
            let weight =
                weights.iter().find(|weight| weight.name == name).ok_or_else(|| Error::setting("weight", &name))?;
            Weight::new(name, &weight.value)
        })
    }

    fn file(&self, folder: &Path, step: usize, generator: &Generator) -> Checkpoint {
        Checkpoint::new(folder.join(format!("step-{step:06}.safetensors")), self.identity.clone(), generator.weights())
    }

    fn keep(&self, folder: &Path, translator: &Translator) -> Result<()> {
        let step = translator.step();
        self.file(folder, step, &self.generator).save(&step)?;
        let samples: Vec<_> = self.images[1].iter().step_by(self.images[1].len().div_ceil(10)).cloned().collect();
        let sheet = translator.sample_sheet(&samples)?.to_png()?;
        Ok(write_atomically(folder.join(format!("step-{step:06}.png")), |file| file.write_all(&sheet))?)
    }

    fn reopen(&self, folder: &Path, step: usize) -> Result<Translator> {
        let generator = self.copy_of_generator()?;
        match self.file(folder, step, &generator).resume::<usize>()? {
            Some(_) => Ok(Translator::new(self.plan.shape, step, generator, &self.device)),
            None => {
                Err(Error::Checkpoint { path: folder.into(), reason: format!("the generator of step {step} is gone") })
            }
        }
    }
}

fn read(name: &'static str, data: &dyn Dataset, Shape { size, .. }: Shape) -> Result<Vec<Image>> {
    if data.is_empty() {
        return Err(fewshot_core::Error::Empty { what: name }.into());
    }
    (0..data.len()).into_par_iter().map(|index| Ok(Resize::new(size, size).apply(&data.image(index)?, 0)?)).collect()
}

#[cfg(test)]
mod tests {
    use fewshot_core::augment::Pixels;
    use fewshot_core::{Memory, Part, Registry};

    use super::*;

    fn domain(seed: u64) -> Memory {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        Memory::unlabelled(
            (0..5).map(|_| Image::new(20, 12, 1, Pixels::U8((0..240).map(|_| rng.random()).collect())).unwrap()),
        )
    }

    fn checkpoints(settings: FixedPointGan, most: usize) -> Result<Vec<Part>> {
        let mut parts = Vec::new();
        settings.size(16).steps(6).interval(2).train(&domain(0), &domain(1), |translator| {
            parts.push(translator.to_part()?);
            Ok(if parts.len() < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        Ok(parts)
    }

    #[test]
    fn a_resumed_run_equals_an_unbroken_one() -> Result<()> {
        let folder = tempfile::tempdir().unwrap();
        let kept = FixedPointGan::small().folder(folder.path().join("run"));
        let unbroken = checkpoints(FixedPointGan::small(), 3)?;
        assert_ne!(unbroken[1].tensors, unbroken[2].tensors);
        assert_eq!(checkpoints(kept.clone(), 2)?.len(), 2);
        assert!(checkpoints(kept.clone(), 3)? == unbroken);
        assert_eq!(Image::open(folder.path().join("run/step-000006.png"))?.width(), 5 * 16);
        assert!(matches!(checkpoints(kept.seed(1), 3), Err(Error::Checkpoint { .. })));
        Ok(())
    }

    #[test]
    fn the_gan_learns_to_brighten_a_dark_camera() -> Result<()> {
        let frame = |level: u8, n: usize| {
            let stripes = (0..32 * 32).map(|pixel| level + 30 * u8::from((pixel + n) % 8 < 4)).collect();
            Image::new(32, 32, 1, fewshot_core::augment::Pixels::U8(stripes)).unwrap()
        };
        let camera = |level| fewshot_core::Memory::unlabelled((0..8).map(|n| frame(level, n)));
        let mut last = None;
        FixedPointGan::small().steps(300).interval(300).train(&camera(170), &camera(60), |translator| {
            last = Some(translator);
            Ok(ControlFlow::Continue(()))
        })?;
        let gap = |image: Image| (image.unit_samples().iter().sum::<f32>() / 1024.0 - 185.0 / 255.0).abs();
        let (before, after) = (gap(frame(60, 0)), gap(last.unwrap().apply(&frame(60, 0), 0)?));
        assert!(after < before / 2.0, "{before} to {after}");
        Ok(())
    }

    #[test]
    fn a_saved_translator_gives_the_same_image() -> Result<()> {
        let (mut registry, image) = (Registry::default(), domain(2).image(0)?);
        crate::register(&mut registry, &Device::Cpu);
        let mut seen = 0;
        FixedPointGan::small().steps(2).train(&domain(0), &domain(1), |translator| {
            let restored = registry.load::<dyn Transform>(&translator.to_part()?)?;
            assert_eq!(restored.apply(&image, 0)?, translator.apply(&image, 1)?);
            seen += 1;
            Ok(ControlFlow::Continue(()))
        })?;
        assert_eq!(seen, 1);
        Ok(())
    }
}
