//! Who sends the fleet's data, and the tokens that Chef sends it with.

use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_model::fleet::node::Tool;
use thenward_model::fleet::source::{ChefToken, Sources};

use crate::{Actor, Error, Result, Services, secret};

const TOKEN_PREFIX: &str = "thc_";

impl Services {
    pub async fn sources(&self, actor: &Actor) -> Result<Sources> {
        actor.require(Permission::Read)?;
        let following = self.following(actor).await?;
        let chef_tokens = self.store.read().chef_tokens().await?;
        let fleet = self.fleet(&[]).await?;
        let count = |tool| fleet.active().filter(|row| row.node.tool == Some(tool)).count() as u64;
        Ok(Sources {
            compilers: self.settings.compilers.clone(),
            readers: self.settings.readers.clone(),
            puppet_nodes: count(Tool::Puppet),
            chef_nodes: count(Tool::Chef),
            following,
            chef_tokens,
            queues: self.queue_statuses(),
            retention_days: self.settings.retention.num_days().unsigned_abs(),
        })
    }

    /// The token itself cannot be had again.
    pub async fn create_chef_token(&self, actor: &Actor, node: Option<&str>) -> Result<ChefToken> {
        let who = actor.require(Permission::Administer)?;
        node.map(crate::ingest::check_name).transpose()?;
        let token = format!("{TOKEN_PREFIX}{}", secret::generate());
        let mut write = self.write_for(actor).await?;
        let created = write.chef_token_create(&secret::digest(&token), node, who).await?;
        let message =
            format!("Chef token {} was made for {}", created.id, node.unwrap_or("any node with none of its own"));
        write
            .events_append(
                Some(who),
                [NewEvent::new(EventKind::TokenCreated, message).changing(created.id, (), &created)],
            )
            .await?;
        write.commit().await?;
        Ok(ChefToken { token: Some(token), ..created })
    }

    pub async fn delete_chef_token(&self, actor: &Actor, id: i64) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.write_for(actor).await?;
        let before = write.chef_token_delete(id).await?.ok_or_else(|| Error::no_such("Chef token", id))?;
        write
            .events_append(
                Some(who),
                [NewEvent::new(EventKind::TokenDeleted, format!("Chef token {id} was deleted")).changing(
                    id,
                    before,
                    (),
                )],
            )
            .await?;
        Ok(write.commit().await?)
    }
}
