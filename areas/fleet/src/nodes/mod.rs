//! Reading nodes, with their runs, facts and resources.

mod cells;
mod comparison;
mod completion;
mod contents;
mod detail;
mod discovery;
mod distribution;
mod export;
mod packages;
mod resources;
mod table;
mod updates;
mod views;

use std::collections::BTreeMap;
use std::sync::Arc;

use thenward_core::paging::numbered_page;
use thenward_core::{Actor, Core, Error, Result};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_model::executions::task::FleetTask;
use thenward_model::fleet::facts::FactChanges;
use thenward_model::fleet::report::RunDetail;
use thenward_model::fleet::run::Run;
use thenward_model::fleet::selector::FactPath;
use thenward_store::Visibility;

use crate::catalogs::CatalogIndex;
use crate::index::FactPaths;
use crate::{Collections, NodeIndex, NodeWriter, SelectorAdvisor};

/// The use cases for reading nodes, and for the saved views of them.
pub struct Nodes {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    catalogs: Arc<CatalogIndex>,
    node_writer: Arc<NodeWriter>,
    fact_paths: Arc<FactPaths>,
    advisor: Arc<SelectorAdvisor>,
    collections: Arc<Collections>,
}

impl Nodes {
    pub(crate) fn new(
        core: Arc<Core>,
        index: Arc<NodeIndex>,
        catalogs: Arc<CatalogIndex>,
        node_writer: Arc<NodeWriter>,
        fact_paths: Arc<FactPaths>,
        advisor: Arc<SelectorAdvisor>,
        collections: Arc<Collections>,
    ) -> Arc<Self> {
        Arc::new(Self { core, index, catalogs, node_writer, fact_paths, advisor, collections })
    }

    /// Lists the tasks that nodes have, in order of name. Where nodes differ on a task, the commonest description wins.
    pub async fn tasks(&self, actor: &Actor) -> Result<Vec<FleetTask>> {
        let visibility = self.index.visibility(actor).await?;
        let visible_nodes = Visibility::node_set(visibility.as_ref());
        let mut found = BTreeMap::new();
        for (tasks, nodes) in self.core.read().task_sets(&visible_nodes).await? {
            for task in tasks.into_iter().filter(|task| !task.private) {
                found.entry(task.name.clone()).or_insert(FleetTask { task, nodes: 0 }).nodes += nodes;
            }
        }
        Ok(found.into_values().collect())
    }

    /// Lists a node's runs, the newest first.
    pub async fn runs(&self, actor: &Actor, name: &str, paging: &Paging) -> Result<List<Run>> {
        let node = self.index.find_node(actor, name).await?.node;
        let runs = self.core.read().runs_of(node.id, numbered_page(paging)?).await?;
        Ok(runs.map(|run| run.into_run(&node.name)))
    }

    /// Describes one run. What it logged and changed is redacted for an actor who may not read output.
    pub async fn run(&self, actor: &Actor, name: &str, id: i64) -> Result<RunDetail> {
        let node = self.index.find_node(actor, name).await?.node;
        let mut db = self.core.read();
        let run = db.run(id).await?.filter(|run| run.node == node.id).ok_or_else(|| Error::no_such("run", id))?;
        let is_redacted = !actor.may(Permission::ReadOutput);
        let mut detail = RunDetail { run: run.into_run(&node.name), compiler: None, content: None, is_redacted };
        if let Some(mut details) = db.run_details(id).await? {
            details.content.attach_diffs();
            if is_redacted {
                details.content.redact();
            }
            detail.compiler = details.header.and_then(|header| header.producer);
            detail.content = Some(details.content);
        }
        Ok(detail)
    }

    /// Gives the id of the node's last good run before the run `id`, if one is stored. A noop does not count.
    pub async fn good_run_before(&self, actor: &Actor, name: &str, id: i64) -> Result<Option<i64>> {
        let node = self.index.find_node(actor, name).await?.node;
        Ok(self.core.read().good_run_before(node.id, id).await?)
    }

    /// Lists the changes to a node's facts, the newest first.
    pub async fn fact_changes(&self, actor: &Actor, name: &str, paging: &Paging) -> Result<List<FactChanges>> {
        let node = self.index.find_node(actor, name).await?.node;
        let mut sets = self.core.read().fact_changes(node.id, numbered_page(paging)?).await?;
        if let Some(names) = self.core.hidden_from(actor) {
            for set in &mut sets.items {
                names.hide_in_changes(&mut set.changes);
            }
        }
        Ok(sets)
    }
}

/// Parses the path of a fact, with or without `facts.` before it.
fn parse_fact_path(text: &str) -> Result<FactPath> {
    FactPath::parse_bare(text).ok_or_else(|| {
        let hint = "Write it as os.family, with quotes around a key that holds a dot or a slash";
        Error::Invalid(format!("“{}” is not the path of a fact. {hint}", shorten(text, 80)))
    })
}
