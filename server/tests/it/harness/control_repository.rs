//! A real Puppet Server that has us as its PuppetDB and classifier, and whose code r10k deploys from Git.

use std::path::PathBuf;
use std::process::Command;

use super::lab::Lab;
use super::{BINARY, Site, free_port};

const PACKAGED_RULES: &str = "/etc/puppet/puppetserver/conf.d/auth.conf";

pub struct ControlRepository {
    pub lab: Lab,
    /// The address of the Puppet Server.
    pub url: String,
    folder: PathBuf,
    r10k_config: PathBuf,
}

impl ControlRepository {
    /// Deploys `files` as production, and starts the Puppet Server. The site then has that server's certificate.
    pub async fn start(site: &mut Site, files: &[(&str, &str)]) -> Self {
        let (folder, port) = (site.path("control"), free_port().to_string());
        let environments = site.path("lab/code/environments");
        let cache = site.path("r10k");
        site.write(
            "r10k.yaml",
            &format!("cachedir: {cache:?}\nsources: {{ site: {{ remote: {folder:?}, basedir: {environments:?} }} }}"),
        );
        let url = format!("https://localhost:{port}");
        let repository = Self { lab: Lab(site.path("lab")), url, folder, r10k_config: site.path("r10k.yaml") };
        let version = "config_version = /usr/bin/git -C $environmentpath/$environment rev-parse HEAD\n";
        site.write("control/environment.conf", version);
        repository.git(&["init", "--initial-branch", "production"]);
        repository.commit(files);

        let rules = std::fs::read_to_string(PACKAGED_RULES).unwrap();
        let (before, rule) = rules.split_once("^/puppet/v4/catalog").unwrap();
        let rule = rule.replacen(r#"deny: "*""#, r#"allow: "puppet.lab.test""#, 1);
        site.write("lab/server/conf.d/auth.conf", &format!("{before}^/puppet/v4/catalog{rule}"));
        let [ca, crl, cert, key] =
            ["certs/ca.pem", "crl.pem", "certs/puppet.lab.test.pem", "private_keys/puppet.lab.test.pem"]
                .map(|file| site.path("lab/server/ssl").join(file));
        let (fleet_url, enc_cache) = (site.fleet_url(), site.path("cache"));
        let options =
            format!("--server {fleet_url} --ca-file {ca:?} --cert {cert:?} --key {key:?} --cache {enc_cache:?}");
        let enc = site.script("enc", &format!("exec {BINARY} enc {options} \"$1\""));
        repository.lab.expect(
            0,
            "up",
            &["--port", &port, "--puppetdb-url", &fleet_url, "--enc", enc.to_str().unwrap()],
        );
        let site_ca = format!("ca_file = {ca:?}\ncrl_file = {crl:?}\ncert_file = {cert:?}\nkey_file = {key:?}");
        site.configure(&format!("[site_ca]\n{site_ca}\n[puppet_server]\nurl = {:?}\n", repository.url)).await;
        Self::give_agents_its_ca(site);
        repository
    }

    /// Replaces the file that the harness's agents trust, which each start of the server writes again.
    pub fn give_agents_its_ca(site: &Site) {
        std::fs::copy(site.path("lab/server/ssl/certs/ca.pem"), site.path("data/ca.pem")).unwrap();
    }

    /// Makes a branch of production that has these files, and deploys it.
    pub fn branch(&self, name: &str, files: &[(&str, &str)]) {
        self.git(&["switch", "--create", name, "production"]);
        self.commit(files);
    }

    /// Squashes a branch into production and deletes it, as a Git host does, and deploys the result.
    pub fn merge(&self, name: &str) {
        self.git(&["switch", "production"]);
        self.git(&["merge", "--squash", name]);
        self.git(&["branch", "--delete", "--force", name]);
        self.commit(&[]);
    }

    fn commit(&self, files: &[(&str, &str)]) {
        for (name, text) in files {
            let path = self.folder.join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        self.git(&["add", "--all"]);
        self.git(&["commit", "--message", "A change"]);
        succeed(Command::new("r10k").args(["deploy", "environment", "--config"]).arg(&self.r10k_config));
    }

    fn git(&self, arguments: &[&str]) {
        let identity = ["-c", "user.name=Test", "-c", "user.email=test@lab.test"];
        succeed(Command::new("git").current_dir(&self.folder).args(identity).args(arguments));
    }
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}
