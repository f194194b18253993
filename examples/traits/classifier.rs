//! Your own [`Classifier`]: here a fixed rule, watched as any model is.

use std::sync::Arc;

use fewshot_core::stream::Stream;
use fewshot_core::{Classifier, Image, Prediction, Result};
use fewshot_examples::flames::Camera;

/// Calls a flame yellow by its share of red light against blue.
pub(crate) struct Colour([String; 2]);

impl Default for Colour {
    fn default() -> Self {
        Self(["blue".into(), "yellow".into()])
    }
}

impl Classifier for Colour {
    fn classes(&self) -> &[String] {
        &self.0
    }

    fn classify(&self, images: &[Image]) -> Result<Vec<Prediction>> {
        let predict = |image: &Image| {
            let samples = image.unit_samples();
            let light = |channel| samples.iter().skip(channel).step_by(image.channels()).sum::<f32>() + 1e-6;
            let yellow = light(0) / (light(0) + light(image.channels() - 1));
            Prediction::new(&self.0, vec![1.0 - yellow, yellow])
        };
        images.iter().map(predict).collect()
    }
}

pub(crate) fn main() -> Result<()> {
    let mut stream = Stream::new(Arc::new(Colour::default()));
    for (state, n) in [[0; 10], [3; 10], [0; 10]].concat().into_iter().zip(0..) {
        for event in stream.push(Camera::Visible.frame(state, n), n as f64 / 25.0)? {
            println!("{:.2} s: {}", event.seconds, event.class.as_deref().unwrap_or("unknown"));
        }
    }
    Ok(())
}
