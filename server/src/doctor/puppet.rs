//! The doctor's checks of how Puppet Server is wired to us.

use std::path::{Path, PathBuf};

use chrono::{TimeDelta, Utc};
use ini::Ini;
use thenward_model::ca::certificate::{CertificateFilter, CertificateState};
use thenward_model::core::list::Paging;
use thenward_services::{Actor, Services};

use super::Chart;
use crate::config::{Config, read_text};
use crate::serve::LastStart;

const SUBJECT: &str = "puppet";
/// Each confdir, and what is beside it on a Puppet Server.
const USUAL: [(&str, &str); 2] =
    [("/etc/puppetlabs/puppet", "/etc/puppetlabs/puppetserver"), ("/etc/puppet", "/etc/puppet/puppetserver")];

/// By what they have sent, wherever they are.
pub async fn check_compilers(
    services: &Services,
    config: &Config,
    start: &LastStart,
    chart: &mut Chart,
) -> anyhow::Result<()> {
    if start.compilers.is_empty() && config.puppetdb.is_none() {
        chart.warning(
            SUBJECT,
            "No Puppet Server may send anything here",
            "Put the names in their certificates in compilers under [server]",
        );
    }
    let heard = services.compilers(&Actor::CommandLine).await?;
    for name in &start.compilers {
        let signed = CertificateFilter { state: Some(CertificateState::Signed), ..CertificateFilter::named(name) };
        let has_certificate = config.site_ca.is_some()
            || services.certificates(&Actor::CommandLine, &signed, &Paging::first(1)).await?.total > 0;
        match heard.iter().find(|compiler| compiler.name == *name).and_then(|compiler| compiler.last_contact) {
            _ if !has_certificate => {
                chart.problem(
                    SUBJECT,
                    format!("{name} has no certificate from this CA"),
                    "Sign its request, import your CA with `thenward ca import`, or name that CA under [site_ca]",
                );
            }
            Some(at) if Utc::now() - at < TimeDelta::hours(2) => {
                chart.ok(SUBJECT, format!("{name} last sent at {}", at.format("%F %R UTC")))
            }
            _ => chart.warning(
                SUBJECT,
                format!("{name} has sent nothing in two hours"),
                "Apply the class thenward::puppet_server to it, and restart it",
            ),
        }
    }
    Ok(())
}

pub fn check_files(given: Option<PathBuf>, config: &Config, start: &LastStart, chart: &mut Chart) {
    let usual = || USUAL.iter().find(|(_, beside)| Path::new(beside).exists()).map(|(confdir, _)| confdir.into());
    let Some(confdir) = given.or_else(usual) else { return };
    if let Err(error) = check_wiring(&confdir, config, start, chart) {
        chart.problem(SUBJECT, error, "Name Puppet Server's confdir with --puppet-confdir");
    }
}

fn check_wiring(confdir: &Path, config: &Config, start: &LastStart, chart: &mut Chart) -> anyhow::Result<()> {
    let optional =
        |name: &str| Some(confdir.join(name)).filter(|path| path.exists()).map(|path| read_ini(&path)).transpose();
    let puppet = read_ini(&confdir.join("puppet.conf"))?;
    let terminus = optional("puppetdb.conf")?.unwrap_or_default();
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
    let is_only = lists_us("server_urls");
    let is_beside = lists_us("submit_only_server_urls");
    let ours = format!("https://{}:{port}", start.names[0]);
    let routes = read_text(&confdir.join("routes.yaml"))
        .ok()
        .and_then(|text| thenward_wire::yaml::read(&text).ok())
        .unwrap_or_default();
    let sends_facts = ["server", "master"].iter().any(|mode| routes[mode]["facts"]["terminus"] == "puppetdb");

    if !is_only && !is_beside {
        match reports_to("http") && is_ours(setting("reporturl")) {
            true => chart.ok(SUBJECT, format!("{} sends reports here, and no facts or catalogs", confdir.display())),
            false if config.puppetdb.is_some() => {
                chart.ok(SUBJECT, "This server follows a PuppetDB, so Puppet Server needs no change")
            }
            false => chart.problem(
                SUBJECT,
                format!("Nothing in {} names {ours}", confdir.display()),
                format!("Set server_urls = {ours} under [main] in puppetdb.conf"),
            ),
        }
        return Ok(());
    }
    let certname = setting("certname");
    let faults = [
        (
            setting("storeconfigs") != "true",
            "Catalogs are not sent".to_owned(),
            "Set storeconfigs = true under [server] in puppet.conf",
        ),
        (
            !reports_to("puppetdb"),
            "Reports are not sent".into(),
            "Add puppetdb to reports under [server] in puppet.conf",
        ),
        (
            !sends_facts,
            "Facts are not sent".into(),
            "Put this in routes.yaml: server: { facts: { terminus: puppetdb, cache: json } }",
        ),
        (
            !certname.is_empty() && !start.compilers.iter().any(|name| name.eq_ignore_ascii_case(certname)),
            format!("{certname} is refused, since it is not named as a compiler"),
            "Add it to compilers under [server], and restart Thenward",
        ),
        (
            is_beside && terminus.get_from(Some("main"), "command_broadcast") != Some("true"),
            "Commands go only to the other PuppetDB".into(),
            "Set command_broadcast = true in puppetdb.conf",
        ),
        (
            is_beside && !config.commands.beside_puppetdb,
            "A refusal here would fail a compile".into(),
            "Set beside_puppetdb = true under [commands]",
        ),
    ];
    if faults.iter().all(|(is_there, ..)| !is_there) {
        chart.ok(SUBJECT, format!("{} sends facts, catalogs and reports here", confdir.display()));
    }
    faults
        .into_iter()
        .filter(|(is_there, ..)| *is_there)
        .for_each(|(_, message, fix)| chart.problem(SUBJECT, message, fix));
    Ok(())
}

fn read_ini(path: &Path) -> anyhow::Result<Ini> {
    let lines: Vec<_> = read_text(path)?.lines().map(|line| line.trim().to_owned()).collect();
    Ini::load_from_str_noescape(&lines.join("\n"))
        .map_err(|error| anyhow::anyhow!("Cannot read {}: {error}", path.display()))
}
