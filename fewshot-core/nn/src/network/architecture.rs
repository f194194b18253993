use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

/// The networks that this crate defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[non_exhaustive]
pub enum Architecture {
    /// `conv4`: four blocks of 64 channels, from random weights.
    Conv4,
    /// `vgg16-bn`: VGG16's convolutions with batch norm, from random weights.
    Vgg16Bn,
    /// `vgg16`: VGG16's convolutions, pretrained on ImageNet.
    Vgg16,
    /// `resnet18`: pretrained on ImageNet.
    ResNet18,
    /// `inception-v3`: pretrained on ImageNet. It is never trained here.
    InceptionV3,
    /// `dinov2-small`: a self-supervised vision transformer. It is never trained here.
    Dinov2Small,
}

impl Architecture {
    const NAMES: [(Self, &str); 6] = [
        (Self::Conv4, "conv4"),
        (Self::Vgg16Bn, "vgg16-bn"),
        (Self::Vgg16, "vgg16"),
        (Self::ResNet18, "resnet18"),
        (Self::InceptionV3, "inception-v3"),
        (Self::Dinov2Small, "dinov2-small"),
    ];

    /// Whether it starts from published weights.
    pub fn is_pretrained(self) -> bool {
        !matches!(self, Self::Conv4 | Self::Vgg16Bn)
    }

    /// The side of the images that it was published for. Other sizes work too.
    pub fn input_size(self) -> usize {
        match self {
            Self::Conv4 | Self::Vgg16Bn => 84,
            Self::Vgg16 | Self::ResNet18 | Self::Dinov2Small => 224,
            Self::InceptionV3 => 299,
        }
    }

    /// The smallest side that reaches the last layer.
    pub(super) fn smallest_size(self) -> usize {
        match self {
            Self::Conv4 => 16,
            Self::Vgg16Bn | Self::Vgg16 => 32,
            Self::ResNet18 => 1,
            Self::InceptionV3 => 75,
            Self::Dinov2Small => 14,
        }
    }

    /// The mean and deviation of each channel that the published weights expect to be taken out.
    pub(super) fn standardisation(self) -> Option<[[f32; 3]; 2]> {
        match self {
            Self::Conv4 | Self::Vgg16Bn => None,
            Self::InceptionV3 => Some([[0.5; 3]; 2]),
            Self::Vgg16 | Self::ResNet18 | Self::Dinov2Small => Some([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]),
        }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(Self::NAMES[*self as usize].1)
    }
}

impl FromStr for Architecture {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::NAMES.iter().find(|(_, known)| known.eq_ignore_ascii_case(name));
        let choices = || Self::NAMES.map(|(_, name)| name).join(", ");
        found
            .map(|found| found.0)
            .ok_or_else(|| Error::setting("encoder", format!("`{name}` is not one of {}", choices())))
    }
}

impl From<Architecture> for String {
    fn from(architecture: Architecture) -> Self {
        architecture.to_string()
    }
}

impl TryFrom<String> for Architecture {
    type Error = Error;

    fn try_from(name: String) -> Result<Self, Error> {
        name.parse()
    }
}
