//! The pages' face of the services.

use std::net::IpAddr;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use thenward_app::{Backend, Failure, Viewer};
use thenward_model::certificate::{Approval, Certificate, CertificateState};
use thenward_model::execution::{
    Control, Execution, ExecutionId, ExecutionState, JobId, JobOutput, Remedy, StepNode, TurnState, Verdict,
};
use thenward_model::list::{List, Paging};
use thenward_model::node::{Node, NodeDetail};
use thenward_model::overview::Overview;
use thenward_model::run::{Run, Timeline};
use thenward_model::start::{Preview, Start};
use thenward_model::task::FleetTask;
use thenward_model::workflow::{Checked, Edit, Layout, Version, Workflow, WorkflowFile, WorkflowSummary};
use thenward_services::Actor;
use tower_sessions::Session;

use super::auth::{begin_session, end_session};
use super::{ASSETS, ApiError, NO_BUNDLE, Site};

type Result<T> = std::result::Result<T, Failure>;

/// One request from a browser.
pub struct Visit {
    pub site: Arc<Site>,
    pub actor: Actor,
    pub session: Session,
    pub address: IpAddr,
}

fn failure(error: impl Into<ApiError>) -> Failure {
    let ApiError { status, detail, problems } = error.into();
    Failure { status: status.as_u16(), message: detail, problems }
}

/// Calls a service as this visit's actor.
macro_rules! ask {
    ($visit:ident.$service:ident($($argument:expr),*)) => {
        $visit.site.services.$service(&$visit.actor, $($argument),*).await.map_err(failure)
    };
}

#[async_trait::async_trait]
impl Backend for Visit {
    async fn viewer(&self) -> Result<Viewer> {
        let waiting_requests =
            ask!(self.certificates(Some(CertificateState::Requested), None, &Paging::first(1)))?.total;
        let Actor::Known(identity) = self.actor.clone() else { return Err(Failure::new(401, "Sign in")) };
        let banners = [self.site.demo.as_ref().map(|demo| demo.banner), (!ASSETS.has_bundle).then_some(NO_BUNDLE)];
        let banners = banners.into_iter().flatten().map(str::to_owned).collect();
        Ok(Viewer { identity, waiting_requests, fleet_url: self.site.fleet_url.clone(), banners })
    }

    async fn needs_setup(&self) -> Result<bool> {
        self.site.services.needs_setup().await.map_err(failure)
    }

    async fn create_first_admin(&self, secret: &str, name: &str, password: String) -> Result<()> {
        let user = self.site.services.create_first_admin(secret, name, password).await.map_err(failure)?;
        begin_session(&self.session, user).await.map_err(failure)
    }

    async fn sign_in(&self, name: &str, password: String) -> Result<()> {
        let user = self.site.services.sign_in(self.address, name, password).await.map_err(failure)?;
        begin_session(&self.session, user).await.map_err(failure)
    }

    async fn sign_out(&self) -> Result<()> {
        end_session(&self.session).await.map_err(failure)
    }

    async fn overview(&self) -> Result<Overview> {
        ask!(self.overview())
    }

    async fn nodes(&self, selector: Option<&str>, paging: Paging) -> Result<List<Node>> {
        ask!(self.nodes(selector, &paging))
    }

    async fn node(&self, name: &str) -> Result<NodeDetail> {
        ask!(self.node(name))
    }

    async fn runs(&self, node: &str, paging: Paging) -> Result<List<Run>> {
        ask!(self.runs(node, &paging))
    }

    async fn timeline(&self, selector: Option<&str>, from: DateTime<Utc>) -> Result<Timeline> {
        ask!(self.timeline(selector, (Some(from), None)))
    }

    async fn certificates(
        &self,
        state: Option<CertificateState>,
        name: Option<&str>,
        paging: Paging,
    ) -> Result<List<Certificate>> {
        ask!(self.certificates(state, name, &paging))
    }

    async fn sign_request(&self, name: &str, approval: Approval) -> Result<Certificate> {
        ask!(self.sign_request(name, &approval))
    }

    async fn reject_request(&self, name: &str, fingerprint: &str) -> Result<Certificate> {
        ask!(self.reject_request(name, Some(fingerprint)))
    }

    async fn revoke_certificate(&self, name: &str) -> Result<Certificate> {
        ask!(self.revoke_certificate(name))
    }

    async fn workflows(&self, paging: Paging) -> Result<List<WorkflowSummary>> {
        ask!(self.workflows(&paging))
    }

    async fn workflow(&self, name: &str) -> Result<WorkflowFile> {
        ask!(self.workflow(name))
    }

    async fn check_workflow(&self, name: &str, source: &str) -> Result<Checked> {
        ask!(self.check_workflow(Some(name), source))
    }

    async fn save_workflow(&self, name: &str, source: &str, based_on: u32) -> Result<WorkflowFile> {
        Ok(ask!(self.save_workflow(name, source, Some(based_on)))?.0)
    }

    async fn delete_workflow(&self, name: &str) -> Result<()> {
        ask!(self.delete_workflow(name))
    }

    async fn tasks(&self) -> Result<Vec<FleetTask>> {
        ask!(self.tasks())
    }

    async fn edit_workflow(&self, name: &str, source: &str, edit: Edit) -> Result<String> {
        ask!(self.edit_workflow(name, source, edit))
    }

    async fn workflow_layout(&self, name: &str) -> Result<Layout> {
        ask!(self.workflow_layout(name))
    }

    async fn save_layout(&self, name: &str, layout: &Layout) -> Result<()> {
        ask!(self.save_layout(name, layout))
    }

    async fn workflow_versions(&self, name: &str, paging: Paging) -> Result<List<Version>> {
        ask!(self.workflow_versions(name, &paging))
    }

    async fn workflow_version(&self, name: &str, version: u32) -> Result<WorkflowFile> {
        ask!(self.workflow_version(name, version))
    }

    async fn workflow_diff(&self, name: &str, from: u32, source: &str) -> Result<String> {
        ask!(self.workflow_diff(name, from, source))
    }

    async fn restore_workflow(&self, name: &str, version: u32) -> Result<WorkflowFile> {
        ask!(self.restore_workflow(name, version))
    }

    async fn preview(&self, workflow: &str, start: &Start) -> Result<Preview> {
        ask!(self.preview(workflow, start))
    }

    async fn start_execution(&self, workflow: &str, start: Start, key: &str) -> Result<Execution> {
        Ok(ask!(self.start_execution(workflow, start, Some(key)))?.0)
    }

    async fn answer_step(&self, id: ExecutionId, step: &str, approved: bool, note: &str) -> Result<Execution> {
        ask!(self.answer_step(id, step, approved, Some(note)))
    }

    async fn remedy_node(&self, id: ExecutionId, place: (&str, &str), remedy: Remedy, note: &str) -> Result<Execution> {
        ask!(self.remedy_node(id, place, remedy, Some(note)))
    }

    async fn executions(
        &self,
        workflow: Option<&str>,
        state: Option<ExecutionState>,
        paging: Paging,
    ) -> Result<List<Execution>> {
        ask!(self.executions(workflow, state, &paging))
    }

    async fn execution(&self, id: ExecutionId) -> Result<Execution> {
        ask!(self.execution(id))
    }

    async fn execution_workflow(&self, id: ExecutionId) -> Result<Workflow> {
        ask!(self.execution_workflow(id))
    }

    async fn step_nodes(
        &self,
        id: ExecutionId,
        step: Option<&str>,
        state: Option<TurnState>,
        paging: Paging,
    ) -> Result<List<StepNode>> {
        ask!(self.step_nodes(id, step, state, &paging))
    }

    async fn job_output(&self, id: ExecutionId, job: JobId, from: u64) -> Result<JobOutput> {
        ask!(self.job_output(id, job, from))
    }

    async fn control_execution(&self, id: ExecutionId, control: Control) -> Result<Execution> {
        ask!(self.control_execution(id, control))
    }

    async fn settle_job(&self, id: ExecutionId, job: JobId, verdict: Verdict) -> Result<Execution> {
        ask!(self.settle_job(id, job, verdict))
    }
}
