//! Compares the CRL that Puppet holds with the one that its CA serves. No signature is checked here.

use std::collections::BTreeSet;
use std::time::Duration;

use rustls::pki_types::CertificateRevocationListDer;
use rustls::pki_types::pem::PemObject;
use x509_cert::crl::{CertificateList, RevokedCert, TbsCertList};
use x509_cert::der::Decode;
use x509_cert::der::oid::{AssociatedOid, ObjectIdentifier};
use x509_cert::ext::pkix::{AuthorityKeyIdentifier, CrlNumber};

/// The CRLs of a PEM bundle, one for each CA of a chain.
pub struct Crls(Vec<TbsCertList>);

impl Crls {
    /// Reads a bundle, and passes over whatever is not a CRL.
    pub fn read(pem: &str) -> Self {
        let blocks = CertificateRevocationListDer::pem_slice_iter(pem.as_bytes()).map_while(Result::ok);
        Self(blocks.filter_map(|der| Some(CertificateList::from_der(&der).ok()?.tbs_cert_list)).collect())
    }

    /// Whether any of these has a higher number than the same CA's CRL in `other`.
    pub fn is_newer_than(&self, other: &Self) -> bool {
        self.pairs(other).any(|(own, other)| number(own).zip(number(other)).is_some_and(|(own, other)| own > other))
    }

    /// Whether any of these lists a serial that the same CA's CRL in `other` does not.
    pub fn lists_more_than(&self, other: &Self) -> bool {
        self.pairs(other).any(|(own, other)| !serials(own).is_subset(&serials(other)))
    }

    /// Whether anything was revoked at or after a time, which is counted from 1970.
    pub fn has_revocation_since(&self, time: Duration) -> bool {
        self.0.iter().flat_map(entries).any(|entry| entry.revocation_date.to_unix_duration() >= time)
    }

    fn pairs<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a TbsCertList, &'a TbsCertList)> {
        self.0.iter().filter_map(|own| Some((own, other.0.iter().find(|other| is_same_ca(own, other))?)))
    }
}

/// A CA that has been made anew may have its predecessor's name, but has another key.
fn is_same_ca(one: &TbsCertList, other: &TbsCertList) -> bool {
    let key_of =
        |crl| AuthorityKeyIdentifier::from_der(extension(crl, AuthorityKeyIdentifier::OID)?).ok()?.key_identifier;
    one.issuer == other.issuer && key_of(one) == key_of(other)
}

fn number(crl: &TbsCertList) -> Option<u128> {
    u128::from_der(extension(crl, CrlNumber::OID)?).ok()
}

fn extension(crl: &TbsCertList, oid: ObjectIdentifier) -> Option<&[u8]> {
    Some(crl.crl_extensions.iter().flatten().find(|found| found.extn_id == oid)?.extn_value.as_bytes())
}

fn entries(crl: &TbsCertList) -> impl Iterator<Item = &RevokedCert> {
    crl.revoked_certificates.iter().flatten()
}

fn serials(crl: &TbsCertList) -> BTreeSet<&[u8]> {
    entries(crl).map(|entry| entry.serial_number.as_bytes()).collect()
}
