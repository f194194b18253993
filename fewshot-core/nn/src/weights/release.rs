//! The pinned releases on Hugging Face.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::environment::ENDPOINT;
use crate::{Architecture, Error};

pub(super) const FILE: &str = "model.safetensors";

/// One published file of weights.
pub(crate) struct Release {
    pub architecture: Architecture,
    pub repository: &'static str,
    pub revision: &'static str,
    /// The bytes that we need, from the file's start.
    pub len: u64,
    /// Whether those are the whole file.
    pub whole: bool,
    /// Of those bytes.
    pub sha256: &'static str,
}

impl Release {
    pub fn of(architecture: Architecture) -> Option<Self> {
        let (repository, revision, len, sha256) = match architecture {
            Architecture::Conv4 | Architecture::Vgg16Bn => return None,
            // The convolutions come first; the dense layers after them take another 495 MB.
            Architecture::Vgg16 => (
                "timm/vgg16.tv_in1k",
                "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
                58_861_562,
                "d7d175e1efcf3c245e9f8f2dd2643071784a0867e18e7ace320ddc2836fae3ff",
            ),
            Architecture::ResNet18 => (
                "timm/resnet18.a1_in1k",
                "491b427b45c94c7fb0e78b5474cc919aff584bbf",
                46_807_446,
                "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
            ),
            Architecture::InceptionV3 => (
                "timm/inception_v3.tv_in1k",
                "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
                95_533_832,
                "9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb",
            ),
            Architecture::Dinov2Small => (
                "facebook/dinov2-small",
                "ed25f3a31f01632728cabb09d1542f84ab7b0056",
                88_249_960,
                "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
            ),
        };
        Some(Self { architecture, repository, revision, len, whole: architecture != Architecture::Vgg16, sha256 })
    }

    /// Where a cache holds the whole file, and where its start alone, under a name that no other client takes for whole.
    pub fn cached_files(&self, cache: &Path) -> [PathBuf; 2] {
        let snapshot =
            cache.join(format!("models--{}", self.repository.replace('/', "--"))).join("snapshots").join(self.revision);
        [snapshot.join(FILE), snapshot.join(format!("{FILE}.first-{}-bytes", self.len))]
    }

    pub fn url(&self, endpoint: &str) -> String {
        format!("{}/{}/resolve/{}/{FILE}", endpoint.trim_end_matches('/'), self.repository, self.revision)
    }

    pub fn missing(&self, reason: impl ToString) -> Error {
        Error::MissingWeights { architecture: self.architecture, reason: reason.to_string(), url: self.url(ENDPOINT) }
    }

    pub fn matches(&self, bytes: impl Read) -> io::Result<bool> {
        let mut hasher = Sha256::new();
        io::copy(&mut bytes.take(self.len), &mut hasher)?;
        Ok(format!("{:x}", hasher.finalize()) == self.sha256)
    }
}
