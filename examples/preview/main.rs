//! The `preview` program.

fn main() {}
