//! Connections, transactions and the mapping of values, for SQLite and PostgreSQL alike.

#[macro_use]
pub mod value;

pub mod clock;
pub mod db;
pub mod dump;
pub mod interrupt;
pub mod lock_holder;
pub mod open;
pub mod packed;
pub mod sqlite;
pub mod store;
