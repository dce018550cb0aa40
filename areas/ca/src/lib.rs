//! Certificates and enrolment, with Thenward's own CA and with one that the site keeps.
//!
//! A request arrives through [`Clients`], is examined in `requests`, and is judged by the [`SigningPolicy`]. A request
//! that the policy holds waits for a person, who decides through [`Certificates`] or [`PuppetCaApi`]. [`Enrolment`] has
//! the tokens and image certificates that let a request be signed unattended. [`Authorities`] shows, extends and
//! imports the CA itself, and `site` keeps a copy of what the site's CA lists.
//!
//! Higher areas use the [`Verifier`] to learn whether a client's certificate is still good, the [`Revoker`] to revoke
//! within their own transaction, and [`Bootstrap`] to enrol a new machine.
//!
//! This crate knows no HTTP, no executions and no agent connections. It reaches the connections only through a
//! [`RevocationListener`].

mod authorities;
mod bootstrap;
mod certificates;
mod clients;
mod crl_gap;
mod enrolment;
mod events;
mod expiry;
mod grants;
mod names;
mod own_ca;
mod policy;
mod puppet_api;
mod recovery;
mod requests;
mod revoker;
mod settings;
mod signer;
mod site;
mod tls;
mod verifier;

use std::sync::Arc;
use std::time::Duration;

use thenward_core::Core;
use thenward_core::tasks::Task;
use thenward_fleet::{NodeIndex, NodeWriter};

pub use self::authorities::{Authorities, CaImport, Imported};
pub use self::bootstrap::{Bootstrap, HostBootstrap, new_bootstrap_token};
pub use self::certificates::Certificates;
pub use self::clients::Clients;
pub use self::enrolment::Enrolment;
pub use self::enrolment::ownership::OwnedEnrolmentTokens;
pub use self::expiry::Expiries;
use self::expiry::ExpiryWarnings;
use self::grants::GrantAdvisor;
pub use self::own_ca::{OwnCa, recorded_key};
use self::policy::PolicyPrograms;
pub use self::policy::{PolicyDraft, SigningPolicy, policy_version};
pub use self::puppet_api::PuppetCaApi;
pub use self::recovery::{RevocationRecovery, note_restore, restored_from};
pub use self::requests::Sender;
use self::requests::{Approver, RequestIntake};
pub use self::revoker::{RevocationListener, Revoker};
pub use self::settings::{BootstrapSettings, CaSettings};
use self::signer::{Lifetimes, Signer};
use self::site::{PresentedRevocationsTask, SiteCa, SiteCaTask, SiteCrlTask};
pub use self::site::{SiteCaApi, SiteFiles};
pub use self::tls::{RESTORE, TlsIdentity};
pub use self::verifier::{Verifier, require_peer};

/// The area's types, wired together, and its background tasks.
pub struct CaArea {
    pub revoker: Arc<Revoker>,
    pub bootstrap: Arc<Bootstrap>,
    pub expiries: Arc<Expiries>,
    pub tls: Arc<TlsIdentity>,
    pub certificates: Arc<Certificates>,
    pub authorities: Arc<Authorities>,
    pub signing_policy: Arc<SigningPolicy>,
    pub puppet_ca: Arc<PuppetCaApi>,
    pub enrolment: Arc<Enrolment>,
    pub clients: Arc<Clients>,
    pub recovery: Arc<RevocationRecovery>,
    core: Arc<Core>,
    site_ca: Arc<SiteCa>,
    /// How often the site CA's API is read. It is `None` if that API is not used.
    remote_interval: Option<Duration>,
}

impl CaArea {
    pub fn new(
        core: Arc<Core>,
        own_ca: Arc<OwnCa>,
        settings: CaSettings,
        verifier: Arc<Verifier>,
        node_writer: Arc<NodeWriter>,
        index: Arc<NodeIndex>,
        listener: Arc<dyn RevocationListener>,
    ) -> Self {
        let remote_interval = settings.remote.is_some().then_some(settings.remote_interval);
        let lifetimes = Lifetimes { usual: settings.lifetime, renewing: settings.renewing_lifetime };

        let programs = PolicyPrograms::new(settings.programs);
        let advisor = GrantAdvisor::new(node_writer.clone(), index.clone());
        let revoker = Revoker::new(verifier.clone(), node_writer.clone());
        let signer = Signer::new(core.clone(), own_ca.clone(), lifetimes, node_writer.clone(), listener.clone());
        let site_ca = SiteCa::new(core.clone(), settings.remote, verifier.clone(), index.clone(), listener.clone());
        let approver = Approver::new(core.clone(), verifier.clone(), signer.clone(), revoker.clone(), site_ca.clone());
        let intake =
            RequestIntake::new(core.clone(), verifier.clone(), signer.clone(), programs.clone(), node_writer.clone());
        let bootstrap = Bootstrap::new(core.clone(), own_ca.clone(), settings.bootstrap);
        let tls = TlsIdentity::new(core.clone(), own_ca.clone(), signer.clone(), site_ca.clone());
        let expiries = Expiries::new(core.clone(), own_ca.clone(), verifier.clone(), tls.clone(), index.clone());
        let recovery = RevocationRecovery::new(
            core.clone(),
            own_ca.clone(),
            verifier.clone(),
            node_writer.clone(),
            listener.clone(),
        );

        Self {
            certificates: Certificates::new(
                core.clone(),
                index.clone(),
                node_writer.clone(),
                signer.clone(),
                approver.clone(),
                revoker.clone(),
                site_ca.clone(),
                listener.clone(),
            ),
            authorities: Authorities::new(
                core.clone(),
                own_ca.clone(),
                expiries.clone(),
                site_ca.clone(),
                revoker.clone(),
                node_writer.clone(),
            ),
            signing_policy: SigningPolicy::new(core.clone(), programs, node_writer, advisor.clone()),
            puppet_ca: PuppetCaApi::new(
                core.clone(),
                approver,
                revoker.clone(),
                listener.clone(),
                settings.allow_alt_names,
            ),
            enrolment: Enrolment::new(core.clone(), index, advisor, bootstrap.clone(), listener),
            clients: Clients::new(core.clone(), own_ca, verifier, signer, intake, bootstrap.clone()),
            recovery,
            revoker,
            bootstrap,
            expiries,
            tls,
            core,
            site_ca,
            remote_interval,
        }
    }

    /// The tasks that every server runs.
    pub fn tasks(&self) -> Vec<Box<dyn Task>> {
        match self.remote_interval {
            Some(interval) => vec![Box::new(SiteCrlTask::new(self.core.clone(), self.site_ca.clone(), interval))],
            None => Vec::new(),
        }
    }

    /// The tasks that only the server on duty runs.
    pub fn duty_tasks(&self) -> Vec<Box<dyn Task>> {
        let warnings = ExpiryWarnings::new(self.core.clone(), self.expiries.clone());
        let mut tasks: Vec<Box<dyn Task>> = vec![Box::new(warnings)];
        if let Some(interval) = self.remote_interval {
            tasks.push(Box::new(SiteCaTask::new(self.core.clone(), self.site_ca.clone(), interval)));
        }
        if self.site_ca.relies_on_presented() {
            tasks.push(Box::new(PresentedRevocationsTask::new(self.site_ca.clone())));
        }
        tasks
    }
}
