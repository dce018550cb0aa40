//! A made-up branch, with an impact and a rollout. Nothing is compiled: each catalog is the sample machine's.

use serde_json::json;
use thenward_model::changes::impact::ImpactRequest;
use thenward_model::executions::start::Start;
use thenward_services::{Actor, CompileError, CompileRequest, Compiler, Services};

use super::sample::machines;

const BRANCH: &str = "more_workers";
const NO_KEY: &str = "Function lookup() did not find a value for the name 'profile::postgres::workers' \
    (file: profile/manifests/postgres.pp, line: 12)";

pub struct SampleCode;

/// Starts an impact of the branch, and rolls it out to the Redis machine.
pub async fn create(services: &Services, actor: &Actor) -> anyhow::Result<()> {
    let request = ImpactRequest { environment: BRANCH.into(), nodes: None, all: false };
    services.impacts.start_impact(actor, request).await?;
    let parameters = serde_json::from_value(json!({ "environment": BRANCH, "soak": "20s" }))?;
    let start = Start { parameters, only: Some(r#"role = "redis""#.into()), ..Start::default() };
    services.executions.start_execution(actor, "rollout", start, None).await?;
    Ok(())
}

#[async_trait::async_trait]
impl Compiler for SampleCode {
    async fn environments(&self) -> Result<Vec<String>, String> {
        Ok(["production", "staging", BRANCH].map(String::from).into())
    }

    async fn compile(
        &self,
        CompileRequest { node, environment, .. }: CompileRequest<'_>,
    ) -> Result<String, CompileError> {
        let machine = machines().into_iter().find(|machine| machine.name == node);
        let role = machine.as_ref().map(|machine| machine.role);
        let resources = machine.as_ref().map(|machine| machine.resources("00000000")).unwrap_or_default();
        let catalog = json!({ "catalog": { "environment": environment, "resources": resources } }).to_string();
        match role {
            Some("postgres") if environment == BRANCH => Err(CompileError::Failed(NO_KEY.into())),
            Some("shop" | "redis") if environment == BRANCH => Ok(catalog.replace("workers = 8", "workers = 16")),
            _ => Ok(catalog),
        }
    }

    async fn checksum(&self, _: &str, _: &str, _: bool) -> Result<Option<String>, String> {
        Ok(None)
    }
}
