//! `/automation/destinations`: where webhooks and HTTP steps go, and what became of each request.

use thenward_model::automation::destination::{Delivery, DeliveryState, Destination, Format};

use super::head;
use crate::failure::{Notice, Result};

use crate::pages::events::types_list;
use crate::pages::prelude::*;

#[derive(Clone, Copy)]
struct Actions {
    saving: ServerAction<SaveDestination>,
    deleting: ServerAction<DeleteDestination>,
    testing: ServerAction<TestDestination>,
    retrying: ServerAction<RetryDelivery>,
}

#[server(prefix = "/actions", endpoint = "destinations")]
async fn read_destinations(
    to: Option<String>,
    cursor: Option<String>,
) -> Result<(Viewer, Vec<Destination>, List<Delivery>)> {
    let backend = backend();
    Ok((
        backend.viewer().await?,
        backend.destinations().await?,
        backend.deliveries(to.as_deref(), Paging { limit: Some(50), cursor }).await?,
    ))
}

#[server(prefix = "/actions", endpoint = "save-destination")]
async fn save_destination(
    name: String,
    url: Option<String>,
    authorization: Option<String>,
    events: Option<String>,
    nodes: Option<String>,
    format: Format,
) -> Result<Notice> {
    let url = typed(url);
    let authorization = typed(authorization);
    let nodes = typed(nodes);
    let events =
        events.unwrap_or_default().split([',', ' ']).filter(|word| !word.is_empty()).map(str::to_owned).collect();
    let asked =
        thenward_model::automation::destination::DestinationRequest { url, authorization, events, nodes, format };
    Ok(match backend().put_destination(name.trim(), asked).await?.secret {
        Some(secret) => {
            Notice::with("Saved. Its requests are signed with this secret, which is not shown again.", secret)
        }
        None => Notice::with("Saved.", String::new()),
    })
}

#[server(prefix = "/actions", endpoint = "delete-destination")]
async fn delete_destination(name: String) -> Result<()> {
    backend().delete_destination(&name).await
}

#[server(prefix = "/actions", endpoint = "test-destination")]
async fn test_destination(name: String) -> Result<()> {
    backend().test_destination(&name).await.map(drop)
}

#[server(prefix = "/actions", endpoint = "retry-delivery")]
async fn retry_delivery(id: i64) -> Result<()> {
    backend().retry_delivery(id).await.map(drop)
}

#[component]
pub fn DestinationsPage() -> impl IntoView {
    let to = query::<String>("to");
    let editing = query::<String>("edit");
    let cursor = query::<String>("cursor");
    let actions = Actions {
        saving: ServerAction::new(),
        deleting: ServerAction::new(),
        testing: ServerAction::new(),
        retrying: ServerAction::new(),
    };
    // This page polls. A delivery emits no event, or a webhook would report its own deliveries for ever.
    crate::live::keep_refreshing();

    let content = move |(viewer, destinations, deliveries): (Viewer, Vec<Destination>, List<Delivery>)| {
        let actions = viewer.may(Permission::Administer).then_some(actions);
        let edited = editing.with(|name| destinations.iter().find(|it| Some(&it.name) == name.as_ref()).cloned());
        let form = actions.map(|actions| form(edited, actions.saving));
        let list = match destinations.is_empty() {
            true => empty(
                "No destinations yet",
                "An admin can send events to a chat or a script, and give HTTP steps somewhere to go.",
                None,
            ),
            false => table(
                &["Destination", "Host", "Gets", ">Action"],
                destinations.into_iter().map(|it| row(it, actions)).collect(),
            ),
        };
        let log = (deliveries.total > 0).then(|| {
            let rows = deliveries.items.iter().map(|it| delivery(it.clone(), actions)).collect();
            let title = to.get_untracked().map_or("Deliveries".to_owned(), |name| format!("Deliveries to {name}"));
            view! { <Card title>{table(&["Queued", "To", "Of", "State", "Outcome", ">Action"], rows)} {pager(&deliveries)}</Card> }
        });
        view! { {form} {actions.map(|actions| reply(actions.saving.value()))} <Card>{list}</Card> {log} }.into_any()
    };
    view! {
        {head()} {refusal(actions.deleting.value())} {refusal(actions.testing.value())} {refusal(actions.retrying.value())}
        {show(load(move || (to.get(), cursor.get()), |(to, cursor)| read_destinations(to, cursor)), content)}
    }
}

fn form(edited: Option<Destination>, action: ServerAction<SaveDestination>) -> AnyView {
    let (title, hints) = match &edited {
        Some(it) => (format!("Edit {}", it.name), ("as it is", "as it is")),
        None => ("A new destination".to_owned(), ("https://hooks.example.com/…", "none")),
    };
    let is_chat = edited.as_ref().is_some_and(|it| it.format == Format::Chat);
    let (name, events, nodes) =
        edited.map(|it| (Some(it.name), Some(it.events.join(", ")), it.nodes)).unwrap_or_default();
    view! {
        <Card title>
            <ActionForm action attr:class="fields thirds">
                <label>"Name" <input name="name" value=name required placeholder="chat" autocomplete="off" /></label>
                {field("URL", "url", hints.0)}
                <label>"Authorization header" <input name="authorization" type="password" placeholder=hints.1 autocomplete="off" /></label>
                <label>"Events" <input name="events" value=events list="types" placeholder="none, or run.failed, partition.*" autocomplete="off" /></label>
                <label>"Only of these nodes" <input name="nodes" value=nodes placeholder="a selector" autocomplete="off" /></label>
                <label class="short">"As" <select name="format"><option value="json">"JSON"</option> <option value="chat" selected=is_chat>"chat"</option></select></label>
                <button class="primary">"Save"</button> {types_list()}
            </ActionForm>
        </Card>
    }
    .into_any()
}

fn row(Destination { name, origin, events, nodes, format, .. }: Destination, actions: Option<Actions>) -> AnyView {
    let gets = match events.is_empty() {
        true => "only HTTP steps".to_owned(),
        false => format!(
            "{}{}, as {format}",
            events.join(", "),
            nodes.map(|nodes| format!(" on {nodes}")).unwrap_or_default()
        ),
    };
    let buttons = actions.map(|actions| {
        let tested = hidden("name", &name);
let deleted = hidden("name", &name);
        view! {
            <div class="actions">
                <ActionForm action=actions.testing>{tested} <button>"Test"</button></ActionForm>
                <a class="button" href=here_with(&[("edit", &name)])>"Edit"</a>
                <Confirm label="Delete" question="What is waiting for it is cancelled, and steps that name it will fail.">
                    <ActionForm action=actions.deleting>{deleted} <button class="danger">"Delete it"</button></ActionForm>
                </Confirm>
            </div>
        }
    });
    view! { <tr><td><a class="name" href=here_with(&[("to", &name)])>{name.clone()}</a></td><td class="code">{origin}</td><td class="wide prose">{gets}</td><td class="end">{buttons}</td></tr> }.into_any()
}

fn delivery(
    Delivery { id, destination, state, event, execution, attempts, outcome, created_at, next_at }: Delivery,
    actions: Option<Actions>,
) -> AnyView {
    let of = match (event, execution) {
        (Some(event), _) => view! { <a href=format!("/events/{event}")>{format!("event {event}")}</a> }.into_any(),
        (None, Some(execution)) => view! { "a step of " {execution_link(execution)} }.into_any(),
        (None, None) => "a test".into_any(),
    };
    let can_retry = execution.is_none() && state != DeliveryState::Delivered && outcome.is_some();
    let retry = actions.filter(|_| can_retry).map(|actions| view! { <ActionForm action=actions.retrying>{hidden("id", id)} <button>"Send now"</button></ActionForm> });
    let tries = (attempts > 1).then(|| format!(" · {attempts} attempts"));
    let next = next_at.filter(|_| outcome.is_some()).map(|at| format!(" · again at {} UTC", clock(at)));
    view! { <tr><td>{ago(created_at)}</td><td>{destination}</td><td>{of}</td><td>{badge(state)}</td><td class="wide prose">{outcome} <span class="quiet">{tries} {next}</span></td><td class="end">{retry}</td></tr> }.into_any()
}
