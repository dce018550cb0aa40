//! Reads TOML, overrides it with environment variables, and names the line or the variable of each error.

use std::path::Path;

use anyhow::anyhow;
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

/// The start of a variable that overrides a setting. For example, `THENWARD__WEB__URL` is `url` under `[web]`.
const VARIABLE_PREFIX: &str = "THENWARD__";

pub fn read<T: DeserializeOwned>(
    file: &Path,
    text: &str,
    variables: impl Iterator<Item = (String, String)>,
) -> anyhow::Result<T> {
    let place = |offset: usize| format!("{}, line {}", file.display(), text[..offset].matches('\n').count() + 1);
    // Only the message is used, because the library's full text quotes the line, which may hold a password.
    let message_of = |error: &toml::de::Error| error.message().trim().replace('\n', ". ");
    let mut table: Table = text.parse().map_err(|error: toml::de::Error| {
        anyhow!("{}: {}", place(error.span().unwrap_or_default().start), message_of(&error))
    })?;
    let mut overrides = Vec::new();
    for (name, value) in variables {
        let Some(key) = name.strip_prefix(VARIABLE_PREFIX).map(|key| key.to_ascii_lowercase().replace("__", "."))
        else {
            continue;
        };
        put(&mut table, &key, value)
            .ok_or_else(|| anyhow!("{name}: {key} cannot be set, because its parent is not a table"))?;
        overrides.push((key, name));
    }
    serde_path_to_error::deserialize(table).map_err(|error| {
        let key = error.path().to_string();
        // The error is in the variable that set this key, or else in the file, or else in a variable
        // that set a key below it.
        let variable_for_key = overrides.iter().find(|(set, _)| key == *set || key.starts_with(&format!("{set}[")));
        let variable_below_key = overrides.iter().find(|(set, _)| set.starts_with(&key));
        let origin = variable_for_key
            .map(|(_, name)| name.clone())
            .or_else(|| offset_of(text, error.path()).map(place))
            .or_else(|| variable_below_key.map(|(_, name)| name.clone()))
            .unwrap_or_else(|| file.display().to_string());
        anyhow!("{origin}: In “{key}”: {}", message_of(error.inner()))
    })
}

/// Sets a dotted key. A value that is not TOML is taken as text, so that most values need no quotes.
fn put(table: &mut Table, key: &str, text: String) -> Option<()> {
    match key.split_once('.') {
        Some((section, rest)) => put(table.entry(section).or_insert(Table::new().into()).as_table_mut()?, rest, text),
        None => {
            table.insert(key.to_owned(), text.parse().unwrap_or(Value::String(text)));
            Some(())
        }
    }
}

/// Finds where the value at `path` starts in the file, or else the nearest value that encloses it.
fn offset_of(text: &str, path: &serde_path_to_error::Path) -> Option<usize> {
    let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
    let mut offset = None;
    let mut value = &root;
    for segment in path {
        let found = match segment {
            Segment::Map { key } => value.get(key.as_str()),
            Segment::Seq { index } => value.get(*index),
            Segment::Enum { .. } | Segment::Unknown => None,
        };
        let Some(found) = found else { break };
        value = found.get_ref();
        offset = Some(found.span().start);
    }
    offset
}

#[cfg(test)]
mod tests {
    use crate::config::Config;

    fn read(text: &str, variables: &[(&str, &str)]) -> Result<Config, String> {
        let variables = variables.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        super::read("t.toml".as_ref(), text, variables).map_err(|error| error.to_string())
    }

    #[test]
    fn a_fault_names_its_key_and_its_line_or_variable() {
        for (text, variables, start) in [
            ("[ca]\n\nlifetim = \"1d\"", &[][..], "t.toml, line 3: In “ca.lifetim”: unknown field"),
            ("[server]\nnames = [\n\"a\",\n3]", &[], "t.toml, line 4: In “server.names[1]”: invalid type"),
            ("\r\n[oidc]\r\nissuer = \"x\"", &[], "t.toml, line 2: In “oidc”: missing field"),
            ("[web\n", &[], "t.toml, line 1: "),
            (
                "[retention]\nruns = \"1d\"",
                &[("THENWARD__RETENTION__RUNS", "soon")],
                "THENWARD__RETENTION__RUNS: In “retention.runs”",
            ),
            ("", &[("THENWARD__WBE__URL", "x")], "THENWARD__WBE__URL: In “wbe”"),
        ] {
            let refusal = read(text, variables).err().unwrap();
            assert!(refusal.starts_with(start), "{refusal}");
        }
    }

    #[test]
    fn a_file_may_be_utf_16_and_another_encoding_is_refused_with_its_line() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = "\u{feff}[server]\r\nnames = ['a']\r\n";
        std::fs::write(file.path(), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>()).unwrap();
        assert_eq!(Config::read(Some(file.path()), Default::default()).unwrap().server.names, ["a"]);
        std::fs::write(file.path(), b"[server]\n# caf\xe9\n").unwrap();
        let refusal = Config::read(Some(file.path()), Default::default()).err().unwrap().to_string();
        assert!(refusal.contains("line 2 is not UTF-8"), "{refusal}");
    }

    #[test]
    fn a_variable_wins_over_the_file() {
        let variables =
            [("THENWARD__SERVER__LISTEN", "[::]:1"), ("THENWARD__SERVER__NAMES", "['a', 'b']"), ("THENWARD_LOG", "x")];
        let server = read("[server]\nlisten = \"x\"\nmax_runs = 3", &variables).unwrap().server;
        assert_eq!(
            (server.listen.unwrap(), server.names, server.max_runs.unwrap().get()),
            ("[::]:1".into(), vec!["a".into(), "b".into()], 3)
        );
    }

    #[test]
    fn every_line_that_the_sample_offers_is_taken() {
        let offered = crate::config::SAMPLE
            .lines()
            .map(|line| line.strip_prefix('#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line));
        assert!(read(&offered.collect::<Vec<_>>().join("\n"), &[]).unwrap().oidc.is_some());
    }
}
