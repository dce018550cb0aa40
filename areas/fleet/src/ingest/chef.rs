//! Takes in Chef's reports, and decides who may report for which node.

use thenward_core::{Error, Result, secret};
use thenward_model::ca::certificate::CertificateState;
use thenward_model::core::text::shorten;
use thenward_model::fleet::node::Tool;
use thenward_pki::Peer;
use thenward_wire::chef::{self, Message};

use super::{Ingest, check_node_name};
use crate::chef_tokens::find_chef_token;
use crate::update::Route;

/// A sender of Chef's reports whose token or certificate has been checked.
#[derive(Debug)]
pub struct ChefSender {
    /// The node that the sender's token was made for.
    token_for: Option<String>,
    /// The node that the sender's certificate names. An image's shared certificate names none.
    certificate_for: Option<String>,
    has_shared_token: bool,
}

impl Ingest {
    /// Authenticates a sender by its Chef token, its client certificate or both.
    pub async fn chef_sender(&self, token: Option<&str>, peer: Option<&Peer>) -> Result<ChefSender> {
        let mut db = self.core.read();
        let mut sender = ChefSender { token_for: None, certificate_for: None, has_shared_token: false };
        if let Some(peer) = peer {
            self.certificates.check_certificate(&mut db, peer).await?;
            if db.image(&peer.name).await?.is_none() {
                sender.certificate_for = Some(peer.name.clone());
            }
        }
        let digest = secret::digest(token.unwrap_or_default().trim());
        match find_chef_token(&mut db, &digest).await? {
            Some(token) if token.suspended && sender.certificate_for.is_some() => {}
            Some(token) if token.suspended => {
                let why = "That Chef token is suspended since a backup was restored, until an admin confirms it";
                return Err(Error::Unauthenticated(why));
            }
            Some(token) => {
                sender.has_shared_token = token.node.is_none();
                sender.token_for = token.node;
            }
            // In solo mode Chef reports only if it has some token, so an unknown one does not spoil a certificate.
            None if sender.certificate_for.is_some() => {}
            None => {
                let advice = "Send a Chef token as “x-data-collector-token”, or a client certificate";
                return Err(Error::Unauthenticated(advice));
            }
        }
        Ok(sender)
    }

    /// Takes a message from Chef's data collector. The start of a run is only authorized, and its end is stored.
    pub async fn submit_chef(&self, sender: &ChefSender, message: Message) -> Result<()> {
        match message {
            Message::Start { node } => {
                self.authorize_chef(sender, &node).await?;
                Ok(())
            }
            Message::End { node, submissions } => {
                let route = self.authorize_chef(sender, &node).await?;
                self.intake.store(route, submissions).await
            }
            Message::Other => Ok(()),
        }
    }

    /// Shows on a node's page that its message was turned away. `start` is as much of the message as was read.
    pub async fn note_chef_refusal(&self, sender: &ChefSender, start: &[u8], reason: &str) -> Result<()> {
        let node = chef::sender(start).or_else(|| sender.token_for.clone()).or_else(|| sender.certificate_for.clone());
        let Some(node) = node else { return Ok(()) };
        let route = self.authorize_chef(sender, &node).await?;
        self.intake.store_refusal(route, &node, reason).await
    }

    /// Fails unless the sender may report for the node. The route says whether anything vouches for the node's name.
    async fn authorize_chef(&self, sender: &ChefSender, node: &str) -> Result<Route> {
        check_node_name(node)?;
        if sender.token_for.as_deref() == Some(node) {
            return Ok(Route::Chef { is_name_claimed: false });
        }
        let refuse = |why: &str| Err(Error::Forbidden(format!("You may not report for {}: {why}", shorten(node, 253))));
        let has_own_certificate = sender.certificate_for.as_deref() == Some(node);
        if !sender.has_shared_token && !has_own_certificate {
            return refuse("this token or certificate belongs to another node");
        }
        let mut db = self.core.read();
        let record = db.node_named(node).await?.map(|row| row.record).unwrap_or_default();
        // Otherwise a Puppet node could undo its deactivation, and overwrite what its compiler has said of it.
        if record.tool == Some(Tool::Puppet) {
            return refuse("Puppet manages that node, so it needs a token made for it");
        }
        if has_own_certificate {
            return Ok(Route::Chef { is_name_claimed: false });
        }
        let node_has_certificate =
            record.agent_version.is_some() || db.certificate_named(node, CertificateState::Signed).await?.is_some();
        if node_has_certificate || db.chef_token_exists_for(node).await? {
            return refuse("a shared token is only for Chef nodes with no token or certificate of their own");
        }
        Ok(Route::Chef { is_name_claimed: true })
    }
}
