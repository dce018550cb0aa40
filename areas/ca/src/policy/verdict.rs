//! Reaches the verdict on one request, from the policy's rules and the roles that are protected.

use serde_json::json;
use thenward_fleet::{choice_in, pick};
use thenward_model::ca::certificate::Certificate;
use thenward_model::ca::policy::{Policy, Ruling, Verdict};
use thenward_model::fleet::facts::Facts;
use thenward_model::fleet::role::{Choice, RoleEvidence};
use thenward_model::fleet::role_rules::RoleRules;
use thenward_pki::policy::{self, Ask};

/// Judges a request without running any program.
///
/// The request is held if the verdict depends on a program whose answer is not among its circumstances. It is also held
/// if signing it would give its holder a protected role that nothing has granted.
pub(crate) fn judge(policy: &Policy, role_rules: &RoleRules, request: &Certificate) -> Verdict {
    let mut verdict = policy::judge(policy, request).unwrap_or_else(|Ask(program)| Verdict {
        action: Ruling::Hold,
        rule: None,
        reason: format!("The decision depends on the program “{program}”, which was not run"),
        grant: Choice::default(),
        warning: None,
    });
    verdict.warning = ungranted_protected_role(role_rules, request, &verdict.grant).map(|role| {
        format!(
            "The request's name or extensions would give the node the protected role {role}, which it was not granted"
        )
    });
    if let Some(warning) = &verdict.warning
        && verdict.action == Ruling::Sign
    {
        verdict.action = Ruling::Hold;
        verdict.reason = warning.clone();
    }
    verdict
}

fn ungranted_protected_role(role_rules: &RoleRules, request: &Certificate, grant: &Choice) -> Option<String> {
    // A granted role overrules any that the roles' rules would give.
    if grant.role.is_some() && !request.claims.extensions.contains_key("pp_role") {
        return None;
    }
    protected_role(role_rules, request).filter(|role| grant.role.as_ref() != Some(role))
}

/// Finds a protected role that a node with this certificate would get.
///
/// A role's rule trusts a certificate's name and extensions, and the sender of a request chooses both.
fn protected_role(role_rules: &RoleRules, request: &Certificate) -> Option<String> {
    let name = &request.name;
    let extensions = &request.claims.extensions;
    let (hostname, domain) = match name.split_once('.') {
        Some((hostname, domain)) => (hostname, Some(domain)),
        None => (name.as_str(), None),
    };
    let facts = json!({
        "trusted": {
            "authenticated": "remote",
            "certname": name,
            "hostname": hostname,
            "domain": domain,
            "extensions": extensions,
        },
    });
    let facts = facts.to_string();
    let values = pick(role_rules.fact_paths(), &Facts::parse_top_level(&facts).ok()?);
    let issued = choice_in(|extension| extensions.get(extension).map(String::as_str));
    let evidence = RoleEvidence { issued, ..RoleEvidence::default() };
    let placement = role_rules.place(name, &evidence, &|position| values[position].as_ref());
    placement.role.into_iter().chain(placement.conflict).find(|role| role_rules.is_protected(role))
}
