//! Ranking without labels.
