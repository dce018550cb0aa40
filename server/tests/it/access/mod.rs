//! Tests access control and the audit log.

mod approvers;
mod audit;
mod hidden;
#[cfg(feature = "lab")]
mod ldap;
mod limits;
mod people;
mod refusals;
mod routes;
mod secrets;
mod sessions;
mod web;
