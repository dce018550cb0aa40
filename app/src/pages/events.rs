//! `/events`: the event log, and each event's causes and effects.

use leptos_router::components::Form;
use thenward_model::core::event::{self, Chain, Event, EventFilter, Link};
use thenward_model::executions::workflow::as_text;

use super::prelude::*;
use crate::failure::Result;

/// The tabs, as event type patterns and labels. Steps and jobs have their own tab, since they would crowd out the rest.
const GROUPS: [(&str, &str); 7] = [
    ("", "all"),
    ("node.*,host.*,partition.*,fact.*", "nodes"),
    ("machine.*,group.*,check.*,healing.*", "machines and health"),
    ("run.*,resource.*,exports.*", "runs and exports"),
    ("certificate.*,ca.*", "certificates"),
    ("execution.*,approval.*,trigger.*,automation.*", "executions"),
    ("step.*,job.*", "steps and jobs"),
];

#[server(prefix = "/actions", endpoint = "events", input = leptos::server_fn::codec::Json)]
async fn read_events(filter: EventFilter, cursor: Option<String>) -> Result<List<Event>> {
    backend().events(&filter, Paging::at(cursor)).await
}

#[server(prefix = "/actions", endpoint = "event")]
async fn read_chain(id: i64) -> Result<Chain> {
    backend().event_chain(id).await
}

#[component]
pub fn EventsPage() -> impl IntoView {
    let execution = query("execution");
    let kinds = query::<String>("type");
    let node = query::<String>("node");
    let search = query::<String>("search");
    let detail = query::<String>("detail");
    let cursor = query::<String>("cursor");
    let filter = move || EventFilter {
        kinds: kinds.get(),
        node: node.get(),
        execution: execution.get(),
        search: search.get(),
        detail: detail.get(),
    };
    let content = move |events: List<Event>| {
        let groups = tabs(
            "type",
            &kinds.get_untracked().unwrap_or_default(),
            GROUPS.map(|(kinds, label)| (kinds.to_owned(), label.to_owned())),
        );
        let within = execution.get_untracked().map(|id| view! { <span class="quiet last">"In execution " {execution_link(id)} " · " <a href=here_with(&[("execution", "")])>"any"</a></span> });
        let body = match events.total {
            0 => empty(
                "No such events",
                "They appear here as they happen. To follow them from a shell:",
                Some("thenward events --follow".into()),
            ),
            _ => (
                table(&["When", "Type", "What happened", "Execution"], events.items.iter().cloned().map(row).collect()),
                pager(&events),
            )
                .into_any(),
        };
        view! { <div class="toolbar">{groups} {within}</div> <Card>{body}</Card> }.into_any()
    };
    let input = |name: &'static str, label: &'static str, value: Memo<Option<String>>| {
        view! { <input name=name aria-label=label placeholder=label list=(name == "type").then_some("types") autocomplete="off" spellcheck="false" value=value prop:value=move || value.get().unwrap_or_default() /> }
    };
    view! {
        <PageHead title="Events" />
        <Form action="" attr:class="search" attr:role="search">
            {input("type", "Type", kinds)} {input("node", "Node", node)} {input("search", "Words", search)}
            {types_list()} {kept(&["type", "node", "search"])}
            <button>"Filter"</button>
        </Form>
        {show(load(move || (filter(), cursor.get()), |(filter, cursor)| read_events(filter, cursor)), content)}
    }
}

/// The page of one event, with the executions that led to it and those that it started.
#[component]
pub fn EventPage() -> impl IntoView {
    let id = path_part("id");
    show(load(move || id.read().parse().unwrap_or(0), read_chain), |Chain { event, mut causes, effects }| {
        let Event { id, at, actor, what } = event;
        let known = [
            ("When", Some(exact(at).into_any())),
            ("Node", what.node.as_deref().map(node_link)),
            ("By", actor.as_deref().map(|actor| who(actor).into_any())),
        ];
        let details = what.details.iter().filter(|(_, value)| !as_text(value).is_empty());
        let details: Vec<_> =
            details.map(|(name, value)| view! { <code>{format!("{name} = {}", as_text(value))}</code> }).collect();
        let details =
            ("Details", (!details.is_empty()).then(|| view! { <span class="chips">{details}</span> }.into_any()));
        let summary =
            facts(known.into_iter().chain([details]).filter_map(|(label, value)| Some((label, value?))).collect());
        causes.reverse();
        let before = match causes.is_empty() {
            true => empty("Nothing in Thenward", "No execution was at work on it.", None),
            false => view! { <ol class="rows chain">{causes.into_iter().map(|cause| link_view(cause, 0)).collect_view()}</ol> }.into_any(),
        };
        let indented = |effect: Link| link_view(effect.clone(), effect.distance.min(6) - 1);
        let after = match effects.is_empty() {
            true => empty("Nothing", "No trigger or subscription has started anything for it.", None),
            false => {
                view! { <ol class="rows chain">{effects.into_iter().map(indented).collect_view()}</ol> }.into_any()
            }
        };
        view! {
            <PageHead title=format!("{} #{id}", what.kind) within=("Events", "/events") />
            <Card><p class="lead">{what.message}</p> {summary}</Card>
            <div class="columns even"><div><Card title="What led to it">{before}</Card></div><div><Card title="What it led to">{after}</Card></div></div>
        }
        .into_any()
    })
}

/// Renders a `datalist` of event type patterns, with the id `types`.
pub fn types_list() -> AnyView {
    view! { <datalist id="types">{event::patterns().into_iter().map(|pattern| view! { <option value=pattern /> }).collect_view()}</datalist> }.into_any()
}

pub fn event_link(event: &Event) -> AnyView {
    view! { <a class="event" href=format!("/events/{}", event.id)>{shorten(&event.what.message, 300)}</a> }.into_any()
}

/// Renders links to the first few events, and a count of the rest.
pub fn some_events(events: &List<Event>) -> AnyView {
    let more = Some(events.total - events.items.len() as u64)
        .filter(|more| *more > 0)
        .map(|more| view! { <li class="quiet">{format!("and {more} more")}</li> });
    view! { <ul class="causes">{events.items.iter().map(|event| view! { <li>{event_link(event)}</li> }).collect_view()} {more}</ul> }.into_any()
}

/// Returns an actor's name without the brackets that distinguish Thenward's own actors from people.
pub fn who(actor: &str) -> String {
    actor.trim_matches(['(', ')']).to_owned()
}

/// Renders a list of events, each with its execution and its time.
pub fn event_rows(events: Vec<Event>) -> AnyView {
    let row = |event: Event| view! { <li><p>{event_link(&event)} " " {event.what.execution.map(execution_link)}</p> {ago(event.at)}</li> };
    view! { <ul class="rows">{events.into_iter().map(row).collect_view()}</ul> }.into_any()
}

fn row(event: Event) -> AnyView {
    let tone = match event.what.kind.verb() {
        "failed" | "failing" | "abandoned" | "stopped" | "unknown" | "expired" | "lost" | "refused" => "tag bad",
        "flapping" | "overdue" | "offline" | "silent" | "suspected" | "skipped" | "expiring" | "paused" => {
            "tag warning"
        }
        _ => "tag",
    };
    view! {
        <tr>
            <td>{ago(event.at)}</td>
            <td><a class=tone href=here_with(&[("type", event.what.kind.as_str())])>{event.what.kind.as_str()}</a></td>
            <td class="wide prose">{event_link(&event)} <span class="quiet">{event.actor.map(|actor| format!(" · {}", who(&actor)))}</span></td>
            <td>{event.what.execution.map(execution_link)}</td>
        </tr>
    }
    .into_any()
}

/// Renders one execution in a chain of causes or effects.
fn link_view(Link { execution, events, .. }: Link, indent: u32) -> AnyView {
    let by = match (execution.parent, execution.trigger) {
        (Some(parent), _) => format!("a step of #{parent}"),
        (None, Some(_)) => "automatic".into(),
        (None, None) => format!("by {}", execution.started_by),
    };
    view! {
        <li style=format!("margin-left:{}px", indent * 16)>
            {mark(execution.state)}
            <div>
                <a class="name" href=format!("/executions/{}", execution.id)>{format!("{} #{}", execution.workflow, execution.id)}</a>
                {(execution.failed_nodes > 0).then(|| format!(" ({} failed)", count(execution.failed_nodes, "node")))}
                <span class="quiet">{format!(" {by}{}", if events.total > 0 { ", for" } else { "" })}</span>
                {some_events(&events)}
            </div>
            {ago(execution.started_at)}
        </li>
    }
    .into_any()
}
