//! Who sends the fleet's data, and the tokens that Chef sends it with.

use std::sync::Arc;

use chrono::TimeDelta;
use thenward_core::{Actor, Core, Error, Result, secret};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::own_secret::CHEF_TOKEN_PREFIX;
use thenward_model::core::rights::Permission;
use thenward_model::fleet::node::Tool;
use thenward_model::fleet::source::{self, ChefToken, CutOverCheck, Following};

use crate::following::{CutOver, FollowedPuppetDb};
use crate::{NodeIndex, NoticeQueues, check_node_name};

/// The use cases for the sources of the fleet's data.
pub struct Sources {
    pub(crate) core: Arc<Core>,
    index: Arc<NodeIndex>,
    followed: Arc<FollowedPuppetDb>,
    cut_over: CutOver,
    notice_queues: Arc<NoticeQueues>,
    retention: TimeDelta,
}

impl Sources {
    pub(crate) fn new(
        core: Arc<Core>,
        index: Arc<NodeIndex>,
        followed: Arc<FollowedPuppetDb>,
        cut_over: CutOver,
        notice_queues: Arc<NoticeQueues>,
        retention: TimeDelta,
    ) -> Arc<Self> {
        Arc::new(Self { core, index, followed, cut_over, notice_queues, retention })
    }

    /// Describes every source, with the number of active nodes that each tool reports for.
    pub async fn sources(&self, actor: &Actor) -> Result<source::Sources> {
        actor.require(Permission::Read)?;
        let following = self.following(actor).await?;
        let chef_tokens = self.core.read().chef_tokens().await?;
        let snapshot = self.index.snapshot().await?;
        let count_nodes = |tool| snapshot.active().filter(|row| row.node.tool == Some(tool)).count() as u64;
        let names = self.core.names();
        Ok(source::Sources {
            compilers: names.compilers.clone(),
            readers: names.readers.clone(),
            puppet_nodes: count_nodes(Tool::Puppet),
            chef_nodes: count_nodes(Tool::Chef),
            following,
            chef_tokens,
            queues: self.notice_queues.statuses(),
            retention_days: self.retention.num_days().unsigned_abs(),
        })
    }

    /// How far the import from the followed PuppetDB has got. The answer is `None` if none is followed.
    pub async fn following(&self, actor: &Actor) -> Result<Option<Following>> {
        actor.require(Permission::Read)?;
        let Some(url) = self.followed.url() else { return Ok(None) };
        let last_check = self.cut_over.last_check(&url).await?;
        Ok(Some(Following { last_check, ..self.followed.status() }))
    }

    /// Compares our exports with the followed PuppetDB's, to show whether compilers can safely be pointed at us.
    pub async fn check_cut_over(&self, actor: &Actor) -> Result<CutOverCheck> {
        let who = actor.require(Permission::Operate)?;
        self.cut_over.check(who).await
    }

    /// Makes a token for one node, or a shared token. Only this answer has the token's text.
    pub async fn create_chef_token(&self, actor: &Actor, node: Option<&str>) -> Result<ChefToken> {
        let who = actor.require(Permission::Administer)?;
        let node = node.map(str::to_ascii_lowercase);
        let node = node.as_deref();
        if let Some(node) = node {
            check_node_name(node)?;
        }
        let token = format!("{CHEF_TOKEN_PREFIX}{}", secret::generate());
        let mut write = self.core.write_for(actor).await?;
        let created = write.chef_token_create(&secret::digest(&token), node, (who, actor.as_owner())).await?;
        let holder = node.unwrap_or("any node with none of its own");
        let message = format!("Chef token {} was made for {holder}", created.id);
        let event = NewEvent::new(EventKind::TokenCreated, message).changing(created.id, (), &created);
        write.events_append(Some(who), [event]).await?;
        write.commit().await?;
        Ok(ChefToken { token: Some(token), ..created })
    }

    pub async fn delete_chef_token(&self, actor: &Actor, id: i64) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.core.write_for(actor).await?;
        let deleted = write.chef_token_delete(id).await?.ok_or_else(|| Error::no_such("Chef token", id))?;
        let event = NewEvent::new(EventKind::TokenDeleted, format!("Chef token {id} was deleted"));
        write.events_append(Some(who), [event.changing(id, deleted, ())]).await?;
        Ok(write.commit().await?)
    }
}
