//! Thenward's vocabulary: nodes, certificates, runs, workflows, executions and events.
//!
//! This crate knows no I/O, and its types compile to wasm. Parsing, which only the server does,
//! sits behind the `check` feature.

#[macro_use]
mod macros;

pub mod access;
pub mod account;
pub mod audit;
pub mod automation;
pub mod catalog;
pub mod certificate;
#[cfg(feature = "check")]
pub mod checker;
pub mod departure;
pub mod destination;
pub mod enrolment;
pub mod event;
pub mod execution;
pub mod expiry;
pub mod facts;
pub mod group;
pub mod health;
pub mod inventory;
pub mod list;
pub mod machine;
pub mod name;
pub mod node;
pub mod overview;
pub mod policy;
pub mod protocol;
pub mod report;
pub mod role;
#[cfg(feature = "check")]
pub mod rulebook;
pub mod run;
pub mod search;
#[cfg(feature = "check")]
pub mod selector;
pub mod server;
pub mod source;
pub mod span;
pub mod ssh;
pub mod start;
pub mod subscription;
#[cfg(feature = "check")]
mod suggest;
pub mod task;
pub mod text;
pub mod timeline;
pub mod workflow;

pub type JsonObject = serde_json::Map<String, serde_json::Value>;
