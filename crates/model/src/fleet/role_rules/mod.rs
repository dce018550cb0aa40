//! All roles together, checked: what each gives, and which one a node gets.

mod placing;
#[cfg(test)]
mod tests;

use std::time::Duration;

use serde_json::Value;

use crate::core::name::NameKind;
use crate::core::suggest::did_you_mean;
use crate::core::text::shorten;
use crate::fleet::role::{BASE, Classification, Gift, GiftKind, Placement, Role, Roles, Subscriptions};
use crate::fleet::selector::{FactPath, Selector};

pub const MAX_ROLES: usize = 1000;
/// Between all rules, since each such fact of every node is kept in memory.
pub const MAX_RULE_FACTS: usize = 60;
const MAX_ANCESTORS: usize = 16;
const MAX_ROLE_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub struct RoleRules {
    roles: Roles,
    rules: Vec<Rule>,
    fact_paths: Vec<FactPath>,
}

#[derive(Debug)]
struct Rule {
    role: String,
    selector: Selector,
    /// Where each of the selector's facts is in `RoleRules::fact_paths`.
    positions: Vec<usize>,
}

impl RoleRules {
    pub fn new(roles: Roles) -> Result<Self, String> {
        if roles.len() > MAX_ROLES {
            return Err(format!("There may be at most {MAX_ROLES} roles"));
        }
        let mut book = Self { roles, rules: Vec::new(), fact_paths: FactPath::OWN_CHOICE.map(FactPath::top).into() };
        let mut compiled_bytes = 0;
        for (name, role) in &book.roles {
            NameKind::Role.check(name).map_err(|error| error.to_string())?;
            let in_role = |why| format!("In the role “{name}”: {why}");
            book.check(name, role).map_err(in_role)?;
            let rule = role.rule.as_deref().map(|text| read_rule(text, &mut compiled_bytes));
            if let Some(selector) = rule.transpose().map_err(in_role)? {
                let positions = selector.fact_paths().iter().map(|path| position_in(&mut book.fact_paths, path));
                book.rules.push(Rule { role: name.clone(), positions: positions.collect(), selector });
            }
        }
        if book.fact_paths.len() > MAX_RULE_FACTS {
            return Err(format!("The rules of all roles may use at most {MAX_RULE_FACTS} facts between them"));
        }
        Ok(book)
    }

    pub fn roles(&self) -> &Roles {
        &self.roles
    }

    /// The facts that `place` needs.
    pub fn fact_paths(&self) -> &[FactPath] {
        &self.fact_paths
    }

    pub fn classify(&self, placement: &Placement) -> Result<Classification, String> {
        if !placement.conflict.is_empty() {
            let roles = placement.conflict.join(" and ");
            return Err(format!("The rules of {roles} all match this node. Narrow one, or pin the node"));
        }
        let mut given = Classification { environment: placement.environment.clone(), ..Classification::default() };
        for (_, role) in self.lineage(placement.role.as_deref()).into_iter().rev() {
            given.parameters.extend(role.parameters.clone());
            for (class, parameters) in &role.classes {
                given.classes.entry(class.clone()).or_default().extend(parameters.clone());
            }
        }
        Ok(given)
    }

    pub fn gifts(&self, role: &str) -> Vec<Gift> {
        let mut gifts = Vec::<Gift>::new();
        for (from, role) in self.lineage(Some(role)) {
            let mut give = |kind, name: String, value: Value| match gifts
                .iter_mut()
                .find(|gift| gift.kind == kind && gift.name == name)
            {
                Some(nearer) => nearer.overrides.extend((nearer.value != value).then(|| from.to_owned())),
                None => gifts.push(Gift { kind, name, value, from: from.to_owned(), overrides: Vec::new() }),
            };
            role.environment.iter().for_each(|name| give(GiftKind::Environment, String::new(), name.as_str().into()));
            for (class, parameters) in &role.classes {
                give(GiftKind::Class, class.clone(), Value::Null);
                parameters
                    .iter()
                    .for_each(|(key, value)| give(GiftKind::Parameter, format!("{class}::{key}"), value.clone()));
            }
            role.parameters.iter().for_each(|(key, value)| give(GiftKind::Parameter, key.clone(), value.clone()));
        }
        gifts.sort_by(|one, other| (one.kind, &one.name).cmp(&(other.kind, &other.name)));
        gifts
    }

    pub fn subscriptions(&self, role: Option<&str>) -> Subscriptions {
        self.lineage(role).iter().find_map(|(_, role)| role.subscriptions).unwrap_or_default()
    }

    pub fn time_to_live(&self, role: Option<&str>) -> Option<Duration> {
        read_time_to_live(self.lineage(role).iter().find_map(|(_, role)| role.expire_after.as_deref())?).ok()?
    }

    /// The role, those that it inherits from, and last the base.
    fn lineage(&self, role: Option<&str>) -> Vec<(&str, &Role)> {
        let find = |name: &str| self.roles.get_key_value(name).map(|(name, role)| (name.as_str(), role));
        let line = std::iter::successors(role.and_then(find), |(_, role)| find(role.inherits.as_deref()?));
        line.take(MAX_ANCESTORS + 2).filter(|(name, _)| *name != BASE).chain(find(BASE)).collect()
    }

    fn check(&self, name: &str, role: &Role) -> Result<(), String> {
        if name == BASE && (role.rule.is_some() || role.inherits.is_some() || role.protected) {
            return Err("It applies to every node, so it takes no “match”, “inherits” or “protected”".into());
        }
        if let Some(parent) = role.inherits.as_deref().filter(|parent| !self.roles.contains_key(*parent)) {
            let hint = did_you_mean(parent, self.roles.keys().map(String::as_str)).unwrap_or_default();
            return Err(format!("It inherits from “{}”, which would not exist. {hint}", shorten(parent, 80))
                .trim()
                .into());
        }
        if self.lineage(Some(name)).iter().filter(|(name, _)| *name != BASE).count() > MAX_ANCESTORS + 1 {
            return Err(format!("It inherits in a circle, or from more than {MAX_ANCESTORS} roles"));
        }
        if serde_json::to_vec(role).is_ok_and(|json| json.len() > MAX_ROLE_BYTES) {
            return Err(format!("A role may be at most {} KiB", MAX_ROLE_BYTES >> 10));
        }
        role.expire_after.as_deref().map(read_time_to_live).transpose()?;
        let classes = role.classes.keys().map(|class| NameKind::Class.check(class.trim_start_matches("::")));
        let environments =
            role.environment.iter().chain(&role.environments).map(|name| NameKind::Environment.check(name));
        classes.chain(environments).collect::<Result<(), _>>().map_err(|error| error.to_string())
    }
}

fn read_time_to_live(text: &str) -> Result<Option<Duration>, String> {
    match humantime::parse_duration(text.trim()) {
        _ if text.trim().eq_ignore_ascii_case("never") => Ok(None),
        Ok(length) if (1..=3650 * 86_400).contains(&length.as_secs()) => Ok(Some(length)),
        _ => Err(format!("“expire_after” must be a time such as 7d, or never, and not “{}”", shorten(text, 40))),
    }
}

fn read_rule(text: &str, compiled_bytes: &mut usize) -> Result<Selector, String> {
    let selector = Selector::parse_among(text, compiled_bytes).map_err(|error| format!("In “match”: {error}"))?;
    if selector.reads_more_than_name_and_facts() {
        return Err(
            "“match” may use only name and facts, since the rest follows from the role or changes by itself".into()
        );
    }
    Ok(selector)
}

fn position_in(paths: &mut Vec<FactPath>, path: &FactPath) -> usize {
    paths.iter().position(|known| known == path).unwrap_or_else(|| {
        paths.push(path.clone());
        paths.len() - 1
    })
}
