//! A trained model: preprocessing, an embedder and a head, with the support set that they were fitted on.

/// Why a model could not be fitted, changed, saved or loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {}
