//! Does jobs on nodes that have no agent, over SSH.
//!
//! A [`Node`] speaks the agent's protocol for a host, over one [`Connection`]. It runs the agent's own actions on the
//! server, with a [`Remote`] as their host. Only `runner.sh` runs on the node. It is sent with each command and never
//! installed. It starts a job's program detached and only once, so that a new connection can resume the job.
//!
//! This crate knows nothing of storage.

mod connection;
mod handshake;
mod job;
mod known_hosts;
mod login;
mod maintenance;
mod node;
mod remote;
mod runner;
mod survey;

pub use self::connection::Connection;
pub use self::handshake::{HostKeys, WrongKey};
pub use self::job::Assignment;
pub use self::login::Login;
pub use self::node::Node;
pub use self::remote::Remote;
