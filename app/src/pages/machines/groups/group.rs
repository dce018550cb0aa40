//! `/groups/{name}`: a group's size and metrics, each scaling decision with its reason, and its settings.

use chrono::TimeDelta;
use thenward_model::core::event::EventFilter;
use thenward_model::core::name::NameKind;
use thenward_model::machines::group::Group;
use thenward_services::Error;

use super::{PATH, TITLE, chart, find, form};
use crate::fields::VERSION_FIELD;
use crate::pages::automation::event_rows;
use crate::pages::machines::definition::{self, danger_button};
use crate::pages::machines::paging;
use crate::pages::machines::provisioned::{machine_table, no_providers};
use crate::pages::prelude::*;

const SPANS: [(&str, &str); 4] = [("5", "5 minutes"), ("", "hour"), ("1440", "day"), ("10080", "week")];
const DEFAULT_MINUTES: u32 = 60;
const MAX_MINUTES: u32 = 14 * 24 * 60;
const DECISIONS_SHOWN: u32 = 12;
const DELETE_QUESTION: &str = "The machines stay, and are no longer scaled. A change in progress is cancelled, \
    but a node that it has already decommissioned is still destroyed.";

pub async fn page(visit: &Visit) -> Result<Page> {
    let name = visit.parts.exact("name");
    let page = match find(visit, name).await? {
        Some(group) => saved_group(visit, &group).await?,
        None if visit.may(Permission::Operate) => new_group(visit, name)?,
        None => return Err(Error::no_such("group", name).into()),
    };
    Ok(page.within(TITLE, PATH).polled())
}

fn new_group(visit: &Visit, name: &str) -> Result<Page> {
    NameKind::Group.check(name).map_err(|why| Failure::not_found(why.to_string()))?;
    if visit.services.machines.providers(&visit.actor)?.is_empty() {
        return Ok(Page::new(name, card(no_providers())));
    }
    let introduction = html! {
        div.advice {
            p { "A scaling group is all the machines of one role from one provider, whichever workflow made them." }
            p {
                "It starts at the size that it has, or at its minimum, and makes or destroys machines to keep its \
                wanted size. Rules and a schedule change that size, and so can you."
            }
            p { "Nothing happens until you save. Preview shows what saving would do." }
        }
    };
    let content = columns(
        form::card(visit, name, None)?,
        html! { (titled_card("How it works", introduction)) (metrics_advice(name, None)) },
    );
    Ok(Page::new(name, content).beside_heading(html! { span.badge.idle { "not saved yet" } }))
}

async fn saved_group(visit: &Visit, group: &Group) -> Result<Page> {
    let name = &group.name;
    let may_operate = visit.may(Permission::Operate);
    let settings =
        if may_operate { form::card(visit, name, Some(group))? } else { definition::read_only(&group.source) };
    let beside_settings = html! { (decisions(visit, name).await?) (metrics_advice(name, Some(group))) };
    let content = html! {
        (summary(visit, group))
        (history(visit, group).await?)
        (machines(visit, group).await?)
        (columns(settings, beside_settings))
    };
    let delete = Form::action("delete-group").about("name", name);
    let actions = html! {
        @if may_operate {
            div.actions {
                @if group.owner_pause.is_some() { (take_over(group)) }
                (delete.confirm("Delete", DELETE_QUESTION, danger_button(&group.version, "Delete it")))
            }
        }
    };
    Ok(Page::new(name, content).beside_heading(actions))
}

/// Whoever saves a group owns it, so this form saves the group as it is.
fn take_over(group: &Group) -> Markup {
    let fields = html! { (hidden(VERSION_FIELD, &group.version)) (hidden("source", &group.source)) };
    Form::action("save-group").about("name", &group.name).confirm_take_over("this group", fields)
}

fn columns(settings: Markup, beside_settings: Markup) -> Markup {
    html! { div.columns data-key="settings" { div { (settings) } div { (beside_settings) } } }
}

fn summary(visit: &Visit, group: &Group) -> Markup {
    let definition = &group.definition;
    let wanted = definition.wanted.unwrap_or_default();
    // The size on screen is this form's version, so a size that a rule has chosen since is not overwritten.
    let resize = Form::edit("resize-group", Some(wanted.to_string())).about("name", &group.name).class("resize");
    let fields = html! { (Input::number("Wanted", "wanted").value(wanted).required()) button { "Set the size" } };
    card(html! {
        @if group.owner_pause.is_some() { (warning(&group.status)) } @else { p.lead { (group.status) } }
        dl.facts {
            (labelled("Size", format!("{} of {wanted} wanted", group.size)))
            (labelled("Range", format!("{} to {}", definition.min, definition.max)))
            (labelled("Role", role_link(Some(&definition.role))))
            (labelled("Provider", &definition.provider))
            (labelled("Owner", or_dash(group.owner.as_deref().map(who))))
            (labelled("Last change", or_dash(group.last_execution.map(execution_link))))
        }
        @if visit.may(Permission::Operate) { (resize.around(fields)) }
    })
}

async fn history(visit: &Visit, group: &Group) -> Result<Markup> {
    let minutes = visit.query.parse("minutes")?.unwrap_or(DEFAULT_MINUTES).clamp(1, MAX_MINUTES);
    let samples = visit.services.groups.group_history(&visit.actor, &group.name, minutes).await?;
    let axis = Axis { from: visit.now - TimeDelta::minutes(minutes.into()), to: visit.now };
    let spans = tabs(visit, "minutes", visit.query.text("minutes"), SPANS);
    Ok(card_with("History", spans, chart::chart(visit, group, &samples, axis)))
}

async fn machines(visit: &Visit, Group { definition, .. }: &Group) -> Result<Markup> {
    let provider = Some(definition.provider.as_str());
    let role = Some(definition.role.as_str());
    let machines = visit.services.machines.machines(&visit.actor, provider, role, None, &paging(visit)).await?;
    let when_empty = empty("No machines", "The group creates machines when it is below its wanted size.");
    Ok(titled_card("Machines", machine_table(visit, &machines).or_empty(when_empty)))
}

async fn decisions(visit: &Visit, name: &str) -> Result<Markup> {
    let detail = format!("group={name}");
    let all = link("/events", &[("type", "group.*"), ("detail", &detail)]);
    let filter = EventFilter { kinds: Some("group.*".into()), detail: Some(detail), ..EventFilter::default() };
    let events = visit.services.events.newest_events(&visit.actor, &filter, &Paging::first(DECISIONS_SHOWN)).await?;
    let rows = html! { div.decisions { (event_rows(visit, &events.items)) } };
    Ok(card_with("Decisions", html! { a href=(all) { "All of them" } }, rows))
}

/// Says which metrics a rule can use, and how to post one.
fn metrics_advice(name: &str, group: Option<&Group>) -> Markup {
    let posted = group.and_then(|group| group.definition.rules.iter().find(|rule| rule.is_posted()));
    let metric = posted.map_or("queue", |rule| rule.metric.as_str());
    let command = format!(
        "curl -H \"Authorization: Bearer $THENWARD_TOKEN\" -d '{{\"{metric}\": 12}}' \
        \"$THENWARD_SERVER/api/v1/groups/{name}/metrics\""
    );
    let content = html! {
        div.advice {
            p { code { "load" } " for each core, and " code { "memory" } " in percent, are measured on its nodes." }
            p { code { "CHECK:LABEL" } " is performance data from a health check that is a Nagios plugin." }
        }
        (setup_snippet(
            "Post any other metric",
            "Name it in a rule, and send it at least once in that rule’s window, with an operator’s API token.",
            &command,
        ))
    };
    titled_card("Metrics", content)
}
