//! The Siamese learner.
