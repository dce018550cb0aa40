//! Applies the rule to roles, to the history of facts, and to events.

use std::borrow::Cow;

use serde_json::Value;

use super::SecretNames;
use crate::JsonObject;
use crate::core::event::NewEvent;
use crate::core::own_secret;
use crate::executions::workflow::{HIDDEN, as_text};
use crate::fleet::facts::FactChange;
use crate::fleet::role::{Classes, Classification, GiftKind, Role, RoleSetting, RoleStatus};
use crate::fleet::selector::FactPath;
use crate::fleet::traits::Trait;

impl SecretNames {
    /// Hides a role's secret parameters, and its rule if one of the facts that the rule tests is secret.
    pub fn hide_in_role(&self, role: &mut Role, tested: &[FactPath]) {
        self.hide_role_parameters(role);
        if self.is_any_secret(tested) {
            role.rule = Some(HIDDEN.to_owned());
        }
    }

    /// Hides the secret parameters of a role and of its classes.
    pub fn hide_role_parameters(&self, role: &mut Role) {
        self.hide_in_parameters(&mut role.parameters, &mut role.classes);
    }

    /// Hides the secrets in a role's definition, and in what it inherits.
    pub fn hide_in_role_status(&self, status: &mut RoleStatus, tested: &[FactPath]) {
        if let Some(role) = &mut status.definition {
            self.hide_in_role(role, tested);
        }
        self.hide_in_settings(&mut status.gives);
    }

    pub fn hide_in_settings(&self, settings: &mut [RoleSetting]) {
        for setting in settings.iter_mut().filter(|setting| setting.kind == GiftKind::Parameter) {
            self.hide_in_parameter(&setting.name, &mut setting.value);
        }
    }

    /// Hides a trait's secret parameters, and its rule if one of the facts that the rule tests is secret.
    pub fn hide_in_trait(&self, it: &mut Trait, tested: &[FactPath]) {
        self.hide_in_parameters(&mut it.parameters, &mut it.classes);
        if self.is_any_secret(tested) {
            it.rule = HIDDEN.to_owned();
        }
    }

    /// Hides a classification's secret parameters. The answer is whether it has any.
    pub fn hide_in_classification(&self, classification: &mut Classification) -> bool {
        self.hide_in_parameters(&mut classification.parameters, &mut classification.classes)
    }

    /// Hides the old and new values of secret facts. The changes inside one secret become one change.
    pub fn hide_in_changes(&self, changes: &mut Vec<FactChange>) {
        for change in changes.iter_mut() {
            let values = change.before.iter_mut().chain(&mut change.after);
            match FactPath::parse(&format!("facts.{}", change.path)) {
                Some(path) => {
                    values.for_each(|text| self.hide_in_text(&path, text));
                    change.path = self.shown_path(&path).to_string();
                }
                // A long path is stored without its end, which may have been the secret name.
                None => values.for_each(|text| *text = HIDDEN.to_owned()),
            }
        }
        changes.dedup_by(|one, other| one.path == other.path);
    }

    /// Hides the secrets in a `fact.changed` event that has its node. The answer is whether the event changed.
    pub fn hide_in_event(&self, event: &mut NewEvent) -> bool {
        let detail = |key| event.details.get(key).and_then(Value::as_str).map(str::to_owned);
        let path = detail("fact").and_then(|path| FactPath::parse(&format!("facts.{path}")));
        let (Some(path), Some(from), Some(to)) = (path, detail("from"), detail("to")) else { return false };
        let mut shown = [from.clone(), to.clone()];
        // An empty text stands for a fact that is absent.
        for text in shown.iter_mut().filter(|text| !text.is_empty()) {
            self.hide_in_text(&path, text);
        }
        if shown == [from, to] {
            return false;
        }
        let [from, to] = shown;
        event.message = format!("On {}, {path} changed", event.node.as_deref().unwrap_or("a node"));
        event.details.insert("from".into(), from.into());
        event.details.insert("to".into(), to.into());
        true
    }

    /// A class's parameter is judged by its full name, `CLASS::NAME`.
    fn hide_in_parameters(&self, parameters: &mut JsonObject, classes: &mut Classes) -> bool {
        let mut was_hidden = false;
        for (name, value) in parameters {
            was_hidden |= self.hide_in_parameter(name, value);
        }
        for (class, parameters) in classes {
            for (name, value) in parameters {
                was_hidden |= self.hide_in_parameter(&format!("{class}::{name}"), value);
            }
        }
        was_hidden
    }

    /// A role may hand one of our own tokens to Puppet, so that is stored whole, and masked here whatever its name.
    fn hide_in_parameter(&self, name: &str, value: &mut Value) -> bool {
        let was_hidden = self.hide_at(&mut vec![name.into()], value);
        mask_own_secrets(value) || was_hidden
    }

    /// Hides a fact's value that has been written as text, and perhaps cut, or the secrets inside it.
    fn hide_in_text(&self, path: &FactPath, text: &mut String) {
        if let Ok(mut value @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(text) {
            if self.hide_at(&mut path.keys().iter().map(Cow::from).collect(), &mut value) {
                *text = as_text(&value).to_string();
            }
            return;
        }
        // In JSON that was cut, each key comes before its value, and is followed by these two characters.
        let before_values = text.rsplit("\":").skip(1);
        let mut keys = before_values.map(last_string_in);
        if self.is_secret(path) || keys.any(|key| self.is_secret_name(key)) {
            *text = HIDDEN.to_owned();
        }
    }
}

/// Masks our own secrets in each text within a value. The answer is whether there was one.
fn mask_own_secrets(value: &mut Value) -> bool {
    let mask_next = |was_masked, value| mask_own_secrets(value) || was_masked;
    match value {
        Value::String(text) if own_secret::is_in(text.as_bytes()) => {
            *text = own_secret::mask(text).into_owned();
            true
        }
        Value::Array(items) => items.iter_mut().fold(false, mask_next),
        Value::Object(map) => map.values_mut().fold(false, mask_next),
        _ => false,
    }
}

/// The text after the last quote that is not escaped.
fn last_string_in(json: &str) -> &str {
    let opening = json.rmatch_indices('"').find(|(position, _)| !json[..*position].ends_with('\\'));
    opening.map_or(json, |(position, _)| &json[position + 1..])
}
