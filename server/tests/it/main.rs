//! Integration tests that run the real binary, with real agents, on loopback. `harness` starts and stops them.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

#[macro_use]
mod harness;

mod access;
mod actions;
mod ansible;
mod api;
mod apply;
mod automation;
mod backup;
mod ca;
mod changes;
mod chef;
mod command_line;
mod conversion;
mod crashes;
mod damage;
mod demo;
mod examples;
mod executions;
mod faults;
mod following;
#[cfg(feature = "lab")]
mod full_disk;
mod ingest;
mod inventory;
mod jobs;
mod licences;
mod machines;
mod operations;
#[cfg(feature = "lab")]
mod overload;
mod package_versions;
mod pages;
#[cfg(feature = "lab")]
mod patching;
#[cfg(feature = "lab")]
mod pgbouncer;
#[cfg(feature = "lab")]
mod puppet;
#[cfg(feature = "lab")]
mod puppet_module;
#[cfg(feature = "lab")]
mod puppet_server;
mod puppetdb_extras;
mod queries;
mod released;
mod restore;
mod reuse;
mod roles;
mod rolling;
mod run_now;
mod runs;
mod search;
mod selectors;
#[cfg(feature = "lab")]
mod servers;
mod site_ca;
mod start_up;
mod timeline;
