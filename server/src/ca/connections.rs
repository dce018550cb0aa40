//! What `thenward connect` has told this server: the names of Puppet Servers, and the files of their CA.
//!
//! They are kept in the data folder, since the server cannot write to its config file, and are added to that file's.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use serde::{Deserialize, Serialize};
use thenward_model::core::name::NameKind;
use thenward_services::tasks::Task;
use thenward_services::{Actor, Application, Error, Result, SiteFiles};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::config::{Config, SiteCa, read_text};
use crate::data::{create_folder, write_file};
use crate::listeners::fleet::tls::ServerCertificates;
use crate::outbound::http::{self, TlsFiles};

pub const PATH: &str = "/connect/v1";
const FOLDER: &str = "connected";
/// This file is written last, so the other files count only once they are all there and have been checked.
const STATE_FILE: &str = "state.json";
const CRL_INTERVAL: Duration = Duration::from_secs(60);
const CRL_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_CRL_BYTES: usize = 32 << 20;

/// A Puppet Server's request to be trusted. It is not `Debug`, since it holds a key.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConnectRequest {
    /// The name in the Puppet Server's certificate.
    pub compiler: String,
    /// The name for which this server is to get a certificate from the Puppet Server's CA, if it needs one.
    pub own_name: Option<String>,
    pub ca: Option<SiteCaFiles>,
    /// Whether the request is only to be checked.
    pub is_trial: bool,
}

/// The files of `[site_ca]`, in PEM form, and the address from which the CRL is kept up to date.
#[derive(Serialize, Deserialize)]
pub struct SiteCaFiles {
    pub url: String,
    pub chain: String,
    pub crl: String,
    pub certificate: String,
    pub key: String,
}

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
struct State {
    compilers: Vec<String>,
    ca_url: Option<String>,
}

/// Changes what is kept, and then has the server restart so that the change takes effect.
pub struct Connections {
    application: Arc<Application>,
    folder: PathBuf,
    has_site_ca: bool,
    state: Mutex<State>,
    /// Cancelled when the server must restart.
    pub restart: CancellationToken,
}

/// Adds to a config what has been kept in a data folder. The config file's own `[site_ca]` comes first.
pub fn add_to_config(data_folder: &Path, config: &mut Config) -> anyhow::Result<()> {
    let folder = data_folder.join(FOLDER);
    let State { mut compilers, ca_url } = read_state(&folder)?;
    compilers.retain(|name| !config.server.compilers.contains(name));
    config.server.compilers.extend(compilers);
    if ca_url.is_some() && config.site_ca.is_none() {
        config.site_ca = Some(site_ca_in(&folder));
        config.default_to_site_files();
    }
    Ok(())
}

impl Connections {
    pub fn new(application: Arc<Application>, data_folder: &Path, config: &Config) -> anyhow::Result<Arc<Self>> {
        let folder = data_folder.join(FOLDER);
        let state = Mutex::new(read_state(&folder)?);
        let has_site_ca = config.site_ca.is_some();
        Ok(Arc::new(Self { application, folder, has_site_ca, state, restart: CancellationToken::new() }))
    }

    /// Trusts a Puppet Server, and its CA if the request has that.
    pub async fn add(&self, token: &str, request: ConnectRequest) -> Result<()> {
        let sources = &self.application.services.sources;
        let grant = sources.check_connection_token(token).await?;
        let compiler = request.compiler.to_ascii_lowercase();
        NameKind::Node.check(&compiler)?;
        if request.own_name.is_some() || request.ca.is_some() {
            self.check_new_ca(request.own_name.as_deref().unwrap_or_default()).await?;
        }
        if request.is_trial {
            return Ok(());
        }
        let mut state = self.state.lock().await;
        let mut next = state.clone();
        if let Some(ca) = &request.ca {
            self.store_ca(ca).map_err(|error| Error::Invalid(error.to_string()))?;
            next.ca_url = Some(ca.url.clone());
        }
        if !self.application.core.names().compilers.contains(&compiler) {
            next.compilers.push(compiler.clone());
        }
        if next != *state {
            sources.audit_connection(&grant, &compiler, request.ca.is_some()).await?;
            self.replace(&mut state, next)?;
        }
        Ok(())
    }

    /// Stops trusting the Puppet Server that asks, unless the config file names it. Its CA stays, for the agents.
    pub async fn remove(&self, actor: &Actor) -> Result<()> {
        let compiler = actor.require(thenward_model::core::rights::Permission::Submit)?;
        let mut state = self.state.lock().await;
        let mut next = state.clone();
        next.compilers.retain(|name| name != compiler);
        if next != *state {
            self.application.services.sources.audit_disconnection(actor).await?;
            self.replace(&mut state, next)?;
        }
        Ok(())
    }

    /// The task that keeps the CRL of a connected CA up to date, if there is such a CA.
    pub async fn crl_fetcher(&self, config: &Config) -> Option<Box<dyn Task>> {
        let files = config.site_ca.clone().filter(|files| files.crl_file.starts_with(&self.folder))?;
        let url = format!("{}/puppet-ca/v1/certificate_revocation_list/ca", self.state.lock().await.ca_url.as_ref()?);
        Some(Box::new(CrlFetcher { application: self.application.clone(), files, url }))
    }

    async fn check_new_ca(&self, own_name: &str) -> Result<()> {
        if self.has_site_ca {
            return Err(Error::Conflict(
                "Thenward has a certificate from a site's CA already, and the Puppet Server does not accept it. \
                 Give --name with the name in that certificate, or check that the CA is the same"
                    .into(),
            ));
        }
        let has_signed = self.application.services.certificates.has_own_ca_signed().await?;
        if has_signed && self.application.core.names().own.iter().any(|name| name.eq_ignore_ascii_case(own_name)) {
            return Err(Error::Conflict(format!(
                "Nodes with certificates from Thenward's own CA may reach Thenward as {own_name}, and would refuse \
                 the site's certificate there. Give --name with another DNS name of Thenward's machine"
            )));
        }
        Ok(())
    }

    fn store_ca(&self, ca: &SiteCaFiles) -> anyhow::Result<()> {
        anyhow::ensure!(reqwest::Url::parse(&ca.url).is_ok_and(|url| url.scheme() == "https"), "“url” is not https");
        create_folder(&self.folder)?;
        let files = site_ca_in(&self.folder);
        write_file(&files.ca_file, &ca.chain, 0o644)?;
        write_file(&files.crl_file, &ca.crl, 0o644)?;
        write_file(&files.cert_file, &ca.certificate, 0o644)?;
        write_file(&files.key_file, &ca.key, 0o600)?;
        // The server must be able to start with them.
        ServerCertificates::new(&self.application, Some(files))?.acceptor().map(drop)
    }

    fn replace(&self, state: &mut State, next: State) -> Result<()> {
        let text = serde_json::to_string_pretty(&next).map_err(Error::internal)?;
        let written =
            create_folder(&self.folder).and_then(|()| write_file(&self.folder.join(STATE_FILE), &text, 0o644));
        written.map_err(Error::internal)?;
        *state = next;
        self.restart.cancel();
        Ok(())
    }
}

struct CrlFetcher {
    application: Arc<Application>,
    files: SiteCa,
    url: String,
}

impl CrlFetcher {
    async fn fetch(&self) -> anyhow::Result<()> {
        let SiteCa { ca_file, crl_file, cert_file, .. } = &self.files;
        let client = http::client(TlsFiles { ca: Some(ca_file), ..TlsFiles::default() }, CRL_TIMEOUT)?;
        let answer = http::fetch_text("the CA", client.get(&self.url), MAX_CRL_BYTES).await;
        let (status, lists) = answer.map_err(anyhow::Error::msg)?;
        anyhow::ensure!(status.is_success(), "The CA answered {status}");
        if read_text(crl_file)? != lists {
            let files =
                SiteFiles { chain: read_text(ca_file)?, lists: lists.clone(), certificate: read_text(cert_file)? };
            self.application.tls.trust_site(files)?;
            write_file(crl_file, &lists, 0o644)?;
        }
        Ok(())
    }
}

#[async_trait::async_trait]
impl Task for CrlFetcher {
    fn name(&self) -> String {
        "site-ca-crl".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        // The last good CRL stays in force while the CA is down, so the task has not failed.
        if let Err(error) = self.fetch().await {
            tracing::warn!("The site's CRL cannot be fetched. {error}");
        }
        Ok(CRL_INTERVAL)
    }
}

fn site_ca_in(folder: &Path) -> SiteCa {
    let [ca_file, crl_file, cert_file, key_file] =
        ["ca.pem", "crl.pem", "cert.pem", "key.pem"].map(|it| folder.join(it));
    SiteCa { ca_file, crl_file, cert_file, key_file, url: None, interval: None }
}

fn read_state(folder: &Path) -> anyhow::Result<State> {
    let path = folder.join(STATE_FILE);
    if !path.exists() {
        return Ok(State::default());
    }
    serde_json::from_str(&read_text(&path)?).map_err(|error| anyhow!("Cannot read {}: {error}", path.display()))
}
