//! What the config file decides, for every area.

use chrono::TimeDelta;
use thenward_access::SignInSettings;
use thenward_automation::AutomationSettings;
use thenward_ca::CaSettings;
use thenward_changes::ChangeSettings;
use thenward_core::servers::ServerNames;
use thenward_engine::absence::AbsenceSettings;
use thenward_executions::ExecutionSettings;
use thenward_fleet::FleetSettings;
use thenward_machines::Providers;
use thenward_model::fleet::secret_names::SecretNames;

use crate::DnsSettings;

/// The settings that an [`Application`](crate::Application) is opened with.
pub struct Settings {
    /// The address at which people reach the pages.
    pub url: String,
    pub names: ServerNames,
    /// Which facts and parameters are hidden from those who may not read output.
    pub secret_names: SecretNames,
    pub sign_in: SignInSettings,
    pub fleet: FleetSettings,
    pub ca: CaSettings,
    pub executions: ExecutionSettings,
    pub automation: AutomationSettings,
    pub changes: ChangeSettings,
    /// The facts whose changes are events, beside those that triggers name.
    pub watched_facts: Vec<String>,
    /// The resources whose changes are events, beside those that triggers name.
    pub watched_resources: Vec<String>,
    pub absence: AbsenceSettings,
    /// Whether a node is decommissioned once its cloud has terminated its machine.
    pub decommissions_terminated: bool,
    pub providers: Providers,
    /// How long events and executions are kept.
    pub event_retention: TimeDelta,
    /// How long the audit log is kept. `None` keeps it for ever.
    pub audit_retention: Option<TimeDelta>,
    /// How to check the site's SRV records, if it uses them.
    pub dns: Option<DnsSettings>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            url: "http://127.0.0.1:8150".into(),
            names: ServerNames::default(),
            secret_names: SecretNames::default(),
            sign_in: SignInSettings::default(),
            fleet: FleetSettings::default(),
            ca: CaSettings::default(),
            executions: ExecutionSettings::default(),
            automation: AutomationSettings::default(),
            changes: ChangeSettings::default(),
            watched_facts: Vec::new(),
            watched_resources: Vec::new(),
            absence: AbsenceSettings::default(),
            decommissions_terminated: true,
            providers: Providers::new(),
            event_retention: TimeDelta::days(90),
            audit_retention: None,
            dns: None,
        }
    }
}
