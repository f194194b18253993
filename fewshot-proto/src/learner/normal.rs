//! The learner for normal frames alone.

use std::sync::Arc;

use fewshot_core::augment::{Blend, Intake, TimeWindow};
use fewshot_core::stats::evenly;
use fewshot_core::validate::Gallery;
use fewshot_core::{Dataset, Detector, Subset, Transform, fit_intake};
use fewshot_nn::{Architecture, Error, Result};

use super::disturbance::Disturbances;
use super::fit::on_window;
use super::patches::{MOST_PATCHES, PATCHES, PatchEmbedder};
use super::{Learner, Loader, time};

/// The disturbed copies of each normal frame in the bank.
const COPIES: usize = 2;
/// The frames that show whether the scene is fixed.
const SCENE_FRAMES: usize = 32;
/// A small frame is enlarged to at most so many times its pixels.
const MOST_ENLARGEMENT: f64 = 16.0;
const FEWEST_PATCHES: usize = 36;

impl Learner {
    /// Fits a detector on normal images, which have one class or no labels.
    ///
    /// It uses DINOv2's patches unless another encoder is set, and tolerates what the classifiers do. On recordings of a
    /// fixed scene it looks at the mean of the last fraction of a second. Fails if a setting is out of range, the weights
    /// cannot be had, there are no images or several classes, or an image cannot be used.
    pub fn fit_normal(&self, normal: &dyn Dataset) -> Result<Detector> {
        self.fit_normal_on(normal, &|encoder| self.pretrained(encoder))
    }

    pub(super) fn fit_normal_on(&self, normal: &dyn Dataset, network: &Loader) -> Result<Detector> {
        self.check()?;
        if normal.is_empty() {
            return Err(fewshot_core::Error::Empty { what: "the training set" }.into());
        }
        let embedder = self.patch_embedder(normal, network)?.blind_to_noise();
        let mut intake = fit_intake(&self.intake_for(&embedder), normal)?;
        if let Some(seconds) = time::offered(normal, &intake, &self.progress)? {
            let some = Subset::new(normal, evenly(0..normal.len(), SCENE_FRAMES))?;
            // Where things pass the camera, a mean would smear them.
            let is_fixed = Gallery::read_without_classes(&some, &intake, &self.progress)?.is_fixed_scene();
            intake = intake.over(is_fixed.then_some(TimeWindow { seconds, blend: Blend::Mean }));
        }
        let (frame, disturbances) = (intake.apply(&normal.image(0)?, 0)?, Disturbances::all());
        let view: Arc<dyn Transform> = Arc::new(disturbances.transform(frame.width().min(frame.height())));
        let window = on_window(&intake);
        let description =
            format!("unusual patches from {}{window}; tolerates {}", embedder.describe()?, disturbances.describe());
        let params =
            Detector::params(Arc::new(embedder)).views(vec![view; COPIES]).intake(intake).description(description);
        Ok(params.false_alarm_rate(self.false_alarm_rate).progress(self.progress.clone()).fit(normal)?)
    }

    /// The patches that the settings ask for, for frames of the first one's size.
    pub(super) fn patch_embedder(&self, data: &dyn Dataset, network: &Loader) -> Result<PatchEmbedder> {
        let first = data.image(0)?;
        let [.., width, height] = self.intake.region_in(&first)?.bounds();
        let embedder = PatchEmbedder::new(
            network(self.encoder.unwrap_or(Architecture::Dinov2Small))?.int8(self.rounds(Some(first.depth()))),
            [width, height],
        )?;
        let enlarged = embedder.patches_in(MOST_ENLARGEMENT * embedder.pixels());
        let usual =
            self.size.map_or(enlarged.clamp(FEWEST_PATCHES, PATCHES), |side| embedder.patches_in((side * side) as f64));
        let needed = self.smallest_fault.map_or(0, |fault| embedder.patches_to_show(fault));
        if needed > MOST_PATCHES {
            let reason = format!(
                "a {width} × {height} frame would need {needed} patches to show it, and the limit is \
                 {MOST_PATCHES}: give a region, or a larger size"
            );
            return Err(Error::setting("smallest fault", reason));
        }
        let (mut embedder, budget) =
            (embedder.with_patches(usual.max(needed)), self.budget_ms.unwrap_or(f64::INFINITY));
        while let cost = embedder.cost_ms(self.speed(Some(first.depth())))?
            && cost > budget
        {
            if embedder.count() <= needed.max(FEWEST_PATCHES) {
                return Err(Error::setting(
                    "budget",
                    format!("{budget} ms is under the {cost:.1} ms that the patches need"),
                ));
            }
            embedder = embedder.with_patches((embedder.count() * 4 / 5).max(needed));
        }
        Ok(embedder)
    }

    /// An intake that keeps as many pixels as the patches use.
    pub(super) fn intake_for(&self, embedder: &PatchEmbedder) -> Intake {
        self.intake.clone().reduce_to(embedder.least_side())
    }
}
