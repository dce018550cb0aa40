//! One calendar for every certificate, CA and CRL, and the events that come ahead of each.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use thenward_model::ca::certificate::{Ca, Certificate};
use thenward_model::ca::expiry::{CaStatus, Expiry, ExpiryFilter, ExpiryKind, Renewal, WARNING_DAYS};
use thenward_model::core::event::{NewEvent, Subject};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::fleet::node::{NodeState, Presence};
use thenward_pki::{Deadline, Issued};
use thenward_store::NodeRow;

use crate::{Actor, Error, Result, Services, lock, sliced_page};

const WARNED: &str = "expiry_warnings";
/// After this, a node that expired is no news.
const NEWS: TimeDelta = TimeDelta::days(30);

impl Services {
    pub async fn ca_status(&self, actor: &Actor) -> Result<CaStatus> {
        actor.require(Permission::Read)?;
        let mut months = BTreeMap::<_, BTreeMap<_, _>>::new();
        for expiry in self.certificate_expiries(None).await? {
            *months.entry(expiry.month().unwrap_or_default()).or_default().entry(expiry.renewal).or_default() += 1;
        }
        let infrastructure = self.infrastructure().await?;
        let authority = self.authority();
        Ok(CaStatus {
            fingerprint: authority.fingerprint().to_owned(),
            is_root: authority.is_root(),
            infrastructure,
            months,
            remote: self.remote_status(),
        })
    }

    /// Certificates, the soonest first, and last those whose expiry is not known.
    pub async fn expiries(&self, actor: &Actor, filter: &ExpiryFilter, paging: &Paging) -> Result<List<Expiry>> {
        actor.require(Permission::Read)?;
        let mut all = self.certificate_expiries(None).await?;
        let (start, size) = sliced_page(paging)?;
        all.retain(|it| filter.renewal.is_none_or(|renewal| it.renewal == renewal));
        all.retain(|it| filter.month.is_none() || it.month() == filter.month);
        Ok(List::slice(all, start, size))
    }

    /// Records an event for each that has come within 90, 30, 7 or 0 days since the last time.
    pub async fn announce_expiries(&self) -> Result<()> {
        let alarms = self.alarms().await?;
        let mut write = self.store.write().await?;
        let warned: BTreeMap<String, Option<u32>> = write.setting(WARNED).await?.unwrap_or_default();
        let key = |it: &Expiry| {
            format!("{} {} {} {}", it.ca, it.kind, it.name, it.expires_at.unwrap_or_default().timestamp())
        };
        write
            .events_append(None, alarms.iter().filter(|it| warned.get(&key(it)) != Some(&it.alarm)).map(warning))
            .await?;
        let warned: BTreeMap<_, _> = alarms.iter().map(|it| (key(it), it.alarm)).collect();
        write.setting_put(WARNED, &warned).await?;
        Ok(write.commit().await?)
    }

    /// What needs a person: a whole fleet's troubles first, then the soonest.
    pub async fn alarms(&self) -> Result<Vec<Expiry>> {
        let now = thenward_store::now();
        let mut alarms = self.infrastructure().await?;
        alarms.extend(self.certificate_expiries(Some(now + TimeDelta::days(WARNING_DAYS[0].into()))).await?);
        alarms.retain(|it| it.alarm.is_some() && (it.kind != ExpiryKind::Node || it.expires_at > Some(now - NEWS)));
        alarms.sort_by_key(|it| (it.kind == ExpiryKind::Node, it.expires_at));
        Ok(alarms)
    }

    /// Of our own chain and its CRLs.
    pub async fn deadlines(&self) -> Result<Vec<Deadline>> {
        let (lists, _) = self.revocation_lists().await?;
        thenward_pki::deadlines(self.authority().chain(), &lists).map_err(Error::internal)
    }

    pub(crate) async fn infrastructure(&self) -> Result<Vec<Expiry>> {
        let own = self.deadlines().await?;
        // The first CRL is the one that we sign.
        let own_list = own.iter().position(|deadline| deadline.kind == ExpiryKind::Crl);
        let renewal = |position| if Some(position) == own_list { Renewal::Automatic } else { Renewal::Manual };
        let own = own.into_iter().enumerate().map(|(position, deadline)| expiry(Ca::Own, deadline, renewal(position)));
        let server =
            lock(&self.ca.server).as_ref().map(|issued| expiry(Ca::Own, server_deadline(issued), Renewal::Automatic));
        let site = self.site_ca.deadlines().into_iter().map(|deadline| expiry(Ca::Site, deadline, Renewal::Manual));
        Ok(own.chain(server).chain(site).collect())
    }

    async fn certificate_expiries(&self, before: Option<DateTime<Utc>>) -> Result<Vec<Expiry>> {
        let mut db = self.store.read();
        let certificates = db.certificates_expiring(before).await?;
        if certificates.is_empty() {
            return Ok(Vec::new());
        }
        let images = db.images().await?;
        let fleet = self.fleet(&[]).await?;

        let weigh = |certificate: Certificate| {
            let kind = match &certificate.name {
                name if images.contains_key(name) => ExpiryKind::Image,
                name if self.is_server_name(name) => ExpiryKind::Server,
                _ => ExpiryKind::Node,
            };
            certificate_expiry(kind, fleet.named(&certificate.name).map(AsRef::as_ref), certificate)
        };
        let mut all: Vec<_> = certificates.into_iter().map(weigh).collect();
        all.sort_by(|one, other| order(one).cmp(&order(other)));
        Ok(all)
    }
}

pub(super) fn server_deadline(Issued { peer, .. }: &Issued) -> Deadline {
    Deadline { kind: ExpiryKind::Server, name: peer.name.clone(), at: Some(peer.expires_at) }
}

fn order(expiry: &Expiry) -> (bool, Option<DateTime<Utc>>, &str) {
    (expiry.expires_at.is_none(), expiry.expires_at, &expiry.name)
}

fn expiry(ca: Ca, Deadline { kind, name, at }: Deadline, renewal: Renewal) -> Expiry {
    let alarm = at.filter(|_| renewal == Renewal::Manual).and_then(alarm);
    Expiry { kind, ca, name, serial: None, expires_at: at, renewal, has_agent: false, alarm }
}

fn certificate_expiry(kind: ExpiryKind, node: Option<&NodeRow>, certificate: Certificate) -> Expiry {
    let is_dead = |row: &NodeRow| {
        let is_long_offline =
            row.node.presence == Presence::Offline && thenward_store::now() - row.node.presence_since > NEWS;
        let is_quiet = row.node.state == NodeState::Silent || (row.node.state == NodeState::New && is_long_offline);
        row.record.deactivated_at.is_some() || (is_quiet && row.node.presence != Presence::Online)
    };
    let has_agent = node.is_some_and(|row| row.record.agent_version.is_some());
    let renewal = match kind {
        ExpiryKind::Node if node.is_some_and(is_dead) => Renewal::Unused,
        ExpiryKind::Image => Renewal::Manual,
        _ if certificate.ca == Ca::Own && (certificate.claims.renews || has_agent) => Renewal::Automatic,
        _ => Renewal::Manual,
    };
    let Certificate { ca, name, serial, expires_at, decided_at, .. } = certificate;
    // One that renews itself does so with a third of its time left, so it is worth a word only when it has failed to.
    let is_overdue = |at: &DateTime<Utc>| {
        *at - thenward_store::now() < ((*at - decided_at.unwrap_or_default()) / 10).min(TimeDelta::days(7))
    };
    let overdue = expires_at.filter(|at| renewal == Renewal::Automatic && is_overdue(at)).and_then(alarm);
    let expiry = expiry(ca, Deadline { kind, name, at: expires_at }, renewal);
    Expiry { serial, has_agent, alarm: expiry.alarm.or(overdue), ..expiry }
}

fn alarm(at: DateTime<Utc>) -> Option<u32> {
    WARNING_DAYS.into_iter().rfind(|days| at <= thenward_store::now() + TimeDelta::days((*days).into()))
}

fn warning(expiry: &Expiry) -> NewEvent {
    let date = expiry.expires_at.unwrap_or_default().date_naive();
    let (what, predicate) = match expiry.alarm {
        Some(days @ 1..) => ("expiring", format!("expires within {days} days, on {date}")),
        _ => ("expired", format!("expired on {date}")),
    };
    let message = format!("{} {predicate}", expiry.subject());
    match expiry.kind {
        ExpiryKind::Ca | ExpiryKind::Crl => NewEvent::of(Subject::Ca, what, message),
        _ => NewEvent::of(Subject::Certificate, what, message).on_node(&expiry.name),
    }
}
