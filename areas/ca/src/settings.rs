//! What the config file says about certificates and bootstrapping.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use chrono::TimeDelta;

use crate::SiteCaApi;

/// How certificates are signed, and how the site's CA is reached.
pub struct CaSettings {
    /// How long a new certificate is valid.
    pub lifetime: TimeDelta,
    /// The lifetime of a certificate whose holder renews it unprompted and is not a server, if that differs.
    pub renewing_lifetime: Option<TimeDelta>,
    /// Whether a compiler may sign alternative names through Puppet's API.
    pub allow_alt_names: bool,
    /// The programs that a rule of the signing policy may ask, by name.
    pub programs: BTreeMap<String, PathBuf>,
    /// The API of the site's CA, if Thenward drives that CA.
    pub remote: Option<Box<dyn SiteCaApi>>,
    /// How often the requests and CRLs of the site's CA are read through its API.
    pub remote_interval: Duration,
    pub bootstrap: BootstrapSettings,
}

/// What the bootstrap script sets up on a new machine.
#[derive(Default)]
pub struct BootstrapSettings {
    /// The URL at which machines reach the fleet listener.
    pub url: String,
    /// The settings to write to `puppet.conf`. With `None`, the script neither installs nor configures Puppet.
    pub puppet: Option<BTreeMap<String, String>>,
    /// Further arguments for the agent's command line.
    pub agent_options: Vec<String>,
}

impl Default for CaSettings {
    fn default() -> Self {
        Self {
            lifetime: TimeDelta::days(5 * 365),
            renewing_lifetime: None,
            allow_alt_names: false,
            programs: BTreeMap::new(),
            remote: None,
            remote_interval: Duration::from_secs(10),
            bootstrap: BootstrapSettings::default(),
        }
    }
}
