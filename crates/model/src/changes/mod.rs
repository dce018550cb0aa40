//! Changes to Puppet code: what they did to catalogs, what they would do, and which nodes run them.

pub mod difference;
pub mod environment;
pub mod history;
pub mod impact;
