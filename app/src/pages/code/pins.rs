//! The pins that executions have on nodes.

use thenward_model::changes::environment::Pins;
use thenward_model::fleet::role::ExecutionPin;

use super::{MAX_NODES_IN_ADDRESS, node_list};
use crate::pages::prelude::*;

pub fn card(visit: &Visit, pins: &[Pins]) -> Markup {
    let row = |pins: &Pins| {
        let cells = html! {
            td { (pins.environment) }
            td { (execution_link(pins.execution)) " " (badge(pins.state)) }
            td.wide { (node_list(&pins.nodes)) }
            td.end {
                @if pins.state.has_ended() && may_run(visit, "unpin") { a.button href=(unpin_path(pins)) { "Unpin…" } }
            }
        };
        Row::new(format!("{} {}", pins.execution, pins.environment), cells)
    };
    titled_card("Pinned nodes", Table::new(&["Environment", "Execution", "Nodes", ">Action"], pins.iter().map(row)))
}

pub fn left_pins_warning(visit: &Visit, pins: &Pins) -> Markup {
    warning(html! {
        "Execution " (execution_link(pins.execution)) " has ended, and leaves " (count(pins.nodes.len(), "node"))
        " pinned to " (pins.environment) ". "
        @if may_run(visit, "unpin") { a href=(unpin_path(pins)) { "Unpin them" } }
    })
}

pub fn node_notice(pin: &ExecutionPin) -> Markup {
    warning(html! {
        "Execution " (execution_link(pin.execution)) " has pinned this node to " (pin.environment)
        ". Its own environment is " (pin.own_environment) "."
    })
}

fn unpin_path(pins: &Pins) -> String {
    let only = match pins.nodes.len() <= MAX_NODES_IN_ADDRESS {
        true => selector_of(&pins.nodes),
        false => selector_for("environment", Some(&pins.environment)),
    };
    preview_path("unpin", &only)
}
