//! Renews the node's certificate, and refreshes Puppet's copy of its CA's chain and CRL.
//!
//! A server that has been restored from a backup is offered that CRL first, so that no revocation is lost.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, anyhow, bail, ensure};
use http::{Method, Request, Response, StatusCode};
use rustls::ClientConfig;
use rustls::pki_types::CertificateRevocationListDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};
use thenward_model::ca::recovery::OFFER_PATH;
use thenward_model::core::text::shorten;

use crate::crl::Crls;
use crate::files::{replace_for_puppet, write_private};
use crate::identity::{Identity, anonymous_tls, is_same_key, read_text};
use crate::puppet::PuppetConfig;
use crate::servers::{Directory, Server};

/// The limit on a CA's response, which a CRL of a million serials fits in.
const MAX_RESPONSE_BYTES: usize = 64 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const MIN_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const MAX_CHECK_INTERVAL: Duration = Duration::from_secs(3600);

/// The node's certificate, with the servers that may renew it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Credentials {
    pub directory: Directory,
    pub identity: Identity,
    pub puppet: Option<PuppetConfig>,
}

/// A CA's answer to a request for renewal.
enum Renewal {
    /// The new certificate, in PEM form.
    Granted(String),
    /// This CA does not renew the certificate, so no other server of the same CA will. Another CA may.
    NotOffered(anyhow::Error),
}

impl Credentials {
    /// Gets a new certificate for the same key, from a Thenward server or else from Puppet's own CA.
    pub async fn renew(&self) -> anyhow::Result<()> {
        let identity = &self.identity;
        let tls = identity.tls()?;
        ensure!(!identity.is_shared, "This node shares an image certificate, which is rotated and not renewed");
        let mut renewal = self.directory.try_each(|server| request_renewal(server, &tls)).await?;
        if let Renewal::NotOffered(_) = renewal
            && let Some(puppet) = &self.puppet
            && puppet.certificate == identity.certificate
            && !self.directory.includes_ca_of(puppet).await
        {
            renewal = request_renewal(puppet.ca(), &tls).await?;
        }
        let pem = match renewal {
            Renewal::Granted(pem) => pem,
            Renewal::NotOffered(error) => return Err(error),
        };
        identity.tls_with(&pem).context("The CA returned a certificate for a different key")?;

        let puppet_copy = self.puppet.as_ref().map(|puppet| &puppet.certificate).filter(|path| is_same_key(&pem, path));
        if let Some(path) = puppet_copy {
            replace_for_puppet(path, &pem, 0o644)?;
        }
        if puppet_copy != Some(&identity.certificate) {
            write_private(&identity.certificate, pem)?;
        }
        Ok(())
    }

    /// Gives Puppet its CA's present chain and CRLs, from a Thenward server if that is its CA. Returns the URL used.
    pub async fn refresh_crl(&self) -> anyhow::Result<String> {
        let puppet = self.puppet.as_ref().context("This node has no Puppet, so it has no CRL to refresh")?;
        ensure!(puppet.chain.exists(), "Puppet has no CA yet: there is no {}", puppet.chain.display());
        let refresh = |server| refresh_from(server, &self.identity.ca_file, puppet, Some(&self.identity));
        if let Some(url) = self.directory.try_each(refresh).await? {
            return Ok(url);
        }
        let url = refresh_from(puppet.ca(), &puppet.chain, puppet, None).await?;
        url.with_context(|| format!("Puppet trusts a CA that is neither this server's nor that of {}", puppet.ca()))
    }

    /// Offers Puppet's CRL to a restored server, if it has a revocation since `backup_time`, counted from 1970.
    pub async fn offer_crl(&self, backup_time: Duration) -> anyhow::Result<()> {
        let Some(held) = self.puppet.as_ref().and_then(|puppet| read_text(&puppet.crl).ok()) else { return Ok(()) };
        if Crls::read(&held).has_revocation_since(backup_time) {
            self.directory.try_each(|server| offer(server, &self.identity, &held)).await?;
        }
        Ok(())
    }

    /// Renews the certificate whenever two thirds of the time from its arrival to its expiry have passed.
    pub async fn renew_forever(&self) -> ! {
        loop {
            let pause = match self.renew_if_due().await {
                Ok(time_until_due) => time_until_due,
                Err(_) if self.identity.is_shared => MAX_CHECK_INTERVAL,
                Err(error) => {
                    tracing::warn!("Cannot renew the certificate: {error:#}");
                    self.identity.expires_at().map_or(MAX_CHECK_INTERVAL, |expires_at| time_until(expires_at) / 4)
                }
            };
            tokio::time::sleep(pause.clamp(MIN_CHECK_INTERVAL, MAX_CHECK_INTERVAL)).await;
        }
    }

    /// Returns the time until renewal is due, which is zero if the certificate has just been renewed.
    async fn renew_if_due(&self) -> anyhow::Result<Duration> {
        let arrived_at = fs::metadata(&self.identity.certificate)?.modified()?;
        let expires_at = self.identity.expires_at()?;
        let lifetime = expires_at.duration_since(arrived_at).unwrap_or_default();
        let time_until_due = time_until(expires_at - lifetime / 3);
        if time_until_due.is_zero() {
            self.renew().await?;
            tracing::info!("The certificate was renewed");
        }
        Ok(time_until_due)
    }
}

fn time_until(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::now()).unwrap_or_default()
}

async fn request_renewal(server: Server, tls: &Arc<ClientConfig>) -> anyhow::Result<Renewal> {
    let response = call_ca(Method::POST, &server, "certificate_renewal", tls).await?;
    match response.status() {
        StatusCode::OK => Ok(Renewal::Granted(response.into_body())),
        StatusCode::NOT_FOUND => Ok(Renewal::NotOffered(refusal(&server, &response))),
        _ => Err(refusal(&server, &response)),
    }
}

/// Replaces Puppet's chain and CRLs with those of `server`, and returns its URL. Returns `None` if it is another CA.
///
/// With `offerer`, the server is first offered a CRL that is ahead of its own. An older CRL never replaces a newer one.
async fn refresh_from(
    server: Server,
    roots: &Path,
    puppet: &PuppetConfig,
    offerer: Option<&Identity>,
) -> anyhow::Result<Option<String>> {
    let tls = anonymous_tls(roots)?;
    let chain = download(&server, "certificate/ca", &tls).await?;
    if !is_same_key(&chain, &puppet.chain) {
        return Ok(None);
    }
    let held_pem = read_text(&puppet.crl).unwrap_or_default();
    let held = Crls::read(&held_pem);
    let mut crls = download_crls(&server, &tls).await?;
    let served = Crls::read(&crls);
    if let Some(identity) = offerer
        && (held.is_newer_than(&served) || held.lists_more_than(&served))
    {
        offer(server.clone(), identity, &held_pem)
            .await
            .context("Puppet's CRL is kept, because it has changes that the server's CRL lacks")?;
        crls = download_crls(&server, &tls).await?;
    }
    ensure!(
        !held.is_newer_than(&Crls::read(&crls)),
        "{server} has an older CRL than Puppet, so Puppet's is kept. To use the older CRL, delete {}",
        puppet.crl.display()
    );
    replace_for_puppet(&puppet.chain, &chain, 0o644)?;
    replace_for_puppet(&puppet.crl, &crls, 0o644)?;
    Ok(Some(server.to_string()))
}

/// Gives a server a CRL, from which it takes the revocations that it lacks.
async fn offer(server: Server, identity: &Identity, pem: &str) -> anyhow::Result<()> {
    let request = Request::post(server.url("https", OFFER_PATH)).body(pem.to_owned())?;
    let response = send(&server, request, &identity.tls()?).await?;
    // A server that has no such route, or whose CA did not sign the CRL, has no use for it.
    let is_of_no_use = matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST);
    ensure!(response.status().is_success() || is_of_no_use, refusal(&server, &response));
    Ok(())
}

async fn download_crls(server: &Server, tls: &Arc<ClientConfig>) -> anyhow::Result<String> {
    let crls = download(server, "certificate_revocation_list/ca", tls).await?;
    let parsed = CertificateRevocationListDer::pem_slice_iter(crls.as_bytes()).collect::<Result<Vec<_>, _>>();
    ensure!(parsed.is_ok_and(|parsed| !parsed.is_empty()), "{server} gave no CRL in PEM form");
    Ok(crls)
}

async fn download(server: &Server, route: &str, tls: &Arc<ClientConfig>) -> anyhow::Result<String> {
    let response = call_ca(Method::GET, server, route, tls).await?;
    if response.status() != StatusCode::OK {
        bail!(refusal(server, &response));
    }
    Ok(response.into_body())
}

/// Sends a request with no body to a route of Puppet's CA API.
async fn call_ca(
    method: Method,
    server: &Server,
    route: &str,
    tls: &Arc<ClientConfig>,
) -> anyhow::Result<Response<String>> {
    let url = server.url("https", &format!("/puppet-ca/v1/{route}"));
    let request = Request::builder().method(method).uri(url).header("accept", "text/plain").body(String::new())?;
    send(server, request, tls).await
}

async fn send(server: &Server, request: Request<String>, tls: &Arc<ClientConfig>) -> anyhow::Result<Response<String>> {
    let sending = tokio::time::timeout(REQUEST_TIMEOUT, server.send(request, tls, MAX_RESPONSE_BYTES));
    sending.await.with_context(|| format!("{server} does not answer"))?
}

fn refusal(server: &Server, response: &Response<String>) -> anyhow::Error {
    anyhow!("{server} answered {}: {}", response.status(), shorten(response.body().trim(), 300))
}
