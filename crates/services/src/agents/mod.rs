//! Connected agents.
//!
//! Each connection has an [`AgentSession`], which hands what its agent says to the one [`Conductor`].
//! The conductor stores many messages in one transaction, so a fleet shares its trips to the disk.

mod conductor;
mod links;
mod session;

pub use self::conductor::Conductor;
pub use self::links::{Link, Links, Signal};
pub use self::session::AgentSession;
