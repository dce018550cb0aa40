//! Tests the certificate authority.

mod expiry;
mod images;
mod import;
mod policy;
mod puppet_api;
#[cfg(feature = "lab")]
mod puppet_server;
mod queue;
mod remote;
mod tokens;
