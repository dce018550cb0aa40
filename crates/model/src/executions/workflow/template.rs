//! `{{ … }}` in a workflow: a parameter, or something about a node or an earlier step.
//!
//! A template is filled once, and what it is filled with is never read as a template or as a selector.

use std::ops::Range;

use serde_json::Value;

use super::{Action, as_text};
use crate::JsonObject;
use crate::core::text::shorten;
use crate::fleet::selector::{FactPath, literal};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Reference {
    Parameter(String),
    /// The node that the job is for.
    Node(Detail),
    /// Of the first node that succeeded in an earlier step, or a list for `all` of them.
    Step {
        step: String,
        detail: Detail,
        all: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Detail {
    Name,
    Fact(FactPath),
    Output(FactPath),
}

/// Gives a reference's value, or why it has none.
pub type Lookup<'a> = &'a mut dyn FnMut(&Reference) -> Result<Value, String>;

pub fn has_any(text: &str) -> bool {
    spans(text).next().is_some()
}

/// Fills an action. The flag says whether the place is one that a secret may go to.
pub fn fill_action(
    action: &mut Action,
    lookup: &mut dyn FnMut(&Reference, bool) -> Result<Value, String>,
) -> Result<(), String> {
    for text in action.texts_mut() {
        *text = fill_text(text, &mut |reference| lookup(reference, false))?;
    }
    action
        .parameters_mut()
        .map_or(Ok(()), |parameters| fill_object(parameters, &mut |reference| lookup(reference, true)))
}

pub fn fill_object(object: &mut JsonObject, lookup: Lookup<'_>) -> Result<(), String> {
    object.values_mut().try_for_each(|value| fill_value(value, lookup))
}

/// Text that is one template and nothing else takes that value's type.
pub fn fill_value(value: &mut Value, lookup: Lookup<'_>) -> Result<(), String> {
    match value {
        Value::Array(items) => return items.iter_mut().try_for_each(|item| fill_value(item, lookup)),
        Value::Object(object) => return fill_object(object, lookup),
        Value::String(text) if spans(text).next() == Some(0..text.len()) => *value = lookup(&Reference::parse(text)?)?,
        Value::String(text) => *text = fill_text(text, lookup)?,
        _ => {}
    }
    Ok(())
}

pub fn fill_text(text: &str, lookup: Lookup<'_>) -> Result<String, String> {
    let mut filled = String::new();
    let mut done = 0;
    for span in spans(text) {
        filled += &text[done..span.start];
        filled += &as_text(&lookup(&Reference::parse(&text[span.clone()])?)?);
        done = span.end;
    }
    Ok(filled + &text[done..])
}

/// Each value goes in as one literal, whatever it holds.
pub fn fill_selector(text: &str, lookup: Lookup<'_>) -> Result<String, String> {
    let mut filled = String::new();
    let mut done = 0;
    for span in spans(text) {
        let is_quoted = ["\"", "'"]
            .iter()
            .any(|quote| text[done..span.start].ends_with(quote) && text[span.end..].starts_with(quote));
        filled += &text[done..span.start - usize::from(is_quoted)];
        if crate::fleet::selector::ends_inside_quotes(&filled) {
            return Err("In a selector, a template must be a whole value, as in: role = {{ parameters.role }}".into());
        }
        filled += &literal(&lookup(&Reference::parse(&text[span.clone()])?)?);
        done = span.end + usize::from(is_quoted);
    }
    Ok(filled + &text[done..])
}

/// Only braces around `WORD.…` count, so that other tools' templates pass through.
fn spans(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let end = from + text[from..].find("}}")? + 2;
            let start = text[from..end].rfind("{{").map(|start| from + start);
            from = end;
            let root = start.and_then(|start| text[start + 2..end].trim_start().split_once('.'));
            if root.is_some_and(|(root, _)| !root.is_empty() && root.chars().all(|c| c.is_ascii_alphabetic())) {
                return Some(start?..end);
            }
        }
    })
}

impl Reference {
    fn parse(braced: &str) -> Result<Self, String> {
        let text = braced[2..braced.len() - 2].trim();
        let path = |rest: &str| FactPath::parse(&format!("facts.{rest}"));
        let of_step = |rest: &str| {
            let step = |step: &str, detail, all| Self::Step { step: step.to_owned(), detail, all };
            let details: [(_, fn(_) -> _, _); 4] = [
                (".facts.", Detail::Fact, false),
                (".outputs.", Detail::Output, false),
                (".all_facts.", Detail::Fact, true),
                (".all_outputs.", Detail::Output, true),
            ];
            let marked =
                details.into_iter().filter_map(|(mark, detail, all)| Some((rest.split_once(mark)?, detail, all)));
            match marked.min_by_key(|((name, _), ..)| name.len()) {
                Some(((name, rest), detail, all)) => Some(step(name, detail(path(rest)?), all)),
                None => rest
                    .strip_suffix(".nodes")
                    .map(|name| step(name, Detail::Name, true))
                    .or_else(|| Some(step(rest.strip_suffix(".node")?, Detail::Name, false))),
            }
        };
        let reference = match text.split_once('.') {
            Some(("parameters", name)) => Some(Self::Parameter(name.to_owned())),
            Some(("node", "name")) => Some(Self::Node(Detail::Name)),
            Some(("node", rest)) => rest.strip_prefix("facts.").and_then(path).map(Detail::Fact).map(Self::Node),
            Some(("steps", rest)) => of_step(rest),
            _ => None,
        };
        let forms = "parameters.NAME, node.name, node.facts.PATH, or steps.STEP with .node, .nodes, .facts.PATH or .outputs.PATH";
        reference
            .ok_or_else(|| format!("“{}” is not something that a template can name: use {forms}", shorten(text, 60)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_whole_template_keeps_its_type_and_a_value_is_never_filled_again() {
        let mut value =
            json!(["{{ parameters.a }}", "x{{parameters.a}}", "{{ parameters.b }}!", "{{ .Name }} {{ x }} }}"]);
        let mut lookup = |reference: &_| {
            Ok(if *reference == Reference::Parameter("a".into()) { json!(5) } else { json!("{{ parameters.a }}") })
        };
        fill_value(&mut value, &mut lookup).unwrap();
        assert_eq!(value, json!([5, "x5", "{{ parameters.a }}!", "{{ .Name }} {{ x }} }}"]));
    }

    #[test]
    fn a_value_cannot_widen_a_selector() {
        let fill = |text: &str| fill_selector(text, &mut |_| Ok(json!(r#"a\" or name ~ ".' or name ~ '."#)));
        let expected = Ok(r#"role = "a\\\" or name ~ \".' or name ~ '.""#.to_owned());
        assert_eq!(
            (fill("role = {{ parameters.r }}"), fill("role = '{{ parameters.r }}'")),
            (expected.clone(), expected)
        );
        assert!(fill("role = 'web-{{ parameters.r }}'").is_err());
    }
}
