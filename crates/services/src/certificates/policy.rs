//! The signing policy: saving it, trying it, and asking it.

use std::collections::BTreeMap;

use serde_json::json;
use thenward_model::ca::certificate::Certificate;
use thenward_model::ca::policy::{Policy, PolicyFile, Retrial, Ruling, Trial, Verdict};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::count;
use thenward_model::fleet::facts::Facts;
use thenward_model::fleet::role::Evidence;
use thenward_model::fleet::role_rules::RoleRules;
use thenward_pki::policy::{self, Ask};
use thenward_wire::{json, yaml};

use super::program;
use super::requests::is_vouched;
use crate::{Actor, Error, Result, Services};

const POLICY: &str = "signing_policy";
const MAX_BYTES: usize = 256 << 10;
const TRIED: u32 = 5_000;
const CHANGES_SHOWN: usize = 200;

impl Services {
    pub async fn policy(&self, actor: &Actor) -> Result<PolicyFile> {
        actor.require(Permission::Read)?;
        Ok(PolicyFile { programs: self.program_names(), ..self.stored_policy().await? })
    }

    /// It judges the requests that come from now on. Those that are waiting go on waiting.
    pub async fn save_policy(&self, actor: &Actor, source: &str) -> Result<PolicyFile> {
        let who = actor.require(Permission::Administer)?;
        let policy = self.read_policy(source)?;
        let message = format!("The signing policy now has {}", count(policy.rules.len(), "rule"));
        let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let mut write = self.write_for(actor).await?;
        let before = write.setting::<PolicyFile>(POLICY).await?.map(|file| file.source);
        let event = NewEvent::new(EventKind::PolicyChanged, message).changing("signing policy", before, &source);
        write.setting_put(POLICY, &PolicyFile { source, policy, programs: Vec::new() }).await?;
        write.events_append(Some(who), [event]).await?;
        write.commit().await?;
        self.policy(actor).await
    }

    /// Judges the latest requests again, each in the circumstances that it came in. Nothing changes.
    pub async fn try_policy(&self, actor: &Actor, source: &str) -> Result<Trial> {
        actor.require(Permission::Read)?;
        let policy = self.read_policy(source)?;
        let book = self.rulebook().await?;
        let mut trial = Trial::default();
        let requests = self.store.read().requests_judged(TRIED).await?;
        let trying = move || {
            for request in requests {
                let verdict = verdict(&policy, &book, &as_asked(request.clone()));
                *trial.verdicts.entry(verdict.action).or_default() += 1;
                if request
                    .verdict
                    .as_ref()
                    .is_none_or(|was| (was.action, &was.grant) != (verdict.action, &verdict.grant))
                {
                    trial.changes.sample(CHANGES_SHOWN, || Retrial { request, verdict });
                }
            }
            trial
        };
        tokio::task::spawn_blocking(trying).await.map_err(Error::internal)
    }

    pub(super) async fn stored_policy(&self) -> Result<PolicyFile> {
        Ok(self.store.read().setting(POLICY).await?.unwrap_or_default())
    }

    /// Notes in the request's circumstances the answer of each program that the policy gets to.
    pub(super) async fn ask_programs(&self, policy: &Policy, request: &mut Certificate, pem: &[u8]) {
        while let Err(Ask(name)) = policy::judge(policy, request) {
            let slots = &self.ca.program_slots[usize::from(is_vouched(request))];
            let answer = match self.settings.ca.programs.get(name) {
                Some(path) => program::ask(path, &request.name, pem, slots).await,
                None => Err("the config file no longer names it".into()),
            };
            let answer =
                answer.inspect_err(|why| tracing::warn!("The policy's program “{name}” gave no answer: {why}"));
            request.circumstances.programs.insert(name.to_owned(), answer.ok());
        }
    }

    fn read_policy(&self, source: &str) -> Result<Policy> {
        if source.len() > MAX_BYTES {
            return Err(Error::Invalid(format!("A policy may be at most {} KiB", MAX_BYTES >> 10)));
        }
        // An export that failed would otherwise take away every rule, those that reject too.
        let empty = || Error::Invalid("The policy is empty. For one with no rules, write “rules: []”".into());
        let policy = json::convert::<Option<Policy>>(yaml::read(source)?, "")?.ok_or_else(empty)?;
        policy::check(&policy, &self.program_names()).map_err(Error::Invalid)?;
        Ok(policy)
    }

    fn program_names(&self) -> Vec<String> {
        self.settings.ca.programs.keys().cloned().collect()
    }
}

/// Asks no program: one whose answer is not among the request's circumstances leaves it in doubt.
pub(super) fn verdict(policy: &Policy, book: &RoleRules, request: &Certificate) -> Verdict {
    let verdict = policy::judge(policy, request).unwrap_or_else(|Ask(name)| Verdict {
        action: Ruling::Hold,
        rule: None,
        reason: format!("It depends on the program “{name}”, which was not asked"),
        grant: Default::default(),
        warning: None,
    });
    let ungranted = protected_role(book, request).filter(|role| verdict.grant.role.as_ref() != Some(role));
    // A granted role overrules those that rules would give.
    let ungranted =
        ungranted.filter(|_| verdict.grant.role.is_none() || request.claims.extensions.contains_key("pp_role"));
    let warning = ungranted.map(|role| {
        format!("Its name or extensions would give it the protected role {role}, which it was not granted")
    });
    match warning.clone() {
        Some(reason) if verdict.action == Ruling::Sign => Verdict { action: Ruling::Hold, reason, warning, ..verdict },
        _ => Verdict { warning, ..verdict },
    }
}

/// A role's rule trusts a certificate's name and extensions, and a request chooses both.
fn protected_role(book: &RoleRules, request: &Certificate) -> Option<String> {
    let name = &request.name;
    let extensions = &request.claims.extensions;
    let (hostname, domain) = name.split_once('.').map_or((name.as_str(), None), |(host, domain)| (host, Some(domain)));
    let trusted = json!({ "authenticated": "remote", "certname": name, "hostname": hostname, "domain": domain, "extensions": extensions });
    let facts = json!(BTreeMap::from([("trusted", trusted)])).to_string();
    let values = crate::nodes::pick(book.fact_paths(), &Facts::skim(&facts).ok()?);
    let issued = crate::ingest::choice_in(|name| extensions.get(name).map(String::as_str));
    let placement =
        book.place(name, &Evidence { issued, ..Evidence::default() }, &|position| values[position].as_ref());
    placement.role.into_iter().chain(placement.conflict).find(|role| book.is_protected(role))
}

/// Without what signing has added to it.
fn as_asked(mut request: Certificate) -> Certificate {
    let asked = &request.circumstances.asked;
    for (extension, value) in [("pp_role", &asked.role), ("pp_environment", &asked.environment)] {
        if value.is_none() {
            request.claims.extensions.remove(extension);
        }
    }
    request
}
