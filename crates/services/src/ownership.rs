//! Joins every area's owned things, so that one transaction can end, pause or hand over all of an account's.

use std::collections::HashSet;
use std::sync::Arc;

use thenward_access::Ownership;
use thenward_ca::OwnedEnrolmentTokens;
use thenward_core::Result;
use thenward_core::owners::{Need, Possession, Possessions};
use thenward_executions::acting::{self, Actable};
use thenward_fleet::OwnedChefTokens;
use thenward_model::access::account::AccountId;
use thenward_model::access::ownership::OwnedKind;
use thenward_store::{Db, Write};

pub(crate) fn of_every_area() -> Arc<Ownership> {
    Ownership::new(vec![Arc::new(OwnedEnrolmentTokens), Arc::new(OwnedChefTokens), Arc::new(OwnedAutomation)])
}

/// The things that act by themselves, and are paused when their owner loses the right for them.
struct OwnedAutomation;

#[async_trait::async_trait]
impl Possessions for OwnedAutomation {
    fn kinds(&self) -> &'static [OwnedKind] {
        &[OwnedKind::Trigger, OwnedKind::Group, OwnedKind::HealthCheck, OwnedKind::Execution]
    }

    async fn list(&self, db: &mut Db) -> Result<Vec<Possession>> {
        Ok(acting::all(db).await?.into_iter().map(possession).collect())
    }

    /// The executions area finds what is no longer covered by itself, and words the reason that its pages show.
    async fn stop(&self, write: &mut Write, who: &str, _things: &[&Possession], _why: &str) -> Result<()> {
        acting::pause_uncovered(write, Some(who)).await
    }

    async fn hand_over(
        &self,
        write: &mut Write,
        who: &str,
        things: &[&Possession],
        (owner, _): (AccountId, &str),
    ) -> Result<()> {
        let chosen: HashSet<_> = things.iter().map(|thing| (thing.kind, thing.id.clone())).collect();
        for item in acting::all(write).await? {
            if chosen.contains(&(item.kind(), item.id.key())) {
                acting::hand_over(write, &item, owner, who).await?;
            }
        }
        Ok(())
    }
}

fn possession(item: Actable) -> Possession {
    Possession {
        kind: item.kind(),
        id: item.id.key(),
        name: item.name.clone(),
        owner: item.owner,
        is_paused: item.paused.is_some(),
        maker: None,
        starter: item.starter.as_ref().map(|starter| (starter.kind(), starter.key())),
        need: Need::Other(Box::new(move |rights| item.is_covered_by(rights))),
    }
}
