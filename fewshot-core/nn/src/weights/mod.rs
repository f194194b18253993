//! Finds and reads pretrained weights.

#[cfg(feature = "download")]
mod download;
mod environment;
mod file;
mod hub;
mod release;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use candle_core::Device;
use fewshot_core::Progress;

use crate::{Architecture, Error, Result, Weight};
use hub::Hub;
pub(crate) use release::Release;

/// Where pretrained weights come from.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Weights {
    /// Hugging Face's cache, or else Hugging Face, at a pinned revision and with a checksum.
    ///
    /// `HF_HUB_CACHE`, `HF_HOME`, `HF_ENDPOINT`, `HF_HUB_OFFLINE`, `HF_TOKEN`, `HF_HUB_DOWNLOAD_TIMEOUT` and the proxy
    /// variables mean what they do to Hugging Face's own clients.
    #[default]
    Hub,
    /// A safetensors file with the publisher's tensor names, or a folder that holds one. For `resnet18` that is the first
    /// of `resnet18.safetensors`, `resnet18/model.safetensors`, `resnet18.a1_in1k/model.safetensors`,
    /// `timm/resnet18.a1_in1k/model.safetensors`, the file in a copy of Hugging Face's cache, and `model.safetensors`.
    Path(PathBuf),
}

impl Weights {
    /// The file, and its weights by name.
    pub(crate) fn read(
        &self,
        architecture: Architecture,
        device: &Device,
        progress: &Progress,
    ) -> Result<(PathBuf, HashMap<String, Weight>)> {
        let release = Release::of(architecture).ok_or_else(|| {
            Error::setting("encoder", format!("{architecture} starts from random weights, not pretrained ones"))
        })?;
        let path = match self {
            Self::Hub => Hub::from_environment().fetch(&release, progress)?,
            Self::Path(path) if path.is_file() => path.clone(),
            Self::Path(folder) => find(&release, folder)?,
        };
        match file::read(&path, device) {
            Ok(weights) => Ok((path, weights)),
            Err(error) => Err(Error::BadWeights { architecture, path, reason: error.to_string() }),
        }
    }
}

fn find(release: &Release, folder: &Path) -> Result<PathBuf> {
    let (name, repository) = (release.architecture.to_string(), release.repository);
    let subfolders = [&name, repository.rsplit('/').next().unwrap_or(repository), repository];
    std::iter::once(folder.join(format!("{name}.safetensors")))
        .chain(subfolders.map(|subfolder| folder.join(subfolder).join(release::FILE)))
        .chain(release.cached_files(folder))
        .chain([folder.join(release::FILE)])
        .find(|path| path.is_file())
        .ok_or_else(|| release.missing(format!("they are not in {}", folder.display())))
}
