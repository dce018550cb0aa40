//! Thenward's vocabulary: nodes, certificates, runs, workflows, executions and events.
//!
//! Each area of the server has a module of the same name here. `departure`, `overview` and `search` span several areas.
//! The doc comments of types that derive `ToSchema` or `IntoParams` become the API's reference.
//!
//! This crate does no I/O, and its types compile to wasm. Parsing selectors and YAML files, which only the server
//! does, is behind the `check` feature.

#[macro_use]
mod macros;

pub mod access;
pub mod automation;
pub mod ca;
pub mod changes;
pub mod core;
pub mod departure;
pub mod executions;
pub mod fleet;
pub mod machines;
pub mod overview;
pub mod search;
#[cfg(feature = "check")]
pub mod yaml;

/// A JSON object, such as a node's facts or a task's parameters.
pub type JsonObject = serde_json::Map<String, serde_json::Value>;
