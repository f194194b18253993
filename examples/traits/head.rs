//! Your own [`Head`]: a decision rule, which a model then calibrates and gives a novelty score.

use std::sync::Arc;

use fewshot_core::ndarray::{Array2, ArrayView2, array, aview2};
use fewshot_core::{Head, Part, Registry, Result, Support};

/// Scores a class by minus the city-block distance to its mean.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct CityBlock {
    means: Vec<Vec<f32>>,
}

impl Head for CityBlock {
    fn refit(&self, support: &Support) -> Result<Arc<dyn Head>> {
        let counts = support.counts();
        let mut means = Array2::zeros((counts.len(), support.dimensions()));
        for (row, label) in support.rows().outer_iter().zip(support.row_labels()) {
            means.row_mut(label).scaled_add(1.0 / (counts[label] * support.views()) as f32, &row);
        }
        Ok(Arc::new(Self { means: means.outer_iter().map(|mean| mean.to_vec()).collect() }))
    }

    fn scores(&self, features: ArrayView2<f32>) -> Result<Array2<f32>> {
        Ok(Array2::from_shape_fn((features.nrows(), self.means.len()), |(image, class)| {
            -features.row(image).iter().zip(&self.means[class]).map(|(a, b)| (a - b).abs()).sum::<f32>()
        }))
    }

    fn to_part(&self) -> Result<Part> {
        Ok(Part::new("city_block", self)?)
    }
}

pub(crate) fn register(registry: &mut Registry) {
    registry.register::<dyn Head>("city_block", |part, _| Ok(Arc::new(part.config::<CityBlock>()?)));
}

pub(crate) fn main() -> Result<()> {
    let features = array![[0.0, 0.1], [0.2, 0.1], [1.0, 0.9]];
    let head = CityBlock::default().refit(&Support::new(vec!["off".into(), "on".into()], features, vec![0, 0, 1])?)?;

    let mut registry = Registry::default();
    register(&mut registry);
    let head = registry.load::<dyn Head>(&head.to_part()?)?;
    println!("scores for off and on: {:.1}", head.scores(aview2(&[[0.8, 0.8]]))?);
    Ok(())
}
