//! Certificates, requests and enrolment tokens.

pub mod certificates;
pub mod enrolment;
