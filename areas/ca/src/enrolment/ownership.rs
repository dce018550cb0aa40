//! Enrolment tokens, as things that have an owner.

use thenward_core::Result;
use thenward_core::owners::{Need, Possession, Possessions, owner_may};
use thenward_model::access::account::AccountId;
use thenward_model::access::ownership::OwnedKind;
use thenward_model::ca::enrolment::EnrolmentToken;
use thenward_model::core::event::EventKind;
use thenward_model::core::rights::Permission;
use thenward_model::machines::machine::BOOTSTRAP;
use thenward_store::{Db, Write};

pub struct OwnedEnrolmentTokens;

#[async_trait::async_trait]
impl Possessions for OwnedEnrolmentTokens {
    fn kinds(&self) -> &'static [OwnedKind] {
        &[OwnedKind::EnrolmentToken]
    }

    async fn list(&self, db: &mut Db) -> Result<Vec<Possession>> {
        let possession = |token: EnrolmentToken| {
            let role = token.role.as_ref().map(|role| format!(" as {role}")).unwrap_or_default();
            let name = format!("{}{role}", token.names.as_deref().unwrap_or("any name"));
            let need = Need::Permission(permission_for(&token));
            Possession::new(OwnedKind::EnrolmentToken, token.id, name, token.owner_id, need)
        };
        Ok(db.enrolment_tokens_usable().await?.into_iter().map(possession).collect())
    }

    async fn stop(&self, write: &mut Write, who: &str, things: &[&Possession], why: &str) -> Result<()> {
        for thing in things {
            write.enrolment_token_revoke(thing.number()?).await?;
            write.events_append(Some(who), [thing.ended(EventKind::TokenRevoked, why)]).await?;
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
            write.enrolment_token_set_owner(thing.number()?, owner).await?;
            thing.record_handover(write, who, name).await?;
        }
        Ok(())
    }
}

/// Says why a token is no good now, if it is not, in words that follow "Its enrolment token".
pub(crate) async fn token_fault(db: &mut Db, token: &EnrolmentToken) -> Result<Option<&'static str>> {
    if let Some(fault) = token.state.fault() {
        return Ok(Some(fault));
    }
    let is_covered = owner_may(db, token.owner_id, permission_for(token)).await?;
    Ok((!is_covered).then_some("has an owner who may no longer enrol nodes"))
}

/// A step makes a bootstrap token for one machine, so the right to run that step is enough for it.
fn permission_for(token: &EnrolmentToken) -> Permission {
    if token.created_by == BOOTSTRAP { Permission::Run } else { Permission::Sign }
}
