//! Thenward's vocabulary: nodes, certificates, runs, workflows, executions and events.
//!
//! This crate knows no I/O, and its types compile to wasm. Parsing, which only the server does,
//! sits behind the `check` feature.

#[macro_use]
mod macros;

pub mod access;
pub mod automation;
pub mod ca;
pub mod core;
pub mod departure;
pub mod executions;
pub mod fleet;
pub mod machines;
pub mod overview;
pub mod search;

pub type JsonObject = serde_json::Map<String, serde_json::Value>;
