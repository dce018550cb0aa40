//! A health check's form and its YAML view, and how the form's fields become the check's values.

use serde_json::{Value, json};
use thenward_model::JsonObject;
use thenward_model::machines::health::{HealthCheck, Repair};

use crate::pages::machines::definition::{self, Kind, Setting, apply_all, inputs, items_of, map_of, part, probe};
use crate::pages::prelude::*;

const EXAMPLE: &str = r#"nodes: role = "tomcat"
check: { http: "http://localhost:8080/" }
interval: 30s
heal:
  ladder: [{ restart: tomcat10 }, converge]
  budget: 5
  period: 1h
"#;
const YAML_HINT: &str = "nodes, check, interval, fails, passes; heal: ladder, budget, period, within, approval";
/// The form has this many blank rungs. The style sheet shows each once the one before it is used.
const BLANK_RUNGS: usize = 4;
const REPAIRS: [(&str, &str); 4] = [
    ("restart", "Restart a service"),
    ("converge", "Converge"),
    ("reboot", "Reboot"),
    ("replace", "Replace the machine"),
];

const NODES: &[Setting] = &[Setting::new("nodes", "Nodes", Kind::Selector, r#"role = "tomcat""#).required()];
const TIMING: &[Setting] = &[
    Setting::new("interval", "Interval", Kind::Span, "30s"),
    Setting::new("fails", "Fails after", Kind::Count, "3").hint("failures in a row"),
    Setting::new("passes", "Passes after", Kind::Count, "2").hint("passes in a row"),
];
const HEALING: &[Setting] = &[
    Setting::new("budget", "Repair limit", Kind::Count, "5").hint("across all nodes"),
    Setting::new("period", "Per period", Kind::Span, "1h"),
    Setting::new("within", "Time to pass", Kind::Span, "2m").hint("after each repair"),
    Setting::new("approval", "Each repair waits for a person’s approval", Kind::Flag, ""),
];

/// Renders the form for a check, or for a new one.
pub fn card(visit: &Visit, check: Option<&HealthCheck>) -> Result<Markup> {
    let text = check.map(|check| check.source.as_str());
    let is_yaml = definition::is_yaml_view(visit);
    let action = if is_yaml { "save-check" } else { "save-check-settings" };
    let form = match check {
        Some(check) => {
            let form = Form::edit(action, Some(check.version.clone())).about("name", &check.name);
            if is_yaml { form } else { form.saved_text(&check.source) }
        }
        None => Form::create(action),
    };
    let content = html! {
        @if check.is_none() { (Input::text("Name", "name").placeholder("tomcat").required()) }
        @if is_yaml {
            (definition::yaml_input("The check", text.unwrap_or(EXAMPLE), YAML_HINT))
        } @else {
            (fields(&text.map(definition::read).transpose()?.unwrap_or_default()))
        }
        div.actions { button.primary { "Save" } }
    };
    let title = check.map_or("A new check".to_owned(), |check| format!("Edit {}", check.name));
    Ok(card_with(&title, definition::view_tabs(visit), form.class("definition").around(content)))
}

/// Puts the form's fields into a check's values.
pub fn apply(form: &Fields, check: &mut JsonObject) -> Result<()> {
    apply_all(NODES, form, check)?;
    probe::apply(form, check, "check")?;
    apply_all(TIMING, form, check)?;

    let form = form.prefixed("heal.");
    let mut heal = map_of(check, "heal");
    let had_healing = !heal.is_empty();
    let ladder = read_ladder(&form, items_of(&heal, "ladder"))?;
    apply_all(HEALING, &form, &mut heal)?;
    if !ladder.is_empty() {
        definition::set_list(&mut heal, "ladder", ladder);
        check.insert("heal".to_owned(), heal.into());
    } else if had_healing {
        check.remove("heal");
    } else if !heal.is_empty() {
        return Err(Failure::invalid("Healing needs a rung. Choose a repair, or leave its other fields blank"));
    }
    Ok(())
}

fn fields(check: &JsonObject) -> Markup {
    let heal = map_of(check, "heal");
    let ladder = items_of(&heal, "ladder");
    let healing = html! {
        @for position in 0..ladder.len() + BLANK_RUNGS { (rung(position, ladder.get(position).and_then(repair_of))) }
        div.inputs { (inputs(HEALING, "heal.", &heal)) }
    };
    html! {
        div.inputs { (inputs(NODES, "", check)) }
        (probe::fields(check, "check", "Check", None))
        div.inputs { (inputs(TIMING, "", check)) }
        (part("Healing", "Each rung is one repair. Any rungs are tried in order until the check passes.", healing))
    }
}

fn rung(position: usize, repair: Option<Repair>) -> Markup {
    let prefix = format!("heal.ladder.{position}.");
    let words = repair.as_ref().map(ToString::to_string).unwrap_or_default();
    let (kind, service) = words.split_once(' ').unwrap_or((&words, ""));
    let options = repair.is_none().then_some(("", "None")).into_iter().chain(REPAIRS);
    html! {
        fieldset.item.rung.blank[repair.is_none()] data-key=(prefix) {
            legend { @if repair.is_some() { "Rung " (position + 1) } @else { "A new rung" } }
            div.inputs {
                (Input::choice("Repair", format!("{prefix}repair"), options).value(kind))
                (Input::text("Service to restart", format!("{prefix}service")).value(service).class("restarted"))
                @if repair.is_some() { (checkbox("Remove", &format!("{prefix}remove"), false, "")) }
            }
        }
    }
}

fn read_ladder(form: &Fields, stored: &[Value]) -> Result<Vec<Value>> {
    let Some(rows) = definition::sent_rows(form, "ladder") else { return Ok(stored.to_vec()) };
    let mut ladder = Vec::new();
    for (position, row) in rows {
        let refusal = |why: &str| Failure::invalid(format!("Rung {}: {why}", position + 1));
        let typed = match (row.text("repair"), row.get("service")) {
            ("", _) => continue,
            ("restart", Some(service)) => json!({ "restart": service }),
            ("restart", None) => return Err(refusal("“Service to restart” needs a value")),
            (repair, _) if REPAIRS.iter().any(|(known, _)| *known == repair) => repair.into(),
            _ => return Err(refusal("choose one of the repairs")),
        };
        let unchanged = stored.get(position).filter(|rung| repair_of(rung) == repair_of(&typed));
        ladder.push(unchanged.cloned().unwrap_or(typed));
    }
    Ok(ladder)
}

fn repair_of(rung: &Value) -> Option<Repair> {
    thenward_model::yaml::read(&rung.to_string()).ok()
}
