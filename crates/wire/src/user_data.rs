//! A machine's user-data, in each form that cloud-init takes, read as facts.

use std::collections::BTreeMap;
use std::io::Read;

use thenward_model::ca::enrolment::USER_DATA_KEY;
use thenward_model::core::text::decode;

use crate::Malformed;

/// After decompression. Clouds allow a sixteenth of this or less.
const MAX_BYTES: u64 = 1 << 20;
const MAX_NESTING: usize = 8;
/// All that is taken from a script or a cloud-config, whose other settings are its own.
const CHOICES: [&str; 3] = ["role", "env", USER_DATA_KEY];
/// Every viewer can read facts.
const SECRET_WORDS: [&str; 6] = ["token", "secret", "pass", "key", "credential", "auth"];

pub type Facts = BTreeMap<String, String>;

/// Any enrolment token is among them, under [`USER_DATA_KEY`].
pub fn read(source: impl Read) -> Result<Facts, Malformed> {
    let mut facts = Facts::new();
    gather(&bounded(source)?, 0, &mut facts).map(|()| facts)
}

fn unreadable(cause: impl ToString) -> Malformed {
    Malformed(cause.to_string())
}

fn bounded(source: impl Read) -> Result<Vec<u8>, Malformed> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Malformed(format!("it is larger than {} MiB", MAX_BYTES >> 20)));
    }
    Ok(bytes)
}

fn gather(bytes: &[u8], depth: usize, facts: &mut Facts) -> Result<(), Malformed> {
    if depth > MAX_NESTING {
        return Err(Malformed(format!("it is packed more than {MAX_NESTING} times over")));
    }
    if bytes.starts_with(&[0x1f, 0x8b]) {
        return gather(&bounded(flate2::read::MultiGzDecoder::new(bytes))?, depth + 1, facts);
    }
    if matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
        && let Ok(text) = decode(bytes)
    {
        return gather(text.as_bytes(), depth + 1, facts);
    }
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
    let text = String::from_utf8_lossy(bytes);
    let first_line = text.split(['\r', '\n']).next().unwrap_or_default().to_ascii_lowercase();
    let is_for_cloud_init = ["#!", "#cloud-", "#include", "#part-handler", "## template:"]
        .iter()
        .any(|start| first_line.starts_with(start));
    if !is_for_cloud_init
        && String::from_utf8_lossy(&bytes[..bytes.len().min(4096)]).to_ascii_lowercase().contains("mime-version:")
    {
        let message = mailparse::parse_mail(bytes).map_err(unreadable)?;
        for part in message.parts().filter(|part| part.subparts.is_empty()) {
            let body = part.get_body_raw().map_err(unreadable)?;
            let kind = part.ctype.mimetype.as_str();
            match kind.contains("cloud-") || kind.contains("shellscript") || kind.contains("jinja") {
                true if !body.starts_with(&[0x1f, 0x8b]) => take_choices(&String::from_utf8_lossy(&body), facts),
                _ => gather(&body, depth + 1, facts)?,
            }
        }
    } else if is_for_cloud_init {
        take_choices(&text, facts);
    } else {
        // What is exported is a script's, so only its choices are taken.
        let lines = text.split(['\r', '\n']).map(str::trim);
        let pairs = lines.filter_map(|line| if line.starts_with("export ") { choice(line) } else { pair(line, '=') });
        facts.extend(
            pairs.filter(|(name, _)| name == USER_DATA_KEY || !SECRET_WORDS.iter().any(|word| name.contains(word))),
        );
    }
    Ok(())
}

fn take_choices(text: &str, facts: &mut Facts) {
    facts.extend(text.split(['\r', '\n']).filter(|line| !line.starts_with([' ', '\t'])).filter_map(choice));
}

/// `role=web`, `export ROLE=web`, `# role=web` or `role: web`, at the start of a line.
fn choice(line: &str) -> Option<(String, String)> {
    let assignment = ["export ", "# ", "#"].iter().find_map(|lead| line.strip_prefix(lead)).unwrap_or(line);
    let (name, value) = pair(assignment, '=').or_else(|| pair(line, ':'))?;
    // Anything else would have to be worked out by a shell or a template.
    let is_literal = value.chars().all(|character| character.is_alphanumeric() || "._-:".contains(character));
    (CHOICES.contains(&name.as_str()) && is_literal).then_some((name, value))
}

fn pair(line: &str, mark: char) -> Option<(String, String)> {
    let (name, value) = line.split_once(mark)?;
    let name = name.trim().to_ascii_lowercase();
    let value = value.trim();
    let quoted = ['"', '\''].into_iter().find_map(|quote| Some(value.strip_prefix(quote)?.split_once(quote)?.0));
    let uncommented = value.match_indices('#').map(|(at, _)| &value[..at]).find(|rest| rest.ends_with([' ', '\t']));
    let value = quoted.unwrap_or(uncommented.unwrap_or(value).trim_end());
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
            b"--X\nContent-Type: text/x-shellscript\nContent-Transfer-Encoding: base64\n\nZW52PXN0YWdpbmcKZGVidWc9MQo=\n",
            b"--X\nContent-Type: application/x-gzip\nContent-Transfer-Encoding: binary\n\n",
            &gzip(b"role=web\n"),
            b"\n--X--\n",
        ];
        let utf16: Vec<u8> = "\u{feff}role=web\r\nenv=staging\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for form in [
            &b"role=web\nenv=staging\n"[..],
            b"\xef\xbb\xbf\r\n# ours\r\n ROLE = \"web\" \r\n\r\nenvironment=staging # for now\r\napi_token=hunter2\r\n",
            &gzip(b"role=web\nenv=staging"),
            b"role=web\renv=staging\r",
            &utf16,
            b"export role=web\nexport DB_URL=x\nenv=staging\t# for now\n",
            b"#!/bin/sh\nrole=web\t# for now\nenv=staging\n",
            b"#!/bin/sh\nexport ROLE='web'\nenv=staging\nDB_URL=x\nif true; then\n  role=db\nfi\nrole=$(hostname)\n",
            b"#cloud-config\nrole: web\nusers:\n  - name: a\n    role: admin\n# env=staging\n",
            b"## template: jinja\n#cloud-config\nrole: web\nenv: staging\nrole: {{ v1.region }}\n",
            b"#include\n#role=web\n#env=staging\nhttps://example.test/more\n",
            &multipart.concat(),
            &gzip(&multipart.concat()),
        ] {
            assert_eq!(facts_in(form).unwrap(), "env=staging role=web ", "{}", String::from_utf8_lossy(form));
        }
    }

    #[test]
    fn nothing_gives_no_facts_and_too_much_is_refused() {
        assert_eq!(facts_in(b"").unwrap(), "");
        assert!(facts_in(&gzip(&vec![b'#'; 2 << 20])).unwrap_err().to_string().contains("1 MiB"));
        assert!(
            facts_in(&(0..20).fold(Vec::new(), |bytes, _| gzip(&bytes))).unwrap_err().to_string().contains("8 times")
        );
    }
}
