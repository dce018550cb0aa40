//! Lists what decommissioning some nodes would do.

use thenward_model::departure::Impact;

use crate::pages::prelude::*;

/// Lists what a decommissioning would revoke, withdraw and leave without nodes.
pub fn consequences(impact: &Impact) -> Markup {
    html! {
        ul.rows {
            li {
                p {
                    @match impact.certificates.len() {
                        0 => "No certificate is revoked.",
                        valid => {
                            "Revokes " (count(valid, "certificate"))
                            ", and disconnects each agent that uses one. This cannot be undone."
                        }
                    }
                }
            }
            li {
                p {
                    @match impact.exports {
                        0 => "No export is withdrawn.",
                        exports => { "Withdraws " (count(exports, "export")) "." }
                    }
                    @if impact.collectors.total > 0 { " Collected by: " (some_nodes(&impact.collectors, None)) }
                }
            }
            li {
                p { "Takes " (count(impact.nodes, "node")) " out of every list and selector. Pages and history stay." }
            }
            (emptied("role", &impact.emptied_roles, role_path))
            (emptied("workflow", &impact.emptied_workflows, workflow_path))
            @for warning in &impact.warnings {
                (note(html! { (warning.message) ". " @if impact.nodes > 1 { (some_nodes(&warning.nodes, None)) } }))
            }
        }
    }
}

/// Names the roles or the workflows that would have no nodes left, if there are any.
fn emptied(noun: &str, names: &[String], path_of: fn(&str) -> String) -> Markup {
    html! {
        @if !names.is_empty() {
            (note(html! {
                "Leaves " (count(names.len(), noun)) " without nodes: "
                span.names { @for name in names { a href=(path_of(name)) { (name) } " " } }
            }))
        }
    }
}

fn note(content: Markup) -> Markup {
    html! { li { span.badge.warning { "Note" } " " p { (content) } } }
}
