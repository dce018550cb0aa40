//! Other tools' formats, turned into Thenward's model at the edge.
//!
//! This crate knows no I/O, and nothing past it knows how Puppet spells anything.

pub mod puppet_report;
