//! Chef tokens, as things that have an owner.

use thenward_core::Result;
use thenward_core::owners::{Need, Possession, Possessions, owner_may};
use thenward_model::access::account::AccountId;
use thenward_model::access::ownership::OwnedKind;
use thenward_model::core::event::EventKind;
use thenward_model::core::rights::Permission;
use thenward_model::fleet::source::ChefToken;
use thenward_store::{Db, Write};

/// What the owner of a Chef token must be allowed.
const PERMISSION: Permission = Permission::Administer;

pub struct OwnedChefTokens;

#[async_trait::async_trait]
impl Possessions for OwnedChefTokens {
    fn kinds(&self) -> &'static [OwnedKind] {
        &[OwnedKind::ChefToken]
    }

    async fn list(&self, db: &mut Db) -> Result<Vec<Possession>> {
        let possession = |token: ChefToken| {
            let name = token.node.unwrap_or_else(|| "shared".into());
            Possession::new(OwnedKind::ChefToken, token.id, name, token.owner_id, Need::Permission(PERMISSION))
        };
        Ok(db.chef_tokens().await?.into_iter().map(possession).collect())
    }

    async fn stop(&self, write: &mut Write, who: &str, things: &[&Possession], why: &str) -> Result<()> {
        for thing in things {
            write.chef_token_delete(thing.number()?).await?;
            write.events_append(Some(who), [thing.ended(EventKind::TokenDeleted, why)]).await?;
        }
        Ok(())
    }

    async fn hand_over(
        &self,
        write: &mut Write,
        who: &str,
        things: &[&Possession],
        (owner, name): (AccountId, &str),
    ) -> Result<()> {
        for thing in things {
            write.chef_token_set_owner(thing.number()?, owner).await?;
            thing.record_handover(write, who, name).await?;
        }
        Ok(())
    }
}

/// Finds a Chef token by its digest. One whose owner could not make it today counts as unknown.
pub(crate) async fn find_chef_token(db: &mut Db, digest: &str) -> Result<Option<ChefToken>> {
    let Some(token) = db.chef_token(digest).await? else { return Ok(None) };
    // A suspended token is refused in its own words, although its owner is most likely suspended too.
    Ok((token.suspended || owner_may(db, token.owner_id, PERMISSION).await?).then_some(token))
}
