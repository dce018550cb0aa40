//! The doctor's checks of this server.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use chrono::{TimeDelta, Utc};
use thenward_agent::dns;
use thenward_model::ca::expiry::{Expiry, ExpiryKind};
use thenward_model::core::server::{read_domain, shared_name};
use thenward_model::core::text::{count, duration};
use thenward_pki::Issued;
use thenward_services::{Actor, Services};
use thenward_store::Store;

use super::Chart;
use crate::config::{Config, read_text};
use crate::data::{CHAIN, Data};
use crate::outbound;
use crate::serve::LastStart;

const PATIENCE: Duration = Duration::from_secs(5);
const LITTLE_ROOM: u64 = 1 << 30;
const NO_ROOM: u64 = 16 << 20;
const SKEW: TimeDelta = TimeDelta::seconds(30);

pub fn check_disk(data: &Data, chart: &mut Chart) -> anyhow::Result<()> {
    let disk = rustix::fs::statvfs(&data.folder)?;
    let folder = data.folder.display();
    let free = disk.f_bavail * disk.f_frsize;
    let message = format!("{folder} has {} MiB free", free >> 20);
    let fix = "Make room, or shorten runs under [retention]";
    match free {
        ..NO_ROOM => chart.problem("disk", message, fix),
        NO_ROOM..LITTLE_ROOM => chart.warning("disk", message, fix),
        _ => chart.ok("disk", message),
    }
    let owner = data.folder.metadata()?.uid();
    let mut files = data.folder.read_dir()?.flatten();
    if let Some(stray) = files.find(|file| file.metadata().is_ok_and(|it| it.is_file() && it.uid() != owner)) {
        chart.problem(
            "disk",
            format!("{} belongs to another user than its folder", stray.path().display()),
            format!("chown -R {owner} {folder}"),
        );
    }
    Ok(())
}

/// Asks this machine's own listener under each name, so that it works behind a load balancer too.
pub async fn check_names(data: &Data, config: &Config, start: &LastStart, chart: &mut Chart) {
    let Some(address) = start.fleet_listen.map(from_here) else { return };
    let roots = [data.folder.join(CHAIN)].into_iter().chain(config.site_ca.iter().map(|site| site.ca_file.clone()));
    let roots: String = roots.filter_map(|path| read_text(&path).ok()).collect();
    let is_a_name = |name: &&String| name.parse::<std::net::IpAddr>().is_err();
    for name in start.names.iter().filter(is_a_name) {
        if let Err(error) = greet(name, address, &roots).await {
            let fix = "Start the server with this data folder, and look at its log if it stops";
            return chart.problem(
                "names",
                format!("The fleet listener at {address} does not answer as {name}: {error}"),
                fix,
            );
        }
        // Agents that use SRV records ask for it, and never look it up.
        if config
            .dns
            .srv_domain
            .iter()
            .flat_map(|domain| read_domain(domain))
            .any(|domain| shared_name(&domain) == *name)
        {
            continue;
        }
        match resolves(name, config).await {
            true => chart.ok("names", format!("{name} resolves, and the fleet listener's certificate has it")),
            false => chart.warning(
                "names",
                format!("{name} does not resolve here"),
                "Add it to DNS, or put the name that nodes use first in names under [server]",
            ),
        }
    }
    if start.fleet_listen.is_some_and(|address| address.ip().is_loopback()) {
        chart.warning(
            "names",
            "The fleet listener is on loopback, which no other machine can reach",
            "Set fleet_listen = \"0.0.0.0:8151\" under [server]",
        );
    }
    if start.url.starts_with("http:") && start.listen.is_some_and(|address| !address.ip().is_loopback()) {
        chart.problem(
            "web",
            format!("Passwords and tokens travel to {} in the clear", start.url),
            "Set cert_file and key_file under [web], or url if a proxy does TLS",
        );
    }
}

async fn resolves(name: &str, config: &Config) -> bool {
    match config.dns.server.as_deref().and_then(|server| dns::read_server(server).ok()) {
        Some(server) => dns::has_address(name, server).await,
        None => matches!(tokio::time::timeout(PATIENCE, tokio::net::lookup_host((name, 0))).await, Ok(Ok(_))),
    }
}

async fn greet(name: &str, address: SocketAddr, roots: &str) -> Result<(), String> {
    let roots = reqwest::Certificate::from_pem_bundle(roots.as_bytes()).unwrap_or_default().into_iter();
    let builder =
        reqwest::Client::builder().no_proxy().timeout(PATIENCE).resolve(name, address).tls_built_in_root_certs(false);
    let client =
        roots.fold(builder, |builder, root| builder.add_root_certificate(root)).build().map_err(outbound::cause)?;
    let request = client.get(format!("https://{name}:{}/puppet-ca/v1/certificate/ca", address.port()));
    request.send().await.and_then(reqwest::Response::error_for_status).map(drop).map_err(outbound::cause)
}

fn from_here(address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, address.port()).into() } else { address }
}

pub async fn check_clock(store: &Store, chart: &mut Chart) -> anyhow::Result<()> {
    let mut db = store.read();
    let last = db.event_last_id().await?;
    let went_back =
        db.event(last, None).await?.map(|event| event.at - Utc::now()).filter(|ahead| *ahead > TimeDelta::zero());
    let others = [
        ("The database's clock", Some(db.clock().await? - Utc::now())),
        ("The newest event", went_back),
        ("Puppet Server's clock, by its last reports,", db.reports_skew().await?),
    ];
    let wrong: Vec<_> =
        others.into_iter().filter_map(|(whose, by)| Some((whose, by.filter(|by| by.abs() > SKEW)?))).collect();
    for (whose, by) in &wrong {
        let length = duration(by.abs().to_std()?);
        let side = if *by > TimeDelta::zero() { "ahead of" } else { "behind" };
        chart.problem(
            "clock",
            format!("{whose} is {length} {side} this machine"),
            "Run NTP on both: timedatectl set-ntp true",
        );
    }
    if wrong.is_empty() {
        chart.ok("clock", "It agrees with the database, the event log and the last reports");
    }
    Ok(())
}

pub async fn check_certificates(services: &Services, config: &Config, chart: &mut Chart) -> anyhow::Result<()> {
    if let Err(error) = crate::fleet::tls::Identities::new(services, config.site_ca.clone()) {
        chart.problem("certificates", error, "Mend the files that [site_ca] names");
    }
    let (of_nodes, others): (Vec<Expiry>, _) =
        services.alarms().await?.into_iter().partition(|it| it.kind == ExpiryKind::Node);
    for expiry in &others {
        let message = format!("{} expires on {}", expiry.subject(), expiry.expires_at.unwrap_or_default().format("%F"));
        let fix = "See Certificates, Expiry. `thenward ca extend` renews this CA with the same key";
        if expiry.alarm <= Some(7) {
            chart.problem("certificates", message, fix)
        } else {
            chart.warning("certificates", message, fix)
        }
    }
    match of_nodes.len() {
        0 if others.is_empty() => chart.ok("certificates", "None needs a person within 90 days"),
        0 => {}
        nodes => chart.warning(
            "certificates",
            format!("{} will not renew in time", count(nodes, "node")),
            "Run the workflow renew on them",
        ),
    }
    if let Some(path) = &config.web.cert_file {
        let read = crate::tls::for_operators(&config.web).and_then(|_| Ok(Issued::read(&read_text(path)?).ok()));
        match read.map(|issued| issued.map(|issued| issued.peer.expires_at)) {
            Err(error) => chart.problem("web", error, "Mend the files that [web] names"),
            Ok(Some(at)) if at - Utc::now() < TimeDelta::days(14) => {
                chart.problem(
                    "web",
                    format!("{} expires on {}", path.display(), at.format("%F")),
                    "Replace it. The server needs no restart",
                );
            }
            Ok(_) => chart.ok("web", "The operator listener's certificate and key go together"),
        }
    }
    Ok(())
}

pub async fn check_backup(services: &Services, chart: &mut Chart) -> anyhow::Result<()> {
    match services.last_backup().await? {
        Some(at) if Utc::now() - at < TimeDelta::days(2) => {
            chart.ok("backup", format!("The last was made on {}", at.format("%F")))
        }
        _ => chart.warning(
            "backup",
            "None has been made in two days",
            "Run `thenward backup FILE` each day, and copy the file elsewhere",
        ),
    }
    if let Some(pause) = services.automation(&Actor::CommandLine).await?.paused {
        chart.warning(
            "automation",
            format!("{} paused it on {}", pause.by, pause.at.format("%F")),
            "Resume it on the Automation page",
        );
    }
    Ok(())
}
