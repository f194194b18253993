//! Carries a classifier to a new camera without labels.
