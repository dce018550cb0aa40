//! `thenward connect`, which is run on a Puppet Server and makes it send to Thenward.
//!
//! It checks everything first, shows its changes, makes them, and proves them with a Puppet run. If that fails, it puts
//! the files back.

mod edits;
mod plan;
mod puppet;
mod thenward;

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use reqwest::Url;

use self::edits::{Edit, Journal};
use self::plan::{Wanted, Way};
use self::puppet::PuppetServer;
use self::thenward::{AsCompiler, WithToken};
use super::print;
use crate::ca::connections::ConnectRequest;

#[derive(clap::Args)]
pub struct Options {
    /// Thenward's address for agents and Puppet, such as https://thenward.example.com:8151
    #[arg(long, value_name = "URL", required_unless_present = "undo")]
    server: Option<Url>,
    /// The token from the Sources page
    #[arg(long, env = "THENWARD_TOKEN", hide_env_values = true, required_unless_present = "undo")]
    token: Option<String>,
    /// The digest of Thenward's CA from the Sources page, by which this command recognises the server
    #[arg(long, value_name = "DIGEST", required_unless_present = "undo")]
    ca_digest: Option<String>,
    /// What Puppet Server sends to Thenward [default: beside if there is a PuppetDB, and otherwise reports]
    #[arg(long, value_enum)]
    way: Option<Way>,
    /// Also make Thenward the node classifier
    #[arg(long)]
    classifier: bool,
    /// The DNS name by which Puppet reaches Thenward [default: the host in --server]
    #[arg(long)]
    name: Option<String>,
    /// Only check, and show the changes
    #[arg(long)]
    dry_run: bool,
    /// Make the changes without asking
    #[arg(long, short)]
    yes: bool,
    /// Put Puppet's files back as they were, and have Thenward stop trusting this Puppet Server
    #[arg(long, conflicts_with_all = ["server", "way", "classifier", "name"])]
    undo: bool,
    /// Puppet's executable [default: on the PATH, or in /opt/puppetlabs/bin]
    #[arg(long, value_name = "EXECUTABLE")]
    puppet: Option<PathBuf>,
}

impl Options {
    pub async fn run(self) -> anyhow::Result<()> {
        ensure!(rustix::process::geteuid().is_root(), "Run this as root, on the Puppet Server");
        let puppet = PuppetServer::find(self.puppet.clone())?;
        let journal = Journal::read(&puppet.settings.confdir)?;
        match (&self.server, &self.token, &self.ca_digest) {
            (Some(server), Some(token), Some(digest)) if !self.undo => {
                self.connect(&puppet, journal, server, (token, digest)).await
            }
            _ => self.undo(&puppet, journal).await,
        }
    }

    async fn connect(
        &self,
        puppet: &PuppetServer,
        mut journal: Journal,
        server: &Url,
        (token, ca_digest): (&str, &str),
    ) -> anyhow::Result<()> {
        let mut url = server.clone();
        if let Some(name) = &self.name {
            url.set_host(Some(name)).context("--name is not a DNS name")?;
        }
        let name = url.domain().context("Give --server or --name a DNS name, since a certificate is made for it")?;
        let origin = url.origin().ascii_serialization();
        let wanted = Wanted::choose(puppet, &origin, self.way, self.classifier)?;
        let edits = wanted.edits(puppet)?;

        let with_token = WithToken::new(server, token, ca_digest, puppet).await?;
        let as_compiler = AsCompiler::new(&origin, puppet)?;
        let needs_certificate = !as_compiler.accepts_certificate().await?;
        let mut request = ConnectRequest {
            compiler: puppet.settings.certname.clone(),
            own_name: needs_certificate.then(|| name.to_owned()),
            ca: None,
            is_trial: true,
        };
        with_token.send(&request).await?;
        if needs_certificate {
            puppet.check_can_certify(name)?;
            print(&format!("Puppet's CA will make a certificate for {name}, and Thenward will trust that CA.\n"))?;
        }
        print(&format!("Thenward will trust {} as a compiler. {}\n", request.compiler, wanted.describe()))?;
        if !self.confirm(&edits)? {
            return Ok(());
        }

        request.ca = needs_certificate.then(|| puppet.certify(name)).transpose()?;
        with_token.send(&ConnectRequest { is_trial: false, ..request }).await?;
        as_compiler.wait_until_trusted().await?;
        let earlier_journal = journal.clone();
        journal.record(&origin, &edits)?;
        if let Err(error) = apply_and_prove(puppet, &edits, &wanted, &as_compiler).await {
            print("Connecting failed, so Puppet's files are being restored.\n")?;
            edits.iter().try_for_each(|edit| edit.reversed().apply())?;
            earlier_journal.save()?;
            restart_after(puppet, &edits)?;
            return Err(error);
        }
        print(
            "Connected: the report of that run has reached Thenward. `thenward connect --undo` reverses the \
             changes.\n",
        )?;
        Ok(())
    }

    async fn undo(&self, puppet: &PuppetServer, journal: Journal) -> anyhow::Result<()> {
        let Some(url) = journal.url() else { return Ok(print("There is nothing to undo.\n")?) };
        let edits = journal.edits_to_undo()?;
        if puppet.is_classified_by_thenward() {
            print(
                "Without a classifier, a node stays in the environment of its last run. After a rollout or a pin, \
                 let those nodes run Puppet once before you continue.\n",
            )?;
        }
        if !self.confirm(&edits)? {
            return Ok(());
        }
        edits.iter().try_for_each(Edit::apply)?;
        restart_after(puppet, &edits)?;
        let outcome = match AsCompiler::new(url, puppet)?.disconnect().await {
            Ok(()) => {
                "Thenward no longer accepts this Puppet Server's data, unless its config file lists it as a compiler"
                    .into()
            }
            Err(error) => format!("Thenward could not be told, and still trusts this Puppet Server: {error}"),
        };
        journal.remove()?;
        Ok(print(&format!("Puppet's files are as they were. {outcome}.\n"))?)
    }

    /// Shows the changes to files, and says whether to go on.
    fn confirm(&self, edits: &[Edit]) -> anyhow::Result<bool> {
        edits.iter().try_for_each(|edit| print(&format!("\n{}", edit.diff())))?;
        print(if edits.is_empty() { "No file needs a change.\n" } else { "\nPuppet Server will be restarted.\n" })?;
        if self.dry_run || self.yes {
            return Ok(!self.dry_run);
        }
        ensure!(std::io::stdin().is_terminal(), "Nothing was changed. Add --yes to continue without a terminal");
        print("Continue? [y/N] ")?;
        match std::io::stdin().lines().next().transpose()?.unwrap_or_default().trim() {
            "y" | "Y" | "yes" => Ok(true),
            _ => bail!("Nothing was changed"),
        }
    }
}

async fn apply_and_prove(
    puppet: &PuppetServer,
    edits: &[Edit],
    wanted: &Wanted,
    as_compiler: &AsCompiler,
) -> anyhow::Result<()> {
    edits.iter().try_for_each(Edit::apply)?;
    restart_after(puppet, edits)?;
    print("Running Puppet on this machine, as a noop.\n")?;
    let earlier_report = as_compiler.own_latest_report().await?;
    let compiled = puppet.run_noop();
    // A compile that fails for the site's own reasons still sends a report.
    let reported = as_compiler.wait_for_report_after(earlier_report).await;
    if wanted.affects_compiles() || reported.is_err() {
        compiled?;
    }
    reported
}

fn restart_after(puppet: &PuppetServer, edits: &[Edit]) -> anyhow::Result<()> {
    if edits.is_empty() {
        return Ok(());
    }
    print("Restarting Puppet Server, which can take minutes.\n")?;
    puppet.restart()
}
