//! Answers Puppet's external node classifier: which classes and environment a node gets.

use std::sync::Arc;

use thenward_core::{Actor, Error, Result};
use thenward_model::ca::certificate::CertificateState;
use thenward_model::core::rights::Permission;
use thenward_model::fleet::role::{Classification, Placement, RoleEvidence};
use thenward_model::fleet::role_rules::RoleRules;
use thenward_store::Db;

use super::Roles;
use crate::choice_in;

impl Roles {
    /// Classifies a node. Puppet asks before a node has sent anything, so a name that is not known has an answer too.
    pub async fn classification(&self, actor: &Actor, name: &str) -> Result<Classification> {
        if actor.limit().is_some() {
            self.index.find_node(actor, name).await?;
        } else {
            actor.require(Permission::Classify)?;
        }
        let mut db = self.core.read();
        if matches!(actor, Actor::Compiler(..)) {
            self.certificates.check_not_revoked(&mut db, name).await?;
        }
        let (rules, row) = loop {
            let rules = self.node_writer.role_rules().await?;
            let row = db.node_named(name).await?;
            // An edit between those two reads would give one role's name another role's classes.
            if Arc::ptr_eq(&rules, &self.node_writer.role_rules().await?) {
                break (rules, row);
            }
        };
        let (placement, trial) = match row {
            Some(row) => (row.record.placement, row.record.trial),
            None => (self.place_unknown_node(&mut db, &rules, name).await?, None),
        };
        let mut classification = rules.classify(&placement).map_err(Error::Conflict)?;
        // A compile stores its facts before it asks, so they tell the trial's run from a scheduled one.
        if let Some(trial) = trial.filter(|trial| trial.is_allowed && trial.is_asking)
            && db.job_was_open(trial.job, self.core.now()).await?
        {
            classification.environment = Some(trial.environment);
            classification.is_trial = true;
        }
        // Puppet would apply a placeholder as if it were the value.
        if self.core.hidden_from(actor).is_some_and(|names| names.hide_in_classification(&mut classification)) {
            let advice = "Use a compiler's certificate, or an operator's token";
            return Err(Error::Forbidden(format!("The classification of {name} has secret parameters. {advice}")));
        }
        Ok(classification)
    }

    /// Places a node that has sent nothing yet, by its name and its certificate alone.
    async fn place_unknown_node(&self, db: &mut Db, rules: &RoleRules, name: &str) -> Result<Placement> {
        let signed = db.certificate_named(name, CertificateState::Signed).await?;
        let is_name_claimed = signed.is_none() && self.certificates.may_be_shared(db, name).await?;
        let extensions = signed.map(|certificate| certificate.claims.extensions).unwrap_or_default();
        let issued = choice_in(|extension| extensions.get(extension).map(String::as_str));
        let evidence = RoleEvidence { issued, is_name_claimed, ..RoleEvidence::default() };
        Ok(rules.place(name, &evidence, &|_| None))
    }
}
