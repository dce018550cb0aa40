//! Looks again at a request that is waiting, since its token and the policy may have changed after it came.

use std::sync::Arc;

use thenward_core::Result;
use thenward_fleet::NodeWriter;
use thenward_model::ca::certificate::{Ca, Certificate, Claims, WaitingRequest};
use thenward_model::ca::policy::{Policy, Ruling, Verdict};
use thenward_model::fleet::role_rules::RoleRules;
use thenward_store::Db;

use super::good_token;
use crate::enrolment::ownership::token_fault;
use crate::policy::{judge, stored_policy};

/// The policy and the roles as they are now, by which several requests can be reviewed.
pub(crate) struct RequestReviewer {
    policy: Policy,
    role_rules: Arc<RoleRules>,
}

impl RequestReviewer {
    pub async fn load(db: &mut Db, node_writer: &NodeWriter) -> Result<Self> {
        let policy = stored_policy(db).await?.policy;
        let role_rules = node_writer.role_rules().await?;
        Ok(Self { policy, role_rules })
    }

    /// Finds every reason why the request needs a decision of its own. No program is run.
    pub async fn review(&self, db: &mut Db, request: Certificate) -> Result<WaitingRequest> {
        let mut warnings = claim_warnings(&request.claims);
        warnings.extend(request.circumstances.warnings.iter().map(|warning| format!("{warning}.")));
        warnings.extend(voucher_warning(db, &request).await?);
        let mut reason = None;
        if request.ca == Ca::Own {
            let verdict = judge(&self.policy, &self.role_rules, &request);
            warnings.extend(verdict.warning.iter().map(|warning| format!("{warning}.")));
            let said = format!("{}.", verdict.reason);
            match verdict.action {
                Ruling::Reject => warnings.push(format!("The policy would now reject this request. {said}")),
                Ruling::Sign if warnings.is_empty() => {
                    reason = Some(format!("The policy would now sign this request. {said}"))
                }
                Ruling::Sign => {}
                Ruling::Hold if warnings.is_empty() && self.is_held_for_cause(&request, &verdict) => {
                    warnings.push(format!("The policy holds this request for manual approval. {said}"));
                }
                Ruling::Hold => reason = Some(said).filter(|said| !warnings.contains(said)),
            }
        }
        Ok(WaitingRequest { request, reason, warnings })
    }

    /// Whether a rule, a program or a doubt holds the request. Any other is held only because nothing speaks for it.
    fn is_held_for_cause(&self, request: &Certificate, verdict: &Verdict) -> bool {
        let needs_program = thenward_pki::policy::judge(&self.policy, request).is_err();
        verdict.rule.is_some() || request.circumstances.voucher.is_some() || needs_program
    }
}

fn claim_warnings(claims: &Claims) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(why) = &claims.objection {
        warnings.push(format!("This request can never be signed. {why}."));
    }
    if !claims.alt_names.is_empty() {
        let names = claims.alt_names.join(", ");
        warnings.push(format!(
            "This request also asks for the names {names}. The certificate's holder could impersonate those servers."
        ));
    }
    if !claims.authorization.is_empty() {
        warnings
            .push("This request's authorization extensions grant administrative access to Puppet Server.".to_owned());
    }
    warnings
}

/// Warns of a token or an image certificate that was no good when the request came, or of a token that has gone bad.
async fn voucher_warning(db: &mut Db, request: &Certificate) -> Result<Option<String>> {
    let Some(voucher) = &request.circumstances.voucher else { return Ok(None) };
    let fault = match good_token(request) {
        Some(id) => match db.enrolment_token_with_id(id).await? {
            Some(token) => token_fault(db, &token).await?,
            None => Some("is not known"),
        },
        None => voucher.fault.as_deref(),
    };
    Ok(fault.map(|fault| format!("This request's {voucher} {fault}.")))
}
