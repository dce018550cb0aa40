//! Tests access control and the audit log.

mod audit;
mod limits;
mod people;
mod routes;
mod sessions;
mod web;
