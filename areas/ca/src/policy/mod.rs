//! The signing policy, which says for each request whether to sign it, hold it for a person, or reject it.

mod programs;
mod verdict;

use std::sync::Arc;

use thenward_core::{Actor, Core, Error, Result, run_blocking};
use thenward_fleet::NodeWriter;
use thenward_model::ca::certificate::Certificate;
use thenward_model::ca::policy::{Policy, PolicyFile, ReplayedRequest, Trial};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::count;
use thenward_model::fleet::role_rules::RoleRules;
use thenward_model::yaml;
use thenward_store::Db;

pub(crate) use self::programs::PolicyPrograms;
pub(crate) use self::verdict::judge;

const POLICY_SETTING: &str = "signing_policy";
const MAX_POLICY_BYTES: usize = 256 << 10;
/// A trial judges this many of the latest requests.
const REQUESTS_IN_TRIAL: u32 = 5_000;
const CHANGES_SHOWN: usize = 200;

/// The use cases for reading, saving and trying the signing policy.
pub struct SigningPolicy {
    core: Arc<Core>,
    programs: Arc<PolicyPrograms>,
    node_writer: Arc<NodeWriter>,
}

impl SigningPolicy {
    pub(crate) fn new(core: Arc<Core>, programs: Arc<PolicyPrograms>, node_writer: Arc<NodeWriter>) -> Arc<Self> {
        Arc::new(Self { core, programs, node_writer })
    }

    /// Gives the policy, with the names of the programs that its rules may ask.
    pub async fn policy(&self, actor: &Actor) -> Result<PolicyFile> {
        actor.require(Permission::Read)?;
        let stored = stored_policy(&mut self.core.read()).await?;
        Ok(PolicyFile { programs: self.programs.names(), ..stored })
    }

    /// Saves the policy that judges requests from now on. The requests that are waiting go on waiting.
    pub async fn save_policy(&self, actor: &Actor, source: &str) -> Result<PolicyFile> {
        let who = actor.require(Permission::Administer)?;
        let policy = self.parse(source)?;
        let message = format!("The signing policy now has {}", count(policy.rules.len(), "rule"));
        let source = thenward_files::without_bom(source).replace("\r\n", "\n");

        let mut write = self.core.write_for(actor).await?;
        let before = write.setting::<PolicyFile>(POLICY_SETTING).await?.map(|file| file.source);
        let event = NewEvent::new(EventKind::PolicyChanged, message).changing("signing policy", before, &source);
        write.setting_put(POLICY_SETTING, &PolicyFile { source, policy, programs: Vec::new() }).await?;
        write.events_append(Some(who), [event]).await?;
        write.commit().await?;
        self.policy(actor).await
    }

    /// Judges the latest requests again by a draft, each in the circumstances that it came in. Nothing changes.
    pub async fn try_policy(&self, actor: &Actor, source: &str) -> Result<Trial> {
        actor.require(Permission::Read)?;
        let policy = self.parse(source)?;
        let role_rules = self.node_writer.role_rules().await?;
        let requests = self.core.read().requests_judged(REQUESTS_IN_TRIAL).await?;
        run_blocking(move || run_trial(&policy, &role_rules, requests)).await
    }

    fn parse(&self, source: &str) -> Result<Policy> {
        if source.len() > MAX_POLICY_BYTES {
            return Err(Error::Invalid(format!("A policy may be at most {} KiB", MAX_POLICY_BYTES >> 10)));
        }
        let Some(policy) = yaml::read::<Option<Policy>>(source)? else {
            // The empty file from an export that failed would otherwise take away every rule, those that reject too.
            return Err(Error::Invalid("The policy is empty. For one with no rules, write “rules: []”".into()));
        };
        thenward_pki::policy::check(&policy, &self.programs.names()).map_err(Error::Invalid)?;
        Ok(policy)
    }
}

/// Reads the policy that was last saved, or gives the default one.
pub(crate) async fn stored_policy(db: &mut Db) -> Result<PolicyFile> {
    Ok(db.setting(POLICY_SETTING).await?.unwrap_or_default())
}

/// Counts the policy's verdicts on past requests, and samples those that differ from the verdict at the time.
fn run_trial(policy: &Policy, role_rules: &RoleRules, requests: Vec<Certificate>) -> Trial {
    let mut trial = Trial::default();
    for request in requests {
        let verdict = judge(policy, role_rules, &without_granted_extensions(request.clone()));
        *trial.verdicts.entry(verdict.action).or_default() += 1;
        let earlier = request.verdict.as_ref();
        let is_same = earlier.is_some_and(|earlier| earlier.action == verdict.action && earlier.grant == verdict.grant);
        if !is_same {
            trial.changes.sample(CHANGES_SHOWN, || ReplayedRequest { request, verdict });
        }
    }
    trial
}

/// Removes the role and environment that signing has added, which leaves the request as it was sent.
fn without_granted_extensions(mut request: Certificate) -> Certificate {
    let asked = &request.circumstances.asked;
    for (extension, asked_value) in [("pp_role", &asked.role), ("pp_environment", &asked.environment)] {
        if asked_value.is_none() {
            request.claims.extensions.remove(extension);
        }
    }
    request
}
