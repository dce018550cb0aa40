//! When every certificate, CA and CRL expires, and which of them need a person.

mod warnings;

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use thenward_core::{Core, Result};
use thenward_fleet::NodeIndex;
use thenward_model::ca::certificate::{Ca, Certificate};
use thenward_model::ca::expiry::{Expiry, ExpiryKind, Renewal, WARNING_DAYS};
use thenward_model::fleet::node::{NodeState, Presence};
use thenward_pki::{Deadline, Issued};
use thenward_store::NodeRow;

pub(crate) use self::warnings::ExpiryWarnings;
use crate::{OwnCa, TlsIdentity, Verifier};

/// A node's certificate raises an alarm for this long after it has expired.
const ALARM_AFTER_EXPIRY: TimeDelta = TimeDelta::days(30);
/// A node that has never reported is taken to be gone once it has been offline for this long.
const UNUSED_AFTER_OFFLINE: TimeDelta = TimeDelta::days(30);
/// An automatic renewal is overdue with a tenth of the lifetime left, but never with more than this left.
const MAX_OVERDUE_MARGIN: TimeDelta = TimeDelta::days(7);

/// Works out expiries for pages, metrics and the doctor. It checks no permissions, and reads the index of nodes.
pub struct Expiries {
    core: Arc<Core>,
    own_ca: Arc<OwnCa>,
    verifier: Arc<Verifier>,
    tls: Arc<TlsIdentity>,
    index: Arc<NodeIndex>,
}

impl Expiries {
    pub(crate) fn new(
        core: Arc<Core>,
        own_ca: Arc<OwnCa>,
        verifier: Arc<Verifier>,
        tls: Arc<TlsIdentity>,
        index: Arc<NodeIndex>,
    ) -> Arc<Self> {
        Arc::new(Self { core, own_ca, verifier, tls, index })
    }

    /// Lists the expiries that need a person: first those that affect the whole fleet, and then the soonest.
    pub async fn alarms(&self) -> Result<Vec<Expiry>> {
        let now = self.core.now();
        let horizon = now + TimeDelta::days(WARNING_DAYS[0].into());
        let mut alarms = self.infrastructure().await?;
        alarms.extend(self.of_certificates(Some(horizon)).await?);
        alarms.retain(|expiry| {
            let is_stale = expiry.kind == ExpiryKind::Node && expiry.expires_at <= Some(now - ALARM_AFTER_EXPIRY);
            expiry.alarm.is_some() && !is_stale
        });
        alarms.sort_by_key(|expiry| (expiry.kind == ExpiryKind::Node, expiry.expires_at));
        Ok(alarms)
    }

    /// Says when the certificates and CRLs of Thenward's own chain expire.
    pub async fn deadlines(&self) -> Result<Vec<Deadline>> {
        self.own_ca.deadlines(&self.core).await
    }

    /// Lists the expiries of both CAs' chains and CRLs, and of this server's certificates.
    pub async fn infrastructure(&self) -> Result<Vec<Expiry>> {
        let own_deadlines = self.deadlines().await?;
        let now = self.core.now();
        // The first CRL is the one that Thenward signs, and so renews.
        let own_crl = own_deadlines.iter().position(|deadline| deadline.kind == ExpiryKind::Crl);
        let mut expiries = Vec::new();
        for (position, deadline) in own_deadlines.into_iter().enumerate() {
            let renewal = if Some(position) == own_crl { Renewal::Automatic } else { Renewal::Manual };
            expiries.push(deadline_expiry(Ca::Own, deadline, renewal, now));
        }
        if let Some(deadline) = self.tls.deadline() {
            expiries.push(deadline_expiry(Ca::Own, deadline, Renewal::Automatic, now));
        }
        for deadline in self.verifier.site_trust().deadlines() {
            expiries.push(deadline_expiry(Ca::Site, deadline, Renewal::Manual, now));
        }
        Ok(expiries)
    }

    /// Lists the expiries of the stored certificates, or of those that expire by `before`.
    ///
    /// The soonest come first, and those whose date is not known come last.
    pub(crate) async fn of_certificates(&self, before: Option<DateTime<Utc>>) -> Result<Vec<Expiry>> {
        let mut db = self.core.read();
        let certificates = db.certificates_expiring(before).await?;
        if certificates.is_empty() {
            return Ok(Vec::new());
        }
        let images = db.images().await?;
        let snapshot = self.index.snapshot().await?;
        let now = self.core.now();

        let mut expiries = Vec::with_capacity(certificates.len());
        for certificate in certificates {
            let kind = if images.contains_key(&certificate.name) {
                ExpiryKind::Image
            } else if self.core.is_server_name(&certificate.name) {
                ExpiryKind::Server
            } else {
                ExpiryKind::Node
            };
            let node = snapshot.named(&certificate.name).map(AsRef::as_ref);
            expiries.push(certificate_expiry(kind, node, certificate, now));
        }
        expiries.sort_by(|one, other| sort_key(one).cmp(&sort_key(other)));
        Ok(expiries)
    }
}

/// The deadline of a certificate that this server presents.
pub(crate) fn server_deadline(issued: &Issued) -> Deadline {
    Deadline { kind: ExpiryKind::Server, name: issued.peer.name.clone(), at: Some(issued.peer.expires_at) }
}

fn sort_key(expiry: &Expiry) -> (bool, Option<DateTime<Utc>>, &str) {
    (expiry.expires_at.is_none(), expiry.expires_at, &expiry.name)
}

fn deadline_expiry(ca: Ca, deadline: Deadline, renewal: Renewal, now: DateTime<Utc>) -> Expiry {
    let Deadline { kind, name, at: expires_at } = deadline;
    let alarm = expires_at.filter(|_| renewal == Renewal::Manual).and_then(|at| alarm_level(at, now));
    Expiry { kind, ca, name, serial: None, expires_at, renewal, has_agent: false, alarm }
}

fn certificate_expiry(
    kind: ExpiryKind,
    node: Option<&NodeRow>,
    certificate: Certificate,
    now: DateTime<Utc>,
) -> Expiry {
    let has_agent = node.is_some_and(|row| row.record.agent_version.is_some());
    let renewal = match kind {
        ExpiryKind::Node if node.is_some_and(|row| is_node_gone(row, now)) => Renewal::Unused,
        ExpiryKind::Image => Renewal::Manual,
        _ if certificate.ca == Ca::Own && (certificate.claims.renews || has_agent) => Renewal::Automatic,
        _ => Renewal::Manual,
    };
    let needs_person = match renewal {
        Renewal::Manual => true,
        Renewal::Automatic => is_renewal_overdue(&certificate, now),
        Renewal::Unused => false,
    };
    let Certificate { ca, name, serial, expires_at, .. } = certificate;
    let alarm = expires_at.filter(|_| needs_person).and_then(|at| alarm_level(at, now));
    Expiry { kind, ca, name, serial, expires_at, renewal, has_agent, alarm }
}

/// Whether a node seems no longer to exist, so that nobody needs to renew its certificate.
fn is_node_gone(row: &NodeRow, now: DateTime<Utc>) -> bool {
    let node = &row.node;
    let is_long_offline = node.presence == Presence::Offline && now - node.presence_since > UNUSED_AFTER_OFFLINE;
    let is_quiet = node.state == NodeState::Silent || (node.state == NodeState::New && is_long_offline);
    row.record.deactivated_at.is_some() || (is_quiet && node.presence != Presence::Online)
}

/// Whether a holder has failed to renew its certificate, which it normally does with a third of the lifetime left.
fn is_renewal_overdue(certificate: &Certificate, now: DateTime<Utc>) -> bool {
    let Some(expires_at) = certificate.expires_at else { return false };
    let lifetime = expires_at - certificate.decided_at.unwrap_or_default();
    expires_at - now < (lifetime / 10).min(MAX_OVERDUE_MARGIN)
}

/// The smallest of the [`WARNING_DAYS`] within which the expiry falls, if there is one.
fn alarm_level(expires_at: DateTime<Utc>, now: DateTime<Utc>) -> Option<u32> {
    WARNING_DAYS.into_iter().rfind(|days| expires_at <= now + TimeDelta::days((*days).into()))
}
