//! Does jobs on nodes that have no agent, over SSH.
//!
//! The actions are the agent's own, run here. All that runs there is `runner.sh`, which is sent with each command and
//! never installed. It starts a job's program detached and once only, so a new connection can take the job up again.

mod connection;
mod known_hosts;
mod login;
mod node;
mod remote;
mod runner;
mod survey;

pub use self::connection::{Connection, HostKeys, WrongKey};
pub use self::login::Login;
pub use self::node::{Assignment, Node};
pub use self::remote::Remote;
