//! Clients for HTTP and DNS that belong to no one area.

pub mod dns;
pub mod http;
