//! Nodes' earlier catalogs, and impacts.

mod history;
pub mod impacts;
