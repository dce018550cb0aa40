//! `/executions`: the list of running and past executions.

use chrono::{DateTime, Utc};
use strum::VariantArray;
use thenward_model::executions::execution::{Execution, ExecutionQuery, ExecutionState};

use crate::pages::prelude::*;

const PAGE_SIZE: u32 = 50;
const HEADINGS: [&str; 6] = ["Execution", "State", "Steps", "Started by", ">Took", ">Started"];
/// The query parameters that the form above the list sets.
const FILTERS: [&str; 5] = ["workflow", "started_by", "from", "to", "kept"];

pub async fn page(visit: &Visit) -> Result<Page> {
    let title = visit.query.get("workflow").map_or("Executions".into(), |name| format!("Executions of {name}"));
    let state = visit.query.parse("state")?;
    let workflows = visit.services.workflows.workflows(&visit.actor, &Paging::first(500)).await?;
    let is_filtered = state.is_some() || FILTERS.iter().any(|name| visit.query.get(name).is_some());
    let when_empty = match is_filtered {
        true => empty("No execution matches", "Change or clear the filters."),
        false => no_executions(),
    };
    let table = |executions: List<Execution>| {
        card(
            Table::paged(visit, &HEADINGS, &executions, |execution| row(visit, execution))
                .class("folding")
                .or_empty(when_empty),
        )
    };
    let content = html! {
        div.execution-filters {
            (filter_form(visit, &FILTERS, filters(visit, is_filtered)))
            (datalist("workflow-names", workflows.items.iter().map(|workflow| &workflow.name)))
        }
        (state_tabs(visit, state, ExecutionState::VARIANTS))
        (visit.show(matching(visit, state).await, table))
    };
    Ok(Page::new(title, content))
}

/// Renders a table of executions.
pub fn list(visit: &Visit, executions: &[Execution]) -> Markup {
    let rows = executions.iter().map(|execution| row(visit, execution));
    html! { (Table::new(&HEADINGS, rows).class("folding").or_empty(no_executions())) }
}

/// Returns who or what started an execution.
pub(super) fn starter(execution: &Execution) -> &str {
    execution.trigger.as_deref().unwrap_or(&execution.started_by)
}

/// Returns when an execution began. One that was timed for later may not have, and may never.
pub(super) fn began_at(execution: &Execution) -> Option<DateTime<Utc>> {
    let Some(at) = execution.starts_at else { return Some(execution.started_at) };
    (!execution.is_scheduled && execution.finished_at.is_none_or(|end| end >= at)).then_some(at)
}

async fn matching(visit: &Visit, state: Option<ExecutionState>) -> Result<List<Execution>> {
    let (from, to) = visit.chosen_days()?;
    let query = ExecutionQuery {
        workflow: visit.query.owned("workflow"),
        state,
        started_by: visit.query.owned("started_by"),
        from,
        to,
        kept: visit.query.flag("kept"),
    };
    Ok(visit.services.executions.executions_matching(&visit.actor, &query, &visit.query.paging(PAGE_SIZE)).await?)
}

fn filters(visit: &Visit, is_filtered: bool) -> Markup {
    let query = &visit.query;
    html! {
        (Input::text("Workflow", "workflow").value(query.text("workflow")).list("workflow-names"))
        (Input::text("Started by", "started_by").value(query.text("started_by")).placeholder("A user or a trigger"))
        (visit.day_inputs())
        (checkbox("Kept", "kept", query.flag("kept"), ""))
        button { "Filter" }
        @if is_filtered { a.button.plain href="/executions" { "Clear" } }
    }
}

fn no_executions() -> Markup {
    empty("No executions", "Each run of a workflow is listed here.")
}

fn row(visit: &Visit, execution: &Execution) -> Row {
    let starter = starter(execution);
    let cells = html! {
        td.execution-name {
            a.name href={ "/executions/" (execution.id) } {
                (execution.workflow) span.quiet { " #" (execution.id) (execution.mode.describe()) }
            }
            @if execution.trigger.is_some() { (tag("automatic")) }
            @if execution.kept_by.is_some() { (tag("kept")) }
        }
        td title=[&execution.reason] {
            (state_of_execution(execution))
            @if execution.steps.iter().any(|step| step.awaits_approval) { " " span.badge.warning { "needs approval" } }
            @if execution.steps.iter().any(|step| step.nodes.blocked > 0) { " " span.badge.warning { "blackout" } }
        }
        td.wide { (share_bar(execution.steps.iter().map(|step| (ShownStep::of(step), 1)))) }
        td {
            a.quiet href=(link("/executions", &[("started_by", starter)])) title=(starter) {
                (shorten(who(starter), 28))
            }
        }
        td.end { (visit.took(began_at(execution), execution.finished_at)) }
        td.end { (visit.ago(execution.started_at)) }
    };
    Row::new(execution.id, cells)
}
