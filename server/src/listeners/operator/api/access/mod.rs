//! The routes for users, tokens and the audit log.

pub mod accounts;
pub mod audit;
pub mod owners;
