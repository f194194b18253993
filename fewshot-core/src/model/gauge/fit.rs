use std::sync::Arc;

use ndarray::{Array3, Axis};

use super::{Gauge, GaugeAccuracy, REPRESENTATIVES, evidence};
use crate::data::values;
use crate::head::{Regression, select};
use crate::model::{ModelParams, Recipe};
use crate::novelty::{HeldOutFrame, Novelty, rounding, smooth_quantile};
use crate::stats::evenly;
use crate::validate::{Gallery, Levels};
use crate::{Dataset, Embedder, Result, Ridge, distance};

impl Gauge {
    /// Starts a gauge from any embedder, and the settings of its ridge.
    pub fn params(embedder: Arc<dyn Embedder>, ridge: Ridge) -> ModelParams<Ridge> {
        ModelParams::new(embedder, ridge)
    }

    /// Fits the ridge, then the interval and novelty on held-out levels.
    pub(super) fn assemble(
        recipe: Recipe,
        ridge: &Ridge,
        quantity: String,
        gallery: Gallery,
        values: Vec<f64>,
        features: Array3<f32>,
    ) -> Result<Self> {
        let (levels, features) = (Levels::new(&gallery, &values)?, features.as_standard_layout().into_owned());
        let errors = levels.errors(ridge, features.view(), 1)?;
        let accuracy = GaugeAccuracy {
            r2: 1.0 - levels.relative_error(&errors).powi(2),
            mean_absolute_error: errors.iter().map(|(_, error)| error.abs()).sum::<f64>() / errors.len() as f64,
            half_width: levels.half_width(&errors),
            groups: levels.units(),
        };
        let mut frames = Vec::new();
        for (kept, held_out) in levels.splits() {
            let known = select(features.view(), kept);
            for (view, rows) in select(features.view(), held_out).outer_iter().enumerate() {
                let frame = |(&image, evidence)| HeldOutFrame {
                    label: 0,
                    group: levels.unit(image),
                    is_copy: view > 0,
                    evidence,
                };
                frames.extend(held_out.iter().zip(evidence(rows, &known)).map(frame));
            }
        }
        let appearances = gallery.limits();
        let novelty = Novelty::fit(&frames, 1, rounding(features.view()), appearances);
        let (head, near) = (Arc::new(Regression::fit(ridge, features.view(), &values)?), near(&features));
        let (gallery, features, limits) = (Arc::new(gallery), Arc::new(features), super::limits::NONE);
        Ok(Self { recipe, quantity, gallery, values, features, head, accuracy, novelty, near, limits })
    }
}

/// The distance from a training image to the nearest other, which nine in ten keep within, with a margin.
fn near(features: &Array3<f32>) -> f32 {
    let images = features.index_axis(Axis(0), 0);
    let images = images.select(Axis(0), &evenly(0..images.nrows(), REPRESENTATIVES));
    let mut distances = distance::squared(images.view(), images.view());
    distances.diag_mut().fill(f32::MAX);
    let mut nearest = distances.fold_axis(Axis(1), f32::MAX, |least, &distance| least.min(distance)).sqrt().to_vec();
    nearest.sort_by(f32::total_cmp);
    1.25 * smooth_quantile(&nearest, 0.1)
}

impl ModelParams<Ridge> {
    /// Embeds a set whose images have [values](Dataset::value), and fits a gauge. Fails if an image has none or cannot be
    /// used, the values are all the same, or the embedder fails.
    pub fn fit(mut self, data: &dyn Dataset) -> Result<Gauge> {
        values(data)?;
        self.fit_intake(data)?;
        let gallery = Gallery::read_without_classes(data, &self.recipe.intake, &self.progress)?;
        let features = self.recipe.embed_views(data, &Vec::from_iter(0..data.len()), None, &self.progress)?;
        self.fit_features(data, gallery, features)
    }

    /// As [`fit`](Self::fit), for a learner that has the features already. Fails if they have another shape, or as `fit`
    /// does.
    #[doc(hidden)]
    pub fn fit_features(self, data: &dyn Dataset, gallery: Gallery, features: Array3<f32>) -> Result<Gauge> {
        self.check_features(&gallery, &features)?;
        let quantity = data.quantity().unwrap_or("value").into();
        Gauge::assemble(self.recipe, &self.head, quantity, gallery, values(data)?, features)
    }
}
