//! `extends`: a file laid over another. Steps merge key by key, parameters by name, and null removes.

use super::library::Nesting;
use super::reader::Reader;
use super::yaml::{self, Content, Yaml};

/// The file with everything that it inherits.
pub fn resolve(reader: &mut Reader, own: Yaml, nesting: &mut Nesting<'_>) -> Yaml {
    match base_of(reader, &own, nesting) {
        Some(base) => overlay(reader, &base, &own, &[]),
        None => own,
    }
}

/// What the file inherits, all of it placed on the line that says `extends`. Not triggers, or one event would start both.
pub fn base_of(reader: &mut Reader, own: &Yaml, nesting: &mut Nesting<'_>) -> Option<Yaml> {
    let given = own.get("extends")?;
    let (name, _, source) = nesting.include(reader, given)?;
    let mut inner = Reader::default();
    nesting.open.push(name.to_owned());
    let base = yaml::parse(source).map(|base| resolve(&mut inner, base, nesting));
    nesting.open.pop();
    match (base, inner.problems.pop()) {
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

/// Whether the map at `path` merges with its base, as against replacing it.
pub fn merges(path: &[&str]) -> bool {
    matches!(path, [] | ["parameters"] | ["steps"] | ["steps", _])
}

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
            Some(other) => merged.push((
                other.key_yaml.clone(),
                overlay(reader, entry.value, other.value, &[path, &[entry.key]].concat()),
            )),
        }
    }
    let added = given.iter().filter(|entry| inherited.iter().all(|other| other.key != entry.key));
    merged.extend(added.map(|entry| (entry.key_yaml.clone(), entry.value.clone())));
    Yaml { content: Content::Map(merged), span: own.span.clone(), ..*own }
}
