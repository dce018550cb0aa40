//! Who collects from whom, by role, and workflows that are made from that.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use thenward_model::core::list::List;
use thenward_model::core::rights::Permission;
use thenward_model::fleet::subscription::{Flow, Subscriber, SubscriptionMap};
use thenward_query::{Entity, Query};

use super::subscriptions::selector;
use crate::{Actor, Error, Result, Services};

const NAMES_SHOWN: usize = 200;
/// Where each node has a condition of its own, some stand for all.
const CONDITIONS_TRIED: usize = 50;

type Role = Option<String>;

impl Services {
    pub async fn subscription_map(&self, actor: &Actor) -> Result<SubscriptionMap> {
        actor.require(Permission::Read)?;
        let mut db = self.store.read();
        let mut wishes = BTreeMap::<_, Vec<_>>::new();
        let mut flows = Vec::new();
        for (role, kind, condition) in db.collector_queries_by_role().await? {
            wishes.entry((role, kind)).or_default().push(condition);
        }
        for ((to, kind), conditions) in &wishes {
            let flow = |(from, exporters)| Flow { from, to: to.clone(), kind: kind.clone(), exporters };
            flows.extend(self.exporters(kind, conditions).await?.into_iter().map(flow));
        }
        let mut uncollected = db.export_types().await?;
        uncollected.retain(|kind| wishes.keys().all(|(_, wished)| wished != kind));
        uncollected.sort();
        let is_blind =
            self.settings.automation.is_beside_puppetdb || (self.settings.upstream.is_some() && wishes.is_empty());
        Ok(SubscriptionMap { subscribers: self.subscribers().await?, flows, uncollected, is_blind })
    }

    /// A workflow that converges each role after those that it collects from, as YAML. Nothing is saved.
    pub async fn draft_from_flows(&self, actor: &Actor) -> Result<String> {
        let flows = self.subscription_map(actor).await?.flows;
        if flows.is_empty() {
            return Err(Error::Conflict("No compile has collected anything here yet".into()));
        }
        Ok(in_order(&flows.into_iter().map(|flow| (flow.from, flow.to)).collect()))
    }

    /// A workflow that converges a role when exports of a type change, as YAML. Nothing is saved.
    pub fn draft_on_exports(&self, actor: &Actor, kind: &str, role: &str) -> Result<String> {
        actor.require(Permission::Read)?;
        let step = step("collectors", &Some(role.trim().to_owned()), &[]);
        Ok(format!(
            "steps:\n{step}triggers:\n  - event: exports.changed\n    where: {{ type: {} }}\n    debounce: 10s\n",
            json!(kind.trim())
        ))
    }

    pub(crate) async fn subscribers(&self) -> Result<Vec<Subscriber>> {
        let mut db = self.store.read();
        let book = self.rulebook().await?;
        let subscriber = |(role, collectors): (Role, u64)| {
            let subscriptions = book.subscriptions(role.as_deref());
            (role.clone(), Subscriber { role, subscriptions, collectors, behind: List::default() })
        };
        let mut found: BTreeMap<_, _> = db.collectors_by_role().await?.into_iter().map(subscriber).collect();
        let behind = db.collectors_behind().await?;
        let fleet = self.fleet(&[]).await?;
        for collector in
            behind.into_iter().filter(|it| fleet.named(&it.name).is_some_and(|row| row.record.deactivated_at.is_none()))
        {
            found
                .entry(collector.role)
                .and_modify(|subscriber| subscriber.behind.sample(NAMES_SHOWN, || collector.name));
        }
        Ok(found.into_values().collect())
    }

    /// How many nodes of each role export something that one of these conditions collects.
    async fn exporters(&self, kind: &str, conditions: &[Value]) -> Result<BTreeMap<Role, u64>> {
        let mut all = vec![json!("and"), json!(["=", "type", kind]), json!(["=", "exported", true])];
        if !conditions.contains(&Value::Null) {
            all.push([json!("or")].iter().chain(conditions.iter().take(CONDITIONS_TRIED)).cloned().collect());
        }
        let mut query = Query::read(
            Some(Entity::Resources),
            Some(&json!(["extract", ["certname"], all, ["group_by", "certname"]])),
        )?;
        query.default_to_active_nodes();
        let rows = self.answer(query, false).await?;
        let mut found = BTreeMap::new();
        let fleet = self.fleet(&[]).await?;
        for row in rows.into_values().filter_map(|row| fleet.named(row["certname"].as_str()?)) {
            *found.entry(row.node.role.clone()).or_default() += 1;
        }
        Ok(found)
    }
}

/// A role that goes before one that it collects from, as one in each circle must, goes again after it.
fn in_order(edges: &BTreeSet<(Role, Role)>) -> String {
    let sources = |role: &Role| edges.iter().filter(|(_, to)| to == role).map(|(from, _)| from).collect::<Vec<_>>();
    let mut left: Vec<_> =
        edges.iter().flat_map(|(from, to)| [from, to]).collect::<BTreeSet<_>>().into_iter().collect();
    let names: BTreeMap<_, _> =
        left.iter().enumerate().map(|(position, role)| (*role, step_name(role, &left[..position]))).collect();
    let mut first = String::new();
    let mut again = String::new();
    let awaited = |role: &Role, left: &[&Role]| {
        sources(role).into_iter().filter(|from| *from != role && left.contains(from)).count()
    };
    let feeds_nobody = |role: &Role| edges.iter().all(|(from, _)| from != role);
    while let Some(next) = (0..left.len()).min_by_key(|at| (feeds_nobody(left[*at]), awaited(left[*at], &left))) {
        let (role, named) =
            (left[next], |roles: Vec<&Role>| roles.into_iter().map(|role| names[role].as_str()).collect::<Vec<_>>());
        let (later, earlier): (Vec<_>, Vec<_>) = sources(role).into_iter().partition(|from| left.contains(from));
        first += &step(&names[role], role, &named(earlier));
        if !later.is_empty() {
            let after = later.into_iter().chain([role]).collect::<BTreeSet<_>>();
            again += &step(&format!("{}.again", names[role]), role, &named(after.into_iter().collect()));
        }
        left.remove(next);
    }
    format!("description: Each role, after those that it collects from.\nsteps:\n{first}{again}")
}

/// Unlike those of `earlier`.
fn step_name(role: &Role, earlier: &[&Role]) -> String {
    let plain = |role: &Role| {
        let words: Vec<_> = role
            .iter()
            .flat_map(|role| role.split(|c: char| !c.is_ascii_alphanumeric()))
            .filter(|word| !word.is_empty())
            .collect();
        if words.is_empty() { "others".to_owned() } else { words.join("-").chars().take(50).collect() }
    };
    match earlier.iter().filter(|other| plain(other) == plain(role)).count() {
        0 => plain(role),
        twins => format!("{}_{}", plain(role), twins + 1),
    }
}

fn step(name: &str, role: &Role, after: &[&str]) -> String {
    let after = if after.is_empty() { String::new() } else { format!("    after: [{}]\n", after.join(", ")) };
    format!("  {name}:\n{after}    nodes: '{}'\n    do: converge\n", selector(role.as_deref()).replace('\'', "''"))
}

#[cfg(test)]
mod tests {
    use thenward_model::executions::checker::{Library, check};

    #[test]
    fn a_circle_is_broken_by_going_again() {
        let edges = [("web", "lb"), ("web", "mon"), ("mon", "web"), ("db", "web"), ("db", "db"), ("db's", "lb")];
        let yaml = super::in_order(&edges.map(|(from, to)| (Some(from.into()), Some(to.into()))).into());
        let checked = check(&yaml, Some("w"), &Library::default());
        let steps = &checked.workflow.steps;
        let describe = |step: &thenward_model::executions::workflow::Step| {
            step.after
                .iter()
                .fold(format!("{}:", step.name), |text, earlier| format!("{text} {}", steps[*earlier].name))
        };
        assert_eq!(checked.problems, []);
        assert_eq!(
            steps.iter().map(describe).collect::<Vec<_>>(),
            ["db:", "db-s:", "mon:", "web: db mon", "lb: db-s web", "db.again: db", "mon.again: mon web"]
        );
    }
}
