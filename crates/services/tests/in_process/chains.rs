//! What an event led to, where healing or scaling acted on it.

use std::time::Duration;

use thenward_model::core::event::EventKind;
use thenward_model::executions::protocol::FromAgent;
use thenward_model::machines::health::Finding;
use thenward_services::Precondition;

use crate::harness::{ADMIN, Site};

const CHECK: &str = "{ nodes: name ~ 'web', check: { service: tomcat }, interval: 10s, fails: 1, passes: 1,
  heal: { ladder: [converge], approval: true } }";

on_both_databases!(a_failing_check_leads_to_its_healing, a_change_of_size_leads_to_its_scaling);

/// Gives, for each event of a kind, the workflows of the executions that it led to.
async fn effects_of(site: &Site, kind: EventKind) -> Vec<Vec<String>> {
    let mut all = Vec::new();
    for event in site.events_after(0).await.iter().filter(|event| event.what.kind == kind) {
        let chain = site.services.events.event_chain(ADMIN, event.id).await.unwrap();
        all.push(chain.effects.into_iter().map(|link| link.execution.workflow).collect());
    }
    all
}

async fn find(site: &mut Site, finding: Finding) {
    site.advance(Duration::from_secs(10)).await;
    site.run_task("health-checks").await.unwrap();
    site.agent("web1").send(FromAgent::Probed { name: "tomcat".into(), reading: finding.into() }).await;
    for _ in 0..2 {
        site.advance(Duration::from_secs(1)).await;
        site.run_task("health-checks").await.unwrap();
    }
}

async fn a_failing_check_leads_to_its_healing(mut site: Site) {
    site.add_nodes(&["web1"]).await;
    site.services.health_checks.put_health_check(ADMIN, "tomcat", CHECK, &Precondition::None).await.unwrap();
    site.services.pauses.pause_automation(ADMIN).await.unwrap();
    find(&mut site, Finding::Down("It is stopped".into())).await;
    find(&mut site, Finding::Up).await;
    site.services.pauses.resume_automation(ADMIN, false, &Precondition::None).await.unwrap();
    find(&mut site, Finding::Down("It is stopped".into())).await;
    find(&mut site, Finding::Down("It is stopped".into())).await;

    assert_eq!(effects_of(&site, EventKind::CheckFailing).await, [vec![], vec!["heal-tomcat"]]);
}

async fn a_change_of_size_leads_to_its_scaling(mut site: Site) {
    for wanted in [0, 1] {
        let source = format!("{{ provider: cloud, role: web, max: 2, wanted: {wanted}, approval: true }}");
        site.services.groups.put_group(ADMIN, "web", &source, &Precondition::None).await.unwrap();
        site.run_task("scaling").await.unwrap();
    }
    assert_eq!(effects_of(&site, EventKind::GroupSaved).await, [vec![], vec!["scale-web"]]);
}
