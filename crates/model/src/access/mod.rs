//! Users and API tokens.

pub mod account;
pub mod ownership;
pub mod suspension;
