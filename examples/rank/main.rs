//! The `rank` program.

fn main() {}
