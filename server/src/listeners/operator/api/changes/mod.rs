//! The routes for changes to Puppet code.

pub mod code;
pub mod history;
pub mod impacts;
