//! Saved queries, which everyone shares.

use thenward_model::fleet::query::{QueryText, SavedQuery};
use thenward_services::{Precondition, version_of};

use super::query_path;
use crate::pages::prelude::*;

pub fn chips(saved_queries: &[SavedQuery], current: &str) -> Markup {
    html! {
        div.chips {
            @for saved in saved_queries {
                a href=(query_path(&saved.text.query)) data-key=(saved.name)
                    aria-current=[(saved.text.query.trim() == current).then_some("true")] { (saved.name) }
            }
        }
    }
}

/// Renders the form that saves the current query, after one that deletes it if it is saved already.
pub fn forms(saved_queries: &[SavedQuery], current: &str) -> Markup {
    let name_and_button = html! {
        input name="name" aria-label="Name of the query" placeholder="Name" autocomplete="off" required;
        button.primary { "Save" }
    };
    let save = Form::create("save-query").about("query", current).class("actions");
    html! {
        @if let Some(saved) = saved_queries.iter().find(|it| it.text.query.trim() == current) { (delete_form(saved)) }
        (save.confirm("Save query", "Keeps this query for everyone.", name_and_button))
    }
}

fn delete_form(saved: &SavedQuery) -> Markup {
    let question = format!("This deletes the query “{}” for everyone.", saved.name);
    let content = html! { (hidden("version", version_of(&saved.text))) button.danger { "Delete the query" } };
    Form::action("delete-query").about("name", &saved.name).confirm("Delete this query", &question, content)
}

/// Saves a query. If another has the name, it asks first, and replaces only the version that it described.
pub async fn save(visit: &Visit, form: Fields) -> Result<Answer> {
    visit.actor.require(Permission::Operate)?;
    let name = form.text("name");
    let text = QueryText { query: form.text("query").to_owned() };
    let saved_queries = visit.services.queries.saved_queries(&visit.actor).await?;
    let expected = match saved_queries.iter().find(|saved| saved.name == name) {
        None => Precondition::Absent,
        Some(saved) if form.exact("replaces") == version_of(&saved.text) => {
            Precondition::Version(version_of(&saved.text))
        }
        Some(saved) => return Ok(ask_to_replace(saved)),
    };
    visit.services.queries.save_query(&visit.actor, name, Some(&text), &expected).await?;
    Ok(Answer::done(format!("The query “{name}” is saved.")))
}

fn ask_to_replace(saved: &SavedQuery) -> Answer {
    Answer::ask(format!("There is already a query “{}”. Choose another name, or replace it.", saved.name)).with(html! {
        p { code { (shorten(&saved.text.query, 500)) } }
        button.danger name="replaces" value=(version_of(&saved.text)) { "Replace it" }
    })
}

pub async fn delete(visit: &Visit, form: Fields) -> Result<Answer> {
    let name = form.exact("name");
    let expected = Precondition::Version(form.exact("version").to_owned());
    visit.services.queries.save_query(&visit.actor, name, None, &expected).await?;
    Ok(Answer::done(format!("The query “{name}” is deleted.")))
}
