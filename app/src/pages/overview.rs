//! `/`: the overview of the fleet, which leads with whatever needs attention.

use thenward_model::ca::certificate::Certificate;
use thenward_model::ca::expiry::Expiry;
use thenward_model::core::event::Event;
use thenward_model::fleet::node::NodeState;
use thenward_model::fleet::run::RunState;
use thenward_model::fleet::subscription::Subscriber;
use thenward_model::fleet::timeline::Timeline;
use thenward_model::overview::{Cause, Overview, RoleHealth};

use super::prelude::*;
use crate::failure::Result;

const ROLES_SHOWN: usize = 30;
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
    let steps = super::first_steps::first_steps(&viewer, &overview);
    // Once there are nodes, their problems come before the getting-started checklist.
    let (fleet, further_steps) = match overview.nodes {
        0 => (view! { {steps} <Card>{no_nodes_yet(&viewer.fleet_url)}</Card> }.into_any(), None),
        _ => ((tiles(&overview), last_day(&overview.runs)).into_any(), Some(steps)),
    };
    let Overview {
        roles,
        causes,
        conflicts,
        requests,
        expiries,
        executions,
        events,
        suggestions,
        failing_destinations,
        unwell,
        stopped_healing,
        ..
    } = overview;
    let suggestions = (!suggestions.is_empty()).then(|| {
        let row = |it: &Subscriber| view! { <li><p>{role_link(it.role.clone())}</p> {super::automation::converge_link(it)}</li> };
        let rows = suggestions.iter().map(row).collect_view();
        view! { <Card title="Behind on exports" more=("Subscriptions", "/automation/subscriptions".into())><ul class="rows">{rows}</ul></Card> }
    });
    let undelivered = (!failing_destinations.is_empty()).then(|| {
        warning(view! { {format!("Webhooks are not reaching {}. ", failing_destinations.join(", "))} <a href="/automation/destinations">"Deliveries"</a> })
    });
    let stopped = (!stopped_healing.is_empty()).then(|| {
        warning(view! { {format!("Healing has used up its budget for {}. ", stopped_healing.join(", "))} <a href="/machines/checks">"Health checks"</a> })
    });
    let unwell = (!unwell.is_empty()).then(|| view! { <Card title="Failing checks" more=("All checks", "/machines/checks".into())>{super::machines::health_table(unwell)}</Card> });
    let expiries = (expiries.total > 0).then(|| {
        let row = |expiry: Expiry| view! { <li><p>{expiry.subject()}</p> <span>{super::certificates::due(&expiry)}</span></li> };
        let title = format!("{} to renew", expiries.total);
        view! { <Card title more=("Calendar", "/certificates/expiry".into())><ul class="rows">{expiries.items.into_iter().map(row).collect_view()}</ul></Card> }
    });
    let requests = (requests.total > 0).then(|| {
        let title = format!("{} waiting", count(requests.total, "certificate request"));
        view! { <Card title more=("Review", "/certificates".into())><ul class="rows">{requests.items.into_iter().map(request).collect_view()}</ul></Card> }
    });
    let conflicts = (conflicts.total > 0).then(|| {
        warning(view! { "Several roles’ rules match these nodes, so their compiles fail: " {some_nodes(&conflicts)} })
    });
    let failures = (causes.total > 0).then(|| {
        let title = format!("Failures, by {}", count(causes.total, "cause"));
let all = nodes_link(r#"state in ["failed", "stale_catalog"]"#);
        view! { <Card title more=("All failing nodes", all)><ul class="rows">{causes.items.into_iter().map(cause).collect_view()}</ul></Card> }
    });
    let roles = (!roles.is_empty()).then(|| {
        view! { <Card title="Roles" more=("All roles", "/roles".into())>{table(&["Role", "Last runs", ">Nodes"], roles.into_iter().take(ROLES_SHOWN).map(role).collect())}</Card> }
    });
    view! {
        {conflicts}
        {undelivered}
        {stopped}
        {fleet}
        <div class="columns">
            <div>
                {requests}
                {unwell}
                {failures}
                {suggestions}
                {expiries}
                {further_steps}
                <Card title="Executions" more=("All executions", "/executions".into())>{super::executions::list(executions)}</Card>
            </div>
            <div>
                {roles}
                <Card title="Activity" more=("All events", "/events".into())><ul class="rows">{events.into_iter().map(event).collect_view()}</ul></Card>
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
            {(overview.online + overview.offline > 0).then(|| tile(r#"presence = "offline""#.into(), overview.offline, label("agents offline")))}
            {states.collect_view()}
        </div>
    }
    .into_any()
}

fn request(request: Certificate) -> AnyView {
    let source = request.source.map(|source| format!("from {source}"));
    view! { <li>{mark(request.state)} <p><b>{request.name}</b> " " <span class="quiet">{source}</span></p> {ago(request.requested_at)}</li> }.into_any()
}

fn last_day(runs: &Timeline) -> AnyView {
    let grid = Grid::of(runs);
    let slots = runs.lanes.first().map_or(&[][..], |lane| &lane.slots);
    // There is room for one environment's versions, which is production if it has any.
    let flags = super::timeline::versions_by_environment(&runs.versions, grid.axis).into_iter().next();
    let flags = flags.map(|(_, flags)| flags).unwrap_or_default();
    let chart = grid.histogram(slots, 110);
    view! {
        <section class="card">
            <header><h2>"Runs in the last day, in UTC"</h2> {run_legend()} <a href="/timeline">"Timeline"</a></header>
            <div class="day">{(!flags.is_empty()).then(|| view! { <div class="track">{flags}</div> })} {chart} {grid.axis.ticks()}</div>
        </section>
    }
    .into_any()
}

fn cause(Cause { id, state, message, first_seen_at, code_version, compiler, nodes }: Cause) -> AnyView {
    let version =
        code_version.map(|version| view! { " with " <code title=version.clone()>{short_version(&version)}</code> });
    view! {
        <li>
            {mark(state)}
            <p>
                <a class="name" href=nodes_link(&selector_for("cause", Some(&id)))>{format!("{} {}", count(nodes.total, "node"), if state == RunState::Failed { "failing" } else { "on a cached catalog" })}</a>
                <span class="quiet">", first " {ago(first_seen_at)} {version} {compiler.map(|compiler| format!(", all through {compiler}"))}</span>
                <span class="message">{shorten(&message, 300)}</span>
                {some_nodes(&nodes)}
            </p>
        </li>
    }
    .into_any()
}

fn role(health: RoleHealth) -> AnyView {
    let nodes: u64 = health.states.values().sum();
    let path = nodes_link(&selector_for("role", health.role.as_deref()));
    view! {
        <tr>
            <td><a class="name" href=path.clone()>{health.role.unwrap_or_else(|| "no role".into())}</a></td>
            <td class="wide">{share_bar(health.states.into_iter().rev())}</td>
            <td class="end"><a href=path>{nodes}</a></td>
        </tr>
    }
    .into_any()
}

fn event(event: Event) -> AnyView {
    let who = event.actor.as_ref().map(|actor| format!(" · {}", super::events::who(actor)));
    let execution = event.what.execution.map(|id| view! { {execution_link(id)} " " });
    view! { <li><p class="clip">{execution} {super::events::event_link(&event)} <span class="quiet">{who}</span></p> {ago(event.at)}</li> }.into_any()
}
