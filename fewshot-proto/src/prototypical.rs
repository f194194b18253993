//! The prototypical network.
