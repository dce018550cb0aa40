//! What an execution's Puppet runs changed, or as a noop would change, summed up by resource.

use thenward_model::changes::history::ResourceTally;
use thenward_model::executions::execution::Execution;

use crate::pages::prelude::*;

const RESOURCES_SHOWN: usize = 100;

pub async fn render(visit: &Visit, execution: &Execution) -> Result<Markup> {
    let resources = visit.services.executions.execution_resources(&visit.actor, execution.id).await?;
    let row = |ResourceTally { resource, nodes, changed }: &ResourceTally| {
        let cells = html! {
            td.wide { (resource_link(resource)) }
            @if !execution.mode.noop { td.end { (changed) } }
            td.end { (nodes - changed) }
        };
        Row::new(resource, cells)
    };
    let headings: &[&str] = match execution.mode.noop {
        true => &["Resource", ">Nodes on which it would change"],
        false => &["Resource", ">Changed on", ">Not applied on"],
    };
    let footer = html! {
        @if resources.len() > RESOURCES_SHOWN {
            footer.pager {
                span { "The " (RESOURCES_SHOWN) " that affect the most nodes are shown." }
                a.button href={ "/api/v1/executions/" (execution.id) "/resources" } rel="external" { "More, as JSON" }
            }
        }
    };
    let table = Table::new(headings, resources.iter().take(RESOURCES_SHOWN).map(row)).footer(footer);
    Ok(html! { @if !resources.is_empty() { (titled_card("Resources", table)) } })
}
