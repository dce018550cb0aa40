//! `/nodes`: which nodes match a selector?

use thenward_model::node::Node;

use super::prelude::*;
use crate::failure::Result;

#[server(prefix = "/actions", endpoint = "nodes")]
async fn read_nodes(selector: Option<String>, cursor: Option<String>) -> Result<(Viewer, List<Node>)> {
    Ok((backend().viewer().await?, backend().nodes(selector.as_deref(), Paging::at(cursor)).await?))
}

#[component]
pub fn NodesPage() -> impl IntoView {
    let (selector, cursor) = (query("q"), query("cursor"));
    let data = load(move || (selector.get(), cursor.get()), |(selector, cursor)| read_nodes(selector, cursor));
    let content = move |(viewer, nodes): (Viewer, List<Node>)| {
        let title = count(nodes.total, "node");
        let body = match (nodes.total, selector.get_untracked()) {
            (0, None) => no_nodes_yet(&viewer.fleet_url),
            (0, Some(_)) => empty(
                "No node matches",
                "A selector knows name, role, environment, state, presence and facts.PATH.",
                None,
            ),
            _ => {
                let headings = ["Node", "State", "Role", "Environment", "Agent", ">Last run"];
                (table(&headings, nodes.items.iter().cloned().map(row).collect()), pager(&nodes)).into_any()
            }
        };
        view! { <Card title>{body}</Card> }.into_any()
    };
    view! { <PageHead title="Nodes" /> <SelectorBox /> {show(data, content)} }
}

fn row(node: Node) -> AnyView {
    view! {
        <tr>
            <td>{node_link(&node.name)}</td>
            <td>{badge(node.state)} " " {node.disabled.map(|why| view! { <span class="badge warning" title=why.to_string()>"disabled"</span> })}</td>
            <td>{role_link(node.role)}</td>
            <td>{or_dash(node.environment)}</td>
            <td>{badge(node.presence)}</td>
            <td class="end">{or_dash(node.last_run_at.map(ago))}</td>
        </tr>
    }
    .into_any()
}

pub fn role_link(role: Option<String>) -> AnyView {
    or_dash(role.map(|role| view! { <a href=nodes_link(&selector_for("role", Some(&role)))>{role.clone()}</a> }))
}
