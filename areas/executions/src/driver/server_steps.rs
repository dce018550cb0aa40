//! The steps that the server does itself: `http`, `decommission`, `provision` and `destroy`.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use thenward_core::{Core, Error, Result};
use thenward_engine::{Engine, ExecutionRow, ServerStepStatus};
use thenward_model::automation::destination::{Delivery, DeliveryState};
use thenward_model::core::text::count;
use thenward_model::executions::workflow::{HttpCall, NodeRemoval, Provision, Work, as_text, template};
use thenward_store::{DeliveryRequest, Inputs, NewDelivery};
use uuid::Uuid;

use super::Driver;
use super::target_requests::RemovalTargets;
use crate::blackouts::active;
use crate::restraint;
use crate::targets::parameter_value;
use crate::templates::{TemplateContext, references};

const MAX_REQUEST_BYTES: usize = 1 << 20;
/// The characters that are percent-encoded in a value that goes into a path: all but RFC 3986's unreserved ones.
const ENCODED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Whether a step may now remove its nodes.
enum Clearance {
    Granted(Vec<String>),
    /// The step removes nothing now. It has this status, or none if it has asked for its nodes.
    Withheld(Option<ServerStepStatus>),
}

impl<'a> Driver<'a> {
    pub(super) async fn run_server_step(&mut self, engine: &mut Engine, step: usize) -> Result<()> {
        let execution = engine.execution();
        let status = match &execution.workflow.steps[step].work {
            Work::Http(call) => Some(self.queue_request(execution, step, call).await?),
            Work::Provision(provision) => Some(self.provision(execution, step, provision).await?),
            Work::Decommission(removal) => self.decommission(execution, step, removal).await?,
            Work::Destroy(removal) => self.destroy(execution, step, removal).await?,
            Work::Nodes(_) | Work::Workflow(_) | Work::Approval(_) | Work::Wait(_) | Work::Nothing(_) => {
                return Err(Error::internal("That kind of step does not run on the server"));
            }
        };
        match status {
            Some(status) => engine.handle_server_step(step, status),
            None => engine.defer(step),
        }
        Ok(())
    }

    /// The context for templates that belong to no job.
    pub(super) fn template_context<'e>(
        &self,
        execution: &'e ExecutionRow,
        inputs: &Inputs,
    ) -> Result<TemplateContext<'e>>
    where
        'a: 'e,
    {
        let core = &self.context.core;
        let parameters = core.unseal_json(&inputs.sealed)?;
        Ok(TemplateContext { core, execution, parameters, is_noop: inputs.mode.noop, node: None, index: None })
    }

    async fn provision(
        &mut self,
        execution: &ExecutionRow,
        step: usize,
        provision: &Provision,
    ) -> Result<ServerStepStatus> {
        let parameters = self.parameters(execution.id).await?;
        match provision.filled(&mut |reference| parameter_value(&parameters, reference)) {
            Ok((filled, count)) => {
                self.context.machine_steps.provision(&mut self.write, (execution.id, step), &filled, count).await
            }
            Err(why) => Ok(ServerStepStatus::Failed(why)),
        }
    }

    async fn decommission(
        &mut self,
        execution: &ExecutionRow,
        step: usize,
        removal: &NodeRemoval,
    ) -> Result<Option<ServerStepStatus>> {
        let names = match self.clear_removal(execution, step, removal).await? {
            Clearance::Granted(names) => names,
            Clearance::Withheld(status) => return Ok(status),
        };
        let reason = format!("By {} #{}", execution.workflow.name, execution.id);
        let who = &execution.started_by;
        for name in &names {
            let write = &mut self.write;
            self.context.decommission.decommission(write, name, who, Some(&reason), Some(execution.id)).await?;
        }
        let summary = format!("Decommissioned {}", count(names.len(), "node"));
        self.after_commit.decommissioned.extend(names);
        Ok(Some(ServerStepStatus::Done(summary)))
    }

    async fn destroy(
        &mut self,
        execution: &ExecutionRow,
        step: usize,
        removal: &NodeRemoval,
    ) -> Result<Option<ServerStepStatus>> {
        let step_ref = (execution.id, step);
        let machine_steps = &self.context.machine_steps;
        // A step chooses its machines once, and from then on only waits for them to go.
        if self.write.machines_of_step(step_ref).await?.is_empty() {
            let names = match self.clear_removal(execution, step, removal).await? {
                Clearance::Granted(names) => names,
                Clearance::Withheld(status) => return Ok(status),
            };
            let initiator = self.write.execution_origin(execution.id).await?.initiator;
            let who = &execution.started_by;
            let refusal = machine_steps.start_destroying(&mut self.write, step_ref, &names, who, initiator.as_ref());
            if let Some(status) = refusal.await? {
                return Ok(Some(status));
            }
            self.after_commit.decommissioned.extend(names);
        }
        Ok(Some(machine_steps.destroy_progress(&mut self.write, step_ref).await?))
    }

    async fn clear_removal(
        &mut self,
        execution: &ExecutionRow,
        step: usize,
        removal: &NodeRemoval,
    ) -> Result<Clearance> {
        let postpone = |why| Clearance::Withheld(Some(ServerStepStatus::Postponed(why)));
        let is_automatic = self.write.execution_origin(execution.id).await?.initiator.is_some();
        if is_automatic && let Some(why) = restraint::reason(&mut self.write).await? {
            return Ok(postpone(why.into()));
        }
        let fail = |why| Clearance::Withheld(Some(ServerStepStatus::Failed(why)));
        Ok(match self.removal_targets(execution, step, removal).await? {
            RemovalTargets::Requested => Clearance::Withheld(None),
            RemovalTargets::Invalid(why) => fail(why),
            RemovalTargets::Chosen(names) => match why_cannot_remove(&self.context.core, removal, &names) {
                Some(why) => fail(why),
                None => {
                    let now = self.write.now();
                    match active::describe_first(&mut self.write, now, &names, Some(execution.id)).await? {
                        Some(blackout) => postpone(format!("Waits for {blackout}")),
                        None => Clearance::Granted(names),
                    }
                }
            },
        })
    }

    /// Stores an `http` step's request as a delivery, which a task of the automation area then sends.
    async fn queue_request(
        &mut self,
        execution: &ExecutionRow,
        step: usize,
        call: &HttpCall,
    ) -> Result<ServerStepStatus> {
        let destination = &call.destination;
        if self.write.destination(destination).await?.is_none() {
            let why = format!("There is no destination “{destination}”. An admin can add it");
            return Ok(ServerStepStatus::Failed(why));
        }
        // The key is derived, so that a restored database repeats it and the receiver can tell.
        let earlier = self.write.deliveries_count_of_step(destination, (execution.id, step)).await?;
        let key = Uuid::new_v5(&execution.uuid, format!("http {step} {earlier}").as_bytes());
        let request = match self.fill_request(execution, call, key).await? {
            Ok(request) => request,
            Err(why) => return Ok(ServerStepStatus::Failed(why)),
        };
        let delivery = NewDelivery { destination, event: None, step: Some((execution.id, step)), request };
        let ticket = self.write.delivery_add(delivery).await?;
        self.after_commit.has_http_request = true;
        Ok(ServerStepStatus::Awaited(ticket, format!("Waits for {destination} to answer")))
    }

    /// Fills the templates of an `http` step. The inner error is the step's reason to fail.
    async fn fill_request(
        &mut self,
        execution: &ExecutionRow,
        call: &HttpCall,
        key: Uuid,
    ) -> Result<Result<DeliveryRequest, String>> {
        let (inputs, _) = self.write.execution_inputs(execution.id).await?;
        let wanted = references(|lookup| template::fill_value(&mut json!([call.path, call.body]), lookup));
        let values = self.template_context(execution, &inputs)?.values(&mut self.write, wanted).await?;
        let fill = || {
            let mut body = json!(call.body);
            template::fill_value(&mut body, &mut |reference| values[reference].clone())?;
            let body = call.body.as_ref().map(|_| body.to_string());
            // A value is one segment of the path, whatever it holds.
            let encode = |value: Value| utf8_percent_encode(&as_text(&value), ENCODED_IN_PATH).to_string().into();
            let path = template::fill_text(&call.path, &mut |reference| values[reference].clone().map(encode))?;
            if path.len() + body.as_ref().map_or(0, String::len) > MAX_REQUEST_BYTES {
                let limit = MAX_REQUEST_BYTES >> 20;
                return Err(format!("With its templates filled in, the request is larger than {limit} MiB"));
            }
            Ok(DeliveryRequest { key, method: call.method, path, body, most_attempts: call.retries + 1, message: None })
        };
        Ok(fill())
    }
}

/// Why a step may remove none of these nodes, if it may not.
pub(crate) fn why_cannot_remove(core: &Core, removal: &NodeRemoval, names: &[String]) -> Option<String> {
    if names.len() > removal.at_most as usize {
        return Some(format!(
            "The selector matches {}, and “at_most” is {}",
            count(names.len(), "node"),
            removal.at_most
        ));
    }
    let server = names.iter().find(|name| core.is_server_name(name))?;
    Some(format!("{server} is a server, which only an admin may decommission"))
}

/// What a delivery means for the `http` step that waits for it. It is `None` while the delivery is pending.
pub fn delivery_status(delivery: &Delivery) -> Option<ServerStepStatus> {
    let summary = format!("{}: {}", delivery.destination, delivery.outcome.as_deref().unwrap_or_default());
    match delivery.state {
        DeliveryState::Pending => None,
        DeliveryState::Delivered => Some(ServerStepStatus::Done(summary)),
        DeliveryState::Failed | DeliveryState::Cancelled => Some(ServerStepStatus::Failed(summary)),
    }
}
