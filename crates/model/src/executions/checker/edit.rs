//! Applies an edit from the graph editor to a workflow's text.
//!
//! This module works out the document that the edit should produce. [`yaml`] then changes the text to match.

use serde_json::Value;

use super::conventions::CONVENTIONS;
use super::library::{Library, Nesting};
use super::reader::Reader;
use super::{FILE_LIMITS, check, extends, graph, normalize, to_json};
use crate::JsonObject;
use crate::core::name::NameKind;
use crate::executions::workflow::{Edit, Workflow, as_text, set_at};
use crate::yaml::{self, Context};

/// Returns the text after `edit`. Every line that the edit does not concern is left as it was.
pub fn edit(source: &str, name: &str, library: &Library, edit: &Edit) -> Result<String, String> {
    let mut source = normalize(source);
    let own = super::parse(&source)
        .map_err(|problem| format!("Fix line {} of the YAML first: {}", problem.line, problem.message))?;
    let base = extends::base_of(&mut Reader::default(), &own, &mut Nesting::new(library)).map(|base| base.to_json());
    let checked = check(&source, Some(name), library);
    let workflow = checked.workflow;
    let mut wanted = checked.document;
    if !wanted.is_object() || !(wanted["steps"].is_object() || wanted["steps"].is_null()) {
        return Err("Fix the YAML first: it must be a map, whose “steps” are a map too".into());
    }
    let find = |step: &str| workflow.position(step).ok_or_else(|| format!("There is no step named “{step}”"));

    match edit {
        // Changing `extends` changes what is inherited, and inherited values must not be written into this file.
        Edit::Set { path, value } if path == &["extends"] => {
            let mut own = to_json(&source).unwrap_or_default();
            set_at(&mut own, path, value.clone());
            return patch_to_match(source, &own);
        }
        Edit::Set { path, .. } if path.is_empty() || path.len() > 8 => {
            return Err("A path must have from 1 to 8 keys".into());
        }
        Edit::Set { path, value } => set_at(&mut wanted, path, value.clone()),
        Edit::Connect { earlier, later } => {
            refuse_cycle(&workflow, find(earlier)?, find(later)?)?;
            change_after(&mut wanted["steps"][later], |after| {
                if !after.contains(earlier) {
                    after.push(earlier.clone());
                }
            });
        }
        Edit::Disconnect { earlier, later } => {
            find(later)?;
            change_after(&mut wanted["steps"][later], |after| after.retain(|step| step != earlier));
        }
        Edit::Remove { steps } => {
            for step in steps {
                set_at(&mut wanted, &["steps".into(), step.clone()], Value::Null);
            }
            for_each_step(&mut wanted, |step| {
                change_after(step, |after| after.retain(|earlier| !steps.contains(earlier)))
            });
        }
        Edit::Rename { step, to } => {
            find(step)?;
            NameKind::Step.check(to).map_err(|error| error.to_string())?;
            if find(to).is_ok() {
                return Err(format!("There is already a step named “{to}”"));
            }
            source = rename_step(source, step, to);
            let content = wanted["steps"].as_object_mut().and_then(|steps| steps.remove(step));
            wanted["steps"][to] = content.unwrap_or_default();
            for_each_step(&mut wanted, |other| {
                change_after(other, |after| {
                    for earlier in after.iter_mut().filter(|earlier| *earlier == step) {
                        earlier.clone_from(to);
                    }
                });
                rename_in_templates(other, step, to);
            });
        }
    }
    if let Some(base) = base {
        wanted = overrides(&base, &to_json(&source).unwrap_or_default(), wanted, &[]);
    }
    patch_to_match(source, &wanted)
}

fn patch_to_match(source: String, wanted: &Value) -> Result<String, String> {
    yaml::patch_to_match(source, wanted, CONVENTIONS, FILE_LIMITS).map_err(|_| {
        "That cannot be changed from the graph, because of how the file is written (an anchor, perhaps) or its size. \
         Change the YAML"
            .to_owned()
    })
}

/// Renames a step by changing only its key, so that the step keeps its position and its comments.
fn rename_step(mut text: String, from: &str, to: &str) -> String {
    let root = super::parse(&text).ok();
    let key =
        root.as_ref().and_then(|root| root.get("steps")?.pairs().iter().find(|(key, _)| key.text() == Some(from)));
    if let Some((key, _)) = key {
        text.replace_range(key.span.clone(), &CONVENTIONS.inline(&to.into(), Context::Flow));
    }
    text
}

/// Fails if making the step `later` wait for the step `earlier` would create a cycle.
fn refuse_cycle(workflow: &Workflow, earlier: usize, later: usize) -> Result<(), String> {
    let Some(path) = graph::path(&workflow.steps, earlier, later) else { return Ok(()) };
    // The path ends at `later`, which moves to the front to start the cycle.
    let cycle = [&[later], &path[..path.len() - 1]].concat();
    Err(format!("That connection would create a cycle: {}", graph::describe(&workflow.steps, &cycle)))
}

fn for_each_step(document: &mut Value, mut change: impl FnMut(&mut Value)) {
    if let Some(Value::Object(steps)) = document.get_mut("steps") {
        for step in steps.values_mut() {
            change(step);
        }
    }
}

/// Lets `change` edit the names in a step's `after`. The key is rewritten only if the names changed.
fn change_after(step: &mut Value, change: impl FnOnce(&mut Vec<String>)) {
    let old_names: Vec<_> = match &step["after"] {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().map(as_text).collect(),
        single => vec![as_text(single)],
    };
    let mut names = old_names.clone();
    change(&mut names);
    if names != old_names {
        let value = if names.is_empty() { Value::Null } else { names.into() };
        set_at(step, &["after".into()], value);
    }
}

/// Makes every template within `value` that names the step `from` name the step `to`.
fn rename_in_templates(value: &mut Value, from: &str, to: &str) {
    match value {
        Value::Array(items) => {
            for item in items {
                rename_in_templates(item, from, to);
            }
        }
        Value::Object(map) => {
            for item in map.values_mut() {
                rename_in_templates(item, from, to);
            }
        }
        Value::String(text) => {
            for opening in ["{{ ", "{{"] {
                *text = text.replace(&format!("{opening}steps.{from}."), &format!("{opening}steps.{to}."));
            }
        }
        _ => {}
    }
}

/// Returns what a file that extends `base` must contain at `path` for the merged result to be `wanted`.
///
/// `current` is what the file contains now. A key that is already there stays, even if its value equals the base's.
fn overrides(base: &Value, current: &Value, wanted: Value, path: &[&str]) -> Value {
    if !extends::merges(path) {
        return wanted;
    }
    let (Value::Object(inherited), Value::Object(wanted_map)) = (base, &wanted) else { return wanted };
    let mut own = JsonObject::new();
    for key in inherited.keys().filter(|key| !wanted_map.contains_key(*key)) {
        // Null removes an inherited key.
        own.insert(key.clone(), Value::Null);
    }
    for (key, value) in wanted_map {
        if current.get(key).is_some() || inherited.get(key) != Some(value) {
            let inner_path = [path, &[key]].concat();
            own.insert(key.clone(), overrides(&base[key], &current[key], value.clone(), &inner_path));
        }
    }
    Value::Object(own)
}
