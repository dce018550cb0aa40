//! `thenward demo`: the real server and real agents, with scripts that stand in for services.

mod certificates;
mod compiler;
mod fleet;
mod history;
mod sample;

use std::path::PathBuf;
use std::time::Duration;

use thenward_model::core::list::Paging;
use thenward_model::fleet::inventory::View;
use thenward_services::{Actor, RoleEdit, Services, secret};

use self::fleet::Fleet;
use crate::config::Config;
use crate::data::Data;
use crate::operator::Demo;
use crate::serve::{self, Server};

const USER: &str = "demo";
const BANNER: &str = "A demo: its history and the nodes under sample.test are sample data. Its agents are real, and scripts stand in for Puppet and the services.";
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
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let stop = serve::stop_signal()?;
    let scratch = tempfile::Builder::new().prefix("thenward-demo-").tempdir()?;
    let folder = std::path::absolute(options.data.unwrap_or_else(|| scratch.path().to_owned()))?;
    // A real server's folder must not get stand-in nodes, nor a link that signs anyone in.
    let is_another_s = folder.join("ca.pem").exists() && !folder.join(fleet::FOLDER).exists();
    anyhow::ensure!(
        !is_another_s,
        "{} holds a real server's data. Give the demo a folder of its own",
        folder.display()
    );

    let link_secret = secret::generate();
    let data = Data { folder: folder.clone(), database_url: None, key_passphrase_file: None };
    let mut config = Config::default();
    config.server.listen = Some(options.listen);
    config.server.fleet_listen = Some(options.fleet_listen);
    let server =
        Server::start(data, config, Some(Demo { secret: link_secret.clone(), user: USER, banner: BANNER })).await?;
    history::make_up(&server.services).await?;
    let fleet = Fleet::start(&server, &folder).await?;
    let last_event = server.services.last_event_id(&Actor::CommandLine).await?;
    let compiling =
        tokio::spawn(compiler::keep_compiling(server.services.clone(), folder.join(fleet::FOLDER), last_event));
    furnish(&server.services).await?;
    println!("The demo is running. Sign in at\n\n    {}/demo?{link_secret}\n", server.url);
    println!("Approve the two waiting machines, and watch under Events as the load balancers follow the new Tomcat.");
    println!("Then start the workflow tomcat-after-mysql. Ctrl-C stops everything.");

    stop.await;
    compiling.abort();
    fleet.stop().await;
    server.stop().await;
    Ok(())
}

/// On the first start: the user, the roles, the workflows, and a first run so that the pages have something to show.
async fn furnish(services: &Services) -> anyhow::Result<()> {
    let Some(setup) = services.open_setup(&Actor::CommandLine).await? else { return Ok(()) };
    let here = std::net::Ipv4Addr::LOCALHOST.into();
    let ticket = services.create_first_admin(here, &setup, USER, secret::generate()).await?;
    let actor = services.actor_of_ticket(ticket, here).await?;
    for (name, source) in WORKFLOWS {
        services.save_workflow(&actor, name, source, None).await?;
    }
    services.edit_roles(&actor, &RoleEdit::Put(RoleEdit::read_all(&actor, include_str!("roles.yaml"))?)).await?;
    certificates::make_up(services, &actor).await?;
    let view = |q: &str, columns: &str| View {
        q: Some(q.into()),
        columns: Some(columns.to_owned()).filter(|text| !text.is_empty()),
        sort: None,
    };
    services
        .save_view(
            &actor,
            "Awaiting patches",
            Some(&view("facts.pending_updates > 0", "pending_updates,kernelrelease")),
        )
        .await?;
    services.save_view(&actor, "Chef", Some(&view("tool = \"chef\"", ""))).await?;
    let online = view("presence = \"online\"", "");
    for _ in 0..200 {
        if services.nodes(&actor, &online, &Paging::first(1)).await?.total == fleet::ADMITTED.len() as u64 {
            break;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    services.start_execution(&actor, CONVERGE_ALL, Default::default(), None).await?;
    // Only now, so that it is for the machines that come later.
    services.save_workflow(&actor, "first-run", include_str!("first-run.yaml"), None).await?;
    Ok(())
}
