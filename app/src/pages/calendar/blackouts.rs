//! The list of blackouts, and the forms that change them.

use chrono::{DateTime, Utc};
use thenward_model::executions::blackout::{Blackout, NamedBlackout};
use thenward_services::{Precondition, version_of};

use super::PATH;
use crate::pages::prelude::*;

const WINDOW_HINT: &str = "Give From and To, a weekly window, or both.";

pub fn list(visit: &Visit, blackouts: &[NamedBlackout]) -> Markup {
    let advice = "A blackout keeps workflows from changing its nodes. Scheduled Puppet runs continue. Admins add them.";
    let table = Table::new(&["Blackout", "When", "Nodes", ">Action"], blackouts.iter().map(|it| row(visit, it)));
    titled_card("Blackouts", table.class("folding").or_empty(empty("No blackouts", advice)))
}

/// Renders the form for the blackout that `edit` names, or else for a new one.
pub fn editor(visit: &Visit, blackouts: &[NamedBlackout]) -> Markup {
    let Some(NamedBlackout { name, blackout }) = blackouts.iter().find(|it| visit.query.get("edit") == Some(&it.name))
    else {
        let name = Input::text("Name", "name").placeholder("year-end").required();
        let content = html! { (name) (fields(visit, &Blackout::default())) };
        return titled_card("A new blackout", Form::create("save-blackout").class("fields thirds").around(content));
    };
    let new = html! { a href=(visit.here_with(&[("edit", "")])) data-noscroll { "A new blackout" } };
    let form = Form::edit("save-blackout", Some(version_of(blackout))).about("name", name).class("fields thirds");
    card_with(&format!("Edit {name}"), new, form.around(fields(visit, blackout)))
}

pub async fn save(visit: &Visit, form: Fields) -> Result<Answer> {
    visit.actor.require(Permission::Administer)?;
    let name = form.text("name");
    let blackout = Blackout {
        from: visit.read_time(form.get("from"))?,
        to: visit.read_time(form.get("to"))?,
        window: form.owned("window"),
        nodes: form.owned("nodes"),
        reason: form.text("reason").to_owned(),
    };
    visit.services.blackouts.save_blackout(&visit.actor, name, &blackout, &form.precondition()).await?;
    let warnings = visit.services.nodes.selector_warnings(&visit.actor, form.get("nodes")).await.unwrap_or_default();
    let answer = Answer::done(format!("The blackout {name} is saved. {}", warnings.join(" ")).trim_end());
    Ok(if warnings.is_empty() { answer } else { answer.as_warning() })
}

pub async fn delete(visit: &Visit, form: Fields) -> Result<Answer> {
    let name = form.text("name");
    let shown = Precondition::Version(form.text("version").to_owned());
    visit.services.blackouts.delete_blackout(&visit.actor, name, &shown).await?;
    Ok(Answer::done(format!("The blackout {name} is deleted.")).then_go(PATH))
}

fn fields(visit: &Visit, blackout: &Blackout) -> Markup {
    let value = |at: Option<DateTime<Utc>>| at.map(|at| visit.time_for_input(at));
    let zone = format!("In {}", visit.zone.name());
    html! {
        (Input::text("Reason", "reason").value(&blackout.reason).placeholder("Year-end freeze"))
        (Input::selector("Nodes", "nodes").optional_value(blackout.nodes.as_ref()).placeholder("All"))
        (Input::time("From", "from").optional_value(value(blackout.from)).hint(&zone))
        (Input::time("To", "to").optional_value(value(blackout.to)).hint(&zone))
        (Input::text("Every week", "window")
            .optional_value(blackout.window.as_ref())
            .placeholder("mon-fri 08:00-18:00 Europe/Berlin")
            .hint(WINDOW_HINT))
        button.primary { "Save" }
    }
}

fn row(visit: &Visit, NamedBlackout { name, blackout }: &NamedBlackout) -> Row {
    let from = blackout.from.map(|at| format!("from {}", visit.day_and_minute(at)));
    let to = blackout.to.map(|at| format!("until {}", visit.day_and_minute(at)));
    let times: Vec<_> = [blackout.window.as_deref().map(with_zone), from, to].into_iter().flatten().collect();
    let cells = html! {
        td.prose {
            b { (name) }
            @if blackout.is_active(visit.now) { " " span.badge.warning { "now" } }
            @if blackout.to.is_some_and(|to| to <= visit.now) { (tag("ended")) }
            small.cause { (blackout.reason) }
        }
        td.half.prose { (times.join(", ")) }
        td.half.prose {
            @match &blackout.nodes {
                Some(nodes) => a.code href=(nodes_path(nodes)) { (shorten(nodes, 200)) },
                None => "All",
            }
        }
        td.end { @if visit.may(Permission::Administer) { (buttons(visit, name, blackout)) } }
    };
    Row::new(name, cells).current(visit.query.get("edit") == Some(name))
}

fn buttons(visit: &Visit, name: &str, blackout: &Blackout) -> Markup {
    let delete = html! { (hidden("version", version_of(blackout))) button.danger { "Delete it" } };
    let question = "Executions that are waiting for this blackout continue at once.";
    html! {
        div.actions {
            a.button href=(visit.here_with(&[("edit", name)])) data-noscroll { "Edit" }
            (Form::action("delete-blackout").about("name", name).confirm("Delete", question, delete))
        }
    }
}

/// A window that ends with its hours is in UTC.
fn with_zone(window: &str) -> String {
    let has_zone = window.split_whitespace().last().is_some_and(|word| !word.contains(':'));
    if has_zone { window.to_owned() } else { format!("{window} UTC") }
}
