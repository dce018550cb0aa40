//! The names of servers, which no node may take unnoticed.

/// Where Puppet looks for its server unless it is told otherwise.
const DEFAULT_NAMES: [&str; 2] = ["puppet", "localhost"];

/// The names in servers' certificates, from the config file.
#[derive(Default, Clone)]
pub struct ServerNames {
    /// This server's names. The first is the one that agents are told.
    pub own: Vec<String>,
    /// The Puppet Servers, which may submit, query and classify.
    pub compilers: Vec<String>,
    /// The programs that may only query.
    pub readers: Vec<String>,
    /// The programs that may deactivate nodes, such as Foreman.
    pub deactivators: Vec<String>,
}

impl ServerNames {
    pub(crate) fn contains(&self, name: &str) -> bool {
        let mut configured = self.own.iter().chain(&self.compilers).chain(&self.readers).chain(&self.deactivators);
        DEFAULT_NAMES.contains(&name) || configured.any(|server| server == name)
    }
}
