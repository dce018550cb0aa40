//! Checks the parts of a health check's definition that the workflow checker does not see.

use serde_json::json;
use thenward_core::{Error, Result};
use thenward_model::executions::workflow::template;
use thenward_model::fleet::selector::Selector;
use thenward_model::machines::health::CheckDefinition;

const MAX_RUNGS: usize = 10;

pub(super) fn check_definition(definition: &CheckDefinition) -> Result<()> {
    let CheckDefinition { nodes, check, fails, passes, heal, .. } = definition;
    if nodes.trim().is_empty() {
        return Err(Error::Invalid("A check needs “nodes”, such as: nodes: role = \"web\"".into()));
    }
    if !check.is_object() {
        return Err(Error::Invalid("“check” must be a map, such as { tcp: 8080 } or { http: URL }".into()));
    }
    if template::contains_template(&json!(definition).to_string()) {
        return Err(Error::Invalid("A check must not contain a template".into()));
    }
    crate::task_values::refuse_placeholders(check)?;
    if !(1..=100).contains(fails) || !(1..=100).contains(passes) {
        return Err(Error::Invalid("“fails” and “passes” must be from 1 to 100".into()));
    }
    if let Some(heal) = heal
        && (!(1..=MAX_RUNGS).contains(&heal.ladder.len()) || !(1..=1000).contains(&heal.budget))
    {
        let why = format!("“heal” needs a “ladder” of 1 to {MAX_RUNGS} repairs, and a “budget” from 1 to 1000");
        return Err(Error::Invalid(why));
    }
    Selector::parse(nodes)?;
    Ok(())
}
