//! `/`: what needs me now?

use thenward_model::certificate::Certificate;
use thenward_model::event::Event;
use thenward_model::node::NodeState;
use thenward_model::overview::{Overview, RoleHealth};
use thenward_model::run::Run;

use super::prelude::*;
use crate::failure::Result;

const ALWAYS_SHOWN: [NodeState; 4] = [NodeState::Failed, NodeState::Silent, NodeState::Changed, NodeState::Unchanged];

#[server(prefix = "/actions", endpoint = "overview")]
async fn read_overview() -> Result<(Viewer, Overview)> {
    Ok((backend().viewer().await?, backend().overview().await?))
}

#[component]
pub fn OverviewPage() -> impl IntoView {
    view! { <PageHead title="Overview" /> {show(load(|| (), |()| read_overview()), content)} }
}

fn content((viewer, overview): (Viewer, Overview)) -> AnyView {
    let fleet = match overview.nodes {
        0 => view! { <Card>{no_nodes_yet(&viewer.fleet_url)}</Card> }.into_any(),
        _ => tiles(&overview),
    };
    let Overview { roles, failures, requests, executions, events, .. } = overview;
    let requests = (requests.total > 0).then(|| {
        let title = format!("{} waiting", count(requests.total, "certificate request"));
        view! { <Card title more=("Review", "/certificates".into())><ul class="rows">{requests.items.into_iter().map(request).collect_view()}</ul></Card> }
    });
    let failures = (!failures.is_empty()).then(|| {
        let all = nodes_link(r#"state in ["failed", "stale_catalog"]"#);
        view! { <Card title="Failing nodes" more=("All failing", all)><ul class="rows">{failures.into_iter().map(failing).collect_view()}</ul></Card> }
    });
    let roles = (!roles.is_empty()).then(|| {
        view! { <Card title="Roles">{table(&["Role", "Last runs", ">Online"], roles.into_iter().map(role).collect())}</Card> }
    });
    view! {
        {fleet}
        <div class="columns">
            <div>
                {requests}
                {failures}
                <Card title="Executions" more=("All executions", "/executions".into())>{super::executions::list(executions)}</Card>
            </div>
            <div>
                {roles}
                <Card title="Activity"><ul class="rows">{events.into_iter().map(event).collect_view()}</ul></Card>
            </div>
        </div>
    }
    .into_any()
}

fn tiles(overview: &Overview) -> AnyView {
    let tile = |selector: String, number: u64, label: AnyView| {
        view! { <a class="tile" class:zero={number == 0} href=nodes_link(&selector)><b>{number}</b> {label}</a> }
    };
    let states = <NodeState as strum::VariantArray>::VARIANTS.iter().filter_map(|state| {
        let number = overview.states.get(state).copied().or(ALWAYS_SHOWN.contains(state).then_some(0))?;
        Some(tile(selector_for("state", Some((*state).into())), number, badge(*state)))
    });
    let label = |text: &'static str| view! { <span class="quiet">{text}</span> }.into_any();
    view! {
        <div class="tiles">
            {tile(String::new(), overview.nodes, label("nodes"))}
            {tile(r#"presence != "online""#.into(), overview.nodes - overview.online, label("not online"))}
            {states.collect_view()}
        </div>
    }
    .into_any()
}

fn request(request: Certificate) -> AnyView {
    let source = request.source.map(|source| format!("from {source}"));
    view! { <li>{mark(request.state)} <p><b>{request.name}</b> " " <span class="quiet">{source}</span></p> {ago(request.requested_at)}</li> }.into_any()
}

fn failing(run: Run) -> AnyView {
    view! { <li>{mark(run.report.state)} <p>{node_link(&run.node)} <span class="cause">{run.report.message}</span></p> {ago(run.report.finished_at)}</li> }
        .into_any()
}

fn role(health: RoleHealth) -> AnyView {
    let nodes: u64 = health.states.values().sum();
    let path = nodes_link(&selector_for("role", health.role.as_deref()));
    view! {
        <tr>
            <td><a class="name" href=path>{health.role.unwrap_or_else(|| "no role".into())}</a></td>
            <td class="wide">{share_bar(health.states.into_iter().rev())}</td>
            <td class="end">{format!("{} of {nodes}", health.online)}</td>
        </tr>
    }
    .into_any()
}

fn event(event: Event) -> AnyView {
    let who = event.actor.map(|actor| format!(" · {actor}"));
    let execution = event.what.execution.map(|id| view! { {execution_link(id)} " " });
    view! { <li><p class="clip">{execution} {event.what.message} <span class="quiet">{who}</span></p> {ago(event.at)}</li> }.into_any()
}
