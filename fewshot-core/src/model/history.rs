use serde::{Deserialize, Serialize};

/// How a network's training went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// The epochs that ran, in order.
    pub epochs: Vec<Epoch>,
    /// The position of the epoch whose weights were kept.
    pub best_epoch: Option<usize>,
}

/// The means over one epoch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    /// The loss on the training batches.
    pub train_loss: f32,
    /// The accuracy on the training batches, from 0 to 1.
    pub train_accuracy: f32,
    /// The loss on the validation set, if there is one.
    pub validation_loss: Option<f32>,
    /// The accuracy on the validation set, if there is one.
    pub validation_accuracy: Option<f32>,
}
