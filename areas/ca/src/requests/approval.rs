//! Signs a waiting request that a person has approved. An approval holds only for the fingerprint that they saw.

use std::sync::Arc;

use chrono::TimeDelta;
use thenward_core::{Actor, Core, Error, Result};
use thenward_model::ca::certificate::CertificateState::{Requested, Signed};
use thenward_model::ca::certificate::{Approval, Ca, Certificate, CertificateFilter, same_fingerprint};
use thenward_model::ca::policy::EnrolmentCredential;
use thenward_model::core::rights::Permission;
use thenward_model::fleet::role::Choice;
use thenward_pki::Request;
use thenward_store::{Db, Write};

use super::circumstances::{find_credential, is_signed_for_another_key};
use super::{good_token, read_request_pem};
use crate::events::state_event;
use crate::signer::Signer;
use crate::site::{Decider, SiteCa};
use crate::{Revoker, Verifier};

/// Carries out approvals, at whichever CA the request is waiting.
pub(crate) struct Approver {
    core: Arc<Core>,
    verifier: Arc<Verifier>,
    signer: Arc<Signer>,
    revoker: Arc<Revoker>,
    site_ca: Arc<SiteCa>,
}

impl Approver {
    pub fn new(
        core: Arc<Core>,
        verifier: Arc<Verifier>,
        signer: Arc<Signer>,
        revoker: Arc<Revoker>,
        site_ca: Arc<SiteCa>,
    ) -> Arc<Self> {
        Arc::new(Self { core, verifier, signer, revoker, site_ca })
    }

    /// Signs the name's waiting request, and audits that as the actor's. `lifetime` overrides the configured one.
    pub async fn approve(
        &self,
        actor: &Actor,
        name: &str,
        approval: &Approval,
        lifetime: Option<TimeDelta>,
    ) -> Result<Certificate> {
        let who = actor.require(Permission::Sign)?;
        let mut db = self.core.read();
        let record = find_waiting(&mut db, name, Some(&approval.fingerprint)).await?;
        check_allowances(&record, approval)?;
        if record.ca == Ca::Site {
            return self.site_ca.decide(Decider::actor(actor, who), record, Signed).await;
        }
        // The certificate is signed outside the lock, since a large key takes milliseconds.
        let pem = read_request_pem(&self.core, &mut db, &record).await?;
        let request = Request::parse(&pem).map_err(Error::internal)?;
        let issued = self.signer.sign(&request, &grant_for(&record), lifetime)?;

        let mut write = self.core.write_for(actor).await?;
        let mut live = write.certificates_live(name).await?;
        if !live.contains(&record) {
            return Err(Error::Conflict(format!("The request for {name} has just been decided")));
        }
        if good_token(&record).is_some()
            && let Some(token) = find_credential(&self.verifier, &mut write, None, &request).await?
            && !token.is_good()
        {
            let why = withdraw_grant(&mut write, record, token).await?;
            write.commit().await?;
            return Err(Error::Conflict(format!(
                "{why}. Approve the request again to sign it without what the token granted"
            )));
        }
        live.retain(|other| other.ca == Ca::Own && is_signed_for_another_key(other, &record));
        if !live.is_empty() && !approval.replace {
            return Err(Error::Conflict(format!(
                "{name} has a valid certificate for another key. Revoke that certificate, or allow this request to \
                 replace it"
            )));
        }
        self.revoker.revoke_all(&mut write, live, who).await?;
        self.signer.commit_signature(write, record, &issued, who, None).await
    }
}

/// Finds the name's waiting request, which must have that fingerprint if one is given.
pub(crate) async fn find_waiting(db: &mut Db, name: &str, fingerprint: Option<&str>) -> Result<Certificate> {
    let mut requests = db.certificates_live(name).await?;
    requests.retain(|certificate| certificate.state == Requested);
    if requests.is_empty() {
        let history = db.certificates(&CertificateFilter::named(name), (None, 1)).await?;
        let Some(newest) = history.items.first() else { return Err(Error::no_such("request for", name)) };
        return Err(Error::Conflict(format!("No request is waiting for {name}: it is already {}", newest.state)));
    }
    let was_seen = |request: &Certificate| fingerprint.is_none_or(|seen| same_fingerprint(seen, &request.fingerprint));
    let request = requests.into_iter().find(was_seen);
    request.ok_or_else(|| Error::Conflict(format!("The request that is waiting for {name} has another fingerprint")))
}

/// Refuses a request that can never be signed, or that asks for something which the approval does not allow.
fn check_allowances(request: &Certificate, approval: &Approval) -> Result<()> {
    let claims = &request.claims;
    if let Some(objection) = &claims.objection {
        return Err(Error::Conflict(format!("This request can never be signed. {objection}")));
    }
    if !claims.alt_names.is_empty() && !approval.allow_alt_names {
        let names = claims.alt_names.join(", ");
        let why = format!("This request also asks for {names}. Allow its alternative names to sign it");
        return Err(Error::Conflict(why));
    }
    if !claims.authorization.is_empty() && !approval.allow_authorization {
        let extensions = claims.authorization.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        let why = format!("This request asks for {extensions}. Allow its authorization extensions to sign it");
        return Err(Error::Conflict(why));
    }
    Ok(())
}

/// The role and environment to add to the certificate, from the request's token or rule.
///
/// What the request itself asks for is not overridden, because that is what the person saw.
fn grant_for(request: &Certificate) -> Choice {
    let granted = request.verdict.as_ref().map(|verdict| verdict.grant.clone()).unwrap_or_default();
    let asked = &request.circumstances.asked;
    Choice {
        role: granted.role.filter(|_| asked.role.is_none()),
        environment: granted.environment.filter(|_| asked.environment.is_none()),
    }
}

/// Takes the grant from a request whose token has gone bad while it waited, and gives the warning that says so.
///
/// The person must see the request again without that grant.
async fn withdraw_grant(write: &mut Write, mut request: Certificate, token: EnrolmentCredential) -> Result<String> {
    let warning =
        format!("The request's {token} {}, and grants it nothing", token.fault.as_deref().unwrap_or_default());
    request.circumstances.voucher = Some(token);
    if let Some(verdict) = &mut request.verdict {
        verdict.grant = Choice::default();
        verdict.warning = Some(warning.clone());
    }
    write.certificate_save(&mut request, None).await?;
    write.events_append(None, [state_event(&request, Some(&warning))]).await?;
    Ok(warning)
}
