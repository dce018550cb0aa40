//! Certificates for the made-up machines, with a policy, a token and an image to go with them.

use chrono::TimeDelta;
use thenward_model::ca::enrolment::{Image, ImageUse, TokenRequest};
use thenward_services::{Actor, Services};

use super::sample::machines;

const IMAGE: &str = "image.sample.test";

pub async fn make_up(services: &Services, actor: &Actor) -> anyhow::Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    for (position, machine) in
        machines().into_iter().filter(|machine| machine.name.ends_with(".sample.test")).enumerate()
    {
        // The first few are as old as the site.
        let days = if position < 4 { random.i64(20..80) } else { random.i64(200..1100) };
        services.issue_certificate(actor, &machine.name, &[], Some(TimeDelta::days(days))).await?;
    }
    services.save_policy(actor, include_str!("policy.yaml")).await?;

    let [role, names] = ["shop", "shop*.sample.test"].map(|word| Some(word.to_owned()));
    services
        .create_enrolment_token(actor, &TokenRequest { role, names, uses: Some(20), ..TokenRequest::default() })
        .await?;

    let [role, names] = ["worker", "worker*.sample.test"].map(|word| Some(word.to_owned()));
    services.issue_certificate(actor, IMAGE, &[], Some(TimeDelta::days(180))).await?;
    Ok(services
        .put_image(actor, IMAGE, Some(&Image { usage: ImageUse::Enrol, names, role, environment: None }))
        .await?)
}
