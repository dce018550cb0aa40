//! Connections to a directory's servers: TLS, binding, searching and deadlines.
//!
//! An error is a clause that says why the server cannot be used. None holds a name or a password that someone typed.

use std::net::IpAddr;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures_util::FutureExt;
use ldap3::{LdapConnAsync, LdapConnSettings, LdapError, LdapResult, Scope, SearchEntry, SearchOptions, SearchResult};
use reqwest::Url;
use rustls::{CertificateError, ClientConfig, RootCertStore};
use thenward_agent::crypto_provider;
use thenward_model::core::text::{duration, without_os_codes};
use thenward_services::DirectoryRefusal;
use tokio::task::AbortHandle;

use crate::config::read_text;
use crate::config::sign_in::Ldap;
use crate::listeners::tls::parse_certificates;

const MAX_URLS: usize = 8;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// No search needs more entries than it takes to see that a name is ambiguous.
const MAX_ENTRIES: i32 = 2;

// These are result codes of RFC 4511.
const SUCCESS: u32 = 0;
const SIZE_LIMIT_EXCEEDED: u32 = 4;
const CONSTRAINT_VIOLATION: u32 = 19;
const NO_SUCH_OBJECT: u32 = 32;
const INAPPROPRIATE_AUTHENTICATION: u32 = 48;
const INVALID_CREDENTIALS: u32 = 49;
const UNWILLING_TO_PERFORM: u32 = 53;
/// Active Directory adds one of these to its refusal of a password that is right, but has expired or must be reset.
const EXPIRED_PASSWORD_MARKS: [&str; 2] = ["data 532,", "data 773,"];

pub struct Connector {
    urls: Vec<Url>,
    /// Without a config of ours, the library trusts the system's roots.
    tls: Option<Arc<ClientConfig>>,
    start_tls: bool,
    /// The search account's DN and password.
    account: Option<(String, String)>,
    timeout: Duration,
}

/// An open connection, which is closed when it is dropped.
pub struct Connection {
    ldap: ldap3::Ldap,
    driver: AbortHandle,
}

impl Connector {
    pub fn new(settings: &Ldap) -> anyhow::Result<Self> {
        ensure!((1..=MAX_URLS).contains(&settings.urls.len()), "“urls” must have from 1 to {MAX_URLS} URLs");
        let start_tls = settings.start_tls.unwrap_or(true);
        Ok(Self {
            urls: settings.urls.iter().map(|url| parse_url(url, start_tls)).collect::<Result<_, _>>()?,
            tls: settings.ca_file.as_deref().map(trusting_only).transpose()?,
            start_tls,
            account: search_account(settings)?,
            timeout: settings.timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout.0),
        })
    }

    pub fn urls(&self) -> &[Url] {
        &self.urls
    }

    /// Limits how long one server may take over `work`.
    pub async fn within_deadline<T>(&self, work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
        // The library panics on a malformed entry, which must not end the task that checks groups.
        match tokio::time::timeout(self.timeout, AssertUnwindSafe(work).catch_unwind()).await {
            Ok(Ok(result)) => result,
            Ok(Err(_panic)) => Err("its answer is malformed".into()),
            Err(_elapsed) => Err(format!("it did not answer within {}", duration(self.timeout))),
        }
    }

    /// Opens a connection that is ready for searching.
    pub async fn connect(&self, url: &Url) -> Result<Connection, String> {
        let mut settings = LdapConnSettings::new().set_starttls(self.start_tls);
        if let Some(tls) = &self.tls {
            settings = settings.set_config(tls.clone());
        }
        let (stream, ldap) =
            LdapConnAsync::from_url_with_settings(settings, url).await.map_err(|error| match error {
                LdapError::LdapResult { .. } => "it does not offer StartTLS".into(),
                other => describe(other),
            })?;
        let mut connection = Connection { ldap, driver: tokio::spawn(stream.drive()).abort_handle() };
        self.bind_for_searching(&mut connection).await?;
        Ok(connection)
    }

    /// Binds as the search account, or anonymously if there is none.
    pub async fn bind_for_searching(&self, connection: &mut Connection) -> Result<(), String> {
        let (dn, password) = self.account.clone().unwrap_or_default();
        let result = connection.ldap.simple_bind(&dn, &password).await.map_err(describe)?;
        match result.rc {
            SUCCESS => Ok(()),
            _ if self.account.is_none() => Err("it refuses anonymous searches, so set bind_dn".into()),
            INVALID_CREDENTIALS => Err("it refuses the search account's bind_dn or password".into()),
            _ => Err(describe_result(&result)),
        }
    }
}

impl Connection {
    /// Checks a user's password. The inner result is the server's verdict.
    pub async fn bind_as_user(&mut self, dn: &str, password: &str) -> Result<Result<(), DirectoryRefusal>, String> {
        // A bind without a DN or a password is anonymous, and succeeds.
        if dn.is_empty() || password.is_empty() {
            return Ok(Err(DirectoryRefusal::Mismatch));
        }
        let result = self.ldap.simple_bind(dn, password).await.map_err(describe)?;
        match result.rc {
            SUCCESS => Ok(Ok(())),
            INVALID_CREDENTIALS if EXPIRED_PASSWORD_MARKS.iter().any(|mark| result.text.contains(mark)) => {
                Ok(Err(DirectoryRefusal::PasswordExpired))
            }
            // Some servers give the last three for an account that is locked, or that has no password.
            INVALID_CREDENTIALS | CONSTRAINT_VIOLATION | INAPPROPRIATE_AUTHENTICATION | UNWILLING_TO_PERFORM => {
                Ok(Err(DirectoryRefusal::Mismatch))
            }
            _ => Err(describe_result(&result)),
        }
    }

    /// Gives up to two entries that match, or none if `base` does not exist. No referral is followed.
    pub async fn search(
        &mut self,
        base: &str,
        scope: Scope,
        filter: &str,
        attributes: &[&str],
    ) -> Result<Vec<SearchEntry>, String> {
        let ldap = self.ldap.with_search_options(SearchOptions::new().sizelimit(MAX_ENTRIES));
        let SearchResult(entries, result) = ldap.search(base, scope, filter, attributes).await.map_err(describe)?;
        match result.rc {
            SUCCESS | NO_SUCH_OBJECT => {}
            SIZE_LIMIT_EXCEEDED if !entries.is_empty() => {}
            _ => return Err(format!("{}, to a search of {base}", describe_result(&result))),
        }
        Ok(entries.into_iter().map(SearchEntry::construct).collect())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

fn parse_url(text: &str, start_tls: bool) -> anyhow::Result<Url> {
    let is_plain = |url: &Url| {
        let has_more = !url.username().is_empty() || url.password().is_some() || url.query().is_some();
        matches!(url.scheme(), "ldap" | "ldaps") && matches!(url.path(), "" | "/") && !has_more
    };
    let url = Url::parse(text).ok().filter(|url| is_plain(url) && url.host_str().is_some_and(|host| !host.is_empty()));
    let url = url.context("Write each of “urls” as ldaps://HOST or ldap://HOST, with a port if need be")?;
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    ensure!(
        url.scheme() == "ldaps" || start_tls || is_local,
        "Passwords would go to {host} unencrypted. Use ldaps://, or remove “start_tls”"
    );
    Ok(url)
}

fn search_account(settings: &Ldap) -> anyhow::Result<Option<(String, String)>> {
    let in_file = settings.bind_password_file.as_deref().map(read_text).transpose()?;
    let in_file = in_file.map(|text| text.trim_end_matches(['\r', '\n']).to_owned());
    match (settings.bind_dn.clone(), settings.bind_password.clone().or(in_file)) {
        (Some(dn), Some(password)) if !dn.is_empty() && !password.is_empty() => Ok(Some((dn, password))),
        (None, None) => Ok(None),
        _ => bail!(
            "“bind_dn” must be set together with “bind_password_file” or “bind_password”, and neither may be empty"
        ),
    }
}

fn trusting_only(ca_file: &Path) -> anyhow::Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(parse_certificates(ca_file, &read_text(ca_file)?)?);
    ensure!(!roots.is_empty(), "{} holds no certificate that can be read", ca_file.display());
    let builder = ClientConfig::builder_with_provider(crypto_provider());
    Ok(Arc::new(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth()))
}

fn describe(error: LdapError) -> String {
    match error {
        LdapError::Io { source } => match source.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
            Some(tls) => describe_tls(tls).into(),
            None => format!("the connection failed ({})", without_os_codes(&source.to_string())),
        },
        LdapError::Rustls { source } => describe_tls(&source).into(),
        LdapError::DNSName { .. } => "TLS needs its host as a name or an IPv4 address".into(),
        LdapError::LdapResult { result } => describe_result(&result),
        _ => "it closed the connection".into(),
    }
}

fn describe_tls(error: &rustls::Error) -> &'static str {
    let rustls::Error::InvalidCertificate(fault) = error else {
        return "it does not speak TLS 1.2 or 1.3 on that port";
    };
    match fault {
        CertificateError::UnknownIssuer | CertificateError::BadSignature => {
            "its certificate is from a CA that is not trusted, so give that CA as ca_file"
        }
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            "its certificate does not have the URL's host among its alternative names"
        }
        CertificateError::Expired | CertificateError::ExpiredContext { .. } => "its certificate has expired",
        _ => "its certificate is not valid for a server",
    }
}

fn describe_result(result: &LdapResult) -> String {
    let meaning = match result.rc {
        1 | 50 => "the account lacks permission",
        3 | 11 => "one of its limits was reached",
        8 | 13 => "it requires TLS",
        10 => "the entry is on another server, and referrals are not followed",
        34 => "the DN is not valid",
        51 | 52 => "it is busy or shutting down",
        code => return format!("it answers with the LDAP result code {code}"),
    };
    format!("it answers that {meaning}")
}

#[cfg(test)]
mod tests {
    use super::parse_url;

    #[test]
    fn only_a_server_on_this_machine_may_be_reached_without_tls() {
        for url in ["ldap://localhost", "ldap://127.0.0.1:1389", "ldap://[::1]", "ldaps://dc.example.test"] {
            assert!(parse_url(url, false).is_ok(), "{url}");
        }
        for url in ["ldap://dc.example.test", "ldap://localhost.example.test", "ldap://192.0.2.1"] {
            assert!(parse_url(url, false).unwrap_err().to_string().contains("unencrypted"), "{url}");
            assert!(parse_url(url, true).is_ok(), "{url}");
        }
    }

    #[test]
    fn a_url_has_a_host_and_no_more() {
        for url in ["dc.example.test", "ldap:///", "ldapi://x", "ldaps://a:b@dc.test", "ldaps://dc.test/dc=x"] {
            assert!(parse_url(url, true).unwrap_err().to_string().starts_with("Write each"), "{url}");
        }
    }
}
