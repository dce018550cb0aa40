//! The routes for nodes, and for what is known about them.

pub mod departures;
pub mod facts;
pub mod nodes;
pub mod packages;
pub mod queries;
pub mod roles;
pub mod sources;
pub mod timeline;
pub mod traits;
pub mod updates;
