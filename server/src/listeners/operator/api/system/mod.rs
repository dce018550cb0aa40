//! The routes that belong to no one area.

pub mod apply;
pub mod events;
pub mod restore;
pub mod search;
pub mod servers;
