//! Judges certificate requests by the signing policy, and checks a policy before it is saved.
//!
//! A request that raises any doubt is held for a person to decide. A *voucher* is the enrolment token or image
//! certificate that came with a request, and a *grant* is the role and environment that its certificate is to have.

use std::collections::HashSet;
use std::net::IpAddr;

use ipnet::IpNet;
use thenward_model::ca::certificate::Certificate;
use thenward_model::ca::policy::{EnrolmentCredential, Policy, Rule, Ruling, Verdict};
use thenward_model::core::name::NameKind;
use thenward_model::core::text::shorten;
use thenward_model::fleet::role::{BASE, Choice};
use wildmatch::WildMatch;

use crate::extensions::is_trusted_fact_name;

pub const MAX_RULES: usize = 200;
/// The most items in any one list of a rule.
const MAX_LIST_ITEMS: usize = 200;
const MAX_PATTERN_BYTES: usize = 253;

/// Names a program that the caller must run. The caller adds its answer to the request's circumstances, and judges
/// again.
#[derive(Debug, PartialEq)]
pub struct Ask<'a>(pub &'a str);

/// Decides whether to sign, hold or reject a request.
///
/// The first rule that matches decides. If none does, a request is signed only if it has a valid voucher.
pub fn judge<'a>(policy: &'a Policy, request: &Certificate) -> Result<Verdict, Ask<'a>> {
    let voucher = request.circumstances.voucher.as_ref();
    for rule in policy.rules.iter().filter(|rule| rule_matches(rule, request)) {
        let rule_verdict =
            |action, reason| Verdict { rule: Some(rule.name.clone()), ..new_verdict(action, reason, request) };
        if let Some(program) = &rule.program {
            match request.circumstances.programs.get(program).ok_or(Ask(program))? {
                Some(true) => {}
                Some(false) => continue,
                None => return Ok(rule_verdict(Ruling::Hold, format!("The program “{program}” gave no answer"))),
            }
        }
        let verdict = rule_verdict(rule.action, format!("The request matches the rule “{}”", rule.name));
        if rule.action == Ruling::Sign {
            return Ok(sign_or_hold(verdict, Some(rule), request));
        }
        return Ok(verdict);
    }
    let Some(voucher) = voucher else {
        return Ok(new_verdict(
            Ruling::Hold,
            "The request has no enrolment token, and no rule matches it".into(),
            request,
        ));
    };
    let verdict = new_verdict(Ruling::Sign, format!("The request has the {voucher}"), request);
    Ok(sign_or_hold(verdict, None, request))
}

/// Whether a name matches a pattern with `*` and `?`. Letter case is ignored, as it is in host names.
pub fn name_matches(pattern: &str, name: &str) -> bool {
    WildMatch::new_case_insensitive(pattern).matches(name)
}

/// Checks a policy, and describes its first fault. `programs` names the programs that the config file allows.
pub fn check(policy: &Policy, programs: &[String]) -> Result<(), String> {
    if policy.rules.len() > MAX_RULES {
        return Err(format!("A policy may have at most {MAX_RULES} rules"));
    }
    let mut names = HashSet::new();
    for rule in &policy.rules {
        let in_rule = |why: &str| format!("In the rule “{}”: {why}", shorten(&rule.name, 80));
        if !names.insert(&rule.name) {
            return Err(in_rule("Another rule has the same name"));
        }
        check_rule(rule, programs).map_err(|why| in_rule(&why))?;
    }
    Ok(())
}

/// Checks the length and the characters of a pattern for [`name_matches`].
pub fn check_pattern(pattern: &str) -> Result<(), String> {
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || "._-:*?".contains(character);
    if (1..=MAX_PATTERN_BYTES).contains(&pattern.len()) && pattern.chars().all(is_allowed) {
        return Ok(());
    }
    Err(format!(
        "“{}” is not a pattern of names: write up to {MAX_PATTERN_BYTES} characters, such as web*.example.com",
        shorten(pattern, 80)
    ))
}

/// Checks that a role and an environment can be given to a node.
pub fn check_grant(Choice { role, environment }: &Choice) -> Result<(), String> {
    if role.as_deref() == Some(BASE) {
        return Err(format!("“{BASE}” applies to every node, so it cannot be given as a node's role"));
    }
    if let Some(role) = role {
        NameKind::Role.check(role).map_err(|error| error.to_string())?;
    }
    if let Some(environment) = environment {
        NameKind::Environment.check(environment).map_err(|error| error.to_string())?;
    }
    Ok(())
}

fn check_rule(rule: &Rule, programs: &[String]) -> Result<(), String> {
    NameKind::Rule.check(&rule.name).map_err(|error| error.to_string())?;
    let list_lengths = [rule.names.len(), rule.networks.len(), rule.alt_names.len(), rule.extensions.len()];
    if list_lengths.iter().any(|length| *length > MAX_LIST_ITEMS) {
        return Err(format!("A list may have at most {MAX_LIST_ITEMS} items"));
    }
    for pattern in rule.names.iter().chain(&rule.alt_names) {
        check_pattern(pattern)?;
    }
    check_grant(&grant_of(rule))?;
    if let Some(text) = rule.networks.iter().find(|text| parse_network(text).is_none()) {
        return Err(format!("“{}” is not a network, such as 10.0.0.0/8", shorten(text, 80)));
    }
    for (name, pattern) in &rule.extensions {
        if name == "pp_preshared_key" {
            return Err("Anyone can read pp_preshared_key in a certificate. Use an enrolment token".into());
        } else if !is_trusted_fact_name(name) {
            return Err(format!("“{}” is not one of Puppet's extensions, such as pp_role", shorten(name, 80)));
        } else if pattern.len() > MAX_PATTERN_BYTES {
            return Err(format!("A pattern may have at most {MAX_PATTERN_BYTES} characters"));
        }
    }
    if let Some(program) = rule.program.as_ref().filter(|program| !programs.contains(program)) {
        return Err(format!("The server's config file has no “{}” under [ca.programs]", shorten(program, 80)));
    }
    let has_proof = rule.token == Some(true) || !rule.networks.is_empty() || rule.program.is_some();
    let is_narrow = !rule.names.is_empty() && rule.names.iter().all(|pattern| pattern.contains(char::is_alphanumeric));
    if rule.action == Ruling::Sign && !has_proof && !is_narrow && rule.extensions.is_empty() {
        return Err(
            "The rule would sign every request. Give it a token, names, networks, extensions or a program".into()
        );
    }
    Ok(())
}

/// Whether a request meets all of a rule's conditions other than its program.
fn rule_matches(rule: &Rule, request: &Certificate) -> bool {
    let has_token = request.circumstances.voucher.as_ref().is_some_and(EnrolmentCredential::is_good);
    let source = request.source.as_deref().and_then(|source| source.parse::<IpAddr>().ok());
    let contains_source =
        |text: &String| parse_network(text).zip(source).is_some_and(|(network, source)| network.contains(&source));
    let has_extension = |(name, pattern): (&String, &String)| {
        request.claims.extensions.get(name).is_some_and(|value| WildMatch::new(pattern).matches(value))
    };
    rule.token.is_none_or(|wanted| wanted == has_token)
        && (rule.names.is_empty() || rule.names.iter().any(|pattern| name_matches(pattern, &request.name)))
        && (rule.networks.is_empty() || rule.networks.iter().any(contains_source))
        && rule.extensions.iter().all(has_extension)
}

/// Builds a verdict with the grant of the request's valid voucher, so that a person who signs a held request grants it
/// too.
fn new_verdict(action: Ruling, reason: String, request: &Certificate) -> Verdict {
    let voucher = request.circumstances.voucher.as_ref().filter(|voucher| voucher.is_good());
    let grant = voucher.map(|voucher| voucher.grant.clone()).unwrap_or_default();
    Verdict { action, rule: None, reason, grant, warning: None }
}

/// Completes a verdict to sign, or turns it into a hold if anything is in doubt. The voucher's grant overrides the
/// rule's.
fn sign_or_hold(signing: Verdict, rule: Option<&Rule>, request: &Certificate) -> Verdict {
    let rule_grant = rule.map(grant_of).unwrap_or_default();
    let grant = Choice {
        role: signing.grant.role.clone().or(rule_grant.role),
        environment: signing.grant.environment.clone().or(rule_grant.environment),
    };
    match reason_to_hold(&grant, rule, request) {
        Some(reason) => Verdict { action: Ruling::Hold, reason, grant, ..signing },
        None => Verdict { grant, ..signing },
    }
}

/// Returns the first reason why a request that would be signed needs a person's decision.
fn reason_to_hold(grant: &Choice, rule: Option<&Rule>, request: &Certificate) -> Option<String> {
    let claims = &request.claims;
    let voucher = request.circumstances.voucher.as_ref();
    let ungranted = |extension: &str, what: &str, granted: &Option<String>| {
        let asked = claims.extensions.get(extension)?;
        // A rule that tests for the extension has allowed each value that passes.
        let is_tested = granted.is_none() && rule.is_some_and(|rule| rule.extensions.contains_key(extension));
        if granted.as_ref() == Some(asked) || is_tested {
            return None;
        }
        Some(format!("The request asks for the {what} “{}”, which it was not granted", shorten(asked, 80)))
    };
    let is_allowed = |name: &&String| {
        !name.contains('*') && rule.is_some_and(|rule| rule.alt_names.iter().any(|pattern| name_matches(pattern, name)))
    };
    let reasons = [
        claims.objection.clone(),
        voucher.and_then(|voucher| Some(format!("The request's {voucher} {}", voucher.fault.as_ref()?))),
        request.circumstances.warnings.first().cloned(),
        (!claims.authorization.is_empty()).then(|| "The request asks for an authorization extension".to_owned()),
        claims
            .alt_names
            .iter()
            .find(|name| !is_allowed(name))
            .map(|name| format!("The request also asks for the name {name}")),
        ungranted("pp_role", "role", &grant.role),
        ungranted("pp_environment", "environment", &grant.environment),
    ];
    reasons.into_iter().flatten().next()
}

fn grant_of(rule: &Rule) -> Choice {
    Choice { role: rule.role.clone(), environment: rule.environment.clone() }
}

/// Parses a network in CIDR notation. A single address counts as a network too.
fn parse_network(text: &str) -> Option<IpNet> {
    text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(Into::into))
}

#[cfg(test)]
mod tests;
