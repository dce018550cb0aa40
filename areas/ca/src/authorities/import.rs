//! Takes over a Puppet CA, so that no node has to enrol again. A second import adds what that CA has done since.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, TimeDelta, Utc};
use thenward_core::{Actor, Error, Result};
use thenward_model::ca::certificate::CertificateState::{Requested, Revoked, Signed};
use thenward_model::ca::certificate::{Ca, Certificate, CertificateFilter};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::count;
use thenward_pki::{Authority, Issued, Request};
use thenward_store::{CertificateContent, Write};
use thenward_wire::puppet_ca::InventoryLine;

use super::Authorities;
use crate::names::{UNKNOWN_NAME, check_certificate_name};
use crate::requests::{add_name_warnings, new_record, seal_request};
use crate::revoker::update_node_from_certificate;
use crate::signer::content_of;

/// The name under which the imported CA's decisions are recorded.
const IMPORT: &str = "(import)";
/// A server counts as running if its last heartbeat is more recent than this.
const MAX_HEARTBEAT_AGE: TimeDelta = TimeDelta::seconds(5);

/// The contents of a Puppet CA's folder.
pub struct CaImport {
    pub authority: Authority,
    /// When the CA revoked each serial.
    pub revoked: HashMap<String, DateTime<Utc>>,
    /// The certificates whose files are still there.
    pub issued: Vec<Issued>,
    pub inventory: Vec<InventoryLine>,
    /// The waiting requests, each with its PEM.
    pub requests: Vec<(Request, String)>,
}

/// Counts what an import has added.
#[derive(Default)]
pub struct Imported {
    pub certificates: u64,
    pub revocations: u64,
    pub requests: u64,
}

/// One certificate of the imported CA.
struct ImportedCertificate {
    record: Certificate,
    /// The PEM, if the certificate's file is still there.
    content: Option<CertificateContent>,
}

impl Authorities {
    /// Imports a Puppet CA as Thenward's own.
    ///
    /// If the imported CA has another key, the present CA is given up, which needs `replace` if it has valid
    /// certificates. The services must then be opened again with the imported key.
    pub async fn import_ca(&self, actor: &Actor, import: CaImport, replace: bool) -> Result<Imported> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.core.write_for(actor).await?;
        let present = self.own_ca.authority();
        let has_same_key = present.key().fingerprint() == import.authority.key().fingerprint();
        if !has_same_key {
            self.refuse_running_servers(&mut write).await?;
            self.retire_certificates(&mut write, replace, who).await?;
        }
        // An extension that was made here since the last import is not undone by the next import.
        let is_extended_here = has_same_key && expiry_of(&import.authority) < expiry_of(&present);
        let authority: &Authority = if is_extended_here { &present } else { &import.authority };
        // A parent's CRL that was given here since is kept too, as long as it is the newer one and is usable.
        let merged = authority.with_parent_crls(present.upper_lists(), write.now()).ok().filter(|_| has_same_key);
        let authority = merged.as_ref().map_or(authority, |(merged, _)| merged);
        self.own_ca.save(&mut write, authority).await?;

        let mut imported = Imported::default();
        self.import_certificates(&mut write, &import, &mut imported).await?;
        imported.requests = self.import_requests(&mut write, &import).await?;
        let event = NewEvent::new(EventKind::CaImported, format!("A CA was imported: {imported}"));
        let event = event.changing("ca", present.fingerprint(), import.authority.fingerprint());
        write.events_append(Some(who), [event]).await?;
        write.commit().await?;
        Ok(imported)
    }

    /// Fails if a server is running on a shared database, since that server would go on with the present key.
    async fn refuse_running_servers(&self, write: &mut Write) -> Result<()> {
        if !self.core.store().can_be_shared() {
            return Ok(());
        }
        for server in write.servers().await? {
            if server.state.is_running() && write.now() - server.seen_at < MAX_HEARTBEAT_AGE {
                let name = server.profile.name;
                return Err(Error::Conflict(format!(
                    "The server {name} is running with the current CA's key. Stop that server first"
                )));
            }
        }
        Ok(())
    }

    /// Revokes the present CA's valid certificates, if `replace` allows that, and retires the stored records.
    async fn retire_certificates(&self, write: &mut Write, replace: bool, who: &str) -> Result<()> {
        let mut valid = write.certificates(&CertificateFilter::in_state(Signed), (None, u32::MAX - 1)).await?.items;
        valid.retain(|certificate| certificate.ca == Ca::Own);
        if let Some(example) = valid.first()
            && !replace
        {
            return Err(Error::Conflict(format!(
                "The current CA has {}, such as that of {}. Their holders would have to enrol again. If you intend \
                 that, add --replace",
                count(valid.len(), "valid certificate"),
                example.name
            )));
        }
        for certificate in valid {
            self.revoker.revoke_all(write, vec![certificate], who).await?;
        }
        // Two Puppet CAs count from the same serial. Also, what was copied from this one as the site's CA is about to
        // be stored as Thenward's own.
        Ok(write.certificates_retire().await?)
    }

    /// Stores the certificates and revocations that are not yet known, and counts them in `imported`.
    async fn import_certificates(&self, write: &mut Write, import: &CaImport, imported: &mut Imported) -> Result<()> {
        for ImportedCertificate { mut record, content } in list_certificates(import, write.now()) {
            let serial = record.serial.clone().unwrap_or_default();
            let revoked_at = import.revoked.get(&serial);
            match write.certificate_by_serial(&serial).await? {
                Some(known) if revoked_at.is_none() || known.state == Revoked => continue,
                Some(known) => record = known,
                None => {
                    if !record.superseded {
                        write.certificates_supersede(&record.name).await?;
                    }
                    imported.certificates += 1;
                }
            }
            if let Some(revoked_at) = revoked_at {
                record.decide(Revoked, IMPORT, *revoked_at);
                imported.revocations += 1;
            }
            write.certificate_save(&mut record, content).await?;
            update_node_from_certificate(&self.node_writer, write, &record.name).await?;
        }
        Ok(())
    }

    /// Stores each request whose key is new and whose name has no other waiting. Says how many there were.
    async fn import_requests(&self, write: &mut Write, import: &CaImport) -> Result<u64> {
        let mut added = 0;
        for (request, pem) in &import.requests {
            if check_certificate_name(&request.name).is_err()
                || write.certificate_for_key(&request.name, &request.key_fingerprint).await?.is_some()
                || write.certificate_named(&request.name, Requested).await?.is_some()
            {
                continue;
            }
            let mut record = new_record(request, Ca::Own, write.now());
            add_name_warnings(&self.core, write, &mut record).await?;
            write.certificate_save(&mut record, Some(seal_request(&self.core, pem.as_bytes())?)).await?;
            added += 1;
        }
        Ok(added)
    }
}

fn expiry_of(authority: &Authority) -> Option<DateTime<Utc>> {
    Issued::read(authority.chain()).ok().map(|certificate| certificate.peer.expires_at)
}

/// Merges the CRL, the inventory and the certificates' files into one record for each serial, in the serials' order.
fn list_certificates(import: &CaImport, now: DateTime<Utc>) -> Vec<ImportedCertificate> {
    // Each source knows more than the one before it, and so overwrites it.
    let mut by_serial = BTreeMap::new();
    let mut add = |serial: &str, record, content| {
        // Comparing the lengths first puts hexadecimal serials in numerical order.
        by_serial.insert((serial.len(), serial.to_owned()), ImportedCertificate { record, content });
    };
    for serial in import.revoked.keys() {
        add(serial, superseded_record(UNKNOWN_NAME, serial, None, now), None);
    }
    // The check of names leaves out the CA's own certificates, which the inventory has too.
    for line in import.inventory.iter().filter(|line| check_certificate_name(&line.name).is_ok()) {
        let mut record = superseded_record(&line.name, &line.serial, line.valid_from, now);
        record.expires_at = line.expires_at;
        add(&line.serial, record, None);
    }
    for issued in &import.issued {
        let mut record = superseded_record(&issued.peer.name, &issued.peer.serial, Some(issued.valid_from), now);
        record.superseded = false;
        issued.describe(&mut record);
        add(&issued.peer.serial, record, Some(content_of(issued)));
    }
    by_serial.into_values().collect()
}

/// Makes the record of a signed certificate that is not known to be its name's current one.
fn superseded_record(name: &str, serial: &str, valid_from: Option<DateTime<Utc>>, now: DateTime<Utc>) -> Certificate {
    let mut record = Certificate::new_request(Ca::Own, name, valid_from.unwrap_or(now));
    record.decide(Signed, IMPORT, record.requested_at);
    Certificate { serial: Some(serial.to_owned()), valid_from, superseded: true, ..record }
}

impl std::fmt::Display for Imported {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let certificates = count(self.certificates, "certificate");
        let revocations = count(self.revocations, "revocation");
        let requests = count(self.requests, "waiting request");
        write!(formatter, "{certificates}, {revocations} and {requests}")
    }
}
