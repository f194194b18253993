//! The state of one run through a network.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::{Result, Tensor, TensorId};

use crate::kernels::conv::{Arithmetic, Precision};
use crate::ops::inference::PreparedConv;

type Key = (TensorId, Arithmetic);

/// Weights laid out for inference, made when they are first needed.
#[derive(Default)]
pub(super) struct Prepared(Mutex<HashMap<Key, Arc<PreparedConv>>>);

impl Prepared {
    fn lock(&self) -> MutexGuard<'_, HashMap<Key, Arc<PreparedConv>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, key: Key, prepare: impl FnOnce() -> Result<PreparedConv>) -> Result<Arc<PreparedConv>> {
        if let Some(prepared) = self.lock().get(&key) {
            return Ok(prepared.clone());
        }
        // Not under the lock: while rayon waits inside `prepare`, this thread may take up work that needs the lock.
        let prepared = Arc::new(prepare()?);
        Ok(self.lock().entry(key).or_insert(prepared).clone())
    }

    pub fn forget(&self, weights: TensorId) {
        self.lock().retain(|key, _| key.0 != weights);
    }
}

pub(super) struct Pass<'a> {
    /// Whether the current stage records gradients and uses the batch's statistics.
    pub training: bool,
    /// That of the layers which do not train.
    pub precision: Precision,
    pub prepared: &'a Prepared,
    /// The height and width of the network's input.
    pub image_size: [usize; 2],
    pub multiply_adds: u64,
    /// Whether layers give zeros, and so need no weights laid out, because only their work is being counted.
    pub only_counts: bool,
    wanted: Vec<(&'a str, Option<Tensor>)>,
}

impl<'a> Pass<'a> {
    pub fn new(prepared: &'a Prepared, image_size: [usize; 2], layers: impl Iterator<Item = &'a str>) -> Self {
        Self {
            training: false,
            precision: Precision::Floats,
            prepared,
            image_size,
            multiply_adds: 0,
            only_counts: false,
            wanted: layers.map(|layer| (layer, None)).collect(),
        }
    }

    pub fn wants(&self, layer: &str) -> bool {
        self.wanted.iter().any(|(name, map)| *name == layer && map.is_none())
    }

    /// Whether these are all that is still wanted.
    pub fn wants_only(&self, layers: &[String]) -> bool {
        self.wanted.iter().all(|(name, map)| map.is_some() || layers.iter().any(|layer| layer == name))
    }

    pub fn offer(&mut self, layer: &str, map: &Tensor) {
        for (_, slot) in self.wanted.iter_mut().filter(|(name, _)| *name == layer) {
            slot.get_or_insert_with(|| map.clone());
        }
    }

    pub fn is_done(&self) -> bool {
        self.wanted.iter().all(|(_, map)| map.is_some())
    }

    pub fn into_maps(self) -> Vec<Tensor> {
        self.wanted.into_iter().filter_map(|(_, map)| map).collect()
    }
}
