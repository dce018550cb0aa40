//! Drives the site's CA through its API. What it lists is copied into the store, so that pages never wait for it.

use std::collections::{HashMap, HashSet};

use thenward_model::ca::certificate::CertificateState::{self, Expired, Rejected, Requested, Revoked, Signed};
use thenward_model::ca::certificate::{Ca, Certificate, Revocation, same_fingerprint};
use thenward_model::ca::expiry::RemoteStatus;
use thenward_store::Write;
use thenward_wire::puppet_ca::Status;

use super::{event, requests};
use crate::{Error, Result, Services, lock};

/// What its own decisions are recorded under.
const SITE: &str = "(site CA)";
/// Each costs a question. The rest are read in later rounds.
const NEW_REQUESTS_AT_ONCE: usize = 200;

/// An error is for people to read.
#[async_trait::async_trait]
pub trait RemoteCa: Send + Sync {
    fn url(&self) -> String;
    async fn statuses(&self, state: Option<CertificateState>) -> Result<Vec<Status>, String>;
    async fn status(&self, name: &str) -> Result<Option<Status>, String>;
    /// In PEM form.
    async fn request(&self, name: &str) -> Result<Option<String>, String>;
    async fn revocation_lists(&self) -> Result<String, String>;
    /// Signs, revokes, or for `Rejected` deletes the request.
    async fn decide(&self, name: &str, state: CertificateState) -> Result<(), String>;
}

impl Services {
    /// Reads its requests and CRLs, and with `in_full` every certificate, which is slow for it. A failure is shown.
    pub async fn read_remote_ca(&self, in_full: bool) -> bool {
        let reading = async {
            self.read_remote(in_full).await?;
            for certificate in self.outlived(self.mirrored(None).await?).await? {
                self.revoke_remotely(thenward_model::automation::trigger::AUTOMATION, certificate).await?;
            }
            Ok(())
        };
        let read = reading.await.inspect_err(Error::log);
        let status = &mut lock(&self.sightings).remote_ca;
        status.read_at = read.is_ok().then(thenward_store::now).or(status.read_at);
        status.error = read.err().map(|error| error.to_string());
        status.error.is_none()
    }

    /// For a server that is not on duty, which must refuse what the site's CA has revoked all the same.
    pub async fn read_remote_revocations(&self) -> Result<()> {
        if self.membership.is_on_duty() {
            return Ok(());
        }
        let remote = self.remote()?;
        let _turn = self.site_ca.turn.lock().await;
        self.trust_fetched_lists(remote.revocation_lists().await.map_err(Error::Upstream)?)
    }

    /// None unless the site's CA is driven through its API.
    pub fn remote_status(&self) -> Option<RemoteStatus> {
        Some(RemoteStatus { url: self.settings.ca.remote.as_ref()?.url(), ..lock(&self.sightings).remote_ca.clone() })
    }

    /// Its API takes only a name, so the fingerprint is compared just before.
    pub(super) async fn decide_remotely(
        &self,
        who: &str,
        request: Certificate,
        state: CertificateState,
    ) -> Result<Certificate> {
        let remote = self.remote()?;
        let _turn = self.site_ca.turn.lock().await;
        let name = &request.name;
        let pem = remote.request(name).await.map_err(Error::Upstream)?.unwrap_or_default();
        if !requests::read(name, pem.as_bytes())
            .is_ok_and(|now| same_fingerprint(&now.fingerprint, &request.fingerprint))
        {
            self.read_name(name, SITE).await?;
            return Err(Error::Conflict(format!("That request for {name} is no longer waiting at the site's CA")));
        }
        remote.decide(name, state).await.map_err(Error::Upstream)?;
        self.read_name(name, who).await?;
        self.reread(&request).await
    }

    pub(super) async fn revoke_remotely(&self, who: &str, certificate: Certificate) -> Result<Revocation> {
        let remote = self.remote()?;
        let _turn = self.site_ca.turn.lock().await;
        let name = &certificate.name;
        let is_there = async || {
            let status = remote.status(name).await.map_err(Error::Upstream)?;
            Ok::<_, Error>(status.is_some_and(|it| it.state == Signed && it.fingerprint == certificate.fingerprint))
        };
        let is_done = is_there().await?
            && match remote.decide(name, Revoked).await {
                Ok(()) => true,
                Err(why) if is_there().await? => return Err(Error::Upstream(why)),
                // It answers 500 for one that has just been cleaned.
                Err(_) => false,
            };
        self.trust_fetched_lists(remote.revocation_lists().await.map_err(Error::Upstream)?)?;
        self.read_name(name, if is_done { who } else { SITE }).await?;
        let certificate = self.reread(&certificate).await?;
        let caveat = if certificate.state == Revoked { "" } else { ". Its CRL does not name it, so it is still valid" };
        let note = (!is_done).then(|| format!("That certificate of {name} is already gone from the site's CA{caveat}"));
        Ok(Revocation { certificate, note })
    }

    fn remote(&self) -> Result<&dyn RemoteCa> {
        let unset = || Error::Conflict("That is the site CA's, and [site_ca] has no url to reach it by".into());
        self.settings.ca.remote.as_deref().ok_or_else(unset)
    }

    async fn read_remote(&self, in_full: bool) -> Result<()> {
        let remote = self.remote()?;
        let _turn = self.site_ca.turn.lock().await;
        self.trust_fetched_lists(remote.revocation_lists().await.map_err(Error::Upstream)?)?;
        let known = self.mirrored(None).await?;
        if !in_full {
            let listed = remote.statuses(Some(Requested)).await.map_err(Error::Upstream)?;
            let waiting: Vec<_> = known.iter().filter(|it| it.state == Requested).cloned().collect();
            // Only the whole list says what became of a request that has gone, or which certificate the CRL now names.
            let has_gone = |it: &Certificate| listed.iter().all(|status| status.fingerprint != it.fingerprint);
            if !waiting.iter().any(has_gone) && !known.iter().any(|it| it.state == Signed && self.is_in_site_crl(it)) {
                return self.mirror(waiting, listed, SITE).await;
            }
        }
        self.mirror(known, remote.statuses(None).await.map_err(Error::Upstream)?, SITE).await
    }

    async fn read_name(&self, name: &str, who: &str) -> Result<()> {
        let listed = self.remote()?.status(name).await.map_err(Error::Upstream)?;
        self.mirror(self.mirrored(Some(name)).await?, listed.into_iter().collect(), who).await
    }

    async fn mirrored(&self, name: Option<&str>) -> Result<Vec<Certificate>> {
        Ok(self.store.read().certificates_current(Ca::Site, name).await?.into_iter().map(|(it, _)| it).collect())
    }

    async fn reread(&self, certificate: &Certificate) -> Result<Certificate> {
        let found =
            self.store.read().certificates(&Default::default(), (Some(certificate.id + 1), 1)).await?.items.pop();
        found.ok_or_else(|| Error::no_such("certificate for", &certificate.name))
    }

    /// Makes `known` say what `listed` does. Both are of the same part of the CA.
    async fn mirror(&self, known: Vec<Certificate>, listed: Vec<Status>, who: &str) -> Result<()> {
        let is_first = lock(&self.sightings).remote_ca.read_at.is_none() && known.is_empty();
        let before: HashMap<_, _> = known.iter().map(|it| (it.id, it.state)).collect();
        let mut known: HashMap<_, _> =
            known.into_iter().map(|it| ((it.name.clone(), it.fingerprint.clone()), it)).collect();
        let mut changed = Vec::new();
        let mut new = Vec::new();
        let mut asked = Vec::new();
        for status in listed.into_iter().filter(|status| crate::ingest::check_name(&status.name).is_ok()) {
            match known.remove(&(status.name.clone(), status.fingerprint.clone())) {
                Some(it) if it.state == status.state || (it.state == Expired && status.state == Signed) => {}
                Some(it) => changed.push((it, status)),
                None if status.state != Requested => new.push(status),
                None if asked.len() < NEW_REQUESTS_AT_ONCE => asked.push(status),
                None => {}
            }
        }
        for status in new {
            let request = known.extract_if(|(name, _), it| *name == status.name && it.state == Requested).next();
            changed.push((
                request
                    .map_or_else(|| Certificate::request(Ca::Site, &status.name, thenward_store::now()), |(_, it)| it),
                status,
            ));
        }
        let mut requests = Vec::new();
        for status in asked {
            requests.push(self.read_request(&status).await?);
        }
        if known.is_empty() && changed.is_empty() && requests.is_empty() {
            return Ok(());
        }

        let mut write = self.store.write().await?;
        if self.membership.has_company() {
            // Another server may have read a name since, for a person. What that leaves is mended in the next round.
            let stored = write.certificates_current(Ca::Site, None).await?.into_iter().map(|(it, _)| it);
            let stored: HashMap<_, _> = stored.map(|it| (it.id, it)).collect();
            let prints: HashSet<_> = stored.values().map(|it| &it.fingerprint).collect();
            let is_as_read = |it: &Certificate| stored.get(&it.id).map(|now| now.state) == before.get(&it.id).copied();
            known.retain(|_, it| is_as_read(it));
            changed.retain(|(it, status)| {
                is_as_read(it) && (before.contains_key(&it.id) || !prints.contains(&status.fingerprint))
            });
            requests.retain(|it| !prints.contains(&it.fingerprint));
        }
        for gone in known.into_values() {
            self.note_gone(&mut write, gone, who).await?;
        }
        for (mut record, status) in changed {
            status.describe(&mut record);
            record.decide(record.state, who, record.valid_from.filter(|_| is_first).unwrap_or(write.now()));
            write.certificate_save(&mut record, None).await?;
            write.events_append(Some(who), (!is_first).then(|| event(&record))).await?;
        }
        for mut record in requests {
            self.note_doubts(&mut write, &mut record).await?;
            write.certificate_save(&mut record, None).await?;
            write.events_append(None, [event(&record)]).await?;
        }
        Ok(write.commit().await?)
    }

    /// Its list leaves out trusted facts, which nobody should sign unseen.
    async fn read_request(&self, status: &Status) -> Result<Certificate> {
        let pem = self.remote()?.request(&status.name).await.map_err(Error::Upstream)?.unwrap_or_default();
        let mut record = match requests::read(&status.name, pem.as_bytes()) {
            Ok(request) => requests::record_of(&request, Ca::Site),
            Err(why) => {
                let mut unread = Certificate::request(Ca::Site, &status.name, thenward_store::now());
                unread.claims.objection = Some(why.to_string());
                unread
            }
        };
        record.fingerprint = status.fingerprint.clone();
        Ok(record)
    }

    async fn note_gone(&self, write: &mut Write, mut gone: Certificate, who: &str) -> Result<()> {
        let state =
            if gone.state == Requested { Some(Rejected) } else { self.is_in_site_crl(&gone).then_some(Revoked) };
        if let Some(state) = state.filter(|state| *state != gone.state) {
            gone.decide(state, who, write.now());
            write.events_append(Some(who), [event(&gone)]).await?;
        }
        gone.superseded = true;
        Ok(write.certificate_save(&mut gone, None).await?)
    }

    fn is_in_site_crl(&self, certificate: &Certificate) -> bool {
        certificate.serial.as_ref().is_some_and(|serial| self.site_ca.has_revoked(serial))
    }
}
