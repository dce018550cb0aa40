//! Finds whom a listener's refusal is to be recorded under.

use std::net::IpAddr;

use thenward_core::{Actor, Result, secret};
use thenward_model::core::audit::{ActorKind, Author, RefusalKind, TokenId};

use crate::Audit;

/// A request that a listener has refused.
pub struct RefusedRequest {
    pub kind: RefusalKind,
    pub address: IpAddr,
    /// What was asked for, such as `DELETE /api/v1/users/ann`.
    pub target: String,
    /// What the caller was told.
    pub reason: String,
}

/// What a refused caller presented, whether or not it is still good.
pub enum Presented<'a> {
    /// A session, which stands for this actor.
    Session(&'a Actor),
    ApiToken(&'a str),
    ChefToken(&'a str),
    /// A client certificate, by the name in it.
    Certificate(&'a str),
    Nothing,
}

impl Audit {
    /// Records a refusal under whoever presented the credential. One that is not known is a stranger's.
    pub async fn note_refusal(&self, presented: Presented<'_>, request: RefusedRequest) {
        let RefusedRequest { kind, address, target, reason } = request;
        let author = self.author_of(presented, address).await.inspect_err(thenward_core::Error::log);
        let author = author.ok().flatten().unwrap_or_else(|| Author::stranger(address));
        self.core.note_refusal(author, kind, &target, &reason);
    }

    async fn author_of(&self, presented: Presented<'_>, address: IpAddr) -> Result<Option<Author>> {
        let author = |name, kind, token| Author { name, kind, address: Some(address), token };
        Ok(match presented {
            Presented::Session(actor) => actor.author(),
            Presented::ApiToken(token) => {
                let found = self.core.read().token_with_digest(&secret::digest(token.trim())).await?;
                found.map(|token| author(token.name, ActorKind::Token, Some(TokenId::Api(token.id))))
            }
            Presented::ChefToken(token) => {
                let found = self.core.read().chef_token(&secret::digest(token.trim())).await?;
                found
                    .map(|token| token.id)
                    .map(|id| author(format!("Chef token {id}"), ActorKind::Token, Some(TokenId::Chef(id))))
            }
            Presented::Certificate(name) => Some(author(name.to_owned(), ActorKind::Certificate, None)),
            Presented::Nothing => None,
        })
    }
}
