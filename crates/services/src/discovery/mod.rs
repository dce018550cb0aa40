//! How nodes find their servers: the site's compilers, and the SRV records that should lead to them and to Thenward.

mod compilers;
mod records;

use std::cmp::Reverse;
use std::sync::Arc;

use thenward_ca::Verifier;
use thenward_core::servers::Servers;
use thenward_core::{Actor, Core, Result};
use thenward_fleet::NodeIndex;
use thenward_model::core::rights::Permission;
use thenward_model::core::server::{Compiler, CompilerCertificate, Discovery, SrvRecord};

use self::records::Site;
use crate::areas::Areas;

/// The list of compilers is cut off here, since under `puppet apply` each node is its own compiler.
const MAX_COMPILERS: usize = 200;
/// The domain in the suggested records, for a site that has set none.
const EXAMPLE_DOMAIN: &str = "example.com";

/// Looks names up in DNS.
#[async_trait::async_trait]
pub trait NameService: Send + Sync {
    /// Gives the SRV records of `name`. Finding none is not an error. An error is a message for people to read.
    async fn records(&self, name: &str) -> Result<Vec<SrvRecord>, String>;
}

/// Where a site keeps its SRV records, and how to look them up.
pub struct DnsSettings {
    pub srv_domain: String,
    pub service: Box<dyn NameService>,
    /// Whether Puppet uses the site's own CA instead of Thenward's.
    pub has_site_ca: bool,
}

/// The use cases for compilers and SRV records.
pub struct ServiceDiscovery {
    core: Arc<Core>,
    servers: Arc<Servers>,
    index: Arc<NodeIndex>,
    verifier: Arc<Verifier>,
    dns: Option<DnsSettings>,
}

impl ServiceDiscovery {
    pub(crate) fn new(areas: &Areas, dns: Option<DnsSettings>) -> Self {
        Self {
            core: areas.core.clone(),
            servers: areas.servers.clone(),
            index: areas.fleet.index.clone(),
            verifier: areas.verifier.clone(),
            dns,
        }
    }

    /// Lists the Puppet Servers, busiest first. One that the config file names is listed before it has sent anything.
    pub async fn compilers(&self, actor: &Actor) -> Result<Vec<Compiler>> {
        actor.require(Permission::Read)?;
        let mut compilers = compilers::summarize(&self.index.snapshot().await?, &self.core.names().compilers);
        compilers.sort_by_key(|compiler| Reverse(compiler.nodes));
        compilers.truncate(MAX_COMPILERS);
        for compiler in &mut compilers {
            let last_issued = self.core.read().certificate_last_issued(&compiler.name).await?;
            compiler.certificate = last_issued.map(|certificate| CompilerCertificate {
                state: certificate.state,
                alt_names: certificate.claims.alt_names,
                expires_at: certificate.expires_at,
            });
        }
        Ok(compilers)
    }

    /// Gives the SRV records and settings that the site should have, and checks the records that it does have.
    pub async fn discovery(&self, actor: &Actor) -> Result<Discovery> {
        let mut servers = self.servers.servers(actor).await?;
        let compilers = self.compilers(actor).await?;
        // The command line may ask while no server runs, and then the stopped ones stand in.
        if servers.iter().any(|server| server.state.is_running()) {
            servers.retain(|server| server.state.is_running());
        }
        let dns = self.dns.as_ref();
        let domain = dns.map_or(EXAMPLE_DOMAIN, |dns| &dns.srv_domain);
        let profiles = servers.iter().map(|server| &server.profile).collect();
        let site = Site { domain, servers: profiles, compilers: &compilers };
        let findings = match dns {
            Some(dns) => site.check(dns).await,
            None => Vec::new(),
        };
        let has_site_ca = dns.is_some_and(|dns| dns.has_site_ca) || self.verifier.trusts_site_ca();
        let urls: Vec<_> = site.addresses().iter().map(|(name, port)| format!("https://{name}:{port}")).collect();
        Ok(Discovery {
            srv_domain: dns.map(|dns| dns.srv_domain.clone()),
            records: site.zone(has_site_ca),
            puppet_conf: format!("[main]\nuse_srv_records = true\nsrv_domain = {domain}\n"),
            puppetdb_conf: format!("[main]\nserver_urls = {}\n", urls.join(",")),
            agent_options: format!("--server srv:{domain}"),
            findings,
        })
    }
}
