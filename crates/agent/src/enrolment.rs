//! Finds a certificate for the node: the agent's own, Puppet's, an image's, or a new one.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, bail};
use http::{Request, StatusCode};
use rustls::ClientConfig;
use thenward_model::ca::enrolment::ImageUse;
use thenward_model::executions::protocol::IMAGE_PATH;

use crate::backoff::Backoff;
use crate::files::{replace_for_puppet, write_private};
use crate::http::MAX_BODY_BYTES;
use crate::identity::{Identity, anonymous_tls, read_text};
use crate::options::Options;
use crate::puppet::{Puppet, PuppetConfig};
use crate::servers::{Directory, Server};
use crate::{signing_request, spent_token};

/// How long the server is asked to hold a request for the certificate. It answers as soon as that is signed.
const LONG_POLL: Duration = Duration::from_secs(25);

/// The node's attempts to get a certificate from a server.
struct Enrolment<'a> {
    options: &'a Options,
    token: Option<&'a str>,
    /// Where the agent's own key and certificate are kept.
    own: Identity,
    /// The signing request, which is made when it is first needed.
    request: OnceLock<String>,
}

/// How one attempt to enrol ended.
enum Attempt {
    /// The request is waiting for a decision.
    Waiting,
    /// The agent's own certificate has been signed and stored.
    Signed,
    /// The server lets this node connect with the image's certificate.
    UseImage(Identity),
}

/// Waits until the node has a certificate, and returns it. The node's disk then no longer holds the token.
pub async fn establish_identity(
    options: &Options,
    directory: &Directory,
    puppet: Option<&Puppet>,
    token: Option<&str>,
) -> anyhow::Result<Identity> {
    let identity = wait_for_certificate(options, directory, puppet, token).await?;
    // A node that shares its image's certificate will need the token when that sharing ends.
    if !identity.is_shared {
        // The request may hold a token too.
        fs::remove_file(request_path(options)).ok();
        if let Some(token) = token {
            spent_token::remove(token, &options.ca_file);
        }
    }
    Ok(identity)
}

async fn wait_for_certificate(
    options: &Options,
    directory: &Directory,
    puppet: Option<&Puppet>,
    token: Option<&str>,
) -> anyhow::Result<Identity> {
    let identity_at =
        |certificate, key| Identity { ca_file: options.ca_file.clone(), certificate, key, is_shared: false };
    let own = identity_at(options.data.join("cert.pem"), options.data.join("key.pem"));
    let image_files = options.image_cert.clone().zip(options.image_key.clone());
    let image = image_files.map(|(certificate, key)| Identity { is_shared: true, ..identity_at(certificate, key) });
    // A file that cannot be used ends the agent at once, whereas a server that cannot be reached is tried again.
    enrolment_tls(options, image.as_ref())?;
    let puppet_config = match puppet {
        Some(puppet) => puppet.config(&options.name).await.inspect_err(|error| tracing::warn!("{error:#}")).ok(),
        None => None,
    };
    let puppet_identity = puppet_config.map(|config| identity_at(config.certificate.clone(), config.key.clone()));

    let enrolment = Enrolment { options, token, own: own.clone(), request: OnceLock::new() };
    let mut backoff = Backoff::default();
    loop {
        if own.certificate.exists() && !own.has_expired() {
            own.tls()?;
            if let Some(config) = puppet_config
                && let Err(error) = share_with_puppet(directory, &own, config).await
            {
                tracing::warn!("Cannot give the certificate to Puppet: {error:#}");
            }
            return Ok(own);
        }
        // Puppet's certificate is looked for in every round, since Puppet may be enrolling too.
        if let Some(identity) = puppet_identity.as_ref().filter(|identity| identity.certificate.exists()) {
            match identity.verify() {
                Ok(()) => {
                    tracing::info!("Using Puppet's certificate, {}", identity.certificate.display());
                    return Ok(identity.clone());
                }
                Err(error) if enrolment.request.get().is_none() => {
                    tracing::info!("Not using Puppet's certificate: {error:#}");
                }
                Err(_) => {}
            }
        }
        let image = image.as_ref().filter(|image| !image.has_expired());
        let try_server = async |server: Server| {
            let attempt = tokio::time::timeout(LONG_POLL * 2, enrolment.try_once(&server, image));
            attempt.await.context("The server does not answer")?
        };
        match directory.try_each(try_server).await {
            Ok(Attempt::UseImage(image)) => return Ok(image),
            Ok(Attempt::Signed) if !own.has_expired() => continue,
            Ok(Attempt::Signed) => tracing::warn!("By this machine's clock, the new certificate has already expired"),
            Ok(Attempt::Waiting) => backoff.reset(),
            Err(error) => tracing::warn!("Cannot enrol: {error:#}"),
        }
        backoff.wait().await;
    }
}

/// Returns the TLS settings to enrol with, which present the image's certificate if there is one.
fn enrolment_tls(options: &Options, image: Option<&Identity>) -> anyhow::Result<Arc<ClientConfig>> {
    match image {
        Some(image) => image.tls(),
        None => anonymous_tls(&options.ca_file),
    }
}

impl Enrolment<'_> {
    async fn try_once(&self, server: &Server, image: Option<&Identity>) -> anyhow::Result<Attempt> {
        let tls = enrolment_tls(self.options, image)?;
        if let Some(image) = image {
            let request = Request::get(server.url("https", IMAGE_PATH)).body(String::new())?;
            let response = server.send(request, &tls, MAX_BODY_BYTES).await?;
            match (response.body().parse(), response.status()) {
                (Ok(ImageUse::Shared), _) => return Ok(Attempt::UseImage(image.clone())),
                (Ok(ImageUse::Enrol), _) => {}
                // The server refuses the image, so the signing request will wait for a person.
                (Err(_), StatusCode::FORBIDDEN) => tracing::warn!("{}", response.body().trim()),
                (Err(_), status) => bail!("{status}: {}", response.body().trim()),
            }
        }
        let Some(pem) = self.request_certificate(server, &tls).await? else { return Ok(Attempt::Waiting) };
        if self.own.tls_with(&pem).is_err() {
            let name = &self.options.name;
            bail!(
                "The certificate of {name} is for another machine's key. An operator must sign this machine's \
                 request to replace it"
            );
        }
        write_private(&self.own.certificate, pem)?;
        tracing::info!("The request was signed");
        fs::remove_file(request_path(self.options)).ok();
        Ok(Attempt::Signed)
    }

    /// Submits the signing request, and returns the certificate for the node's name if there is one in [`LONG_POLL`].
    async fn request_certificate(&self, server: &Server, tls: &Arc<ClientConfig>) -> anyhow::Result<Option<String>> {
        let url = |route: &str| server.url("https", &format!("/puppet-ca/v1/{route}/{}", self.options.name));
        let submission = Request::put(url("certificate_request")).header("content-type", "text/plain");
        let submitted = server.send(submission.body(self.signing_request()?)?, tls, MAX_BODY_BYTES).await?;
        let was_accepted = submitted.status().is_success();

        // A refusal may only mean that the request has been signed since it was last sent.
        let wait = if was_accepted { LONG_POLL.as_secs() } else { 0 };
        let download = Request::get(url("certificate")).header("prefer", format!("wait={wait}"));
        let response = server.send(download.body(String::new())?, tls, MAX_BODY_BYTES).await?;
        match response.status() {
            StatusCode::OK => Ok(Some(response.into_body())),
            _ if !was_accepted => bail!("{}: {}", submitted.status(), submitted.body().trim()),
            StatusCode::NOT_FOUND => Ok(None),
            status => bail!("{status}: {}", response.body().trim()),
        }
    }

    fn signing_request(&self) -> anyhow::Result<String> {
        if let Some(pem) = self.request.get() {
            return Ok(pem.clone());
        }
        let path = request_path(self.options);
        let pem = signing_request::load_or_create(&path, &self.own.key, &self.options.name, self.token)?;
        Ok(self.request.get_or_init(|| pem).clone())
    }
}

fn request_path(options: &Options) -> PathBuf {
    options.data.join(format!("{}.csr", options.name))
}

/// Gives Puppet the agent's key and certificate, if it has none and uses the same CA. A name can have only one.
async fn share_with_puppet(directory: &Directory, own: &Identity, puppet: &PuppetConfig) -> anyhow::Result<()> {
    let puppet_identity = Identity { certificate: puppet.certificate.clone(), ..own.clone() };
    let has_certificate = puppet.certificate.exists() && !puppet_identity.has_expired();
    if has_certificate || !directory.includes_ca_of(puppet).await {
        return Ok(());
    }
    if !puppet.chain.exists() {
        replace_for_puppet(&puppet.chain, &read_text(&own.ca_file)?, 0o644)?;
    }
    replace_for_puppet(&puppet.key, &read_text(&own.key)?, 0o600)?;
    replace_for_puppet(&puppet.certificate, &read_text(&own.certificate)?, 0o644)?;
    tracing::info!("Puppet now has this certificate too");
    Ok(())
}
