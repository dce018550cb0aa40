//! The real binary, with real agents, on loopback.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

#[macro_use]
mod harness;

mod accounts;
mod actions;
mod api;
mod certificates;
mod command_line;
mod demo;
mod examples;
mod executions;
mod faults;
mod jobs;
#[cfg(feature = "lab")]
mod puppet;
mod reuse;
mod rolling;
mod start_up;
