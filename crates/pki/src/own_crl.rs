//! Reads a CRL that anyone may have presented, and believes it only if the CA's own key has signed it.

use x509_cert::crl::CertificateList;
use x509_cert::der::Decode;
use x509_cert::der::oid::AssociatedOid;
use x509_cert::ext::pkix::CrlNumber;

use crate::bundle::{self, CRL};
use crate::request::verify_signature;
use crate::{Error, Key, Result, Revocation, serial_text, to_utc};

/// How many CRLs of a bundle are looked at. A bundle has one for each CA of a chain.
const MAX_CRLS: usize = 16;

/// What the CRLs that one key has signed say.
#[derive(Debug, Default, PartialEq)]
pub struct OwnCrl {
    /// The highest of their numbers, or 0 if none has one.
    pub number: i64,
    pub revocations: Vec<Revocation>,
}

impl OwnCrl {
    /// Reads the CRLs in a PEM bundle that `key` has signed, and passes over the others. Fails if there are none.
    pub fn read(key: &Key, pem: &str) -> Result<Self> {
        let blocks: Vec<_> = bundle::blocks(pem, CRL).take(MAX_CRLS).collect();
        if blocks.is_empty() {
            return Err(Error::Missing("CRL"));
        }
        let signed: Vec<_> = blocks.iter().filter_map(|der| parse_if_signed(key, der)).collect();
        if signed.is_empty() {
            return Err(Error::ForeignCrl);
        }
        let entries = signed.iter().flat_map(|crl| crl.tbs_cert_list.revoked_certificates.iter().flatten());
        let revocations = entries
            .map(|entry| Revocation { serial: serial_text(&entry.serial_number), at: to_utc(entry.revocation_date) });
        Ok(Self { number: signed.iter().filter_map(number_of).max().unwrap_or(0), revocations: revocations.collect() })
    }
}

fn parse_if_signed(key: &Key, der: &[u8]) -> Option<CertificateList> {
    let crl = CertificateList::from_der(der).ok()?;
    verify_signature(&key.public, crl.signature_algorithm.oid, der, crl.signature.raw_bytes()).ok()?;
    Some(crl)
}

fn number_of(crl: &CertificateList) -> Option<i64> {
    let extension = crl.tbs_cert_list.crl_extensions.iter().flatten().find(|found| found.extn_id == CrlNumber::OID)?;
    i64::from_der(extension.extn_value.as_bytes()).ok()
}

#[cfg(test)]
mod tests {
    use chrono::DateTime;

    use super::*;
    use crate::Authority;

    #[test]
    fn only_a_crl_that_the_key_signed_is_believed() {
        let at = DateTime::from_timestamp(1_900_000_000, 0).unwrap();
        let ours = Authority::generate(at).unwrap();
        let revocations = vec![Revocation { serial: crate::canonical_serial("4a01"), at }];
        let pem = ours.revocation_lists(&revocations, at, 200).unwrap();
        let foreign = Authority::generate(at).unwrap().revocation_lists(&[], at, 900).unwrap();
        let both = OwnCrl::read(ours.key(), &format!("{foreign}{pem}")).unwrap();
        assert_eq!(both, OwnCrl { number: 200, revocations });

        let mut der = bundle::blocks(&pem, CRL).next().unwrap();
        let serial = der.windows(4).position(|bytes| bytes == [2, 2, 0x4a, 1]).unwrap();
        der[serial + 3] = 2;
        for refused in [foreign, bundle::encode(CRL, &der)] {
            assert!(matches!(OwnCrl::read(ours.key(), &refused), Err(Error::ForeignCrl)));
        }
        assert!(matches!(OwnCrl::read(ours.key(), ours.chain()), Err(Error::Missing("CRL"))));
    }
}
