//! Certificate requests, from their arrival to their approval.
//!
//! [`intake`] takes a request, notes its [`circumstances`], and follows the policy's verdict. A request that the policy
//! holds waits for a person's [`approval`], for which it gets a [`review`].

mod approval;
mod circumstances;
mod intake;
mod review;

use chrono::{DateTime, Utc};
use thenward_core::{Core, Error, Result};
use thenward_model::ca::certificate::{Ca, Certificate};
use thenward_model::ca::policy::{Circumstances, EnrolmentCredential};
use thenward_model::core::text::shorten;
use thenward_model::fleet::role::Choice;
use thenward_pki::Request;
use thenward_store::{CertificateContent, Db};

pub(crate) use self::approval::{Approver, find_waiting};
pub(crate) use self::circumstances::add_name_warnings;
pub(crate) use self::intake::RequestIntake;
pub use self::intake::Sender;
pub(crate) use self::review::RequestReviewer;
use crate::names::check_certificate_name;

/// Parses a request in PEM form, and refuses it unless it is for `name`.
pub(crate) fn parse_request(name: &str, pem: &[u8]) -> Result<Request> {
    check_certificate_name(name)?;
    let request = Request::parse(pem).map_err(|error| Error::Invalid(error.to_string()))?;
    if request.name != name {
        let asked = shorten(&request.name, 253);
        return Err(Error::Invalid(format!("The request is for “{asked}”, and the URL for “{name}”")));
    }
    Ok(request)
}

/// Makes the record of a request that has not yet been examined or stored.
pub(crate) fn new_record(request: &Request, ca: Ca, now: DateTime<Utc>) -> Certificate {
    let extensions = &request.claims.extensions;
    let role = extensions.get("pp_role").cloned();
    let environment = extensions.get("pp_environment").cloned();
    Certificate {
        fingerprint: request.fingerprint.clone(),
        key_fingerprint: Some(request.key_fingerprint.clone()),
        claims: request.claims.clone(),
        circumstances: Circumstances { asked: Choice { role, environment }, ..Circumstances::default() },
        ..Certificate::new_request(ca, &request.name, now)
    }
}

/// Whether the request came with a good enrolment token or image certificate.
pub(crate) fn has_good_voucher(record: &Certificate) -> bool {
    record.circumstances.voucher.as_ref().is_some_and(EnrolmentCredential::is_good)
}

/// The id of the request's enrolment token, if that was good when the request came.
pub(crate) fn good_token(record: &Certificate) -> Option<i64> {
    record.circumstances.voucher.as_ref().filter(|voucher| voucher.is_good())?.token
}

/// Encrypts a request for the store, since it may hold a password.
pub(crate) fn seal_request(core: &Core, pem: &[u8]) -> Result<CertificateContent> {
    Ok(CertificateContent { bytes: core.seal(pem.to_vec())?, digests: thenward_pki::digests(pem) })
}

/// Reads and decrypts a waiting request's PEM.
pub(crate) async fn read_request_pem(core: &Core, db: &mut Db, request: &Certificate) -> Result<Vec<u8>> {
    let sealed = db.certificate_content(request.id).await?;
    // A decision that was made meanwhile has replaced the encrypted request.
    core.unseal(&sealed).map_err(|_| Error::Conflict("That request is no longer waiting".into()))
}

/// Lists the certificates and requests that Puppet's API would show at `ca`, for one name or for all.
pub(crate) async fn current_certificates(db: &mut Db, ca: Ca, name: Option<&str>) -> Result<Vec<Certificate>> {
    let current = db.certificates_current(ca, name).await?;
    Ok(current.into_iter().map(|(certificate, _digests)| certificate).collect())
}
