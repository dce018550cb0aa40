//! The fields for a check such as `{ http: URL, status: 200 }`, which is a group's `ready` or a health check's `check`.
//!
//! Every kind of check has its own fields. The style sheet shows only those of the kind that is chosen.

use thenward_model::JsonObject;

use super::{Kind, Setting, apply_all, inputs, map_of};
use crate::pages::prelude::*;

/// One kind of check. The key of its first setting is its name.
struct ProbeKind {
    label: &'static str,
    settings: &'static [Setting],
}

const KINDS: [ProbeKind; 5] = [
    ProbeKind {
        label: "An HTTP request",
        settings: &[
            Setting::new("http", "URL", Kind::Text, "http://localhost:8080/").required(),
            Setting::new("status", "Status", Kind::Count, "2xx, 3xx"),
            Setting::new("body", "Body contains", Kind::Text, "anything"),
        ],
    },
    ProbeKind {
        label: "A TCP connection",
        settings: &[Setting::new("tcp", "Port", Kind::Text, "8080, or HOST:PORT").required()],
    },
    ProbeKind {
        label: "A running service",
        settings: &[Setting::new("service", "Service", Kind::Text, "tomcat10").required()],
    },
    ProbeKind {
        label: "A task",
        settings: &[
            Setting::new("task", "Task", Kind::Text, "").required(),
            Setting::new("with", "Parameters", Kind::Yaml, "{ pool: web }"),
        ],
    },
    ProbeKind {
        label: "A Nagios plugin",
        settings: &[
            Setting::new("nagios", "Plugin", Kind::Text, "check_disk").required(),
            Setting::new("args", "Arguments", Kind::Yaml, "[-c, 10%]"),
        ],
    },
];

impl ProbeKind {
    fn name(&self) -> &'static str {
        self.settings[0].key
    }
}

/// Renders the fields for the check under `key`. `none` is the label of the choice to have no check.
pub fn fields(parent: &JsonObject, key: &str, label: &str, none: Option<&str>) -> Markup {
    let probe = map_of(parent, key);
    let prefix = format!("{key}.");
    let options = none.map(|label| ("", label)).into_iter().chain(KINDS.iter().map(|kind| (kind.name(), kind.label)));
    let chosen = KINDS.iter().map(ProbeKind::name).find(|name| probe.contains_key(*name));
    html! {
        div.inputs.probe {
            (Input::choice(label, format!("{prefix}kind"), options).optional_value(chosen))
            @for kind in &KINDS { div data-probe=(kind.name()) { (inputs(kind.settings, &prefix, &probe)) } }
        }
    }
}

/// Puts the form's check under `key`. The keys that every kind has, such as `interval`, stay.
pub fn apply(form: &Fields, parent: &mut JsonObject, key: &str) -> Result<()> {
    let form = form.prefixed(&format!("{key}."));
    let Some(name) = form.all("kind").last() else { return Ok(()) };
    let mut probe = map_of(parent, key);
    if name.is_empty() {
        if !probe.is_empty() {
            parent.remove(key);
        }
        return Ok(());
    }
    let unknown = || Failure::invalid(format!("“{}” is not a kind of check", shorten(name, 40)));
    let chosen = KINDS.iter().find(|kind| kind.name() == name).ok_or_else(unknown)?;
    for setting in KINDS.iter().filter(|kind| kind.name() != name).flat_map(|kind| kind.settings) {
        probe.remove(setting.key);
    }
    let earlier_port = probe.get("tcp").cloned();
    apply_all(chosen.settings, &form, &mut probe)?;
    // A port alone is written as a number, without quotes.
    if let Ok(port) = form.text("tcp").parse::<u16>()
        && probe.get("tcp") != earlier_port.as_ref()
    {
        probe.insert("tcp".to_owned(), port.into());
    }
    parent.insert(key.to_owned(), probe.into());
    Ok(())
}

/// Says in a few words what a check does, such as `tcp 8080`.
pub fn describe(probe: &JsonObject) -> String {
    let kind = KINDS.iter().find(|kind| probe.contains_key(kind.name()));
    kind.map(|kind| format!("{} {}", kind.name(), kind.settings[0].shown(probe))).unwrap_or_default()
}
