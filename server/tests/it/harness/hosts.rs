//! Real sshd hosts, each in namespaces of its own.

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use tokio::net::{TcpListener, TcpStream};

use super::Site;

const HOSTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/lab/hosts");

/// A set of sshd hosts that are shut down when it is dropped.
pub struct Hosts {
    folder: PathBuf,
    network: u8,
}

impl Hosts {
    /// Starts `count` hosts on `network`, which no other test may use. The hosts accept the SSH key `hosts/key`.
    pub fn up(site: &Site, network: u8, count: u8) -> Self {
        let hosts = Self { folder: site.path("hosts"), network };
        hosts.expect("up", &[&network.to_string(), &count.to_string()]);
        hosts
    }

    /// Returns a host's IP address. Host 0 is this machine.
    pub fn address(&self, host: u8) -> String {
        format!("198.18.{}.{}", self.network, host + 1)
    }

    /// Runs a shell script on a host, and returns what it printed.
    #[track_caller]
    pub fn run(&self, host: u8, script: &str) -> String {
        self.expect("run", &[&host.to_string(), script])
    }

    pub fn kill(&self, host: u8) {
        self.expect("kill", &[&host.to_string()]);
    }

    pub fn start(&self, host: u8) {
        self.expect("start", &[&host.to_string()]);
    }

    /// Registers a host as the SSH node `name`. The node's role is its name without the digits.
    pub async fn add(&self, site: &Site, host: u8, name: &str, login: &str) {
        let asked =
            json!({ "address": self.address(host), "login": login, "role": name.trim_end_matches(char::is_numeric) });
        let (status, body) = site.api.put(&format!("hosts/{name}"), asked.to_string()).await;
        assert_eq!(status, 200, "{body}");
    }

    /// Lets the hosts reach a port on this machine's loopback address.
    pub async fn share(&self, port: u16) {
        let listener = TcpListener::bind((self.address(0), port)).await.unwrap();
        tokio::spawn(async move {
            while let Ok((mut from, _)) = listener.accept().await {
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(&mut from, &mut TcpStream::connect(("127.0.0.1", port)).await?).await
                });
            }
        });
    }

    #[track_caller]
    fn expect(&self, command: &str, arguments: &[&str]) -> String {
        let output = Command::new(HOSTS).arg(command).arg(&self.folder).args(arguments).output().unwrap();
        assert!(output.status.success(), "hosts {command} {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        Command::new(HOSTS).arg("down").arg(&self.folder).output().ok();
    }
}
