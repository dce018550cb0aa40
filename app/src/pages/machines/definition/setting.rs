//! One key of a YAML map, as a form's field.

use maud::Render;
use serde_json::{Number, Value};
use thenward_model::core::span::Span;
use thenward_model::machines::source;
use thenward_model::{JsonObject, yaml};

use crate::pages::prelude::*;

#[derive(Clone, Copy)]
pub struct Setting {
    pub key: &'static str,
    pub label: &'static str,
    kind: Kind,
    /// The default, or an example.
    placeholder: &'static str,
    hint: &'static str,
    is_required: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    /// Text, for which the page's `datalist` with this id has suggestions.
    Suggested(&'static str),
    Selector,
    Count,
    Number,
    Span,
    /// A list or a map, as one line of YAML.
    Yaml,
    Flag,
}

impl Setting {
    pub const fn new(key: &'static str, label: &'static str, kind: Kind, placeholder: &'static str) -> Self {
        Self { key, label, kind, placeholder, hint: "", is_required: false }
    }

    pub const fn hint(self, hint: &'static str) -> Self {
        Self { hint, ..self }
    }

    pub const fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    /// Gives the text that the field shows for a map.
    pub fn shown(&self, map: &JsonObject) -> String {
        match map.get(self.key) {
            None | Some(Value::Null) => String::new(),
            Some(Value::Bool(false)) if self.kind == Kind::Flag => String::new(),
            // An input drops line breaks, which would join the words around them.
            Some(Value::String(text)) if self.kind != Kind::Yaml => text.replace(['\r', '\n'], " ").trim().to_owned(),
            Some(value) => source::write_inline(value),
        }
    }

    fn input(&self, prefix: &str, map: &JsonObject) -> Markup {
        let name = format!("{prefix}{}", self.key);
        let input = match self.kind {
            Kind::Flag => return checkbox(self.label, &name, self.shown(map) == "true", self.hint),
            Kind::Text => Input::text(self.label, name),
            Kind::Suggested(list) => Input::text(self.label, name).list(list),
            Kind::Selector => Input::selector(self.label, name).class("whole"),
            Kind::Count => Input::number(self.label, name).class("short"),
            Kind::Number | Kind::Span => Input::text(self.label, name).class("short"),
            Kind::Yaml => Input::text(self.label, name).class("whole yaml"),
        };
        input.value(self.shown(map)).placeholder(self.placeholder).hint(self.hint).render()
    }

    /// Puts the field's value into a map. A value that is as it was shown stays exactly as it is.
    pub fn apply(&self, form: &Fields, map: &mut JsonObject) -> Result<()> {
        // A browser sends every field but a checkbox that is not ticked.
        let is_sent = self.kind == Kind::Flag || form.all(self.key).next().is_some();
        let typed = form.text(self.key);
        if is_sent && typed != self.shown(map) {
            match typed {
                "" => map.remove(self.key),
                _ => map.insert(self.key.to_owned(), self.parse(typed)?),
            };
        }
        if self.is_required && self.shown(map).is_empty() {
            return Err(Failure::invalid(format!("“{}” needs a value", self.label)));
        }
        Ok(())
    }

    fn parse(&self, typed: &str) -> Result<Value> {
        let (value, expected) = match self.kind {
            Kind::Text | Kind::Suggested(_) | Kind::Selector => return Ok(typed.into()),
            Kind::Flag => return Ok((typed == "true").into()),
            Kind::Count => (typed.parse::<u32>().ok().map(Value::from), "a whole number, 0 or more".to_owned()),
            Kind::Number => (parse_number(typed).map(Value::from), "a number, such as 0.8".to_owned()),
            Kind::Span => (
                Span::try_from(typed.to_owned()).ok().map(|_| typed.into()),
                "a length of time from 1s to 7d, such as 5m".to_owned(),
            ),
            Kind::Yaml => (yaml::read(typed).ok(), format!("YAML, such as {}", self.placeholder)),
        };
        let refusal = || format!("“{}” must be {expected}, and not “{}”", self.label, shorten(typed, 60));
        value.ok_or_else(|| Failure::invalid(refusal()))
    }
}

/// Renders the fields for some of a map's keys. Each field's name is `prefix` and its key.
pub fn inputs(settings: &[Setting], prefix: &str, map: &JsonObject) -> Markup {
    html! { @for setting in settings { (setting.input(prefix, map)) } }
}

pub fn apply_all(settings: &[Setting], form: &Fields, map: &mut JsonObject) -> Result<()> {
    settings.iter().try_for_each(|setting| setting.apply(form, map))
}

/// Parses a number. A whole one stays whole, so that it is written without a decimal point.
fn parse_number(text: &str) -> Option<Number> {
    text.parse::<i64>().map(Number::from).ok().or_else(|| Number::from_f64(text.parse().ok()?))
}
