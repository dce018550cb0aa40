//! The real binary, with real agents, on loopback.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

#[macro_use]
mod harness;

mod accounts;
mod api;
mod certificates;
mod demo;
mod executions;
mod faults;
mod jobs;
#[cfg(feature = "lab")]
mod puppet;
mod start_up;
