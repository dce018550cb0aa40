//! Taking over a Puppet CA, so that no node enrols again. Importing it again adds what it has done since.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Utc};
use thenward_model::ca::certificate::CertificateState::{Requested, Revoked, Signed};
use thenward_model::ca::certificate::{Ca, Certificate, CertificateFilter};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_model::core::server::Server;
use thenward_model::core::text::count;
use thenward_pki::{Authority, Issued, Request};
use thenward_store::{CertificateContent, Write};
use thenward_wire::puppet_ca::InventoryLine;

use super::requests::{check_name, record_of};
use super::signing::content_of;
use crate::{Actor, Error, Result, Services};

const IMPORT: &str = "(import)";
/// For a serial that only the CRL remembers.
const NO_NAME: &str = "(unknown)";

pub struct CaImport {
    pub authority: Authority,
    /// When it revoked each serial.
    pub revoked: HashMap<String, DateTime<Utc>>,
    pub issued: Vec<Issued>,
    pub inventory: Vec<InventoryLine>,
    /// Each with its PEM.
    pub requests: Vec<(Request, String)>,
}

#[derive(Default)]
pub struct Imported {
    pub certificates: u64,
    pub revocations: u64,
    pub requests: u64,
}

impl Services {
    /// If it has another key than our CA, this server must be opened again with that key. Ours is then given up, which
    /// needs `replace` if it has valid certificates.
    pub async fn import_ca(&self, actor: &Actor, import: CaImport, replace: bool) -> Result<Imported> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.write_for(actor).await?;
        let ours = self.authority();
        let mut imported = Imported::default();
        if ours.key().fingerprint() != import.authority.key().fingerprint() {
            let is_alive = |server: &Server| {
                server.state.is_running() && write.now() - server.seen_at < chrono::TimeDelta::seconds(5)
            };
            let servers = if self.store.can_be_shared() { self.store.read().servers().await? } else { Vec::new() };
            if let Some(server) = servers.into_iter().find(is_alive) {
                return Err(Error::Conflict(format!(
                    "The server {} has the present key. Stop it first",
                    server.profile.name
                )));
            }
            self.give_up_certificates(&mut write, replace, who).await?;
        }
        // What was extended here since the last import is not undone by the next.
        let expiry = |authority: &Authority| Issued::read(authority.chain()).ok().map(|own| own.peer.expires_at);
        let is_older = ours.key().fingerprint() == import.authority.key().fingerprint()
            && expiry(&import.authority) < expiry(&ours);
        self.record_authority(&mut write, if is_older { &ours } else { &import.authority }).await?;

        for (mut record, content) in records(&import, write.now()) {
            let serial = record.serial.clone().unwrap_or_default();
            let known = write.certificate_by_serial(&serial).await?;
            let revoked_at =
                import.revoked.get(&serial).filter(|_| known.as_ref().is_none_or(|it| it.state != Revoked));
            match known {
                Some(_) if revoked_at.is_none() => continue,
                Some(known) => record = known,
                None => {
                    if !record.superseded {
                        write.certificates_supersede(&record.name).await?;
                    }
                    imported.certificates += 1;
                }
            }
            if let Some(at) = revoked_at {
                record.decide(Revoked, IMPORT, *at);
                imported.revocations += 1;
            }
            write.certificate_save(&mut record, content).await?;
            self.reweigh_certificate(&mut write, &record.name).await?;
        }
        for (request, pem) in import.requests.iter().filter(|(request, _)| check_name(&request.name).is_ok()) {
            let is_known = write.certificate_for_key(&request.name, &request.key_fingerprint).await?.is_some();
            if !is_known && write.certificate_named(&request.name, Requested).await?.is_none() {
                let mut record = record_of(request, Ca::Own);
                self.note_doubts(&mut write, &mut record).await?;
                write.certificate_save(&mut record, Some(self.seal_request(pem.as_bytes())?)).await?;
                imported.requests += 1;
            }
        }
        write
            .events_append(
                Some(who),
                [NewEvent::new(EventKind::CaImported, format!("A CA was imported: {imported}")).changing(
                    "ca",
                    ours.fingerprint(),
                    import.authority.fingerprint(),
                )],
            )
            .await?;
        write.commit().await?;
        Ok(imported)
    }

    async fn give_up_certificates(&self, write: &mut Write, replace: bool, who: &str) -> Result<()> {
        let mut live = write.certificates(&CertificateFilter::in_state(Signed), (None, u32::MAX - 1)).await?.items;
        live.retain(|certificate| certificate.ca == Ca::Own);
        if !live.is_empty() && !replace {
            let valid = count(live.len(), "valid certificate");
            let one = &live[0].name;
            let why = format!(
                "The present CA has {valid}, such as that of {one}. Their holders would have to enrol again. If that is meant, add --replace"
            );
            return Err(Error::Conflict(why));
        }
        for certificate in live {
            self.revoke_all(write, vec![certificate], who).await?;
        }
        // Two Puppet CAs count from the same serial, and what we had seen of this one from outside is now our own.
        Ok(write.certificates_retire().await?)
    }
}

/// In the order of their serials, each with its PEM if its file is still there.
fn records(import: &CaImport, now: DateTime<Utc>) -> Vec<(Certificate, Option<CertificateContent>)> {
    let blank = |name: &str, serial: &str, valid_from: Option<DateTime<Utc>>| {
        let mut record = Certificate::request(Ca::Own, name, valid_from.unwrap_or(now));
        record.decide(Signed, IMPORT, record.requested_at);
        Certificate { serial: Some(serial.to_owned()), valid_from, superseded: true, ..record }
    };
    let revoked = import.revoked.keys().map(|serial| (serial, blank(NO_NAME, serial, None), None));
    // The inventory has the CA's own certificates too.
    let listed = import.inventory.iter().filter(|line| check_name(&line.name).is_ok()).map(|line| {
        (
            &line.serial,
            Certificate { expires_at: line.expires_at, ..blank(&line.name, &line.serial, line.valid_from) },
            None,
        )
    });
    let issued = import.issued.iter().map(|issued| {
        let mut record = Certificate { superseded: false, ..blank(&issued.peer.name, "", Some(issued.valid_from)) };
        issued.describe(&mut record);
        (&issued.peer.serial, record, Some(content_of(issued)))
    });
    // Each source knows more than the one before it.
    let all = revoked.chain(listed).chain(issued);
    let all = all.map(|(serial, record, content)| ((serial.len(), serial), (record, content)));
    all.collect::<BTreeMap<_, _>>().into_values().collect()
}

impl std::fmt::Display for Imported {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let certificates = count(self.certificates, "certificate");
        let revocations = count(self.revocations, "revocation");
        write!(formatter, "{certificates}, {revocations} and {}", count(self.requests, "waiting request"))
    }
}
