//! Clients for clouds. None of them contacts a metadata address: credentials come from files or the environment.

pub mod aws;
pub mod sqs;

pub type Result<T> = std::result::Result<T, Error>;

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
