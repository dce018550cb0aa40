//! Templates, the `{{ … }}` in a workflow. Each names a parameter, or something about a node or an earlier step.
//!
//! A template is filled once. The value that replaces it is never read as a template or as a selector.

use std::ops::Range;

use serde_json::Value;

use super::{Action, as_text};
use crate::JsonObject;
use crate::core::text::shorten;
use crate::executions::task::SENSITIVE_KEY;
use crate::fleet::selector::{FactPath, literal};

/// What a template names.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Reference {
    /// A parameter of the workflow, by its name.
    Parameter(String),
    /// A detail of the node that the job is for.
    Node(Detail),
    /// A detail of the first node that succeeded in an earlier step. With `all`, it is a list with the detail of every
    /// node that succeeded.
    Step { step: String, detail: Detail, all: bool },
}

/// What a template reads from a node.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Detail {
    Name,
    Fact(FactPath),
    /// A value in the result that a task returned on the node.
    Output(FactPath),
}

/// A function that returns the value of a reference, or the reason why it has none.
pub type Lookup<'a> = &'a mut dyn FnMut(&Reference) -> Result<Value, String>;

/// Whether `text` contains a template.
pub fn contains_template(text: &str) -> bool {
    template_spans(text).next().is_some()
}

/// Returns the first template in `text` that names something. Other tools' templates, as in `{{ .Name }}`, do not.
pub fn first_reference(text: &str) -> Option<&str> {
    template_spans(text).map(|span| &text[span]).find(|braced| Reference::parse(braced).is_ok())
}

/// Whether `text` is one template, and nothing else.
pub fn is_one_template(text: &str) -> bool {
    template_spans(text).next() == Some(0..text.len())
}

/// Fills every template in an action. The second argument of `lookup` says whether the place that is being filled may
/// receive a secret.
pub fn fill_action(
    action: &mut Action,
    lookup: &mut dyn FnMut(&Reference, bool) -> Result<Value, String>,
) -> Result<(), String> {
    for text in action.texts_mut() {
        *text = fill_text(text, &mut |reference| lookup(reference, false))?;
    }
    if let Some(parameters) = action.parameters_mut() {
        fill_object(parameters, &mut |reference| lookup(reference, true))?;
    }
    Ok(())
}

/// Fills the templates in each value of an object, as [`fill_value`] does.
pub fn fill_object(object: &mut JsonObject, lookup: Lookup<'_>) -> Result<(), String> {
    object.values_mut().try_for_each(|value| fill_value(value, lookup))
}

/// Fills the templates in every string within `value`. A string that is exactly one template is replaced by the
/// referenced value, which keeps its type.
pub fn fill_value(value: &mut Value, lookup: Lookup<'_>) -> Result<(), String> {
    match value {
        Value::Array(items) => return items.iter_mut().try_for_each(|item| fill_value(item, lookup)),
        Value::Object(object) => return fill_object(object, lookup),
        Value::String(text) if is_one_template(text) => *value = lookup(&Reference::parse(text)?)?,
        Value::String(text) => *text = fill_text(text, lookup)?,
        _ => {}
    }
    Ok(())
}

/// Replaces each template in `text` by its value, written as text.
pub fn fill_text(text: &str, lookup: Lookup<'_>) -> Result<String, String> {
    let mut filled = String::new();
    let mut copied_until = 0;
    for span in template_spans(text) {
        filled += &text[copied_until..span.start];
        filled += &as_text(&lookup(&Reference::parse(&text[span.clone()])?)?);
        copied_until = span.end;
    }
    Ok(filled + &text[copied_until..])
}

/// Fills the templates in a selector. Each value becomes one literal, so no value can change the selector's logic.
pub fn fill_selector(text: &str, lookup: Lookup<'_>) -> Result<String, String> {
    let mut filled = String::new();
    let mut copied_until = 0;
    for span in template_spans(text) {
        let before = &text[copied_until..span.start];
        let after = &text[span.end..];
        // Quotes directly around a template are dropped, because the literal brings its own.
        let is_quoted = ["\"", "'"].iter().any(|quote| before.ends_with(quote) && after.starts_with(quote));
        let quote_length = usize::from(is_quoted);
        filled += &before[..before.len() - quote_length];
        if crate::fleet::selector::ends_inside_quotes(&filled) {
            return Err("In a selector, a template must be a whole value, as in: role = {{ parameters.role }}".into());
        }
        filled += &literal(&lookup(&Reference::parse(&text[span.clone()])?)?);
        copied_until = span.end + quote_length;
    }
    Ok(filled + &text[copied_until..])
}

/// Returns the byte range of each template in `text`, including its braces. Only braces around `WORD.…` count, so that
/// the templates of other tools pass through unchanged.
fn template_spans(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut position = 0;
    std::iter::from_fn(move || {
        loop {
            let search_start = position;
            let end = search_start + text[search_start..].find("}}")? + 2;
            position = end;
            let Some(offset) = text[search_start..end].rfind("{{") else { continue };
            let start = search_start + offset;
            let Some((word, _)) = text[start + 2..end].trim_start().split_once('.') else { continue };
            if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphabetic()) {
                return Some(start..end);
            }
        }
    })
}

impl Reference {
    /// Whether it names a task's `_sensitive` output, or a part of that.
    pub fn is_sensitive_output(&self) -> bool {
        matches!(self, Self::Step { detail: Detail::Output(path), .. } if path.keys()[0] == SENSITIVE_KEY)
    }

    /// Parses one template, including its braces.
    fn parse(braced: &str) -> Result<Self, String> {
        let text = braced[2..braced.len() - 2].trim();
        let reference = match text.split_once('.') {
            Some(("parameters", name)) => Some(Self::Parameter(name.to_owned())),
            Some(("node", "name")) => Some(Self::Node(Detail::Name)),
            Some(("node", rest)) => rest.strip_prefix("facts.").and_then(parse_path).map(Detail::Fact).map(Self::Node),
            Some(("steps", rest)) => Self::parse_step(rest),
            _ => None,
        };
        let forms = "parameters.NAME, node.name, node.facts.PATH, \
                     or steps.STEP with .node, .nodes, .facts.PATH or .outputs.PATH";
        reference.ok_or_else(|| {
            format!("“{}” is not something that a template can refer to: use {forms}", shorten(text, 60))
        })
    }

    /// Parses what follows `steps.` in a template.
    fn parse_step(text: &str) -> Option<Self> {
        let forms: [(_, fn(_) -> _, _); 4] = [
            (".facts.", Detail::Fact, false),
            (".outputs.", Detail::Output, false),
            (".all_facts.", Detail::Fact, true),
            (".all_outputs.", Detail::Output, true),
        ];
        let splits = forms.into_iter().filter_map(|(separator, make_detail, all)| {
            let (step, path) = text.split_once(separator)?;
            Some((step, path, make_detail, all))
        });
        // Both a step's name and a path may contain dots, so the earliest separator ends the name.
        if let Some((step, path, make_detail, all)) = splits.min_by_key(|(step, ..)| step.len()) {
            return Some(Self::Step { step: step.to_owned(), detail: make_detail(parse_path(path)?), all });
        }
        if let Some(step) = text.strip_suffix(".nodes") {
            return Some(Self::Step { step: step.to_owned(), detail: Detail::Name, all: true });
        }
        let step = text.strip_suffix(".node")?;
        Some(Self::Step { step: step.to_owned(), detail: Detail::Name, all: false })
    }
}

/// Parses the path of a fact or an output, which has the syntax that follows `facts.` in a selector.
fn parse_path(path: &str) -> Option<FactPath> {
    FactPath::parse(&format!("facts.{path}"))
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
        assert_eq!(fill("role = {{ parameters.r }}"), expected);
        assert_eq!(fill("role = '{{ parameters.r }}'"), expected);
        assert!(fill("role = 'web-{{ parameters.r }}'").is_err());
    }
}
