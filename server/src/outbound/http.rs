//! HTTP clients for servers that may have a private CA, and may know us by a certificate.

use std::path::Path;
use std::time::Duration;

use anyhow::{anyhow, bail};
use reqwest::{Certificate, Client, ClientBuilder, Identity, RequestBuilder, StatusCode};
use thenward_model::core::text::without_os_codes;

use super::proxy::Outbound;
use crate::config::read_text;
use crate::listeners::tls::parse_certificates;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The PEM files of a client.
#[derive(Default, Clone, Copy)]
pub struct TlsFiles<'a> {
    /// The only CAs to trust. Without this file, the client trusts the built-in roots.
    pub ca: Option<&'a Path>,
    pub certificate: Option<&'a Path>,
    pub key: Option<&'a Path>,
}

/// Builds a client that follows no redirect and uses no proxy. `timeout` covers each whole request.
pub fn client(files: TlsFiles<'_>, timeout: Duration) -> anyhow::Result<Client> {
    client_through(&Outbound::default(), files, timeout)
}

/// Builds a client as [`client`] does, which uses the config file's proxy if there is one.
pub fn client_through(outbound: &Outbound, files: TlsFiles<'_>, timeout: Duration) -> anyhow::Result<Client> {
    let mut builder = outbound.apply(Client::builder())?.redirect(reqwest::redirect::Policy::none());
    if let Some(path) = files.ca {
        builder = builder.tls_built_in_root_certs(false);
        for root in parse_certificates(path, &read_text(path)?)? {
            builder = builder.add_root_certificate(Certificate::from_der(&root)?);
        }
    }
    match (files.certificate, files.key) {
        (Some(certificate), Some(key)) => builder = builder.identity(read_identity(certificate, key)?),
        (None, None) => {}
        _ => bail!("A certificate and its key go together: give both or neither"),
    }
    builder.connect_timeout(CONNECT_TIMEOUT).timeout(timeout).build().map_err(|error| anyhow!("{}", root_cause(error)))
}

/// Builds a client as [`client`] does, from the text of the CAs to trust, and that of a key with its certificates.
pub fn client_with_pem(authorities: &str, identity: &str, timeout: Duration) -> anyhow::Result<Client> {
    let builder = Outbound::default().apply(Client::builder())?.redirect(reqwest::redirect::Policy::none());
    let builder = builder.tls_built_in_root_certs(false).identity(Identity::from_pem(identity.as_bytes())?);
    let roots = Certificate::from_pem_bundle(authorities.as_bytes())?;
    let builder = roots.into_iter().fold(builder, ClientBuilder::add_root_certificate);
    Ok(builder.connect_timeout(CONNECT_TIMEOUT).timeout(timeout).build()?)
}

fn read_identity(certificate: &Path, key: &Path) -> anyhow::Result<Identity> {
    let pem = format!("{}\n{}", read_text(key)?, read_text(certificate)?);
    Identity::from_pem(pem.as_bytes()).map_err(|_| {
        anyhow!("{} and {} are not a certificate and its key in PEM form", certificate.display(), key.display())
    })
}

/// Sends a request, and gives the status and the text of the answer. An error is a sentence that names `server`.
pub async fn fetch_text(
    server: &str,
    request: RequestBuilder,
    max_bytes: usize,
) -> Result<(StatusCode, String), String> {
    let unreachable = |error| format!("Cannot reach {server}: {}", root_cause(error));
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

/// Says why a request failed. The text leaves out the URL, which may hold a password.
pub fn root_cause(error: reqwest::Error) -> String {
    without_os_codes(&anyhow!(error.without_url()).root_cause().to_string())
}
