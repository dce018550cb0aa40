//! `thenward cert`.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::json;
use thenward_model::ca::certificate::{Approval, Certificate, CertificateFilter, CertificateState, Revocation};
use thenward_services::{Actor, Services};

use super::client::{Client, part};
use super::output::{Format, headed, time};
use crate::config::Length;
use crate::data::{DataOptions, create_folder, write_file};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List certificates and requests, newest first
    List {
        #[arg(long, value_name = "requested|signed|rejected|revoked|expired")]
        state: Option<CertificateState>,
        /// Part of a name, or a serial
        search: Option<String>,
    },
    /// Sign a waiting request
    Sign {
        name: String,
        /// As the machine itself printed it
        #[arg(long)]
        fingerprint: String,
        #[arg(long)]
        allow_alt_names: bool,
        /// Allow authorization extensions
        #[arg(long)]
        allow_authorization: bool,
        /// Revoke the name's valid certificate for another key
        #[arg(long)]
        replace: bool,
    },
    /// Reject a waiting request
    Reject { name: String },
    /// Revoke a name's certificates
    Revoke { name: String },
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
        /// Such as 90d [default: five years]
        #[arg(long, value_name = "LENGTH")]
        lifetime: Option<Length>,
    },
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<()> {
        let path = |name: &str, verb: &str| format!("certificates/{}/{verb}", part(name));
        let decided: Certificate = match self {
            Self::Issue { name, data, out, alt_names, lifetime } => {
                return issue_into(&data.open().await?.0, &name, &alt_names, lifetime, &out).await;
            }
            Self::List { state, search } => {
                let all = client
                    .all("certificates", &CertificateFilter { state, search, ..CertificateFilter::default() })
                    .await?;
                return format.print(&all, || listing(&all));
            }
            Self::Sign { name, fingerprint, allow_alt_names, allow_authorization, replace } => {
                client
                    .post(
                        &path(&name, "sign"),
                        &Approval { fingerprint, allow_alt_names, allow_authorization, replace },
                    )
                    .await?
            }
            Self::Reject { name } => client.post(&path(&name, "reject"), &json!({})).await?,
            Self::Revoke { name } => {
                let Revocation { certificate, note } = client.post(&path(&name, "revoke"), &json!({})).await?;
                note.iter().for_each(|note| eprintln!("{note}"));
                certificate
            }
        };
        format.print(&decided, || listing(std::slice::from_ref(&decided)))
    }
}

fn listing(certificates: &[Certificate]) -> String {
    let row = |it: &Certificate| {
        vec![
            it.name.clone(),
            it.state.to_string(),
            time(it.expires_at),
            it.fingerprint.clone(),
            it.claims.alt_names.join(","),
        ]
    };
    headed(&["NAME", "STATE", "EXPIRES", "FINGERPRINT", "ALT_NAMES"], certificates, row)
}

pub async fn issue_into(
    services: &Services,
    name: &str,
    alt_names: &[String],
    lifetime: Option<Length>,
    out: &Path,
) -> anyhow::Result<()> {
    // First, so that no certificate is issued whose key cannot be kept.
    create_folder(out)?;
    ensure!(
        !out.join("key.pem").exists(),
        "{} already holds a key.pem. Choose another folder, or remove it",
        out.display()
    );
    write_file(&out.join("ca.pem"), services.authority().chain(), 0o644)?;
    let issued = services
        .issue_certificate(&Actor::CommandLine, &name.to_ascii_lowercase(), alt_names, lifetime.map(Into::into))
        .await?;
    write_file(&out.join("key.pem"), &issued.key, 0o600)?;
    write_file(&out.join("cert.pem"), &issued.certificate, 0o644)
}
