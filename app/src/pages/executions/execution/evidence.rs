//! What an execution changed in packages, its evidence, and keeping that beyond the usual retention.

use thenward_model::executions::evidence::PackageTally;
use thenward_model::executions::execution::{Execution, ExecutionId};

use crate::pages::prelude::*;

const PACKAGES_SHOWN: usize = 200;

pub async fn packages(visit: &Visit, execution: &Execution) -> Result<Markup> {
    let packages = visit.services.executions.execution_packages(&visit.actor, execution.id).await?;
    let row = |PackageTally { name, before, after, nodes }: &PackageTally| {
        let cells = html! {
            td.code { (name) }
            td.half.code { (or_dash(before.as_ref())) }
            td.half.code { (or_dash(after.as_ref())) }
            td.end { (nodes) }
        };
        Row::new(format!("{name} {before:?} {after:?}"), cells)
    };
    let footer = html! {
        @if packages.len() > PACKAGES_SHOWN {
            footer.pager { span { (PACKAGES_SHOWN) " of " (packages.len()) " are shown. The evidence lists all." } }
        }
    };
    let table = Table::new(&["Package", "Before", "After", ">Nodes"], packages.iter().take(PACKAGES_SHOWN).map(row));
    let title = if execution.mode.noop { "Packages that it would change" } else { "Packages" };
    Ok(html! { @if !packages.is_empty() { (titled_card(title, table.footer(footer))) } })
}

/// Renders the link to the evidence, and says whether the execution is kept.
pub fn offer(visit: &Visit, execution: &Execution) -> Markup {
    let id = execution.id;
    let question = "Retention may then delete the execution and its evidence, at once if they are old.";
    html! {
        div.actions {
            a href={ "/api/v1/executions/" (id) "/evidence" } download { "Download the evidence" }
            @if let Some(keeper) = &execution.kept_by {
                span.quiet { "kept by " (who(keeper)) }
                @if visit.may(Permission::Administer) {
                    (Form::action("release-execution").about("id", id)
                        .confirm_danger("Release", question, "Release it"))
                }
            } @else if visit.may(Permission::Run) {
                (Form::action("keep-execution").about("id", id).button("Keep permanently"))
            }
        }
    }
}

pub async fn keep(visit: &Visit, form: Fields) -> Result<Answer> {
    let id: ExecutionId = form.require("id")?;
    visit.services.executions.keep_execution(&visit.actor, id).await?;
    Ok(Answer::done(format!("Execution #{id} and its evidence are kept until an admin releases them.")))
}

pub async fn release(visit: &Visit, form: Fields) -> Result<Answer> {
    let id: ExecutionId = form.require("id")?;
    visit.services.executions.release_execution(&visit.actor, id).await?;
    Ok(Answer::done(format!("Execution #{id} is no longer kept.")))
}
