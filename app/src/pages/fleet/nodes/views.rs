//! Saved views of the table of nodes, which everyone shares.

use thenward_model::fleet::inventory::{SavedView, View};
use thenward_services::{Precondition, version_of};

use super::{about_view, address, view_in};
use crate::pages::prelude::*;

pub fn chips(saved_views: &[SavedView], current: &View) -> Markup {
    html! {
        div.chips {
            @for saved in saved_views {
                a href=(address("/nodes", &saved.view)) data-key=(saved.name)
                    aria-current=[(saved.view == *current).then_some("true")] { (saved.name) }
            }
        }
    }
}

/// Renders the form that saves the current view, after one that deletes it if it is saved already.
pub fn forms(saved_views: &[SavedView], current: &View) -> Markup {
    let name_and_button = html! {
        input name="name" aria-label="Name of the view" placeholder="Name" autocomplete="off" required;
        button.primary { "Save" }
    };
    html! {
        @if let Some(saved) = saved_views.iter().find(|saved| saved.view == *current) { (delete_form(saved)) }
        (about_view(Form::create("save-view"), current).class("actions").confirm(
            "Save view",
            "Keeps this filter, these columns and this order, for everyone.",
            name_and_button,
        ))
    }
}

fn delete_form(saved: &SavedView) -> Markup {
    let question = format!("This deletes the view “{}” for everyone.", saved.name);
    let content = html! {
        (hidden("version", version_of(&saved.view)))
        button.danger { "Delete the view" }
    };
    Form::action("delete-view").about("name", &saved.name).confirm("Delete this view", &question, content)
}

/// Saves a view. If another has the name, it asks first, and replaces only the version that it described.
pub async fn save(visit: &Visit, form: Fields) -> Result<Answer> {
    visit.actor.require(Permission::Operate)?;
    let name = form.text("name");
    let view = view_in(&form);
    let saved_views = visit.services.nodes.views(&visit.actor).await?;
    let expected = match saved_views.iter().find(|saved| saved.name == name) {
        None => Precondition::Absent,
        Some(saved) if form.exact("replaces") == version_of(&saved.view) => {
            Precondition::Version(version_of(&saved.view))
        }
        Some(saved) => return Ok(ask_to_replace(saved)),
    };
    visit.services.nodes.save_view(&visit.actor, name, Some(&view), &expected).await?;
    Ok(Answer::done(format!("The view “{name}” is saved.")))
}

fn ask_to_replace(saved: &SavedView) -> Answer {
    let view = &saved.view;
    Answer::ask(format!("There is already a view “{}”. Choose another name, or replace it.", saved.name)).with(html! {
        dl.pairs {
            dt { "Filter" } dd { (or_dash(view.q.as_deref().map(|filter| shorten(filter, 300)))) }
            dt { "Columns" } dd { (or_dash(view.columns.as_deref())) }
            dt { "Order" } dd { (or_dash(view.sort.as_deref())) }
        }
        button.danger name="replaces" value=(version_of(view)) { "Replace it" }
    })
}

pub async fn delete(visit: &Visit, form: Fields) -> Result<Answer> {
    let name = form.exact("name");
    let expected = Precondition::Version(form.exact("version").to_owned());
    visit.services.nodes.save_view(&visit.actor, name, None, &expected).await?;
    Ok(Answer::done(format!("The view “{name}” is deleted.")))
}
