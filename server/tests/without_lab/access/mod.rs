//! Who may do what, and the record of it.

mod audit;
mod limits;
mod people;
mod routes;
mod sessions;
mod web;
