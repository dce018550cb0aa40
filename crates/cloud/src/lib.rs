//! Clients for clouds. None of them contacts a metadata address: credentials come from files or the environment.

pub mod aws;
pub mod cloudstack;
pub mod ec2;
mod http;
pub mod openstack;
pub mod program;
pub mod provider;
pub mod sqs;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// For people to read. It holds no secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        let host = error.url().and_then(reqwest::Url::host_str).unwrap_or_default().to_owned();
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self(format!("Cannot reach {host}: {}", causes.last().map(ToString::to_string).unwrap_or_default()))
    }
}
