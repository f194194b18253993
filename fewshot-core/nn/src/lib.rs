//! Encoders and their training.
