//! Users, sessions and API tokens.

pub mod group_checks;
pub mod owners;
#[cfg(test)]
mod owners_tests;
mod people;
pub mod revision;
pub mod suspensions;
pub mod tokens;
pub mod users;
