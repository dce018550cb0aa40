//! Users and API tokens.

pub mod account;
