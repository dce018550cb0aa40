//! Checks the definitions of all roles together, and works out what each role gives and which role a node gets.

mod placing;
#[cfg(test)]
mod tests;
mod traits;

use std::time::Duration;

use serde_json::{Value, json};
use wildmatch::WildMatch;

use crate::JsonObject;
use crate::core::name::NameKind;
use crate::core::suggest::did_you_mean;
use crate::core::text::shorten;
use crate::fleet::role::{BASE, Classes, Classification, GiftKind, Placement, Role, RoleSetting, Roles, Subscriptions};
use crate::fleet::selector::{FactPath, Property, Selector};
use crate::fleet::traits::Traits;

pub const MAX_ROLES: usize = 1000;
/// The most facts that all rules may use between them. Each such fact is kept in memory for every node.
pub const MAX_RULE_FACTS: usize = 60;
const MAX_ANCESTORS: usize = 16;
const MAX_ROLE_BYTES: usize = 256 << 10;

/// The checked definitions of all roles and traits, with their `match` selectors parsed.
#[derive(Debug)]
pub struct RoleRules {
    roles: Roles,
    rules: Vec<Rule>,
    traits: Traits,
    trait_rules: Vec<Rule>,
    /// The facts in [`FactPath::ROLE_AND_ENVIRONMENT_FACTS`], followed by every other fact that some rule uses.
    fact_paths: Vec<FactPath>,
}

/// The parsed `match` selector of one role or trait.
#[derive(Debug)]
struct Rule {
    name: String,
    selector: Selector,
    /// For each of the selector's facts, its index in `RoleRules::fact_paths`.
    positions: Vec<usize>,
}

impl RoleRules {
    /// Checks the roles and parses their rules. The error describes the first problem, for the admin to read.
    pub fn new(roles: Roles) -> Result<Self, String> {
        Self::with_traits(roles, Traits::new())
    }

    /// Like [`Self::new`], with traits too.
    pub fn with_traits(roles: Roles, traits: Traits) -> Result<Self, String> {
        if roles.len() > MAX_ROLES {
            return Err(format!("There may be at most {MAX_ROLES} roles"));
        }
        let fact_paths = FactPath::ROLE_AND_ENVIRONMENT_FACTS.map(FactPath::top).into();
        let mut checked = Self { roles, rules: Vec::new(), traits, trait_rules: Vec::new(), fact_paths };
        let mut compiled_bytes = 0;
        for (name, role) in &checked.roles {
            NameKind::Role.check(name).map_err(|error| error.to_string())?;
            let in_role = |why| format!("In the role “{name}”: {why}");
            checked.check(name, role).map_err(in_role)?;
            if let Some(text) = &role.rule {
                let selector = read_rule(text, &mut compiled_bytes).map_err(in_role)?;
                checked.rules.push(Rule::new(name, selector, &mut checked.fact_paths));
            }
        }
        checked.read_traits(&mut compiled_bytes)?;
        if checked.fact_paths.len() > MAX_RULE_FACTS {
            return Err(format!(
                "The rules of all roles and traits may use at most {MAX_RULE_FACTS} facts between them"
            ));
        }
        Ok(checked)
    }

    pub fn roles(&self) -> &Roles {
        &self.roles
    }

    /// Returns the facts that [`Self::place`] may ask for.
    pub fn fact_paths(&self) -> &[FactPath] {
        &self.fact_paths
    }

    /// Returns the facts that one role's rule tests.
    pub fn facts_tested_by(&self, role: &str) -> &[FactPath] {
        self.rules.iter().find(|rule| rule.name == role).map_or(&[], |rule| rule.selector.fact_paths())
    }

    /// Merges the classes and parameters of a node's role with those that it inherits, and with its traits'.
    ///
    /// A trait wins over a role, and a nearer role over a further one. This fails if the node matches the rules of
    /// several roles, or if two of its traits disagree.
    pub fn classify(&self, placement: &Placement) -> Result<Classification, String> {
        if !placement.conflict.is_empty() {
            let roles = placement.conflict.join(" and ");
            return Err(format!("The rules of {roles} all match this node. Narrow one of the rules, or pin the node"));
        }
        if let Some(disagreement) = self.disagreement_among(&placement.traits) {
            return Err(format!(
                "{disagreement}, and this node has both. Narrow one trait's rule, or make the values agree"
            ));
        }
        let mut classification =
            Classification { environment: placement.environment.clone(), ..Classification::default() };
        let roles = self.inheritance_chain(placement.role.as_deref()).into_iter().rev();
        let of_roles = roles.map(|(_, role)| (&role.classes, &role.parameters));
        let of_traits = self.traits_named(&placement.traits).map(|(_, it)| (&it.classes, &it.parameters));
        for (classes, parameters) in of_roles.chain(of_traits) {
            classification.parameters.extend(parameters.clone());
            for (class, parameters) in classes {
                classification.classes.entry(class.clone()).or_default().extend(parameters.clone());
            }
        }
        Ok(classification)
    }

    /// Lists every setting that a role gives, with the role that defines it and the roles that it overrides.
    pub fn settings_of(&self, role: &str) -> Vec<RoleSetting> {
        let mut settings = Vec::<RoleSetting>::new();
        let chain = self.inheritance_chain(Some(role));
        if chain.iter().all(|(_, role)| role.environment.is_none()) {
            settings.extend(chain.iter().find_map(|(from, role)| first_choice_as_default(from, role)));
        }
        for (from, role) in chain {
            let environment = role.environment.as_ref().map(|name| (GiftKind::Environment, String::new(), json!(name)));
            let own = environment.into_iter().chain(settings_in(&role.classes, &role.parameters));
            add_weaker_settings(&mut settings, from, false, own);
        }
        sorted(settings)
    }

    /// Lists the classes and parameters that [`Self::classify`] gives, each with the role or trait that it comes from.
    pub fn settings_for(&self, placement: &Placement) -> Result<Vec<RoleSetting>, String> {
        self.classify(placement)?;
        let mut settings = Vec::new();
        for (name, it) in self.traits_named(&placement.traits) {
            add_weaker_settings(&mut settings, name, true, settings_in(&it.classes, &it.parameters));
        }
        for (name, role) in self.inheritance_chain(placement.role.as_deref()) {
            add_weaker_settings(&mut settings, name, false, settings_in(&role.classes, &role.parameters));
        }
        Ok(sorted(settings))
    }

    /// Returns a role's `subscriptions` setting, which may be inherited.
    pub fn subscriptions(&self, role: Option<&str>) -> Subscriptions {
        self.inheritance_chain(role).iter().find_map(|(_, role)| role.subscriptions).unwrap_or_default()
    }

    /// Whether a job may run the role's nodes in an environment. The nearest role that has each list decides.
    pub fn allows_trial(&self, role: Option<&str>, environment: &str) -> bool {
        let chain = self.inheritance_chain(role);
        let nearest = |list_of: fn(&Role) -> &Vec<String>| {
            chain.iter().map(|(_, role)| list_of(role)).find(|list| !list.is_empty()).into_iter().flatten()
        };
        let mut patterns = nearest(|role| &role.trial_environments).chain(nearest(|role| &role.environments));
        patterns.any(|pattern| WildMatch::new(pattern).matches(environment))
    }

    /// Returns how long a role's nodes may be out of contact before they expire, or `None` if they never do.
    pub fn time_to_live(&self, role: Option<&str>) -> Option<Duration> {
        let chain = self.inheritance_chain(role);
        let expire_after = chain.iter().find_map(|(_, role)| role.expire_after.as_deref())?;
        read_time_to_live(expire_after).ok().flatten()
    }

    /// Returns the role, then the roles that it inherits from, and last the base role. Undefined roles are left out.
    fn inheritance_chain(&self, role: Option<&str>) -> Vec<(&str, &Role)> {
        let find = |name: &str| self.roles.get_key_value(name).map(|(name, role)| (name.as_str(), role));
        let ancestry = std::iter::successors(role.and_then(find), |(_, role)| find(role.inherits.as_deref()?));
        // This takes one role more than is allowed, so that `check` can detect a cycle or a chain that is too long.
        ancestry.take(MAX_ANCESTORS + 2).filter(|(name, _)| *name != BASE).chain(find(BASE)).collect()
    }

    /// Checks everything in one role's definition except the text of its rule.
    fn check(&self, name: &str, role: &Role) -> Result<(), String> {
        if name == BASE && (role.rule.is_some() || role.inherits.is_some() || role.protected) {
            return Err("This role applies to every node, so it takes no “match”, “inherits” or “protected”".into());
        }
        if let Some(parent) = role.inherits.as_deref().filter(|parent| !self.roles.contains_key(*parent)) {
            let hint = did_you_mean(parent, self.roles.keys().map(String::as_str)).unwrap_or_default();
            let message = format!(
                "This role inherits from “{}”, which would not exist, so nothing was changed. {hint}",
                shorten(parent, 80)
            );
            return Err(message.trim().into());
        }
        if self.inheritance_chain(Some(name)).iter().filter(|(name, _)| *name != BASE).count() > MAX_ANCESTORS + 1 {
            return Err(format!("This role inherits in a cycle, or from more than {MAX_ANCESTORS} roles"));
        }
        if serde_json::to_vec(role).is_ok_and(|json| json.len() > MAX_ROLE_BYTES) {
            return Err(format!("A role may be at most {} KiB", MAX_ROLE_BYTES >> 10));
        }
        if let Some(expire_after) = &role.expire_after {
            read_time_to_live(expire_after)?;
        }
        check_class_names(&role.classes)?;
        for environment in role.environment.iter().chain(&role.environments) {
            NameKind::Environment.check(environment).map_err(|error| error.to_string())?;
        }
        let is_pattern = |pattern: &&String| NameKind::Environment.check(&pattern.replace('*', "a")).is_ok();
        if let Some(wrong) = role.trial_environments.iter().find(|pattern| !is_pattern(pattern)) {
            let wrong = shorten(wrong, 80);
            return Err(format!("“{wrong}” is not a pattern of environments. Use letters, digits, _, - and *"));
        }
        Ok(())
    }
}

/// Returns the environment that a role gives through its list of `environments`, where no default is set.
fn first_choice_as_default(name: &str, role: &Role) -> Option<RoleSetting> {
    Some(RoleSetting {
        kind: GiftKind::Environment,
        name: String::new(),
        value: role.environments.first()?.as_str().into(),
        from: name.to_owned(),
        is_from_trait: false,
        overrides: Vec::new(),
    })
}

impl Rule {
    /// Makes a rule, and adds the facts that it uses to `fact_paths`.
    fn new(name: &str, selector: Selector, fact_paths: &mut Vec<FactPath>) -> Self {
        let positions = selector.fact_paths().iter().map(|path| find_or_add(fact_paths, path)).collect();
        Self { name: name.to_owned(), selector, positions }
    }
}

fn check_class_names(classes: &Classes) -> Result<(), String> {
    let check = |class: &String| NameKind::Class.check(class.trim_start_matches("::"));
    classes.keys().try_for_each(check).map_err(|error| error.to_string())
}

/// Adds the settings of one role or trait to those of stronger ones, and notes which of them are overridden.
fn add_weaker_settings(
    settings: &mut Vec<RoleSetting>,
    from: &str,
    is_from_trait: bool,
    weaker: impl IntoIterator<Item = (GiftKind, String, Value)>,
) {
    for (kind, name, value) in weaker {
        match settings.iter_mut().find(|setting| setting.kind == kind && setting.name == name) {
            Some(stronger) if stronger.value != value => stronger.overrides.push(from.to_owned()),
            Some(_) => {}
            None => {
                let from = from.to_owned();
                settings.push(RoleSetting { kind, name, value, from, is_from_trait, overrides: Vec::new() });
            }
        }
    }
}

fn sorted(mut settings: Vec<RoleSetting>) -> Vec<RoleSetting> {
    settings.sort_by(|one, other| (one.kind, &one.name).cmp(&(other.kind, &other.name)));
    settings
}

/// Lists the kind, name and value of each class and parameter.
fn settings_in(classes: &Classes, parameters: &JsonObject) -> Vec<(GiftKind, String, Value)> {
    let mut settings = Vec::new();
    for (class, parameters) in classes {
        settings.push((GiftKind::Class, class.clone(), Value::Null));
        for (key, value) in parameters {
            settings.push((GiftKind::Parameter, format!("{class}::{key}"), value.clone()));
        }
    }
    for (key, value) in parameters {
        settings.push((GiftKind::Parameter, key.clone(), value.clone()));
    }
    settings
}

/// Parses a role's `expire_after`. The word `never` gives `None`.
fn read_time_to_live(text: &str) -> Result<Option<Duration>, String> {
    if text.trim().eq_ignore_ascii_case("never") {
        return Ok(None);
    }
    match humantime::parse_duration(text.trim()) {
        Ok(length) if (1..=3650 * 86_400).contains(&length.as_secs()) => Ok(Some(length)),
        _ => Err(format!("“expire_after” must be a time such as 7d, or never, and not “{}”", shorten(text, 40))),
    }
}

/// Parses a role's `match`, and adds the size of its regular expressions to `compiled_bytes`.
fn read_rule(text: &str, compiled_bytes: &mut usize) -> Result<Selector, String> {
    let selector =
        Selector::parse_sharing_limit(text, compiled_bytes).map_err(|error| format!("In “match”: {error}"))?;
    if !selector.reads_only_facts_and(&[Property::Name]) {
        return Err(
            "“match” may use only name and facts, since other fields depend on the role or change by themselves".into(),
        );
    }
    Ok(selector)
}

/// Returns the index of `path` in `paths`, appending it if it is not there yet.
fn find_or_add(paths: &mut Vec<FactPath>, path: &FactPath) -> usize {
    if let Some(position) = paths.iter().position(|known| known == path) {
        return position;
    }
    paths.push(path.clone());
    paths.len() - 1
}
