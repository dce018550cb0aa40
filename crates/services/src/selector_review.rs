//! Finds the stored selectors whose nodes are worth a second look.

use std::sync::Arc;

use thenward_core::{Actor, Core, Result};
use thenward_executions::Planner;
use thenward_fleet::{NodeIndex, SelectorAdvisor};
use thenward_model::access::account::ApiTokenState;
use thenward_model::core::rights::Permission;
use thenward_model::fleet::selector::Selector;

use crate::areas::Areas;

/// The use case that reviews stored selectors.
pub struct SelectorReview {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    advisor: Arc<SelectorAdvisor>,
    planner: Arc<Planner>,
}

/// A stored selector that tests a list or a dotted version.
#[derive(Debug)]
pub struct ReviewedSelector {
    /// What has the selector, such as `The role web`.
    pub owner: String,
    /// The facts that it tests and that are a list or a dotted version on some node.
    pub facts: Vec<String>,
    /// The nodes that it matches now.
    pub nodes: Vec<String>,
}

impl SelectorReview {
    pub(crate) fn new(areas: &Areas) -> Self {
        Self {
            core: areas.core.clone(),
            index: areas.fleet.index.clone(),
            advisor: areas.fleet.advisor.clone(),
            planner: areas.executions.planner.clone(),
        }
    }

    pub async fn lists_and_versions(&self, actor: &Actor) -> Result<Vec<ReviewedSelector>> {
        actor.require(Permission::Administer)?;
        let mut reviewed = Vec::new();
        for (owner, selector) in self.stored_selectors(actor).await? {
            let snapshot = self.index.snapshot_with(&selector.needs()).await?;
            let facts: Vec<_> =
                snapshot.lists_and_versions(&selector).iter().map(|path| format!("facts.{path}")).collect();
            if !facts.is_empty() {
                let nodes = snapshot.matching(&selector).map(|row| row.node.name.clone()).collect();
                reviewed.push(ReviewedSelector { owner, facts, nodes });
            }
        }
        Ok(reviewed)
    }

    /// Gives a sentence for each fact that a stored selector tests and that no node has.
    pub async fn unknown_facts(&self, actor: &Actor) -> Result<Vec<String>> {
        actor.require(Permission::Administer)?;
        let mut found = Vec::new();
        for (owner, selector) in self.stored_selectors(actor).await? {
            let warnings = self.advisor.unknown_facts(actor, selector.fact_paths()).await?;
            found.extend(warnings.into_iter().map(|warning| format!("{owner} may have a mistake. {warning}")));
        }
        Ok(found)
    }

    async fn stored_selectors(&self, actor: &Actor) -> Result<Vec<(String, Selector)>> {
        let mut db = self.core.read();
        let mut texts = Vec::new();
        for (name, role) in db.roles().await? {
            texts.push((format!("The role {name}"), role.rule));
        }
        for user in db.users().await? {
            texts.push((format!("The node limit of the user {}", user.name), user.rights.nodes));
        }
        for token in db.tokens((None, u32::MAX - 1)).await?.items {
            let limit = token.rights.nodes.filter(|_| token.state == ApiTokenState::Active);
            texts.push((format!("The node limit of the token {}", token.name), limit));
        }
        for check in db.checks().await? {
            texts.push((format!("The check {}", check.name), Some(check.definition.nodes)));
        }
        for group in db.groups().await? {
            texts.push((format!("The group {}", group.name), group.definition.dependants));
        }
        for row in db.destinations_readable().await? {
            texts.push((format!("The destination {}", row.destination.name), row.destination.nodes));
        }
        let parse = |(owner, text): (String, Option<String>)| Some((owner, Selector::parse(&text?).ok()?));
        let mut selectors: Vec<_> = texts.into_iter().filter_map(parse).collect();
        for file in db.workflow_files().await? {
            let own = self.planner.selectors_of(actor, &file.name, &file.source).await?;
            selectors.extend(own.into_iter().map(|selector| (format!("The workflow {}", file.name), selector)));
        }
        Ok(selectors)
    }
}
