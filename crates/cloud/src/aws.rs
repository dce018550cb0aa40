//! AWS's credentials, and requests that are signed with them.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use reqwest::{StatusCode, Url};

use crate::{Error, Result, http};

/// Where the keys are. They are read for each request, so that a file may be rotated.
#[derive(Debug, Clone, Default)]
pub struct Keys {
    /// In the form of `~/.aws/credentials`. Without one, the usual `AWS_*` variables.
    pub file: Option<PathBuf>,
    pub profile: Option<String>,
}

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
        let none = || {
            Error(
                "There are no AWS keys: give credentials_file, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                    .into(),
            )
        };
        read_file(
            &file.ok_or_else(none)?,
            &self.profile.clone().or_else(|| variable("AWS_PROFILE")).unwrap_or("default".into()),
        )
    }
}

fn read_file(path: &Path, profile: &str) -> Result<Credentials> {
    let fault = |why: String| Error(format!("Cannot use {}: {why}", path.display()));
    let text = thenward_files::read_text(path).map_err(|error| fault(error.to_string()))?;
    let file = ini::Ini::load_from_str_noescape(&text);
    let file = file.map_err(|error| fault(format!("line {} is not as in ~/.aws/credentials", error.line)))?;
    let section = file.section(Some(profile)).ok_or_else(|| fault(format!("it has no [{profile}]")))?;
    let find =
        |key: &str| section.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value.to_owned());
    let need = |key: &str| find(key).ok_or_else(|| fault(format!("[{profile}] has no {key}")));
    Ok(Credentials::new(
        need("aws_access_key_id")?,
        need("aws_secret_access_key")?,
        find("aws_session_token"),
        None,
        "file",
    ))
}

impl Client {
    /// Fails at once if there are no keys.
    pub fn new(keys: Keys, service: &'static str, region: String, endpoint: Url) -> Result<Self> {
        keys.read()?;
        Ok(Self { http: http::client()?, keys, service, region, endpoint })
    }

    pub async fn post(&self, headers: &[(&str, &str)], body: String) -> Result<(StatusCode, Vec<u8>)> {
        let unsigned = |error: &dyn std::fmt::Display| Error(format!("A request to AWS cannot be signed: {error}"));
        let identity = self.keys.read()?.into();
        let params = SigningParams::builder().identity(&identity).region(&self.region).name(self.service);
        let params = params
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()
            .map_err(|error| unsigned(&error))?;
        let signed = SignableRequest::new(
            "POST",
            self.endpoint.as_str(),
            headers.iter().copied(),
            SignableBody::Bytes(body.as_bytes()),
        )
        .and_then(|request| sign(request, &params.into()));
        let (signature, _) = signed.map_err(|error| unsigned(&error))?.into_parts();

        let headers = headers.iter().copied().chain(signature.headers());
        let request =
            headers.fold(self.http.post(self.endpoint.clone()), |request, (name, value)| request.header(name, value));
        let response = request.body(body).send().await?;
        Ok((response.status(), http::body(response).await?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_as_people_save_it_and_a_fault_quotes_no_key() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = "\u{feff}# Ours\r\n[default]\r\naws_access_key_id = A\r\n\r\n[ci]\r\nAWS_ACCESS_KEY_ID=B\r\naws_secret_access_key = hunter2/+= \r\n";
        std::fs::write(&file, text).unwrap();
        assert_eq!(read_file(file.path(), "ci").unwrap().secret_access_key(), "hunter2/+=");
        assert!(read_file(file.path(), "default").unwrap_err().0.ends_with("[default] has no aws_secret_access_key"));
    }
}
