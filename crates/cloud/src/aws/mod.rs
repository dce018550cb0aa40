//! Reads AWS credentials, and signs requests with them.

mod cache;
mod fetch;
mod source;

use std::path::PathBuf;
use std::time::SystemTime;

use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use reqwest::{StatusCode, Url};

use self::cache::Cache;
use self::source::Source;
use crate::{Error, Result, http};

/// Where to find AWS credentials. Files are read for each request, so that keys can be rotated without a restart.
#[derive(Debug, Clone, Default)]
pub struct Keys {
    /// A file in the form of `~/.aws/credentials` or `~/.aws/config`. Without one, `AWS_*` variables are used.
    pub file: Option<PathBuf>,
    /// The section of the file to use. Without one, it is `AWS_PROFILE`, or else `default`.
    pub profile: Option<String>,
    /// Whether to search where AWS's own tools do. That search ends at the instance's metadata address.
    pub standard_chain: bool,
}

/// Sends signed requests to one AWS service in one region.
pub struct Client {
    http: reqwest::Client,
    keys: Keys,
    cache: Cache,
    service: &'static str,
    region: String,
    endpoint: Url,
}

impl Keys {
    fn source(&self, region: &str) -> Result<Source> {
        source::choose(self, region, &|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
    }
}

/// Returns the public endpoint of a service in a region.
pub(crate) fn endpoint(service: &str, region: &str) -> String {
    let suffix = if region.starts_with("cn-") { ".cn" } else { "" };
    format!("https://{service}.{region}.amazonaws.com{suffix}")
}

impl Client {
    /// Makes a client. It fails at once if credentials have no source. The first request fetches them.
    pub fn new(keys: Keys, service: &'static str, region: String, endpoint: Url) -> Result<Self> {
        keys.source(&region)?;
        Ok(Self { http: http::client()?, keys, cache: Cache::default(), service, region, endpoint })
    }

    /// Sends a request that is signed with Signature Version 4, and returns the answer's status and body.
    pub async fn post(&self, headers: &[(&str, &str)], body: String) -> Result<(StatusCode, Vec<u8>)> {
        let signing_error =
            |error: &dyn std::fmt::Display| Error(format!("A request to AWS cannot be signed: {error}"));
        let source = self.keys.source(&self.region)?;
        let identity = self.cache.get(source, SystemTime::now()).await?.into();
        let params = SigningParams::builder().identity(&identity).region(&self.region).name(self.service);
        let params = params
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()
            .map_err(|error| signing_error(&error))?;
        let signable_body = SignableBody::Bytes(body.as_bytes());
        let signable = SignableRequest::new("POST", self.endpoint.as_str(), headers.iter().copied(), signable_body);
        let signed = signable.and_then(|request| sign(request, &params.into()));
        let (signature, _) = signed.map_err(|error| signing_error(&error))?.into_parts();

        let mut request = self.http.post(self.endpoint.clone());
        for (name, value) in headers.iter().copied().chain(signature.headers()) {
            request = request.header(name, value);
        }
        let response = request.body(body).send().await?;
        Ok((response.status(), http::read_body(response).await?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn china_has_its_own_domain() {
        assert_eq!(endpoint("ec2", "eu-west-1"), "https://ec2.eu-west-1.amazonaws.com");
        assert_eq!(endpoint("sts", "cn-north-1"), "https://sts.cn-north-1.amazonaws.com.cn");
    }
}
