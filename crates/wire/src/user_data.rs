//! Reads facts from a machine's user-data, in each form that cloud-init accepts.

use std::collections::BTreeMap;
use std::io::Read;

use thenward_files::{decode_lossy, key_value};
use thenward_model::ca::enrolment::USER_DATA_KEY;

use crate::Malformed;

/// The size limit of user-data, after decompression. Clouds allow a sixteenth of this or less.
const MAX_BYTES: u64 = 1 << 20;
/// How far into the user-data a MIME header is looked for.
const MAX_HEADER_BYTES: usize = 4096;
/// How many layers of gzip and MIME are unpacked.
const MAX_NESTING: usize = 8;
/// The only settings that are taken from a script or a cloud-config. Its other settings are not meant for Thenward.
const SCRIPT_SETTINGS: [&str; 3] = ["role", "env", USER_DATA_KEY];
/// A setting whose name contains one of these words does not become a fact, because every viewer can read facts.
const SECRET_WORDS: [&str; 6] = ["token", "secret", "pass", "key", "credential", "auth"];

pub type Facts = BTreeMap<String, String>;

/// Reads the facts in user-data. If there is an enrolment token, it is returned among them, under [`USER_DATA_KEY`].
pub fn read(source: impl Read) -> Result<Facts, Malformed> {
    let mut facts = Facts::new();
    collect_facts(&read_bounded(source)?, 0, &mut facts)?;
    Ok(facts)
}

fn unreadable(cause: impl ToString) -> Malformed {
    Malformed(cause.to_string())
}

/// Reads a source to its end, and fails if it holds more than [`MAX_BYTES`].
fn read_bounded(source: impl Read) -> Result<Vec<u8>, Malformed> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Malformed(format!("it is larger than {} MiB", MAX_BYTES >> 20)));
    }
    Ok(bytes)
}

/// Adds the facts in user-data, or in one part of it, to `facts`. `depth` counts the layers that are already unpacked.
fn collect_facts(bytes: &[u8], depth: usize, facts: &mut Facts) -> Result<(), Malformed> {
    if depth > MAX_NESTING {
        return Err(Malformed(format!("it has more than {MAX_NESTING} levels of compression or encoding")));
    }
    if bytes.starts_with(&[0x1f, 0x8b]) {
        return collect_facts(&read_bounded(flate2::read::MultiGzDecoder::new(bytes))?, depth + 1, facts);
    }
    let decoded = decode_lossy(bytes);
    let text = decoded.trim_ascii_start();
    let first_line = text.split(['\r', '\n']).next().unwrap_or_default().to_ascii_lowercase();
    let is_for_cloud_init = ["#!", "#cloud-", "#include", "#part-handler", "## template:"]
        .iter()
        .any(|start| first_line.starts_with(start));
    let start = &text[..text.floor_char_boundary(MAX_HEADER_BYTES)];
    if !is_for_cloud_init && start.to_ascii_lowercase().contains("mime-version:") {
        // A part may be binary, which decoding would damage, so a message in UTF-8 is parsed from its own bytes.
        let first_word = text.split(|character: char| !character.is_ascii_graphic()).next().unwrap_or_default();
        let offset = memchr::memmem::find(bytes, first_word.as_bytes());
        let message = offset.map_or(text.as_bytes(), |offset| &bytes[offset..]);
        let message = mailparse::parse_mail(message).map_err(unreadable)?;
        for part in message.parts().filter(|part| part.subparts.is_empty()) {
            let body = part.get_body_raw().map_err(unreadable)?;
            let kind = part.ctype.mimetype.as_str();
            match kind.contains("cloud-") || kind.contains("shellscript") || kind.contains("jinja") {
                true if !body.starts_with(&[0x1f, 0x8b]) => collect_script_settings(&decode_lossy(&body), facts),
                _ => collect_facts(&body, depth + 1, facts)?,
            }
        }
    } else if is_for_cloud_init {
        collect_script_settings(text, facts);
    } else {
        for line in key_value::assignments(text) {
            let Some(fact) = fact(line.key, line.value) else { continue };
            // An `export` marks a line of a script, from which only Thenward's own settings are taken.
            if line.is_exported && !is_script_setting(&fact) {
                continue;
            }
            let (name, value) = fact;
            if name == USER_DATA_KEY || !SECRET_WORDS.iter().any(|word| name.contains(word)) {
                facts.insert(name, value);
            }
        }
    }
    Ok(())
}

/// Adds the [`SCRIPT_SETTINGS`] that a script or a cloud-config sets. Indented lines are skipped, since they are
/// inside a block.
fn collect_script_settings(text: &str, facts: &mut Facts) {
    let top_level_lines = text.split(['\r', '\n']).filter(|line| !line.starts_with([' ', '\t']));
    facts.extend(top_level_lines.filter_map(script_setting));
}

/// Reads one of the [`SCRIPT_SETTINGS`] from a line such as `role=web`, `export ROLE=web`, `# role=web` or `role: web`.
fn script_setting(line: &str) -> Option<(String, String)> {
    let uncommented = line.strip_prefix('#').unwrap_or(line);
    // A line such as `# export role=db` is code that was commented out, so it is ignored.
    let assignment = key_value::assignment(uncommented).filter(|found| !(found.is_exported && line.starts_with('#')));
    let assigned = assignment.and_then(|found| fact(found.key, found.value));
    let in_yaml = || line.split_once(':').and_then(|(key, value)| fact(key.trim(), key_value::unquote(value)));
    assigned.or_else(in_yaml).filter(is_script_setting)
}

/// Whether a fact is one of the [`SCRIPT_SETTINGS`], and has a literal value.
fn is_script_setting((name, value): &(String, String)) -> bool {
    // A value with any other character would have to be expanded by a shell or a template.
    let is_literal = value.chars().all(|character| character.is_alphanumeric() || "._-:".contains(character));
    SCRIPT_SETTINGS.contains(&name.as_str()) && is_literal
}

/// Returns the name and value of a fact, unless the key cannot be a fact's name or the value is empty.
fn fact(key: &str, value: &str) -> Option<(String, String)> {
    let name = key.to_ascii_lowercase();
    let is_name = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    // Puppet reserves `environment` for itself.
    let name = if name == "environment" { "env".to_owned() } else { name };
    (is_name && !value.is_empty()).then(|| (name, value.to_owned()))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    fn facts_in(bytes: &[u8]) -> Result<String, Malformed> {
        Ok(read(bytes)?.iter().map(|(name, value)| format!("{name}={value} ")).collect())
    }

    #[test]
    fn every_form_gives_the_role_and_the_environment() {
        let multipart = [
            &b"Content-Type: multipart/mixed; boundary=\"X\"\nmime-VERSION: 1.0\n\n"[..],
            b"--X\nContent-Type: text/x-shellscript\nContent-Transfer-Encoding: base64\n\n",
            b"ZW52PXN0YWdpbmcKZGVidWc9MQo=\n",
            b"--X\nContent-Type: application/x-gzip\nContent-Transfer-Encoding: binary\n\n",
            &gzip(b"role=web\n"),
            b"\n--X--\n",
        ];
        let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
        for form in [
            &b"role=web\nenv=staging\n"[..],
            b"\xef\xbb\xbf\r\n# ours\r\n ROLE = \"web\" \r\n\r\nenvironment=staging # for now\r\napi_token=hunter2\r\n",
            &gzip(b"role=web\nenv=staging"),
            b"role=web\renv=staging\r",
            &utf16("\u{feff}role=web\r\nenv=staging\r\n"),
            b"export role=web\nexport DB_URL=x\nenv=staging\t# for now\n",
            b"#!/bin/sh\nrole=web\t# for now\nenv=staging\n# export role=db\n",
            b"#!/bin/sh\nexport ROLE='web'\nenv=staging\nDB_URL=x\nif true; then\n  role=db\nfi\nrole=$(hostname)\n",
            b"#cloud-config\nrole: web\nusers:\n  - name: a\n    role: admin\n# env=staging\n",
            b"## template: jinja\n#cloud-config\nrole: web\nenv: staging\nrole: {{ v1.region }}\n",
            b"#include\n#role=web\n#env=staging\nhttps://example.test/more\n",
            &multipart.concat(),
            &gzip(&multipart.concat()),
            &[b"\xef\xbb\xbf\r\n", &multipart.concat()[..]].concat(),
            &utf16("\u{feff}MIME-Version: 1.0\r\nContent-Type: text/plain\r\n\r\nrole=web\r\nenv=staging\r\n"),
        ] {
            assert_eq!(facts_in(form).unwrap(), "env=staging role=web ", "{}", String::from_utf8_lossy(form));
        }
    }

    #[test]
    fn empty_user_data_has_no_facts_and_the_limits_are_enforced() {
        assert_eq!(facts_in(b"").unwrap(), "");
        assert!(facts_in(&gzip(&vec![b'#'; 2 << 20])).unwrap_err().to_string().contains("1 MiB"));
        let gzipped_20_times = (0..20).fold(Vec::new(), |bytes, _| gzip(&bytes));
        assert!(facts_in(&gzipped_20_times).unwrap_err().to_string().contains("8 levels"));
    }
}
