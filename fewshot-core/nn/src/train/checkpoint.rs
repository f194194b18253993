use std::collections::HashMap;
use std::path::PathBuf;

use candle_core::safetensors::Load;
use fewshot_core::internal::write_atomically;
use safetensors::SafeTensors;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result, Weight};

type AnyError = Box<dyn std::error::Error>;

/// A file from which a run of training resumes exactly. It is a working file: only the same release need read it.
#[derive(Debug)]
pub struct Checkpoint {
    path: PathBuf,
    run: String,
    weights: Vec<Weight>,
}

impl Checkpoint {
    /// Keeps `weights` at `path`. `run` must differ between runs that could not continue one another.
    pub fn new(path: impl Into<PathBuf>, run: String, weights: Vec<Weight>) -> Self {
        Self { path: path.into(), run, weights }
    }

    /// Replaces the file, atomically, with the weights' present values and `state`. Fails if the file cannot be
    /// written.
    pub fn save(&self, state: &impl Serialize) -> Result<()> {
        let serialise = || -> Result<_, AnyError> {
            let metadata =
                HashMap::from([("run".into(), self.run.clone()), ("state".into(), serde_json::to_string(state)?)]);
            Ok(safetensors::serialize(
                self.weights.iter().map(|weight| (&weight.name, weight.value.as_tensor())),
                Some(metadata),
            )?)
        };
        let bytes = serialise().map_err(|error| self.error(error))?;
        Ok(write_atomically(&self.path, |file| file.write_all(&bytes))?)
    }

    /// If the file exists, sets the weights from it and gives the state that was saved with them. Fails if it is
    /// damaged, or comes from another run.
    pub fn resume<State: DeserializeOwned>(&self) -> Result<Option<State>> {
        let read = || -> Result<_, AnyError> {
            let bytes = std::fs::read(&self.path)?;
            let metadata = SafeTensors::read_metadata(&bytes)?.1.metadata().clone().unwrap_or_default();
            if metadata.get("run") != Some(&self.run) {
                return Err("it comes from a run with other settings or images".into());
            }
            let tensors = SafeTensors::deserialize(&bytes)?;
            for Weight { name, value, .. } in &self.weights {
                value.set(&tensors.tensor(name)?.load(value.device())?)?;
            }
            Ok(serde_json::from_str(metadata.get("state").ok_or("it has no state")?)?)
        };
        self.path.exists().then(read).transpose().map_err(|error| self.error(error))
    }

    fn error(&self, error: AnyError) -> Error {
        Error::Checkpoint { path: self.path.clone(), reason: error.to_string() }
    }
}
