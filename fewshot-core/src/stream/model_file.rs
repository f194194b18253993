use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::{AnyModel, Result};

type Load = dyn Fn(&Path) -> Result<AnyModel> + Send + Sync;

/// A saved model that may be changed or replaced while it is in use.
pub struct ModelFile {
    path: PathBuf,
    load: Box<Load>,
    loaded: Option<Version>,
    model: AnyModel,
}

crate::augment::debug_as_name!(ModelFile);

/// The file behind any links, its length and its time.
type Version = (PathBuf, u64, Option<SystemTime>);

fn version(path: &Path) -> Option<Version> {
    let metadata = path.metadata().ok()?;
    Some((path.canonicalize().ok()?, metadata.len(), metadata.modified().ok()))
}

impl ModelFile {
    /// Loads the model with `load`, which is called again whenever the file has changed. Fails if `load` does.
    pub fn open<M: Into<AnyModel>>(
        path: impl Into<PathBuf>,
        load: impl Fn(&Path) -> Result<M> + Send + Sync + 'static,
    ) -> Result<Self> {
        let (path, load) = (path.into(), move |path: &Path| load(path).map(M::into));
        Ok(Self { loaded: version(&path), model: load(&path)?, load: Box::new(load), path })
    }

    /// The latest model that could be loaded.
    pub fn model(&self) -> &AnyModel {
        &self.model
    }

    /// Loads the file if it has changed, and says whether it had. After an error the old model stays, and the file is
    /// not tried again until its next change.
    pub(crate) fn reload(&mut self) -> Result<bool> {
        let present = version(&self.path);
        if std::mem::replace(&mut self.loaded, present) == self.loaded {
            return Ok(false);
        }
        self.model = (self.load)(&self.path)?;
        Ok(true)
    }
}
