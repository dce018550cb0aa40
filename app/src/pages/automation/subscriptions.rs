//! `/automation/subscriptions`: which roles collect which roles' exports, and whether they converge automatically.

use std::collections::BTreeSet;

use strum::VariantArray;
use thenward_model::core::text::quoted;
use thenward_model::executions::workflow::{Layout, Step};
use thenward_model::fleet::role::{BASE, Subscriptions};
use thenward_model::fleet::subscription::{Flow, Subscriber, SubscriptionMap};

use super::head;
use crate::failure::Result;
use crate::graph;
use crate::pages::prelude::*;

#[server(prefix = "/actions", endpoint = "subscriptions")]
async fn read_map() -> Result<(Viewer, SubscriptionMap)> {
    Ok((backend().viewer().await?, backend().subscription_map().await?))
}

/// Sets what happens to a role's nodes when the exports that they collect change.
#[server(prefix = "/actions", endpoint = "subscribe-role")]
async fn subscribe(role: String, subscriptions: Subscriptions) -> Result<()> {
    let backend = backend();
    let mut definition =
        backend.roles().await?.into_iter().find(|it| it.name == role).and_then(|it| it.definition).unwrap_or_default();
    definition.subscriptions = Some(subscriptions);
    backend.put_roles(&backend.write_yaml(&serde_json::json!({ role: definition })), false, false).await.map(drop)
}

/// Saves and opens a new workflow, drafted from a resource type and a role if both are given, or else from the graph.
#[server(prefix = "/actions", endpoint = "draft-workflow")]
async fn draft(name: String, kind: Option<String>, role: Option<String>) -> Result<()> {
    let source = match kind.zip(role) {
        Some((kind, role)) => backend().draft_on_exports(&kind, &role)?,
        None => backend().draft_from_flows().await?,
    };
    leptos_axum::redirect(&format!("/workflows/{}", backend().save_workflow(name.trim(), &source, 0).await?.name));
    Ok(())
}

#[component]
pub fn SubscriptionsPage() -> impl IntoView {
    let subscribing = ServerAction::<Subscribe>::new();
    let drafting = ServerAction::<Draft>::new();
    let content =
        move |(viewer, SubscriptionMap { subscribers, flows, uncollected, is_blind }): (Viewer, SubscriptionMap)| {
            let may_draft = viewer.may(Permission::Operate).then_some(drafting);
            let row =
                |subscriber: &Subscriber| row(subscriber, viewer.may(Permission::Administer).then_some(subscribing));
            let advice =
                "A role appears here once a compile for one of its nodes has collected exports from this server.";
            let roles = match subscribers.is_empty() {
                true => empty("Nobody has collected yet", advice, None),
                false => table(
                    &["Role", "When its exports change", "Behind", ">Collectors"],
                    subscribers.iter().map(row).collect(),
                ),
            };
            let unseen = (is_blind || !uncollected.is_empty()).then(|| unseen(is_blind, uncollected, may_draft));
            view! { {(!flows.is_empty()).then(|| picture(&flows, may_draft))} <Card>{roles}</Card> {unseen} }.into_any()
        };
    view! { {head()} {refusal(subscribing.value())} {refusal(drafting.value())} {show(load(|| (), |()| read_map()), content)} }
}

/// Renders a link to the preview of a converge of the subscriber's nodes that are behind on exports.
pub fn converge_link(subscriber: &Subscriber) -> AnyView {
    let names: Vec<_> = subscriber.behind.items.iter().map(|name| quoted(name)).collect();
    let path = link("/workflows/converge/run", &[("only", &format!("name in [{}]", names.join(", ")))]);
    view! { <a href=path>{format!("Converge {}…", count(names.len(), "node"))}</a> }.into_any()
}

fn label(role: Option<&String>) -> String {
    role.cloned().unwrap_or_else(|| "no role".into())
}

fn picture(flows: &[Flow], drafting: Option<ServerAction<Draft>>) -> AnyView {
    let roles = Vec::from_iter(flows.iter().flat_map(|flow| [&flow.from, &flow.to]).collect::<BTreeSet<_>>());
    let step = |role: &&Option<String>| {
        let feeds_it = |from: &usize| {
            roles[*from] != *role && flows.iter().any(|flow| (&flow.from, &flow.to) == (roles[*from], *role))
        };
        Step { name: label(role.as_ref()), after: (0..roles.len()).filter(feeds_it).collect(), ..Step::default() }
    };
    let boxed = |position: usize| {
        let role = roles[position];
        let line = |verb: &str, end: fn(&Flow) -> &Option<String>| {
            let kinds = Vec::from_iter(
                flows.iter().filter(|flow| end(flow) == role).map(|flow| flow.kind.as_str()).collect::<BTreeSet<_>>(),
            );
            // Only the last part of a type's name is shown, because it says the most and a box has little room.
            let short: Vec<_> = kinds.iter().filter_map(|kind| kind.rsplit("::").next()).collect();
            (!kinds.is_empty())
                .then(|| view! { <span title=kinds.join(", ")>{format!("{verb} {}", short.join(", "))}</span> })
        };
        let path = nodes_link(&selector_for("role", role.as_deref()));
        view! { <a class="step" href=path><b><span>{label(role.as_ref())}</span></b> {line("exports", |flow| &flow.from)} {line("collects", |flow| &flow.to)}</a> }.into_any()
    };
    let sheet = graph::picture(
        "Roles, with an arrow to each that collects from them",
        &roles.iter().map(step).collect::<Vec<_>>(),
        &Layout::new(),
        boxed,
    );
    let form = drafting.map(|action| view! {
        <Confirm label="Turn into a workflow" question="It converges each role after those that it collects from, and starts only when you start it.">
            <ActionForm action attr:class="actions"><input name="name" aria-label="Name of the workflow" value="in-order" required /> <button class="primary">"Create"</button></ActionForm>
        </Confirm>
    });
    view! { <section class="card"><header><h2>"Who collects from whom"</h2> {form}</header> {sheet}</section> }
        .into_any()
}

fn row(subscriber: &Subscriber, subscribing: Option<ServerAction<Subscribe>>) -> AnyView {
    let current = subscriber.subscriptions;
    let role = subscriber.role.clone();
    let switch = subscribing.map_or_else(|| current.to_string().into_any(), |action| {
        let field = hidden("role", role.as_deref().unwrap_or(BASE));
let name = format!("Subscriptions of {}", label(role.as_ref()));
        let choice = move |mode: &Subscriptions| view! { <button name="subscriptions" value=mode.to_string() aria-pressed=(*mode == current).to_string()>{mode.to_string()}</button> };
        view! { <ActionForm action attr:class="switch" attr:aria-label=name>{field} {Subscriptions::VARIANTS.iter().map(choice).collect_view()}</ActionForm> }.into_any()
    });
    let shown = List { items: subscriber.behind.items.iter().take(4).cloned().collect(), ..subscriber.behind.clone() };
    let behind = (shown.total > 0)
        .then(|| view! { {some_nodes(&shown)} <span class="cause">{converge_link(subscriber)}</span> });
    let members = nodes_link(&selector_for("role", role.as_deref()));
    view! { <tr><td>{role_link(role)}</td><td>{switch}</td><td class="wide">{or_dash(behind)}</td><td class="end"><a class="number" href=members>{subscriber.collectors}</a></td></tr> }.into_any()
}

/// Explains why some collectors cannot be seen, and offers to create a trigger for them.
fn unseen(is_blind: bool, uncollected: Vec<String>, drafting: Option<ServerAction<Draft>>) -> AnyView {
    let why = match is_blind {
        true => "Compiles ask another PuppetDB for exports, so this server cannot see who collects them.".to_owned(),
        false => format!(
            "No compile has asked this server for {}, so their collectors may be asking another PuppetDB.",
            shorten(&uncollected.join(", "), 200)
        ),
    };
    let first = uncollected.first().cloned();
    let options = uncollected.into_iter().map(|kind| view! { <option value=kind /> }).collect_view();
    let form = drafting.map(|action| view! {
        <ActionForm action attr:class="fields">
            <label>"When exports change of the type" <input name="kind" list="kinds" value=first required autocomplete="off" /></label>
            <datalist id="kinds">{options}</datalist>
            <label>"Converge the role" <input name="role" placeholder="lb" required autocomplete="off" /></label>
            <label>"As the workflow" <input name="name" value="follow-exports" required autocomplete="off" /></label>
            <button class="primary">"Create the trigger"</button>
        </ActionForm>
    });
    view! { <Card title="Collectors that cannot be seen"><p class="lead quiet">{why} " A trigger on export changes does the same work."</p> {form}</Card> }.into_any()
}
