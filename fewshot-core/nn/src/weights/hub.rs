//! Hugging Face's cache, and the server behind it.

use std::fs::File;
use std::path::PathBuf;

use fewshot_core::Progress;

use super::Release;
use super::environment::{Server, Variables};
use crate::Result;

pub(super) struct Hub {
    pub cache: PathBuf,
    /// `None` when offline.
    pub server: Option<Server>,
}

impl Hub {
    pub fn from_environment() -> Self {
        Self::from_variables(&Variables(&|name| std::env::var_os(name)))
    }

    pub fn from_variables(variables: &Variables) -> Self {
        let server = (!variables.is_on("HF_HUB_OFFLINE")).then(|| Server::from_variables(variables));
        Self { cache: variables.path("HF_HUB_CACHE").unwrap_or(variables.hub_home().join("hub")), server }
    }

    /// The path of a checked copy of the release.
    pub fn fetch(&self, release: &Release, progress: &Progress) -> Result<PathBuf> {
        let [whole, start] = release.cached_files(&self.cache);
        let mut reason = format!("they are not in {}", self.cache.display());
        for path in [&whole, &start].into_iter().filter(|path| path.is_file()) {
            match File::open(path).and_then(|file| release.matches(file)) {
                Ok(true) => return Ok(path.clone()),
                Ok(false) => reason = format!("{} fails its checksum", path.display()),
                Err(error) => reason = format!("{}: {error}", path.display()),
            }
        }
        let server =
            self.server.as_ref().ok_or_else(|| release.missing(format!("{reason}, and HF_HUB_OFFLINE is set")))?;
        let path = if release.whole { whole } else { start };
        download(release, server, &path, progress)?;
        Ok(path)
    }
}

#[cfg(feature = "download")]
use super::download::download;

#[cfg(not(feature = "download"))]
fn download(release: &Release, _: &Server, path: &std::path::Path, _: &Progress) -> Result<()> {
    Err(release.missing(format!("they are not at {}, and the `download` feature is off", path.display())))
}
