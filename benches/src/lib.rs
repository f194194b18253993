//! The work that the benchmarks time.
