//! `/nodes/{name}`: one node's state, certificate, runs and facts.

use serde_json::Value;
use thenward_model::certificate::Certificate;
use thenward_model::node::{Disabled, NodeDetail};
use thenward_model::run::Run;
use thenward_model::text::shorten;

use super::prelude::*;
use crate::failure::Result;

const MAX_FACTS: usize = 1500;
const MAX_FACT_CHARS: usize = 500;

#[derive(Clone, Serialize, Deserialize)]
pub struct NodeView {
    detail: NodeDetail,
    certificate: Option<Certificate>,
    runs: List<Run>,
}

#[server(prefix = "/actions", endpoint = "node")]
async fn read_node(name: String, cursor: Option<String>) -> Result<NodeView> {
    let backend = backend();
    let detail = backend.node(&name).await?;
    let certificate = backend.certificates(None, Some(&detail.node.name), Paging::first(1)).await?.items.pop();
    Ok(NodeView { detail, certificate, runs: backend.runs(&name, Paging { limit: Some(20), cursor }).await? })
}

#[component]
pub fn NodePage() -> impl IntoView {
    let (name, cursor) = (path_part("name"), query("cursor"));
    let data = load(move || (name.get(), cursor.get()), |(name, cursor)| read_node(name, cursor));
    view! { <PageHead title=name within=("Nodes", "/nodes") /> {show(data, content)} }
}

fn content(NodeView { detail: NodeDetail { node, facts: node_facts, tasks }, certificate, runs }: NodeView) -> AnyView {
    let certificate = certificate.map(|certificate| {
        let until = certificate.expires_at.map(|at| format!(" until {}", date(at)));
        view! { {badge(certificate.state)} <span class="quiet">{until}</span> }
    });
    let summary = facts(vec![
        ("State", badge(node.state)),
        ("Role", view! { {super::nodes::role_link(node.role.clone())} <span class="quiet">{node.role.map(|_| " from its role fact")}</span> }.into_any()),
        ("Environment", or_dash(node.environment)),
        ("Agent", view! { {badge(node.presence)} " " <span class="quiet">{ago(node.presence_since)}</span> }.into_any()),
        ("Certificate", or_dash(certificate)),
        ("Puppet", node.disabled.map_or_else(|| "enabled".into_any(), disabled_note)),
        ("Tasks", or_dash((!tasks.is_empty()).then(|| tasks.join(", ")))),
    ]);
    let runs = match runs.total {
        0 => empty("No runs yet", "A run appears here when a workflow converges this node.", None),
        _ => (
            table(
                &["Result", "What happened", "Execution", ">Took", ">When"],
                runs.items.iter().cloned().map(run).collect(),
            ),
            pager(&runs),
        )
            .into_any(),
    };
    let mut leaves = Vec::new();
    node_facts.iter().for_each(|(key, value)| flatten(segment(key), value, &mut leaves));
    let cut = (leaves.len() > MAX_FACTS)
        .then(|| view! { <p class="pager">{format!("The first {MAX_FACTS} are shown. The API has all of them.")}</p> });
    let rows = leaves.into_iter().take(MAX_FACTS).map(|(path, value)| {
        view! { <tr><td class="code">{path}</td><td class="code wide">{value}</td></tr> }.into_any()
    });
    let fact_table = table(&["Fact", "Value"], rows.collect());
    view! { <Card>{summary}</Card> <Card title="Runs">{runs}</Card> <Card title="Facts">{fact_table} {cut}</Card> }
        .into_any()
}

fn run(Run { report, execution, .. }: Run) -> AnyView {
    let counts =
        report.resources.map(|counts| format!("{} of {} changed", counts.changed, count(counts.total, "resource")));
    view! {
        <tr>
            <td>{badge(report.state)}</td>
            <td class="wide">{or_dash(report.message.or(counts))} {report.noop.then_some(" (noop)")}</td>
            <td>{or_dash(execution.map(execution_link))}</td>
            <td class="end">{length(report.finished_at - report.started_at)}</td>
            <td class="end">{ago(report.finished_at)}</td>
        </tr>
    }
    .into_any()
}

/// Each value with the path that a selector would name it by.
fn flatten(path: String, value: &Value, leaves: &mut Vec<(String, String)>) {
    match value {
        _ if leaves.len() > MAX_FACTS => {}
        Value::Object(map) if !map.is_empty() => {
            map.iter().for_each(|(key, value)| flatten(format!("{path}.{}", segment(key)), value, leaves))
        }
        Value::String(text) => leaves.push((path, shorten(text, MAX_FACT_CHARS))),
        other => leaves.push((path, shorten(&other.to_string(), MAX_FACT_CHARS))),
    }
}

fn segment(key: &str) -> String {
    let is_bare = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_bare { key.to_owned() } else { Value::from(key).to_string() }
}

fn disabled_note(disabled: Disabled) -> AnyView {
    let until = disabled.until.map(|until| format!(", until {}", exact(until)));
    view! { <span class="badge warning">"disabled"</span> " " {disabled.to_string()} {until} }.into_any()
}
