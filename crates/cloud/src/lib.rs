//! Clients for clouds.
//!
//! [`provider`] defines how machines are created, listed and destroyed. [`ec2`], [`openstack`], [`cloudstack`] and
//! [`program`] implement it. [`sqs`] reads a queue, and [`aws`] signs requests for it and for EC2.
//!
//! This crate knows no storage. No client contacts a metadata address, unless [`aws::Keys::standard_chain`] is on.

pub mod aws;
pub mod cloudstack;
pub mod ec2;
mod files;
mod http;
pub mod openstack;
pub mod program;
pub mod provider;
pub mod sqs;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error message for people to read. It holds no secret.
#[derive(Debug, thiserror::Error)]
#[error("{}", thenward_model::core::text::without_os_codes(.0))]
pub struct Error(pub String);

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        let host = error.url().and_then(reqwest::Url::host_str).unwrap_or_default().to_owned();
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let root_cause = causes.last().map(ToString::to_string).unwrap_or_default();
        Self(format!("Cannot reach {host}: {root_cause}"))
    }
}
