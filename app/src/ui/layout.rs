//! Headings, cards, tables and notices.

use leptos::prelude::*;
use leptos_meta::Title;
use thenward_model::core::list::List;
use thenward_model::core::text::shorten;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::workflow::Problem;

use super::{close_if_repurposed, link, node_path};
use crate::failure::{Failure, Notice, Result};

/// Renders data once it is there, keeping the old view while newer data loads.
pub fn show<T: Clone + Send + Sync + 'static>(
    data: Resource<Result<T>>,
    render: impl Fn(T) -> AnyView + Clone + Send + Sync + 'static,
) -> AnyView {
    let content = move || data.get().map(|answer| answer.map_or_else(failed_page, &render));
    view! { <Transition fallback=|| view! { <p class="loading">"Loading…"</p> }>{content.clone()}</Transition> }
        .into_any()
}

fn failed_page(cause: Failure) -> AnyView {
    set_status(cause.status);
    failure(cause)
}

/// Sets the HTTP status of the page that the server is rendering. This does nothing in the browser.
#[cfg_attr(not(feature = "ssr"), expect(unused_variables))]
pub fn set_status(status: u16) {
    #[cfg(feature = "ssr")]
    if let (Some(response), Ok(status)) = (use_context::<leptos_axum::ResponseOptions>(), status.try_into()) {
        response.set_status(status);
    }
}

pub fn failure(failure: Failure) -> AnyView {
    let sign_in = (failure.status == 401 && failure.message.starts_with("Sign in"))
        .then(|| view! { <a href="/sign-in" rel="external">"Sign in"</a> });
    let problems = (!failure.problems.is_empty()).then(|| view! { <ul>{failure.problems.iter().map(|problem| view! { <li>{problem_line(problem)}</li> }).collect_view()}</ul> });
    view! { <div class="notice bad" role="alert"><div>{failure.message} " " {sign_in} {problems}</div></div> }
        .into_any()
}

pub fn problem_line(problem: &Problem) -> String {
    format!("Line {}: {problem}", problem.line)
}

/// Renders the reason that a form was refused, if it was.
pub fn refusal<T: Send + Sync + 'static>(answer: MappedSignal<Option<Result<T>>>) -> AnyView {
    (move || answer.read().as_ref().and_then(|answer| answer.as_ref().err().cloned()).map(failure)).into_any()
}

pub fn notice(Notice { notice, listings }: Notice) -> AnyView {
    let listing = |(title, text): (String, String)| view! { {(!title.is_empty()).then(|| view! { <b class="listing">{title}</b> })} <pre class="command" tabindex="0">{text}</pre> };
    view! { <div class="notice good" role="status"><div>{notice} {listings.into_iter().map(listing).collect_view()}</div></div> }.into_any()
}

/// Renders a form's result: its notice, or the reason that it was refused.
pub fn reply(answer: MappedSignal<Option<Result<Notice>>>) -> AnyView {
    (move || answer.get().map(|answer| answer.map_or_else(failure, notice))).into_any()
}

pub fn warning(content: impl IntoView + 'static) -> AnyView {
    view! { <div class="notice warning"><div>{content}</div></div> }.into_any()
}

/// Renders the checkbox with which a form forces a change that would otherwise be refused.
pub fn force_box(label: &'static str) -> AnyView {
    view! { <label class="check"><input type="checkbox" name="force" value="true" /> <span>{label}</span></label> }
        .into_any()
}

/// A page's heading, which also sets the document's title. Children appear beside the heading.
#[component]
pub fn PageHead(
    #[prop(into)] title: Signal<String>,
    /// The label and path of the list that this page is an item of.
    #[prop(optional)]
    within: Option<(&'static str, &'static str)>,
    #[prop(optional)] children: Option<Children>,
) -> impl IntoView {
    // `Title` would keep a closure past the life of this signal, so it gets the first value only.
    Effect::new(move || document().set_title(&format!("{} · Thenward", title.get())));
    view! {
        <Title text=title.get_untracked() />
        <header class="page-head">
            <h1>{within.map(|(label, path)| view! { <a href=path>{label}</a> })} <span>{title}</span></h1>
            {children.map(|children| children())}
        </header>
    }
}

/// A boxed section of a page, with an optional title.
#[component]
pub fn Card(
    #[prop(optional, into)] title: Option<String>,
    /// The label and path of a link to the full list that the card shows a part of.
    #[prop(optional)]
    more: Option<(&'static str, String)>,
    children: Children,
) -> impl IntoView {
    let more = more.map(|(label, path)| view! { <a href=path>{label}</a> });
    view! {
        <section class="card">
            {title.map(|title| view! { <header><h2>{title}</h2> {more}</header> })}
            {children()}
        </section>
    }
}

/// Renders a table. A heading that starts with `>` marks a column that is aligned to the right.
pub fn table(headings: &[&'static str], rows: Vec<AnyView>) -> AnyView {
    let heading =
        |text: &&'static str| view! { <th class:end=text.starts_with('>')>{text.trim_start_matches('>')}</th> };
    view! {
        <div class="scroll" tabindex="0">
            <table>
                <thead><tr>{headings.iter().map(heading).collect_view()}</tr></thead>
                <tbody>{rows}</tbody>
            </table>
        </div>
    }
    .into_any()
}

/// Renders an empty state, with advice on how to fill the page and an optional command to copy.
pub fn empty(title: &'static str, advice: impl Into<String>, command: Option<String>) -> AnyView {
    let command = command.map(|command| view! { <pre class="command" tabindex="0">{command}</pre> });
    view! { <div class="empty"><b>{title}</b> <p>{advice.into()}</p> {command}</div> }.into_any()
}

/// Renders one way to set something up: what it is for, where it goes, and the lines to copy.
pub fn setup_snippet((title, advice, text): (&'static str, &'static str, String)) -> AnyView {
    view! { <div class="way"><b>{title}</b> <span class="cause">{advice}</span> <pre class="command" tabindex="0">{text}</pre></div> }.into_any()
}

pub fn no_nodes_yet(fleet_url: &str) -> AnyView {
    let advice = "Point Puppet or Chef here, as Sources shows. Or copy ca.pem from the server’s data folder to a machine and start the agent there; its request then waits under Certificates.";
    let command = format!(
        "thenward-agent --server {fleet_url} --ca-file ca.pem \\\n  --data /var/lib/thenward-agent --name \"$(hostname -f)\" --fact role=web"
    );
    empty("No nodes yet", advice, Some(command))
}

/// Renders labelled values in a row.
pub fn facts(pairs: Vec<(&'static str, AnyView)>) -> AnyView {
    let pair = |(label, value)| view! { <div><dt>{label}</dt><dd>{value}</dd></div> };
    view! { <dl class="facts">{pairs.into_iter().map(pair).collect_view()}</dl> }.into_any()
}

pub fn or_dash(value: Option<impl IntoView + 'static>) -> AnyView {
    value.map_or_else(|| view! { <span class="quiet">"–"</span> }.into_any(), IntoAny::into_any)
}

/// Escapes text for a `title` or a `textarea`, whose content Leptos writes into the server's HTML unescaped.
pub fn escape_raw_text(text: String) -> String {
    if cfg!(feature = "ssr") { text.replace('&', "&amp;").replace('<', "&lt;") } else { text }
}

pub fn hidden(name: &'static str, value: impl ToString) -> AnyView {
    view! { <input type="hidden" name=name value=value.to_string() /> }.into_any()
}

pub fn node_link(name: &str) -> AnyView {
    view! { <a class="name" href=node_path(name)>{shorten(name, 100)}</a> }.into_any()
}

/// Renders links to the first few nodes, and a count of the rest.
pub fn some_nodes(nodes: &List<String>) -> AnyView {
    let more = Some(nodes.total - nodes.items.len() as u64)
        .filter(|more| *more > 0)
        .map(|more| view! { <span class="quiet">{format!("and {more} more")}</span> });
    view! { <span class="names">{nodes.items.iter().map(|name| node_link(name)).collect_view()} {more}</span> }
        .into_any()
}

pub fn role_link(role: Option<String>) -> AnyView {
    or_dash(role.map(|role| view! { <a href=format!("/roles/{}", super::encoded(&role))>{role.clone()}</a> }))
}

/// Renders a link to the list of nodes on which a resource changed.
pub fn resource_link(reference: &str) -> AnyView {
    view! { <a class="code" href=link("/timeline/resources", &[("search", reference)])>{shorten(reference, 200)}</a> }
        .into_any()
}

/// Shortens a code version for display. A commit hash is cut to its first characters, which identify it.
pub fn short_version(version: &str) -> String {
    if version.len() > 12 && version.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        version[..8].to_owned()
    } else {
        shorten(version, 40)
    }
}

pub fn execution_link(id: ExecutionId) -> AnyView {
    view! { <a class="number" href=format!("/executions/{id}")>{format!("#{id}")}</a> }.into_any()
}

/// A button that asks `question` before it reveals its children, which perform the action. It needs no script.
#[component]
pub fn Confirm(label: &'static str, #[prop(into)] question: String, children: Children) -> impl IntoView {
    view! {
        <details class="confirm" name="confirm" use:close_if_repurposed>
            <summary class="button">{label}</summary>
            <div><p>{question}</p> {children()}</div>
        </details>
    }
}

/// Renders a unified diff. The signs are kept, so that colour is not the only mark of a change.
pub fn diff(text: &str) -> AnyView {
    let line = |line: &str| {
        let class = [('+', "good"), ('-', "bad"), ('@', "quiet")].into_iter().find(|(sign, _)| line.starts_with(*sign));
        view! { <span class=class.map(|(_, class)| class)>{format!("{line}\n")}</span> }
    };
    view! { <pre class="diff" tabindex="0">{text.lines().map(line).collect_view()}</pre> }.into_any()
}

pub fn field(label: &'static str, name: &'static str, placeholder: &'static str) -> AnyView {
    view! { <label>{label} <input name=name placeholder=placeholder autocomplete="off" spellcheck="false" /></label> }
        .into_any()
}

/// Returns a form field's trimmed text, or `None` if it is blank.
#[cfg(feature = "ssr")]
pub fn typed(text: Option<String>) -> Option<String> {
    Some(text?.trim().to_owned()).filter(|text| !text.is_empty())
}

/// Renders tabs that link to the pages of one section.
pub fn section_tabs(section: &'static str, tabs: &[(&'static str, &'static str)]) -> AnyView {
    let tab = |&(path, label): &(&'static str, &'static str)| view! { <leptos_router::components::A href=path exact=true>{label}</leptos_router::components::A> };
    view! { <nav class="tabs" aria-label=section>{tabs.iter().map(tab).collect_view()}</nav> }.into_any()
}
