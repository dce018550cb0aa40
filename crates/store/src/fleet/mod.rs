//! Nodes, with their facts, catalogs, runs and roles.

mod catalog_inputs;
pub mod catalogs;
pub mod collection_terms;
pub mod collections;
mod fact_events;
pub mod facts;
pub mod nodes;
pub mod notices;
pub mod packages;
pub mod record;
pub mod reports;
pub mod roles;
pub mod run_details;
pub mod run_resources;
pub mod runs;
pub mod timeline;
mod updates;
pub mod versions;
