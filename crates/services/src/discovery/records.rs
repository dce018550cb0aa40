//! Writes the SRV records that a site should have, and compares those that it has with its certificates.

use std::collections::BTreeSet;

use thenward_model::ca::certificate::CertificateState;
use thenward_model::core::server::{
    CA_SERVICE, Compiler, DnsFinding, PUPPET_SERVICE, Profile, Severity, SrvRecord, THENWARD_SERVICE,
    srv_certificate_name,
};

use super::DnsSettings;

const PUPPET_PORT: u16 = 8140;

/// The servers and compilers that DNS should lead to.
pub struct Site<'a> {
    pub domain: &'a str,
    pub servers: Vec<&'a Profile>,
    pub compilers: &'a [Compiler],
}

/// A program that finds Thenward's servers through SRV records.
#[derive(Clone, Copy, PartialEq)]
enum Client {
    /// Thenward's agent checks a server's certificate against the name that all the servers share.
    Agent,
    /// Puppet checks a server's certificate against the record's target.
    Puppet,
}

impl Site<'_> {
    /// The name and port at which nodes reach each of Thenward's servers.
    pub fn addresses(&self) -> BTreeSet<(&str, u16)> {
        self.servers.iter().filter_map(|server| Some((server.names.first()?.as_str(), server.fleet_port))).collect()
    }

    /// Writes the records as lines for a zone file. A site with its own CA gets no record for the CA service.
    pub fn zone(&self, has_site_ca: bool) -> String {
        let mut zone = String::new();
        let mut add_record = |service: &str, target: &str, port: u16| {
            zone += &format!("{service}.{}. 300 IN SRV 0 10 {port} {target}.\n", self.domain);
        };
        let own_services: &[&str] = if has_site_ca { &[THENWARD_SERVICE] } else { &[THENWARD_SERVICE, CA_SERVICE] };
        for service in own_services {
            for (target, port) in self.addresses() {
                add_record(service, target, port);
            }
        }
        let compilers: BTreeSet<_> = self.compilers.iter().map(|compiler| compiler.name.as_str()).collect();
        for compiler in compilers {
            add_record(PUPPET_SERVICE, compiler, PUPPET_PORT);
        }
        zone
    }

    /// Looks up the site's records, and gives what is right and wrong with them, sorted by severity.
    pub async fn check(&self, dns: &DnsSettings) -> Vec<DnsFinding> {
        let own_name = format!("{THENWARD_SERVICE}.{}", self.domain);
        let ca_name = format!("{CA_SERVICE}.{}", self.domain);
        let puppet_name = format!("{PUPPET_SERVICE}.{}", self.domain);
        let service = &dns.service;
        let (own, ca, puppet) =
            tokio::join!(service.records(&own_name), service.records(&ca_name), service.records(&puppet_name));

        let mut findings = check_answer(&own_name, own, |found| self.check_servers(&own_name, found, Client::Agent));
        if !dns.has_site_ca {
            findings.extend(check_answer(&ca_name, ca, |found| self.check_servers(&ca_name, found, Client::Puppet)));
        }
        findings.extend(check_answer(&puppet_name, puppet, |found| self.check_compilers(&puppet_name, found)));
        findings.sort_by_key(|finding| finding.severity);
        findings
    }

    /// Checks that each record of `name` leads to one of Thenward's servers, and that each server has a record.
    fn check_servers(&self, name: &str, records: &[SrvRecord], client: Client) -> Vec<DnsFinding> {
        let mut findings: Vec<_> =
            records.iter().map(|record| self.check_server_record(name, record, client)).collect();
        for server in &self.servers {
            if !records.iter().any(|record| leads_to_server(record, server)) {
                let message = format!("{name} leaves out the server {}", server.name);
                findings.push(fault(Severity::Warning, message, "Add an SRV record for that server"));
            }
        }
        findings
    }

    fn check_server_record(&self, name: &str, record: &SrvRecord, client: Client) -> DnsFinding {
        let SrvRecord { target, port, .. } = record;
        let Some(server) = self.servers.iter().find(|server| leads_to_server(record, server)) else {
            let severity = match client {
                Client::Agent => Severity::Warning,
                Client::Puppet => Severity::Problem,
            };
            let message = format!(
                "{name} names {target}:{port}, and no running server has that port with {target} in its certificate"
            );
            let fix = "Start that server, add the name to its names under [server], or remove the record";
            return fault(severity, message, fix);
        };
        let shared = srv_certificate_name(self.domain);
        if client == Client::Agent && !server.names.contains(&shared) {
            let message = format!("{name} names {target}, whose certificate lacks {shared}");
            let fix = "Give that server the same srv_domain under [dns], and restart it";
            return fault(Severity::Problem, message, fix);
        }
        correct(format!("{name} names {target}, which is {}", server.name))
    }

    /// Checks that each record of `name` leads to a compiler, and that each compiler has a record.
    fn check_compilers(&self, name: &str, records: &[SrvRecord]) -> Vec<DnsFinding> {
        let mut findings: Vec<_> = records.iter().map(|record| self.check_compiler_record(name, record)).collect();
        for compiler in self.compilers {
            if !records.iter().any(|record| leads_to_compiler(record, compiler)) {
                let message = format!("{name} leaves out {}", compiler.name);
                findings.push(fault(Severity::Warning, message, "Add an SRV record for that compiler"));
            }
        }
        findings
    }

    fn check_compiler_record(&self, name: &str, record: &SrvRecord) -> DnsFinding {
        let state_of = |compiler: &Compiler| compiler.certificate.as_ref().map(|certificate| certificate.state);
        let candidates = self.compilers.iter().filter(|compiler| leads_to_compiler(record, compiler));
        // If several compilers have the name, one whose certificate is signed is preferred.
        let best = candidates.min_by_key(|compiler| state_of(compiler) != Some(CertificateState::Signed));
        let opening = format!("{name} names {}", record.target);
        match best.and_then(|compiler| Some((&compiler.name, state_of(compiler)?))) {
            Some((compiler, CertificateState::Signed)) => {
                correct(format!("{opening}, which the certificate of {compiler} has"))
            }
            Some((compiler, state)) => fault(
                Severity::Problem,
                format!("{opening}, and the certificate of {compiler} is {state}"),
                "Give the compiler a new certificate, or remove the record",
            ),
            None if self.compilers.iter().any(|compiler| compiler.certificate.is_none()) => fault(
                Severity::Warning,
                format!("{opening}, which cannot be checked, since a compiler's certificate is not on record"),
                "Sign the compiler's request here, or set url under [site_ca]",
            ),
            None => fault(
                Severity::Problem,
                format!("{opening}, which no compiler's certificate has"),
                "Add the Puppet Server to compilers under [server], or give it a certificate with that name in \
                 dns_alt_names",
            ),
        }
    }
}

/// Checks what every service needs: records, whose targets have addresses. Then `check_records` adds its own findings.
fn check_answer(
    name: &str,
    answer: Result<Vec<SrvRecord>, String>,
    check_records: impl FnOnce(&[SrvRecord]) -> Vec<DnsFinding>,
) -> Vec<DnsFinding> {
    let records = match answer {
        Ok(records) => records,
        Err(why) => {
            let fix = "Check this machine's resolver, or set server under [dns]";
            return vec![fault(Severity::Problem, format!("{name} cannot be looked up: {why}"), fix)];
        }
    };
    if records.is_empty() {
        let fix = "Add the SRV records that the Servers page lists";
        return vec![fault(Severity::Problem, format!("{name} has no SRV record"), fix)];
    }
    let mut findings = Vec::new();
    for record in records.iter().filter(|record| record.addresses.is_empty()) {
        let message = format!("{name} names {}, which has no address", record.target);
        findings.push(fault(Severity::Problem, message, "Add an A or AAAA record"));
    }
    findings.extend(check_records(&records));
    findings
}

fn leads_to_server(record: &SrvRecord, server: &Profile) -> bool {
    server.fleet_port == record.port && server.names.contains(&record.target)
}

fn leads_to_compiler(record: &SrvRecord, compiler: &Compiler) -> bool {
    let alt_names = compiler.certificate.iter().flat_map(|certificate| &certificate.alt_names);
    alt_names.chain([&compiler.name]).any(|name| is_valid_for(name, &record.target))
}

/// Whether a name in a certificate, which may be a wildcard, is valid for `host`.
fn is_valid_for(certified_name: &str, host: &str) -> bool {
    let certified_name = certified_name.to_ascii_lowercase();
    let wildcard_domain = certified_name.strip_prefix("*.");
    let host_domain = host.split_once('.').map(|(_, domain)| domain);
    certified_name == host || (wildcard_domain.is_some() && wildcard_domain == host_domain)
}

/// Makes a finding about a record that is as it should be.
fn correct(message: String) -> DnsFinding {
    DnsFinding { severity: Severity::Ok, message, fix: None }
}

/// Makes a finding about something that a person should fix.
fn fault(severity: Severity, message: String, fix: &str) -> DnsFinding {
    DnsFinding { severity, message, fix: Some(fix.to_owned()) }
}
