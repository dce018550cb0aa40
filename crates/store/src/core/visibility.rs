//! The SQL conditions that restrict a query to what a limited user may see.

use thenward_model::core::rights::Rights;

use crate::database::db::Filter;
use crate::database::value::{Bind, Json};
use crate::{Db, NodeSet};

/// A limited user's rights, with the nodes that those rights cover now.
pub struct Visibility {
    pub rights: Rights,
    pub nodes: Vec<thenward_model::fleet::node::NodeId>,
}

impl Visibility {
    /// The nodes that a user may see. With `None`, the user is not limited and sees all.
    pub fn node_set(visibility: Option<&Self>) -> NodeSet {
        visibility.map_or(NodeSet::ALL, |visibility| NodeSet::Only(visibility.nodes.clone()))
    }
}

impl Filter {
    /// Restricts `executions` to those of the user's workflows that ran under the user's own limit on nodes.
    pub(crate) fn and_execution_visible_to(mut self, rights: Option<&Rights>) -> Self {
        let Some(rights) = rights else { return self };
        let condition = execution_visible_sql(&mut self, rights);
        self.and_sql(condition)
    }

    /// Requires `column` to be one of `names`. With `None`, no condition is added.
    pub(crate) fn and_one_of(mut self, column: &str, names: Option<&[String]>) -> Self {
        let Some(names) = names else { return self };
        let condition = one_of_sql(&mut self, column, names);
        self.and_sql(condition)
    }
}

impl Db {
    /// Restricts `events` to those about the user's nodes, apart from their jobs, and those of the user's executions.
    pub(crate) fn filter_visible_events(&self, mut filter: Filter, visibility: Option<&Visibility>) -> Filter {
        let Some(Visibility { rights, nodes }) = visibility else { return filter };
        let nodes = self.integer_list_sql(&filter.bind(Json(nodes).param()));
        let executions = execution_visible_sql(&mut filter, rights);
        filter.and_sql(format!(
            "((node IN (SELECT name FROM nodes WHERE id IN {nodes}) AND type NOT LIKE 'job.%')
              OR execution_id IN (SELECT id FROM executions WHERE {executions}))"
        ))
    }
}

/// The condition that a row of `executions` is visible with these rights. Its values are bound in `filter`.
fn execution_visible_sql(filter: &mut Filter, rights: &Rights) -> String {
    let nodes = rights.nodes.as_ref().map(|nodes| format!("limited_to = {}", filter.bind(nodes.param())));
    let workflows = rights.workflows.as_ref().map(|names| one_of_sql(filter, "root_workflow", names));
    [nodes, workflows].map(|condition| condition.unwrap_or("1 = 1".into())).join(" AND ")
}

/// The condition that `column` is one of `names`. Its values are bound in `filter`.
fn one_of_sql(filter: &mut Filter, column: &str, names: &[String]) -> String {
    // An empty `IN` list is not valid SQL, so the empty name, which nothing has, is always added.
    let placeholders: Vec<_> =
        names.iter().map(String::as_str).chain([""]).map(|name| filter.bind(name.param())).collect();
    format!("{column} IN ({})", placeholders.join(", "))
}
