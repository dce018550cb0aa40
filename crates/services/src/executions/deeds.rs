//! The steps that the server does itself: HTTP requests, decommissioning, and asking for machines.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use thenward_engine::{ExecutionRow, ServerStepStatus};
use thenward_model::core::text::count;
use thenward_model::executions::workflow::{HttpCall, Removal, Work, as_text, template};
use thenward_model::fleet::selector::Selector;
use thenward_store::{NewDelivery, Outgoing, Write};
use uuid::Uuid;

use super::orders::{Scope, references};
use super::targets;
use crate::{Error, Result, Services};

const MAX_REQUEST_BYTES: usize = 1 << 20;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

impl Services {
    /// Adds the nodes that it decommissions to `revoked`.
    pub(super) async fn do_deed(
        &self,
        write: &mut Write,
        execution: &ExecutionRow,
        step: usize,
        revoked: &mut Vec<String>,
    ) -> Result<ServerStepStatus> {
        let parameters = self.unseal(&write.execution_inputs(execution.id).await?.0)?;
        let scope = Scope { services: self, execution, parameters, is_noop: false, node: None };
        match &execution.workflow.steps[step].work {
            Work::Http(call) => send(write, &scope, step, call).await,
            Work::Decommission(removal) => match doomed(write, &scope, step, removal).await? {
                Ok(names) => remove(write, &scope, names, revoked).await,
                Err(hindrance) => Ok(hindrance),
            },
            Work::Provision(provision) => {
                match provision.filled(&mut |reference| targets::parameter(&scope.parameters, reference)) {
                    Ok((provision, count)) => self.provision(write, (execution.id, step), &provision, count).await,
                    Err(why) => Ok(ServerStepStatus::Failed(why)),
                }
            }
            Work::Destroy(removal) => {
                if write.machines_of_step((execution.id, step)).await?.is_empty() {
                    let names = match doomed(write, &scope, step, removal).await? {
                        Ok(names) => names,
                        Err(hindrance) => return Ok(hindrance),
                    };
                    if let Some(why) = crate::machines::foreign(write, &names).await? {
                        return Ok(ServerStepStatus::Failed(why));
                    }
                    let trigger = write
                        .execution_origin(execution.id)
                        .await?
                        .initiator
                        .map(|it| it.to_string())
                        .unwrap_or_default();
                    if let Some(hindrance) = crate::machines::second_thoughts(write, &trigger, &names).await? {
                        return Ok(hindrance);
                    }
                    self.condemn(write, &names, &execution.started_by, Some((execution.id, step))).await?;
                    revoked.extend(names);
                }
                crate::machines::destruction(write, (execution.id, step)).await
            }
            _ => Err(Error::internal("That step is no deed")),
        }
    }
}

/// The nodes that a step may now remove, or why it may remove none.
async fn doomed(
    write: &mut Write,
    scope: &Scope<'_>,
    step: usize,
    removal: &Removal,
) -> Result<Result<Vec<String>, ServerStepStatus>> {
    let services = scope.services;
    let execution = scope.execution;
    if write.execution_origin(execution.id).await?.initiator.is_some()
        && let Some(why) = crate::automation::restraint(write).await?
    {
        return Ok(Err(ServerStepStatus::Postponed(why.into())));
    }
    let frozen = write.execution_frozen(execution.id).await?.remove(&execution.workflow.steps[step].name);
    let names: Vec<_> = match (frozen, targets::selector(&removal.nodes, &scope.parameters)) {
        (Some(waves), _) => {
            let bounds = targets::bounds(write, execution).await?;
            let fleet = services.fleet(bounds.fact_paths()).await?;
            waves.concat().into_iter().filter(|name| fleet.matches_named(&bounds, name)).collect()
        }
        (None, Ok::<Selector, _>(selector)) => {
            services.matching(&selector).await?.into_iter().map(|node| node.name).collect()
        }
        (None, Err(why)) => return Ok(Err(ServerStepStatus::Failed(why))),
    };
    Ok(objection(services, removal, &names).map_or(Ok(names), |why| Err(ServerStepStatus::Failed(why))))
}

async fn remove(
    write: &mut Write,
    scope: &Scope<'_>,
    names: Vec<String>,
    revoked: &mut Vec<String>,
) -> Result<ServerStepStatus> {
    let services = scope.services;
    let execution = scope.execution;
    let reason = format!("By {} #{}", execution.workflow.name, execution.id);
    for name in &names {
        services.decommission(write, name, &execution.started_by, Some(&reason), Some(execution.id)).await?;
    }
    let done = ServerStepStatus::Done(format!("Decommissioned {}", count(names.len(), "node")));
    revoked.extend(names);
    Ok(done)
}

/// Why none of these may be decommissioned by a step.
pub(super) fn objection(services: &Services, removal: &Removal, names: &[String]) -> Option<String> {
    if names.len() > removal.at_most as usize {
        return Some(format!("It matches {}, and “at_most” is {}", count(names.len(), "node"), removal.at_most));
    }
    let server = names.iter().find(|name| services.is_server_name(name))?;
    Some(format!("{server} is a server, which only an admin may decommission"))
}

async fn send(write: &mut Write, scope: &Scope<'_>, step: usize, call: &HttpCall) -> Result<ServerStepStatus> {
    let name = &call.destination;
    if write.destination(name).await?.is_none() {
        return Ok(ServerStepStatus::Failed(format!("There is no destination “{name}”. An admin can add it")));
    }
    let mut body = json!(call.body);
    let wanted = references(|note| template::fill_value(&mut json!([call.path, call.body]), note));
    let values = scope.values(write, wanted).await?;
    // A value is one part of the path, whatever it holds.
    let encoded = |value: Value| utf8_percent_encode(&as_text(&value), RESERVED).to_string().into();
    let filled = template::fill_value(&mut body, &mut |reference| values[reference].clone())
        .and_then(|()| template::fill_text(&call.path, &mut |reference| values[reference].clone().map(encoded)));
    let (path, body) = match filled {
        Ok(path) => (path, call.body.as_ref().map(|_| body.to_string())),
        Err(why) => return Ok(ServerStepStatus::Failed(why)),
    };
    if path.len() + body.as_ref().map_or(0, String::len) > MAX_REQUEST_BYTES {
        return Ok(ServerStepStatus::Failed(format!(
            "With its templates filled, the request is larger than {} MiB",
            MAX_REQUEST_BYTES >> 20
        )));
    }
    let request = Outgoing { key: Uuid::new_v4(), method: call.method, path, body, most_attempts: call.retries + 1 };
    let ticket = write
        .delivery_add(NewDelivery { destination: name, event: None, step: Some((scope.execution.id, step)), request })
        .await?;
    Ok(ServerStepStatus::Awaited(ticket, format!("Waits for {name} to answer")))
}
