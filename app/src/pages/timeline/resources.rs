//! `/timeline/resources`: the nodes on which a resource changed, and the resources that change in every run.

use chrono::{DateTime, Utc};
use thenward_model::fleet::report::{AlwaysChangingResource, ResourceHistory};
use thenward_model::fleet::timeline::Window;

use crate::failure::Result;
use crate::pages::prelude::*;

/// The page's data: the history of the resource that was searched for, or else the resources that change in every run.
#[derive(Clone, Serialize, Deserialize)]
pub enum Found {
    History(List<ResourceHistory>),
    Restless(List<AlwaysChangingResource>),
}

#[server(prefix = "/actions", endpoint = "resource-changes", input = leptos::server_fn::codec::Json)]
async fn read_changes(resource: Option<String>, window: Window) -> Result<Found> {
    let paging = Paging::at(window.cursor.clone());
    Ok(match resource {
        Some(resource) => Found::History(backend().resource_history(&resource, &window, paging).await?),
        None => Found::Restless(backend().restless_resources(window.q.as_deref(), paging).await?),
    })
}

/// Redirects to the list of the nodes on which a resource changed, where they can be acted on.
#[server(prefix = "/actions", endpoint = "affected-nodes")]
async fn list_affected(
    search: String,
    q: Option<String>,
    from: Option<DateTime<Utc>>,
    to: Option<DateTime<Utc>>,
) -> Result<()> {
    let window = Window { q, from, to, ..Window::default() };
    let most = thenward_model::core::list::MAX_LIMIT;
    let changes = backend().resource_history(&search, &window, Paging::first(most)).await?;
    if changes.next.is_some() {
        return Err(crate::Failure::new(400, format!("At most {most} can be listed. Narrow the selector")));
    }
    let names: std::collections::BTreeSet<_> = changes.items.iter().map(|change| &change.node).collect();
    leptos_axum::redirect(&nodes_link(&selector_of(names)));
    Ok(())
}

#[component]
pub fn ResourceChangesPage() -> impl IntoView {
    let resource = query::<String>("search");
    let q = query::<String>("q");
    let cursor = query::<String>("cursor");
    let from = query::<DateTime<Utc>>("from");
    let to = query::<DateTime<Utc>>("to");
    let key = move || {
        (resource.get(), Window { q: q.get(), from: from.get(), to: to.get(), open: None, cursor: cursor.get() })
    };
    let listing = ServerAction::<ListAffected>::new();
    let content = move |found| match found {
        Found::History(list) => history(list, listing),
        Found::Restless(list) => always_changing(list),
    };
    view! {
        {super::head()}
        <div class="columns even">{search_box("A resource", "File[/etc/motd], or File[/etc/nginx/*]")} <SelectorBox /></div>
        {refusal(listing.value())}
        {show(load(key, |(resource, window)| read_changes(resource, window)), content)}
    }
}

fn history(list: List<ResourceHistory>, listing: ServerAction<ListAffected>) -> AnyView {
    let row = |ResourceHistory { node, resource, times, last_at, last_run, run_before }: &ResourceHistory| {
        let run = run_path(node, *last_run);
        let compare = run_before.map(|before| view! { <a href=format!("{run}?beside={before}")>"Compare"</a> });
        view! { <tr><td>{node_link(node)}</td><td class="code wide">{shorten(resource, 200)}</td><td class="end">{*times}</td><td class="end"><a href=run>{ago(*last_at)}</a></td><td class="end">{or_dash(compare)}</td></tr> }.into_any()
    };
    let body = match list.total {
        0 => {
            empty("It changed nowhere", "No run that is still kept changed this resource. A noop does not count.", None)
        }
        _ => (
            table(
                &["Node", "Resource", ">Times", ">Last change", ">Last good run before"],
                list.items.iter().map(row).collect(),
            ),
            pager(&list),
        )
            .into_any(),
    };
    let filters = kept(&[]);
    let act = (list.total > 0)
        .then(|| view! { <ActionForm action=listing>{filters} <button>"List these nodes"</button></ActionForm> });
    view! { <section class="card"><header><h2>{format!("Where it changed ({})", list.total)}</h2> {act}</header> {body}</section> }.into_any()
}

fn always_changing(list: List<AlwaysChangingResource>) -> AnyView {
    let row = |AlwaysChangingResource { resource, nodes, runs }: &AlwaysChangingResource| {
        view! { <tr><td class="wide">{resource_link(resource)}</td><td class="end">{*nodes}</td><td class="end">{*runs}</td></tr> }.into_any()
    };
    let body = match list.total {
        0 => empty("Everything settles", "No resource has changed in each of a node’s last three runs.", None),
        _ => (table(&["Resource", ">Nodes", ">Runs in a row"], list.items.iter().map(row).collect()), pager(&list))
            .into_any(),
    };
    view! { <Card title="Resources that change in every run">{body}</Card> }.into_any()
}
