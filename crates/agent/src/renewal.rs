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

use crate::files::{replace_for_puppet, write_durably};
use crate::identity::{Identity, anonymous, is_same_key};
use crate::puppet::Paths;

/// A CRL of a million serials fits.
const MAX_ANSWER_BYTES: usize = 64 << 20;
const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Credentials {
    /// With a slash at its end.
    pub server: String,
    pub identity: Identity,
    pub puppet: Option<Paths>,
}

/// The CA that was asked does not renew this certificate, though another may.
#[derive(Debug)]
struct NotRenewed(String);

impl Credentials {
    /// Gets a new certificate for the same key, from this server or else from Puppet's own CA.
    pub async fn renew(&self) -> anyhow::Result<()> {
        let (identity, tls) = (&self.identity, self.identity.tls()?);
        ensure!(!identity.is_shared, "This node shares an image certificate, which is rotated and not renewed");
        let renew_at = async |origin: &str| ask(Method::POST, origin, "certificate_renewal", &tls).await;
        let pem = match (renew_at(&self.server).await, &self.puppet) {
            (Err(error), Some(puppet))
                if error.is::<NotRenewed>()
                    && puppet.certificate == identity.certificate
                    && puppet.ca_url() != self.server =>
            {
                renew_at(&puppet.ca_url()).await?
            }
            (answer, _) => answer?,
        };
        identity.tls_with(&pem).context("The CA gave a certificate for another key")?;
        let puppet_s = self.puppet.as_ref().map(|puppet| &puppet.certificate).filter(|path| is_same_key(&pem, path));
        if let Some(path) = puppet_s {
            replace_for_puppet(path, &pem, 0o644)?;
        }
        if puppet_s != Some(&identity.certificate) {
            write_durably(&identity.certificate, pem.as_bytes())?;
        }
        Ok(())
    }

    /// Gives Puppet its CA's present chain and CRLs, from this server if that is its CA. Answers where from.
    pub async fn refresh_crl(&self) -> anyhow::Result<String> {
        let puppet = self.puppet.as_ref().context("This node has no Puppet, and nothing else on it keeps a CRL")?;
        ensure!(puppet.chain.exists(), "Puppet has no CA yet: there is no {}", puppet.chain.display());
        for (origin, roots) in [(self.server.clone(), &self.identity.ca_file), (puppet.ca_url(), &puppet.chain)] {
            let tls = anonymous(roots)?;
            let chain = ask(Method::GET, &origin, "certificate/ca", &tls).await?;
            if is_same_key(&chain, &puppet.chain) {
                let lists = ask(Method::GET, &origin, "certificate_revocation_list/ca", &tls).await?;
                let read =
                    CertificateRevocationListDer::pem_slice_iter(lists.as_bytes()).collect::<Result<Vec<_>, _>>();
                ensure!(read.is_ok_and(|read| !read.is_empty()), "{origin} gave no CRL in PEM form");
                replace_for_puppet(&puppet.chain, &chain, 0o644)?;
                replace_for_puppet(&puppet.lists, &lists, 0o644)?;
                return Ok(origin);
            }
        }
        bail!("Puppet trusts another CA than this server and {}", puppet.ca_url())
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
        let (arrived_at, expires_at) =
            (fs::metadata(&self.identity.certificate)?.modified()?, self.identity.expires_at()?);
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

async fn ask(method: Method, origin: &str, route: &str, tls: &Arc<ClientConfig>) -> anyhow::Result<String> {
    let is_renewal = method == Method::POST;
    let request =
        Request::builder().method(method).uri(format!("{origin}puppet-ca/v1/{route}")).header("accept", "text/plain");
    let sending =
        tokio::time::timeout(PATIENCE, crate::http::send_up_to(MAX_ANSWER_BYTES, request.body(String::new())?, tls));
    let answer = sending.await.context("No answer").flatten().with_context(|| format!("Cannot reach {origin}"))?;
    let refusal =
        format!("{origin} answered {}: {}", answer.status(), thenward_model::text::shorten(answer.body().trim(), 300));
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
