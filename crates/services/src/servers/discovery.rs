//! The SRV records that the site should have, and how those that it has compare with its certificates.

use thenward_model::ca::certificate::CertificateState;
use thenward_model::core::server::Severity::{Ok as Fine, Problem, Warning};
use thenward_model::core::server::{
    CA_SERVICE, Compiler, Discovery, DnsFinding, OWN_SERVICE, PUPPET_SERVICE, Profile, Severity, SrvRecord, shared_name,
};

use crate::{Actor, Result, Services};

const PUPPET_PORT: u16 = 8140;

#[async_trait::async_trait]
pub trait NameService: Send + Sync {
    /// None at all is no error. An error is for people to read.
    async fn records(&self, name: &str) -> Result<Vec<SrvRecord>, String>;
}

pub struct DnsSettings {
    pub srv_domain: String,
    pub service: Box<dyn NameService>,
    /// Whether Puppet's CA is the site's own, and not us.
    pub has_site_ca: bool,
}

/// Those that DNS should lead to.
struct Site<'a> {
    domain: &'a str,
    servers: Vec<&'a Profile>,
    compilers: &'a [Compiler],
}

impl Services {
    pub async fn discovery(&self, actor: &Actor) -> Result<Discovery> {
        let servers = self.servers(actor).await?;
        let compilers = self.compilers(actor).await?;
        let dns = self.settings.dns.as_ref();
        let is_any_running = servers.iter().any(|server| server.state.is_running());
        let servers =
            servers.iter().filter(|server| server.state.is_running() || !is_any_running).map(|server| &server.profile);
        let domain = dns.map_or("example.com", |dns| &dns.srv_domain);
        let site = Site { domain, servers: servers.collect(), compilers: &compilers };
        let has_site_ca = dns.is_some_and(|dns| dns.has_site_ca);
        let mut findings = Vec::new();
        if let Some(DnsSettings { service, .. }) = dns {
            let names = [OWN_SERVICE, CA_SERVICE, PUPPET_SERVICE].map(|service| format!("{service}.{domain}"));
            let (own, ca, puppet) =
                tokio::join!(service.records(&names[0]), service.records(&names[1]), service.records(&names[2]));
            findings.extend(judge(&names[0], own, |records| site.judge_own(&names[0], records, true)));
            if !has_site_ca {
                findings.extend(judge(&names[1], ca, |records| site.judge_own(&names[1], records, false)));
            }
            findings.extend(judge(&names[2], puppet, |records| site.judge_compilers(&names[2], records)));
            findings.sort_by_key(|finding| finding.severity);
        }
        let urls: Vec<_> = site.addresses().iter().map(|(name, port)| format!("https://{name}:{port}")).collect();
        Ok(Discovery {
            srv_domain: dns.map(|dns| dns.srv_domain.clone()),
            records: site.zone(has_site_ca || self.site_ca.is_trusted()),
            puppet_conf: format!("[main]\nuse_srv_records = true\nsrv_domain = {domain}\n"),
            puppetdb_conf: format!("[main]\nserver_urls = {}\n", urls.join(",")),
            agent_options: format!("--server srv:{domain}"),
            findings,
        })
    }
}

impl Site<'_> {
    fn addresses(&self) -> std::collections::BTreeSet<(&str, u16)> {
        self.servers.iter().filter_map(|server| Some((server.names.first()?.as_str(), server.fleet_port))).collect()
    }

    fn zone(&self, has_site_ca: bool) -> String {
        let line = |service: &str, (target, port): (&str, u16)| {
            format!("{service}.{}. 300 IN SRV 0 10 {port} {target}.\n", self.domain)
        };
        let services = [OWN_SERVICE, CA_SERVICE].into_iter().take(if has_site_ca { 1 } else { 2 });
        let own = services.flat_map(|service| self.addresses().into_iter().map(move |address| line(service, address)));
        let names: std::collections::BTreeSet<_> =
            self.compilers.iter().map(|compiler| compiler.name.as_str()).collect();
        own.chain(names.into_iter().map(|name| line(PUPPET_SERVICE, (name, PUPPET_PORT)))).collect()
    }

    /// Puppet checks a certificate against the record's target, and our agent against the name that the servers share.
    fn judge_own(&self, name: &str, records: &[SrvRecord], is_for_our_agent: bool) -> Vec<DnsFinding> {
        let is_its = |server: &Profile, record: &SrvRecord| {
            server.fleet_port == record.port && server.names.contains(&record.target)
        };
        let shared = shared_name(self.domain);
        let of_record = |record: &SrvRecord| match self.servers.iter().find(|server| is_its(server, record)) {
            Some(server) if is_for_our_agent && !server.names.contains(&shared) => finding(
                Problem,
                format!("{name} names {}, whose certificate lacks {shared}", record.target),
                "Give that server the same srv_domain under [dns], and restart it",
            ),
            Some(server) => finding(Fine, format!("{name} names {}, which is {}", record.target, server.name), ""),
            None => finding(
                if is_for_our_agent { Warning } else { Problem },
                format!(
                    "{name} names {0}:{1}, and no running server has that port with {0} in its certificate",
                    record.target, record.port
                ),
                "Start that server, add the name to its names under [server], or remove the record",
            ),
        };
        let left_out = self.servers.iter().filter(|server| !records.iter().any(|record| is_its(server, record)));
        let left_out = left_out
            .map(|server| finding(Warning, format!("{name} leaves out the server {}", server.name), "Add its record"));
        records.iter().map(of_record).chain(left_out).collect()
    }

    fn judge_compilers(&self, name: &str, records: &[SrvRecord]) -> Vec<DnsFinding> {
        let is_its = |compiler: &Compiler, SrvRecord { target, .. }: &SrvRecord| {
            let alt_names = compiler.certificate.iter().flat_map(|certificate| &certificate.alt_names);
            alt_names.chain([&compiler.name]).any(|name| covers(name, target))
        };
        let of_record = |record: &SrvRecord| {
            let found = self.compilers.iter().filter(|compiler| is_its(compiler, record));
            let found =
                found.min_by_key(|it| it.certificate.as_ref().is_none_or(|it| it.state != CertificateState::Signed));
            let named = format!("{name} names {}", record.target);
            match found.map(|compiler| (&compiler.name, compiler.certificate.as_ref().map(|it| it.state))) {
                Some((compiler, Some(CertificateState::Signed))) => {
                    finding(Fine, format!("{named}, which the certificate of {compiler} has"), "")
                }
                Some((compiler, Some(state))) => finding(
                    Problem,
                    format!("{named}, and the certificate of {compiler} is {state}"),
                    "Give it a new one, or remove the record",
                ),
                _ if self.compilers.iter().any(|compiler| compiler.certificate.is_none()) => finding(
                    Warning,
                    format!("{named}, which cannot be checked, since a compiler's certificate is not on record"),
                    "Sign its request here, or set url under [site_ca]",
                ),
                _ => finding(
                    Problem,
                    format!("{named}, which no compiler's certificate has"),
                    "Name it in compilers under [server], or give it a certificate with that name in dns_alt_names",
                ),
            }
        };
        let left_out = self.compilers.iter().filter(|compiler| !records.iter().any(|record| is_its(compiler, record)));
        let left_out =
            left_out.map(|compiler| finding(Warning, format!("{name} leaves out {}", compiler.name), "Add its record"));
        records.iter().map(of_record).chain(left_out).collect()
    }
}

/// What holds of any service, and then what `more` says of its records.
fn judge(
    name: &str,
    answer: Result<Vec<SrvRecord>, String>,
    more: impl FnOnce(&[SrvRecord]) -> Vec<DnsFinding>,
) -> Vec<DnsFinding> {
    match answer {
        Err(why) => vec![finding(
            Problem,
            format!("{name} cannot be looked up: {why}"),
            "Check this machine's resolver, or set server under [dns]",
        )],
        Ok(records) if records.is_empty() => {
            vec![finding(Problem, format!("{name} has no SRV record"), "Add those that the Servers page lists")]
        }
        Ok(records) => {
            let nowhere = records.iter().filter(|record| record.addresses.is_empty());
            let nowhere = nowhere.map(|record| {
                finding(
                    Problem,
                    format!("{name} names {}, which has no address", record.target),
                    "Add an A or AAAA record",
                )
            });
            nowhere.chain(more(&records)).collect()
        }
    }
}

fn covers(alt_name: &str, host: &str) -> bool {
    let alt_name = alt_name.to_ascii_lowercase();
    alt_name == host
        || alt_name
            .strip_prefix("*.")
            .is_some_and(|domain| host.split_once('.').is_some_and(|(_, rest)| rest == domain))
}

fn finding(severity: Severity, message: String, fix: &str) -> DnsFinding {
    DnsFinding { severity, message, fix: Some(fix.to_owned()).filter(|fix| !fix.is_empty()) }
}
