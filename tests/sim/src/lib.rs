//! A deterministic fault simulator for the production pipeline.

pub mod store;
