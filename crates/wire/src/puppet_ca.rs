//! The formats in which Puppet's CA describes certificates: its status API, and its `inventory.txt`.

use std::collections::BTreeMap;
use std::net::IpAddr;

use chrono::{DateTime, NaiveDateTime, Utc};
use serde::{Deserialize, Serialize};
use thenward_model::ca::certificate::{Certificate, CertificateState, Claims, canonical_serial};

/// An entry of the CA's `certificate_statuses` answer. Older Puppet Servers send only the first three fields.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub name: String,
    pub state: CertificateState,
    pub fingerprint: String,
    /// The fingerprint by the name of each algorithm, and under `default`.
    #[serde(default)]
    fingerprints: BTreeMap<String, String>,
    #[serde(default)]
    dns_alt_names: Vec<String>,
    /// The alternative names, each with its type, as in `DNS:web1` or `IP:10.0.0.1`.
    #[serde(default)]
    subject_alt_names: Vec<String>,
    #[serde(default)]
    authorization_extensions: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    serial_number: Option<u128>,
    #[serde(skip_serializing_if = "Option::is_none")]
    not_before: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    not_after: Option<String>,
}

/// A line of `inventory.txt`, which still lists a certificate after the certificate's file has been deleted.
#[derive(Debug, PartialEq)]
pub struct InventoryLine {
    pub serial: String,
    pub name: String,
    pub valid_from: Option<DateTime<Utc>>,
    pub expires_at: Option<DateTime<Utc>>,
}

impl Status {
    /// Describes a certificate or a request as Puppet's CA would. `digests` are its SHA-1, SHA-256 and SHA-512.
    pub fn of(certificate: Certificate, digests: Option<[String; 3]>) -> Self {
        let Certificate { name, state, fingerprint, serial, claims, valid_from, expires_at, .. } = certificate;
        let algorithms = ["SHA1", "SHA256", "SHA512"].map(String::from);
        let digests = algorithms.into_iter().zip(digests.into_iter().flatten());
        // The subject's own name is listed for every certificate, and for a request that asks for other names.
        let own_name = (serial.is_some() || !claims.alt_names.is_empty()).then_some(&name);
        let with_type = |name: &String| {
            let kind = if name.parse::<IpAddr>().is_ok() { "IP" } else { "DNS" };
            format!("{kind}:{name}")
        };
        let subject_alt_names: Vec<_> = own_name.into_iter().chain(&claims.alt_names).map(with_type).collect();
        Self {
            // Puppet has no state for an expired certificate.
            state: if state == CertificateState::Expired { CertificateState::Signed } else { state },
            fingerprints: digests.chain([("default".into(), fingerprint.clone())]).collect(),
            dns_alt_names: subject_alt_names.iter().filter(|name| name.starts_with("DNS:")).cloned().collect(),
            subject_alt_names,
            authorization_extensions: claims.authorization,
            serial_number: serial.and_then(|serial| u128::from_str_radix(&serial, 16).ok()),
            not_before: valid_from.map(write_time),
            not_after: expires_at.map(write_time),
            name,
            fingerprint,
        }
    }

    /// Copies this status into a certificate's record. A status has no trusted facts, so the record keeps its own.
    pub fn describe(&self, record: &mut Certificate) {
        let names = if self.subject_alt_names.is_empty() { &self.dns_alt_names } else { &self.subject_alt_names };
        let names = names.iter().map(|name| name.split_once(':').map_or(name.as_str(), |(_, name)| name));
        record.claims = Claims {
            alt_names: names.filter(|name| *name != self.name).map(str::to_owned).collect(),
            authorization: self.authorization_extensions.clone(),
            ..record.claims.clone()
        };
        record.state = self.state;
        record.fingerprint = self.fingerprint.clone();
        record.serial = self.serial_number.map(|number| canonical_serial(&format!("{number:X}")));
        record.valid_from = self.not_before.as_deref().and_then(read_time);
        record.expires_at = self.not_after.as_deref().and_then(read_time);
    }
}

/// Reads `inventory.txt`. Lines that cannot be read, such as comments, are skipped.
pub fn read_inventory(text: &str) -> Vec<InventoryLine> {
    let read = |line: &str| {
        let (head, subject) = line.split_once("CN=")?;
        let mut words = head.split_whitespace();
        let serial = canonical_serial(words.next()?.to_ascii_lowercase().strip_prefix("0x")?);
        let is_serial = serial.len() <= 40 && serial.chars().all(|digit| digit.is_ascii_hexdigit());
        let valid_from = words.next().and_then(read_time);
        let expires_at = words.next().and_then(read_time);
        let name = subject.split('/').next()?.trim().to_owned();
        is_serial.then_some(InventoryLine { serial, name, valid_from, expires_at })
    };
    text.split(['\n', '\r']).filter_map(read).collect()
}

/// Formats a time as Puppet's CA does, as in `2040-01-01T00:00:00UTC`.
pub fn write_time(at: DateTime<Utc>) -> String {
    at.to_rfc3339_opts(chrono::SecondsFormat::Secs, true).replace('Z', "UTC")
}

/// Reads a time in RFC 3339's form or in Puppet's, which ends with the name of the server's time zone.
///
/// A named zone is taken as UTC. That may be wrong by hours, which matters little in a lifetime of years.
fn read_time(text: &str) -> Option<DateTime<Utc>> {
    if let Ok(at) = DateTime::parse_from_rfc3339(text) {
        return Some(at.to_utc());
    }
    let (at, _zone_name) = NaiveDateTime::parse_and_remainder(text, "%Y-%m-%dT%H:%M:%S").ok()?;
    Some(at.and_utc())
}

#[cfg(test)]
mod tests {
    use thenward_model::ca::certificate::Ca;

    use super::*;

    #[test]
    fn a_serial_and_an_expiry_are_read_and_may_be_missing() {
        let listed = r#"[{"name": "a", "state": "signed", "fingerprint": "AA", "serial_number": 200,
            "not_after": "2040-01-01T00:00:00UTC"},
            {"name": "b", "state": "signed", "fingerprint": "BB"}]"#;
        let read = serde_json::from_str::<[Status; 2]>(listed).unwrap().map(|status| {
            let mut record = Certificate::new_request(Ca::Site, &status.name, DateTime::UNIX_EPOCH);
            status.describe(&mut record);
            (record.serial, record.expires_at.map(write_time))
        });
        assert_eq!(read, [(Some("C8".into()), Some("2040-01-01T00:00:00UTC".into())), (None, None)]);
    }

    #[test]
    fn an_inventory_reads_the_same_however_it_was_saved() {
        let clean = "0x0005 2020-01-01T00:00:00UTC 2040-01-01T00:00:00GMT /CN=web1\n0x000A x y /CN=web2\n";
        let read = read_inventory(clean);
        assert_eq!(read[0].serial, "05");
        assert_eq!(read[1].name, "web2");
        assert_eq!(read[1].expires_at, None);
        assert_eq!(read[0].expires_at.map(write_time).unwrap(), "2040-01-01T00:00:00UTC");
        assert_eq!(read_inventory(&format!("{}\r\n# SERIAL /CN=x", clean.replace('\n', " \r\n\r\n"))), read);
    }
}
