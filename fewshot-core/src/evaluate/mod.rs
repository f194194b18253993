//! Scores a classifier against labels.

mod calibration;
mod confusion;
mod episodic;
mod evaluation;
mod speed;

pub use calibration::expected_calibration_error;
pub use confusion::{Confusion, Scores};
pub use episodic::{EpisodicAccuracy, episodic_accuracy};
pub(crate) use evaluation::some_of_each_class;
pub use evaluation::{ClassResult, Evaluation, Repeat};
pub use speed::Speed;

/// Up to `most` evenly spaced positions below `count`.
pub(crate) fn spread(count: usize, most: usize) -> impl Iterator<Item = usize> {
    let taken = most.min(count);
    (0..taken).map(move |n| n * count / taken)
}
