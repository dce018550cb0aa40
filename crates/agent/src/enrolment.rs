//! Finding the node a certificate: the agent's own, Puppet's, an image's, or a new one.

use std::fs;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, bail};
use http::{Request, StatusCode};
use rcgen::{Attribute, CertificateParams, DistinguishedName, DnType, KeyPair};
use rustls::ClientConfig;
use rustls::pki_types::CertificateSigningRequestDer;
use rustls::pki_types::pem::PemObject;
use thenward_model::ca::enrolment::ImageUse;
use thenward_model::executions::protocol::IMAGE_PATH;
use x509_cert::der::Encode;
use x509_cert::der::asn1::{SetOfVec, Utf8StringRef};

use crate::connection::Backoff;
use crate::files::{replace_for_puppet, write_private};
use crate::http::MAX_BODY_BYTES;
use crate::identity::{Identity, anonymous, read_text};
use crate::options::Options;
use crate::puppet::{Paths, Puppet};
use crate::servers::{Directory, Server};

const CHALLENGE_PASSWORD: &[u64] = &[1, 2, 840, 113_549, 1, 9, 7];
const AUTO_RENEW: &[u64] = &[1, 3, 6, 1, 4, 1, 34380, 1, 3, 2];
/// The server holds a question this long, and answers the moment the request is signed.
const WAIT: Duration = Duration::from_secs(25);

struct Enrolment<'a> {
    options: &'a Options,
    token: Option<&'a str>,
    own: Identity,
    /// Made when it is first needed.
    request: OnceLock<String>,
}

/// Waits until the node has a certificate.
pub async fn establish(
    options: &Options,
    directory: &Directory,
    puppet: Option<&Puppet>,
    token: Option<&str>,
) -> anyhow::Result<Identity> {
    let at = |certificate, key| Identity { ca_file: options.ca_file.clone(), certificate, key, is_shared: false };
    let own = at(options.data.join("cert.pem"), options.data.join("key.pem"));
    let image = options.image_cert.clone().zip(options.image_key.clone());
    let image = image.map(|(certificate, key)| Identity { is_shared: true, ..at(certificate, key) });
    // A file that cannot be used ends the agent, where a server that cannot be reached does not.
    image.as_ref().map_or_else(|| anonymous(&options.ca_file), Identity::tls)?;
    let paths = match puppet {
        Some(puppet) => puppet.paths(&options.name).await.inspect_err(|error| tracing::warn!("{error:#}")).ok(),
        None => None,
    };
    let borrowed = paths.map(|paths| at(paths.certificate.clone(), paths.key.clone()));

    let enrolment = Enrolment { options, token, own: own.clone(), request: OnceLock::new() };
    let mut backoff = Backoff::default();
    loop {
        if own.certificate.exists() && !own.has_expired() {
            own.tls()?;
            if let Some(paths) = paths
                && let Err(error) = hand_to_puppet(directory, &own, paths).await
            {
                tracing::warn!("Cannot give the certificate to Puppet: {error:#}");
            }
            return Ok(own);
        }
        // Each time round, since Puppet may be enrolling too.
        if let Some(borrowed) = borrowed.as_ref().filter(|borrowed| borrowed.certificate.exists()) {
            match borrowed.verify() {
                Ok(()) => {
                    tracing::info!("Using Puppet's certificate, {}", borrowed.certificate.display());
                    return Ok(borrowed.clone());
                }
                Err(why) if enrolment.request.get().is_none() => {
                    tracing::info!("Not using Puppet's certificate: {why:#}")
                }
                Err(_) => {}
            }
        }
        let image = image.as_ref().filter(|image| !image.has_expired());
        let trying = async |server: Server| {
            tokio::time::timeout(WAIT * 2, enrolment.try_once(&server, image))
                .await
                .context("The server does not answer")?
        };
        match directory.first(trying).await {
            Ok(Progress::Sharing(image)) => return Ok(image),
            Ok(Progress::Signed) if !own.has_expired() => continue,
            Ok(Progress::Signed) => tracing::warn!("By this machine's clock, the new certificate has already expired"),
            Ok(Progress::Waiting) => backoff.reset(),
            Err(error) => tracing::warn!("Cannot enrol: {error:#}"),
        }
        backoff.wait().await;
    }
}

enum Progress {
    Waiting,
    Signed,
    Sharing(Identity),
}

impl Enrolment<'_> {
    async fn try_once(&self, server: &Server, image: Option<&Identity>) -> anyhow::Result<Progress> {
        let tls = image.map_or_else(|| anonymous(&self.own.ca_file), Identity::tls)?;
        if let Some(image) = image {
            let question = Request::get(server.url("https", IMAGE_PATH)).body(String::new())?;
            let answer = server.send(question, &tls, MAX_BODY_BYTES).await?;
            match (answer.body().parse(), answer.status()) {
                (Ok(ImageUse::Shared), _) => return Ok(Progress::Sharing(image.clone())),
                (Ok(ImageUse::Enrol), _) => {}
                // Its request will wait for a person.
                (Err(_), StatusCode::FORBIDDEN) => tracing::warn!("{}", answer.body().trim()),
                (Err(_), status) => bail!("{status}: {}", answer.body().trim()),
            }
        }
        let Some(pem) = self.ask(server, &tls).await? else { return Ok(Progress::Waiting) };
        if self.own.tls_with(&pem).is_err() {
            bail!(
                "The certificate of {} is another machine's. A person must let this one replace it",
                self.options.name
            );
        }
        write_private(&self.own.certificate, pem.as_bytes())?;
        tracing::info!("The request was signed");
        // It may hold a token that has uses left.
        fs::remove_file(self.request_path()).ok();
        Ok(Progress::Signed)
    }

    /// Submits the request, and gives the name's certificate if there is one within `WAIT`.
    async fn ask(&self, server: &Server, tls: &Arc<ClientConfig>) -> anyhow::Result<Option<String>> {
        let request = self.request.get().cloned().map_or_else(|| self.make_request(), Ok)?;
        self.request.get_or_init(|| request.clone());
        let url = |route: &str| server.url("https", &format!("/puppet-ca/v1/{route}/{}", self.options.name));
        let submission = Request::put(url("certificate_request")).header("content-type", "text/plain");
        let submitted = server.send(submission.body(request)?, tls, MAX_BODY_BYTES).await?;
        // A refusal may only mean that the request has been signed since it was last sent.
        let wait = if submitted.status().is_success() { WAIT.as_secs() } else { 0 };
        let question = Request::get(url("certificate")).header("prefer", format!("wait={wait}"));
        let answer = server.send(question.body(String::new())?, tls, MAX_BODY_BYTES).await?;
        match (answer.status(), submitted.status().is_success()) {
            (StatusCode::OK, _) => Ok(Some(answer.into_body())),
            (StatusCode::NOT_FOUND, true) => Ok(None),
            (_, true) => bail!("{}: {}", answer.status(), answer.body().trim()),
            (_, false) => bail!("{}: {}", submitted.status(), submitted.body().trim()),
        }
    }

    /// Kept on disk, so that the fingerprint an operator compares is the same after a restart.
    fn make_request(&self) -> anyhow::Result<String> {
        let der = |pem: &str| CertificateSigningRequestDer::from_pem_slice(pem.as_bytes());
        let has_token = |pem: &String| {
            let holds = |token: &str| {
                der(pem).is_ok_and(|der| der.windows(token.len().max(1)).any(|part| part == token.as_bytes()))
            };
            self.token.is_none_or(holds)
        };
        let kept = read_text(&self.request_path()).ok().filter(|pem| self.own.key.exists() && has_token(pem));
        let request = kept.map_or_else(|| self.new_request(), Ok)?;
        let digest = ring::digest::digest(&ring::digest::SHA256, &der(&request)?);
        let fingerprint: Vec<_> = digest.as_ref().iter().map(|byte| format!("{byte:02X}")).collect();
        tracing::info!("Asking for a certificate. The request's fingerprint is {}", fingerprint.join(":"));
        Ok(request)
    }

    fn new_request(&self) -> anyhow::Result<String> {
        if !self.own.key.exists() {
            write_private(&self.own.key, KeyPair::generate()?.serialize_pem().as_bytes())?;
        }
        let key = KeyPair::from_pem(&read_text(&self.own.key)?)
            .with_context(|| format!("Cannot use {}", self.own.key.display()))?;
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::CommonName, &self.options.name);
        let attribute = |(oid, text): (&'static [u64], &str)| {
            anyhow::Ok(Attribute { oid, values: SetOfVec::try_from([Utf8StringRef::new(text)?])?.to_der()? })
        };
        let attributes = self.token.map(|token| (CHALLENGE_PASSWORD, token)).into_iter().chain([(AUTO_RENEW, "true")]);
        let request = params
            .serialize_request_with_attributes(&key, attributes.map(attribute).collect::<Result<_, _>>()?)?
            .pem()?;
        write_private(&self.request_path(), request.as_bytes())?;
        Ok(request)
    }

    fn request_path(&self) -> std::path::PathBuf {
        self.options.data.join(format!("{}.csr", self.options.name))
    }
}

/// A name has one certificate, so a Puppet that would ask this same server for it must be given ours.
async fn hand_to_puppet(directory: &Directory, own: &Identity, paths: &Paths) -> anyhow::Result<()> {
    let has_its_own =
        paths.certificate.exists() && !Identity { certificate: paths.certificate.clone(), ..own.clone() }.has_expired();
    if has_its_own || !directory.has_ca_of(paths).await {
        return Ok(());
    }
    if !paths.chain.exists() {
        replace_for_puppet(&paths.chain, &read_text(&own.ca_file)?, 0o644)?;
    }
    replace_for_puppet(&paths.key, &read_text(&own.key)?, 0o600)?;
    replace_for_puppet(&paths.certificate, &read_text(&own.certificate)?, 0o644)?;
    tracing::info!("Puppet now has this certificate too");
    Ok(())
}
