//! What the fleet area needs from the outside world.

pub mod puppet_server;
pub mod upstream;
