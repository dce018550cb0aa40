//! Spares verifying the same chain of certificates for each of the many connections that a compiler makes.
//!
//! Each connection must still prove that it has the key. Expiry and revocation are checked again for each request.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};

use crate::listeners::tls::lock;

const MAX_CHAINS: usize = 32;
/// A chain that has been verified is accepted for this long without another check of its signatures.
const REMEMBERED_SECONDS: u64 = 10;

/// A verifier that remembers the last chains that another has accepted.
#[derive(Debug)]
pub(super) struct RecentChains {
    verifier: Arc<dyn ClientCertVerifier>,
    verified: Mutex<VecDeque<VerifiedChain>>,
}

#[derive(Debug)]
struct VerifiedChain {
    certificates: Vec<CertificateDer<'static>>,
    at: u64,
}

impl RecentChains {
    pub fn around(verifier: Arc<dyn ClientCertVerifier>) -> Arc<Self> {
        Arc::new(Self { verifier, verified: Mutex::default() })
    }
}

impl ClientCertVerifier for RecentChains {
    fn verify_client_cert(
        &self,
        own: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let chain = || std::iter::once(own).chain(issuers);
        let is_recent_copy = |known: &VerifiedChain| {
            (known.at..known.at + REMEMBERED_SECONDS).contains(&now.as_secs()) && chain().eq(&known.certificates)
        };
        if lock(&self.verified).iter().any(is_recent_copy) {
            return Ok(ClientCertVerified::assertion());
        }
        let accepted = self.verifier.verify_client_cert(own, issuers, now)?;
        let certificates = chain().map(|certificate| certificate.clone().into_owned()).collect();
        let mut verified = lock(&self.verified);
        verified.push_front(VerifiedChain { certificates, at: now.as_secs() });
        verified.truncate(MAX_CHAINS);
        Ok(accepted)
    }

    fn client_auth_mandatory(&self) -> bool {
        self.verifier.client_auth_mandatory()
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.verifier.root_hint_subjects()
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verifier.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verifier.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.verifier.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rustls::RootCertStore;
    use rustls::server::WebPkiClientVerifier;

    use super::*;

    #[test]
    fn only_the_same_chain_is_accepted_again_and_only_for_some_seconds() {
        let expires_at = rcgen::date_time_ymd(2030, 1, 1);
        let [trusted, other] = [(); 2].map(|()| {
            let mut parameters = rcgen::CertificateParams::default();
            parameters.not_after = expires_at;
            parameters.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().der().clone()
        });
        let mut roots = RootCertStore::empty();
        roots.add(trusted.clone()).unwrap();
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), thenward_agent::crypto_provider());
        let recent = RecentChains::around(verifier.build().unwrap());
        let accepts = |certificate, seconds_after_expiry: i64| {
            let now = Duration::from_secs((expires_at.unix_timestamp() + seconds_after_expiry) as u64);
            recent.verify_client_cert(certificate, &[], UnixTime::since_unix_epoch(now)).is_ok()
        };

        assert!(!accepts(&trusted, 1));
        assert!(accepts(&trusted, -1));
        assert!(accepts(&trusted, 1));
        assert!(!accepts(&trusted, 9));
        assert!(!accepts(&other, -1) && !accepts(&other, -1));
    }
}
