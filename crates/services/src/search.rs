//! One search over the names of nodes, roles, workflows and executions.

use std::sync::Arc;

use thenward_core::paging::sliced_page;
use thenward_core::{Actor, Error, Result};
use thenward_executions::{Executions, Workflows};
use thenward_fleet::{NodeIndex, Roles};
use thenward_model::core::list::{List, MAX_LIMIT, Paging};
use thenward_model::executions::execution::{Execution, ExecutionId};
use thenward_model::search::{FindKind, SearchResult};

use crate::areas::Areas;

const MAX_TEXT_CHARS: usize = 253;
/// A search for a workflow's whole name also finds this many of its newest executions.
const EXECUTIONS_PER_WORKFLOW: u32 = 3;

/// The use case that searches by name.
pub struct Search {
    index: Arc<NodeIndex>,
    roles: Arc<Roles>,
    workflows: Arc<Workflows>,
    executions: Arc<Executions>,
}

impl Search {
    pub(crate) fn new(areas: &Areas) -> Self {
        Self {
            index: areas.fleet.index.clone(),
            roles: areas.fleet.roles.clone(),
            workflows: areas.executions.workflows.clone(),
            executions: areas.executions.executions.clone(),
        }
    }

    /// Lists the names that equal `text`, then those that start with it, then those that contain it, ignoring case.
    pub async fn search(&self, actor: &Actor, text: &str, paging: &Paging) -> Result<List<SearchResult>> {
        let text = text.trim().to_lowercase();
        let (start, size) = sliced_page(paging)?;
        if text.chars().count() > MAX_TEXT_CHARS {
            return Err(Error::Invalid(format!("A search may have at most {MAX_TEXT_CHARS} characters")));
        }
        let mut matches = Matches { text: &text, ranked: Vec::new() };
        for role in self.roles.roles(actor).await? {
            matches.add_if_matching(FindKind::Role, &role.name, None);
        }
        for workflow in self.workflows.workflows(actor, &Paging::first(MAX_LIMIT)).await?.items {
            matches.add_if_matching(FindKind::Workflow, &workflow.name, workflow.description.as_deref());
        }
        for row in self.index.snapshot_for(actor, &[]).await?.all() {
            let about = if row.record.deactivated_at.is_some() { Some("gone") } else { row.node.role.as_deref() };
            matches.add_if_matching(FindKind::Node, &row.node.name, about);
        }
        self.add_executions(actor, &mut matches).await?;
        matches.ranked.sort_by_key(|(rank, find)| (*rank, find.kind));
        Ok(List::slice(matches.ranked, start, size).map(|(_, find)| find))
    }

    /// Adds the execution whose number is the text, and the newest ones of the workflow whose name is the text.
    async fn add_executions(&self, actor: &Actor, matches: &mut Matches<'_>) -> Result<()> {
        if let Ok(number) = matches.text.trim_start_matches('#').parse() {
            match self.executions.execution(actor, ExecutionId(number)).await {
                Ok(execution) => matches.add_execution(execution, Rank::Exact),
                Err(Error::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let newest = Paging::first(EXECUTIONS_PER_WORKFLOW);
        for execution in self.executions.executions(actor, Some(matches.text), None, &newest).await?.items {
            matches.add_execution(execution, Rank::Prefix);
        }
        Ok(())
    }
}

/// How well a name matches the text. The best comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Exact,
    Prefix,
    Substring,
}

/// What one search has found so far.
struct Matches<'a> {
    /// The text that is searched for, in lower case.
    text: &'a str,
    ranked: Vec<(Rank, SearchResult)>,
}

impl Matches<'_> {
    fn add_if_matching(&mut self, kind: FindKind, name: &str, about: Option<&str>) {
        if self.text.is_empty() {
            return;
        }
        let rank = match name.to_lowercase().find(self.text) {
            None => return,
            Some(0) if name.len() == self.text.len() => Rank::Exact,
            Some(0) => Rank::Prefix,
            Some(_) => Rank::Substring,
        };
        self.add(rank, kind, name.to_owned(), about.map(str::to_owned));
    }

    fn add_execution(&mut self, execution: Execution, rank: Rank) {
        let about = format!("{}, {}", execution.workflow, execution.state.describe(execution.failed_nodes));
        self.add(rank, FindKind::Execution, execution.id.to_string(), Some(about));
    }

    fn add(&mut self, rank: Rank, kind: FindKind, name: String, about: Option<String>) {
        self.ranked.push((rank, SearchResult { kind, name, about, is_exact: rank == Rank::Exact }));
    }
}
