//! The owners of triggers, groups, health checks and executions, and whether each is paused for its owner.

use std::fmt;

use thenward_model::access::account::AccountId;
use thenward_model::access::ownership::OwnedKind;
use thenward_model::core::rights::{Permission, Rights};
use thenward_model::executions::execution::ExecutionId;

use crate::access::owners::owner_name_sql;
use crate::database::value::{Json, Row};
use crate::{Db, Initiator, Result, Write};

const KINDS: [OwnedKind; 4] = [OwnedKind::Trigger, OwnedKind::Group, OwnedKind::HealthCheck, OwnedKind::Execution];
/// The condition that the execution `t` has not ended, and is not a step of one that is still under way.
const IS_OUTERMOST_OPEN: &str = "t.state IN ('running', 'paused') AND NOT EXISTS (
    SELECT 1 FROM executions p WHERE p.id = t.parent_id AND p.state IN ('running', 'paused'))";

/// Names something that acts by itself.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Acting {
    /// All the triggers of the workflow with this name.
    Triggers(String),
    Group(String),
    Check(String),
    Execution(ExecutionId),
}

/// Something that acts by itself, with its owner and the rights that it needs of them.
#[derive(Debug, Clone, PartialEq)]
pub struct Actable {
    pub id: Acting,
    /// What people know it by.
    pub name: String,
    pub owner: Option<AccountId>,
    pub owner_name: Option<String>,
    /// Why it is paused for its owner, if it is.
    pub paused: Option<String>,
    /// The triggers, the group or the check that started it, if it is an automatic execution.
    pub starter: Option<Acting>,
    /// The workflow that it runs. A group, a check and their executions have none, and concern the whole fleet.
    workflow: Option<String>,
    /// The selector that it is limited to.
    nodes: Option<String>,
    /// Whether it is an execution that runs commands.
    runs_commands: bool,
}

impl Acting {
    /// The name of the workflow, the group or the check, or the number of the execution.
    pub fn key(&self) -> String {
        match self {
            Self::Triggers(name) | Self::Group(name) | Self::Check(name) => name.clone(),
            Self::Execution(id) => id.to_string(),
        }
    }

    pub fn kind(&self) -> OwnedKind {
        match self {
            Self::Triggers(_) => OwnedKind::Trigger,
            Self::Group(_) => OwnedKind::Group,
            Self::Check(_) => OwnedKind::HealthCheck,
            Self::Execution(_) => OwnedKind::Execution,
        }
    }
}

impl fmt::Display for Acting {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Triggers(workflow) => write!(formatter, "the triggers of {workflow}"),
            Self::Group(name) => write!(formatter, "the group {name}"),
            Self::Check(name) => write!(formatter, "the check {name}"),
            Self::Execution(id) => write!(formatter, "execution #{id}"),
        }
    }
}

impl Actable {
    pub fn kind(&self) -> OwnedKind {
        self.id.kind()
    }

    /// Whether an owner with these rights may have it act. Two limits on nodes are the same only if their texts are.
    pub fn is_covered_by(&self, rights: &Rights) -> bool {
        if self.runs_commands && !rights.allow(Permission::RunCommands) {
            return false;
        }
        let Some(workflow) = &self.workflow else { return rights.allow(Permission::Operate) };
        let covers_nodes = rights.nodes.is_none() || rights.nodes == self.nodes;
        rights.allow(Permission::Run) && rights.covers_workflow(workflow) && covers_nodes
    }
}

impl Db {
    /// It is `None` if there is no such thing, and for a workflow that has no triggers.
    pub async fn actable(&mut self, id: &Acting) -> Result<Option<Actable>> {
        let kind = id.kind();
        let (condition, params) = match id {
            Acting::Triggers(name) | Acting::Group(name) | Acting::Check(name) => ("t.name = $1", params![name]),
            Acting::Execution(id) => ("t.id = $1", params![id]),
        };
        self.optional(select_sql(kind, condition), params, |row| read_actable(kind, row)).await
    }

    /// Everything that can still act. An execution stands for those that its steps run. Damaged rows are left out.
    pub async fn actables(&mut self) -> Result<Vec<Actable>> {
        self.actables_where("1 = 1").await
    }

    /// Like [`Self::actables`], only those that are paused for their owners.
    pub async fn actables_paused(&mut self) -> Result<Vec<Actable>> {
        self.actables_where("t.owner_pause IS NOT NULL").await
    }

    /// An execution, all that ran it, and all that those ran, oldest first.
    pub async fn execution_relatives(&mut self, id: ExecutionId) -> Result<Vec<ExecutionId>> {
        let sql = "WITH RECURSIVE callers (id, parent_id) AS (
                       SELECT id, parent_id FROM executions WHERE id = $1
                       UNION ALL SELECT x.id, x.parent_id FROM executions x JOIN callers ON x.id = callers.parent_id
                   ), relatives (id) AS (
                       SELECT min(id) FROM callers
                       UNION ALL SELECT x.id FROM executions x JOIN relatives ON x.parent_id = relatives.id
                   )
                   SELECT id FROM relatives WHERE id IS NOT NULL ORDER BY id";
        self.all(sql, params![id], |row| row.get("id")).await
    }

    async fn actables_where(&mut self, condition: &str) -> Result<Vec<Actable>> {
        let mut found = Vec::new();
        for kind in KINDS {
            let condition = match kind {
                OwnedKind::Execution => format!("{condition} AND {IS_OUTERMOST_OPEN} ORDER BY t.id"),
                _ => format!("{condition} ORDER BY t.name"),
            };
            let rows = self.all(select_sql(kind, &condition), params![], |row| Ok(read_actable(kind, row).ok()));
            found.extend(rows.await?.into_iter().flatten());
        }
        Ok(found)
    }
}

impl Write {
    pub async fn actable_put_owner(&mut self, id: &Acting, owner: Option<AccountId>) -> Result<()> {
        let (table, key, params) = match id {
            Acting::Execution(number) => ("executions", "id", params![number, owner]),
            _ => (table_of(id.kind()), "name", params![id.key(), owner]),
        };
        self.execute(format!("UPDATE {table} SET owner = $2 WHERE {key} = $1"), params).await?;
        Ok(())
    }

    /// Stores why something is paused for its owner, or with `None` that it is not.
    pub async fn actable_put_pause(&mut self, id: &Acting, why: Option<&str>) -> Result<()> {
        let (table, key, params) = match id {
            Acting::Execution(number) => ("executions", "id", params![number, why]),
            _ => (table_of(id.kind()), "name", params![id.key(), why]),
        };
        self.execute(format!("UPDATE {table} SET owner_pause = $2 WHERE {key} = $1"), params).await?;
        Ok(())
    }
}

fn table_of(kind: OwnedKind) -> &'static str {
    match kind {
        OwnedKind::Trigger => "workflows",
        OwnedKind::Group => "machine_groups",
        OwnedKind::HealthCheck => "health_checks",
        _ => "executions",
    }
}

/// A query for the rows of one kind that meet a `condition`, in which their table is `t`.
fn select_sql(kind: OwnedKind, condition: &str) -> String {
    let owner = format!("t.owner, {} AS owner_name, t.owner_pause", owner_name_sql("t.owner"));
    let table = table_of(kind);
    match kind {
        OwnedKind::Trigger => format!(
            "SELECT t.name, {owner}, v.account FROM {table} t
             JOIN workflow_versions v ON v.name = t.name AND v.version = t.version
             WHERE EXISTS (SELECT 1 FROM triggers WHERE workflow = t.name) AND {condition}"
        ),
        OwnedKind::Execution => format!(
            "SELECT t.id, t.workflow, t.root_workflow, t.limited_to, t.trigger_name, t.runs_commands, {owner}
             FROM {table} t WHERE {condition}"
        ),
        _ => format!("SELECT t.name, {owner} FROM {table} t WHERE {condition}"),
    }
}

fn read_actable(kind: OwnedKind, row: &Row) -> Result<Actable> {
    let mut starter = None;
    let (id, name, workflow, nodes) = match kind {
        OwnedKind::Trigger => {
            let name: String = row.get("name")?;
            let saver = row.get::<Option<Json<(AccountId, Rights)>>>("account")?;
            let nodes = saver.and_then(|Json((_, rights_then))| rights_then.nodes);
            (Acting::Triggers(name.clone()), name.clone(), Some(name), nodes)
        }
        OwnedKind::Group => (Acting::Group(row.get("name")?), row.get("name")?, None, None),
        OwnedKind::HealthCheck => (Acting::Check(row.get("name")?), row.get("name")?, None, None),
        _ => {
            let id: ExecutionId = row.get("id")?;
            let initiator = row.get::<Option<String>>("trigger_name")?.and_then(|text| text.parse().ok());
            let workflow: Option<String> = match initiator {
                Some(Initiator::Group(_) | Initiator::Check(_)) => None,
                Some(Initiator::Trigger(_)) | None => row.get("root_workflow")?,
            };
            starter = initiator.and_then(|initiator| match initiator {
                Initiator::Group(name) => Some(Acting::Group(name)),
                Initiator::Check(name) => Some(Acting::Check(name)),
                Initiator::Trigger(_) => workflow.clone().map(Acting::Triggers),
            });
            (Acting::Execution(id), row.get("workflow")?, workflow, row.get("limited_to")?)
        }
    };
    Ok(Actable {
        id,
        name,
        owner: row.get("owner")?,
        owner_name: row.get("owner_name")?,
        paused: row.get("owner_pause")?,
        starter,
        workflow,
        nodes,
        runs_commands: kind == OwnedKind::Execution && row.get("runs_commands")?,
    })
}
