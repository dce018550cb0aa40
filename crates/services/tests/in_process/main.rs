//! The services opened in this process, on a real database, with fake agents and a clock that the test moves.
//!
//! No task runs by itself here. A test says what happens, and `Site::settle` then runs each task until nothing changes.
#![allow(clippy::unwrap_used, reason = "a failure here is a failed test")]

#[macro_use]
mod harness;

mod acting;
mod agents;
mod asking;
mod built_in;
mod calendar;
mod catalogs;
mod chains;
mod changes;
mod claims;
mod clock;
mod damage;
mod departures;
mod dependants;
mod downloads;
mod executions;
mod group_checks;
mod health;
mod hidden_values;
mod machines;
mod narrowing;
mod owners;
mod pauses;
mod reports;
mod restore;
mod results;
mod reverse;
mod sensitive;
mod simulation;
mod streams;
mod targets;
