//! Resolves `extends`, by which a workflow file inherits from another.
//!
//! Steps are merged key by key, and parameters by name. A null value removes what would be inherited.

use super::library::Nesting;
use super::reader::Reader;
use crate::yaml::{Content, Yaml};

/// Returns the file `own`, merged with everything that it inherits.
pub fn resolve(reader: &mut Reader, own: Yaml, nesting: &mut Nesting<'_>) -> Yaml {
    match base_of(reader, &own, nesting) {
        Some(base) => overlay(reader, &base, &own, &[]),
        None => own,
    }
}

/// Returns what the file `own` inherits, or `None` if it extends nothing or its base cannot be read.
///
/// All inherited values are positioned at the `extends` line, so that their problems are reported there. Triggers are
/// not inherited, because one event would then start both workflows.
pub fn base_of(reader: &mut Reader, own: &Yaml, nesting: &mut Nesting<'_>) -> Option<Yaml> {
    let given = own.get("extends")?;
    let (name, _, source) = nesting.include(reader, given)?;
    let mut base_reader = Reader::default();
    nesting.stack.push(name.to_owned());
    let base = super::parse(source).map(|base| resolve(&mut base_reader, base, nesting));
    nesting.stack.pop();
    match (base, base_reader.problems.pop()) {
        (Err(problem), _) | (_, Some(problem)) => {
            reader.refuse(given.place.problem(format!("In {name}: {}", problem.message)))
        }
        (Ok(mut base), None) => {
            if let Content::Map(entries) = &mut base.content {
                entries.retain(|(key, _)| !matches!(key.text(), Some("name" | "extends" | "triggers")));
            }
            base.move_to(given.place);
            Some(base)
        }
    }
}

/// Whether a map at `path` is merged with the inherited map. Anywhere else, a value replaces the inherited one.
pub fn merges(path: &[&str]) -> bool {
    matches!(path, [] | ["parameters"] | ["steps"] | ["steps", _])
}

/// Merges `own` over `base`, which are the two files' values at `path`. Inherited keys keep their order, and new keys
/// follow them.
fn overlay(reader: &mut Reader, base: &Yaml, own: &Yaml, path: &[&str]) -> Yaml {
    if !merges(path) || !matches!((&base.content, &own.content), (Content::Map(_), Content::Map(_))) {
        return own.clone();
    }
    let inherited = reader.entries(base, "").unwrap_or_default();
    let given = reader.entries(own, "").unwrap_or_default();
    let mut merged = Vec::new();
    for entry in &inherited {
        match given.iter().find(|other| other.key == entry.key) {
            None => merged.push((entry.key_yaml.clone(), entry.value.clone())),
            Some(other) if other.value.is_null() => {}
            Some(other) => {
                let inner_path = [path, &[entry.key]].concat();
                let value = overlay(reader, entry.value, other.value, &inner_path);
                merged.push((other.key_yaml.clone(), value));
            }
        }
    }
    let added = given.iter().filter(|entry| inherited.iter().all(|other| other.key != entry.key));
    merged.extend(added.map(|entry| (entry.key_yaml.clone(), entry.value.clone())));
    Yaml { content: Content::Map(merged), span: own.span.clone(), ..*own }
}
