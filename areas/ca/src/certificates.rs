//! What people do with certificates: list them, decide on waiting requests, issue and revoke.

use std::net::IpAddr;
use std::sync::Arc;

use chrono::TimeDelta;
use thenward_core::paging::numbered_page;
use thenward_core::{Actor, Core, Error, Result};
use thenward_fleet::{NodeIndex, NodeWriter};
use thenward_model::ca::certificate::CertificateState::{Rejected, Requested, Signed};
use thenward_model::ca::certificate::{
    Approval, BulkDecision, Ca, Certificate, CertificateFilter, Decision, RequestSource, ReviewedRequest, Revocation,
    WaitingRequest, canonical_serial,
};
use thenward_model::core::list::{DEFAULT_LIMIT, List, MAX_LIMIT, Paging};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_pki::KeyAndCertificate;
use thenward_store::Db;

use crate::events::state_event;
use crate::names::{check_certificate_name, refuse_reserved_name};
use crate::requests::{Approver, RequestReviewer, find_waiting};
use crate::signer::Signer;
use crate::site::{Decider, SiteCa};
use crate::{RevocationListener, Revoker};

const SOURCES_SHOWN: u32 = 20;
/// The requests from one address are rejected in transactions of this many.
const REJECTION_BATCH_SIZE: u32 = 100;

/// The use cases for certificates and requests, at Thenward's own CA and at the site's.
pub struct Certificates {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    node_writer: Arc<NodeWriter>,
    signer: Arc<Signer>,
    approver: Arc<Approver>,
    revoker: Arc<Revoker>,
    site_ca: Arc<SiteCa>,
    listener: Arc<dyn RevocationListener>,
}

impl Certificates {
    #[expect(clippy::too_many_arguments, reason = "each is a part of the area that the use cases call")]
    pub(crate) fn new(
        core: Arc<Core>,
        index: Arc<NodeIndex>,
        node_writer: Arc<NodeWriter>,
        signer: Arc<Signer>,
        approver: Arc<Approver>,
        revoker: Arc<Revoker>,
        site_ca: Arc<SiteCa>,
        listener: Arc<dyn RevocationListener>,
    ) -> Arc<Self> {
        Arc::new(Self { core, index, node_writer, signer, approver, revoker, site_ca, listener })
    }

    /// Lists certificates and requests, newest first. A limited actor must ask for one of their own nodes by name.
    pub async fn certificates(
        &self,
        actor: &Actor,
        filter: &CertificateFilter,
        paging: &Paging,
    ) -> Result<List<Certificate>> {
        actor.require(Permission::ReadWithinLimit)?;
        if let Some(name) = &filter.name {
            if !self.index.sees_node(actor, name).await? {
                return Ok(List::default());
            }
        } else {
            actor.require(Permission::Read)?;
        }
        Ok(self.core.read().certificates(filter, numbered_page(paging)?).await?)
    }

    /// Returns whether any certificate from Thenward's own CA is in force.
    pub async fn has_own_ca_signed(&self) -> Result<bool> {
        let current = self.core.read().certificates_current(Ca::Own, None).await?;
        Ok(current.iter().any(|(certificate, _)| certificate.state == Signed))
    }

    /// Records the certificate of an agent that has been admitted, if the site's CA has no API that lists it.
    ///
    /// `der` has passed the TLS handshake.
    pub async fn record_presented(&self, der: &[u8]) -> Result<()> {
        self.site_ca.record_presented(der).await
    }

    /// Lists one page of the waiting requests, newest first. They are taken from as many addresses as possible.
    pub async fn queue(&self, actor: &Actor) -> Result<List<WaitingRequest>> {
        actor.require(Permission::Read)?;
        let mut db = self.core.read();
        let items = db.requests_fair_share(DEFAULT_LIMIT).await?;
        let (total, _) = db.requests_count(None).await?;
        self.review_all(List { items, total, next: None }).await
    }

    /// Lists the waiting requests that meet the filter's other conditions, newest first.
    pub async fn waiting_requests(
        &self,
        actor: &Actor,
        filter: &CertificateFilter,
        paging: &Paging,
    ) -> Result<List<WaitingRequest>> {
        actor.require(Permission::Read)?;
        let filter = CertificateFilter { state: Some(Requested), ..filter.clone() };
        let requests = self.core.read().certificates(&filter, numbered_page(paging)?).await?;
        self.review_all(requests).await
    }

    /// Lists the addresses with the most requests waiting.
    pub async fn request_sources(&self, actor: &Actor) -> Result<Vec<RequestSource>> {
        actor.require(Permission::Read)?;
        Ok(self.core.read().request_sources(SOURCES_SHOWN).await?)
    }

    /// Signs the name's waiting request, if it still has the fingerprint that the actor saw.
    pub async fn sign_request(&self, actor: &Actor, name: &str, approval: &Approval) -> Result<Certificate> {
        self.approver.approve(actor, name, approval, None).await
    }

    /// Rejects the name's waiting request. With a fingerprint, it does so only if that request is the one waiting.
    pub async fn reject_request(&self, actor: &Actor, name: &str, fingerprint: Option<&str>) -> Result<Certificate> {
        let who = actor.require(Permission::Sign)?;
        let mut write = self.core.write_for(actor).await?;
        let mut request = find_waiting(&mut write, name, fingerprint).await?;
        if request.ca == Ca::Site {
            // The writer lock must not be held while the site's CA is asked.
            drop(write);
            return self.site_ca.decide(Decider::actor(actor, who), request, Rejected).await;
        }
        request.decide(Rejected, who, write.now());
        write.certificate_save(&mut request, None).await?;
        write.events_append(Some(who), [state_event(&request, None)]).await?;
        write.commit().await?;
        Ok(request)
    }

    /// Signs or rejects several requests, each on its own, so that one refusal holds up no other.
    pub async fn decide_requests(
        &self,
        actor: &Actor,
        decision: Decision,
        requests: &[ReviewedRequest],
    ) -> Result<BulkDecision> {
        actor.require(Permission::Sign)?;
        if requests.len() > MAX_LIMIT as usize {
            return Err(Error::Invalid(format!("At most {MAX_LIMIT} requests can be decided at once")));
        }
        let reviewer = RequestReviewer::load(&mut self.core.read(), &self.node_writer).await?;
        let mut decided = BulkDecision::default();
        for ReviewedRequest { name, fingerprint } in requests {
            let outcome = if decision == Decision::Reject {
                self.reject_request(actor, name, Some(fingerprint)).await
            } else {
                self.sign_in_bulk(actor, &reviewer, name, fingerprint).await
            };
            match outcome {
                Ok(_) => decided.done += 1,
                Err(error) => {
                    error.log();
                    decided.refused.insert(shorten(name, 253), error.to_string());
                }
            }
        }
        Ok(decided)
    }

    /// Rejects every waiting request from one address, to clear a flood.
    ///
    /// The same keys may ask again, since an honest machine may share that address.
    pub async fn reject_source(&self, actor: &Actor, address: &str) -> Result<BulkDecision> {
        let who = actor.require(Permission::Sign)?;
        let filter = CertificateFilter { source: Some(address.into()), ..CertificateFilter::in_state(Requested) };
        let mut decided = BulkDecision::default();
        let mut cursor = None;
        loop {
            let mut write = self.core.write_for(actor).await?;
            let batch = write.certificates(&filter, (cursor, REJECTION_BATCH_SIZE)).await?.items;
            let Some(last) = batch.last() else { return Ok(decided) };
            cursor = Some(last.id);
            for mut request in batch {
                request.decide(Rejected, who, write.now());
                request.superseded = true;
                write.certificate_save(&mut request, None).await?;
                write.events_append(Some(who), [state_event(&request, None)]).await?;
                decided.done += 1;
            }
            write.commit().await?;
        }
    }

    /// Revokes each valid certificate of the name, since one that was renewed is still valid.
    ///
    /// With the `serial` of such a superseded certificate, only that one is revoked.
    pub async fn revoke_certificate(&self, actor: &Actor, name: &str, serial: Option<&str>) -> Result<Revocation> {
        let who = actor.require(Permission::Sign)?;
        let mut write = self.core.write_for(actor).await?;
        let live = write.certificates_live(name).await?;
        if live.iter().all(|certificate| certificate.state != Signed) {
            refuse_presented(&mut write, name).await?;
        }
        let chosen = choose_for_revocation(live, name, serial)?;
        let (own, site): (Vec<_>, Vec<_>) = chosen.into_iter().partition(|certificate| certificate.ca == Ca::Own);
        let revoked = self.revoker.revoke_all(&mut write, own, who).await?;
        write.commit().await?;
        self.listener.review_connections(&[name.to_owned()]).await?;

        let at_site = site.into_iter().min_by_key(|certificate| certificate.superseded);
        let is_current_at_site = at_site.as_ref().is_some_and(|certificate| !certificate.superseded);
        match (revoked, at_site) {
            (Some(certificate), _) if !is_current_at_site => Ok(Revocation { certificate, note: None }),
            (_, Some(certificate)) => self.site_ca.revoke(Decider::actor(actor, who), certificate).await,
            _ => Err(Error::no_such("signed certificate for", name)),
        }
    }

    /// Makes a key and its certificate for a server, a script or an image, which cannot send a request.
    pub async fn issue_certificate(
        &self,
        actor: &Actor,
        name: &str,
        alt_names: &[String],
        lifetime: Option<TimeDelta>,
    ) -> Result<KeyAndCertificate> {
        let who = actor.require(Permission::Administer)?;
        check_certificate_name(name)?;
        for host_name in alt_names.iter().filter(|alt_name| alt_name.parse::<IpAddr>().is_err()) {
            NameKind::Node.check(&host_name.trim_start_matches("*.").to_ascii_lowercase())?;
        }
        let (key, issued) = self.signer.issue(name, alt_names, lifetime).map_err(Error::internal)?;

        let mut write = self.core.write_for(actor).await?;
        for (state, remedy) in [(Signed, "revoke"), (Requested, "reject")] {
            if write.certificate_named(name, state).await?.is_some() {
                let why = format!("{name} already has a {state} certificate for another key: {remedy} that first");
                return Err(Error::Conflict(why));
            }
        }
        let record = Certificate::new_request(Ca::Own, name, write.now());
        self.signer.commit_signature(write, record, &issued, who, None).await?;
        Ok(KeyAndCertificate { key, certificate: issued.pem })
    }

    async fn review_all(&self, requests: List<Certificate>) -> Result<List<WaitingRequest>> {
        let mut db = self.core.read();
        let reviewer = RequestReviewer::load(&mut db, &self.node_writer).await?;
        let mut items = Vec::new();
        for request in requests.items {
            items.push(reviewer.review(&mut db, request).await?);
        }
        Ok(List { items, total: requests.total, next: requests.next })
    }

    /// Signs one request among many. A request with a warning or a server's name, or needing an allowance, is refused.
    async fn sign_in_bulk(
        &self,
        actor: &Actor,
        reviewer: &RequestReviewer,
        name: &str,
        fingerprint: &str,
    ) -> Result<Certificate> {
        let mut db = self.core.read();
        let request = find_waiting(&mut db, name, Some(fingerprint)).await?;
        refuse_reserved_name(&self.core, &mut db, &request).await?;
        if let Some(warning) = reviewer.review(&mut db, request).await?.warnings.first() {
            return Err(Error::Conflict(format!("{warning} This request has a warning, so approve it by itself")));
        }
        let approval = Approval { fingerprint: fingerprint.to_owned(), ..Approval::default() };
        self.approver.approve(actor, name, &approval, None).await
    }
}

/// Fails if an agent has presented a valid certificate of the name, which only the site's CA can revoke.
async fn refuse_presented(db: &mut Db, name: &str) -> Result<()> {
    let at_site = db.certificates_of_site(Some(name)).await?;
    if at_site.iter().any(|certificate| certificate.is_presented() && certificate.state == Signed) {
        let why = format!("The certificate of {name} is known only from its agent. Revoke it at the site's CA");
        return Err(Error::Conflict(why));
    }
    Ok(())
}

/// Chooses which of a name's live certificates to revoke.
///
/// Without a serial, that is every signed one. A superseded certificate's serial chooses only that certificate, and a
/// current certificate's serial chooses all that are from the same CA.
fn choose_for_revocation(mut live: Vec<Certificate>, name: &str, serial: Option<&str>) -> Result<Vec<Certificate>> {
    live.retain(|certificate| certificate.state == Signed);
    let Some(serial) = serial.map(canonical_serial) else { return Ok(live) };
    let Some(named) = live.iter().find(|certificate| certificate.serial.as_ref() == Some(&serial)).cloned() else {
        return Err(Error::Conflict(format!("{name} has no valid certificate with that serial")));
    };
    live.retain(|certificate| certificate.id == named.id || (certificate.ca == named.ca && !named.superseded));
    Ok(live)
}
