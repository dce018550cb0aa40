use chrono::{TimeDelta, Utc};
use rcgen::{CertificateParams, CustomExtension, DistinguishedName, DnType, KeyPair};
use thenward_model::fleet::role::Choice;
use x509_cert::der::Decode;

use crate::*;

/// The OID prefix of all of Puppet's extensions.
const PUPPET_OID_PREFIX: [u64; 8] = [1, 3, 6, 1, 4, 1, 34380, 1];

/// Returns a request for db1.test in PEM form, after `change` has adjusted its parameters.
fn request(change: impl FnOnce(&mut CertificateParams)) -> String {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, "db1.test");
    change(&mut params);
    params.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap()
}

/// Builds the Puppet extension whose OID ends in `tail`: `[1, 13]` is `pp_role`, `[1, 4]` is `pp_preshared_key`, and
/// `[3, 39]` is `pp_cli_auth`.
fn puppet_extension(tail: [u64; 2], text: &str) -> CustomExtension {
    let oid = [&PUPPET_OID_PREFIX[..], &tail].concat();
    let utf8_string = [&[0x0C, text.len() as u8], text.as_bytes()].concat();
    CustomExtension::from_oid_content(&oid, utf8_string)
}

fn new_authority() -> Authority {
    Authority::generate(Utc::now()).unwrap()
}

fn days(count: i64) -> ValidityPeriod {
    ValidityPeriod { now: Utc::now(), length: TimeDelta::days(count) }
}

#[test]
fn a_certificate_gets_trusted_facts_and_nothing_else_that_was_asked_for() {
    let unknown = CustomExtension::from_oid_content(&[1, 2, 3, 4], vec![5, 0]);
    let requested = vec![puppet_extension([1, 13], "mysql"), puppet_extension([1, 4], "s3cret"), unknown];
    let request = Request::parse(request(|params| params.custom_extensions = requested).as_bytes()).unwrap();
    let shown: Vec<_> = request.claims.extensions.iter().map(|(name, value)| format!("{name}={value}")).collect();
    assert_eq!(shown, ["pp_preshared_key=(hidden)", "pp_role=mysql"]);

    let grant = Choice { role: None, environment: Some("staging".into()) };
    let issued = new_authority().sign(&request, &grant, days(1)).unwrap();
    assert_eq!(issued.claims.extensions.values().collect::<Vec<_>>(), ["staging", "(hidden)", "mysql"]);
    let der = pem::parse(&issued.pem).unwrap().into_contents();
    let peer = Peer::from_der(&der).unwrap();
    assert_eq!(peer.name, "db1.test");
    assert_eq!(peer.serial, issued.peer.serial);
    assert!(!new_authority().is_issuer_of(&peer), "each call makes another CA");
    let extensions = x509_cert::Certificate::from_der(&der).unwrap().tbs_certificate.extensions.unwrap();
    let has = |oid: &str| extensions.iter().any(|extension| extension.extn_id.to_string() == oid);
    assert!(has("1.3.6.1.4.1.34380.1.1.13"));
    assert!(!has("1.2.3.4"));
}

#[test]
fn a_request_to_be_a_ca_or_with_a_repeated_extension_is_never_signed() {
    let ca_constraint = CustomExtension::from_oid_content(&[2, 5, 29, 19], vec![0x30, 3, 1, 1, 0xFF]);
    for (requested, objection) in [
        (vec![ca_constraint], "certificate authority"),
        (vec![puppet_extension([1, 13], "a"), puppet_extension([1, 13], "b")], "twice"),
    ] {
        let request = Request::parse(request(|params| params.custom_extensions = requested).as_bytes()).unwrap();
        let error = new_authority().sign(&request, &Choice::default(), days(1)).unwrap_err().to_string();
        assert!(error.contains(objection), "{error}");
    }
}

#[test]
fn alternative_names_are_shown_apart_from_the_name() {
    let names = CertificateParams::new(["db1.test", "puppet", "10.0.0.1"].map(String::from)).unwrap().subject_alt_names;
    let request = Request::parse(request(|params| params.subject_alt_names = names).as_bytes()).unwrap();
    assert_eq!(request.claims.alt_names, ["puppet", "10.0.0.1"]);
}

#[test]
fn a_request_reads_the_same_however_it_was_saved() {
    let clean = request(|_| {});
    let fingerprint = |text: &str| Request::parse(text.as_bytes()).unwrap().fingerprint;
    for variant in [clean.replace('\n', "\r\n"), format!("\u{feff}{clean}"), format!("\n\n{clean}\n\n")] {
        assert_eq!(fingerprint(&variant), fingerprint(&clean));
    }
}

#[test]
fn broken_requests_are_refused_with_the_cause() {
    let mut der = pem::parse(request(|_| {})).unwrap().into_contents();
    let name_at = der.windows(3).position(|bytes| bytes == b"db1").unwrap();
    der[name_at] = b'x';
    let wrap = |der: &[u8]| pem::encode(&pem::Pem::new("CERTIFICATE REQUEST", der));
    for (text, cause) in [
        (wrap(&der), "does not match its key"),
        (wrap(&der[..40]), "malformed"),
        ("hello".to_owned(), "PEM"),
        ("x".repeat(MAX_REQUEST_BYTES + 1), "at most 16 KiB"),
        (request(|params| params.distinguished_name = DistinguishedName::new()), "one common name"),
    ] {
        let error = Request::parse(text.as_bytes()).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_key_from_another_authority_is_refused() {
    assert!(matches!(
        Authority::new(new_authority().key().clone(), new_authority().chain(), ""),
        Err(Error::KeyMismatch)
    ));
}

#[test]
fn a_renewal_differs_only_in_its_serial_and_dates() {
    let ca = new_authority();
    let requested = vec![puppet_extension([1, 13], "mysql"), puppet_extension([3, 39], "true")];
    let request = Request::parse(request(|params| params.custom_extensions = requested).as_bytes()).unwrap();
    let old = ca.sign(&request, &Choice::default(), days(1)).unwrap();
    let new = ca.renew(&old.pem, days(30 * 365)).unwrap();
    assert_eq!(new.claims, old.claims);
    assert_eq!(new.key_fingerprint, request.key_fingerprint);
    assert_eq!(new.claims.authorization["pp_cli_auth"], "true");
    assert_ne!(new.peer.serial, old.peer.serial);
    assert!(new.peer.expires_at > old.peer.expires_at + TimeDelta::days(10_000));
}

#[test]
fn an_encrypted_key_opens_with_its_passphrase_alone() {
    let key = Key::generate().unwrap();
    let text = format!("\u{feff}{}", key.to_pem(Some("open sesame")).unwrap().replace('\n', "\r\n"));
    assert_eq!(Key::read(&text, Some("open sesame")).unwrap().fingerprint(), key.fingerprint());
    assert!(matches!(Key::read(&text, Some("open barley")), Err(Error::WrongPassphrase)));
    assert!(matches!(Key::read(&text, None), Err(Error::NeedsPassphrase)));
}
