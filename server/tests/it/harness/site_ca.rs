//! A CA that a site keeps: a root and an intermediate, as Puppet Server makes them.

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType, IsCa, KeyIdMethod,
    KeyPair, RevokedCertParams,
};

pub type Ca = CertifiedIssuer<'static, KeyPair>;

/// The config for a site's own CA, with a byte order mark and CRLF line endings.
pub const CONFIG: &str = concat!(
    "\u{feff}[site_ca]\r\n",
    "ca_file = 'chain.pem'\r\n",
    "crl_file = 'crl.pem'\r\n",
    "cert_file = 'server.pem'\r\n",
    "key_file = 'server.pem'\r\n",
);

pub fn params(name: &str, serial: u64, is_ca: bool) -> CertificateParams {
    let mut params = CertificateParams::new(["localhost".to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params.serial_number = Some(serial.into());
    params.is_ca = if is_ca { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::NoCa };
    params
}

/// Creates the root CA, and the intermediate CA that signs for nodes.
pub fn authorities() -> (Ca, Ca) {
    let root = Ca::self_signed(params("Root", 1, true), KeyPair::generate().unwrap()).unwrap();
    let ca = Ca::signed_by(params("Puppet CA", 2, true), KeyPair::generate().unwrap(), &root).unwrap();
    (root, ca)
}

/// Returns a new key and its certificate, in PEM.
pub fn identity(ca: &Ca, name: &str, serial: u64) -> String {
    let key = KeyPair::generate().unwrap();
    key.serialize_pem() + &params(name, serial, false).signed_by(&key, ca).unwrap().pem()
}

/// Returns a CRL in PEM that revokes `serials` and is valid for ten years.
pub fn crl(ca: &Ca, serials: &[u64]) -> String {
    crl_until(ca, serials, time::OffsetDateTime::now_utc() + time::Duration::days(3650))
}

pub fn crl_until(ca: &Ca, serials: &[u64], next_update: time::OffsetDateTime) -> String {
    let this_update = rcgen::date_time_ymd(2020, 1, 1);
    let entry = |serial: &u64| RevokedCertParams {
        serial_number: (*serial).into(),
        revocation_time: this_update,
        reason_code: None,
        invalidity_date: None,
    };
    let list = CertificateRevocationListParams {
        this_update,
        next_update,
        crl_number: 1.into(),
        issuing_distribution_point: None,
        revoked_certs: serials.iter().map(entry).collect(),
        key_identifier_method: KeyIdMethod::Sha256,
    };
    list.signed_by(ca).unwrap().pem().unwrap()
}
