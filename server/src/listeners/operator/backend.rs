//! Implements the pages' [`Backend`] trait, by calling the services as the visitor.

use std::net::IpAddr;
use std::sync::Arc;

use serde_json::Value;
use thenward_app::{Backend, Failure, Viewer};
use thenward_model::access::account::{ApiToken, ApiTokenRequest, User};
use thenward_model::automation::destination::{Delivery, Destination, DestinationRequest};
use thenward_model::automation::trigger::{Automation, TriggerStatus, TriggerTrial};
use thenward_model::ca::certificate::{
    Approval, BulkDecision, Certificate, CertificateFilter, CertificateState, Decision, RequestSource, ReviewedRequest,
    Revocation,
};
use thenward_model::ca::enrolment::{EnrolmentToken, Image, ImageStatus, NewToken, TokenRequest};
use thenward_model::ca::expiry::{CaStatus, Expiry, ExpiryFilter};
use thenward_model::ca::policy::{PolicyFile, Trial};
use thenward_model::core::audit::{AuditEntry, AuditFilter};
use thenward_model::core::event::{Chain, Event, EventFilter};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::{Permission, Rights};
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
use thenward_services::{Actor, RoleEdit, SaveOptions};
use tower_sessions::Session;

use super::auth::{begin_session, end_session};
use super::banners;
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
    ($visit:ident.$area:ident.$method:ident($($argument:expr),*)) => {
        $visit.site.services.$area.$method(&$visit.actor, $($argument),*).await.map_err(failure)
    };
}

impl Visit {
    /// Adds what the frame of every page shows about the whole fleet.
    async fn add_fleet_wide(&self, viewer: &mut Viewer) -> Result<()> {
        let services = &self.site.services;
        let waiting = CertificateFilter::in_state(CertificateState::Requested);
        viewer.waiting_requests = ask!(self.certificates.certificates(&waiting, &Paging::first(1)))?.total;
        viewer.automation = ask!(self.triggers.automation())?;
        viewer
            .banners
            .extend(services.sources.following(&self.actor).await.map_err(failure)?.and_then(banners::for_import));
        let site_ca_error =
            services.authorities.remote_status(&self.actor).map_err(failure)?.and_then(|remote| remote.error);
        viewer.banners.extend(site_ca_error.as_deref().map(banners::for_site_ca));
        Ok(())
    }

    /// Begins the browser's session, if the sign-in succeeded.
    async fn admit(&self, ticket: thenward_services::Result<thenward_services::Ticket>) -> Result<()> {
        begin_session(&self.session, ticket.map_err(failure)?).await.map_err(failure)
    }
}

#[async_trait::async_trait]
impl Backend for Visit {
    async fn viewer(&self) -> Result<Viewer> {
        let Actor::Known { identity, .. } = self.actor.clone() else { return Err(Failure::new(401, "Sign in")) };
        let banners = [self.site.demo.as_ref().map(|demo| demo.banner), (!ASSETS.has_bundle).then_some(NO_BUNDLE)];
        let banners = banners.into_iter().flatten().map(str::to_owned).collect();
        let fleet_url = self.site.fleet_url.clone();
        let mut viewer =
            Viewer { identity, fleet_url, banners, waiting_requests: 0, automation: Automation::default() };
        if self.actor.may(Permission::Read) {
            self.add_fleet_wide(&mut viewer).await?;
        }
        Ok(viewer)
    }

    async fn needs_setup(&self) -> Result<bool> {
        self.site.services.sessions.needs_setup().await.map_err(failure)
    }

    async fn create_first_admin(&self, secret: &str, name: &str, password: String) -> Result<()> {
        self.admit(self.site.services.sessions.create_first_admin(self.address, secret, name, password).await).await
    }

    fn oidc_label(&self) -> Option<String> {
        self.site.oidc.as_ref().map(|provider| provider.label().to_owned())
    }

    async fn sign_in(&self, name: &str, password: String) -> Result<()> {
        self.admit(self.site.services.sessions.sign_in(self.address, name, password).await).await
    }

    async fn invitee(&self, secret: &str) -> Result<String> {
        self.site.services.sessions.invitee(secret).await.map_err(failure)
    }

    async fn choose_password(&self, secret: &str, password: String) -> Result<()> {
        self.admit(self.site.services.sessions.choose_password(self.address, secret, password).await).await
    }

    async fn change_password(&self, current: String, password: String) -> Result<()> {
        self.admit(self.site.services.sessions.change_password(&self.actor, current, password).await).await
    }

    async fn users(&self) -> Result<Vec<User>> {
        ask!(self.accounts.users())
    }

    async fn put_user(&self, name: &str, rights: Rights) -> Result<User> {
        ask!(self.accounts.put_user(name, rights))
    }

    async fn reset_user(&self, name: &str) -> Result<User> {
        ask!(self.accounts.reset_user(name))
    }

    async fn remove_user(&self, name: &str) -> Result<()> {
        ask!(self.accounts.remove_user(name))
    }

    async fn tokens(&self, paging: Paging) -> Result<List<ApiToken>> {
        ask!(self.accounts.tokens(&paging))
    }

    async fn create_token(&self, asked: &ApiTokenRequest) -> Result<ApiToken> {
        ask!(self.accounts.create_token(asked))
    }

    async fn revoke_token(&self, id: i64) -> Result<ApiToken> {
        ask!(self.accounts.revoke_token(id))
    }

    async fn audit(&self, filter: &AuditFilter, paging: Paging) -> Result<List<AuditEntry>> {
        ask!(self.audit.audit(filter, &paging))
    }

    fn openapi(&self) -> &'static Value {
        &super::api::DOCUMENT
    }

    fn diff(&self, before: &str, after: &str) -> String {
        thenward_services::diff(before, after)
    }

    async fn may_write_workflow(&self, name: &str) -> Result<bool> {
        ask!(self.workflows.may_write_workflow(name))
    }

    async fn sign_out(&self) -> Result<()> {
        end_session(&self.session).await.map_err(failure)?;
        ask!(self.sessions.note_sign_out())
    }

    async fn overview(&self) -> Result<Overview> {
        ask!(self.overview.overview())
    }

    async fn nodes(&self, view: &View, paging: Paging) -> Result<List<ListedNode>> {
        ask!(self.nodes.nodes(view, &paging))
    }

    async fn node(&self, name: &str) -> Result<NodeDetail> {
        ask!(self.nodes.node(name))
    }

    async fn runs(&self, node: &str, paging: Paging) -> Result<List<Run>> {
        ask!(self.nodes.runs(node, &paging))
    }

    async fn run(&self, node: &str, id: i64) -> Result<RunDetail> {
        ask!(self.nodes.run(node, id))
    }

    async fn fact_changes(&self, node: &str, paging: Paging) -> Result<List<FactChanges>> {
        ask!(self.nodes.fact_changes(node, &paging))
    }

    async fn node_resources(&self, node: &str, search: &str, paging: Paging) -> Result<List<Resource>> {
        ask!(self.nodes.node_resources(node, search, &paging))
    }

    async fn node_exchange(&self, node: &str) -> Result<NodeExports> {
        ask!(self.nodes.node_exchange(node))
    }

    async fn views(&self) -> Result<Vec<SavedView>> {
        ask!(self.nodes.views())
    }

    async fn save_view(&self, name: &str, view: Option<&View>) -> Result<()> {
        ask!(self.nodes.save_view(name, view))
    }

    async fn search(&self, text: &str, paging: Paging) -> Result<List<SearchResult>> {
        ask!(self.search.search(text, &paging))
    }

    async fn complete_selector(&self, typed: &str) -> Result<Vec<String>> {
        ask!(self.nodes.complete_selector(typed))
    }

    async fn selector_warnings(&self, selector: &str) -> Result<Vec<String>> {
        ask!(self.nodes.selector_warnings(Some(selector)))
    }

    async fn fact_paths(&self, search: &str, paging: Paging) -> Result<List<String>> {
        ask!(self.nodes.fact_paths(search, &paging))
    }

    async fn distribution(&self, path: &str, among: Option<&str>) -> Result<Distribution> {
        ask!(self.nodes.distribution(path, among))
    }

    async fn timeline(&self, window: &Window) -> Result<Timeline> {
        ask!(self.timeline.timeline(window))
    }

    async fn code_versions(&self, paging: Paging) -> Result<List<CodeVersion>> {
        ask!(self.timeline.code_versions(None, &paging))
    }

    async fn convergence(
        &self,
        environment: &str,
        version: &str,
        query: ConvergenceQuery,
        paging: Paging,
    ) -> Result<Convergence> {
        ask!(self.timeline.convergence(environment, version, query, &paging))
    }

    async fn resource_history(&self, resource: &str, window: &Window, paging: Paging) -> Result<List<ResourceHistory>> {
        ask!(self.timeline.resource_history(resource, window, &paging))
    }

    async fn restless_resources(&self, among: Option<&str>, paging: Paging) -> Result<List<AlwaysChangingResource>> {
        ask!(self.timeline.restless_resources(among, &paging))
    }

    async fn roles(&self) -> Result<Vec<RoleStatus>> {
        ask!(self.roles.roles())
    }

    async fn put_roles(&self, roles: &str, is_preview: bool, force: bool) -> Result<RoleChange> {
        let edit = RoleEdit::Put(RoleEdit::read_all(&self.actor, roles).map_err(failure)?);
        if is_preview { ask!(self.roles.preview_roles(&edit)) } else { ask!(self.roles.edit_roles(&edit, force)) }
    }

    async fn delete_role(&self, name: &str, force: bool) -> Result<RoleChange> {
        ask!(self.roles.edit_roles(&RoleEdit::Delete(name.to_owned()), force))
    }

    async fn pin_node(&self, name: &str, pin: Choice) -> Result<NodeDetail> {
        ask!(self.roles.pin_node(name, pin))
    }

    fn read_yaml(&self, text: &str) -> Result<Value> {
        thenward_model::yaml::read(text).map_err(|error| failure(thenward_services::Error::from(error)))
    }

    fn write_yaml(&self, value: &Value) -> String {
        thenward_wire::yaml::write(value)
    }

    async fn servers(&self) -> Result<Vec<Server>> {
        ask!(self.servers.servers())
    }

    async fn set_draining(&self, name: &str, is_draining: bool) -> Result<Server> {
        if is_draining { ask!(self.servers.drain(name)) } else { ask!(self.servers.resume(name)) }
    }

    async fn compilers(&self) -> Result<Vec<Compiler>> {
        ask!(self.discovery.compilers())
    }

    async fn discovery(&self) -> Result<Discovery> {
        ask!(self.discovery.discovery())
    }

    async fn sources(&self) -> Result<Sources> {
        ask!(self.sources.sources())
    }

    async fn check_cut_over(&self) -> Result<CutOverCheck> {
        ask!(self.sources.check_cut_over())
    }

    async fn create_chef_token(&self, node: Option<&str>) -> Result<ChefToken> {
        ask!(self.sources.create_chef_token(node))
    }

    async fn delete_chef_token(&self, id: i64) -> Result<()> {
        ask!(self.sources.delete_chef_token(id))
    }

    async fn workflow_to_run(&self, name: &str) -> Result<WorkflowFile> {
        ask!(self.workflows.workflow_to_run(name))
    }

    async fn certificates(&self, filter: &CertificateFilter, paging: Paging) -> Result<List<Certificate>> {
        ask!(self.certificates.certificates(filter, &paging))
    }

    async fn queue(&self) -> Result<List<Certificate>> {
        ask!(self.certificates.queue())
    }

    async fn request_sources(&self) -> Result<Vec<RequestSource>> {
        ask!(self.certificates.request_sources())
    }

    async fn decide_requests(&self, decision: Decision, requests: &[ReviewedRequest]) -> Result<BulkDecision> {
        ask!(self.certificates.decide_requests(decision, requests))
    }

    async fn reject_source(&self, address: &str) -> Result<BulkDecision> {
        ask!(self.certificates.reject_source(address))
    }

    async fn enrolment_tokens(&self, paging: Paging) -> Result<List<EnrolmentToken>> {
        ask!(self.enrolment.enrolment_tokens(&paging))
    }

    async fn create_enrolment_token(&self, asked: &TokenRequest) -> Result<NewToken> {
        ask!(self.enrolment.create_enrolment_token(asked))
    }

    async fn revoke_enrolment_token(&self, id: i64) -> Result<EnrolmentToken> {
        ask!(self.enrolment.revoke_enrolment_token(id))
    }

    async fn images(&self) -> Result<Vec<ImageStatus>> {
        ask!(self.enrolment.images())
    }

    async fn put_image(&self, name: &str, image: Option<&Image>) -> Result<()> {
        ask!(self.enrolment.put_image(name, image))
    }

    async fn policy(&self) -> Result<PolicyFile> {
        ask!(self.signing_policy.policy())
    }

    async fn save_policy(&self, source: &str) -> Result<PolicyFile> {
        ask!(self.signing_policy.save_policy(source))
    }

    async fn try_policy(&self, source: &str) -> Result<Trial> {
        ask!(self.signing_policy.try_policy(source))
    }

    async fn ca_status(&self) -> Result<CaStatus> {
        ask!(self.authorities.ca_status())
    }

    async fn expiries(&self, filter: &ExpiryFilter, paging: Paging) -> Result<List<Expiry>> {
        ask!(self.authorities.expiries(filter, &paging))
    }

    async fn extend_ca(&self) -> Result<()> {
        ask!(self.authorities.extend_ca(None))
    }

    async fn sign_request(&self, name: &str, approval: Approval) -> Result<Certificate> {
        ask!(self.certificates.sign_request(name, &approval))
    }

    async fn reject_request(&self, name: &str, fingerprint: &str) -> Result<Certificate> {
        ask!(self.certificates.reject_request(name, Some(fingerprint)))
    }

    async fn revoke_certificate(&self, name: &str, serial: Option<&str>) -> Result<Revocation> {
        ask!(self.certificates.revoke_certificate(name, serial))
    }

    async fn workflows(&self, paging: Paging) -> Result<List<WorkflowSummary>> {
        ask!(self.workflows.workflows(&paging))
    }

    async fn workflow(&self, name: &str) -> Result<WorkflowFile> {
        ask!(self.workflows.workflow(name))
    }

    async fn check_workflow(&self, name: &str, source: &str) -> Result<Checked> {
        ask!(self.workflows.check_workflow(Some(name), source))
    }

    async fn save_workflow(&self, name: &str, source: &str, based_on: u32) -> Result<WorkflowFile> {
        let options = SaveOptions { based_on: Some(based_on), ..SaveOptions::default() };
        Ok(ask!(self.workflows.save_workflow(name, source, &options))?.0)
    }

    async fn delete_workflow(&self, name: &str, force: bool) -> Result<()> {
        ask!(self.workflows.delete_workflow(name, force))
    }

    async fn tasks(&self) -> Result<Vec<FleetTask>> {
        ask!(self.nodes.tasks())
    }

    async fn edit_workflow(&self, name: &str, source: &str, edit: Edit) -> Result<String> {
        ask!(self.workflows.edit_workflow(name, source, edit))
    }

    async fn workflow_layout(&self, name: &str) -> Result<Layout> {
        ask!(self.workflows.workflow_layout(name))
    }

    async fn save_layout(&self, name: &str, layout: &Layout) -> Result<()> {
        ask!(self.workflows.save_layout(name, layout))
    }

    async fn workflow_versions(&self, name: &str, paging: Paging) -> Result<List<Version>> {
        ask!(self.workflows.workflow_versions(name, &paging))
    }

    async fn workflow_version(&self, name: &str, version: u32) -> Result<WorkflowFile> {
        ask!(self.workflows.workflow_version(name, version))
    }

    async fn workflow_diff(&self, name: &str, from: u32, source: &str) -> Result<String> {
        ask!(self.workflows.workflow_diff(name, from, source))
    }

    async fn restore_workflow(&self, name: &str, version: u32) -> Result<WorkflowFile> {
        ask!(self.workflows.restore_workflow(name, version))
    }

    async fn preview(&self, workflow: &str, start: &Start) -> Result<Preview> {
        ask!(self.previews.preview(workflow, start))
    }

    async fn start_execution(&self, workflow: &str, start: Start, key: &str) -> Result<Execution> {
        Ok(ask!(self.executions.start_execution(workflow, start, Some(key)))?.0)
    }

    async fn answer_step(&self, id: ExecutionId, step: &str, approved: bool, note: &str) -> Result<Execution> {
        ask!(self.executions.answer_step(id, step, approved, Some(note)))
    }

    async fn remedy_node(
        &self,
        id: ExecutionId,
        place: (&str, &str),
        remedy: StepNodeAction,
        note: &str,
    ) -> Result<Execution> {
        ask!(self.executions.remedy_node(id, place, remedy, Some(note)))
    }

    async fn executions(
        &self,
        workflow: Option<&str>,
        state: Option<ExecutionState>,
        paging: Paging,
    ) -> Result<List<Execution>> {
        ask!(self.executions.executions(workflow, state, &paging))
    }

    async fn execution(&self, id: ExecutionId) -> Result<Execution> {
        ask!(self.executions.execution(id))
    }

    async fn execution_causes(&self, id: ExecutionId) -> Result<List<Event>> {
        ask!(self.executions.execution_causes(id))
    }

    async fn events(&self, filter: &EventFilter, paging: Paging) -> Result<List<Event>> {
        ask!(self.events.newest_events(filter, &paging))
    }

    async fn event_chain(&self, id: i64) -> Result<Chain> {
        ask!(self.events.event_chain(id))
    }

    async fn automation(&self) -> Result<Automation> {
        ask!(self.pauses.automation())
    }

    async fn pause_automation(&self) -> Result<Automation> {
        ask!(self.pauses.pause_automation())
    }

    async fn resume_automation(&self, discard: bool) -> Result<Automation> {
        ask!(self.pauses.resume_automation(discard))
    }

    async fn end_partition(&self) -> Result<()> {
        ask!(self.departures.end_partition())
    }

    async fn triggers(&self) -> Result<Vec<TriggerStatus>> {
        ask!(self.triggers.triggers())
    }

    async fn resume_trigger(&self, name: &str, discard: bool) -> Result<()> {
        ask!(self.triggers.resume_trigger(name, discard))
    }

    async fn try_triggers(&self, workflow: &str, source: &str) -> Result<Vec<TriggerTrial>> {
        ask!(self.triggers.try_triggers(workflow, source))
    }

    async fn subscription_map(&self) -> Result<SubscriptionMap> {
        ask!(self.triggers.subscription_map())
    }

    async fn draft_from_flows(&self) -> Result<String> {
        ask!(self.triggers.draft_from_flows())
    }

    fn draft_on_exports(&self, kind: &str, role: &str) -> Result<String> {
        self.site.services.triggers.draft_on_exports(&self.actor, kind, role).map_err(failure)
    }

    async fn destinations(&self) -> Result<Vec<Destination>> {
        ask!(self.destinations.destinations())
    }

    async fn put_destination(&self, name: &str, asked: DestinationRequest) -> Result<Destination> {
        ask!(self.destinations.put_destination(name, asked))
    }

    async fn delete_destination(&self, name: &str) -> Result<()> {
        ask!(self.destinations.delete_destination(name))
    }

    async fn test_destination(&self, name: &str) -> Result<Delivery> {
        ask!(self.destinations.test_destination(name))
    }

    async fn deliveries(&self, destination: Option<&str>, paging: Paging) -> Result<List<Delivery>> {
        ask!(self.destinations.deliveries(destination, &paging))
    }

    async fn retry_delivery(&self, id: i64) -> Result<Delivery> {
        ask!(self.destinations.retry_delivery(id))
    }

    async fn decommission_impact(&self, node: &str) -> Result<Impact> {
        ask!(self.departures.decommission_impact(node))
    }

    async fn decommission_node(&self, node: &str, reason: Option<&str>) -> Result<NodeDetail> {
        ask!(self.departures.decommission_node(node, reason))
    }

    fn providers(&self) -> Result<Vec<ProviderStatus>> {
        self.site.services.machines.providers(&self.actor).map_err(failure)
    }

    async fn machines(
        &self,
        provider: Option<&str>,
        role: Option<&str>,
        state: Option<Phase>,
        paging: Paging,
    ) -> Result<List<Machine>> {
        ask!(self.machines.machines(provider, role, state, &paging))
    }

    async fn destroy_machine(&self, name: &str) -> Result<Machine> {
        ask!(self.machines.destroy_machine(name))
    }

    fn logins(&self) -> Result<Vec<String>> {
        self.site.services.hosts.logins(&self.actor).map_err(failure)
    }

    async fn hosts(&self, paging: Paging) -> Result<List<HostStatus>> {
        ask!(self.hosts.hosts(&paging))
    }

    async fn put_host(&self, name: &str, asked: HostRequest) -> Result<Host> {
        ask!(self.hosts.put_host(name, asked))
    }

    async fn delete_host(&self, name: &str) -> Result<()> {
        ask!(self.hosts.delete_host(name))
    }

    async fn forget_host_key(&self, address: &str) -> Result<()> {
        ask!(self.hosts.forget_host_key(address))
    }

    async fn groups(&self) -> Result<Vec<Group>> {
        ask!(self.groups.groups())
    }

    async fn group_history(&self, name: &str, minutes: u32) -> Result<Vec<Sample>> {
        ask!(self.groups.group_history(name, minutes))
    }

    async fn put_group(&self, name: &str, source: &str) -> Result<Group> {
        ask!(self.groups.put_group(name, source))
    }

    async fn preview_group(&self, name: &str, source: &str) -> Result<Vec<StepPreview>> {
        ask!(self.groups.preview_group(name, source))
    }

    async fn delete_group(&self, name: &str) -> Result<()> {
        ask!(self.groups.delete_group(name))
    }

    async fn health_checks(&self) -> Result<Vec<HealthCheck>> {
        ask!(self.health_checks.health_checks())
    }

    async fn health(&self, check: Option<&str>, node: Option<&str>, paging: Paging) -> Result<List<NodeHealth>> {
        ask!(self.health_checks.health(check, node, &paging))
    }

    async fn put_health_check(&self, name: &str, source: &str) -> Result<HealthCheck> {
        ask!(self.health_checks.put_health_check(name, source))
    }

    async fn delete_health_check(&self, name: &str) -> Result<()> {
        ask!(self.health_checks.delete_health_check(name))
    }

    async fn resume_healing(&self, name: &str) -> Result<HealthCheck> {
        ask!(self.health_checks.resume_healing(name))
    }

    async fn execution_frozen(&self, id: ExecutionId) -> Result<Frozen> {
        ask!(self.executions.execution_frozen(id))
    }

    async fn execution_workflow(&self, id: ExecutionId) -> Result<Workflow> {
        ask!(self.executions.execution_workflow(id))
    }

    async fn step_nodes(
        &self,
        id: ExecutionId,
        step: Option<&str>,
        state: Option<TurnState>,
        paging: Paging,
    ) -> Result<List<StepNode>> {
        ask!(self.executions.step_nodes(id, step, state, &paging))
    }

    async fn job_output(&self, id: ExecutionId, job: JobId, from: u64) -> Result<JobOutput> {
        ask!(self.executions.job_output(id, job, from))
    }

    async fn control_execution(&self, id: ExecutionId, control: Control) -> Result<Execution> {
        ask!(self.executions.control_execution(id, control))
    }

    async fn settle_job(&self, id: ExecutionId, job: JobId, verdict: Verdict) -> Result<Execution> {
        ask!(self.executions.settle_job(id, job, verdict))
    }
}
