//! The demo's provider, its scaling group with a made-up metric, and the health check on that group's machines.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;
use thenward_services::tasks::Task;
use thenward_services::{Actor, Error, Precondition, Result, Services};

use super::fleet::{DOMAIN, ORDERS_FOLDER};
use crate::config::Config;
use crate::data::{create_folder, write_file};

const PROVIDER: &str = "local";
const GROUP: &str = "web";
const METRIC: &str = "requests";
const POST_INTERVAL: Duration = Duration::from_secs(2);

/// Writes the provider's program into `folder`, and names it in the config.
pub fn add_provider(config: &mut Config, folder: &Path) -> anyhow::Result<()> {
    let program = folder.join("provider");
    create_folder(&folder.join(ORDERS_FOLDER))?;
    write_file(&program, include_str!("provider.sh"), 0o755)?;
    let table = json!({ "kind": "program", "program": program, "domain": DOMAIN });
    config.providers.insert(PROVIDER.into(), serde_json::from_value(table)?);
    Ok(())
}

pub async fn create(services: &Services, actor: &Actor) -> anyhow::Result<()> {
    services.groups.put_group(actor, GROUP, include_str!("group.yaml"), &Precondition::Absent).await?;
    services.health_checks.put_health_check(actor, "nginx", include_str!("check.yaml"), &Precondition::Absent).await?;
    Ok(())
}

/// Posts a number of requests that rises and falls, as a load balancer's monitoring would.
pub struct StandInLoad {
    services: Services,
    started_at: Instant,
}

impl StandInLoad {
    pub fn new(services: Services) -> Self {
        Self { services, started_at: Instant::now() }
    }
}

#[async_trait::async_trait]
impl Task for StandInLoad {
    fn name(&self) -> String {
        "demo-load".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        let requests = (50.0 + 20.0 * (self.started_at.elapsed().as_secs_f64() / 40.0).sin()).round();
        match self.services.groups.post_metrics(&Actor::CommandLine, GROUP, [(METRIC.into(), requests)].into()).await {
            // The user may have deleted the group, or its rule.
            Ok(()) | Err(Error::NotFound(_) | Error::Invalid(_)) => Ok(POST_INTERVAL),
            Err(error) => Err(error),
        }
    }
}
