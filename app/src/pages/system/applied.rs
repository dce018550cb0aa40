//! `/applied`: the definitions that are kept in files, and which of them have been edited here since.

use thenward_model::core::apply::{Applied, AppliedState, Kind};

use crate::pages::prelude::*;

pub async fn page(visit: &Visit) -> Result<Page> {
    let mut applied = visit.services.definitions.applied(&visit.actor).await?;
    applied.sort_by_key(|item| item.state == AppliedState::AsApplied);
    let differing = applied.iter().filter(|item| item.state != AppliedState::AsApplied).count();
    let rows = applied.iter().map(|item| row(visit, item));
    let table = Table::new(&["Name", "Kind", "State", "Applied", "By"], rows).or_empty(empty_with_example(
        "No files have been applied",
        "Keep roles, traits, workflows, checks, groups, the signing policy and destinations in Git, and apply them.",
        "thenward apply DIR",
    ));
    let content = html! {
        @if differing > 0 {
            (warning(format!(
                "{} changed here. The next apply is refused until the files agree, or it is forced.",
                count(differing, "definition")
            )))
        }
        (card(table))
    };
    Ok(Page::new("Applied files", content))
}

fn row(visit: &Visit, Applied { kind, name, state, applied_at, applied_by }: &Applied) -> Row {
    let cells = html! {
        td { @if *state == AppliedState::Deleted { (name) } @else { a href=(path_of(*kind, name)) { (name) } } }
        td { (kind) }
        td { (badge(*state)) }
        td { (visit.ago(*applied_at)) }
        td { (who(applied_by)) }
    };
    Row::new(format!("{kind} {name}"), cells)
}

fn path_of(kind: Kind, name: &str) -> String {
    match kind {
        Kind::Destination => "/automation/destinations".into(),
        Kind::Policy => "/certificates/policy".into(),
        Kind::Workflow => workflow_path(name),
        Kind::Check => link("/machines/checks", &[("check", name)]),
        Kind::Group => format!("/groups/{}", encoded(name)),
        Kind::Role => role_path(name),
        Kind::Trait => trait_path(name),
    }
}
