use std::fmt;
use std::sync::Arc;

use candle_core::Device;
use fewshot_core::augment::{Intake, Resize};
use fewshot_core::ndarray::Array2;
use fewshot_core::{Embedder, Image, Progress, Transform};

use crate::weights::Release;
use crate::{Architecture, EncoderEmbedder, Network, Result, Weights};

/// One layer of a pretrained network, flattened: the features that translators are ranked by.
///
/// The whole frame is resized to the size, and with the filter, that the network was published with. It displays as the
/// name of its network, weights, layer and resizing, which belongs beside any FID or KID.
#[derive(Clone, Debug)]
pub struct Extractor {
    intake: Intake,
    network: EncoderEmbedder,
    description: String,
}

impl Extractor {
    /// The layer of Inception-v3 that the pseudo-supervised metrics paper clusters. It has 12,288 features.
    pub const PAPER_LAYER: &str = "Mixed_7c.branch_pool.conv";

    /// One of [`Network::layers`] or, by default, the one that the network's own classifier reads.
    ///
    /// Fails if the weights cannot be had, or the network has no such layer.
    pub fn new(
        architecture: Architecture,
        layer: Option<&str>,
        weights: &Weights,
        device: &Device,
        progress: &Progress,
    ) -> Result<Self> {
        let (side, square) = (architecture.input_size(), |side| Resize::new(side, side));
        let (usual_layer, resize, filter) = match architecture {
            Architecture::Vgg16 => ("pool5", square(side), "bilinear"),
            Architecture::Dinov2Small => ("block12.cls", square(side).bicubic(), "bicubic"),
            _ => ("pooled", square(side).bicubic(), "bicubic"),
        };
        let layer = layer.unwrap_or(usual_layer);
        let network = Network::pretrained(architecture, weights, device, progress)?.up_to(layer)?;
        let weights = match weights {
            Weights::Path(path) => path.display().to_string(),
            Weights::Hub => Release::of(architecture).map_or("", |release| release.repository).into(),
        };
        let description = format!(
            "{architecture} with the weights {weights}, layer {layer}; whole frame resized to {side} px, antialiased {filter}"
        );
        Ok(Self {
            intake: Intake::default(),
            network: EncoderEmbedder::new(Arc::new(network), Arc::new(resize)),
            description,
        })
    }

    /// A fitted intake that frames pass first. Those of more than 8 bits need one, for its window.
    pub fn intake(self, intake: Intake) -> Self {
        Self { intake, ..self }
    }
}

impl Embedder for Extractor {
    fn embed(&self, images: &[Image]) -> fewshot_core::Result<Array2<f32>> {
        self.network.embed(&images.iter().map(|image| self.intake.apply(image, 0)).collect::<Result<Vec<_>, _>>()?)
    }
}

impl fmt::Display for Extractor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.description)
    }
}
