//! Scores a model against labels.

mod calibration;
mod clips;
mod confusion;
mod detection;
mod episodic;
mod evaluation;
mod quantity;
mod speed;

pub use calibration::expected_calibration_error;
pub use clips::Clip;
pub use confusion::{Confusion, Scores};
pub use detection::{Alarms, DetectorEvaluation, Location, auroc};
pub use episodic::{EpisodicAccuracy, episodic_accuracy};
pub use evaluation::{ClassResult, ClipResult, CopiedImage, Evaluation};
pub use quantity::{ClipReading, GaugeEvaluation, significant};
pub use speed::Speed;
