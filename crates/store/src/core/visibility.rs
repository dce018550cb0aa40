//! What a limited user may see, as conditions.

use thenward_model::core::rights::Rights;

use crate::database::db::Filter;
use crate::database::value::{Bind, Json};
use crate::{Db, NodeSet};

/// A limit, with the nodes that it now covers.
pub struct Visibility {
    pub rights: Rights,
    pub nodes: Vec<thenward_model::fleet::node::NodeId>,
}

impl Visibility {
    pub fn node_set(visibility: Option<&Self>) -> NodeSet {
        visibility.map_or(NodeSet::ALL, |visibility| NodeSet::Only(visibility.nodes.clone()))
    }
}

impl Filter {
    /// On `executions`: those of the user's workflows that ran under the user's own limit on nodes.
    pub(crate) fn on_executions_seen_by(mut self, rights: Option<&Rights>) -> Self {
        match rights.map(|rights| executions_seen_by(&mut self, rights)) {
            Some(condition) => self.also(condition),
            None => self,
        }
    }

    /// `column` is one of `names`, if there are such.
    pub(crate) fn among(mut self, column: &str, names: Option<&[String]>) -> Self {
        match names.map(|names| one_of(&mut self, column, names)) {
            Some(condition) => self.also(condition),
            None => self,
        }
    }
}

impl Db {
    /// On `events`: what happened to the user's nodes, and in the user's executions.
    pub(crate) fn on_events_in(&self, mut filter: Filter, visibility: Option<&Visibility>) -> Filter {
        let Some(Visibility { rights, nodes }) = visibility else { return filter };
        let nodes = self.integers_in(&filter.bind(Json(nodes).param()));
        let executions = executions_seen_by(&mut filter, rights);
        filter.also(format!(
            "((node IN (SELECT name FROM nodes WHERE id IN {nodes}) AND type NOT LIKE 'job.%')
              OR execution_id IN (SELECT id FROM executions WHERE {executions}))"
        ))
    }
}

fn executions_seen_by(filter: &mut Filter, rights: &Rights) -> String {
    let nodes = rights.nodes.as_ref().map(|nodes| format!("limited_to = {}", filter.bind(nodes.param())));
    let workflows = rights.workflows.as_ref().map(|names| one_of(filter, "root_workflow", names));
    [nodes, workflows].map(|condition| condition.unwrap_or("1 = 1".into())).join(" AND ")
}

fn one_of(filter: &mut Filter, column: &str, names: &[String]) -> String {
    // The empty name is nobody's, and keeps the list from being empty.
    let places: Vec<_> = names.iter().map(String::as_str).chain([""]).map(|name| filter.bind(name.param())).collect();
    format!("{column} IN ({})", places.join(", "))
}
