//! Certificates, enrolment and the signing policy.

pub mod certificate;
pub mod enrolment;
pub mod expiry;
pub mod policy;
pub mod recovery;
