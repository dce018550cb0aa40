//! Users, sessions and API tokens.

pub mod tokens;
pub mod users;
