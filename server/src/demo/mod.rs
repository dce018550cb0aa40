//! `thenward demo`: the real server and real agents, with scripts that stand in for services.

mod branch;
mod certificates;
mod compiler;
mod fleet;
mod history;
mod notifications;
mod sample;
mod scaling;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use thenward_model::core::list::Paging;
use thenward_model::executions::blackout::Blackout;
use thenward_model::fleet::inventory::View;
use thenward_services::{Actor, RoleEdit, SaveOptions, Services, secret};

use self::compiler::StandInCompiler;
use self::fleet::DemoAgents;
use self::scaling::StandInLoad;
use crate::config::Config;
use crate::data::DataFolder;
use crate::listeners::operator::Demo;
use crate::serve::{self, Server};

const USER: &str = "demo";
const BANNER: &str = "A demo: its history and the nodes under sample.test are sample data. \
    Its agents are real, and scripts stand in for Puppet, apt and the services.";
const CONVERGE_ALL: &str = "converge-all";
const WORKFLOWS: [(&str, &str); 3] = [
    ("tomcat-after-mysql", include_str!("tomcat-after-mysql.yaml")),
    ("rolling-patch", include_str!("../../../examples/rolling-patch.yaml")),
    (CONVERGE_ALL, include_str!("converge-all.yaml")),
];

#[derive(clap::Args)]
pub struct Options {
    /// Keep the demo's state here [default: a temporary folder]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8150")]
    listen: String,
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8151")]
    fleet_listen: String,
    /// Let the demo's agents run commands. They run on this machine, as you
    #[arg(long)]
    allow_commands: bool,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let signal = serve::stop_signal()?;
    let scratch = tempfile::Builder::new().prefix("thenward-demo-").tempdir()?;
    let folder = std::path::absolute(options.data.unwrap_or_else(|| scratch.path().to_owned()))?;
    // A real server's folder must not get stand-in nodes, nor a link that signs anyone in.
    let is_real_server = folder.join("ca.pem").exists() && !folder.join(fleet::FOLDER).exists();
    anyhow::ensure!(
        !is_real_server,
        "{} holds a real server's data. Give the demo a folder of its own",
        folder.display()
    );

    let link_secret = secret::for_link();
    let data = DataFolder { folder: folder.clone(), database_url: None, key_passphrase_file: None };
    let mut config = Config::default();
    config.server.listen = Some(options.listen);
    config.server.fleet_listen = Some(options.fleet_listen);
    scaling::add_provider(&mut config, &folder.join(fleet::FOLDER))?;
    let demo = Demo { secret: link_secret.clone(), user: USER, banner: BANNER, compiler: Arc::new(branch::SampleCode) };
    let server = Server::start(data, config, Some(demo)).await?;
    let services = server.services();
    history::create(services, server.application.core.now()).await?;
    notifications::point_at(services, notifications::listen().await?).await?;
    let mut agents = DemoAgents::start(&server, &folder, options.allow_commands).await?;
    let last_event = services.events.last_event_id(&Actor::CommandLine).await?;
    let compiler = StandInCompiler::new(&server.application, folder.join(fleet::FOLDER), last_event);
    server.spawn(Box::new(compiler));
    set_up(services).await?;
    server.spawn(Box::new(StandInLoad::new(services.clone())));
    println!("The demo is running. Sign in at\n\n    {}/demo?{link_secret}\n", server.url);
    println!("Approve the two waiting machines, and watch under Events as the load balancers follow the new Tomcat.");
    println!("Then start the workflow tomcat-after-mysql. Ctrl-C stops everything.");

    let outcome = tokio::select! {
        outcome = server.run_until(signal) => outcome,
        failure = agents.follow_orders() => failure,
    };
    agents.stop().await;
    server.stop().await;
    outcome
}

/// On the first start, creates the user, the roles, the workflows and the group, and starts a run so that the pages
/// have something to show.
async fn set_up(services: &Services) -> anyhow::Result<()> {
    let Some(setup) = services.sessions.open_setup(&Actor::CommandLine).await? else { return Ok(()) };
    let localhost = std::net::Ipv4Addr::LOCALHOST.into();
    let ticket = services.sessions.create_first_admin(localhost, &setup, USER, secret::generate()).await?;
    let actor = services.sessions.actor_of_ticket(ticket, localhost).await?;
    for (name, source) in WORKFLOWS {
        services.workflows.save_workflow(&actor, name, source, &SaveOptions::default()).await?;
    }
    let roles = RoleEdit::read_all(&actor, include_str!("roles.yaml"))?;
    services.roles.edit_roles(&actor, &RoleEdit::Put(roles), false).await?;
    certificates::create(services, &actor).await?;
    let awaiting_patches = View { columns: Some("kernelrelease".into()), ..view_of("updates > 0") };
    services.nodes.save_view(&actor, "Awaiting patches", Some(&awaiting_patches), &Default::default()).await?;
    services.nodes.save_view(&actor, "Chef", Some(&view_of(r#"tool = "chef""#)), &Default::default()).await?;
    let business_hours = Blackout {
        window: Some("mon-fri 08:00-18:00".into()),
        nodes: Some(r#"role = "postgres""#.into()),
        reason: "Business hours".into(),
        ..Blackout::default()
    };
    services.blackouts.save_blackout(&actor, "business-hours", &business_hours, &Default::default()).await?;
    wait_for_agents(services, &actor).await?;
    services.executions.start_execution(&actor, CONVERGE_ALL, Default::default(), None).await?;
    branch::create(services, &actor).await?;
    scaling::create(services, &actor).await?;
    // This workflow is saved last, so that its trigger fires only for the machines that join later.
    let first_run = include_str!("first-run.yaml");
    services.workflows.save_workflow(&actor, "first-run", first_run, &SaveOptions::default()).await?;
    Ok(())
}

/// Waits until every admitted agent is online, or about ten seconds have passed.
async fn wait_for_agents(services: &Services, actor: &Actor) -> anyhow::Result<()> {
    let online = view_of(r#"presence = "online""#);
    for _ in 0..200 {
        if services.nodes.nodes(actor, &online, &Paging::first(1)).await?.total == fleet::ADMITTED.len() as u64 {
            break;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

fn view_of(selector: &str) -> View {
    View { q: Some(selector.into()), ..View::default() }
}
