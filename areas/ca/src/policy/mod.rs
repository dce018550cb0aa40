//! The signing policy, which says for each request whether to sign it, hold it for a person, or reject it.

mod programs;
mod verdict;

use std::sync::Arc;

use thenward_core::{Actor, Core, Error, Precondition, Result, run_blocking, version_of};
use thenward_fleet::NodeWriter;
use thenward_model::ca::certificate::Certificate;
use thenward_model::ca::policy::{Policy, PolicyFile, ReplayedRequest, Trial};
use thenward_model::core::audit::Change;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::count;
use thenward_model::fleet::role_rules::RoleRules;
use thenward_model::yaml;
use thenward_store::{Db, Write};

pub(crate) use self::programs::PolicyPrograms;
pub(crate) use self::verdict::judge;
use crate::grants::{GrantAdvisor, KnownGrants};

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
    advisor: Arc<GrantAdvisor>,
}

impl SigningPolicy {
    pub(crate) fn new(
        core: Arc<Core>,
        programs: Arc<PolicyPrograms>,
        node_writer: Arc<NodeWriter>,
        advisor: Arc<GrantAdvisor>,
    ) -> Arc<Self> {
        Arc::new(Self { core, programs, node_writer, advisor })
    }

    /// Gives the policy, with the names of the programs that its rules may ask.
    pub async fn policy(&self, actor: &Actor) -> Result<PolicyFile> {
        actor.require(Permission::Read)?;
        let stored = stored_policy(&mut self.core.read()).await?;
        Ok(PolicyFile { programs: self.programs.names(), ..stored })
    }

    /// Gives a sentence for each probable mistake that a draft has and the stored policy has not. Nothing changes.
    pub async fn new_policy_warnings(&self, actor: &Actor, source: &str) -> Result<Vec<String>> {
        actor.require(Permission::Administer)?;
        let known = self.advisor.known().await?;
        let earlier = rule_warnings(&stored_policy(&mut self.core.read()).await?.policy, &known);
        let mut warnings = rule_warnings(&self.parse(source)?, &known);
        warnings.retain(|warning| !earlier.contains(warning));
        Ok(warnings)
    }

    /// Saves the policy that judges requests from now on. The requests that are waiting go on waiting.
    ///
    /// The policy's version is that of its text.
    pub async fn save_policy(&self, actor: &Actor, source: &str, expected: &Precondition) -> Result<PolicyFile> {
        let draft = self.draft_policy(actor, source)?;
        let warnings = rule_warnings(&draft.0.policy, &self.advisor.known().await?);
        let mut write = self.core.write_for(actor).await?;
        draft.store(&mut write, actor, expected).await?;
        write.commit().await?;
        Ok(PolicyFile { programs: self.programs.names(), warnings, ..draft.0 })
    }

    /// Checks a policy's text, for a caller that stores it in a transaction of its own.
    pub fn draft_policy(&self, actor: &Actor, source: &str) -> Result<PolicyDraft> {
        actor.require(Permission::Administer)?;
        let policy = self.parse(source)?;
        let source = thenward_files::without_bom(source).replace("\r\n", "\n");
        Ok(PolicyDraft(PolicyFile { source, policy, ..PolicyFile::default() }))
    }

    /// Judges the latest requests again by a draft, each in the circumstances that it came in. Nothing changes.
    pub async fn try_policy(&self, actor: &Actor, source: &str) -> Result<Trial> {
        actor.require(Permission::Read)?;
        let policy = self.parse(source)?;
        let role_rules = self.node_writer.role_rules().await?;
        let requests = self.core.read().requests_judged(REQUESTS_IN_TRIAL).await?;
        let warnings = rule_warnings(&policy, &self.advisor.known().await?);
        run_blocking(move || Trial { warnings, ..run_trial(&policy, &role_rules, requests) }).await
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

/// A signing policy that has been checked, and is not stored yet.
pub struct PolicyDraft(PolicyFile);

impl PolicyDraft {
    pub async fn is_stored(&self, db: &mut Db) -> Result<bool> {
        Ok(stored_policy(db).await?.source == self.0.source)
    }

    pub async fn store(&self, write: &mut Write, actor: &Actor, expected: &Precondition) -> Result<Change> {
        let who = actor.require(Permission::Administer)?;
        let before = write.setting::<PolicyFile>(POLICY_SETTING).await?.map(|file| file.source);
        let version = version_of(&before.as_deref().unwrap_or_default());
        if expected.check("policy", POLICY_SETTING, Some(&version)).is_err() {
            return Err(Error::Outdated("Someone else has changed the signing policy since you read it".into()));
        }
        let change = Change::new("signing policy", before, &self.0.source);
        let message = format!("The signing policy now has {}", count(self.0.policy.rules.len(), "rule"));
        write.setting_put(POLICY_SETTING, &self.0).await?;
        write.events_append(Some(who), [NewEvent::new(EventKind::PolicyChanged, message).with_change(&change)]).await?;
        Ok(change)
    }
}

/// Gives the version of the signing policy, or `None` if none has been saved.
pub async fn policy_version(db: &mut Db) -> Result<Option<String>> {
    Ok(db.setting::<PolicyFile>(POLICY_SETTING).await?.map(|file| version_of(&file.source)))
}

/// Reads the policy that was last saved, or gives the default one.
pub(crate) async fn stored_policy(db: &mut Db) -> Result<PolicyFile> {
    Ok(db.setting(POLICY_SETTING).await?.unwrap_or_default())
}

fn rule_warnings(policy: &Policy, known: &KnownGrants) -> Vec<String> {
    let mut warnings = Vec::new();
    for rule in &policy.rules {
        let found = known.warnings(&rule.grant());
        warnings.extend(found.into_iter().map(|warning| format!("In the rule “{}”: {warning}", rule.name)));
    }
    warnings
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
