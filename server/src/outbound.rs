//! HTTP clients for servers that know us by a certificate.

use std::path::Path;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use reqwest::{Certificate, Client, Identity, RequestBuilder, StatusCode};

use crate::config::read_text;

/// It follows no redirect and uses no proxy. With a `ca_file` it trusts nothing else.
pub fn client([ca_file, cert_file, key_file]: [Option<&Path>; 3], patience: Duration) -> anyhow::Result<Client> {
    let mut builder = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    if let Some(path) = ca_file {
        let roots = Certificate::from_pem_bundle(read_text(path)?.as_bytes()).unwrap_or_default();
        ensure!(!roots.is_empty(), "{} holds no certificate in PEM form", path.display());
        builder = roots
            .into_iter()
            .fold(builder.tls_built_in_root_certs(false), |builder, root| builder.add_root_certificate(root));
    }
    match (cert_file, key_file) {
        (Some(certificate), Some(key)) => {
            let identity = Identity::from_pem(format!("{}\n{}", read_text(key)?, read_text(certificate)?).as_bytes());
            let wrong = |_| {
                anyhow!("{} and {} are not a certificate and its key in PEM form", certificate.display(), key.display())
            };
            builder = builder.identity(identity.map_err(wrong)?);
        }
        (None, None) => {}
        _ => bail!("A certificate and its key go together: give both or neither"),
    }
    builder
        .connect_timeout(Duration::from_secs(5))
        .timeout(patience)
        .build()
        .map_err(|error| anyhow!("{}", cause(error)))
}

/// The status and the text of the answer, or why there is none, in words that name `server`.
pub async fn ask(server: &str, request: RequestBuilder, max_bytes: usize) -> Result<(StatusCode, String), String> {
    let unreachable = |error| format!("Cannot reach {server}: {}", cause(error));
    let mut response = request.send().await.map_err(unreachable)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        body.extend(chunk);
        if body.len() > max_bytes {
            return Err(format!("{server} gave an answer larger than {} MiB", max_bytes >> 20));
        }
    }
    Ok((response.status(), thenward_wire::json::repair(&body).into_owned()))
}

/// Without the URL, which may hold a password.
pub fn cause(error: reqwest::Error) -> String {
    anyhow!(error.without_url()).root_cause().to_string()
}
