//! API tokens and invitations, as things that have an owner.

use thenward_core::Result;
use thenward_core::owners::{Need, Possession, Possessions};
use thenward_model::access::account::{AccountId, ApiToken};
use thenward_model::access::ownership::OwnedKind;
use thenward_model::core::event::EventKind;
use thenward_model::core::rights::Permission;
use thenward_store::{Db, UserRow, Write};

pub(super) struct Credentials;

#[async_trait::async_trait]
impl Possessions for Credentials {
    fn kinds(&self) -> &'static [OwnedKind] {
        &[OwnedKind::ApiToken, OwnedKind::Invitation]
    }

    async fn list(&self, db: &mut Db) -> Result<Vec<Possession>> {
        let now = db.now();
        let tokens = db.tokens_unrevoked().await?.into_iter().map(|token| {
            let ApiToken { id, name, rights, owner_id, maker, is_handed_over, expires_at, .. } = token;
            // A token that another token owns ends or goes on with that one.
            let is_for_another = matches!(owner_id, Some(AccountId::User(_))) && owner_id != maker;
            let maker = maker.filter(|_| is_for_another && !is_handed_over);
            let need = Need::Token { id, rights, has_expired: expires_at <= now };
            Possession { maker, ..Possession::new(OwnedKind::ApiToken, id, name, owner_id, need) }
        });
        let has_link = |user: &UserRow| user.link.as_ref().is_some_and(|(_, expires_at)| *expires_at > now);
        let invitations = db.users().await?.into_iter().filter(has_link).map(|user| {
            let need = Need::Permission(Permission::Administer);
            Possession::new(OwnedKind::Invitation, &user.name, user.name.clone(), user.link_owner, need)
        });
        Ok(tokens.chain(invitations).collect())
    }

    async fn stop(&self, write: &mut Write, who: &str, things: &[&Possession], why: &str) -> Result<()> {
        for thing in things {
            let kind = if let Need::Token { id, .. } = thing.need {
                write.token_revoke(id).await?;
                EventKind::TokenRevoked
            } else {
                write.user_end_link(&thing.id).await?;
                EventKind::UserChanged
            };
            write.events_append(Some(who), [thing.ended(kind, why)]).await?;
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
            match thing.need {
                Need::Token { id, .. } => write.token_hand_over(id, owner).await?,
                _ => write.user_set_link_owner(&thing.id, Some(owner)).await?,
            }
            thing.record_handover(write, who, name).await?;
        }
        Ok(())
    }
}
