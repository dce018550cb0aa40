//! What the fleet area needs from the outside world.

pub mod upstream;
