//! What Puppet's CA says of certificates: in its API, and in its `inventory.txt`.

use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDateTime, Utc};
use serde::{Deserialize, Serialize};
use thenward_model::ca::certificate::{Certificate, CertificateState, Claims, serial_spelling};

/// An entry of `certificate_statuses`. Older servers leave out all but the first three fields.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub name: String,
    pub state: CertificateState,
    pub fingerprint: String,
    #[serde(default)]
    fingerprints: BTreeMap<String, String>,
    #[serde(default)]
    dns_alt_names: Vec<String>,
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

/// A line of `inventory.txt`, which remembers a certificate after its file has gone.
#[derive(Debug, PartialEq)]
pub struct InventoryLine {
    pub serial: String,
    pub name: String,
    pub valid_from: Option<DateTime<Utc>>,
    pub expires_at: Option<DateTime<Utc>>,
}

impl Status {
    /// `digests` are its SHA-1, SHA-256 and SHA-512.
    pub fn of(certificate: Certificate, digests: Option<[String; 3]>) -> Self {
        let Certificate { name, state, fingerprint, serial, claims, valid_from, expires_at, .. } = certificate;
        let digests = ["SHA1", "SHA256", "SHA512"].map(String::from).into_iter().zip(digests.into_iter().flatten());
        let own = (serial.is_some() || !claims.alt_names.is_empty()).then_some(&name);
        let typed =
            |name: &String| format!("{}:{name}", if name.parse::<std::net::IpAddr>().is_ok() { "IP" } else { "DNS" });
        let subject_alt_names: Vec<_> = own.into_iter().chain(&claims.alt_names).map(typed).collect();
        Self {
            // Puppet has no word for it.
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

    /// Writes what it says into a record. It says nothing of trusted facts, so those stay.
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
        record.serial = self.serial_number.map(|number| serial_spelling(&format!("{number:X}")));
        [record.valid_from, record.expires_at] =
            [&self.not_before, &self.not_after].map(|at| read_time(at.as_deref()?));
    }
}

/// Lines that it cannot read, such as comments, are left out.
pub fn read_inventory(text: &str) -> Vec<InventoryLine> {
    let read = |line: &str| {
        let (head, subject) = line.split_once("CN=")?;
        let mut words = head.split_whitespace();
        let serial = serial_spelling(words.next()?.to_ascii_lowercase().strip_prefix("0x")?);
        let is_serial = serial.len() <= 40 && serial.chars().all(|digit| digit.is_ascii_hexdigit());
        let [valid_from, expires_at] = [(); 2].map(|()| read_time(words.next()?));
        let name = subject.split('/').next()?.trim().to_owned();
        is_serial.then_some(InventoryLine { serial, name, valid_from, expires_at })
    };
    text.split(['\n', '\r']).filter_map(read).collect()
}

pub fn write_time(at: DateTime<Utc>) -> String {
    at.to_rfc3339_opts(chrono::SecondsFormat::Secs, true).replace('Z', "UTC")
}

/// Puppet ends a time with the name of its server's zone. One that is not UTC is off by hours, out of years.
fn read_time(text: &str) -> Option<DateTime<Utc>> {
    let zoned = DateTime::parse_from_rfc3339(text).ok().map(|at| at.to_utc());
    zoned.or_else(|| Some(NaiveDateTime::parse_and_remainder(text, "%Y-%m-%dT%H:%M:%S").ok()?.0.and_utc()))
}

#[cfg(test)]
mod tests {
    use thenward_model::ca::certificate::Ca;

    use super::*;

    #[test]
    fn a_date_in_puppet_s_form_is_read_and_none_is_unknown() {
        let listed = r#"[{"name": "a", "state": "signed", "fingerprint": "AA", "serial_number": 200, "not_after": "2040-01-01T00:00:00UTC"},
            {"name": "b", "state": "signed", "fingerprint": "BB"}]"#;
        let read = serde_json::from_str::<[Status; 2]>(listed).unwrap().map(|status| {
            let mut record = Certificate::request(Ca::Site, &status.name, DateTime::UNIX_EPOCH);
            status.describe(&mut record);
            (record.serial, record.expires_at.map(write_time))
        });
        assert_eq!(read, [(Some("C8".into()), Some("2040-01-01T00:00:00UTC".into())), (None, None)]);
    }

    #[test]
    fn an_inventory_reads_the_same_however_it_was_saved() {
        let clean = "0x0005 2020-01-01T00:00:00UTC 2040-01-01T00:00:00GMT /CN=web1\n0x000A x y /CN=web2\n";
        let read = read_inventory(clean);
        assert_eq!((read[0].serial.as_str(), read[1].name.as_str(), read[1].expires_at), ("05", "web2", None));
        assert_eq!(read[0].expires_at.map(write_time).unwrap(), "2040-01-01T00:00:00UTC");
        assert_eq!(read_inventory(&format!("{}\r\n# SERIAL /CN=x", clean.replace('\n', " \r\n\r\n"))), read);
    }
}
