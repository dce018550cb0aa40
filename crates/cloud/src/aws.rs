//! Reads AWS credentials, and signs requests with them.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use reqwest::{StatusCode, Url};

use crate::{Error, Result, http};

/// Where to find AWS credentials. They are read again for each request, so that they can be rotated without a restart.
#[derive(Debug, Clone, Default)]
pub struct Keys {
    /// A file in the form of `~/.aws/credentials`. Without one, the usual `AWS_*` environment variables are used.
    pub file: Option<PathBuf>,
    /// The section of the file to use. Without one, it is `AWS_PROFILE`, or else `default`.
    pub profile: Option<String>,
}

/// Sends signed requests to one AWS service in one region.
pub struct Client {
    http: reqwest::Client,
    keys: Keys,
    service: &'static str,
    region: String,
    endpoint: Url,
}

impl Keys {
    fn read(&self) -> Result<Credentials> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        if let (None, Some(id), Some(secret)) =
            (&self.file, variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"))
        {
            return Ok(Credentials::new(id, secret, variable("AWS_SESSION_TOKEN"), None, "environment"));
        }
        let file = self.file.clone().or_else(|| variable("AWS_SHARED_CREDENTIALS_FILE").map(Into::into));
        let Some(file) = file else {
            let message =
                "There are no AWS keys: give credentials_file, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
            return Err(Error(message.into()));
        };
        let profile = self.profile.clone().or_else(|| variable("AWS_PROFILE")).unwrap_or("default".into());
        read_file(&file, &profile)
    }
}
/// Reads one profile of a credentials file. An error never quotes the file, which holds secrets.
fn read_file(path: &Path, profile: &str) -> Result<Credentials> {
    let fault = |why: String| Error(format!("Cannot use {}: {why}", path.display()));
    let text = thenward_files::read_text(path).map_err(|error| fault(error.to_string()))?;
    let file = ini::Ini::load_from_str_noescape(&text);
    let file = file.map_err(|error| fault(format!("line {} is not as in ~/.aws/credentials", error.line)))?;
    let section = file.section(Some(profile)).ok_or_else(|| fault(format!("it has no [{profile}]")))?;
    let find =
        |key: &str| section.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value.to_owned());
    let require = |key: &str| find(key).ok_or_else(|| fault(format!("[{profile}] has no {key}")));
    Ok(Credentials::new(
        require("aws_access_key_id")?,
        require("aws_secret_access_key")?,
        find("aws_session_token"),
        None,
        "file",
    ))
}

impl Client {
    /// Makes a client. It fails at once if there are no credentials, and not at the first request.
    pub fn new(keys: Keys, service: &'static str, region: String, endpoint: Url) -> Result<Self> {
        keys.read()?;
        Ok(Self { http: http::client()?, keys, service, region, endpoint })
    }

    /// Sends a request that is signed with Signature Version 4, and returns the answer's status and body.
    pub async fn post(&self, headers: &[(&str, &str)], body: String) -> Result<(StatusCode, Vec<u8>)> {
        let signing_error =
            |error: &dyn std::fmt::Display| Error(format!("A request to AWS cannot be signed: {error}"));
        let identity = self.keys.read()?.into();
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
    fn a_file_is_read_as_people_save_it_and_a_fault_quotes_no_key() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = "\u{feff}# Ours\r\n[default]\r\naws_access_key_id = A\r\n\r\n\
                    [ci]\r\nAWS_ACCESS_KEY_ID=B\r\naws_secret_access_key = hunter2/+= \r\n";
        std::fs::write(&file, text).unwrap();
        assert_eq!(read_file(file.path(), "ci").unwrap().secret_access_key(), "hunter2/+=");
        assert!(read_file(file.path(), "default").unwrap_err().0.ends_with("[default] has no aws_secret_access_key"));
    }
}
