//! What the executions area needs from the outside world: SSH, for the nodes that have no agent.

pub mod dialer;
pub mod ssh;
