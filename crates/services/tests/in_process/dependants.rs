//! A workflow is not changed or deleted under the workflows that use it.

use thenward_services::{Error, Precondition, Result, SaveOptions};

use crate::harness::{ADMIN, Site};

const INNER: &str = "parameters: { rack: { default: a } }\nsteps: { a: { wait: 1s } }";
const WITHOUT_PARAMETER: &str = "steps: { a: { wait: 1s } }";

on_both_databases!(
    a_workflow_or_a_parameter_that_another_uses_stays_unless_forced,
    a_built_in_s_name_is_taken_only_by_force,
    a_new_name_differs_in_more_than_letter_case,
);

async fn save(site: &Site, name: &str, source: &str, force: bool) -> Result<()> {
    let options = SaveOptions { force, ..SaveOptions::default() };
    site.services.workflows.save_workflow(ADMIN, name, source, &options).await.map(drop)
}

fn refusal(outcome: Result<()>) -> String {
    match outcome {
        Err(Error::Conflict(why)) => why,
        other => panic!("it was not refused as a conflict: {other:?}"),
    }
}

async fn a_workflow_or_a_parameter_that_another_uses_stays_unless_forced(site: Site) {
    site.save("inner", INNER).await;
    site.save("caller", "steps: { call: { workflow: inner, with: { rack: b } } }").await;
    site.save("heir", "extends: caller").await;
    let workflows = &site.services.workflows;

    let why = refusal(workflows.delete_workflow(ADMIN, "inner", false, &Precondition::None).await);
    assert!(why.starts_with("inner is used by caller, heir,"), "{why}");
    let why = refusal(save(&site, "inner", WITHOUT_PARAMETER, false).await);
    assert!(why.starts_with("This change would break caller, heir.") && why.contains("rack"), "{why}");
    save(&site, "inner", &INNER.replace("1s", "2s"), false).await.unwrap();

    save(&site, "inner", WITHOUT_PARAMETER, true).await.unwrap();
    workflows.delete_workflow(ADMIN, "inner", true, &Precondition::None).await.unwrap();
}

async fn a_built_in_s_name_is_taken_only_by_force(site: Site) {
    assert!(refusal(save(&site, "converge", INNER, false).await).starts_with("converge is a built-in workflow"));
    site.services
        .groups
        .put_group(ADMIN, "web", "{ provider: cloud, role: web, max: 1 }", &Precondition::None)
        .await
        .unwrap();
    refusal(save(&site, "scale-web", INNER, false).await);
    save(&site, "scale-out", INNER, false).await.unwrap();
    save(&site, "converge", INNER, true).await.unwrap();
    save(&site, "converge", WITHOUT_PARAMETER, false).await.unwrap();
}

async fn a_new_name_differs_in_more_than_letter_case(site: Site) {
    site.save("shop", INNER).await;
    site.save("other", INNER).await;
    let workflows = &site.services.workflows;
    let any = &Precondition::None;
    for outcome in [
        workflows.save_draft(ADMIN, "Shop", INNER, 0, None).await.map(drop),
        workflows.duplicate_workflow(ADMIN, "shop", "Shop", any).await.map(drop),
        workflows.rename_workflow(ADMIN, "other", "Shop", any).await.map(drop),
    ] {
        let why = refusal(outcome);
        assert!(why.contains("named “shop”, and “Shop” differs from that only in letter case"), "{why}");
    }
    assert!(refusal(workflows.save_draft(ADMIN, "Converge", INNER, 0, None).await.map(drop)).contains("“converge”"));

    workflows.rename_workflow(ADMIN, "other", "Other", any).await.unwrap();
    save(&site, "Shop", INNER, false).await.unwrap();
    workflows.save_draft(ADMIN, "Shop", WITHOUT_PARAMETER, 1, None).await.unwrap();
    assert_eq!(workflows.workflow(ADMIN, "Shop").await.unwrap().version, 2);
}
