//! A group's form and its YAML view, and how the form's fields become the group's values.

use serde_json::json;
use thenward_model::JsonObject;
use thenward_model::machines::group::{BUILT_IN_METRICS, Group};
use thenward_model::machines::machine::ProviderStatus;
use thenward_model::machines::source;

use crate::pages::machines::definition::{self, Kind, Rows, Setting, apply_all, inputs, part, probe};
use crate::pages::prelude::*;

const YAML_HINT: &str = "role, provider, environment, min, max; rules: metric, above, below, window, cooldown, step; \
    schedule: cron, zone, wanted; ready, within, drain, dependants, approval";
const METRIC_LIST: &str = "group-metrics";

const PROVIDER: Setting = Setting::new("provider", "Provider", Kind::Text, "").required();
const BASICS: &[Setting] = &[
    Setting::new("role", "Role", Kind::Text, "").required(),
    Setting::new("min", "Minimum", Kind::Count, "0"),
    Setting::new("max", "Maximum", Kind::Count, "").required(),
];
const RULES: Rows = Rows {
    key: "rules",
    noun: "Rule",
    settings: &[
        Setting::new("metric", "Metric", Kind::Suggested(METRIC_LIST), "").required(),
        Setting::new("above", "Grow above", Kind::Number, "").required(),
        Setting::new("below", "Shrink below", Kind::Number, "never"),
        Setting::new("window", "Window", Kind::Span, "5m"),
        Setting::new("cooldown", "Cooldown", Kind::Span, "5m"),
        Setting::new("step", "Step", Kind::Count, "1"),
    ],
};
const SCHEDULE: Rows = Rows {
    key: "schedule",
    noun: "Time",
    settings: &[
        Setting::new("cron", "Cron", Kind::Text, "0 7 * * 1-5").required(),
        Setting::new("zone", "Time zone", Kind::Text, "Europe/Berlin"),
        Setting::new("wanted", "Machines", Kind::Count, "").required(),
    ],
};
const NEW_MACHINES: &[Setting] = &[
    Setting::new("environment", "Environment", Kind::Text, "the role’s"),
    Setting::new("within", "Time to enrol", Kind::Span, "15m"),
];
const CHANGES: &[Setting] = &[
    Setting::new("drain", "Drain", Kind::Yaml, "[{ task: drain }]")
        .hint("Actions for a node before it is destroyed, as in a step’s “do”."),
    Setting::new("dependants", "Dependants", Kind::Selector, "the roles that collect its exports")
        .hint("The nodes to converge after each change."),
    Setting::new("approval", "Each change waits for a person’s approval", Kind::Flag, ""),
];

/// Renders the form for a group, which is `None` until it is first saved.
pub fn card(visit: &Visit, name: &str, group: Option<&Group>) -> Result<Markup> {
    let providers = visit.services.machines.providers(&visit.actor)?;
    let text = group.map_or_else(|| suggested_text(name, &providers), |group| group.source.clone());
    let version = group.map(|group| group.version.clone());
    let (form, inputs) = if definition::is_yaml_view(visit) {
        (Form::edit("save-group", version), definition::yaml_input("The group", &text, YAML_HINT))
    } else {
        (Form::edit("save-group-settings", version).saved_text(&text), fields(&definition::read(&text)?, &providers))
    };
    let content = html! {
        (inputs)
        div.actions { button name="preview" value="true" { "Preview" } button.primary { "Save" } }
    };
    let form = form.about("name", name).class("definition").around(content);
    Ok(card_with("Settings", definition::view_tabs(visit), form))
}

/// Puts the form's fields into a group's values.
pub fn apply(form: &Fields, group: &mut JsonObject) -> Result<()> {
    PROVIDER.apply(form, group)?;
    apply_all(BASICS, form, group)?;
    RULES.apply(form, group)?;
    SCHEDULE.apply(form, group)?;
    apply_all(NEW_MACHINES, form, group)?;
    probe::apply(form, group, "ready")?;
    apply_all(CHANGES, form, group)
}

/// Makes a refusal name the form's labels where it names the keys of the YAML.
pub fn with_labels(mut failure: Failure) -> Failure {
    let settings = [BASICS, RULES.settings, SCHEDULE.settings, NEW_MACHINES].concat();
    // A key that is the same word as its label needs no change.
    for Setting { key, label, .. } in settings.iter().filter(|setting| !setting.label.eq_ignore_ascii_case(setting.key))
    {
        failure.message = failure.message.replace(&format!("“{key}”"), &format!("“{label}”"));
    }
    failure
}

fn suggested_text(name: &str, providers: &[ProviderStatus]) -> String {
    let provider = providers.first().map(|provider| &provider.name);
    source::write(&json!({ "role": name, "provider": provider, "min": 1, "max": 4 }))
}

fn fields(group: &JsonObject, providers: &[ProviderStatus]) -> Markup {
    let options = providers.iter().map(|provider| (&provider.name, &provider.name));
    let provider = Input::choice(PROVIDER.label, PROVIDER.key, options).value(PROVIDER.shown(group));
    let rules_advice = "The group grows or shrinks by a step when a metric stays past a threshold for a whole window.";
    let schedule_advice = "Each time sets the wanted size. Rules do not go below it until the next time. With no zone, \
        a time is in UTC.";
    let new_machines = html! {
        div.inputs { (inputs(NEW_MACHINES, "", group)) }
        (probe::fields(group, "ready", "Ready check", Some("None")))
    };
    html! {
        div.inputs { (provider) (inputs(BASICS, "", group)) }
        (part("Rules", rules_advice, RULES.fieldsets(group)))
        (part("Schedule", schedule_advice, SCHEDULE.fieldsets(group)))
        (part("New machines", "A machine is destroyed if it does not enrol in time or is not ready.", new_machines))
        (part("Changes", "", html! { div.inputs { (inputs(CHANGES, "", group)) } }))
        (datalist(METRIC_LIST, BUILT_IN_METRICS))
    }
}
