//! `/nodes/{name}/decommission`: what removing a node would affect, and the button that does it.

use thenward_model::departure::Impact;
use thenward_services::{Error, Precondition, version_of};

use super::consequences;
use crate::pages::prelude::*;

pub async fn page(visit: &Visit) -> Result<Page> {
    let departures = &visit.services.departures;
    let name = visit.parts.exact("name");
    let impact = departures.decommission_impact(&visit.actor, name).await?;
    let content = html! {
        @if impact.nodes == 0 {
            (warning(html! { (node_link(name)) " is already decommissioned. Its page says when and by whom." }))
        } @else {
            (titled_card("What this does", html! {
                (consequences(&impact))
                @if departures.may_decommission(&visit.actor, name) { (form(name, &impact)) }
            }))
        }
    };
    // The page is not updated, so that the button acts on the impact that was read.
    Ok(Page::new(format!("Decommission {name}"), content).within("Nodes", "/nodes").still())
}

fn form(name: &str, impact: &Impact) -> Markup {
    Form::action("decommission-node").about("name", name).class("way actions decommission").around(html! {
        (hidden("impact", version_of(impact)))
        input name="reason" aria-label="Reason" placeholder="Reason, shown on the node’s page" autocomplete="off";
        a.button href=(node_path(name)) { "Keep it" }
        button.danger { "Decommission" }
    })
}

/// Decommissions a node if that does what was on screen. Otherwise it shows what it would do now.
pub async fn decommission(visit: &Visit, form: Fields) -> Result<Answer> {
    let departures = &visit.services.departures;
    let name = form.exact("name");
    let shown = Precondition::Version(form.get("confirmed").unwrap_or(form.exact("impact")).to_owned());
    match departures.decommission_node(&visit.actor, name, form.get("reason"), &shown).await {
        Ok(_) => Ok(Answer::done(format!("{name} is decommissioned.")).then_go(node_path(name))),
        Err(Error::Outdated(why)) => {
            let impact = departures.decommission_impact(&visit.actor, name).await?;
            if impact.nodes == 0 {
                return Err(Failure::conflict(format!("{name} is already decommissioned")));
            }
            Ok(Answer::ask(format!("{why}. Decommissioning would now do this:")).with(html! {
                (consequences(&impact))
                button.danger name="confirmed" value=(version_of(&impact)) { "Decommission it anyway" }
            }))
        }
        Err(error) => Err(error.into()),
    }
}
