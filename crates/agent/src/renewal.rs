//! Keeps the node's certificate, and Puppet's copy of its CA, from running out.

use std::fs;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, bail, ensure};
use http::{Method, Request, StatusCode};
use rustls::ClientConfig;
use rustls::pki_types::CertificateRevocationListDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};

use crate::files::{replace_for_puppet, write_private};
use crate::identity::{Identity, anonymous, is_same_key};
use crate::puppet::Paths;
use crate::servers::{Directory, Server};

/// A CRL of a million serials fits.
const MAX_ANSWER_BYTES: usize = 64 << 20;
const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Credentials {
    pub directory: Directory,
    pub identity: Identity,
    pub puppet: Option<Paths>,
}

/// The CA that was asked does not renew this certificate, though another may.
#[derive(Debug)]
struct NotRenewed(String);

impl Credentials {
    /// Gets a new certificate for the same key, from this server or else from Puppet's own CA.
    pub async fn renew(&self) -> anyhow::Result<()> {
        let identity = &self.identity;
        let tls = self.identity.tls()?;
        ensure!(!identity.is_shared, "This node shares an image certificate, which is rotated and not renewed");
        let renew_at = |server| renew_at(server, &tls);
        let pem = match (self.directory.first(renew_at).await?, &self.puppet) {
            (Err(_), Some(puppet))
                if puppet.certificate == identity.certificate && !self.directory.has_ca_of(puppet).await =>
            {
                renew_at(puppet.ca()).await??
            }
            (answer, _) => answer?,
        };
        identity.tls_with(&pem).context("The CA gave a certificate for another key")?;
        let puppet_s = self.puppet.as_ref().map(|puppet| &puppet.certificate).filter(|path| is_same_key(&pem, path));
        if let Some(path) = puppet_s {
            replace_for_puppet(path, &pem, 0o644)?;
        }
        if puppet_s != Some(&identity.certificate) {
            write_private(&identity.certificate, pem.as_bytes())?;
        }
        Ok(())
    }

    /// Gives Puppet its CA's present chain and CRLs, from this server if that is its CA. Answers where from.
    pub async fn refresh_crl(&self) -> anyhow::Result<String> {
        let puppet = self.puppet.as_ref().context("This node has no Puppet, and nothing else on it keeps a CRL")?;
        ensure!(puppet.chain.exists(), "Puppet has no CA yet: there is no {}", puppet.chain.display());
        let from_ours = self.directory.first(|server| refresh_from(server, &self.identity.ca_file, puppet)).await?;
        match from_ours {
            Some(origin) => Ok(origin),
            None => {
                let from_its_own = refresh_from(puppet.ca(), &puppet.chain, puppet).await?;
                from_its_own.with_context(|| format!("Puppet trusts another CA than this server and {}", puppet.ca()))
            }
        }
    }

    /// Renews when two thirds of the time from the certificate's arrival to its expiry have passed.
    pub async fn keep_renewed(&self) -> ! {
        loop {
            let pause = match self.renew_if_due().await {
                Ok(pause) => pause,
                Err(_) if self.identity.is_shared => LONGEST_SLEEP,
                Err(error) => {
                    tracing::warn!("Cannot renew the certificate: {error:#}");
                    self.identity.expires_at().map_or(LONGEST_SLEEP, |at| until(at) / 4)
                }
            };
            tokio::time::sleep(pause.clamp(Duration::from_secs(1), LONGEST_SLEEP)).await;
        }
    }

    /// Gives how long it is until it is due.
    async fn renew_if_due(&self) -> anyhow::Result<Duration> {
        let arrived_at = fs::metadata(&self.identity.certificate)?.modified()?;
        let expires_at = self.identity.expires_at()?;
        let left = until(expires_at - expires_at.duration_since(arrived_at).unwrap_or_default() / 3);
        if left.is_zero() {
            self.renew().await?;
            tracing::info!("The certificate was renewed");
        }
        Ok(left)
    }
}

fn until(at: SystemTime) -> Duration {
    at.duration_since(SystemTime::now()).unwrap_or_default()
}

/// The inner error says that its CA does not renew this certificate, which no other server of ours would either.
async fn renew_at(server: Server, tls: &Arc<ClientConfig>) -> anyhow::Result<anyhow::Result<String>> {
    match ask(Method::POST, &server, "certificate_renewal", tls).await {
        Err(error) if !error.is::<NotRenewed>() => Err(error),
        answer => Ok(answer),
    }
}

/// Gives the server's address, unless its CA is not Puppet's.
async fn refresh_from(server: Server, roots: &std::path::Path, puppet: &Paths) -> anyhow::Result<Option<String>> {
    let tls = anonymous(roots)?;
    let chain = ask(Method::GET, &server, "certificate/ca", &tls).await?;
    if !is_same_key(&chain, &puppet.chain) {
        return Ok(None);
    }
    let lists = ask(Method::GET, &server, "certificate_revocation_list/ca", &tls).await?;
    let read = CertificateRevocationListDer::pem_slice_iter(lists.as_bytes()).collect::<Result<Vec<_>, _>>();
    ensure!(read.is_ok_and(|read| !read.is_empty()), "{server} gave no CRL in PEM form");
    replace_for_puppet(&puppet.chain, &chain, 0o644)?;
    replace_for_puppet(&puppet.lists, &lists, 0o644)?;
    Ok(Some(server.to_string()))
}

async fn ask(method: Method, origin: &Server, route: &str, tls: &Arc<ClientConfig>) -> anyhow::Result<String> {
    let is_renewal = method == Method::POST;
    let url = origin.url("https", &format!("/puppet-ca/v1/{route}"));
    let request = Request::builder().method(method).uri(url).header("accept", "text/plain").body(String::new())?;
    let sending = tokio::time::timeout(PATIENCE, origin.send(request, tls, MAX_ANSWER_BYTES));
    let answer = sending.await.with_context(|| format!("{origin} does not answer"))??;
    let refusal = format!(
        "{origin} answered {}: {}",
        answer.status(),
        thenward_model::core::text::shorten(answer.body().trim(), 300)
    );
    match answer.status() {
        StatusCode::OK => Ok(answer.into_body()),
        StatusCode::NOT_FOUND if is_renewal => Err(NotRenewed(refusal).into()),
        _ => bail!(refusal),
    }
}

impl std::fmt::Display for NotRenewed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for NotRenewed {}
