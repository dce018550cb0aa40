//! Speaks to the CA as a new machine does, and asks OpenSSL what it makes of the answers.

use rcgen::{Attribute, CertificateParams, CustomExtension, DistinguishedName, DnType, KeyPair};
use reqwest::Method;
use serde_json::Value;

use super::{Client, Site};

/// The optional contents of a certificate signing request.
#[derive(Default, Clone, Copy)]
pub struct CsrOptions<'a> {
    pub token: Option<&'a str>,
    pub alt_names: &'a [&'a str],
    /// Each extension is the end of its OID under Puppet's arc, and its text.
    pub extensions: &'a [([u64; 2], &'a str)],
}

/// The end of the OID of the `pp_role` extension.
pub const ROLE: [u64; 2] = [1, 13];

/// Builds a certificate signing request in PEM, with a new key.
pub fn request(name: &str, csr_options: CsrOptions) -> String {
    request_for(&KeyPair::generate().unwrap(), name, csr_options)
}

/// Builds a certificate signing request in PEM for `key`. An enrolment token goes in the challenge password.
pub fn request_for(key: &KeyPair, name: &str, csr_options: CsrOptions) -> String {
    let tagged = |tag: u8, content: &[u8]| [&[tag, content.len() as u8], content].concat();
    let mut params =
        CertificateParams::new(csr_options.alt_names.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    for (end, text) in csr_options.extensions {
        let oid = [&[1, 3, 6, 1, 4, 1, 34380, 1][..], end].concat();
        params.custom_extensions.push(CustomExtension::from_oid_content(&oid, tagged(0x0C, text.as_bytes())));
    }
    let password = |token: &str| Attribute {
        oid: &[1, 2, 840, 113_549, 1, 9, 7],
        values: tagged(0x31, &tagged(0x13, token.as_bytes())),
    };
    params
        .serialize_request_with_attributes(key, csr_options.token.map(password).into_iter().collect())
        .unwrap()
        .pem()
        .unwrap()
}

pub fn with_token(token: &str) -> CsrOptions<'_> {
    CsrOptions { token: Some(token), ..CsrOptions::default() }
}

impl Client {
    /// Calls a route under `/puppet-ca/v1`.
    pub async fn ca(&self, method: Method, route: &str, body: &str) -> (u16, Value) {
        self.send(self.request(method, &format!("/puppet-ca/v1/{route}")).body(body.to_owned())).await
    }

    /// Submits a certificate signing request, and returns the response's status and text.
    pub async fn ask(&self, name: &str, pem: &str) -> (u16, String) {
        let (status, body) = self.ca(Method::PUT, &format!("certificate_request/{name}"), pem).await;
        (status, body.as_str().unwrap().to_owned())
    }

    /// Opens an agent's WebSocket connection, and sends nothing on it.
    pub async fn connect_as(&self, name: &str) -> (u16, Value) {
        let headers = [
            ("connection", "upgrade"),
            ("upgrade", "websocket"),
            ("sec-websocket-version", "13"),
            ("sec-websocket-key", "a2V5"),
            ("thenward-protocol", "1"),
        ];
        let request = self.request(Method::GET, &format!("/agent/v1/{name}"));
        self.send(headers.into_iter().fold(request, |request, (name, value)| request.header(name, value))).await
    }

    /// Creates an enrolment token, and returns its secret.
    pub async fn enrolment_token(&self, asked: Value) -> String {
        let (status, made) = self.post("enrolment-tokens", asked).await;
        assert_eq!(status, 201, "{made}");
        made["token"].as_str().unwrap().to_owned()
    }

    /// Returns the newest request or certificate for `name`.
    pub async fn certificate(&self, name: &str) -> Value {
        self.ok(&format!("certificates?name={name}")).await["items"][0].take()
    }

    /// Returns the message of each event whose type starts with `kind`.
    pub async fn event_messages(&self, kind: &str) -> Vec<String> {
        let events = self.ok("events?limit=1000").await;
        let wanted = events["items"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|event| event["type"].as_str().unwrap().starts_with(kind));
        wanted.map(|event| event["message"].as_str().unwrap().to_owned()).collect()
    }
}

impl Site {
    /// Requests a certificate with a new key, and returns "STATE: REASON", where the reason is the policy's.
    pub async fn enrol(&self, name: &str, csr_options: CsrOptions<'_>) -> String {
        self.anonymous().ask(name, &request(name, csr_options)).await;
        let found = self.api.certificate(name).await;
        format!("{}: {}", found["state"].as_str().unwrap(), found["verdict"]["reason"].as_str().unwrap())
    }

    /// Returns whether any of the server's files, its database included, or any event contains `secret`.
    pub async fn has_leaked(&self, secret: &str) -> bool {
        let files = std::fs::read_dir(self.path("data"))
            .unwrap()
            .map(|file| file.unwrap().path())
            .chain([self.path("server.log")]);
        let mut texts: Vec<_> =
            files.map(|file| String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned()).collect();
        for list in ["events", "certificates", "enrolment-tokens"] {
            texts.push(self.api.ok(list).await.to_string());
        }
        texts.iter().any(|text| text.contains(secret))
    }

    /// Returns whether OpenSSL accepts the certificate in `file`, under the chain and all the CRLs now served.
    #[cfg(feature = "lab")]
    pub async fn openssl_accepts(&self, file: &str) -> bool {
        for (route, file) in
            [("certificate/ca", "served-chain.pem"), ("certificate_revocation_list/ca", "served-crl.pem")]
        {
            std::fs::write(self.path(file), self.anonymous().page(&format!("/puppet-ca/v1/{route}")).await).unwrap();
        }
        let arguments = [
            "verify",
            "-x509_strict",
            "-crl_check_all",
            "-CRLfile",
            "served-crl.pem",
            "-CAfile",
            "served-chain.pem",
            file,
        ];
        let verdict =
            std::process::Command::new("openssl").args(arguments).current_dir(self.path("")).output().unwrap();
        let said = String::from_utf8_lossy(&verdict.stderr);
        assert!(verdict.status.success() || said.contains("certificate revoked"), "{said}");
        verdict.status.success()
    }
}
