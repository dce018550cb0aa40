//! Users, sessions and API tokens.

pub mod owners;
pub mod tokens;
pub mod users;
