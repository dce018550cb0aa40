//! Replaces the CRLs of the CAs above an intermediate CA with newer ones that those CAs have signed.

use chrono::{DateTime, Utc};
use x509_cert::TbsCertificate;
use x509_cert::crl::CertificateList;
use x509_cert::der::Decode;
use x509_cert::der::asn1::Uint;
use x509_cert::der::oid::{AssociatedOid, ObjectIdentifier};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::crl::{BaseCrlNumber, CrlNumber};

use crate::bundle::{self, CRL};
use crate::request::verify_signature;
use crate::{Authority, Error, RequestError, Result, Revocations, display_name, to_utc};

impl Authority {
    /// Returns this CA with each parent's CRL replaced by the newest in `pem`, and the names of the parents concerned.
    ///
    /// A CRL that is not newer, or is not a parent's, is passed over. If a newer one is unusable, none is taken.
    pub fn with_parent_crls(&self, pem: &str, now: DateTime<Utc>) -> Result<(Self, Vec<String>)> {
        let offered: Vec<_> = bundle::blocks(pem, CRL).zip(bundle::crls(pem)?).collect();
        if offered.is_empty() {
            return Err(Error::Missing("CRL"));
        }
        let held = bundle::crls(self.upper_lists())?;
        let mut lists = String::new();
        let mut updated = Vec::new();
        for parent in bundle::certificates(self.chain())?.into_iter().skip(1).map(|ca| ca.tbs_certificate) {
            let is_parents = |crl: &CertificateList| crl.tbs_cert_list.issuer == parent.subject;
            let held_rank = held.iter().find(|crl| is_parents(crl)).map(rank);
            let newest = offered.iter().filter(|(_, crl)| is_parents(crl)).max_by_key(|(_, crl)| rank(crl));
            if let Some((der, crl)) = newest.filter(|(_, crl)| Some(rank(crl)) > held_rank) {
                let issuer = display_name(&parent.subject);
                if let Some(fault) = find_fault(&parent, der, crl, now) {
                    return Err(Error::UnusableCrl { issuer, fault });
                }
                lists += &bundle::encode(CRL, der);
                updated.push(issuer);
            }
        }
        if !lists.is_empty() {
            // This fails if a CRL revokes a CA of the chain. Serving that CRL would stop every node.
            Revocations::read(self.chain(), &lists)?;
        }
        // `new` keeps the first CRL of each issuer, so the newer ones go before the held ones.
        lists += self.upper_lists();
        Ok((Self::new(self.key().clone(), self.chain(), &lists)?, updated))
    }
}

/// Orders one CA's CRLs by number, and then by date. A number may have 20 bytes, so its length is compared first.
fn rank(crl: &CertificateList) -> (usize, Vec<u8>, DateTime<Utc>) {
    let number = find_extension(crl, CrlNumber::OID).and_then(|found| Uint::from_der(found.extn_value.as_bytes()).ok());
    let bytes = number.map(|number| number.as_bytes().to_vec()).unwrap_or_default();
    (bytes.len(), bytes, to_utc(crl.tbs_cert_list.this_update))
}

/// Says why nodes would refuse a CRL of `issuer`, if they would. `der` is the CRL as it was sent.
fn find_fault(issuer: &TbsCertificate, der: &[u8], crl: &CertificateList, now: DateTime<Utc>) -> Option<&'static str> {
    let content = &crl.tbs_cert_list;
    let key = &issuer.subject_public_key_info;
    match verify_signature(key, crl.signature_algorithm.oid, der, crl.signature.raw_bytes()) {
        Err(RequestError::UnsupportedAlgorithm) => {
            Some("must be signed with RSA (PKCS #1), P-256 or P-384, and with SHA-256 or stronger")
        }
        Err(_) => Some("is not signed by that CA's key, or has been altered"),
        Ok(()) if find_extension(crl, BaseCrlNumber::OID).is_some() => Some("is a delta CRL, and a full CRL is needed"),
        Ok(()) if to_utc(content.this_update) > now => Some("is not valid yet"),
        Ok(()) if content.next_update.is_some_and(|at| to_utc(at) <= now) => Some("has expired"),
        Ok(()) => None,
    }
}

fn find_extension(crl: &CertificateList, oid: ObjectIdentifier) -> Option<&Extension> {
    crl.tbs_cert_list.crl_extensions.iter().flatten().find(|extension| extension.extn_id == oid)
}

#[cfg(test)]
mod tests {
    use rcgen::{
        BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType, IsCa,
        KeyIdMethod, KeyPair, RevokedCertParams, date_time_ymd,
    };

    use super::*;
    use crate::Key;

    type Root = CertifiedIssuer<'static, KeyPair>;

    const INTERMEDIATE_SERIAL: u64 = 2;

    fn params(name: &str, serial: u64) -> CertificateParams {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.serial_number = Some(serial.into());
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
    }

    fn root(name: &str) -> Root {
        Root::self_signed(params(name, 1), KeyPair::generate().unwrap()).unwrap()
    }

    /// Returns a CRL that is valid from the first of the `years` to the second, and revokes one serial.
    fn crl(root: &Root, number: u64, years: [i32; 2], serial: u64) -> String {
        let [this_update, next_update] = years.map(|year| date_time_ymd(year, 1, 1));
        let entry = RevokedCertParams {
            serial_number: serial.into(),
            revocation_time: this_update,
            reason_code: None,
            invalidity_date: None,
        };
        let list = CertificateRevocationListParams {
            this_update,
            next_update,
            crl_number: number.into(),
            issuing_distribution_point: None,
            revoked_certs: vec![entry],
            key_identifier_method: KeyIdMethod::Sha256,
        };
        list.signed_by(root).unwrap().pem().unwrap()
    }

    /// Offers `pem`, in the year 2030, to an intermediate CA that holds the root's CRL number 200.
    fn offer(root: &Root, pem: &str) -> Result<(Authority, Vec<String>)> {
        let key = KeyPair::generate().unwrap();
        let chain = params("Intermediate", INTERMEDIATE_SERIAL).signed_by(&key, root).unwrap().pem() + &root.pem();
        let key = Key::read(&key.serialize_pem(), None).unwrap();
        let authority = Authority::new(key.into(), &chain, &crl(root, 200, [2020, 2040], 9)).unwrap();
        authority.with_parent_crls(pem, DateTime::from_timestamp(1_900_000_000, 0).unwrap())
    }

    #[test]
    fn the_parents_crl_with_the_highest_number_is_taken() {
        let root = root("Root");
        let newest = crl(&root, 256, [2021, 2040], 9);
        let offered = [crl(&root, 255, [2022, 2040], 9), newest.clone(), crl(&root, 201, [2023, 2040], 9)].concat();
        let (authority, updated) = offer(&root, &offered).unwrap();
        assert_eq!(updated, ["Root"]);
        assert_eq!(bundle::crls(authority.upper_lists()).unwrap(), bundle::crls(&newest).unwrap());
    }

    #[test]
    fn a_crl_that_is_not_newer_or_not_a_parents_is_passed_over() {
        let parent = root("Root");
        for (issuer, number, year) in [(&parent, 199, 2025), (&parent, 200, 2020), (&root("Other"), 300, 2025)] {
            let (_, updated) = offer(&parent, &crl(issuer, number, [year, 2040], 9)).unwrap();
            assert!(updated.is_empty(), "{number}");
        }
    }

    #[test]
    fn a_parents_crl_that_would_stop_nodes_is_refused_with_the_cause() {
        let parent = root("Root");
        for (pem, cause) in [
            (crl(&root("Root"), 201, [2020, 2040], 9), "is not signed by that CA's key"),
            (crl(&parent, 201, [2020, 2025], 9), "has expired"),
            (crl(&parent, 201, [2035, 2040], 9), "is not valid yet"),
            (crl(&parent, 201, [2020, 2040], INTERMEDIATE_SERIAL), "revokes “Intermediate”"),
            (parent.pem(), "holds no CRL"),
        ] {
            let error = offer(&parent, &pem).err().unwrap().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
