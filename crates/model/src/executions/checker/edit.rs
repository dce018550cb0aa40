//! Turns an edit of the graph into the document that is wanted, for `patch` to bring the text to.

use serde_json::Value;

use super::library::{Library, Nesting};
use super::reader::Reader;
use super::{check, extends, graph, normalize, patch, to_json, yaml};
use crate::core::name::NameKind;
use crate::executions::workflow::{Edit, Workflow, as_text, set_at};

/// The text after `edit`, with every line that the edit does not concern left as it was.
pub fn edit(source: &str, name: &str, library: &Library, edit: &Edit) -> Result<String, String> {
    let mut source = normalize(source);
    let own = yaml::parse(&source)
        .map_err(|problem| format!("Mend line {} of the YAML first: {}", problem.line, problem.message))?;
    let base = extends::base_of(&mut Reader::default(), &own, &mut Nesting::new(library))
        .map(|base| Reader::default().json(&base));
    let checked = check(&source, Some(name), library);
    let workflow = checked.workflow;
    let mut wanted = checked.document;
    if !wanted.is_object() || !(wanted["steps"].is_object() || wanted["steps"].is_null()) {
        return Err("Mend the YAML first: it must be a map, whose “steps” are a map too".into());
    }
    let find = |step: &str| workflow.position(step).ok_or_else(|| format!("There is no step named “{step}”"));

    match edit {
        // What is inherited changes with it, and must not be written into this file.
        Edit::Set { path, value } if path == &["extends"] => {
            let mut own = to_json(&source).unwrap_or_default();
            set_at(&mut own, path, value.clone());
            return patch::bring_to(source, &own);
        }
        Edit::Set { path, .. } if path.is_empty() || path.len() > 8 => return Err("A path has from 1 to 8 keys".into()),
        Edit::Set { path, value } => set_at(&mut wanted, path, value.clone()),
        Edit::Connect { earlier, later } => {
            refuse_cycle(&workflow, find(earlier)?, find(later)?)?;
            change_after(&mut wanted["steps"][later], |after| {
                after.extend((!after.contains(earlier)).then(|| earlier.clone()))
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
            each_step(&mut wanted, |step| change_after(step, |after| after.retain(|earlier| !steps.contains(earlier))));
        }
        Edit::Rename { step, to } => {
            find(step)?;
            NameKind::Step.check(to).map_err(|error| error.to_string())?;
            if find(to).is_ok() {
                return Err(format!("There is already a step named “{to}”"));
            }
            source = patch::rename_step(source, step, to);
            let content = wanted["steps"].as_object_mut().and_then(|steps| steps.remove(step));
            wanted["steps"][to] = content.unwrap_or_default();
            each_step(&mut wanted, |other| {
                change_after(other, |after| {
                    after.iter_mut().filter(|earlier| *earlier == step).for_each(|earlier| earlier.clone_from(to))
                });
                rename_in_templates(other, step, to);
            });
        }
    }
    if let Some(base) = base {
        wanted = overrides(&base, &to_json(&source).unwrap_or_default(), wanted, &[]);
    }
    patch::bring_to(source, &wanted)
}

fn refuse_cycle(workflow: &Workflow, earlier: usize, later: usize) -> Result<(), String> {
    match graph::path(&workflow.steps, earlier, later) {
        Some(path) => Err(format!(
            "That would close a cycle: {}",
            graph::describe(&workflow.steps, &[&[later], &path[..path.len() - 1]].concat())
        )),
        None => Ok(()),
    }
}

fn each_step(document: &mut Value, change: impl FnMut(&mut Value)) {
    document
        .get_mut("steps")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(|steps| steps.values_mut())
        .for_each(change);
}

fn change_after(step: &mut Value, change: impl FnOnce(&mut Vec<String>)) {
    let before: Vec<_> = match &step["after"] {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().map(as_text).collect(),
        one => vec![as_text(one)],
    };
    let mut after = before.clone();
    change(&mut after);
    if after != before {
        set_at(step, &["after".into()], if after.is_empty() { Value::Null } else { after.into() });
    }
}

fn rename_in_templates(value: &mut Value, from: &str, to: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| rename_in_templates(item, from, to)),
        Value::Object(map) => map.values_mut().for_each(|item| rename_in_templates(item, from, to)),
        Value::String(text) => {
            for opening in ["{{ ", "{{"] {
                *text = text.replace(&format!("{opening}steps.{from}."), &format!("{opening}steps.{to}."));
            }
        }
        _ => {}
    }
}

/// What a file must say, over `base`, to come to `wanted`. It goes on saying what it `said` already.
fn overrides(base: &Value, said: &Value, wanted: Value, path: &[&str]) -> Value {
    let (Value::Object(inherited), Value::Object(map), true) = (base, &wanted, extends::merges(path)) else {
        return wanted;
    };
    let removed = inherited.keys().filter(|key| !map.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let differing = map.iter().filter(|(key, value)| said.get(key).is_some() || inherited.get(*key) != Some(value));
    let kept = differing
        .map(|(key, value)| (key.clone(), overrides(&base[key], &said[key], value.clone(), &[path, &[key]].concat())));
    Value::Object(removed.chain(kept).collect())
}
