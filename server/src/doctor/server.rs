//! The doctor's checks of this server.

use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::MetadataExt;

use chrono::{TimeDelta, Utc};
use thenward_agent::dns;
use thenward_model::access::account::{SignIn, User};
use thenward_model::ca::expiry::{Expiry, ExpiryKind};
use thenward_model::core::rights::Access;
use thenward_model::core::server::{parse_domain, srv_certificate_name};
use thenward_model::core::text::{count, duration};
use thenward_pki::Issued;
use thenward_services::{Actor, Application, Services};
use thenward_store::Store;

use super::{Findings, NETWORK_TIMEOUT, local_address};
use crate::config::{Config, read_text};
use crate::data::{CHAIN_FILE, DataFolder};
use crate::listeners::fleet::tls::ServerCertificates;
use crate::listeners::tls::operator_acceptor;
use crate::outbound::http;
use crate::serve::LastStart;

const LOW_DISK_BYTES: u64 = 1 << 30;
const FULL_DISK_BYTES: u64 = 16 << 20;
const MAX_CLOCK_SKEW: TimeDelta = TimeDelta::seconds(30);
/// An expiry is a problem, and not just a warning, once its alarm is for this many days or fewer.
const URGENT_ALARM_DAYS: u32 = 7;
const WEB_CERTIFICATE_NOTICE: TimeDelta = TimeDelta::days(14);
const MAX_BACKUP_AGE: TimeDelta = TimeDelta::days(2);

pub fn check_disk(data: &DataFolder, findings: &mut Findings) -> anyhow::Result<()> {
    let disk = rustix::fs::statvfs(&data.folder)?;
    let folder = data.folder.display();
    let free = disk.f_bavail * disk.f_frsize;
    let message = format!("{folder} has {} MiB free", free >> 20);
    let fix = "Free some disk space, or lower “runs” under [retention]";
    match free {
        ..FULL_DISK_BYTES => findings.problem("disk", message, fix),
        FULL_DISK_BYTES..LOW_DISK_BYTES => findings.warning("disk", message, fix),
        _ => findings.ok("disk", message),
    }
    let owner = data.folder.metadata()?.uid();
    let mut files = data.folder.read_dir()?.flatten();
    let has_other_owner = |file: std::fs::Metadata| file.is_file() && file.uid() != owner;
    if let Some(stray) = files.find(|file| file.metadata().is_ok_and(has_other_owner)) {
        findings.problem(
            "disk",
            format!("{} has a different owner from its folder", stray.path().display()),
            format!("chown -R {owner} {folder}"),
        );
    }
    Ok(())
}

/// Checks that the fleet listener answers under each of its names. It asks this machine's own listener, so that the
/// check works behind a load balancer too.
pub async fn check_names(data: &DataFolder, config: &Config, start: &LastStart, findings: &mut Findings) {
    let Some(address) = start.fleet_listen.map(local_address) else { return };
    let roots =
        [data.folder.join(CHAIN_FILE)].into_iter().chain(config.site_ca.iter().map(|site| site.ca_file.clone()));
    let roots: String = roots.filter_map(|path| read_text(&path).ok()).collect();
    let srv_domain = config.dns.srv_domain.as_deref().and_then(|domain| parse_domain(domain).ok());
    let srv_name = srv_domain.map(|domain| srv_certificate_name(&domain));
    let is_host_name = |name: &&String| name.parse::<IpAddr>().is_err();
    for name in start.names.iter().filter(is_host_name) {
        if let Err(error) = fetch_ca_certificate(name, address, &roots).await {
            let fix = "Start the server with this data folder, and look at its log if it stops";
            return findings.problem(
                "names",
                format!("The fleet listener at {address} does not answer as {name}: {error}"),
                fix,
            );
        }
        // Agents that use SRV records expect this name in the certificate, but never look it up.
        if srv_name.as_ref() == Some(name) {
            continue;
        }
        if resolves(name, config).await {
            findings.ok("names", format!("{name} resolves, and is in the fleet listener's certificate"));
        } else {
            let fix = "Add it to DNS, or put the name that nodes use first in names under [server]";
            findings.warning("names", format!("{name} does not resolve here"), fix);
        }
    }
    if start.fleet_listen.is_some_and(|address| address.ip().is_loopback()) {
        findings.warning(
            "names",
            "The fleet listener is on loopback, which no other machine can reach",
            "Set fleet_listen = \"0.0.0.0:8151\" under [server]",
        );
    }
    if start.url.starts_with("http:") && start.listen.is_some_and(|address| !address.ip().is_loopback()) {
        findings.problem(
            "web",
            format!("Passwords and tokens travel to {} in the clear", start.url),
            "Set cert_file and key_file under [web], or url if a proxy does TLS",
        );
    }
}

async fn resolves(name: &str, config: &Config) -> bool {
    match config.dns.server.as_deref().and_then(|server| dns::read_server(server).ok()) {
        Some(server) => dns::has_address(name, server).await,
        None => matches!(tokio::time::timeout(NETWORK_TIMEOUT, tokio::net::lookup_host((name, 0))).await, Ok(Ok(_))),
    }
}

/// Makes one request to the fleet listener at `address`, which must prove with `roots` that it is `name`.
async fn fetch_ca_certificate(name: &str, address: SocketAddr, roots: &str) -> Result<(), String> {
    let mut builder = reqwest::Client::builder()
        .no_proxy()
        .timeout(NETWORK_TIMEOUT)
        .resolve(name, address)
        .tls_built_in_root_certs(false);
    for root in reqwest::Certificate::from_pem_bundle(roots.as_bytes()).unwrap_or_default() {
        builder = builder.add_root_certificate(root);
    }
    let client = builder.build().map_err(http::root_cause)?;
    let request = client.get(format!("https://{name}:{}/puppet-ca/v1/certificate/ca", address.port()));
    request.send().await.and_then(reqwest::Response::error_for_status).map_err(http::root_cause)?;
    Ok(())
}

/// Compares this machine's own clock with the others that Thenward can see.
pub async fn check_clock(store: &Store, findings: &mut Findings) -> anyhow::Result<()> {
    let mut db = store.read();
    let last_id = db.event_last_id().await?;
    let last_event = db.event(last_id, None).await?;
    // Only an event in the future says anything about a clock.
    let event_skew = last_event.map(|event| event.at - Utc::now()).filter(|ahead| *ahead > TimeDelta::zero());
    let skews = [
        ("The database's clock", Some(db.clock().await? - Utc::now())),
        ("The newest event", event_skew),
        ("Puppet Server's clock, by its last reports,", db.compiler_clock_skew().await?),
    ];
    let mut all_agree = true;
    for (source, skew) in skews {
        let Some(skew) = skew.filter(|skew| skew.abs() > MAX_CLOCK_SKEW) else { continue };
        all_agree = false;
        let length = duration(skew.abs().to_std()?);
        let side = if skew > TimeDelta::zero() { "ahead of" } else { "behind" };
        let fix = "Run NTP on both: timedatectl set-ntp true";
        findings.problem("clock", format!("{source} is {length} {side} this machine"), fix);
    }
    if all_agree {
        findings.ok("clock", "The clock agrees with the database, the event log and the last reports");
    }
    Ok(())
}

/// Checks the files of `[site_ca]`, and reports each certificate or CRL that will soon expire.
pub async fn check_certificates(
    application: &Application,
    config: &Config,
    findings: &mut Findings,
) -> anyhow::Result<()> {
    if let Err(error) = ServerCertificates::new(application, config.site_ca.clone()) {
        findings.problem("certificates", error, "Correct the files that [site_ca] names");
    }
    let alarms = application.expiries.alarms().await?;
    let (of_nodes, others): (Vec<Expiry>, _) = alarms.into_iter().partition(|expiry| expiry.kind == ExpiryKind::Node);
    for expiry in &others {
        let message = format!("{} expires on {}", expiry.subject(), expiry.expires_at.unwrap_or_default().format("%F"));
        let fix = "See Certificates, Expiry. `thenward ca extend` renews this CA with the same key";
        if expiry.alarm.is_none_or(|days| days <= URGENT_ALARM_DAYS) {
            findings.problem("certificates", message, fix);
        } else {
            findings.warning("certificates", message, fix);
        }
    }
    if !of_nodes.is_empty() {
        let message = format!("{} will not renew in time", count(of_nodes.len(), "node"));
        findings.warning("certificates", message, "Run the workflow renew on them");
    } else if others.is_empty() {
        findings.ok("certificates", "No certificate needs manual renewal within 90 days");
    }
    Ok(())
}

/// Checks the operator listener's certificate, if it has one.
pub fn check_web_certificate(config: &Config, findings: &mut Findings) {
    let Some(path) = &config.web.cert_file else { return };
    let pem = match operator_acceptor(&config.web).and_then(|_| read_text(path)) {
        Ok(pem) => pem,
        Err(error) => return findings.problem("web", error, "Correct the files that [web] names"),
    };
    match Issued::read(&pem).map(|issued| issued.peer.expires_at) {
        Ok(expires_at) if expires_at - Utc::now() < WEB_CERTIFICATE_NOTICE => {
            let message = format!("{} expires on {}", path.display(), expires_at.format("%F"));
            findings.problem("web", message, "Replace the certificate. The server needs no restart");
        }
        _ => findings.ok("web", "The operator listener's certificate matches its key"),
    }
}

pub async fn check_backup(application: &Application, findings: &mut Findings) -> anyhow::Result<()> {
    match application.last_backup().await? {
        Some(at) if application.core.now() - at < MAX_BACKUP_AGE => {
            findings.ok("backup", format!("The last backup was made on {}", at.format("%F")));
        }
        _ => findings.warning(
            "backup",
            "No backup has been made in two days",
            "Run `thenward backup FILE` each day, and copy the file elsewhere",
        ),
    }
    Ok(())
}

/// Warns if people use the server, and none of them is an admin who can sign in.
pub async fn check_admins(services: &Services, findings: &mut Findings) -> anyhow::Result<()> {
    let mut people = services.accounts.users(&Actor::CommandLine).await?;
    people.retain(|user| user.sign_in != SignIn::Service);
    let is_able_admin =
        |user: &User| user.rights.access == Access::Admin && user.sign_in != SignIn::Invited && !user.suspended;
    if !people.is_empty() && !people.iter().any(is_able_admin) {
        let fix = "Use the link that an admin was given, or run `thenward user recover NAME` for a new one";
        findings.warning("users", "No admin can sign in", fix);
    }
    Ok(())
}

/// Warns while the service account that an upgrade added still owns something.
pub async fn check_former_users(services: &Services, findings: &mut Findings) -> anyhow::Result<()> {
    let counts = services.accounts.owned_counts(&Actor::CommandLine).await?;
    if let Some(name) = &counts.former_users {
        let things = count(counts.users[name], "thing");
        let message =
            format!("The service account {name} owns {things} whose creator had been removed before the upgrade");
        let fix = format!("See `thenward owned list --user {name}`. Hand over what is needed, and remove the account");
        findings.warning("owners", message, fix);
    }
    Ok(())
}

pub async fn check_automation(services: &Services, findings: &mut Findings) -> anyhow::Result<()> {
    if let Some(pause) = services.triggers.automation(&Actor::CommandLine).await?.paused {
        let who = if pause.by == thenward_services::RESTORE { "Restoring a backup" } else { &pause.by };
        let message = format!("{who} paused automation on {}", pause.at.format("%F"));
        findings.warning("automation", message, "Resume it on the Triggers page");
    }
    Ok(())
}
