mod expiry;
mod images;
mod import;
mod policy;
mod puppet_api;
#[cfg(false)]
mod puppet_server;
mod queue;
mod remote;
mod tokens;
