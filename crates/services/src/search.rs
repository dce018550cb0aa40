//! One search over the names of nodes, roles, traits, workflows and executions, and of what nodes have.

use std::sync::Arc;

use thenward_core::paging::sliced_page;
use thenward_core::{Actor, Error, Result};
use thenward_executions::{Executions, Workflows};
use thenward_fleet::{NodeIndex, Nodes, Roles};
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
    nodes: Arc<Nodes>,
    roles: Arc<Roles>,
    workflows: Arc<Workflows>,
    executions: Arc<Executions>,
}

impl Search {
    pub(crate) fn new(areas: &Areas) -> Self {
        Self {
            index: areas.fleet.index.clone(),
            nodes: areas.fleet.nodes.clone(),
            roles: areas.fleet.roles.clone(),
            workflows: areas.executions.workflows.clone(),
            executions: areas.executions.executions.clone(),
        }
    }

    /// Lists the names that equal `text`, then those that start with it, then those that contain it, ignoring case.
    ///
    /// Classes, packages and resources come after all other results, in the same order.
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
        for it in self.roles.traits(actor).await? {
            matches.add_if_matching(FindKind::Trait, &it.name, it.definition.description.as_deref());
        }
        for workflow in self.workflows.workflows(actor, &Paging::first(MAX_LIMIT)).await?.items {
            matches.add_if_matching(FindKind::Workflow, &workflow.name, workflow.description.as_deref());
        }
        for row in self.index.snapshot_for(actor).await?.all() {
            let about = if row.record.deactivated_at.is_some() { Some("gone") } else { row.node.role.as_deref() };
            matches.add_if_matching(FindKind::Node, &row.node.name, about);
        }
        self.add_executions(actor, &mut matches).await?;
        let mut results = matches.into_sorted();
        let mut contents = self.find_contents(actor, &text).await?;
        // A role or a node is what a name stands for, even if a class or a package has that name too.
        if results.iter().any(|result| result.is_exact) {
            contents.iter_mut().for_each(|result| result.is_exact = false);
        }
        results.extend(contents);
        Ok(List::slice(results, start, size))
    }

    async fn find_contents(&self, actor: &Actor, text: &str) -> Result<Vec<SearchResult>> {
        let mut matches = Matches { text, ranked: Vec::new() };
        if !text.is_empty() {
            for (kind, name) in self.nodes.find_contents(actor, text).await? {
                matches.add(matches.rank_of(&name).unwrap_or(Rank::Substring), kind, name, None);
            }
        }
        Ok(matches.into_sorted())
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
        if let Some(rank) = self.rank_of(name) {
            self.add(rank, kind, name.to_owned(), about.map(str::to_owned));
        }
    }

    fn rank_of(&self, name: &str) -> Option<Rank> {
        Some(match name.to_lowercase().find(self.text).filter(|_| !self.text.is_empty())? {
            0 if name.len() == self.text.len() => Rank::Exact,
            0 => Rank::Prefix,
            _ => Rank::Substring,
        })
    }

    fn into_sorted(mut self) -> Vec<SearchResult> {
        self.ranked.sort_by_key(|(rank, find)| (*rank, find.kind));
        self.ranked.into_iter().map(|(_, find)| find).collect()
    }

    fn add_execution(&mut self, execution: Execution, rank: Rank) {
        let about = format!("{}, {}", execution.workflow, execution.state.describe(execution.failed_nodes));
        self.add(rank, FindKind::Execution, execution.id.to_string(), Some(about));
    }

    fn add(&mut self, rank: Rank, kind: FindKind, name: String, about: Option<String>) {
        self.ranked.push((rank, SearchResult { kind, name, about, is_exact: rank == Rank::Exact }));
    }
}
