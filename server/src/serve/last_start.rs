//! `serve.json` in the data folder.

use std::net::SocketAddr;

use crate::data::{DataFolder, write_file};

const FILE_NAME: &str = "serve.json";

/// How this folder's server was last started. Other commands read it, since they are not given the server's flags.
#[derive(Default, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct LastStart {
    /// Where people reach the pages.
    pub url: String,
    pub listen: Option<SocketAddr>,
    /// Whether the operator listener itself speaks TLS. The URL does not show that, since it may be a proxy's.
    pub listen_has_tls: bool,
    pub fleet_listen: Option<SocketAddr>,
    /// The names in the server's certificate. The first is the one that agents are told.
    pub names: Vec<String>,
    pub compilers: Vec<String>,
}

impl LastStart {
    /// Gives `None` if no server has been started in this folder, or the file cannot be read.
    pub fn read(data: &DataFolder) -> Option<Self> {
        let json = std::fs::read(data.folder.join(FILE_NAME)).ok()?;
        serde_json::from_slice(&json).ok()
    }

    pub(super) fn write(&self, data: &DataFolder) -> anyhow::Result<()> {
        write_file(&data.folder.join(FILE_NAME), &format!("{:#}\n", serde_json::json!(self)), 0o644)
    }
}
