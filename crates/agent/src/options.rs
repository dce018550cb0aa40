//! The command line.

use std::path::PathBuf;

use thenward_model::core::name::NameKind;

use crate::servers::Lead;

/// Connects this node to a Thenward server and runs its jobs.
#[derive(Clone, clap::Parser)]
#[command(name = crate::PROGRAM, version)]
pub struct Options {
    /// The server's fleet listener as https://HOST:PORT, or srv:DOMAIN to find servers by SRV records. For several,
    /// repeat the flag or use commas
    #[arg(long = "server", value_name = "URL", required = true, value_delimiter = ',', value_parser = Lead::parse)]
    pub servers: Vec<Lead>,
    /// The DNS server to ask for SRV records [default: those in /etc/resolv.conf]
    #[arg(long, value_name = "ADDR", value_parser = crate::dns::read_server)]
    pub dns_server: Option<std::net::SocketAddr>,
    /// A folder for the agent's key, certificate and journal
    #[arg(long, value_name = "DIR", value_parser = parse_path)]
    pub data: PathBuf,
    /// This node's name: its Puppet certname
    #[arg(long, value_parser = parse_name)]
    pub name: String,
    /// The CA's certificate: ca.pem in the server's data folder
    #[arg(long, value_name = "FILE", value_parser = parse_path)]
    pub ca_file: PathBuf,
    /// A certificate that is baked into this machine's image. The node enrols with it, or shares it with other nodes
    #[arg(long, value_name = "FILE", value_parser = parse_path, requires = "image_key")]
    pub image_cert: Option<PathBuf>,
    /// The private key of --image-cert
    #[arg(long, value_name = "FILE", value_parser = parse_path, requires = "image_cert")]
    pub image_key: Option<PathBuf>,
    /// An enrolment token [default: thenward_token in the user-data]
    #[arg(long, env = "THENWARD_TOKEN", hide_env_values = true)]
    pub token: Option<String>,
    /// Add or replace a fact, such as role=web
    #[arg(long = "fact", value_name = "KEY=VALUE", value_parser = parse_fact)]
    pub facts: Vec<(String, String)>,
    /// The folder of tasks that this node may run [default: DIR/tasks]
    #[arg(long, value_name = "DIR", value_parser = parse_path)]
    pub tasks: Option<PathBuf>,
    /// A folder of Puppet modules, all of whose tasks this node may run. For several, repeat the flag or use colons
    #[arg(long, value_name = "DIR", value_delimiter = ':', value_parser = parse_path)]
    pub modulepath: Vec<PathBuf>,
    /// Allow these tasks, and fetch them from the node's Puppet Server, such as package or postgresql::*. For several,
    /// repeat the flag or use commas
    #[arg(long = "allow-task", value_name = "PATTERN", value_delimiter = ',', value_parser = parse_task_pattern)]
    #[arg(conflicts_with_all = ["no_puppet", "chef"])]
    pub allowed_tasks: Vec<String>,
    /// Run any command or script that the server sends, as the agent's user
    #[arg(long)]
    pub allow_commands: bool,
    /// Do not list or install package updates
    #[arg(long)]
    pub no_patching: bool,
    /// Run this program in place of Puppet or Chef. Its exit code is read like Puppet's --detailed-exitcodes
    #[arg(long, value_name = "EXECUTABLE", value_parser = parse_program)]
    pub converge_command: Option<PathBuf>,
    /// Converge with `puppet apply` of this file or folder, instead of `puppet agent`
    #[arg(long, value_name = "PATH", value_parser = parse_path, conflicts_with_all = ["converge_command", "no_puppet"])]
    pub puppet_manifest: Option<PathBuf>,
    /// Puppet's executable [default: found on the PATH or in /opt/puppetlabs/bin]
    #[arg(long, value_name = "EXECUTABLE", value_parser = parse_program, conflicts_with = "no_puppet")]
    pub puppet: Option<PathBuf>,
    /// Use neither Puppet nor Facter, even if they are installed
    #[arg(long)]
    pub no_puppet: bool,
    /// Converge with this chef-client or cinc-client [default: the installed client, if Puppet is not installed]
    #[arg(long, value_name = "EXECUTABLE", value_parser = parse_program)]
    #[arg(conflicts_with_all = ["converge_command", "puppet", "puppet_manifest"])]
    pub chef: Option<PathBuf>,
    /// cloud-init's copy of the user-data, whose key=value lines become facts
    #[arg(long, value_name = "FILE", default_value = "/var/lib/cloud/instance/user-data.txt")]
    pub user_data: PathBuf,
    /// Facter's external facts folder, where the facts from the user-data are written for Puppet
    #[arg(long, value_name = "DIR", default_value = "/etc/facter/facts.d")]
    pub facts_dir: PathBuf,
    /// Let Facter contact the cloud's metadata address
    #[arg(long)]
    pub cloud_facts: bool,
    /// Manage services with this program, called as EXECUTABLE NAME start|stop|restart|reload|status
    /// [default: systemctl or service]
    #[arg(long, value_name = "EXECUTABLE", value_parser = parse_program)]
    pub service_command: Option<PathBuf>,
    /// Reboot with this program [default: shutdown -r now]
    #[arg(long, value_name = "EXECUTABLE", value_parser = parse_program)]
    pub reboot_command: Option<PathBuf>,
    /// Lets the demo and the tests stand in for a reboot.
    #[arg(long, hide = true, value_parser = parse_path, default_value = "/proc/sys/kernel/random/boot_id")]
    pub boot_id_file: PathBuf,
    /// Lets the demo and the tests redirect apt and dnf, or stand in for them.
    #[arg(long, hide = true, value_parser = parse_path)]
    pub patching_overrides: Option<PathBuf>,
    /// Stop, and stop all jobs, when standard input closes. For the demo and for tests.
    #[arg(long, hide = true)]
    pub tethered: bool,
}

fn parse_name(text: &str) -> Result<String, String> {
    let name = text.to_ascii_lowercase();
    NameKind::Node.check(&name).map_err(|error| error.to_string())?;
    Ok(name)
}

fn parse_task_pattern(text: &str) -> Result<String, &'static str> {
    let pattern = text.trim();
    match NameKind::Task.check(&pattern.replace('*', "a")) {
        Ok(()) => Ok(pattern.to_owned()),
        Err(_) => Err("write it as TASK or MODULE::TASK, with * for any text"),
    }
}

fn parse_fact(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.trim().is_empty()).ok_or("write it as KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

/// Makes a path absolute, because jobs run from `/` so that they keep no other folder busy.
fn parse_path(text: &str) -> std::io::Result<PathBuf> {
    std::path::absolute(text)
}

/// Makes a program's path absolute. A bare name stays as it is, to be found on the PATH.
fn parse_program(text: &str) -> std::io::Result<PathBuf> {
    if text.contains('/') { parse_path(text) } else { Ok(text.into()) }
}
