//! The JSON results of a step's nodes, as a table that any column sorts.

use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::outcome::{ResultOrder, ResultRow};
use thenward_model::executions::workflow::as_text;
use thenward_services::OutcomeFilter;

use super::outcomes::{CURSOR, pager};
use crate::pages::prelude::*;

const PAGE_SIZE: u32 = 50;

pub async fn render(visit: &Visit, id: ExecutionId, filter: OutcomeFilter<'_>) -> Result<Markup> {
    let column = Some(visit.query.exact("sort")).filter(|column| !column.is_empty());
    let order = ResultOrder { column, descending: visit.query.flag("descending") };
    let paging = Paging { limit: Some(PAGE_SIZE), cursor: visit.query.owned(CURSOR) };
    let table = visit.services.executions.result_table(&visit.actor, id, filter, order, &paging).await?;
    let head = html! {
        (heading(visit, "Node", None, order))
        @for column in &table.columns { (heading(visit, column, Some(column), order)) }
    };
    let footer = html! {
        @if table.columns_left_out > 0 {
            footer.pager { span { "Not every key fits here. The grouped view and the CSV have them all." } }
        }
        (pager(visit, &table.rows, "node"))
    };
    let when_empty = empty("No JSON results", "A node has a row once its task or command has printed a JSON object.");
    Ok(html! { (Table::with_head(head, table.rows.items.iter().map(row)).or_empty(when_empty).footer(footer)) })
}

fn heading(visit: &Visit, label: &str, column: Option<&str>, order: ResultOrder<'_>) -> Markup {
    let is_current = order.column == column;
    let descending = if is_current && !order.descending { "true" } else { "" };
    let address =
        visit.same_page_with(&[("sort", column.unwrap_or_default()), ("descending", descending), (CURSOR, "")]);
    let direction = if order.descending { "descending" } else { "ascending" };
    html! { th aria-sort=[is_current.then_some(direction)] { a href=(address) data-noscroll { (label) } } }
}

fn row(row: &ResultRow) -> Row {
    let cells = html! {
        td { (mark(row.state)) " " (node_link(&row.node)) }
        @for cell in &row.cells { td { (or_dash((!cell.is_null()).then(|| as_text(cell)))) } }
    };
    Row::new(format!("{}/{}", row.step, row.node), cells)
}
