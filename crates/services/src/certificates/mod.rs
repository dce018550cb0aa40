//! Certificates: our own CA, and the one that a site may keep.
//!
//! A request comes in through [`requests`], is examined in [`circumstances`] and judged by the [`policy`]. What the
//! policy holds waits for [`decisions`].

mod authority;
mod circumstances;
mod decisions;
mod expiry;
mod images;
mod import;
mod policy;
mod program;
mod puppet;
mod remote;
mod requests;
mod restored;
mod revocation;
mod signing;
mod site;
mod tokens;

use std::collections::BTreeMap;
use std::path::PathBuf;

use chrono::TimeDelta;
use serde_json::json;
use thenward_model::ca::certificate::CertificateState::{Requested, Revoked, Signed};
use thenward_model::ca::certificate::{Certificate, CertificateFilter, RequestSource};
use thenward_model::core::event::{NewEvent, Subject};
use thenward_model::core::list::{DEFAULT_LIMIT, List, Paging};
use thenward_model::core::rights::Permission;

pub use self::authority::{OwnCa, recorded_key};
pub use self::import::{CaImport, Imported};
pub use self::remote::RemoteCa;
pub use self::requests::Sender;
pub use self::site::{SiteCa, SiteFiles};
use crate::{Actor, Result, Services, numbered_page};

const SOURCES_SHOWN: u32 = 20;

pub struct CaSettings {
    pub lifetime: TimeDelta,
    /// For those whose holders renew them by themselves, if it differs.
    pub renewing_lifetime: Option<TimeDelta>,
    /// Whether a compiler may sign alternative names through Puppet's API.
    pub allow_alt_names: bool,
    /// Those that a rule may ask, by name.
    pub programs: BTreeMap<String, PathBuf>,
    /// This server's, which like a compiler's are signed only by a person.
    pub server_names: Vec<String>,
    pub remote: Option<Box<dyn RemoteCa>>,
}

impl Default for CaSettings {
    fn default() -> Self {
        Self {
            lifetime: TimeDelta::days(5 * 365),
            renewing_lifetime: None,
            allow_alt_names: false,
            programs: BTreeMap::new(),
            server_names: Vec::new(),
            remote: None,
        }
    }
}

impl Services {
    /// Newest first.
    pub async fn certificates(
        &self,
        actor: &Actor,
        filter: &CertificateFilter,
        paging: &Paging,
    ) -> Result<List<Certificate>> {
        actor.require(Permission::ReadOwn)?;
        match &filter.name {
            Some(name) if !self.sees_node(actor, name).await? => return Ok(List::default()),
            Some(_) => {}
            None => drop(actor.require(Permission::Read)?),
        }
        Ok(self.store.read().certificates(filter, numbered_page(paging)?).await?)
    }

    /// As many of the waiting requests as make a page, from as many addresses as there are. Newest first.
    pub async fn queue(&self, actor: &Actor) -> Result<List<Certificate>> {
        actor.require(Permission::Read)?;
        let mut db = self.store.read();
        Ok(List {
            items: db.requests_in_turn(DEFAULT_LIMIT).await?,
            total: db.requests_count(None).await?.0,
            next: None,
        })
    }

    /// The addresses with the most requests waiting.
    pub async fn request_sources(&self, actor: &Actor) -> Result<Vec<RequestSource>> {
        actor.require(Permission::Read)?;
        Ok(self.store.read().request_sources(SOURCES_SHOWN).await?)
    }
}

/// That it has come into the state that it is in.
fn event(certificate: &Certificate) -> NewEvent {
    event_for(certificate, None)
}

fn event_for(
    Certificate { name, state, serial, fingerprint, claims, .. }: &Certificate,
    reason: Option<&str>,
) -> NewEvent {
    let before = json!({ "state": if *state == Revoked { Signed } else { Requested } });
    let after = json!({ "state": state, "serial": serial, "fingerprint": fingerprint, "claims": claims });
    let reason = reason.map(|reason| format!(". {reason}")).unwrap_or_default();
    NewEvent::of(Subject::Certificate, state, format!("A certificate for {name} was {state}{reason}"))
        .on_node(name)
        .changing(name, before, after)
}
