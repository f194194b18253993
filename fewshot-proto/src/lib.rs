//! The default and prototypical learners.

mod prototypical;

pub use prototypical::*;
