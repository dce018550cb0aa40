//! Who may report for a Chef node.

use thenward_model::ca::certificate::CertificateState;
use thenward_model::core::text::shorten;
use thenward_model::fleet::node::Tool;
use thenward_pki::Peer;
use thenward_wire::chef::{self, Message};

use super::prepare::{Change, Input};
use super::{Route, check_name};
use crate::{Error, Result, Services, secret};

/// Someone whose token or certificate has been checked.
#[derive(Debug)]
pub struct ChefSender {
    /// The nodes that its own token and its certificate are for.
    token_for: Option<String>,
    certificate_for: Option<String>,
    has_shared_token: bool,
}

impl Services {
    pub async fn chef_sender(&self, token: Option<&str>, peer: Option<&Peer>) -> Result<ChefSender> {
        let mut db = self.store.read();
        let mut sender = ChefSender { token_for: None, certificate_for: None, has_shared_token: false };
        if let Some(peer) = peer {
            self.check_certificate(&mut db, peer).await?;
            sender.certificate_for = db.image(&peer.name).await?.is_none().then(|| peer.name.clone());
        }
        // In solo mode Chef reports only with some token, so one that is not known does not spoil a certificate.
        match db.chef_token(&secret::digest(token.unwrap_or_default().trim())).await? {
            Some(token) => (sender.has_shared_token, sender.token_for) = (token.node.is_none(), token.node),
            None if sender.certificate_for.is_some() => {}
            None => {
                return Err(Error::Unauthenticated(
                    "Send a Chef token as “x-data-collector-token”, or a client certificate",
                ));
            }
        }
        Ok(sender)
    }

    pub async fn submit_chef(&self, sender: &ChefSender, message: Message) -> Result<()> {
        match message {
            Message::Start { node } => self.route_for(sender, &node).await.map(drop),
            Message::End { node, submissions } => self.take_in(self.route_for(sender, &node).await?, submissions).await,
            Message::Other => Ok(()),
        }
    }

    /// `start` is as much of the message as was read.
    pub async fn note_chef_refusal(&self, sender: &ChefSender, start: &[u8], reason: &str) -> Result<()> {
        let Some(node) = chef::sender(start).or_else(|| sender.token_for.clone().or(sender.certificate_for.clone()))
        else {
            return Ok(());
        };
        let route = self.route_for(sender, &node).await?;
        self.enqueue(vec![Input { node, route, change: Change::Refusal(reason.into()) }]).await
    }

    async fn route_for(&self, sender: &ChefSender, node: &str) -> Result<Route> {
        check_name(node)?;
        if sender.token_for.as_deref() == Some(node) {
            return Ok(Route::Chef { is_name_claimed: false });
        }
        let refuse = |why: &str| Err(Error::Forbidden(format!("You may not report for {}: {why}", shorten(node, 253))));
        let is_certified = sender.certificate_for.as_deref() == Some(node);
        if !sender.has_shared_token && !is_certified {
            return refuse("this token or certificate is another node's");
        }
        let mut db = self.store.read();
        let record = db.node_named(node).await?.map(|row| row.record).unwrap_or_default();
        // Or it could undo its deactivation, and what its compiler has said of it.
        if record.tool == Some(Tool::Puppet) {
            return refuse("it is Puppet's node, so it needs a token made for it");
        }
        if is_certified {
            return Ok(Route::Chef { is_name_claimed: false });
        }
        let has_certificate =
            record.agent_version.is_some() || db.certificate_named(node, CertificateState::Signed).await?.is_some();
        if has_certificate || db.chef_token_exists_for(node).await? {
            return refuse("a shared token is only for Chef nodes with no token or certificate of their own");
        }
        Ok(Route::Chef { is_name_claimed: true })
    }
}
