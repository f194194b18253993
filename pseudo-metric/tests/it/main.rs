//! The crate as its users see it.

mod doubts;
mod export;
mod files;
mod folders;
mod ranking;
mod real;
mod reference;
mod scene;
