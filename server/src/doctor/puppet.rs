//! The doctor's checks of how Puppet Server is wired to us.

use std::path::{Path, PathBuf};

use chrono::TimeDelta;
use ini::Ini;
use thenward_model::ca::certificate::{CertificateFilter, CertificateState};
use thenward_model::core::list::Paging;
use thenward_services::{Actor, Application};

use super::Findings;
use crate::config::{Config, read_puppet_ini, read_text};
use crate::serve::LastStart;

const SUBJECT: &str = "puppet";
const MAX_COMPILER_SILENCE: TimeDelta = TimeDelta::hours(2);
/// Each usual confdir, with a folder that exists only if the machine also has a Puppet Server.
const DEFAULT_FOLDERS: [(&str, &str); 2] =
    [("/etc/puppetlabs/puppet", "/etc/puppetlabs/puppetserver"), ("/etc/puppet", "/etc/puppet/puppetserver")];

/// Checks each compiler by its certificate and by what it has sent, which works wherever the compiler runs.
pub async fn check_compilers(
    application: &Application,
    config: &Config,
    start: &LastStart,
    findings: &mut Findings,
) -> anyhow::Result<()> {
    if start.compilers.is_empty() && config.puppetdb.is_none() {
        findings.warning(
            SUBJECT,
            "No Puppet Server is allowed to send data here",
            "Create a token on the Sources page, and run the `thenward connect` command that it shows on each Puppet \
             Server",
        );
    }
    let services = &application.services;
    let compilers = services.discovery.compilers(&Actor::CommandLine).await?;
    for name in &start.compilers {
        let signed = CertificateFilter { state: Some(CertificateState::Signed), ..CertificateFilter::named(name) };
        let has_certificate = config.site_ca.is_some()
            || services.certificates.certificates(&Actor::CommandLine, &signed, &Paging::first(1)).await?.total > 0;
        match compilers.iter().find(|compiler| compiler.name == *name).and_then(|compiler| compiler.last_contact) {
            _ if !has_certificate => {
                findings.problem(
                    SUBJECT,
                    format!("{name} has no certificate from this CA"),
                    "Sign its request, import your CA with `thenward ca import`, or name that CA under [site_ca]",
                );
            }
            Some(at) if application.core.now() - at < MAX_COMPILER_SILENCE => {
                findings.ok(SUBJECT, format!("{name} last sent data at {}", at.format("%F %R UTC")))
            }
            _ => findings.warning(
                SUBJECT,
                format!("{name} has sent no facts or catalogs in two hours"),
                "If it should send more than reports, check that it is running, and run `thenward connect` on it",
            ),
        }
    }
    Ok(())
}

/// Checks the config files of a Puppet Server, if a confdir is given or this machine has one.
pub fn check_files(given: Option<PathBuf>, config: &Config, start: &LastStart, findings: &mut Findings) {
    let default_confdir = || {
        DEFAULT_FOLDERS
            .iter()
            .find(|(_, server_folder)| Path::new(server_folder).exists())
            .map(|(confdir, _)| confdir.into())
    };
    // A machine may have Puppet Server's package and serve no site, or a site that does not use this server.
    let must_be_wired = given.is_some();
    let Some(confdir) = given.or_else(default_confdir) else { return };
    if let Err(error) = check_wiring(&confdir, must_be_wired, config, start, findings) {
        findings.problem(SUBJECT, error, "Name Puppet Server's confdir with --puppet-confdir");
    }
}

fn check_wiring(
    confdir: &Path,
    must_be_wired: bool,
    config: &Config,
    start: &LastStart,
    findings: &mut Findings,
) -> anyhow::Result<()> {
    let puppet = read_puppet_ini(&confdir.join("puppet.conf"))?;
    let terminus_file = confdir.join("puppetdb.conf");
    let terminus = if terminus_file.exists() { read_puppet_ini(&terminus_file)? } else { Ini::default() };
    let setting = |name| {
        let sections = [Some("server"), Some("master"), Some("main"), None];
        sections.into_iter().find_map(|section| puppet.get_from(section, name)).unwrap_or_default()
    };
    let port = start.fleet_listen.map_or(8151, |address| address.port());
    let is_ours = |url: &str| {
        reqwest::Url::parse(url.trim())
            .is_ok_and(|url| url.port() == Some(port) && start.names.iter().any(|name| Some(&**name) == url.host_str()))
    };
    let lists_us = |name| terminus.get_from(Some("main"), name).is_some_and(|urls| urls.split(',').any(is_ours));
    let reports_to = |processor| setting("reports").split(',').any(|name| name.trim() == processor);
    let is_primary = lists_us("server_urls");
    let is_secondary = lists_us("submit_only_server_urls");
    let our_url = format!("https://{}:{port}", start.names[0]);

    if !is_primary && !is_secondary {
        if reports_to("http") && is_ours(setting("reporturl")) {
            findings.ok(SUBJECT, format!("{} sends reports here, and no facts or catalogs", confdir.display()));
        } else if config.puppetdb.is_some() {
            findings.ok(SUBJECT, "This server follows a PuppetDB, so Puppet Server needs no change");
        } else if must_be_wired {
            let fix = "Create a token on the Sources page, and run the `thenward connect` command that it shows";
            findings.problem(SUBJECT, format!("Nothing in {} names {our_url}", confdir.display()), fix);
        }
        return Ok(());
    }

    let mut is_sound = true;
    let mut problem = |message: &str, fix: &str| {
        is_sound = false;
        findings.problem(SUBJECT, message, fix);
    };
    if setting("storeconfigs") != "true" {
        problem("Catalogs are not sent", "Set storeconfigs = true under [server] in puppet.conf");
    }
    if !reports_to("puppetdb") {
        problem("Reports are not sent", "Add puppetdb to reports under [server] in puppet.conf");
    }
    if !sends_facts(confdir) {
        let fix = "Put this in routes.yaml: server: { facts: { terminus: puppetdb, cache: json } }";
        problem("Facts are not sent", fix);
    }
    let certname = setting("certname");
    if !certname.is_empty() && !start.compilers.iter().any(|name| name.eq_ignore_ascii_case(certname)) {
        let message = format!("{certname} is refused, since it is not named as a compiler");
        problem(&message, "Add it to compilers under [server], and restart Thenward");
    }
    if is_secondary && terminus.get_from(Some("main"), "command_broadcast") != Some("true") {
        problem("Commands go only to the other PuppetDB", "Set command_broadcast = true in puppetdb.conf");
    }
    if is_secondary && !config.commands.hides_refusals() {
        problem(
            "A command that Thenward refuses would fail a compile",
            "Remove beside_puppetdb = false from [commands]",
        );
    }
    if is_sound {
        findings.ok(SUBJECT, format!("{} sends facts, catalogs and reports here", confdir.display()));
    }
    Ok(())
}

/// Whether `routes.yaml` sends facts to the PuppetDB terminus.
fn sends_facts(confdir: &Path) -> bool {
    let Ok(text) = read_text(&confdir.join("routes.yaml")) else { return false };
    let routes: serde_json::Value = thenward_model::yaml::read(&text).unwrap_or_default();
    ["server", "master"].iter().any(|mode| routes[mode]["facts"]["terminus"] == "puppetdb")
}
