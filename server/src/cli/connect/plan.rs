//! Works out which of Puppet's settings must change for a way of sending to Thenward.

use std::path::Path;

use anyhow::{anyhow, bail, ensure};
use ini::Ini;
use serde_json::{Value, json};

use super::edits::{Edit, read_if_present};
use super::puppet::PuppetServer;

/// The ways of sending to Thenward, the safest first.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Way {
    /// Only reports. Nothing fails while Thenward is down
    Reports,
    /// Facts, catalogs and reports, in addition to your PuppetDB, which still answers queries
    Beside,
    /// Facts, catalogs and reports, with Thenward as the only PuppetDB. Compiles fail while Thenward is down
    Only,
}

pub struct Wanted {
    url: String,
    way: Way,
    /// Whether Thenward is to be made the classifier.
    is_classifier: bool,
    was_classifier: bool,
    /// The servers that `puppetdb.conf` sends commands to without asking them queries.
    submit_only_urls: Vec<String>,
}

type Setting = (&'static str, String);

impl Wanted {
    /// Checks that a way suits this Puppet Server, or chooses the safest that does.
    pub fn choose(puppet: &PuppetServer, url: &str, way: Option<Way>, is_classifier: bool) -> anyhow::Result<Self> {
        let settings = &puppet.settings;
        let terminus = read_ini(&settings.confdir.join("puppetdb.conf"))?;
        let urls = |name| items(terminus.get_from(Some("main"), name).unwrap_or_default());
        let uses_puppetdb = settings.storeconfigs || items(&settings.reports).contains(&"puppetdb".into());
        let queried = if uses_puppetdb { urls("server_urls") } else { Vec::new() };
        let has_other = uses_puppetdb && (queried.is_empty() || queried.iter().any(|other| other != url));
        let way = way.unwrap_or(match (has_other, uses_puppetdb) {
            (true, _) => Way::Beside,
            (false, true) => Way::Only,
            (false, false) => Way::Reports,
        });
        let sends_catalogs_here =
            uses_puppetdb && (!has_other || urls("submit_only_server_urls").contains(&url.into()));
        match way {
            Way::Reports if sends_catalogs_here => bail!(
                "This Puppet Server already sends facts and catalogs to Thenward. To send only reports, run \
                 `thenward connect --undo` first"
            ),
            Way::Reports
                if items(&settings.reports).contains(&"http".into()) && !settings.reporturl.starts_with(url) =>
            {
                bail!("The report processor “http” already sends to another server. Choose another --way")
            }
            Way::Beside if !has_other => bail!("This Puppet Server uses no other PuppetDB. Choose another --way"),
            // Thenward may lack exports that PuppetDB has, and a collector would then empty its load balancer.
            Way::Only if has_other => bail!(
                "This Puppet Server asks another PuppetDB for exported resources. Use --way beside, and switch over \
                 once the comparison under Sources finds them the same"
            ),
            Way::Only => puppet.check_terminus()?,
            Way::Reports | Way::Beside => {}
        }
        let was_classifier = puppet.is_classified_by_thenward();
        let has_other_classifier = settings.node_terminus != "plain" && !was_classifier;
        ensure!(
            !(is_classifier && has_other_classifier),
            "This Puppet Server already has another classifier. Leave out --classifier"
        );
        Ok(Self {
            url: url.to_owned(),
            way,
            is_classifier,
            was_classifier,
            submit_only_urls: urls("submit_only_server_urls"),
        })
    }

    pub fn affects_compiles(&self) -> bool {
        self.is_classifier || self.way != Way::Reports
    }

    pub fn describe(&self) -> String {
        let sending = match self.way {
            Way::Reports => "Thenward will get reports.",
            Way::Beside => "Thenward will get facts, catalogs and reports, and PuppetDB will still answer queries.",
            Way::Only => "Thenward will be the only PuppetDB.",
        };
        let classifies = self.is_classifier || self.was_classifier;
        let classifying = if classifies { " It will also classify nodes." } else { "" };
        let outage = match (self.way, classifies) {
            (Way::Only, _) => "every compile fails",
            (_, true) => "each node gets its last classification, and a node that has none fails to compile",
            (_, false) => "compiles go on",
        };
        format!("{sending}{classifying} While Thenward is down, {outage}.")
    }

    /// The changes to files that are still to be made.
    pub fn edits(&self, puppet: &PuppetServer) -> anyhow::Result<Vec<Edit>> {
        let confdir = &puppet.settings.confdir;
        let mut edits = vec![
            ini_edit(puppet, &puppet.settings.config, "server", &self.puppet_settings(puppet)?)?,
            ini_edit(puppet, &confdir.join("puppetdb.conf"), "main", &self.terminus_settings())?,
        ];
        if self.way == Way::Only {
            edits.push(routes_edit(&puppet.settings.route_file)?);
        }
        edits.retain(|edit| edit.before != edit.after);
        Ok(edits)
    }

    fn puppet_settings(&self, puppet: &PuppetServer) -> anyhow::Result<Vec<Setting>> {
        let settings = &puppet.settings;
        let reports_with = |processor| ("reports", list_with(items(&settings.reports), processor));
        let mut wanted = match self.way {
            Way::Reports => vec![reports_with("http"), ("reporturl", format!("{}/reports/upload", self.url))],
            Way::Beside => Vec::new(),
            Way::Only => {
                vec![
                    reports_with("puppetdb"),
                    ("storeconfigs", "true".into()),
                    ("storeconfigs_backend", "puppetdb".into()),
                ]
            }
        };
        if self.is_classifier {
            let [program, cert, key, ca] =
                [&std::env::current_exe()?, &settings.hostcert, &settings.hostprivkey, &settings.localcacert]
                    .map(|path| path.display().to_string());
            let command = format!("{program} enc --server {} --cert {cert} --key {key} --ca-file {ca}", self.url);
            wanted.extend([("node_terminus", "exec".into()), ("external_nodes", command)]);
        }
        Ok(wanted)
    }

    fn terminus_settings(&self) -> Vec<Setting> {
        match self.way {
            Way::Reports => Vec::new(),
            Way::Beside => vec![
                ("submit_only_server_urls", list_with(self.submit_only_urls.clone(), &self.url)),
                ("command_broadcast", "true".into()),
            ],
            Way::Only => vec![("server_urls", self.url.clone())],
        }
    }
}

fn ini_edit(puppet: &PuppetServer, path: &Path, section: &str, settings: &[Setting]) -> anyhow::Result<Edit> {
    let before = read_if_present(path)?;
    let current = read_ini(path)?;
    let mut after = before.clone();
    for (name, value) in settings.iter().filter(|(name, value)| current.get_from(Some(section), name) != Some(value)) {
        after = Some(puppet.with_setting(after.as_deref().unwrap_or_default(), section, name, value)?);
    }
    Ok(Edit { path: path.to_owned(), before, after })
}

/// Sends facts to the PuppetDB terminus.
fn routes_edit(path: &Path) -> anyhow::Result<Edit> {
    let before = read_if_present(path)?;
    let routes: Option<Value> = thenward_model::yaml::read(before.as_deref().unwrap_or("{}"))
        .map_err(|error| anyhow!("Cannot read {}: {error}", path.display()))?;
    let mut routes = routes.unwrap_or_default();
    let mode = if routes["master"].is_object() { "master" } else { "server" };
    if routes[mode]["facts"]["terminus"] == "puppetdb" {
        return Ok(Edit { path: path.to_owned(), after: before.clone(), before });
    }
    let is_map = |value: &Value| value.is_object() || value.is_null();
    ensure!(is_map(&routes) && is_map(&routes[mode]), "{} is not a valid Puppet routes file", path.display());
    routes[mode]["facts"] = json!({ "terminus": "puppetdb", "cache": "json" });
    Ok(Edit { path: path.to_owned(), before, after: Some(thenward_wire::yaml::write(&routes)) })
}

fn read_ini(path: &Path) -> anyhow::Result<Ini> {
    if path.exists() { crate::config::read_puppet_ini(path) } else { Ok(Ini::default()) }
}

/// The items of a list with commas between them. A URL's last slash means nothing, and is dropped.
fn items(list: &str) -> Vec<String> {
    let trimmed = list.split(',').map(|item| item.trim().trim_end_matches('/'));
    trimmed.filter(|item| !["", "none"].contains(item)).map(str::to_owned).collect()
}

fn list_with(mut items: Vec<String>, item: &str) -> String {
    if !items.iter().any(|other| other == item) {
        items.push(item.to_owned());
    }
    items.join(",")
}
