//! The node's certificate: the agent's own, Puppet's, or a new one.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use http::{Request, StatusCode};
use rcgen::{Attribute, CertificateParams, DistinguishedName, DnType, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateSigningRequestDer, PrivateKeyDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore};
use x509_cert::der::Encode;
use x509_cert::der::asn1::{SetOfVec, Utf8StringRef};

use crate::files::write_durably;
use crate::http::{provider, trusting};
use crate::options::Options;
use crate::puppet::Puppet;

const CHALLENGE_PASSWORD: &[u64] = &[1, 2, 840, 113_549, 1, 9, 7];
/// The server holds a question this long, and answers the moment the request is signed.
const WAIT: Duration = Duration::from_secs(25);

/// Waits until the node has a certificate, and gives the TLS settings that present it.
pub async fn establish(options: &Options, puppet: Option<&Puppet>) -> anyhow::Result<Arc<ClientConfig>> {
    let roots = read_roots(&options.ca_file)?;
    let (certificate, key) = (options.data.join("cert.pem"), options.data.join("key.pem"));
    if !certificate.exists() {
        if let Some(puppet) = puppet {
            match borrow_from_puppet(puppet, options, &roots).await {
                Ok(tls) => return Ok(tls),
                Err(why) => tracing::info!("Not using Puppet's certificate: {why:#}"),
            }
        }
        enrol(options, &roots, &certificate, &key).await?;
    }
    present(&roots, read_certificates(&certificate)?, &key)
}

fn read_certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let text = fs::read_to_string(path).with_context(|| format!("Cannot read {}", path.display()))?;
    let found = CertificateDer::pem_slice_iter(text.trim_start_matches('\u{feff}').as_bytes());
    let found: Vec<_> = found.collect::<Result<_, _>>().unwrap_or_default();
    ensure!(!found.is_empty(), "{} holds no certificate in PEM form", path.display());
    Ok(found)
}

fn read_roots(path: &Path) -> anyhow::Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    for certificate in read_certificates(path)? {
        roots.add(certificate).with_context(|| format!("{} holds a broken certificate", path.display()))?;
    }
    Ok(Arc::new(roots))
}

fn present(
    roots: &Arc<RootCertStore>,
    chain: Vec<CertificateDer<'static>>,
    key: &Path,
) -> anyhow::Result<Arc<ClientConfig>> {
    let secret = PrivateKeyDer::from_pem_file(key).with_context(|| format!("Cannot read {}", key.display()))?;
    let config = trusting(roots.clone()).with_client_auth_cert(chain, secret);
    Ok(Arc::new(config.with_context(|| format!("{} does not go with the node's certificate", key.display()))?))
}

async fn borrow_from_puppet(
    puppet: &Puppet,
    options: &Options,
    roots: &Arc<RootCertStore>,
) -> anyhow::Result<Arc<ClientConfig>> {
    let paths = puppet.paths(&options.name).await?;
    let chain = read_certificates(&paths.certificate)?;
    WebPkiClientVerifier::builder_with_provider(roots.clone(), provider())
        .build()?
        .verify_client_cert(&chain[0], &chain[1..], UnixTime::now())
        .context("It is not valid under --ca-file")?;
    tracing::info!("Using Puppet's certificate, {}", paths.certificate.display());
    present(roots, chain, &paths.key)
}

async fn enrol(options: &Options, roots: &Arc<RootCertStore>, certificate: &Path, key: &Path) -> anyhow::Result<()> {
    let request = own_request(options, key)?;
    let der = CertificateSigningRequestDer::from_pem_slice(request.as_bytes())?;
    let digest = ring::digest::digest(&ring::digest::SHA256, &der);
    let fingerprint: Vec<_> = digest.as_ref().iter().map(|byte| format!("{byte:02X}")).collect();
    tracing::info!("Asking for a certificate. The request's fingerprint is {}", fingerprint.join(":"));

    let tls = Arc::new(trusting(roots.clone()).with_no_client_auth());
    let mut backoff = crate::connection::Backoff::default();
    loop {
        let answer = tokio::time::timeout(WAIT * 2, ask(options, &tls, &request)).await;
        match answer.context("The server does not answer").flatten() {
            Ok(Some(pem)) => {
                let chain = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>()?;
                if present(roots, chain, key).is_ok() {
                    tracing::info!("The request was signed");
                    return Ok(write_durably(certificate, pem.as_bytes())?);
                }
                tracing::warn!("The certificate of {} is another machine's. Revoke it to enrol this one", options.name);
            }
            Ok(None) => backoff.reset(),
            Err(error) => tracing::warn!("Cannot enrol: {error:#}"),
        }
        backoff.wait().await;
    }
}

/// Submits the request, and gives the certificate if there is one within `WAIT`.
async fn ask(options: &Options, tls: &Arc<ClientConfig>, request: &str) -> anyhow::Result<Option<String>> {
    let url = |route: &str| format!("{}puppet-ca/v1/{route}/{}", options.server, options.name);
    let submission = Request::put(url("certificate_request")).header("content-type", "text/plain");
    let submitted = crate::http::send(submission.body(request.to_owned())?, tls).await?;
    // A refusal may only mean that the request has been signed since it was last sent.
    let wait = if submitted.status().is_success() { WAIT.as_secs() } else { 0 };
    let question = Request::get(url("certificate")).header("prefer", format!("wait={wait}"));
    let answer = crate::http::send(question.body(String::new())?, tls).await?;
    match (answer.status(), submitted.status().is_success()) {
        (StatusCode::OK, _) => Ok(Some(answer.into_body())),
        (StatusCode::NOT_FOUND, true) => Ok(None),
        (_, true) => bail!("{}: {}", answer.status(), answer.body().trim()),
        (_, false) => bail!("{}: {}", submitted.status(), submitted.body().trim()),
    }
}

/// Kept on disk, so that the fingerprint an operator compares is the same after a restart.
fn own_request(options: &Options, key_path: &Path) -> anyhow::Result<String> {
    let path = options.data.join(format!("{}.csr", options.name));
    if key_path.exists() && path.exists() {
        return Ok(fs::read_to_string(path)?);
    }
    let key = KeyPair::generate()?;
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, &options.name);
    let mut attributes = Vec::new();
    if let Some(token) = &options.token {
        let values = SetOfVec::try_from([Utf8StringRef::new(token)?])?.to_der()?;
        attributes.push(Attribute { oid: CHALLENGE_PASSWORD, values });
    }
    let request = params.serialize_request_with_attributes(&key, attributes)?.pem()?;
    write_durably(key_path, key.serialize_pem().as_bytes())?;
    write_durably(&path, request.as_bytes())?;
    Ok(request)
}
