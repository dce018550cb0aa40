//! Reads OpenSSH's `known_hosts`. russh's own reader ignores `@revoked`, patterns and tabs.

use std::path::Path;

use anyhow::Context;
use ring::hmac;
use russh::keys::PublicKey;
use russh::keys::ssh_key::known_hosts::HostPatterns;
use thenward_model::executions::ssh::Address;
use wildmatch::WildMatch;

/// Returns the keys that the file lists for `address` and does not revoke.
pub(crate) fn read(path: &Path, address: &Address) -> anyhow::Result<Vec<PublicKey>> {
    let text = thenward_files::read_text(path).with_context(|| format!("Cannot read {}", path.display()))?;
    Ok(keys_for(&text, address))
}

fn keys_for(text: &str, address: &Address) -> Vec<PublicKey> {
    let host = address.host.to_lowercase();
    let name = if address.port == 22 { host } else { format!("[{host}]:{}", address.port) };
    let mut listed = Vec::new();
    let mut revoked = Vec::new();
    for line in text.lines() {
        let fields: Vec<_> = line.split_whitespace().collect();
        let (keys, hosts, key) = match fields[..] {
            ["@revoked", hosts, _, key, ..] => (&mut revoked, hosts, key),
            [hosts, _, key, ..] if !hosts.starts_with(['#', '@']) => (&mut listed, hosts, key),
            _ => continue,
        };
        // As in OpenSSH, a key of an unsupported kind is skipped, and the other lines still count.
        if matches_host(hosts, &name) {
            keys.extend(russh::keys::parse_public_key_base64(key));
        }
    }
    listed.retain(|key| !revoked.contains(key));
    listed
}

/// Whether the hosts field of a line, which is a hash or a list of patterns, matches `name`.
fn matches_host(hosts: &str, name: &str) -> bool {
    let matches = |pattern: &str| WildMatch::new_case_insensitive(pattern).matches(name);
    match hosts.parse() {
        Ok(HostPatterns::HashedName { salt, hash }) => {
            let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &salt);
            hmac::verify(&key, name.as_bytes(), &hash).is_ok()
        }
        Ok(HostPatterns::Patterns(patterns)) => {
            let is_negated = patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')).any(matches);
            !is_negated && patterns.iter().any(|pattern| matches(pattern))
        }
        Err(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "AAAAC3NzaC1lZDI1NTE5AAAAIEh/aVRob/iEPy3Z7iTvsfm3eJYReRwq1pHI3odrq7cF";
    /// What `ssh-keygen -H` made of `web1.example.com`.
    const HASHED: &str = "|1|xeAb22DeKeveoB9dj7uMZep/Qos=|QT7ibuParhYJttZcT13n+vs7iJE=";

    fn lists(text: &str, port: u16) -> bool {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text.replace("KEY", KEY)).unwrap();
        !read(file.path(), &Address { host: "Web1.example.com".into(), port }).unwrap().is_empty()
    }

    #[test]
    fn a_key_is_found_however_its_line_is_written() {
        for text in [
            "web1.example.com ssh-ed25519 KEY",
            "\u{feff}WEB1.example.com\tssh-ed25519  KEY\r\n",
            "# ours\n\n  10.0.0.1,web?.example.* ssh-ed25519 KEY since spring\n",
            "web1.example.com 1024 35 1234\nweb1.example.com ssh-ed25519 KEY",
            "@revoked db* ssh-ed25519 KEY\n* ssh-ed25519 KEY",
            &format!("{HASHED} ssh-ed25519 KEY"),
        ] {
            assert!(lists(text, 22), "{text}");
        }
        assert!(lists("[web1.example.com]:2222 ssh-ed25519 KEY", 2222));
    }

    #[test]
    fn a_key_that_is_revoked_or_for_others_is_not() {
        for text in [
            "web1.example.com ssh-ed25519 KEY\n@revoked * ssh-ed25519 KEY",
            "*.example.com,!web1.* ssh-ed25519 KEY",
            "@cert-authority * ssh-ed25519 KEY",
            "#old,web1.example.com ssh-ed25519 KEY",
            "web1.example.com.evil ssh-ed25519 KEY",
            "[web1.example.com]:2222 ssh-ed25519 KEY",
        ] {
            assert!(!lists(text, 22), "{text}");
        }
        assert!(!lists(&format!("{HASHED} ssh-ed25519 KEY"), 2222));
    }
}
