//! The ways in from disk: tables, and folders of images.

mod depth;
mod direction;
mod folders;
mod names;
mod origin;
mod table;
mod tables;
mod target;

pub use folders::Folders;
pub use origin::Origin;
pub use table::Table;
pub(crate) use table::read_npy;
pub use tables::Tables;
pub use target::Target;
