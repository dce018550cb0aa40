//! The routes for the CA, its certificates and enrolment.

pub mod authority;
pub mod certificates;
pub mod enrolment;
