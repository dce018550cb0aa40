//! Runs Debian's slapd on loopback, with TLS under a CA of its own.

use std::collections::HashSet;
use std::process::Command;

use ldap3::{Ldap, LdapConnAsync, Mod};

use super::{Process, Site, append_to, free_port, site_ca, until};

pub const SEARCH_PASSWORD: &str = "the search account's password";
pub const SEARCH_DN: &str = "cn=search,dc=test";
/// `bind_anon_dn` makes a bind with an empty password succeed, as it does in Active Directory.
const CONFIG: &str = "
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/inetorgperson.schema
modulepath /usr/lib/ldap
moduleload back_mdb
moduleload memberof
allow bind_anon_dn
TLSCertificateFile FOLDER/cert.pem
TLSCertificateKeyFile FOLDER/key.pem
database mdb
dbnosync
directory FOLDER
suffix dc=test
rootdn cn=root,dc=test
rootpw root
overlay memberof
access to attrs=userPassword by anonymous auth
access to * by dn.exact=cn=search,dc=test read
";

/// A directory with a search account, and no people or groups yet. Its CA is in the site's `ldap/ca.pem`.
pub struct Slapd {
    pub process: Process,
    /// The URL that offers StartTLS.
    pub ldap_url: String,
    pub ldaps_url: String,
    root: Ldap,
}

impl Slapd {
    pub async fn start(site: &Site) -> Self {
        let (ca, _) = site_ca::authorities();
        let identity = site_ca::identity(&ca, "ldap", 3);
        let (key, certificate) = identity.split_at(identity.find("-----BEGIN CERTIFICATE").unwrap());
        site.write("ldap/ca.pem", &ca.pem());
        site.write("ldap/key.pem", key);
        site.write("ldap/cert.pem", certificate);
        site.write("ldap/slapd.conf", &CONFIG.replace("FOLDER", site.path("ldap").to_str().unwrap()));

        let (port, tls_port) = (free_port(), free_port());
        let local_url = format!("ldap://127.0.0.1:{port}");
        let mut command = Command::new("/usr/sbin/slapd");
        command.args(["-d", "none", "-h", &format!("{local_url} ldaps://127.0.0.1:{tls_port}")]);
        command.arg("-f").arg(site.path("ldap/slapd.conf")).stderr(append_to(&site.path("slapd.log")));
        let mut process = Process(command.spawn().expect("scripts/setup-tests installs slapd"));
        let (connection, mut root) = until("slapd answers", async || {
            assert!(process.0.try_wait().unwrap().is_none(), "{}", site.read("slapd.log"));
            LdapConnAsync::new(&local_url).await.ok()
        })
        .await;
        tokio::spawn(connection.drive());
        root.simple_bind("cn=root,dc=test", "root").await.unwrap().success().unwrap();

        let ldap_url = format!("ldap://localhost:{port}");
        let mut slapd = Self { process, ldap_url, ldaps_url: format!("ldaps://localhost:{tls_port}"), root };
        slapd.add("dc=test", &[("objectClass", "domain")]).await;
        slapd.add(SEARCH_DN, &[("objectClass", "person"), ("sn", "search"), ("userPassword", SEARCH_PASSWORD)]).await;
        for unit in ["people", "groups"] {
            slapd.add(&format!("ou={unit},dc=test"), &[("objectClass", "organizationalUnit")]).await;
        }
        slapd
    }

    /// Adds a person, and gives their DN.
    pub async fn add_person(&mut self, uid: &str, password: &str) -> String {
        let dn = format!("uid={},ou=people,dc=test", ldap3::dn_escape(uid));
        self.add(&dn, &[("objectClass", "inetOrgPerson"), ("cn", uid), ("sn", uid), ("userPassword", password)]).await;
        dn
    }

    /// Adds a group. It must have a member, so the search account is one.
    pub async fn add_group(&mut self, name: &str) {
        self.add(&group_dn(name), &[("objectClass", "groupOfNames"), ("member", SEARCH_DN)]).await;
    }

    pub async fn join(&mut self, group: &str, member: &str) {
        let change = vec![Mod::Add("member", HashSet::from([member]))];
        self.root.modify(&group_dn(group), change).await.unwrap().success().unwrap();
    }

    pub async fn leave(&mut self, group: &str, member: &str) {
        let change = vec![Mod::Delete("member", HashSet::from([member]))];
        self.root.modify(&group_dn(group), change).await.unwrap().success().unwrap();
    }

    pub async fn rename(&mut self, dn: &str, rdn: &str) {
        self.root.modifydn(dn, rdn, true, None).await.unwrap().success().unwrap();
    }

    pub async fn delete(&mut self, dn: &str) {
        self.root.delete(dn).await.unwrap().success().unwrap();
    }

    async fn add(&mut self, dn: &str, attributes: &[(&str, &str)]) {
        let attributes = attributes.iter().map(|(name, value)| (*name, HashSet::from([*value]))).collect();
        self.root.add(dn, attributes).await.unwrap().success().unwrap();
    }
}

pub fn group_dn(name: &str) -> String {
    format!("cn={name},ou=groups,dc=test")
}
