//! Reads the checks in `ready` and `gone`.

use super::actions::{plain_word, read_task};
use super::reader::Reader;
use crate::core::name::NameKind;
use crate::executions::workflow::{Check, CheckKind, RepeatedCheck, template};
use crate::yaml::Yaml;

/// The keys that go with every kind of check.
pub const COMMON: [&str; 3] = ["interval", "passes", "within"];

/// Reads a check, with the keys that say how it is repeated. `what` names the value in messages.
pub fn read_watch(reader: &mut Reader, yaml: &Yaml, what: &str) -> Option<RepeatedCheck> {
    let kinds: Vec<_> = CheckKind::all().map(|kind| (kind, kind.spec().keys)).collect();
    let (kind, value, fields) = reader.choice(yaml, what, &kinds, &COMMON)?;
    let check = match kind {
        CheckKind::Tcp => reader.parsed(value, "“tcp”", "a port or HOST:PORT", parse_tcp),
        CheckKind::Http => {
            let status = fields.parse(reader, "status", "an HTTP status", |text| {
                text.parse().ok().filter(|status| (100..600).contains(status))
            });
            let body = fields.read(reader, "body", Reader::string);
            reader
                .parsed(value, "“http”", "an http:// or https:// URL with no password in it", parse_url)
                .map(|url| Check::Http { url, status, body })
        }
        CheckKind::Service => plain_word(reader, value, "“service”").map(|name| Check::Service { name }),
        CheckKind::Task => read_task(reader, value, &fields).map(Check::Task),
        CheckKind::Nagios => {
            let given = fields.items("args");
            let arguments =
                given.iter().filter_map(|argument| reader.text(argument, "An argument").map(str::to_owned)).collect();
            reader.name(value, NameKind::Task).map(|plugin| Check::Nagios { plugin: plugin.to_owned(), arguments })
        }
    };
    let passes = |text: &str| text.parse().ok().filter(|passes| (1..=1000).contains(passes));
    Some(RepeatedCheck {
        interval: fields.read(reader, "interval", Reader::duration),
        passes: fields.parse(reader, "passes", "a count from 1 to 1000", passes).unwrap_or(1),
        within: fields.read(reader, "within", Reader::duration),
        check: check?,
    })
}

/// Parses `PORT` or `HOST:PORT`. The host may be a template.
fn parse_tcp(text: &str) -> Option<Check> {
    let (host, port) = text.rsplit_once(':').unwrap_or(("localhost", text));
    let host = host.trim_start_matches('[').trim_end_matches(']');
    let is_host = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:".contains(c));
    let port = port.parse().ok().filter(|port| *port > 0 && (is_host || template::contains_template(host)))?;
    Some(Check::Tcp { host: host.to_owned(), port })
}

/// Returns `text` if it is an HTTP or HTTPS URL without credentials, once its templates are filled with sample values.
fn parse_url(text: &str) -> Option<String> {
    // An invalid template is accepted here, because `references` reports it later.
    let sample = template::fill_text(text, &mut |_| Ok(1.into())).unwrap_or_else(|_| "http://sample/".into());
    let uri: http::Uri = sample.parse().ok()?;
    let authority = uri.authority()?;
    let port_is_valid = authority.port().is_some() || authority.as_str() == authority.host();
    let valid = matches!(uri.scheme_str()?, "http" | "https") && !authority.as_str().contains('@') && port_is_valid;
    valid.then(|| text.to_owned())
}
