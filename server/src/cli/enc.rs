//! `thenward enc`: Puppet's external node classifier.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{anyhow, bail};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use thenward_model::core::text::shorten;
use thenward_model::fleet::role::Classification;
use thenward_services::secret;

use crate::config::read_text;
use crate::listeners::fleet::CLASSIFIER_PATH;
use crate::outbound::http::{self, TlsFiles};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Options {
    /// The node's certname, which Puppet adds
    name: String,
    /// The server's URL: the fleet listener with --cert, or the operator listener with a token. Several URLs, separated
    /// by commas, are tried in order
    #[arg(long, value_name = "URL", env = "THENWARD_SERVER", default_value = "http://127.0.0.1:8150")]
    server: String,
    /// The Puppet Server's own certificate. Thenward must list its name as a compiler
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// The CA that signed the server's certificate
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// An API token, in place of a certificate
    #[arg(long, env = "THENWARD_TOKEN", hide_env_values = true, required_unless_present = "cert")]
    token: Option<String>,
    /// A folder that caches each node's last classification [default: ~/.cache/thenward/enc]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
}

enum Answer {
    Classified(Classification),
    /// No server can answer now, for this reason. The cached answer may be used in that case, but not after a refusal.
    Unavailable(String),
}

impl Options {
    /// Prints the node's classification. With no answer and none in the cache it fails, and so fails the compile,
    /// because an empty list of classes would unconfigure the node.
    pub async fn run(self) -> anyhow::Result<()> {
        let cache_key = secret::digest(&format!("{} {}", self.server, self.name));
        let cache_file = self.cache_folder()?.join(format!("{cache_key}.yaml"));
        let yaml = match self.ask_each_server().await? {
            Answer::Classified(classification) => {
                let yaml = to_yaml(&classification);
                // A scheduled run must never get a trial's environment from the cache.
                if !classification.is_trial
                    && let Err(error) = write_cache(&cache_file, &yaml)
                {
                    eprintln!("thenward: Cannot cache the classification at {}: {error}", cache_file.display());
                }
                yaml
            }
            Answer::Unavailable(why) => {
                let cached = read_text(&cache_file).ok().filter(|yaml| yaml.starts_with("---\n"));
                let yaml =
                    cached.ok_or_else(|| anyhow!("{why}, and there is no cached classification for {}", self.name))?;
                eprintln!("thenward: {why}. Using the cached classification");
                yaml
            }
        };
        Ok(std::io::stdout().write_all(yaml.as_bytes())?)
    }

    async fn ask_each_server(&self) -> anyhow::Result<Answer> {
        let mut failures = Vec::new();
        for server in self.server.split(',') {
            match self.ask(server.trim()).await? {
                Answer::Unavailable(why) => failures.push(why),
                classified => return Ok(classified),
            }
        }
        Ok(Answer::Unavailable(failures.join("; ")))
    }

    /// Asks one server. A refusal, which is any 4xx, is an error.
    async fn ask(&self, server: &str) -> anyhow::Result<Answer> {
        let files =
            TlsFiles { ca: self.ca_file.as_deref(), certificate: self.cert.as_deref(), key: self.key.as_deref() };
        let client = http::client(files, REQUEST_TIMEOUT)?;
        let server = server.trim_end_matches('/');
        let name = utf8_percent_encode(&self.name, NON_ALPHANUMERIC);
        let request = match self.token.as_ref().filter(|_| self.cert.is_none()) {
            Some(token) => client.get(format!("{server}/api/v1/nodes/{name}/classification")).bearer_auth(token.trim()),
            None => client.get(format!("{server}{CLASSIFIER_PATH}/{name}")),
        };
        let exchange = async {
            let response = request.send().await?;
            Ok((response.status(), response.text().await?))
        };
        let (status, body) = match exchange.await {
            Ok(answered) => answered,
            Err(error) => {
                return Ok(Answer::Unavailable(format!("Cannot reach the server: {}", http::root_cause(error))));
            }
        };
        if status.is_client_error() {
            let problem: Value = serde_json::from_str(&body).unwrap_or_default();
            bail!("The server answered {status}: {}", shorten(problem["detail"].as_str().unwrap_or(&body), 300));
        }
        Ok(match serde_json::from_str(&body) {
            Ok(classification) if status.is_success() => Answer::Classified(classification),
            _ => Answer::Unavailable(format!("The server answered {status} with no classification")),
        })
    }

    fn cache_folder(&self) -> anyhow::Result<PathBuf> {
        if let Some(folder) = &self.cache {
            return Ok(folder.clone());
        }
        let caches = std::env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".cache")))
            .ok_or_else(|| anyhow!("This user has no home folder. Give --cache"))?;
        Ok(caches.join("thenward/enc"))
    }
}

/// Writes a classification as Puppet reads it, without the fields that have no value.
fn to_yaml(classification: &Classification) -> String {
    let mut document = serde_json::json!(classification);
    if let Some(fields) = document.as_object_mut() {
        fields.retain(|name, value| !value.is_null() && name != "is_trial");
    }
    format!("---\n{}", thenward_wire::yaml::write(&document))
}

/// Replaces a cached answer whole or not at all, however many compiles ask at once. Only its owner can read the file.
fn write_cache(path: &Path, yaml: &str) -> anyhow::Result<()> {
    if read_text(path).is_ok_and(|cached| cached == yaml) {
        return Ok(());
    }
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    Ok(thenward_files::replace(path, yaml, 0o600)?)
}
