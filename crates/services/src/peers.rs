//! What a client certificate is worth. TLS has already checked that our CA, or the site's, signed it.

use thenward_model::ca::certificate::Certificate;
use thenward_model::ca::certificate::CertificateState::{Expired, Revoked, Signed};
use thenward_model::core::event::EventFilter;
use thenward_model::core::text::shorten;
use thenward_pki::Peer;
use thenward_store::Db;

use crate::agents::Link;
use crate::{Actor, Error, Result, Services};

impl Services {
    pub async fn actor_of_peer(&self, peer: Option<&Peer>, address: std::net::IpAddr) -> Result<Actor> {
        let peer = required(peer)?;
        self.check_certificate(&mut self.store.read(), peer).await?;
        Ok(match peer.name.clone() {
            name if self.settings.compilers.contains(&name) => Actor::Compiler(name, address),
            name if self.settings.readers.contains(&name) => Actor::Reader(name),
            name => Actor::Node(name),
        })
    }

    pub(crate) async fn check_certificate(&self, db: &mut Db, peer: &Peer) -> Result<()> {
        let refuse = |why: String| Err(Error::Forbidden(why));
        let state = match self.authority().is_issuer_of(peer) {
            true => match db.certificate_by_serial(&peer.serial).await?.filter(|found| found.name == peer.name) {
                Some(found) => found.state,
                None => return refuse(format!("This CA has no record of the certificate of {}", peer.name)),
            },
            false => match self.site_ca.is_revoked(peer) {
                Some(true) => Revoked,
                Some(false) if self.has_another_server_revoked(db, peer).await? => Revoked,
                Some(false) if peer.expires_at <= thenward_store::now() => Expired,
                Some(false) => Signed,
                None => return refuse(format!("There is no CRL of the CA that signed for {}", peer.name)),
            },
        };
        if state == Signed { Ok(()) } else { refuse(format!("The certificate of {} is {state}", peer.name)) }
    }

    /// At the site's CA, whose CRL this one has yet to fetch again.
    async fn has_another_server_revoked(&self, db: &mut Db, peer: &Peer) -> Result<bool> {
        let is_it = |last: Certificate| last.state == Revoked && last.serial.as_ref() == Some(&peer.serial);
        Ok(self.membership.has_company() && db.certificate_last_issued(&peer.name).await?.is_some_and(is_it))
    }

    /// Whether the holder may be the agent of `node`. Gives the name of its certificate, if that is a shared one.
    pub(crate) async fn check_agent(&self, db: &mut Db, peer: &Peer, node: &str) -> Result<Option<String>> {
        self.check_certificate(db, peer).await?;
        match db.image(&peer.name).await? {
            None if peer.name == node => Ok(None),
            None => {
                Err(Error::Forbidden(format!("This certificate is for {}, not for {}", peer.name, shorten(node, 253))))
            }
            image => self.check_sharing(db, &peer.name, image.as_ref(), node).await.map(|()| Some(peer.name.clone())),
        }
    }

    pub(crate) async fn check_link(&self, db: &mut Db, link: &Link) -> Result<Option<String>> {
        match &link.peer {
            Some(peer) => self.check_agent(db, peer, &link.node).await,
            None => {
                db.host(&link.node).await?.map(|_| None).ok_or(Error::Forbidden("It is no longer an SSH host".into()))
            }
        }
    }

    /// Hangs up on the agents that hold these names' certificates, or stand for them, and may no longer.
    pub(crate) async fn review_agents(&self, names: &[String]) -> Result<()> {
        let is_named =
            |link: &Link| link.peer.iter().map(|peer| &peer.name).chain([&link.node]).any(|name| names.contains(name));
        self.review_links(is_named).await
    }

    async fn review_links(&self, is_in_doubt: impl Fn(&Link) -> bool) -> Result<()> {
        for link in self.links.matching(is_in_doubt) {
            match self.check_link(&mut self.store.read(), &link).await {
                Err(Error::Forbidden(why)) => link.close(why),
                checked => checked.map(drop)?,
            }
        }
        Ok(())
    }

    /// The same for what other processes have done since the event `after`. Gives the last event.
    pub async fn review_agents_after(&self, after: Option<i64>) -> Result<i64> {
        let mut db = self.store.read();
        let last = db.event_last_id().await?;
        let after = after.unwrap_or(last);
        self.review_agents(&db.certificate_event_nodes(after, last).await?).await?;
        let of_sharers = EventFilter { kinds: Some("image.*,node.decommissioned".into()), ..EventFilter::default() };
        if db.events_count(&of_sharers, None, after).await? > 0 {
            self.review_links(|link| link.peer.as_ref().is_some_and(|peer| peer.name != link.node)).await?;
        }
        Ok(last)
    }
}

pub(crate) fn required(peer: Option<&Peer>) -> Result<&Peer> {
    peer.ok_or_else(|| Error::Forbidden("This route needs a client certificate".into()))
}
