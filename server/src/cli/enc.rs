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
use crate::fleet::CLASSIFIER_PATH;
use crate::outbound;

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Options {
    /// The node's certname, which Puppet adds
    name: String,
    /// With --cert, the fleet listener; with a token, the operator listener. Several, with commas between, are tried in order
    #[arg(long, value_name = "URL", env = "THENWARD_SERVER", default_value = "http://127.0.0.1:8150")]
    server: String,
    /// The Puppet Server's own certificate, whose name the server's --compiler gives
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
    /// A folder for each node's last good answer [default: ~/.cache/thenward/enc]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
}

/// The server's word, or why there is none to be had now.
type Answer = Result<Classification, String>;

impl Options {
    /// An empty class list would unconfigure the node, so without an answer this fails, and with it the compile.
    pub async fn run(self) -> anyhow::Result<()> {
        let kept =
            self.cache_folder()?.join(format!("{}.yaml", secret::digest(&format!("{} {}", self.server, self.name))));
        let yaml = match self.ask_each().await? {
            Ok(classification) => {
                let mut fields = serde_json::json!(classification);
                fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
                let yaml = format!("---\n{}", thenward_wire::yaml::write(&fields));
                keep(&kept, &yaml).unwrap_or_else(|error| {
                    eprintln!("thenward: Cannot keep the answer at {}: {error}", kept.display())
                });
                yaml
            }
            Err(why) => {
                let yaml = read_text(&kept).ok().filter(|yaml| yaml.starts_with("---\n"));
                let yaml = yaml.ok_or_else(|| anyhow!("{why}, and there is no earlier answer for {}", self.name))?;
                eprintln!("thenward: {why}. This is its last good answer");
                yaml
            }
        };
        Ok(std::io::stdout().write_all(yaml.as_bytes())?)
    }

    async fn ask_each(&self) -> anyhow::Result<Answer> {
        let mut failures = Vec::new();
        for server in self.server.split(',') {
            match self.ask(server.trim()).await? {
                Ok(classification) => return Ok(Ok(classification)),
                Err(why) => failures.push(why),
            }
        }
        Ok(Err(failures.join("; ")))
    }

    async fn ask(&self, server: &str) -> anyhow::Result<Answer> {
        let http = outbound::client([&self.ca_file, &self.cert, &self.key].map(Option::as_deref), PATIENCE)?;
        let server = server.trim_end_matches('/');
        let name = utf8_percent_encode(&self.name, NON_ALPHANUMERIC);
        let request = match self.token.as_ref().filter(|_| self.cert.is_none()) {
            Some(token) => http.get(format!("{server}/api/v1/nodes/{name}/classification")).bearer_auth(token.trim()),
            None => http.get(format!("{server}{CLASSIFIER_PATH}/{name}")),
        };
        let exchange = async {
            let response = request.send().await?;
            Ok((response.status(), response.text().await?))
        };
        let (status, body) = match exchange.await {
            Ok(answered) => answered,
            Err(error) => return Ok(Err(format!("Cannot reach the server: {}", outbound::cause(error)))),
        };
        if status.is_client_error() {
            let detail = serde_json::from_str::<Value>(&body)
                .ok()
                .and_then(|problem| Some(problem["detail"].as_str()?.to_owned()));
            bail!("The server answered {status}: {}", shorten(&detail.unwrap_or(body), 300));
        }
        Ok(serde_json::from_str(&body)
            .ok()
            .filter(|_| status.is_success())
            .ok_or_else(|| format!("The server answered {status} with no classification")))
    }

    fn cache_folder(&self) -> anyhow::Result<PathBuf> {
        let caches = std::env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".cache")));
        self.cache
            .clone()
            .or(caches.map(|caches| caches.join("thenward/enc")))
            .ok_or_else(|| anyhow!("This user has no home folder. Give --cache"))
    }
}

/// Whole or not at all, however many compiles ask at once. Only its owner can read it.
fn keep(path: &Path, yaml: &str) -> anyhow::Result<()> {
    if read_text(path).is_ok_and(|kept| kept == yaml) {
        return Ok(());
    }
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(yaml.as_bytes())?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(path).map(drop)?)
}
