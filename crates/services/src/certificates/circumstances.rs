//! What speaks for a request, and what against it.

use std::net::IpAddr;

use thenward_model::ca::certificate::CertificateState::Signed;
use thenward_model::ca::certificate::{Ca, Certificate};
use thenward_model::ca::enrolment::{TOKEN_PREFIX, TokenState};
use thenward_model::ca::policy::Voucher;
use thenward_model::fleet::role::Choice;
use thenward_pki::policy::name_matches;
use thenward_pki::{Peer, Request};
use thenward_store::Db;

use crate::{Error, Result, Services, secret};

/// Where Puppet looks for its server unless it is told otherwise.
const DEFAULT_SERVERS: [&str; 2] = ["puppet", "localhost"];

impl Services {
    /// Its enrolment token, or else the image certificate that it was sent with.
    pub(super) async fn voucher(&self, db: &mut Db, peer: Option<&Peer>, request: &Request) -> Result<Option<Voucher>> {
        let misnamed = |names: &Option<String>| {
            names
                .as_ref()
                .filter(|names| !name_matches(names, &request.name))
                .map(|names| format!("is only for {names}"))
        };
        // Any other password is for a program to judge.
        if let Some(password) = request.password.as_ref().filter(|password| password.starts_with(TOKEN_PREFIX)) {
            let Some(token) = db.enrolment_token(&secret::digest(password)).await? else {
                return Ok(Some(Voucher { fault: Some("is not known".into()), ..Voucher::default() }));
            };
            let fault = match token.state {
                TokenState::Active => misnamed(&token.names),
                TokenState::UsedUp => Some("is used up".into()),
                TokenState::Expired => Some("has expired".into()),
                TokenState::Revoked => Some("was revoked".into()),
            };
            return Ok(Some(Voucher { token: Some(token.id), image: None, grant: token.grant(), fault }));
        }
        let Some(peer) = peer else { return Ok(None) };
        let Some(image) = db.image(&peer.name).await? else { return Ok(None) };
        let fault = match self.check_certificate(db, peer).await {
            Ok(()) => misnamed(&image.names),
            Err(Error::Forbidden(_)) => Some("is no longer valid".into()),
            Err(other) => return Err(other),
        };
        Ok(Some(Voucher { token: None, image: Some(peer.name.clone()), grant: image.grant(), fault }))
    }

    /// Notes whatever makes its names a matter for a person.
    pub(super) async fn note_doubts(&self, db: &mut Db, request: &mut Certificate) -> Result<()> {
        let name = &request.name;
        let mut warnings = Vec::new();
        if let Some(reserved) = self.reserved_name(db, request).await? {
            warnings.push(format!("{reserved} is a server's name, so its holder could pass for that server"));
        }
        if db.image(name).await?.is_some() {
            warnings.push(format!("{name} is the name of an image certificate"));
        }
        let live = db.certificates_live(name).await?;
        let rivals: Vec<_> = live.iter().filter(|other| is_rival(other, request)).collect();
        if let Some(rival) = rivals.iter().find(|rival| rival.ca == Ca::Own || !rival.superseded) {
            let place = if rival.ca == Ca::Site { " from the site's CA" } else { "" };
            warnings.push(format!("The name is in use: it has a valid certificate{place} for another key"));
        } else if let Some(record) = db.node_named(name).await?.map(|row| row.record)
            && !is_bootstrap(db, request).await?
        {
            let is_unproven = record.evidence.is_name_claimed || record.deactivated_at.is_some();
            if record.evidence.pin != Choice::default() && record.tombstone.is_none() {
                warnings.push("The name is in use: this machine would inherit that node's pin".into());
            } else if !is_unproven && db.certificate_last_issued(name).await?.is_none() {
                warnings.push("The name is in use: a node already reports under it".into());
            }
        }
        request.circumstances.is_name_taken = request.ca == Ca::Own && rivals.iter().any(|rival| rival.ca == Ca::Own);
        request.circumstances.warnings.extend(warnings);
        Ok(())
    }

    /// The first of its names that is a compiler's, a reader's or this server's.
    pub(super) async fn reserved_name(&self, db: &mut Db, request: &Certificate) -> Result<Option<String>> {
        let mut aliases = Vec::new();
        for compiler in &self.settings.compilers {
            let live = db.certificates_live(compiler).await?.into_iter().filter(|found| found.state == Signed);
            aliases.extend(live.flat_map(|found| found.claims.alt_names));
        }
        let is_reserved = |name: &&String| name.contains('*') || self.is_server_name(name) || aliases.contains(name);
        let as_address = Some(&request.name).filter(|name| name.parse::<IpAddr>().is_ok());
        Ok([&request.name].into_iter().chain(&request.claims.alt_names).find(is_reserved).or(as_address).cloned())
    }

    pub(crate) fn is_server_name(&self, name: &str) -> bool {
        let configured = [&self.settings.compilers, &self.settings.readers, &self.settings.ca.server_names];
        DEFAULT_SERVERS.contains(&name)
            || self.membership.knows_name(name)
            || configured.into_iter().flatten().any(|server| server == name)
    }
}

/// Such a token is for one name, and was handed to that very node.
async fn is_bootstrap(db: &mut Db, request: &Certificate) -> Result<bool> {
    match request.circumstances.voucher.as_ref().filter(|voucher| voucher.is_good()).and_then(|voucher| voucher.token) {
        Some(token) => Ok(db.enrolment_token_maker(token).await? == thenward_model::machines::machine::BOOTSTRAP),
        None => Ok(false),
    }
}

/// Whether `other` is a valid certificate for the request's name and another key.
pub(super) fn is_rival(other: &Certificate, request: &Certificate) -> bool {
    other.state == Signed && (other.key_fingerprint.is_none() || other.key_fingerprint != request.key_fingerprint)
}
