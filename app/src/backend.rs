//! The `Backend` trait, which lists every operation that the pages may ask of the server.

use std::sync::Arc;

use serde_json::Value;
use thenward_model::access::account::{ApiToken, ApiTokenRequest, User};
use thenward_model::automation::destination::{Delivery, Destination, DestinationRequest};
use thenward_model::automation::trigger::{Automation, TriggerStatus, TriggerTrial};
use thenward_model::ca::certificate::{
    Approval, BulkDecision, Certificate, CertificateFilter, Decision, RequestSource, ReviewedRequest, Revocation,
};
use thenward_model::ca::enrolment::{EnrolmentToken, Image, ImageStatus, NewToken, TokenRequest};
use thenward_model::ca::expiry::{CaStatus, Expiry, ExpiryFilter};
use thenward_model::ca::policy::{PolicyFile, Trial};
use thenward_model::core::audit::{AuditEntry, AuditFilter};
use thenward_model::core::event::{Chain, Event, EventFilter};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Rights;
use thenward_model::core::server::{Compiler, Discovery, Server};
use thenward_model::departure::Impact;
use thenward_model::executions::execution::{
    Control, Execution, ExecutionId, ExecutionState, JobId, JobOutput, StepNode, StepNodeAction, TurnState, Verdict,
};
use thenward_model::executions::ssh::{Host, HostRequest, HostStatus};
use thenward_model::executions::start::{Frozen, Preview, Start, StepPreview};
use thenward_model::executions::task::FleetTask;
use thenward_model::executions::workflow::{Checked, Edit, Layout, Version, Workflow, WorkflowFile, WorkflowSummary};
use thenward_model::fleet::catalog::{NodeExports, Resource};
use thenward_model::fleet::facts::FactChanges;
use thenward_model::fleet::inventory::{Distribution, ListedNode, SavedView, View};
use thenward_model::fleet::node::NodeDetail;
use thenward_model::fleet::report::{AlwaysChangingResource, ResourceHistory, RunDetail};
use thenward_model::fleet::role::{Choice, RoleChange, RoleStatus};
use thenward_model::fleet::run::Run;
use thenward_model::fleet::source::{ChefToken, CutOverCheck, Sources};
use thenward_model::fleet::subscription::SubscriptionMap;
use thenward_model::fleet::timeline::{CodeVersion, Convergence, ConvergenceQuery, Timeline, Window};
use thenward_model::machines::group::{Group, Sample};
use thenward_model::machines::health::{HealthCheck, NodeHealth};
use thenward_model::machines::machine::{Machine, Phase, ProviderStatus};
use thenward_model::overview::Overview;
use thenward_model::search::SearchResult;

use crate::Viewer;
use crate::failure::Result;

/// The server's operations, as the pages see them. A backend is made for each request and acts as its sender.
#[async_trait::async_trait]
pub trait Backend: Send + Sync {
    async fn viewer(&self) -> Result<Viewer>;
    async fn needs_setup(&self) -> Result<bool>;
    async fn create_first_admin(&self, secret: &str, name: &str, password: String) -> Result<()>;
    async fn sign_in(&self, name: &str, password: String) -> Result<()>;
    fn oidc_label(&self) -> Option<String>;
    /// Returns the name of the user whom the invitation link with this secret is for.
    async fn invitee(&self, secret: &str) -> Result<String>;
    async fn choose_password(&self, secret: &str, password: String) -> Result<()>;
    async fn change_password(&self, current: String, password: String) -> Result<()>;
    async fn sign_out(&self) -> Result<()>;

    async fn users(&self) -> Result<Vec<User>>;
    async fn put_user(&self, name: &str, rights: Rights) -> Result<User>;
    async fn reset_user(&self, name: &str) -> Result<User>;
    async fn remove_user(&self, name: &str) -> Result<()>;
    async fn tokens(&self, paging: Paging) -> Result<List<ApiToken>>;
    async fn create_token(&self, asked: &ApiTokenRequest) -> Result<ApiToken>;
    async fn revoke_token(&self, id: i64) -> Result<ApiToken>;
    async fn audit(&self, filter: &AuditFilter, paging: Paging) -> Result<List<AuditEntry>>;
    fn diff(&self, before: &str, after: &str) -> String;
    fn openapi(&self) -> &'static Value;

    async fn search(&self, text: &str, paging: Paging) -> Result<List<SearchResult>>;
    async fn overview(&self) -> Result<Overview>;
    async fn nodes(&self, view: &View, paging: Paging) -> Result<List<ListedNode>>;
    async fn node(&self, name: &str) -> Result<NodeDetail>;
    async fn tasks(&self) -> Result<Vec<FleetTask>>;
    async fn runs(&self, node: &str, paging: Paging) -> Result<List<Run>>;
    async fn run(&self, node: &str, id: i64) -> Result<RunDetail>;
    async fn fact_changes(&self, node: &str, paging: Paging) -> Result<List<FactChanges>>;
    async fn node_resources(&self, node: &str, search: &str, paging: Paging) -> Result<List<Resource>>;
    async fn node_exchange(&self, node: &str) -> Result<NodeExports>;
    async fn views(&self) -> Result<Vec<SavedView>>;
    /// Saves a view of the node list under `name`, or deletes the saved view if `view` is `None`.
    async fn save_view(&self, name: &str, view: Option<&View>) -> Result<()>;
    async fn complete_selector(&self, typed: &str) -> Result<Vec<String>>;
    async fn selector_warnings(&self, selector: &str) -> Result<Vec<String>>;
    async fn fact_paths(&self, search: &str, paging: Paging) -> Result<List<String>>;
    async fn distribution(&self, path: &str, among: Option<&str>) -> Result<Distribution>;

    async fn timeline(&self, window: &Window) -> Result<Timeline>;
    async fn code_versions(&self, paging: Paging) -> Result<List<CodeVersion>>;
    async fn convergence(
        &self,
        environment: &str,
        version: &str,
        query: ConvergenceQuery,
        paging: Paging,
    ) -> Result<Convergence>;
    async fn resource_history(&self, resource: &str, window: &Window, paging: Paging) -> Result<List<ResourceHistory>>;
    /// Lists the resources that change in every run, on the nodes that the selector `among` matches.
    async fn restless_resources(&self, among: Option<&str>, paging: Paging) -> Result<List<AlwaysChangingResource>>;

    async fn roles(&self) -> Result<Vec<RoleStatus>>;
    /// Saves roles, or only previews the change. `roles` is a map of names to roles, in YAML or JSON.
    async fn put_roles(&self, roles: &str, is_preview: bool, force: bool) -> Result<RoleChange>;
    async fn delete_role(&self, name: &str, force: bool) -> Result<RoleChange>;
    async fn pin_node(&self, name: &str, pin: Choice) -> Result<NodeDetail>;
    fn read_yaml(&self, text: &str) -> Result<Value>;
    fn write_yaml(&self, value: &Value) -> String;

    async fn servers(&self) -> Result<Vec<Server>>;
    async fn set_draining(&self, name: &str, is_draining: bool) -> Result<Server>;
    async fn compilers(&self) -> Result<Vec<Compiler>>;
    async fn discovery(&self) -> Result<Discovery>;

    async fn sources(&self) -> Result<Sources>;
    async fn check_cut_over(&self) -> Result<CutOverCheck>;
    async fn create_chef_token(&self, node: Option<&str>) -> Result<ChefToken>;
    async fn delete_chef_token(&self, id: i64) -> Result<()>;

    async fn certificates(&self, filter: &CertificateFilter, paging: Paging) -> Result<List<Certificate>>;
    /// Lists the certificate requests that are waiting for a decision.
    async fn queue(&self) -> Result<List<Certificate>>;
    async fn request_sources(&self) -> Result<Vec<RequestSource>>;
    async fn sign_request(&self, name: &str, approval: Approval) -> Result<Certificate>;
    async fn reject_request(&self, name: &str, fingerprint: &str) -> Result<Certificate>;
    async fn decide_requests(&self, decision: Decision, requests: &[ReviewedRequest]) -> Result<BulkDecision>;
    async fn reject_source(&self, address: &str) -> Result<BulkDecision>;
    async fn revoke_certificate(&self, name: &str, serial: Option<&str>) -> Result<Revocation>;
    async fn enrolment_tokens(&self, paging: Paging) -> Result<List<EnrolmentToken>>;
    async fn create_enrolment_token(&self, asked: &TokenRequest) -> Result<NewToken>;
    async fn revoke_enrolment_token(&self, id: i64) -> Result<EnrolmentToken>;
    async fn images(&self) -> Result<Vec<ImageStatus>>;
    async fn put_image(&self, name: &str, image: Option<&Image>) -> Result<()>;
    async fn policy(&self) -> Result<PolicyFile>;
    async fn save_policy(&self, source: &str) -> Result<PolicyFile>;
    async fn try_policy(&self, source: &str) -> Result<Trial>;
    async fn ca_status(&self) -> Result<CaStatus>;
    async fn expiries(&self, filter: &ExpiryFilter, paging: Paging) -> Result<List<Expiry>>;
    async fn extend_ca(&self) -> Result<()>;

    async fn workflows(&self, paging: Paging) -> Result<List<WorkflowSummary>>;
    async fn workflow(&self, name: &str) -> Result<WorkflowFile>;
    async fn may_write_workflow(&self, name: &str) -> Result<bool>;
    async fn workflow_to_run(&self, name: &str) -> Result<WorkflowFile>;
    async fn check_workflow(&self, name: &str, source: &str) -> Result<Checked>;
    async fn save_workflow(&self, name: &str, source: &str, based_on: u32) -> Result<WorkflowFile>;
    async fn edit_workflow(&self, name: &str, source: &str, edit: Edit) -> Result<String>;
    async fn delete_workflow(&self, name: &str, force: bool) -> Result<()>;
    async fn workflow_layout(&self, name: &str) -> Result<Layout>;
    async fn save_layout(&self, name: &str, layout: &Layout) -> Result<()>;
    async fn workflow_versions(&self, name: &str, paging: Paging) -> Result<List<Version>>;
    async fn workflow_version(&self, name: &str, version: u32) -> Result<WorkflowFile>;
    async fn workflow_diff(&self, name: &str, from: u32, source: &str) -> Result<String>;
    async fn restore_workflow(&self, name: &str, version: u32) -> Result<WorkflowFile>;

    async fn preview(&self, workflow: &str, start: &Start) -> Result<Preview>;
    async fn start_execution(&self, workflow: &str, start: Start, key: &str) -> Result<Execution>;
    async fn answer_step(&self, id: ExecutionId, step: &str, approved: bool, note: &str) -> Result<Execution>;
    /// Retries or skips one node of a step. `place` is the step's name and the node's name.
    async fn remedy_node(
        &self,
        id: ExecutionId,
        place: (&str, &str),
        remedy: StepNodeAction,
        note: &str,
    ) -> Result<Execution>;
    async fn executions(
        &self,
        workflow: Option<&str>,
        state: Option<ExecutionState>,
        paging: Paging,
    ) -> Result<List<Execution>>;
    async fn execution(&self, id: ExecutionId) -> Result<Execution>;
    /// Returns the nodes that were fixed in advance for each of an execution's steps.
    async fn execution_frozen(&self, id: ExecutionId) -> Result<Frozen>;
    async fn execution_workflow(&self, id: ExecutionId) -> Result<Workflow>;
    async fn step_nodes(
        &self,
        id: ExecutionId,
        step: Option<&str>,
        state: Option<TurnState>,
        paging: Paging,
    ) -> Result<List<StepNode>>;
    async fn job_output(&self, id: ExecutionId, job: JobId, from: u64) -> Result<JobOutput>;
    async fn control_execution(&self, id: ExecutionId, control: Control) -> Result<Execution>;
    /// Records an operator's verdict on a job whose outcome is unknown.
    async fn settle_job(&self, id: ExecutionId, job: JobId, verdict: Verdict) -> Result<Execution>;
    async fn execution_causes(&self, id: ExecutionId) -> Result<List<Event>>;

    /// Lists the events that match `filter`, newest first.
    async fn events(&self, filter: &EventFilter, paging: Paging) -> Result<List<Event>>;
    async fn event_chain(&self, id: i64) -> Result<Chain>;
    async fn automation(&self) -> Result<Automation>;
    async fn pause_automation(&self) -> Result<Automation>;
    async fn resume_automation(&self, discard: bool) -> Result<Automation>;
    async fn end_partition(&self) -> Result<()>;
    async fn triggers(&self) -> Result<Vec<TriggerStatus>>;
    async fn resume_trigger(&self, name: &str, discard: bool) -> Result<()>;
    async fn try_triggers(&self, workflow: &str, source: &str) -> Result<Vec<TriggerTrial>>;
    async fn subscription_map(&self) -> Result<SubscriptionMap>;
    async fn draft_from_flows(&self) -> Result<String>;
    fn draft_on_exports(&self, kind: &str, role: &str) -> Result<String>;
    async fn decommission_impact(&self, node: &str) -> Result<Impact>;
    async fn decommission_node(&self, node: &str, reason: Option<&str>) -> Result<NodeDetail>;

    async fn destinations(&self) -> Result<Vec<Destination>>;
    async fn put_destination(&self, name: &str, asked: DestinationRequest) -> Result<Destination>;
    async fn delete_destination(&self, name: &str) -> Result<()>;
    async fn test_destination(&self, name: &str) -> Result<Delivery>;
    async fn deliveries(&self, destination: Option<&str>, paging: Paging) -> Result<List<Delivery>>;
    async fn retry_delivery(&self, id: i64) -> Result<Delivery>;

    fn providers(&self) -> Result<Vec<ProviderStatus>>;
    async fn machines(
        &self,
        provider: Option<&str>,
        role: Option<&str>,
        state: Option<Phase>,
        paging: Paging,
    ) -> Result<List<Machine>>;
    async fn destroy_machine(&self, name: &str) -> Result<Machine>;
    fn logins(&self) -> Result<Vec<String>>;
    async fn hosts(&self, paging: Paging) -> Result<List<HostStatus>>;
    async fn put_host(&self, name: &str, asked: HostRequest) -> Result<Host>;
    async fn delete_host(&self, name: &str) -> Result<()>;
    async fn forget_host_key(&self, address: &str) -> Result<()>;

    async fn groups(&self) -> Result<Vec<Group>>;
    async fn group_history(&self, name: &str, minutes: u32) -> Result<Vec<Sample>>;
    async fn put_group(&self, name: &str, source: &str) -> Result<Group>;
    async fn preview_group(&self, name: &str, source: &str) -> Result<Vec<StepPreview>>;
    async fn delete_group(&self, name: &str) -> Result<()>;

    async fn health_checks(&self) -> Result<Vec<HealthCheck>>;
    async fn health(&self, check: Option<&str>, node: Option<&str>, paging: Paging) -> Result<List<NodeHealth>>;
    async fn put_health_check(&self, name: &str, source: &str) -> Result<HealthCheck>;
    async fn delete_health_check(&self, name: &str) -> Result<()>;
    async fn resume_healing(&self, name: &str) -> Result<HealthCheck>;
}

/// Returns the backend of the request that is being served.
pub(crate) fn backend() -> Arc<dyn Backend> {
    leptos::prelude::expect_context()
}
