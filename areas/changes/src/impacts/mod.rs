//! Starts, reads and cancels impacts. The task `compiles` works them out, through `progress`.

mod effect;
mod progress;

use std::cmp::Reverse;
use std::sync::Arc;

use serde_json::json;
use thenward_core::paging::numbered_page;
use thenward_core::{Actor, Error, Result};
use thenward_fleet::parse_selector;
use thenward_model::changes::impact::{Effect, Impact, ImpactCounts, ImpactGroup, ImpactRequest, ImpactState};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_model::core::suggest::did_you_mean;
use thenward_model::core::text::count;
use thenward_store::{ImpactGroupRow, NodeRow, Write};
use tokio::sync::Notify;

pub(crate) use self::progress::advance;
use crate::{Compiler, Dependencies, sample};

const MAX_RUNNING: usize = 20;
/// Further groups are listed with their resources, but without the values.
const MAX_GROUPS_WITH_VALUES: usize = 50;
const NOT_SET_UP: &str =
    "An impact needs a Puppet Server to compile on. Give its url under [puppet_server] in the config file";

/// The use cases for impacts.
pub struct Impacts {
    area: Arc<Dependencies>,
    compiler: Option<Arc<dyn Compiler>>,
    has_new_impact: Arc<Notify>,
}

impl Impacts {
    pub(crate) fn new(area: Arc<Dependencies>, compiler: Option<Arc<dyn Compiler>>, wake_up: Arc<Notify>) -> Arc<Self> {
        Arc::new(Self { area, compiler, has_new_impact: wake_up })
    }

    /// Whether `[puppet_server]` is set, without which no impact can start.
    pub fn is_set_up(&self) -> bool {
        self.compiler.is_some()
    }

    /// Starts an impact. Compiling a branch runs its code on the compilers, so this takes the right to write workflows.
    pub async fn start_impact(&self, actor: &Actor, request: ImpactRequest) -> Result<Impact> {
        let who = actor.require(Permission::Write)?;
        let environment = request.environment.trim();
        NameKind::Environment.check(environment)?;
        let selector = request.nodes.filter(|text| !text.trim().is_empty());
        let compiler = self.compiler.as_ref().ok_or_else(|| Error::Conflict(NOT_SET_UP.into()))?;
        let (nodes, without_facts) = self.select(actor, selector.as_deref()).await?;
        // Without the list, the first compile says whether the environment exists.
        if let Some(why) = why_missing(&**compiler, environment).await {
            return Err(Error::Invalid(why));
        }
        let samples = if request.all { (0..nodes.len()).collect() } else { sample::choose(&self.area, &nodes).await? };
        let pairs: Vec<_> =
            nodes.iter().zip(samples).map(|(row, sample)| (row.node.id, nodes[sample].node.id)).collect();

        let mut write = self.area.core.write_for(actor).await?;
        if write.impacts_running().await?.len() >= MAX_RUNNING {
            return Err(Error::TooMany(format!("{MAX_RUNNING} impacts are running. Wait for one, or cancel one")));
        }
        let mut impact = Impact {
            id: 0,
            environment: environment.to_owned(),
            nodes: selector,
            state: ImpactState::Running,
            reason: None,
            is_sample: pairs.iter().any(|(node, sample)| node != sample),
            counts: ImpactCounts { nodes: nodes.len() as u64, without_facts, ..ImpactCounts::default() },
            started_by: who.to_owned(),
            started_at: write.now(),
            finished_at: None,
            groups: Vec::new(),
        };
        impact.id = write.impact_create(&impact, actor.as_owner(), &pairs).await?;
        let event =
            impact_event(EventKind::ImpactStarted, &impact, &format!("started on {}", count(nodes.len(), "node")));
        let audited = json!({ "environment": environment, "nodes": impact.nodes, "all": request.all });
        write.events_append(Some(who), [event.changing(impact.id, (), audited)]).await?;
        write.commit().await?;
        self.has_new_impact.notify_one();
        Ok(impact)
    }

    /// Lists the impacts without their groups, the newest first. A limited actor gets only those that they started.
    pub async fn impacts(&self, actor: &Actor, paging: &Paging) -> Result<List<Impact>> {
        let who = actor.require(Permission::ReadWithinLimit)?;
        let impacts = self.area.core.read().impacts(actor.limit().map(|_| who), numbered_page(paging)?).await?;
        Ok(impacts.map(|impact| self.without_hidden_selector(actor, impact)))
    }

    /// Gives an impact with its groups so far, as far as the actor may see their nodes and values.
    pub async fn impact(&self, actor: &Actor, id: i64) -> Result<Impact> {
        actor.require(Permission::ReadWithinLimit)?;
        let mut db = self.area.core.read();
        let mut impact = db.impact(id).await?.ok_or_else(|| Error::no_such("impact", id))?;
        let (mut rows, mut waiting) = db.impact_groups(id).await?;
        let snapshot = self.area.index.snapshot_for(actor).await?;
        let sees = |name: &String| actor.own_nodes().is_none() || snapshot.named(name).is_some();
        waiting.retain(sees);
        rows.retain_mut(|row| {
            row.nodes.retain(sees);
            !row.nodes.is_empty()
        });
        if rows.is_empty() && waiting.is_empty() {
            return Err(Error::no_such("impact", id));
        }
        rows.sort_by(|one, other| {
            (Reverse(one.nodes.len()), &one.nodes).cmp(&(Reverse(other.nodes.len()), &other.nodes))
        });

        let without_facts = if actor.own_nodes().is_some() { 0 } else { impact.counts.without_facts };
        impact.counts = ImpactCounts { compiles: impact.counts.compiles, without_facts, ..ImpactCounts::default() };
        for (position, ImpactGroupRow { nodes, example, effect }) in rows.into_iter().enumerate() {
            let mut effect = effect.unpack()?;
            impact.counts.add(&effect, nodes.len() as u64);
            effect.collectors.retain(sees);
            if !sees(&example) {
                effect::move_to_node(&mut effect, &example, &nodes[0]);
            }
            let example = Some(example).filter(sees);
            if !actor.may(Permission::ReadOutput) || position >= MAX_GROUPS_WITH_VALUES {
                effect.changes.iter_mut().for_each(|change| change.parameters.clear());
            }
            impact.groups.push(ImpactGroup { nodes, example, effect });
        }
        impact.counts.nodes = impact.counts.done + waiting.len() as u64;
        let rank = |effect: &Effect| (!effect.is_failure(), effect.own_error.is_none(), !effect.is_change());
        impact.groups.sort_by_key(|group| rank(&group.effect));
        Ok(self.without_hidden_selector(actor, impact))
    }

    /// Stops an impact, and keeps what it has found. A limited actor may stop only one that they started.
    pub async fn cancel_impact(&self, actor: &Actor, id: i64) -> Result<Impact> {
        let who = actor.require(Permission::Write)?;
        let mut write = self.area.core.write_for(actor).await?;
        let impact = write.impact(id).await?.filter(|impact| actor.limit().is_none() || impact.started_by == who);
        let impact = impact.ok_or_else(|| Error::no_such("impact", id))?;
        match impact.state {
            ImpactState::Running => {
                let event =
                    end(&mut write, impact, ImpactState::Cancelled, Some(format!("Cancelled by {who}"))).await?;
                write.events_append(Some(who), [event.changing(id, (), ())]).await?;
            }
            ImpactState::Cancelled => {}
            ended => return Err(Error::Conflict(format!("The impact has ended as {ended}"))),
        }
        write.commit().await?;
        self.impact(actor, id).await
    }

    /// Says what is known to be wrong with an environment, for someone who is about to roll it out.
    pub async fn warning_about(&self, actor: &Actor, environment: &str) -> Result<Option<String>> {
        let impacts = self.impacts(actor, &Paging::default()).await?.items;
        if let Some(compiler) = &self.compiler
            && let Some(why) = why_missing(&**compiler, environment).await
        {
            return Ok(Some(why));
        }
        let latest = impacts.iter().find(|it| it.environment == environment && it.state == ImpactState::Succeeded);
        Ok(latest.filter(|impact| impact.counts.failing > 0).map(|Impact { id, counts, .. }| {
            format!("Impact #{id} found that {environment} fails on {}.", count(counts.failing, "node"))
        }))
    }

    /// Gives the selected nodes that can be compiled, and how many others there are.
    async fn select(&self, actor: &Actor, selector: Option<&str>) -> Result<(Vec<Arc<NodeRow>>, u64)> {
        let selector = parse_selector(selector)?;
        let snapshot = self.area.index.snapshot_for_with(actor, selector.needs()).await?;
        let (nodes, others): (Vec<_>, Vec<_>) =
            snapshot.matching(&selector).cloned().partition(|row| row.record.facts.is_some());
        match (nodes.len(), others.len()) {
            (0, 0) => Err(Error::Invalid("No node matches the selector".into())),
            (0, _) => {
                Err(Error::Invalid("Puppet has sent no facts for any of these nodes, so none can be compiled".into()))
            }
            (_, without_facts) => Ok((nodes, without_facts as u64)),
        }
    }

    fn without_hidden_selector(&self, actor: &Actor, mut impact: Impact) -> Impact {
        impact.nodes.take_if(|text| self.area.core.require_selector(actor, Some(text)).is_err());
        impact
    }
}

/// Ends an impact, and gives the event for the caller to append.
async fn end(write: &mut Write, impact: Impact, state: ImpactState, reason: Option<String>) -> Result<NewEvent> {
    let impact = Impact { state, reason, finished_at: Some(write.now()), ..impact };
    write.impact_update(&impact).await?;
    Ok(match state {
        ImpactState::Cancelled => impact_event(EventKind::ImpactCancelled, &impact, "was cancelled"),
        ImpactState::Failed => impact_event(
            EventKind::ImpactFailed,
            &impact,
            &format!("failed. {}", impact.reason.as_deref().unwrap_or_default()),
        ),
        ImpactState::Succeeded | ImpactState::Running => {
            impact_event(EventKind::ImpactSucceeded, &impact, &format!("is ready: {}", impact.counts.describe()))
        }
    })
}

fn impact_event(kind: EventKind, Impact { id, environment, .. }: &Impact, predicate: &str) -> NewEvent {
    NewEvent::new(kind, format!("Impact #{id} of {environment} {predicate}")).with("environment", environment.as_str())
}

/// Says that Puppet Server lacks an environment, if it answers and does.
async fn why_missing(compiler: &dyn Compiler, environment: &str) -> Option<String> {
    let deployed = compiler.environments().await.ok().filter(|names| !names.iter().any(|name| name == environment))?;
    Some(describe_missing(environment, did_you_mean(environment, deployed.iter().map(String::as_str))))
}

fn describe_missing(environment: &str, hint: Option<String>) -> String {
    let advice = hint.unwrap_or_else(|| format!("Deploy it first, as with: r10k deploy environment {environment}"));
    format!("Puppet Server has no environment “{environment}”. {advice}")
}
