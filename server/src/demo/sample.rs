//! The demo's made-up machines: their facts and catalogs.

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};
use thenward_model::fleet::catalog::CatalogHeader;
use thenward_model::fleet::node::Tool;
use thenward_model::fleet::package::Package;
use thenward_query::Collector;
use thenward_wire::catalog::{Catalog, Graph};
use thenward_wire::{Content, Envelope, Submission};

use super::fleet::ADMITTED;

/// For each group of made-up machines: the start of their names, their role, and how many there are.
const GROUPS: [(&str, &str, usize); 5] = [
    ("shop", "shop", 14),
    ("worker", "worker", 8),
    ("search", "search", 4),
    ("pg", "postgres", 3),
    ("proxy", "proxy", 2),
];
/// Each package's name, with its versions before and after patching.
const DEB_PACKAGES: [(&str, [&str; 2]); 4] = [
    ("chrony", ["4.3-2+deb12u1"; 2]),
    ("curl", ["7.88.1-10+deb12u7", "7.88.1-10+deb12u8"]),
    ("openssh-server", ["1:9.2p1-2+deb12u2", "1:9.2p1-2+deb12u3"]),
    ("openssl", ["3.0.9-1", "3.0.15-1~deb12u1"]),
];
const RPM_PACKAGES: [(&str, [&str; 2]); 4] = [
    ("chrony", ["4.5-1.el9"; 2]),
    ("curl", ["7.76.1-29.el9", "7.76.1-31.el9"]),
    ("openssh-server", ["8.7p1-38.el9", "8.7p1-43.el9"]),
    ("openssl", ["1:3.0.7-27.el9", "1:3.2.2-6.el9"]),
];
/// The type of resource that application servers export and load balancers collect.
pub const EXPORTED_TYPE: &str = "Haproxy::Balancermember";

pub struct Machine {
    pub name: String,
    pub role: &'static str,
    /// The machine's number within its role, starting from 1.
    pub number: usize,
    rack: &'static str,
}

/// Lists the machines that have real agents, and then the made-up ones.
pub fn machines() -> Vec<Machine> {
    let real = ADMITTED.into_iter().map(|(host, role, rack)| Machine {
        name: format!("{host}.demo.test"),
        role,
        number: 1,
        rack,
    });
    let group = |(host, role, count)| {
        (1..=count).map(move |number| Machine {
            name: format!("{host}{number:02}.sample.test"),
            role,
            number,
            rack: ["a", "b", "c"][number % 3],
        })
    };
    real.chain(GROUPS.into_iter().flat_map(group)).collect()
}

impl Machine {
    pub fn tool(&self) -> Tool {
        if self.role == "search" { Tool::Chef } else { Tool::Puppet }
    }

    pub fn environment(&self) -> &'static str {
        if self.role == "shop" && self.number <= 2 { "staging" } else { "production" }
    }

    pub fn compiler(&self) -> Option<String> {
        (self.tool() == Tool::Puppet).then(|| format!("puppet{}.sample.test", 1 + self.number % 2))
    }

    pub fn submission(&self, at: DateTime<Utc>, content: Content) -> Submission {
        let envelope = Envelope {
            environment: Some(self.environment().into()),
            producer: self.compiler(),
            produced_at: Some(at),
            received_at: Some(at),
        };
        Submission { node: self.name.clone(), envelope, content }
    }

    /// The facts that the machine had `age` ago. Most machines were patched six days ago.
    pub fn facts(&self, age: TimeDelta) -> Content {
        let is_patched = age < TimeDelta::days(6) && self.number % 5 != 4;
        let (family, name, release, kernels) = match self.role {
            "postgres" | "mysql" | "search" => ("RedHat", "Rocky", "9.4", ["5.14.0-427.el9", "5.14.0-503.el9"]),
            "worker" => ("Debian", "Ubuntu", "24.04", ["6.8.0-45-generic", "6.8.0-51-generic"]),
            _ => ("Debian", "Debian", "12.8", ["6.1.0-25-amd64", "6.1.0-28-amd64"]),
        };
        let cores = if family == "RedHat" { 16 } else { 2 << (self.number % 2) };
        let facts = json!({
            "sample_data": true,
            "role": self.role,
            "env": self.environment(),
            "rack": self.rack,
            "kernel": "Linux",
            "kernelrelease": kernels[usize::from(is_patched)],
            "os_patching": {
                "package_updates": if is_patched { &[][..] } else { &["curl", "openssh-server", "openssl"] },
                "security_package_updates": if is_patched { &[][..] } else { &["openssh-server", "openssl"] },
                "reboots": { "reboot_required": false },
            },
            "os": {
                "family": family,
                "name": name,
                "hardware": "x86_64",
                "release": { "full": release, "major": release.split('.').next() },
            },
            "networking": { "fqdn": self.name, "ip": self.address(), "mtu": 1500 },
            "processors": { "count": cores },
            "memory": { "system": { "total": format!("{} GiB", cores * 4) } },
            "virtual": if family == "RedHat" { "physical" } else { "kvm" },
        });
        Content::Facts { json: facts.to_string(), packages: Some(Ok(self.packages(family, is_patched))) }
    }

    fn packages(&self, family: &str, is_patched: bool) -> Vec<Package> {
        let (provider, packages) = if family == "RedHat" { ("rpm", RPM_PACKAGES) } else { ("apt", DEB_PACKAGES) };
        let common = packages.map(|(name, versions)| Package::new(name, versions[usize::from(is_patched)], provider));
        let mut packages = Vec::from(common);
        packages.push(Package::new(self.role, "2.4.1-1", provider));
        packages.sort();
        packages
    }

    /// The catalog that the code version `release` gives the machine.
    pub fn catalog(&self, release: &str) -> Content {
        let graph = Graph { resources: Value::from(self.resources(release)).to_string(), edges: "[]".into() };
        let header = CatalogHeader { version: Some(release.into()), ..CatalogHeader::default() };
        Content::Catalog(Box::new(Catalog::new(header, graph)))
    }

    pub fn resources(&self, release: &str) -> Vec<Value> {
        let config = format!("name = {}\nlisten = 8080\nworkers = 8\nrelease = {}\n", self.name, &release[..8]);
        let resource = |kind: &str, title: &str, parameters: Value| {
            let file = format!("/etc/puppetlabs/code/modules/profile/manifests/{}.pp", self.role);
            json!({
                "type": kind,
                "title": title,
                "exported": kind == EXPORTED_TYPE,
                "tags": [self.role],
                "file": file,
                "line": 3 + title.len(),
                "parameters": parameters,
            })
        };
        let service = format!("Service[{}]", self.role);
        let (initial, rest) = self.role.split_at(1);
        let mut resources = vec![
            resource("Class", "Profile::Base", json!({})),
            resource("Class", &format!("Profile::{}{rest}", initial.to_uppercase()), json!({})),
            resource("Package", "chrony", json!({ "ensure": "installed" })),
            resource("Service", "chrony", json!({ "ensure": "running", "enable": true })),
            resource("File", "/etc/ssh/sshd_config", json!({ "owner": "root", "mode": "0600" })),
            resource("Package", self.role, json!({ "ensure": "installed" })),
            resource(
                "File",
                &self.config_file(),
                json!({ "owner": self.role, "mode": "0640", "content": config, "notify": service }),
            ),
            resource("Service", self.role, json!({ "ensure": "running" })),
        ];
        if self.role == "shop" {
            let member = json!({
                "listening_service": format!("shop-{}", self.environment()),
                "ipaddresses": self.address(),
                "ports": 443,
            });
            resources.push(resource(EXPORTED_TYPE, &self.name, member));
        }
        resources
    }

    pub fn collector(&self) -> Option<Collector> {
        let condition = json!(["=", ["parameter", "listening_service"], "shop-production"]);
        (self.role == "proxy").then(|| Collector { node: self.name.clone(), kind: EXPORTED_TYPE.into(), condition })
    }

    pub fn config_file(&self) -> String {
        format!("/etc/{0}/{0}.conf", self.role)
    }

    fn address(&self) -> String {
        format!("198.51.100.{}", self.name.bytes().map(usize::from).sum::<usize>() % 200 + self.number)
    }
}
