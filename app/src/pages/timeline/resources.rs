//! `/timeline/resources`: where did a resource change, and which ones change in every run?

use chrono::{DateTime, Utc};
use thenward_model::report::{ResourceHistory, RestlessResource};
use thenward_model::timeline::Window;

use crate::failure::Result;
use crate::pages::prelude::*;

#[derive(Clone, Serialize, Deserialize)]
pub enum Found {
    History(List<ResourceHistory>),
    Restless(List<RestlessResource>),
}

#[server(prefix = "/actions", endpoint = "resource-changes", input = leptos::server_fn::codec::Json)]
async fn read_changes(resource: Option<String>, window: Window) -> Result<Found> {
    let paging = Paging::at(window.cursor.clone());
    Ok(match resource {
        Some(resource) => Found::History(backend().resource_history(&resource, &window, paging).await?),
        None => Found::Restless(backend().restless_resources(window.q.as_deref(), paging).await?),
    })
}

#[component]
pub fn ResourceChangesPage() -> impl IntoView {
    let ([resource, q, cursor], [from, to]) =
        (["search", "q", "cursor"].map(query::<String>), ["from", "to"].map(query::<DateTime<Utc>>));
    let key = move || {
        (resource.get(), Window { q: q.get(), from: from.get(), to: to.get(), open: None, cursor: cursor.get() })
    };
    let content = |found| match found {
        Found::History(list) => history(list),
        Found::Restless(list) => restless(list),
    };
    view! {
        {super::head("/timeline/resources")}
        <div class="columns even">{search_box("A resource", "File[/etc/motd], or File[/etc/nginx/*]")} <SelectorBox /></div>
        {show(load(key, |(resource, window)| read_changes(resource, window)), content)}
    }
}

fn history(list: List<ResourceHistory>) -> AnyView {
    let row = |ResourceHistory { node, resource, times, last_at, last_run }: &ResourceHistory| {
        view! { <tr><td>{node_link(node)}</td><td class="code wide">{shorten(resource, 200)}</td><td class="end">{*times}</td><td class="end"><a href=run_path(node, *last_run)>{ago(*last_at)}</a></td></tr> }.into_any()
    };
    let body = match list.total {
        0 => {
            empty("It changed nowhere", "No run that is still kept changed this resource. A noop does not count.", None)
        }
        _ => {
            (table(&["Node", "Resource", ">Times", ">Last change"], list.items.iter().map(row).collect()), pager(&list))
                .into_any()
        }
    };
    view! { <Card title=format!("Where it changed ({})", list.total)>{body}</Card> }.into_any()
}

fn restless(list: List<RestlessResource>) -> AnyView {
    let row = |RestlessResource { resource, nodes, runs }: &RestlessResource| {
        view! { <tr><td class="wide">{resource_link(resource)}</td><td class="end">{*nodes}</td><td class="end">{*runs}</td></tr> }.into_any()
    };
    let body = match list.total {
        0 => empty("Everything settles", "No resource has changed in each of a node’s last three runs.", None),
        _ => (table(&["Resource", ">Nodes", ">Runs in a row"], list.items.iter().map(row).collect()), pager(&list))
            .into_any(),
    };
    view! { <Card title="Resources that change in every run">{body}</Card> }.into_any()
}
