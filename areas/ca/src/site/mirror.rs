//! Copies what the site's CA lists into the store.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Utc};
use thenward_core::{Error, Result, lock};
use thenward_fleet::check_node_name;
use thenward_model::ca::certificate::CertificateState::{self, Expired, Rejected, Requested, Revoked, Signed};
use thenward_model::ca::certificate::{Ca, Certificate};
use thenward_store::Write;
use thenward_wire::puppet_ca::Status;

use super::{Decider, SiteCa};
use crate::events::state_event;
use crate::requests::{add_name_warnings, current_certificates, new_record, parse_request};

/// Each new request costs a call to the API, so those beyond this many are left for later rounds.
const MAX_NEW_REQUESTS_PER_ROUND: usize = 200;

/// How much of the CA's list to read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReadScope {
    /// Only the waiting requests are read, unless they or the CRL show that more has changed.
    Requests,
    /// Every certificate is read, which is slow for the CA.
    Everything,
}

/// How the mirror differs from the CA's list.
struct Differences {
    /// The state of each record when the mirror was read, by id.
    states_as_read: HashMap<i64, CertificateState>,
    /// The records that the CA no longer lists.
    removed: Vec<Certificate>,
    /// The records to add or update, each with what the CA now says.
    changed: Vec<(Certificate, Status)>,
    /// The waiting requests that the mirror lacks.
    new_requests: Vec<Status>,
}

impl SiteCa {
    /// Fetches the CRLs, and brings the mirror up to date for all names.
    pub(super) async fn mirror_all(&self, scope: ReadScope) -> Result<()> {
        let remote = self.remote()?;
        let _api_guard = self.api_lock.lock().await;
        self.fetch_revocation_lists().await?;
        let mirrored = self.mirrored(None).await?;
        if scope == ReadScope::Requests {
            let listed = remote.list_statuses(Some(Requested)).await.map_err(Error::Upstream)?;
            let waiting: Vec<_> = mirrored.iter().filter(|record| record.state == Requested).cloned().collect();
            let is_listed = |record: &Certificate| listed.iter().any(|status| status.fingerprint == record.fingerprint);
            let is_newly_revoked = |record: &Certificate| record.state == Signed && self.is_in_crl(record);
            // Only the whole list says what became of a request that has gone, or which certificate the CRL now names.
            if waiting.iter().all(is_listed) && !mirrored.iter().any(is_newly_revoked) {
                return self.reconcile(waiting, listed, Decider::SITE).await;
            }
        }
        let listed = remote.list_statuses(None).await.map_err(Error::Upstream)?;
        self.reconcile(mirrored, listed, Decider::SITE).await
    }

    /// Brings the mirror up to date for one name. The caller holds the API lock.
    pub(super) async fn mirror_name(&self, name: &str, decider: Decider<'_>) -> Result<()> {
        let listed = self.remote()?.fetch_status(name).await.map_err(Error::Upstream)?;
        let mirrored = self.mirrored(Some(name)).await?;
        self.reconcile(mirrored, listed.into_iter().collect(), decider).await
    }

    /// Reads the mirror, for one name or for all.
    pub(super) async fn mirrored(&self, name: Option<&str>) -> Result<Vec<Certificate>> {
        current_certificates(&mut self.core.read(), Ca::Site, name).await
    }

    /// Changes the `mirrored` records to say what `listed` does. Both must cover the same part of the CA's list.
    async fn reconcile(&self, mirrored: Vec<Certificate>, listed: Vec<Status>, decider: Decider<'_>) -> Result<()> {
        let is_first_reading = lock(&self.status).read_at.is_none() && mirrored.iter().all(Certificate::is_presented);
        let mut differences = Differences::between(mirrored, listed, self.core.now());
        if differences.is_empty() {
            return Ok(());
        }
        let mut requests = Vec::new();
        for status in &differences.new_requests {
            requests.push(self.fetch_request(status).await?);
        }

        let mut write = match decider.actor {
            Some(actor) => self.core.write_for(actor).await?,
            None => self.core.write().await?,
        };
        if self.core.cluster().has_peers() {
            let stored = current_certificates(&mut write, Ca::Site, None).await?;
            differences.discard_overtaken(&stored, &mut requests);
        }
        for record in differences.removed {
            self.save_removed(&mut write, record, decider.name).await?;
        }
        for (mut record, status) in differences.changed {
            status.describe(&mut record);
            // What the first reading finds is history, so it is dated by the certificate and has no event.
            let decided_at = record.valid_from.filter(|_| is_first_reading).unwrap_or(write.now());
            record.decide(record.state, decider.name, decided_at);
            write.certificate_save(&mut record, None).await?;
            if !is_first_reading {
                write.events_append(Some(decider.name), [state_event(&record, None)]).await?;
            }
        }
        for mut request in requests {
            add_name_warnings(&self.core, &mut write, &mut request).await?;
            write.certificate_save(&mut request, None).await?;
            write.events_append(None, [state_event(&request, None)]).await?;
        }
        Ok(write.commit().await?)
    }

    /// Fetches a request in full, because the CA's list leaves out trusted facts, which nobody should sign unseen.
    async fn fetch_request(&self, status: &Status) -> Result<Certificate> {
        let pem = self.remote()?.fetch_request(&status.name).await.map_err(Error::Upstream)?.unwrap_or_default();
        let now = self.core.now();
        let mut record = match parse_request(&status.name, pem.as_bytes()) {
            Ok(request) => new_record(&request, Ca::Site, now),
            Err(why) => {
                let mut unreadable = Certificate::new_request(Ca::Site, &status.name, now);
                unreadable.claims.objection = Some(why.to_string());
                unreadable
            }
        };
        record.fingerprint = status.fingerprint.clone();
        Ok(record)
    }

    /// Supersedes a record that the CA no longer lists. A request is then rejected, and one in the CRL is revoked.
    async fn save_removed(&self, write: &mut Write, mut record: Certificate, who: &str) -> Result<()> {
        let final_state = match record.state {
            Requested => Rejected,
            _ if self.is_in_crl(&record) => Revoked,
            unchanged => unchanged,
        };
        if final_state != record.state {
            record.decide(final_state, who, write.now());
            write.events_append(Some(who), [state_event(&record, None)]).await?;
        }
        record.superseded = true;
        Ok(write.certificate_save(&mut record, None).await?)
    }

    fn is_in_crl(&self, certificate: &Certificate) -> bool {
        certificate.serial.as_ref().is_some_and(|serial| self.verifier.site_trust().is_serial_revoked(serial))
    }
}

impl Differences {
    fn between(mirrored: Vec<Certificate>, listed: Vec<Status>, now: DateTime<Utc>) -> Self {
        let states_as_read = mirrored.iter().map(|record| (record.id, record.state)).collect();
        let mut unmatched: HashMap<_, _> =
            mirrored.into_iter().map(|record| ((record.name.clone(), record.fingerprint.clone()), record)).collect();
        let mut changed = Vec::new();
        let mut new_certificates = Vec::new();
        let mut new_requests = Vec::new();
        for status in listed.into_iter().filter(|status| check_node_name(&status.name).is_ok()) {
            match unmatched.remove(&(status.name.clone(), status.fingerprint.clone())) {
                // The mirror takes over a record that was made before the CA's API was configured.
                Some(record) if record.is_presented() => changed.push((record, status)),
                Some(record) if record.state == status.state => {}
                // The CA goes on listing an expired certificate as signed.
                Some(record) if record.state == Expired && status.state == Signed => {}
                Some(record) => changed.push((record, status)),
                None if status.state != Requested => new_certificates.push(status),
                None if new_requests.len() < MAX_NEW_REQUESTS_PER_ROUND => new_requests.push(status),
                None => {}
            }
        }
        for status in new_certificates {
            // Signing changes the fingerprint, so a new certificate takes over the record of its name's request.
            let request =
                unmatched.extract_if(|(name, _), record| *name == status.name && record.state == Requested).next();
            let record = match request {
                Some((_, request)) => request,
                None => Certificate::new_request(Ca::Site, &status.name, now),
            };
            changed.push((record, status));
        }
        Self { states_as_read, removed: unmatched.into_values().collect(), changed, new_requests }
    }

    fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.changed.is_empty() && self.new_requests.is_empty()
    }

    /// Discards the changes, and the fetched `requests`, that another server has overtaken since the mirror was read.
    ///
    /// That server has read a name on a person's behalf, and `stored` is the mirror as it is now. The next round
    /// corrects whatever this leaves out.
    fn discard_overtaken(&mut self, stored: &[Certificate], requests: &mut Vec<Certificate>) {
        let states_now: HashMap<_, _> = stored.iter().map(|record| (record.id, record.state)).collect();
        let fingerprints: HashSet<_> = stored.iter().map(|record| &record.fingerprint).collect();
        let is_as_read = |record: &Certificate| states_now.get(&record.id) == self.states_as_read.get(&record.id);
        self.removed.retain(is_as_read);
        self.changed.retain(|(record, status)| {
            let is_new = !self.states_as_read.contains_key(&record.id);
            let was_added_meanwhile = is_new && fingerprints.contains(&status.fingerprint);
            is_as_read(record) && !was_added_meanwhile
        });
        requests.retain(|request| !fingerprints.contains(&request.fingerprint));
    }
}
