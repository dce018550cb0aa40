//! Shows the saved policy in words.

use thenward_model::ca::policy::{Policy, Rule, Ruling};

use super::grant_words;
use crate::pages::prelude::*;

pub fn section(policy: &Policy) -> Markup {
    let defaults = [
        default_row("The request has a valid token or image certificate", Ruling::Sign, "what it grants"),
        default_row("Anything else", Ruling::Hold, ""),
    ];
    let content = html! {
        (Table::new(&["Rule", "When", "Action", "Gives"], policy.rules.iter().map(row).chain(defaults)).class("policy"))
        p.way.quiet {
            "Whatever a rule says, a request is held if its name is in use or is a server’s, if its token is invalid, \
            or if it asks for a role, an environment, alternative names or authorization that it was not granted."
        }
    };
    titled_card("The first rule that matches decides", content)
}

fn default_row(condition: &str, action: Ruling, gives: &str) -> Row {
    let cells = html! { td.quiet { "default" } td.wide { (condition) } td { (badge(action)) } td.quiet { (gives) } };
    Row::new(format!("({action})"), cells)
}

fn row(rule: &Rule) -> Row {
    let conditions = conditions(rule);
    let gives: Vec<_> = grant_words(&rule.grant()).into_iter().chain(one_of("the names", &rule.alt_names)).collect();
    let cells = html! {
        td.long-name { b { (rule.name) } }
        td.wide { @if conditions.is_empty() { "always" } @else { (conditions.join(", and ")) } }
        td { (badge(rule.action)) }
        td.wraps { (or_dash((!gives.is_empty()).then(|| gives.join(", ")))) }
    };
    Row::new(&rule.name, cells)
}

fn conditions(rule: &Rule) -> Vec<String> {
    let mut conditions = Vec::new();
    conditions.extend(rule.token.map(|wanted| if wanted { "it has a token" } else { "it has no token" }.to_owned()));
    conditions.extend(one_of("its name is", &rule.names));
    conditions.extend(one_of("it comes from", &rule.networks));
    conditions.extend(rule.extensions.iter().map(|(name, pattern)| format!("{name} is {pattern}")));
    conditions.extend(rule.program.iter().map(|program| format!("{program} agrees")));
    conditions
}

fn one_of(lead: &str, items: &[String]) -> Option<String> {
    (!items.is_empty()).then(|| format!("{lead} {}", items.join(" or ")))
}
