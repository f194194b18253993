//! Scores a classifier against labels.

mod calibration;
mod confusion;
mod episodic;
mod evaluation;
mod speed;

pub use calibration::expected_calibration_error;
pub use confusion::{Confusion, Scores};
pub use episodic::{EpisodicAccuracy, episodic_accuracy};
pub use evaluation::{ClassResult, CopiedImage, Evaluation};
pub use speed::Speed;
