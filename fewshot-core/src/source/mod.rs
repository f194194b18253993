//! Frames in time: videos, cameras, stacks and folders that fill.
//!
//! A source is an iterator over [`Arrival`]s, which a [`Stream`](crate::stream::Stream) takes. [`Source`] opens any.

mod address;
mod arrival;
#[cfg(feature = "video")]
mod ffmpeg;
#[cfg(feature = "video")]
mod file;
mod inbox;
mod live;
#[cfg(feature = "video")]
mod log;
#[cfg(feature = "video")]
mod open;
#[cfg(feature = "video")]
mod picture;
mod seen;
#[cfg(feature = "video")]
mod video;

pub use address::hide_credentials;
pub use arrival::Arrival;
#[cfg(feature = "video")]
pub(crate) use file::{clip, decode_part, packet_times};
pub use inbox::Inbox;
pub use live::Live;
#[cfg(feature = "video")]
pub use open::{Source, SourceParams};
#[cfg(feature = "video")]
pub use video::{Video, VideoParams};
