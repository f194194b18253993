//! Scores a classifier against labels.

mod calibration;
mod confusion;

pub use calibration::expected_calibration_error;
pub use confusion::{Confusion, Scores};
