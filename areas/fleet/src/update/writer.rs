//! Opens nodes for changes, and caches the rules that give them their roles.

use std::sync::{Arc, Mutex};

use serde_json::Value;
use thenward_core::{Core, Error, Result, lock};
use thenward_model::JsonObject;
use thenward_model::core::event::EventKind;
use thenward_model::fleet::fact_blocklist::FactBlocklist;
use thenward_model::fleet::role_rules::RoleRules;
use thenward_store::{Db, NodeRow, Write};

use super::{NodeUpdate, PreparedFacts};
use crate::{WatchList, Watchers};

/// Opens a [`NodeUpdate`] inside a transaction. An update reads only through that transaction.
pub struct NodeWriter {
    pub(super) core: Arc<Core>,
    watchers: Arc<dyn Watchers>,
    blocklist: Arc<FactBlocklist>,
    cached_rules: Mutex<Option<CachedRules>>,
}

/// The roles' rules as of one revision of the definitions.
struct CachedRules {
    revision: i64,
    rules: Arc<RoleRules>,
}

impl NodeWriter {
    pub fn new(core: Arc<Core>, watchers: Arc<dyn Watchers>, blocklist: FactBlocklist) -> Arc<Self> {
        Arc::new(Self { core, watchers, blocklist: Arc::new(blocklist), cached_rules: Mutex::default() })
    }

    pub(crate) fn blocklist(&self) -> &Arc<FactBlocklist> {
        &self.blocklist
    }

    /// Opens a node by its name, and creates the node if it is new.
    pub async fn open<'a>(&'a self, write: &'a mut Write, name: &str) -> Result<NodeUpdate<'a>> {
        if let Some(row) = write.node_named(name).await? {
            return Ok(self.edit(write, row));
        }
        let row = write.node_create(name).await?;
        let mut update = self.edit(write, row);
        update.is_new = true;
        update.add_event(EventKind::NodeSeen, "made its first contact");
        update.read_certificate().await?;
        Ok(update)
    }

    /// Opens a node whose row the caller has. The row must be current in this transaction, since it is saved whole.
    pub fn edit<'a>(&'a self, write: &'a mut Write, row: NodeRow) -> NodeUpdate<'a> {
        NodeUpdate::new(self, write, row)
    }

    /// The committed roles, ready for placing and classifying nodes. Call this outside the writer lock.
    pub async fn role_rules(&self) -> Result<Arc<RoleRules>> {
        let mut db = self.core.read();
        let revision = db.definitions_revision().await?;
        self.role_rules_at(&mut db, revision).await
    }

    /// Prepares the facts that our own agent sends. Call this outside the writer lock.
    pub async fn prepare_agent_facts(&self, node: &str, mut facts: JsonObject) -> Result<PreparedFacts> {
        // Only a compiler may vouch for anything.
        facts.remove("trusted");
        let stored = self.core.read().facts_of_name(node).await?;
        // Changes to the agent's facts are worth keeping only where neither Puppet nor Chef reports any.
        let earlier = if stored.reported.is_none() { stored.agent } else { None };
        let watch_list = self.watch_list().await?;
        PreparedFacts::new(node, Value::from(facts).to_string(), earlier, &watch_list.facts, &self.blocklist)
    }

    /// What the committed triggers and destinations watch. Call this outside the writer lock.
    pub(crate) async fn watch_list(&self) -> Result<Arc<WatchList>> {
        let mut db = self.core.read();
        let revision = db.definitions_revision().await?;
        self.watchers.watch_list(&mut db, revision).await
    }

    pub(super) async fn watch_list_in(&self, write: &mut Write) -> Result<Arc<WatchList>> {
        let revision = write.definitions_revision_at_start();
        self.watchers.watch_list(write, revision).await
    }

    /// The roles as they were when the transaction began. A transaction that has changed them must not call this.
    pub(super) async fn role_rules_in(&self, write: &mut Write) -> Result<Arc<RoleRules>> {
        let revision = write.definitions_revision_at_start();
        self.role_rules_at(write, revision).await
    }

    async fn role_rules_at(&self, db: &mut Db, revision: i64) -> Result<Arc<RoleRules>> {
        if let Some(cached) = lock(&self.cached_rules).as_ref().filter(|cached| cached.revision == revision) {
            return Ok(cached.rules.clone());
        }
        let rules = Arc::new(RoleRules::with_traits(db.roles().await?, db.traits().await?).map_err(Error::internal)?);
        *lock(&self.cached_rules) = Some(CachedRules { revision, rules: rules.clone() });
        Ok(rules)
    }
}
