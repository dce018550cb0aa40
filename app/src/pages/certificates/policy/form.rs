//! The policy as a form with a fieldset for each rule, and the way from that form back to the policy's text.

use serde_json::{Map, Value, json};
use strum::VariantArray;
use thenward_model::ca::policy::{PolicyFile, Rule, Ruling};
use thenward_model::yaml;
use thenward_services::Error;

use crate::pages::prelude::*;

/// The most fieldsets that are read. The policy's own limit on rules is lower, and is checked when it is saved.
const MAX_FIELDSETS: usize = 250;

/// A key of a rule. Each has one input, which is named after it.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
enum Key {
    Name,
    Action,
    Token,
    Names,
    Networks,
    Extensions,
    Program,
    Role,
    Environment,
    AltNames,
}

/// Renders a fieldset for each rule, and a blank one for a new rule.
pub fn fieldsets(file: &PolicyFile) -> Markup {
    let rules = &file.policy.rules;
    html! {
        @for (index, rule) in rules.iter().enumerate() { (fieldset(index, Some(rule), &file.programs)) }
        (fieldset(rules.len(), None, &file.programs))
        small.cause {
            "Separate the items of a list with commas. In a pattern, * stands for any text and ? for one character. \
            To move a rule, change its position."
        }
    }
}

fn fieldset(index: usize, rule: Option<&Rule>, programs: &[String]) -> Markup {
    let field = |name: &str| format!("{}{name}", prefix(index));
    let line = |label, key: Key| Input::text(label, field(key.into())).value(text_of(rule, key));
    let actions = Ruling::VARIANTS.iter().map(|action| (action, action));
    let tokens = [("", "either way"), ("true", "has a valid token"), ("false", "has no token")];
    let program_names = [("", "none")].into_iter().chain(programs.iter().map(|name| (name.as_str(), name.as_str())));
    let extension_lines = rule.map_or(0, |rule| rule.extensions.len());
    html! {
        fieldset.policy-rule data-key={ "rule " (index) } {
            legend { @if let Some(rule) = rule { "Rule " (index + 1) ": " (rule.name) } @else { "A new rule" } }
            @if let Some(rule) = rule { (hidden(&field("was"), &rule.name)) }
            div {
                b { "Rule" }
                (line("Name", Key::Name))
                (Input::choice("Action", field("action"), actions).value(text_of(rule, Key::Action)).class("short"))
                (Input::number("Position", field("position")).value(index + 1).class("short"))
                @if rule.is_some() { (checkbox("Remove this rule", &field("remove"), false, "")) }
            }
            div {
                b { "When" }
                (line("Names", Key::Names).placeholder("any, or web*.example.com"))
                (line("Networks", Key::Networks).placeholder("any, or 10.1.0.0/16"))
                (Input::area("Extensions", field("extensions"), extension_lines.max(1))
                    .value(text_of(rule, Key::Extensions))
                    .placeholder("any, or pp_zone = a?"))
                (Input::choice("Token", field("token"), tokens).value(text_of(rule, Key::Token)).class("medium"))
                @if !programs.is_empty() || !text_of(rule, Key::Program).is_empty() {
                    (Input::choice("Program", field("program"), program_names)
                        .value(text_of(rule, Key::Program))
                        .class("medium"))
                }
            }
            div {
                b { "Gives" }
                (line("Role", Key::Role).placeholder("none"))
                (line("Environment", Key::Environment).placeholder("its role’s"))
                (line("Alternative names", Key::AltNames).placeholder("none"))
            }
        }
    }
}

/// Returns the stored text with the form's changes. A form with no change gives the text as it is.
pub fn edited_source(stored: &PolicyFile, form: &Fields) -> Result<String> {
    let document: Value = yaml::read(&stored.source).map_err(Error::from)?;
    let mut rules = Vec::new();
    let mut moved = Vec::new();
    for (index, typed) in typed_fieldsets(form)?.iter().enumerate() {
        let origin = stored.policy.rules.iter().position(|rule| rule.name == typed.exact("was"));
        if typed.flag("remove") || (typed.get("was").is_none() && is_blank(typed)) {
            continue;
        }
        if typed.get("name").is_none() {
            return Err(Failure::invalid(format!("Rule {} needs a name", index + 1)));
        }
        let rule = match origin {
            Some(origin) => edited_rule(Some(&stored.policy.rules[origin]), &document["rules"][origin], typed)?,
            None => edited_rule(None, &Value::Null, typed)?,
        };
        match typed.parse::<usize>("position")?.filter(|position| *position != index + 1) {
            Some(position) => moved.push((position, rule)),
            None => rules.push(rule),
        }
    }
    moved.sort_by_key(|(position, _)| *position);
    let mut earliest = 0;
    for (position, rule) in moved {
        let index = position.saturating_sub(1).max(earliest).min(rules.len());
        rules.insert(index, rule);
        earliest = index + 1;
    }
    if !document.is_null() && document["rules"].as_array().map_or(&[][..], Vec::as_slice) == rules {
        return Ok(stored.source.clone());
    }
    Ok(yaml::update(&stored.source, &json!({ "rules": rules })).map_err(Error::from)?)
}

fn prefix(index: usize) -> String {
    format!("rule.{index}.")
}

fn typed_fieldsets(form: &Fields) -> Result<Vec<Fields>> {
    let all = (0..=MAX_FIELDSETS).map(|index| form.prefixed(&prefix(index)));
    let fieldsets: Vec<_> = all.take_while(|fields| *fields != Fields::default()).collect();
    match fieldsets.len() {
        0 => Err(Failure::invalid("The form has no rules in it. Reload the page")),
        1..=MAX_FIELDSETS => Ok(fieldsets),
        _ => Err(Failure::invalid("The form has too many rules")),
    }
}

/// Whether nothing was typed for a new rule. Its action always has a value, and so says nothing.
fn is_blank(typed: &Fields) -> bool {
    Key::VARIANTS.iter().all(|key| *key == Key::Action || typed.get(key.into()).is_none())
}

/// Changes only those keys of a rule, as its text has them, whose inputs no longer hold what was shown.
fn edited_rule(stored: Option<&Rule>, written: &Value, typed: &Fields) -> Result<Value> {
    let mut rule = written.as_object().cloned().unwrap_or_default();
    for key in Key::VARIANTS.iter().copied() {
        let name: &str = key.into();
        if stored.is_some() && typed.text(name) == text_of(stored, key).trim() {
            continue;
        }
        if typed.get(name).is_none() {
            rule.retain(|other, _| other != name);
        } else {
            rule.insert(name.to_owned(), value_of(typed, key)?);
        }
    }
    Ok(rule.into())
}

/// Returns what a key's input shows for a rule, or for a new rule.
fn text_of(rule: Option<&Rule>, key: Key) -> String {
    let Some(rule) = rule else { return if key == Key::Action { Ruling::Hold.to_string() } else { String::new() } };
    match key {
        Key::Name => rule.name.clone(),
        Key::Action => rule.action.to_string(),
        Key::Token => rule.token.map(|wanted| wanted.to_string()).unwrap_or_default(),
        Key::Names => rule.names.join(", "),
        Key::Networks => rule.networks.join(", "),
        Key::Extensions => {
            let lines: Vec<_> = rule.extensions.iter().map(|(name, pattern)| format!("{name} = {pattern}")).collect();
            lines.join("\n")
        }
        Key::Program => rule.program.clone().unwrap_or_default(),
        Key::Role => rule.role.clone().unwrap_or_default(),
        Key::Environment => rule.environment.clone().unwrap_or_default(),
        Key::AltNames => rule.alt_names.join(", "),
    }
}

fn value_of(typed: &Fields, key: Key) -> Result<Value> {
    let name: &str = key.into();
    Ok(match key {
        Key::Name | Key::Program | Key::Role | Key::Environment => typed.text(name).into(),
        Key::Action => typed.require::<Ruling>(name)?.to_string().into(),
        Key::Token => typed.require::<bool>(name)?.into(),
        Key::Names | Key::Networks | Key::AltNames => typed.words(name).into(),
        Key::Extensions => typed_extensions(typed)?.into(),
    })
}

fn typed_extensions(typed: &Fields) -> Result<Map<String, Value>> {
    let refusal = |why: String| Failure::invalid(format!("In the rule “{}”: {why}", shorten(typed.text("name"), 80)));
    let mut extensions = Map::new();
    for line in typed.text("extensions").lines().filter(|line| !line.trim().is_empty()) {
        let Some((name, pattern)) = line.split_once('=') else {
            let line = shorten(line.trim(), 80);
            return Err(refusal(format!("“{line}” is not an extension and its pattern, such as pp_zone = a?")));
        };
        if extensions.insert(name.trim().to_owned(), pattern.trim().into()).is_some() {
            return Err(refusal(format!("The extension “{}” is listed twice", shorten(name.trim(), 80))));
        }
    }
    Ok(extensions)
}
