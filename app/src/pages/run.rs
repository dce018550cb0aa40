//! `/workflows/{name}/run`: a workflow's parameters, and a preview of exactly what starting it would touch.
#![allow(clippy::too_many_arguments, reason = "a server function has one for each field of its form")]

use std::collections::BTreeMap;

use leptos_router::hooks::use_query_map;
use thenward_model::executions::execution::Mode;
use thenward_model::executions::start::{Preview, StepPreview};
use thenward_model::executions::workflow::NOT_TRIED;
use thenward_model::executions::workflow::{Parameter, ParameterKind, When, as_text};
use thenward_model::fleet::node::{Node, NodeState, Presence};

use super::prelude::*;
use crate::failure::Result;

/// The number of nodes listed for a wave. Nodes with a problem are listed even beyond it.
const NODES_SHOWN_IN_A_WAVE: usize = 60;
/// The prefix that marks a workflow parameter in the page's query string.
const IN_QUERY: &str = "p.";

/// Form values, by name.
type Given = BTreeMap<String, String>;

/// The button that submitted the form. `Freeze` starts the workflow on exactly the nodes that were previewed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    Preview,
    Start,
    Freeze,
}

/// The data that the run form is built from.
#[derive(Clone, Serialize, Deserialize)]
pub struct Choices {
    parameters: Vec<Parameter>,
    may_start: bool,
    /// The idempotency key, which makes a second click on Start harmless.
    key: String,
}

#[server(prefix = "/actions", endpoint = "run-choices")]
async fn read_choices(name: String) -> Result<Choices> {
    let backend = backend();
    let parameters =
        backend.check_workflow(&name, &backend.workflow_to_run(&name).await?.source).await?.workflow.parameters;
    Ok(Choices {
        parameters,
        may_start: backend.viewer().await?.may(Permission::Run),
        key: format!("page-{}", chrono::Utc::now().timestamp_micros()),
    })
}

#[server(prefix = "/actions", endpoint = "preview", input = leptos::server_fn::codec::Json)]
async fn read_preview(name: String, given: Given, mode: Mode, only: Option<String>) -> Result<Preview> {
    backend().preview(&name, &start(given, mode, only)).await
}

/// Redirects to an updated preview, or starts the workflow and redirects to its execution.
#[server(prefix = "/actions", endpoint = "run-workflow")]
async fn run_workflow(
    name: String,
    intent: Intent,
    key: String,
    #[server(default)] open: Given,
    #[server(default)] secret: Given,
    #[server(default)] mode: Mode,
    #[server(default)] previewed: Given,
    only: Option<String>,
    removes: Option<String>,
) -> Result<()> {
    let here = address(&name, &open, mode, &only);
    if intent == Intent::Preview {
        leptos_axum::redirect(&here);
        return Ok(());
    }
    let mut start = start(open.into_iter().chain(secret).collect(), mode, only);
    // If no number was typed, the workflow starts only if it removes no nodes.
    start.removes = Some(typed(removes).and_then(|count| count.parse().ok()).unwrap_or(0));
    if intent == Intent::Freeze {
        let frozen = previewed
            .get("frozen")
            .filter(|_| previewed.get("address") == Some(&here))
            .and_then(|json| serde_json::from_str(json).ok());
        start.frozen = frozen
            .ok_or_else(|| crate::Failure::new(409, "The preview is for other choices than these. Update it first"))?;
        start.digest = previewed.get("digest").cloned();
    }
    leptos_axum::redirect(&format!("/executions/{}", backend().start_execution(&name, start, &key).await?.id));
    Ok(())
}

/// Builds a start request from the form. An empty field counts as a parameter that was not given.
#[cfg(feature = "ssr")]
fn start(given: Given, Mode { noop, reverse }: Mode, only: Option<String>) -> thenward_model::executions::start::Start {
    let parameters =
        given.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name, value.into())).collect();
    thenward_model::executions::start::Start { parameters, noop, reverse, only, ..Default::default() }
}

/// Returns this page's URL for these choices. Secrets are never among them.
fn address(name: &str, open: &Given, mode: Mode, only: &Option<String>) -> String {
    let keys: Vec<_> = open.keys().map(|key| format!("{IN_QUERY}{key}")).collect();
    let flags = [("noop", mode.noop), ("reverse", mode.reverse)].map(|(flag, is)| (flag, if is { "true" } else { "" }));
    let pairs: Vec<_> = keys
        .iter()
        .map(String::as_str)
        .zip(open.values().map(String::as_str))
        .chain(flags)
        .chain(only.as_deref().map(|only| ("only", only)))
        .collect();
    link(&format!("/workflows/{name}/run"), &pairs)
}

#[component]
pub fn RunPage() -> impl IntoView {
    let name = path_part("name");
    let map = use_query_map();
    let action = ServerAction::<RunWorkflow>::new();
    let chosen = Memo::new(move |_| {
        let map = map.read();
        let given: Given = map
            .latest_values()
            .filter_map(|(key, value)| Some((key.strip_prefix(IN_QUERY)?.to_owned(), value.to_owned())))
            .collect();
        (given, Mode { noop: map.get_str("noop") == Some("true"), reverse: map.get_str("reverse") == Some("true") })
    });
    let only = query::<String>("only");
    // The preview does not update live, because the nodes that are frozen must be the ones that the user saw.
    let preview = Resource::new(
        move || (name.get(), chosen.get(), only.get(), action.version().get()),
        |(name, (given, mode), only, _)| read_preview(name, given, mode, only),
    );
    let choices = show(Resource::new(move || name.get(), read_choices), move |choices| {
        form(choices, chosen.get_untracked(), only.get_untracked())
    });
    let plan = show(preview, move |preview| {
        chosen.with_untracked(|(given, mode)| {
            plan(preview, address(&name.read_untracked(), given, *mode, &only.get_untracked()))
        })
    });
    view! {
        <PageHead title=Signal::derive(move || format!("Run {}", name.get())) within=("Workflows", "/workflows")>
            <div class="actions"><a class="button" href=move || format!("/workflows/{}", name.get())>"Open the editor"</a></div>
        </PageHead>
        {refusal(action.value())}
        <ActionForm action attr:class="columns narrow-first">
            <div>{move || hidden("name", name.get())} {choices}</div>
            <div>{plan}</div>
        </ActionForm>
    }
}

fn form(
    Choices { parameters, may_start, key }: Choices,
    (given, mode): (Given, Mode),
    only: Option<String>,
) -> AnyView {
    let update = NodeRef::<leptos::html::Button>::new();
    let flag = |name: &'static str, is_set: bool, label: &'static str, about: &'static str| {
        view! { <label class="check"><input type="checkbox" name=name value="true" checked=is_set /> <span>{label} <small class="cause">{about}</small></span></label> }
    };
    view! {
        <section class="card choices" on:change=move |_| update.get_untracked().iter().for_each(|button| button.click())>
            {hidden("key", key)}
            {parameters.into_iter().map(|parameter| field(given.get(&parameter.name).cloned(), parameter)).collect_view()}
            <label>"Only these nodes" <input name="only" class="code" value=only placeholder="A selector, or all" autocomplete="off" spellcheck="false" /></label>
            {flag("mode[noop]", mode.noop, "Noop", "Runs only what can say what it would change.")}
            {flag("mode[reverse]", mode.reverse, "In reverse", "Runs each step’s stop actions, dependants first.")}
            // This button comes first, so that Enter in a field starts nothing.
            <button name="intent" value="preview" formnovalidate node_ref=update>"Update the preview"</button>
            <button name="intent" value="freeze" disabled=!may_start>"Freeze these nodes and start"</button>
            <button name="intent" value="start" class="primary" disabled=!may_start>{icon::PLAY.view()} "Start"</button>
            <small>"Unless they are frozen, each step’s nodes are found when it starts."</small>
        </section>
    }
    .into_any()
}

fn field(given: Option<String>, Parameter { name, kind, description, default, choices }: Parameter) -> AnyView {
    let key = format!("open[{name}]");
    let is_required = default.is_none();
    let default = default.as_ref().map(as_text);
    let choices = if kind == ParameterKind::Boolean { vec![true.into(), false.into()] } else { choices };
    let input = match kind {
        ParameterKind::Secret => view! { <input type="password" name=format!("secret[{name}]") autocomplete="off" required /> }.into_any(),
        _ if choices.is_empty() => view! { <input name=key value=given placeholder=default.unwrap_or_else(|| kind.to_string()) required=is_required autocomplete="off" /> }.into_any(),
        _ => {
            let option = |choice: String| view! { <option value=choice.clone() selected=given.as_ref() == Some(&choice)>{choice.clone()}</option> };
            let unchosen = default.map_or_else(|| "Choose…".to_owned(), |default| format!("{default} (the default)"));
            view! { <select name=key required=is_required><option value="">{unchosen}</option> {choices.iter().map(as_text).map(option).collect_view()}</select> }.into_any()
        }
    };
    view! { <label>{name} {input} <small>{description}</small></label> }.into_any()
}

/// Returns the reason that a node might not do what is asked, if there is one.
fn node_problem(node: &Node) -> Option<String> {
    match &node.disabled {
        _ if node.presence == Presence::Unknown => Some("no agent".into()),
        _ if node.presence != Presence::Online => Some("offline".into()),
        Some(disabled) => Some(format!("disabled: {disabled}")),
        None => matches!(node.state, NodeState::Failed | NodeState::StaleCatalog | NodeState::Silent)
            .then(|| node.state.label()),
    }
}

fn plan(Preview { version, digest, steps, frozen, impact, warnings }: Preview, address: String) -> AnyView {
    let nodes: BTreeMap<_, _> =
        steps.iter().flat_map(|step| step.waves.iter().flatten()).map(|node| (&node.name, node)).collect();
    let troubled = nodes.values().filter(|node| node_problem(node).is_some()).count();
    // A built-in workflow has the version 0.
    let subject = if version == 0 { "It".to_owned() } else { format!("Version {version}") };
    let title = format!("{subject} would touch {}", count(nodes.len(), "node"));
    let warning = (troubled > 0)
        .then(|| view! { <span class="badge warning">{format!("{troubled} unreachable, disabled or failing")}</span> });
    let impact = impact.map(|impact| {
        let title = format!("It removes {}", count(impact.nodes, "node"));
        view! {
            <section class="card asking" aria-label="Impact">
                <header><h2>{title}</h2></header>
                {super::decommission::consequences(impact)}
                <label class="way confirming">"To start it, type how many nodes it removes" <input name="removes" inputmode="numeric" autocomplete="off" required /></label>
            </section>
        }
    });
    view! {
        {warnings.into_iter().map(crate::ui::warning).collect_view()}
        {impact}
        {hidden("previewed[address]", address)} {hidden("previewed[digest]", digest)}
        {hidden("previewed[frozen]", serde_json::to_string(&frozen).unwrap_or_default())}
        <section class="card" aria-label="Preview"><header><h2>{title}</h2> {warning}</header> {steps.iter().map(step).collect_view()}</section>
    }
    .into_any()
}

fn step(step: &StepPreview) -> AnyView {
    let when = if step.when == When::Success { String::new() } else { format!(", when: {}", step.when) };
    let after = (!step.after.is_empty()).then(|| format!(" after {}{when}", step.after.join(", ")));
    let wave = |(number, nodes): (usize, &Vec<Node>)| {
        let shown: Vec<_> = nodes
            .iter()
            .enumerate()
            .filter(|(position, node)| *position < NODES_SHOWN_IN_A_WAVE || node_problem(node).is_some())
            .collect();
        let more = (shown.len() < nodes.len()).then(|| format!("and {} more", nodes.len() - shown.len()));
        let chip = |(_, node): (usize, &Node)| view! { <a href=crate::ui::node_path(&node.name)>{node.name.clone()} {node_problem(node).map(|why| view! { <span class="badge warning">{why}</span> })}</a> };
        view! { <div class="wave"><span class="quiet">{format!("Wave {}", number + 1)}</span> <p class="chips">{shown.into_iter().map(chip).collect_view()} {more}</p></div> }
    };
    view! {
        <article class="planned" aria-label=step.name.clone()>
            <p><b>{step.name.clone()}</b> <span class="quiet">{after}</span> <span class="cause">{step.work.clone()}</span></p>
            {step.warning.iter().chain(&step.notes).map(|note| view! { <p class={if note.starts_with(NOT_TRIED) { "quiet" } else { "notice warning" }}>{note.clone()}</p> }).collect_view()}
            {step.waves.iter().enumerate().map(wave).collect_view()}
        </article>
    }
    .into_any()
}
