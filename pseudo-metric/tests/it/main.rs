//! The crate as its users see it.

mod export;
mod files;
mod folders;
mod ranking;
mod real;
mod reference;
mod scene;
