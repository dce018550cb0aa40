//! `thenward cert`.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::json;
use thenward_model::ca::certificate::{Approval, Certificate, CertificateFilter, CertificateState, Revocation};
use thenward_services::{Actor, Application};

use super::client::{Client, path_segment};
use super::output::{Format, print, printable, table_with_headings, time};
use crate::config::{ConfigDuration, read_text};
use crate::data::{DataOptions, create_folder, write_file};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List certificates and requests, newest first
    List {
        #[arg(long, value_name = "requested|signed|rejected|revoked|expired")]
        state: Option<CertificateState>,
        /// Part of a name, or a serial number
        search: Option<String>,
    },
    /// Sign a waiting request
    Sign {
        name: String,
        /// The request's fingerprint, as printed on the machine that sent it
        #[arg(long)]
        fingerprint: String,
        #[arg(long)]
        allow_alt_names: bool,
        /// Allow authorization extensions
        #[arg(long)]
        allow_authorization: bool,
        /// Sign even if the name has a valid certificate for another key, and revoke that certificate
        #[arg(long)]
        replace: bool,
    },
    /// Reject a waiting request
    Reject { name: String },
    /// Revoke a name's certificates
    Revoke { name: String },
    /// On the server, after a restore: revoke again whatever a newer CRL of this CA lists
    Recover {
        #[arg(value_name = "CRL", required_unless_present = "none")]
        file: Option<PathBuf>,
        /// Declare that there is no CRL newer than the backup, which ends the reminder
        #[arg(long, conflicts_with = "file")]
        none: bool,
        #[command(flatten)]
        data: DataOptions,
    },
    /// On the server: make a key and a certificate, and write them as key.pem, cert.pem and ca.pem
    Issue {
        name: String,
        #[command(flatten)]
        data: DataOptions,
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Another host name or address that the certificate is valid for
        #[arg(long = "alt-name", value_name = "NAME")]
        alt_names: Vec<String>,
        /// How long the certificate is valid, such as 90d [default: five years]
        #[arg(long, value_name = "LENGTH")]
        lifetime: Option<ConfigDuration>,
    },
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<()> {
        let path = |name: &str, verb: &str| format!("certificates/{}/{verb}", path_segment(name));
        let decided: Certificate = match self {
            Self::Issue { name, data, out, alt_names, lifetime } => {
                let application = data.open().await?;
                return issue_into(&application, &name, &alt_names, lifetime, &out).await;
            }
            Self::List { state, search } => {
                let filter = CertificateFilter { state, search, ..CertificateFilter::default() };
                let certificates = client.get_all("certificates", &filter).await?;
                return format.print(&certificates, || certificate_table(&certificates));
            }
            Self::Sign { name, fingerprint, allow_alt_names, allow_authorization, replace } => {
                let approval = Approval { fingerprint, allow_alt_names, allow_authorization, replace };
                client.post(&path(&name, "sign"), &approval).await?
            }
            Self::Recover { file: Some(file), data, .. } => {
                let pem = read_text(&file)?;
                let recovery = data.open().await?.services.recovery.clone();
                let recovered = recovery.recover_revocations(&Actor::CommandLine, pem).await?;
                return format.print(&recovered, || format!("{}\n", printable(&recovered.to_string())));
            }
            Self::Recover { file: None, data, .. } => {
                data.open().await?.services.recovery.declare_no_crl(&Actor::CommandLine).await?;
                return Ok(print("Revoke again by hand any certificate that was revoked since the backup\n")?);
            }
            Self::Reject { name } => client.post(&path(&name, "reject"), &json!({})).await?,
            Self::Revoke { name } => {
                let Revocation { certificate, note } = client.post(&path(&name, "revoke"), &json!({})).await?;
                if let Some(note) = note {
                    eprintln!("{note}");
                }
                certificate
            }
        };
        format.print(&decided, || certificate_table(std::slice::from_ref(&decided)))
    }
}

fn certificate_table(certificates: &[Certificate]) -> String {
    let row = |certificate: &Certificate| {
        vec![
            certificate.name.clone(),
            certificate.state.to_string(),
            time(certificate.expires_at),
            certificate.fingerprint.clone(),
            certificate.claims.alt_names.join(","),
        ]
    };
    table_with_headings(&["NAME", "STATE", "EXPIRES", "FINGERPRINT", "ALT_NAMES"], certificates, row)
}

/// Issues a certificate with a new key, and writes `key.pem`, `cert.pem` and `ca.pem` into the folder `out`.
pub async fn issue_into(
    application: &Application,
    name: &str,
    alt_names: &[String],
    lifetime: Option<ConfigDuration>,
    out: &Path,
) -> anyhow::Result<()> {
    // The folder is tried first, so that no certificate is issued whose key cannot be kept.
    create_folder(out)?;
    ensure!(
        !out.join("key.pem").exists(),
        "{} already holds a key.pem. Choose another folder, or remove it",
        out.display()
    );
    write_file(&out.join("ca.pem"), application.tls.authority().chain(), 0o644)?;
    let name = name.to_ascii_lowercase();
    let lifetime = lifetime.map(Into::into);
    let issued =
        application.services.certificates.issue_certificate(&Actor::CommandLine, &name, alt_names, lifetime).await?;
    write_file(&out.join("key.pem"), &issued.key, 0o600)?;
    write_file(&out.join("cert.pem"), &issued.certificate, 0o644)
}
