//! Shows and reads the rights of a user or a token.

use strum::VariantArray;
use thenward_model::core::rights::{Access, Rights};

use crate::pages::prelude::*;

/// The text that stands for an empty list of workflows, since an empty field means no limit.
const NO_WORKFLOW: &str = "-";

/// Renders the inputs that [`typed_rights`] reads.
pub fn rights_inputs(Rights { access, nodes, workflows, commands }: &Rights) -> Markup {
    let levels = Access::VARIANTS.iter().map(|level| (level, level));
    let workflows =
        workflows.as_ref().map(|names| if names.is_empty() { NO_WORKFLOW.into() } else { names.join(", ") });
    html! {
        (Input::choice("Access", "access", levels).value(access).class("access"))
        (Input::selector("Only these nodes", "nodes")
            .optional_value(nodes.as_ref())
            .placeholder(r#"such as role = "web""#))
        (Input::text("Only these workflows", "workflows")
            .optional_value(workflows)
            .placeholder("such as deploy"))
        (checkbox("May run commands", "commands", *commands, ""))
    }
}

pub fn typed_rights(form: &Fields) -> Result<Rights> {
    let workflows = form.words("workflows").into_iter().filter(|name| name != NO_WORKFLOW).collect();
    Ok(Rights {
        access: form.require("access")?,
        nodes: form.owned("nodes"),
        workflows: form.get("workflows").and(Some(workflows)),
        commands: form.flag("commands"),
    })
}

pub fn describe_rights(Rights { access, nodes, workflows, commands }: &Rights) -> Markup {
    html! {
        (access)
        @if let Some(selector) = nodes { " of " a.code href=(nodes_path(selector)) { (shorten(selector, 200)) } }
        @if *commands { ", with commands" }
        @match workflows.as_deref() {
            None => {}
            Some([]) => ", with no workflow",
            Some(names) => { ", with only the workflows " (names.join(", ")) }
        }
    }
}
