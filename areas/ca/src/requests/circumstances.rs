//! Finds what speaks for a request and what speaks against it, for the policy and for the person who decides.

use thenward_core::{Core, Error, Result, secret};
use thenward_fleet::CertificateChecks;
use thenward_model::ca::certificate::CertificateState::Signed;
use thenward_model::ca::certificate::{Ca, Certificate};
use thenward_model::ca::enrolment::TOKEN_PREFIX;
use thenward_model::ca::policy::EnrolmentCredential;
use thenward_model::fleet::role::Choice;
use thenward_model::machines::machine::BOOTSTRAP;
use thenward_pki::policy::name_matches;
use thenward_pki::{Peer, Request};
use thenward_store::Db;

use super::good_token;
use crate::Verifier;
use crate::enrolment::ownership::token_fault;
use crate::names::find_reserved_name;

/// Finds a request's credential: its enrolment token, or else the image certificate that it was sent with.
pub(super) async fn find_credential(
    verifier: &Verifier,
    db: &mut Db,
    peer: Option<&Peer>,
    request: &Request,
) -> Result<Option<EnrolmentCredential>> {
    // Any other password is for a policy's program to judge.
    if let Some(token) = request.password.as_ref().filter(|password| password.starts_with(TOKEN_PREFIX)) {
        return Ok(Some(token_credential(db, token, &request.name).await?));
    }
    let Some(peer) = peer else { return Ok(None) };
    let Some(image) = db.image(&peer.name).await? else { return Ok(None) };
    let fault = match verifier.check_certificate(db, peer).await {
        Ok(()) => name_fault(image.names.as_deref(), &request.name),
        Err(Error::Forbidden(_)) => Some("is no longer valid".into()),
        Err(other) => return Err(other),
    };
    Ok(Some(EnrolmentCredential { token: None, image: Some(peer.name.clone()), grant: image.grant(), fault }))
}

async fn token_credential(db: &mut Db, token: &str, name: &str) -> Result<EnrolmentCredential> {
    let Some(token) = db.enrolment_token(&secret::digest(token)).await? else {
        return Ok(EnrolmentCredential { fault: Some("is not known".into()), ..EnrolmentCredential::default() });
    };
    let fault = token_fault(db, &token).await?.map(str::to_owned).or_else(|| name_fault(token.names.as_deref(), name));
    Ok(EnrolmentCredential { token: Some(token.id), image: None, grant: token.grant(), fault })
}

/// Says why a credential that is limited to `pattern` is no good for `name`, if it is not.
fn name_fault(pattern: Option<&str>, name: &str) -> Option<String> {
    pattern.filter(|pattern| !name_matches(pattern, name)).map(|pattern| format!("is only for {pattern}"))
}

/// Adds a warning to the request for each reason why a person should look at its names.
pub(crate) async fn add_name_warnings(core: &Core, db: &mut Db, request: &mut Certificate) -> Result<()> {
    let name = &request.name;
    let mut warnings = Vec::new();
    if let Some(reserved) = find_reserved_name(core, db, name, &request.claims.alt_names).await? {
        warnings
            .push(format!("{reserved} is a server's name, so the certificate's holder could impersonate that server"));
    }
    if db.image(name).await?.is_some() {
        warnings.push(format!("{name} is the name of an image certificate"));
    }

    let mut conflicting = db.certificates_live(name).await?;
    conflicting.retain(|other| is_signed_for_another_key(other, request));
    if let Some(other) = conflicting.iter().find(|other| other.ca == Ca::Own || !other.superseded) {
        let origin = if other.ca == Ca::Site { " from the site's CA" } else { "" };
        warnings.push(format!("The name is in use: it has a valid certificate{origin} for another key"));
    } else if let Some(warning) = existing_node_warning(db, request).await? {
        warnings.push(warning.into());
    }

    let is_taken_at_own_ca = conflicting.iter().any(|other| other.ca == Ca::Own);
    request.circumstances.is_name_taken = request.ca == Ca::Own && is_taken_at_own_ca;
    request.circumstances.warnings.extend(warnings);
    Ok(())
}

/// Warns if the request's sender would take over a node that already has that name.
async fn existing_node_warning(db: &mut Db, request: &Certificate) -> Result<Option<&'static str>> {
    let Some(row) = db.node_named(&request.name).await? else { return Ok(None) };
    if has_bootstrap_token(db, request).await? {
        return Ok(None);
    }
    let node = row.record;
    if node.evidence.pin != Choice::default() && node.tombstone.is_none() {
        return Ok(Some("The name is in use: this machine would inherit that node's pin"));
    }
    let is_unproven = node.evidence.is_name_claimed || node.deactivated_at.is_some();
    if !is_unproven && db.certificate_last_issued(&request.name).await?.is_none() {
        return Ok(Some("The name is in use: a node already reports under it"));
    }
    Ok(None)
}

/// Whether the request has a good bootstrap token. Such a token is for one name, and was handed to that very node.
async fn has_bootstrap_token(db: &mut Db, request: &Certificate) -> Result<bool> {
    match good_token(request) {
        Some(token) => Ok(db.enrolment_token_creator(token).await? == BOOTSTRAP),
        None => Ok(false),
    }
}

/// Whether `other`, which has the request's name, is a valid certificate for another key or an unknown one.
pub(super) fn is_signed_for_another_key(other: &Certificate, request: &Certificate) -> bool {
    other.state == Signed && (other.key_fingerprint.is_none() || other.key_fingerprint != request.key_fingerprint)
}
