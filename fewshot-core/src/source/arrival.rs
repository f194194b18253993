use crate::{Error, Image, Result};

/// What a source yields. A source is any iterator over `Result<Arrival>`, and an error there is its last item.
#[derive(Debug)]
#[non_exhaustive]
pub enum Arrival {
    /// The next frame.
    Frame {
        /// Its picture, or why that could not be read.
        image: Result<Image>,
        /// When it came.
        seconds: f64,
        /// Its file, if it has one.
        id: Option<String>,
    },
    /// This many frames came too fast and were passed over.
    Dropped(u64),
    /// Something went wrong, but the source goes on.
    Warning(Error),
    /// No frame has come for a moment.
    Silence {
        /// The time now.
        seconds: f64,
    },
    /// A source that should go on for ever has ended, or its connection has. It may come back.
    Gone {
        /// The time now.
        seconds: f64,
    },
}

impl Arrival {
    pub(crate) fn into_error(self) -> Option<Error> {
        match self {
            Self::Frame { image: Err(error), .. } | Self::Warning(error) => Some(error),
            _ => None,
        }
    }
}
