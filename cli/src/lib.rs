//! The `paylatch` command. This library exists so that its tests can reach its parts.

pub mod check;
pub mod completions;
pub mod demo;
pub mod dev;
pub mod embedded;
pub mod init;
pub mod ops;
pub mod print;
mod random;
pub mod sandbox;
pub mod send;
pub mod standin;
