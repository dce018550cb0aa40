//! Adds facts to the table of nodes as columns, and removes them.

use thenward_model::fleet::inventory::View;
use thenward_model::fleet::selector::FactPath;

use super::{about_view, address, view_in};
use crate::pages::prelude::*;

pub fn form(view: &View) -> Markup {
    about_view(Form::simple("add-column"), view).class("actions").around(html! {
        input name="add" list="fact-paths" aria-label="A fact to show as a column" placeholder="os.family"
            autocomplete="off" spellcheck="false" required;
        button { "Add column" }
    })
}

pub async fn add(visit: &Visit, form: Fields) -> Result<Answer> {
    let view = with_added(&view_in(&form), form.text("add"))?;
    // A column that the table would refuse is refused here, so that the table stays on screen.
    let columns_alone = View { columns: view.columns.clone(), ..View::default() };
    visit.services.nodes.nodes(&visit.actor, &columns_alone, &Paging::first(1)).await?;
    Ok(Answer::done("The column is added.").then_go(address("/nodes", &view)))
}

/// Returns a view's columns, each once. A text that is not the path of a fact is left out.
pub fn paths(view: &View) -> Vec<FactPath> {
    let mut paths = Vec::new();
    for path in view.column_paths().into_iter().filter_map(FactPath::parse_bare) {
        if !paths.contains(&path) {
            paths.push(path);
        }
    }
    paths
}

/// Returns the view with the fact that a person typed as its last column, unless it has that column already.
pub fn with_added(view: &View, typed: &str) -> Result<View> {
    let added = read_path(typed).ok_or_else(|| {
        let advice = "Write it as os.family, with quotes around a key that holds a dot";
        Failure::invalid(format!("“{}” is not the path of a fact. {advice}", shorten(typed, 80)))
    })?;
    let mut paths = paths(view);
    if !paths.contains(&added) {
        paths.push(added);
    }
    Ok(View { columns: joined(&paths), ..view.clone() })
}

/// Returns the view without one column, and without its order if that column decided it.
pub fn without(view: &View, removed: &FactPath) -> View {
    let mut paths = paths(view);
    paths.retain(|path| path != removed);
    let sort = view.sort.clone().filter(|_| sorted_fact(view).as_ref() != Some(removed));
    View { q: view.q.clone(), columns: joined(&paths), sort }
}

/// Returns the fact that the view is sorted by, if it is sorted by one.
pub fn sorted_fact(view: &View) -> Option<FactPath> {
    FactPath::parse(view.sort.as_deref()?.trim_start_matches('-'))
}

/// Reads the path of a fact. A key such as `/var` needs no quotes here, since nothing follows the path.
fn read_path(typed: &str) -> Option<FactPath> {
    let keys = typed.strip_prefix("facts.").unwrap_or(typed).split('.');
    let is_plain = |key: &str| !key.is_empty() && !key.contains(['"', '\'', '[', ']', ',', '=']);
    FactPath::parse_bare(typed).or_else(|| FactPath::of(keys.clone()).filter(|_| keys.clone().all(is_plain)))
}

fn joined(paths: &[FactPath]) -> Option<String> {
    let texts: Vec<_> = paths.iter().map(FactPath::to_string).collect();
    (!texts.is_empty()).then(|| texts.join(","))
}
