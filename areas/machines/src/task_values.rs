//! The values that a group or a health check gives to tasks, which viewers and the audit log must not always show.

use std::collections::HashSet;

use serde_json::{Map, Value};
use thenward_core::Result;
use thenward_model::executions::workflow::{HIDDEN, SensitiveInputs, as_text, literals_in};
use thenward_model::fleet::secret_names::SecretNames;

/// A call of a task, as a file writes it.
struct TaskCall<'a> {
    task: String,
    with: &'a mut Map<String, Value>,
}

/// Hides the sensitive values in some actions, and gives their texts. With `names`, secret names are hidden too.
pub(crate) fn hide(actions: &mut Value, known: &SensitiveInputs, names: Option<&SecretNames>) -> HashSet<String> {
    let mut texts = HashSet::new();
    for TaskCall { task, with } in calls_in(actions) {
        for name in known.get(&task).into_iter().flatten() {
            if let Some(value) = with.get_mut(name) {
                texts.extend(literals_in(value).into_iter().map(as_text));
                *value = HIDDEN.into();
            }
        }
        if let Some(names) = names {
            names.hide_in(with);
        }
    }
    texts
}

/// Refuses actions that were copied from what a viewer is shown.
pub(crate) fn refuse_placeholders(actions: &Value) -> Result<()> {
    calls_in(&mut actions.clone()).iter().try_for_each(|call| thenward_core::refuse_placeholders(call.with))
}

fn calls_in(actions: &mut Value) -> Vec<TaskCall<'_>> {
    match actions {
        Value::Array(items) => items.iter_mut().flat_map(calls_in).collect(),
        Value::Object(keys) => match keys.get("task").and_then(Value::as_str).map(str::to_owned) {
            Some(task) => {
                let with = keys.get_mut("with").and_then(Value::as_object_mut);
                with.map(|with| TaskCall { task, with }).into_iter().collect()
            }
            None => keys.values_mut().flat_map(calls_in).collect(),
        },
        _ => Vec::new(),
    }
}
