//! Steps of training, timed inside the learners' own loops.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fewshot_core::augment::Pipeline;
use fewshot_core::{Memory, Progress};
use fewshot_nn::{Architecture, Training};
use fewshot_proto::Prototypical;
use fewshot_siamese::Siamese;
use fewshot_translate::FixedPointGan;

use crate::{Work, network, noise};

pub(crate) fn rows() -> Vec<Work> {
    vec![
        episode("vgg16-bn 6-way 5+5 84px", Architecture::Vgg16Bn, 6, 3, 84, false),
        episode("conv4 6-way 5+5 84px", Architecture::Conv4, 6, 3, 84, false),
        episode("conv4 60-way 5+5 28px", Architecture::Conv4, 60, 1, 28, false),
        episode("siamese vgg16-bn 15 anchors 84px", Architecture::Vgg16Bn, 6, 3, 84, true),
        Work { name: "gan small 32px, a step".into(), items: 2, prepare: Box::new(|| Box::new(gan_cycles)) },
    ]
}

/// A step of a learner's own loop, from drawing the batch to Adam's update.
fn episode(name: &str, architecture: Architecture, ways: usize, channels: usize, side: usize, siamese: bool) -> Work {
    let run = move |steps: usize| {
        let data = Memory::new(
            (0..ways * 10).map(|index| (noise(side, side, channels, index as u64), format!("{}", index % ways))),
        );
        between_reports(steps, 1, |progress| {
            let training =
                Training::paper().transforms(Pipeline::new(), Pipeline::new()).epochs(usize::MAX).progress(progress);
            let encoder = network(architecture, channels);
            if siamese {
                Siamese::paper(encoder).training(training).fit(&data, None).map(drop)
            } else {
                Prototypical::paper(encoder).training(training).fit(&data, None).map(drop)
            }
        })
    };
    Work { name: format!("train {name}"), items: 1, prepare: Box::new(move || Box::new(run)) }
}

/// Two steps of the critic and one of the generator.
fn gan_cycles(cycles: usize) -> Vec<Duration> {
    let [source, target] =
        [0, 8].map(|first| Memory::unlabelled((first..first + 8).map(|seed| noise(32, 32, 1, seed))));
    between_reports(cycles, 2, |progress| {
        FixedPointGan::small().progress(progress).train(&source, &target, |_| Ok(ControlFlow::Continue(())))
    })
}

/// Times `runs` stretches of a training loop, each `steps` long, and then cancels it.
fn between_reports(runs: usize, steps: usize, train: impl FnOnce(Progress) -> fewshot_nn::Result<()>) -> Vec<Duration> {
    let reports = Arc::new(Mutex::new(Vec::new()));
    let log = reports.clone();
    let outcome = train(Progress::new(move |step| {
        let mut log = log.lock().unwrap();
        if step.stage.starts_with("training") && step.done.is_multiple_of(steps) {
            log.push(Instant::now());
        }
        if log.len() > runs { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }));
    assert!(matches!(outcome, Err(fewshot_nn::Error::Core(fewshot_core::Error::Cancelled))));
    reports.lock().unwrap().windows(2).map(|pair| pair[1] - pair[0]).collect()
}
