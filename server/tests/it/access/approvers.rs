//! Tests the `approver` access, and that a second person is not the first with a token.

use serde_json::json;

use crate::harness::{Client, Site};

const GATED: &str = "steps: { gate: { approval: Go?, second_person: true } }";

on_both_databases!(nobody_approves_their_own_execution_through_a_token);

async fn nobody_approves_their_own_execution_through_a_token(site: Site) {
    let ann = site.user("ann", json!({ "access": "admin" })).await;
    let token_of = async |maker: &Client, name: &str| {
        let (_, made) = maker.post("tokens", json!({ "name": name, "rights": { "access": "admin" } })).await;
        Client::new(site.ports.0, made["token"].as_str().map(str::to_owned))
    };
    let outer = token_of(&ann, "outer").await;
    let inner = token_of(&outer, "inner").await;
    ann.save("w", GATED).await;
    for (starter, approver) in [(&ann, &inner), (&inner, &ann), (&inner, &outer)] {
        let execution = starter.start_saved("w", json!({})).await;
        let approve = format!("{execution}/steps/gate/approve");
        assert!(!approver.page(&format!("/{execution}")).await.contains(">Approve<"));
        assert_eq!(approver.post(&approve, json!({})).await.0, 409);
        assert_eq!(site.api.post(&approve, json!({})).await.0, 200);
    }
    assert_eq!(site.api.ok("audit?actor=ann&refused=true").await["total"], 3);
}

#[tokio::test]
async fn an_approver_answers_within_their_limit_and_is_offered_nothing_else() {
    let site = Site::start().await;
    let (approver, _) = site.token("lead", json!({ "access": "approver", "workflows": ["deploy"] })).await;
    for name in ["deploy", "other"] {
        site.api.save(name, GATED).await;
    }
    let deploy = site.api.start_saved("deploy", json!({})).await;
    let other = site.api.start_saved("other", json!({})).await;

    let page = approver.page(&format!("/{deploy}")).await;
    let actions = page.split("action=\"/actions/").skip(1).filter_map(|rest| rest.split('"').next());
    assert_eq!(actions.filter(|action| *action != "sign-out").collect::<Vec<_>>(), ["answer-step"]);
    assert_eq!(approver.post(&format!("{other}/steps/gate/approve"), json!({})).await.0, 404);
    assert_eq!(approver.post(&format!("{deploy}/steps/gate/approve"), json!({})).await.0, 200);
    site.api.until_state(&deploy, "succeeded").await;
}
