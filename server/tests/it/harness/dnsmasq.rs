//! A real DNS server for `lab.test`, in which every name resolves to this machine. No query is forwarded.

use std::net::SocketAddr;
use std::process::{Command, Stdio};

use super::{Process, until};

pub struct Dnsmasq {
    pub address: SocketAddr,
    process: Option<Process>,
}

impl Dnsmasq {
    pub fn at(address: impl Into<SocketAddr>) -> Self {
        Self { address: address.into(), process: None }
    }

    /// Restarts dnsmasq with these SRV records. Each record is a service, a target's first label, a port and a
    /// priority. The target `nowhere` has no address.
    pub async fn serve(&mut self, records: &[(&str, &str, u16, u16)]) {
        self.stop();
        let mut command = Command::new("/usr/sbin/dnsmasq");
        command.args([
            "--no-daemon",
            "--conf-file=/dev/null",
            "--no-resolv",
            "--no-hosts",
            "--bind-interfaces",
            "--local=/#/",
            "--local-ttl=1",
        ]);
        command.arg(format!("--listen-address={}", self.address.ip())).arg(format!("--port={}", self.address.port()));
        for (service, target, port, priority) in records {
            command.arg(format!("--srv-host={service}._tcp.lab.test,{target}.lab.test,{port},{priority},10"));
            command.args((*target != "nowhere").then(|| format!("--host-record={target}.lab.test,127.0.0.1")));
        }
        self.process = Some(Process(command.stderr(Stdio::null()).spawn().unwrap()));
        until("dnsmasq listens", async || std::net::TcpStream::connect(self.address).ok()).await;
    }

    pub fn stop(&mut self) {
        self.process = None;
    }
}
