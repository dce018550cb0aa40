//! Nodes, with their runs, facts and resources.

mod catalogue;
mod columns;
mod discovery;
mod index;
mod resources;
mod table;
mod views;

use std::collections::BTreeMap;

use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::executions::task::FleetTask;
use thenward_model::fleet::facts::FactChanges;
use thenward_model::fleet::node::NodeDetail;
use thenward_model::fleet::report::RunDetail;
use thenward_model::fleet::run::Run;
use thenward_model::fleet::selector::Selector;
use thenward_store::{NodeRow, Visibility};

pub use self::columns::pick;
pub use self::index::{Fleet, Index};
use crate::{Actor, Error, Result, Services, numbered_page};

const CLONES_SHOWN: usize = 10;

impl Services {
    pub async fn node(&self, actor: &Actor, name: &str) -> Result<NodeDetail> {
        let NodeRow { node, record } = self.find_node(actor, name).await?;
        let mut db = self.store.read();
        let mut clones = Vec::new();
        if record.machine.is_some() {
            let fleet = self.fleet_for(actor, &[]).await?;
            let others =
                fleet.active().filter(|other| other.record.machine == record.machine && other.node.id != node.id);
            clones.extend(others.take(CLONES_SHOWN).map(|other| other.node.name.clone()));
        }
        Ok(NodeDetail {
            facts: db.facts_of(node.id).await?.read(|facts| facts.to_object())?,
            tasks: db.tasks_of(node.id).await?.into_iter().map(|task| task.name).collect(),
            node,
            placement: record.placement,
            pin: record.evidence.pin,
            reported_environment: record.reported_environment,
            last_good_run: record.last_good_run.map(|run| run.id),
            deactivated_at: record.deactivated_at,
            tombstone: record.tombstone.map(|tombstone| *tombstone),
            instance: record.instance,
            machine_state: record.machine_state,
            rebuilt_at: record.rebuilt_at,
            clones,
            refusal: record.refusal.map(|refusal| *refusal),
        })
    }

    /// By name. Where nodes differ on a task, the commonest description wins.
    pub async fn tasks(&self, actor: &Actor) -> Result<Vec<FleetTask>> {
        let among = Visibility::node_set(self.visibility(actor).await?.as_ref());
        let mut found = BTreeMap::new();
        for (tasks, nodes) in self.store.read().task_sets(&among).await? {
            for task in tasks {
                found.entry(task.name.clone()).or_insert(FleetTask { task, nodes: 0 }).nodes += nodes;
            }
        }
        Ok(found.into_values().collect())
    }

    /// Newest first.
    pub async fn runs(&self, actor: &Actor, name: &str, paging: &Paging) -> Result<List<Run>> {
        let node = self.find_node(actor, name).await?.node;
        Ok(self.store.read().runs_of(node.id, numbered_page(paging)?).await?.map(|run| run.into_run(&node.name)))
    }

    pub async fn run(&self, actor: &Actor, name: &str, id: i64) -> Result<RunDetail> {
        let node = self.find_node(actor, name).await?.node;
        let mut db = self.store.read();
        let run = db.run(id).await?.filter(|run| run.node == node.id).ok_or_else(|| Error::no_such("run", id))?;
        let (header, mut content) = db.run_details(id).await?.map(|details| (details.header, details.content)).unzip();
        let is_redacted = !actor.may(Permission::ReadOutput);
        content.iter_mut().filter(|_| is_redacted).for_each(|content| content.redact());
        Ok(RunDetail {
            run: run.into_run(&node.name),
            compiler: header.flatten().and_then(|header| header.producer),
            content,
            is_redacted,
        })
    }

    /// Newest first.
    pub async fn fact_changes(&self, actor: &Actor, name: &str, paging: &Paging) -> Result<List<FactChanges>> {
        let node = self.find_node(actor, name).await?.node;
        Ok(self.store.read().fact_changes(node.id, numbered_page(paging)?).await?)
    }

    /// By its exact name, or else in lower case. One that is outside a limit does not seem to exist.
    pub(crate) async fn find_node(&self, actor: &Actor, name: &str) -> Result<NodeRow> {
        actor.require(Permission::ReadOwn)?;
        for spelling in [name, &name.to_ascii_lowercase()] {
            if let Some(mut row) = self.store.read().node_named(spelling).await?
                && self.sees_node(actor, spelling).await?
            {
                row.refresh_state(self.informed_until() - self.settings.silent_after);
                return Ok(row);
            }
        }
        Err(Error::no_such("node", name))
    }
}

/// A blank one matches every node.
pub(crate) fn selector(text: Option<&str>) -> Result<Selector> {
    Ok(text.filter(|text| !text.trim().is_empty()).map_or_else(|| Ok(Selector::everything()), Selector::parse)?)
}
