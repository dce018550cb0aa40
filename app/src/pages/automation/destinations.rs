//! `/automation/destinations`: where webhooks and HTTP steps go, and what became of each request.

use thenward_model::automation::destination::{Delivery, DeliveryState, Destination, DestinationRequest, Format};
use thenward_services::Precondition;

use super::events::types_list;
use crate::pages::prelude::*;

const PATH: &str = "/automation/destinations";
const DELIVERIES_ON_A_PAGE: u32 = 50;
const FORMATS: [(Format, &str); 4] = [
    (Format::Json, "JSON"),
    (Format::Chat, "Slack, Mattermost or Google Chat"),
    (Format::Teams, "Microsoft Teams"),
    (Format::Mail, "Mail"),
];

pub async fn page(visit: &Visit) -> Result<Page> {
    let destinations = visit.services.destinations.destinations(&visit.actor).await?;
    let paging = visit.query.paging(DELIVERIES_ON_A_PAGE);
    let deliveries = visit.services.destinations.deliveries(&visit.actor, visit.query.get("to"), &paging).await?;
    let advice = "A destination is a chat, mail address or URL that receives events or HTTP steps. An admin adds it.";
    let table =
        Table::new(&["Destination", "Host", "Receives", ">Action"], destinations.iter().map(|it| row(visit, it)))
            .class("folding")
            .or_empty(empty("No destinations yet", advice));
    let content = html! {
        @if visit.may(Permission::Administer) { (editor(visit, &destinations)) }
        (titled_card("Destinations", table))
        @if deliveries.total > 0 || visit.query.get("to").is_some() { (log(visit, &deliveries)) }
    };
    // A delivery emits no event, or a webhook would report its own deliveries for ever.
    Ok(Page::new("Notifications", content).polled())
}

pub async fn save(visit: &Visit, form: Fields) -> Result<Answer> {
    let name = form.text("name");
    let request = DestinationRequest {
        url: form.owned("url"),
        authorization: form.owned("authorization").or(form.flag("remove_header").then(String::new)),
        keep_authorization: true,
        events: form.words("events"),
        nodes: form.owned("nodes"),
        roles: form.words("roles"),
        workflows: form.words("workflows"),
        format: form.parse("format")?.unwrap_or_default(),
    };
    let saved = visit.services.destinations.put_destination(&visit.actor, name, request, &form.precondition()).await?;
    let message = format!("The destination {name} is saved.");
    Ok(match saved.secret {
        Some(secret) => {
            Answer::done(format!("{message} Its requests are signed with this secret, which is not shown again."))
                .with_listing("", &secret)
        }
        None => Answer::done(message),
    })
}

pub async fn delete(visit: &Visit, form: Fields) -> Result<Answer> {
    let name = form.text("name");
    let shown = Precondition::Version(form.text("version").to_owned());
    visit.services.destinations.delete_destination(&visit.actor, name, &shown).await?;
    Ok(Answer::done(format!("The destination {name} is deleted.")).then_go(PATH))
}

pub async fn test(visit: &Visit, form: Fields) -> Result<Answer> {
    visit.services.destinations.test_destination(&visit.actor, form.text("name")).await?;
    Ok(Answer::done("A test is queued. Its outcome appears under Deliveries."))
}

pub async fn retry(visit: &Visit, form: Fields) -> Result<Answer> {
    visit.actor.require(Permission::Administer)?;
    let delivery = visit.services.destinations.retry_delivery(&visit.actor, form.require("id")?).await?;
    Ok(Answer::done(format!("The delivery to {} is queued again.", delivery.destination)))
}

/// Renders the form for the destination that `edit` names, or else for a new one.
fn editor(visit: &Visit, destinations: &[Destination]) -> Markup {
    let Some(name) = visit.query.get("edit") else { return new_form() };
    let new = html! { a href=(visit.same_page_with(&[("edit", "")])) { "A new destination" } };
    match destinations.iter().find(|destination| destination.name == name) {
        Some(destination) => card_with(&format!("Edit {name}"), new, edit_form(destination)),
        None => html! {
            (visit.show_failure(Failure::not_found(format!("There is no destination “{}”", shorten(name, 100)))))
            (new_form())
        },
    }
}

fn new_form() -> Markup {
    let fields = html! {
        (Input::text("Name", "name").placeholder("chat").required())
        label { "URL " (url_input("https://hooks.example.com/…, or mailto:ops@example.com")) }
        (Input::password("Authorization header", "authorization", "off").placeholder("none"))
        (event_fields(None))
    };
    titled_card("A new destination", Form::create("save-destination").class("fields thirds").around(fields))
}

fn edit_form(destination: &Destination) -> Markup {
    let Destination { name, version, .. } = destination;
    let fields = html! {
        label { "URL " (url_input("unchanged")) }
        (Input::password("Authorization header", "authorization", "off").placeholder("unchanged"))
        (checkbox("Remove the header", "remove_header", false, ""))
        (event_fields(Some(destination)))
    };
    Form::edit("save-destination", version.clone()).about("name", name).class("fields thirds").around(fields)
}

/// A URL is shown while it is typed, but it may be a secret, so no draft keeps it.
fn url_input(placeholder: &str) -> Markup {
    html! { input type="text" name="url" placeholder=(placeholder) autocomplete="off" spellcheck="false" data-secret; }
}

/// Renders the fields that say which events are sent and how, and the button.
fn event_fields(stored: Option<&Destination>) -> Markup {
    let list = |names: fn(&Destination) -> &Vec<String>| stored.map(|stored| names(stored).join(", "));
    html! {
        (Input::text("Events", "events")
            .optional_value(list(|stored| &stored.events))
            .list("types")
            .placeholder("none, or run.failed, partition.*"))
        (Input::text("Only of these workflows", "workflows")
            .optional_value(list(|stored| &stored.workflows))
            .placeholder("any"))
        (Input::text("Only of these roles", "roles").optional_value(list(|stored| &stored.roles)).placeholder("any"))
        (Input::selector("Only of these nodes", "nodes")
            .optional_value(stored.and_then(|stored| stored.nodes.as_ref()))
            .placeholder("a selector"))
        (Input::choice("Format", "format", FORMATS).value(stored.map(|stored| stored.format).unwrap_or_default()))
        button.primary { "Save" }
        (types_list())
    }
}

fn row(visit: &Visit, destination: &Destination) -> Row {
    let Destination { name, origin, events, nodes, roles, workflows, format, .. } = destination;
    let cells = html! {
        td.label { a.name href=(visit.here_with(&[("to", name)])) data-noscroll { (name) } }
        td.label.code { span { (origin) } }
        td.wide.prose {
            @if events.is_empty() {
                "only HTTP steps"
            } @else {
                (events.join(", "))
                @if !workflows.is_empty() { " of the workflows " (workflows.join(", ")) }
                @if !roles.is_empty() { " for the roles " (roles.join(", ")) }
                @if let Some(nodes) = nodes { " on " code { (nodes) } }
                ", as " (format)
            }
        }
        td.end { @if visit.may(Permission::Administer) { (buttons(visit, destination)) } }
    };
    Row::new(name, cells).current(visit.query.get("edit") == Some(name))
}

fn buttons(visit: &Visit, Destination { name, version, .. }: &Destination) -> Markup {
    let question = "Pending deliveries are cancelled, and steps that use this destination will fail.";
    let delete = html! { (hidden("version", version.as_deref().unwrap_or_default())) button.danger { "Delete it" } };
    html! {
        div.actions {
            (Form::action("test-destination").about("name", name).button("Test"))
            a.button href=(visit.same_page_with(&[("edit", name)])) { "Edit" }
            (Form::action("delete-destination").about("name", name).confirm("Delete", question, delete))
        }
    }
}

fn log(visit: &Visit, deliveries: &List<Delivery>) -> Markup {
    let headings = ["Queued", "To", "Sent for", "State", "Outcome", ">Action"];
    let table = Table::paged(visit, &headings, deliveries, |delivery| delivery_row(visit, delivery))
        .class("folding")
        .or_empty(empty("Nothing has been sent", "Webhooks, tests and the requests of HTTP steps appear here."));
    let Some(name) = visit.query.get("to") else { return titled_card("Deliveries", table) };
    let all = html! { a href=(visit.here_with(&[("to", "")])) data-noscroll { "All deliveries" } };
    card_with(&format!("Deliveries to {}", shorten(name, 100)), all, table)
}

fn delivery_row(visit: &Visit, delivery: &Delivery) -> Row {
    let has_failed = delivery.state != DeliveryState::Delivered && delivery.outcome.is_some();
    let cells = html! {
        td { (visit.ago(delivery.created_at)) }
        td.label { span { (delivery.destination) } }
        td {
            @if let Some(event) = delivery.event {
                a href={ "/events/" (event) } { "event " (event) }
                @if delivery.more_events > 0 { " and " (delivery.more_events) " more" }
            } @else if let Some(execution) = delivery.execution {
                "a step of " (execution_link(execution))
            } @else {
                "a test"
            }
        }
        td { (badge(delivery.state)) }
        td.wide.prose {
            @if let Some(outcome) = &delivery.outcome {
                (outcome)
                @if delivery.attempts > 1 { span.quiet { " · " (delivery.attempts) " attempts" } }
                @if let Some(at) = delivery.next_at { span.quiet { " · again at " (visit.clock(at)) } }
            }
        }
        td.end {
            @if has_failed && delivery.execution.is_none() && visit.may(Permission::Administer) {
                (Form::action("retry-delivery").about("id", delivery.id).button("Send now"))
            }
        }
    };
    Row::new(delivery.id, cells)
}
