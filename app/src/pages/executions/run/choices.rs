//! What a person chooses before a start, and its three forms: a page's address, a form's fields and a request.

use serde_json::Value;
use thenward_model::JsonObject;
use thenward_model::executions::execution::Mode;
use thenward_model::executions::start::Start;
use thenward_model::executions::workflow::{Parameter, ParameterKind, as_text};

use crate::pages::prelude::*;

/// The prefix that marks a workflow parameter in the page's query string.
const IN_QUERY: &str = "p.";

/// The choices that an address holds. Secrets are never among them.
pub struct Choices {
    /// The name and text of each parameter that is given.
    values: Vec<(String, String)>,
    pub mode: Mode,
    pub only: Option<String>,
    /// The time to begin at, as it was typed in the visitor's zone.
    pub at: Option<String>,
    /// An admin's reason not to wait for blackouts.
    pub override_reason: Option<String>,
}

impl Choices {
    pub fn from_query(parameters: &[Parameter], query: &Fields) -> Self {
        Self {
            values: open_values(parameters, |parameter| query.exact(&format!("{IN_QUERY}{}", parameter.name)).into()),
            mode: Mode { noop: query.flag("noop"), reverse: query.flag("reverse") },
            only: query.owned("only"),
            at: query.owned("at"),
            override_reason: query.owned("override"),
        }
    }

    pub fn from_form(parameters: &[Parameter], form: &Fields) -> Self {
        Self {
            values: open_values(parameters, |parameter| form.exact(&field_name(parameter)).into()),
            mode: Mode { noop: form.flag("mode[noop]"), reverse: form.flag("mode[reverse]") },
            only: form.owned("only"),
            at: form.owned("at"),
            override_reason: form.owned("override"),
        }
    }

    /// Takes the choices of an earlier start, as far as the workflow still has their parameters.
    pub fn from_start(parameters: &[Parameter], start: &Start) -> Self {
        let text = |parameter: &Parameter| {
            start.parameters.get(&parameter.name).map(|value| to_text(parameter, value)).unwrap_or_default()
        };
        let values = open_values(parameters, text);
        Self { values, mode: start.mode(), only: start.only.clone(), at: None, override_reason: None }
    }

    /// Returns the text that is given for a parameter, or the empty string.
    pub fn value(&self, name: &str) -> &str {
        self.values.iter().find(|(known, _)| known == name).map_or("", |(_, value)| value)
    }

    /// Returns the address of a workflow's run page with these choices.
    pub fn address(&self, workflow: &str) -> String {
        let names: Vec<_> = self.values.iter().map(|(name, _)| format!("{IN_QUERY}{name}")).collect();
        let mut pairs: Vec<_> = names.iter().zip(&self.values).map(|(name, (_, value))| (&**name, &**value)).collect();
        pairs.extend(self.mode.noop.then_some(("noop", "true")));
        pairs.extend(self.mode.reverse.then_some(("reverse", "true")));
        pairs.extend(self.only.as_deref().map(|only| ("only", only)));
        pairs.extend(self.at.as_deref().map(|at| ("at", at)));
        pairs.extend(self.override_reason.as_deref().map(|reason| ("override", reason)));
        link(&format!("{}/run", workflow_path(workflow)), &pairs)
    }

    /// Returns the request for these choices, without any secret.
    pub fn to_start(&self, visit: &Visit, parameters: &[Parameter]) -> Result<Start> {
        let mut start = Start {
            noop: self.mode.noop,
            reverse: self.mode.reverse,
            only: self.only.clone(),
            at: visit.read_time(self.at.as_deref())?,
            override_blackouts: self.override_reason.clone(),
            ..Start::default()
        };
        for parameter in parameters.iter().filter(|parameter| !self.value(&parameter.name).is_empty()) {
            start.parameters.insert(parameter.name.clone(), from_text(parameter, self.value(&parameter.name)));
        }
        Ok(start)
    }
}

/// Returns the parameters in an address, before it is known which the workflow has.
pub fn given_in_query(query: &Fields) -> JsonObject {
    query.prefixed(IN_QUERY).pairs().map(|(name, text)| (name.to_owned(), text.into())).collect()
}

/// Like [`given_in_query`], for a form. Secrets are left out.
pub fn given_in_form(form: &Fields) -> JsonObject {
    let name = |field: &str| Some(field.strip_prefix("open[")?.strip_suffix(']')?.to_owned());
    form.pairs()
        .filter(|(_, text)| !text.is_empty())
        .filter_map(|(field, text)| Some((name(field)?, text.into())))
        .collect()
}

/// Returns the name of a parameter's field in the run form.
pub fn field_name(parameter: &Parameter) -> String {
    let group = if parameter.kind == ParameterKind::Secret { "secret" } else { "open" };
    format!("{group}[{}]", parameter.name)
}

/// Reads the parameters that are not secret. An empty text counts as a parameter that is not given.
fn open_values(parameters: &[Parameter], text: impl Fn(&Parameter) -> String) -> Vec<(String, String)> {
    let open = parameters.iter().filter(|parameter| parameter.kind != ParameterKind::Secret);
    let given = open.filter_map(|parameter| {
        let text = text(parameter);
        // A checkbox that is not ticked sends nothing, and its form must have the same address as its preview.
        let is_unticked = text == "false" && parameter.default == Some(false.into());
        (!text.is_empty() && !is_unticked).then(|| (parameter.name.clone(), text))
    });
    given.collect()
}

/// Writes a value for a field. A list that commas would change is written as JSON.
fn to_text(parameter: &Parameter, value: &Value) -> String {
    let is_plain = |item: &Value| {
        item.as_str().is_some_and(|text| !text.is_empty() && text.trim() == text && !text.contains([',', '\n', '[']))
    };
    match value {
        Value::Array(items) if parameter.kind != ParameterKind::List || !items.iter().all(is_plain) => {
            value.to_string()
        }
        _ => as_text(value),
    }
}

/// Reads a field's text. A list or a map may be written as JSON, and the workflow converts any other text to its type.
fn from_text(parameter: &Parameter, text: &str) -> Value {
    match serde_json::from_str(text) {
        Ok(list @ Value::Array(_)) if parameter.kind == ParameterKind::List => list,
        Ok(value @ (Value::Array(_) | Value::Object(_))) if parameter.kind == ParameterKind::Any => value,
        _ => text.into(),
    }
}
