//! Certificates for the made-up machines, with a policy, a token and an image to go with them.

use chrono::TimeDelta;
use thenward_model::ca::enrolment::{Image, ImageUse, TokenRequest};
use thenward_services::{Actor, Precondition, Services};

use super::sample::machines;

const IMAGE: &str = "image.sample.test";
/// This many certificates expire within three months, so that the expiry page has something to warn of.
const EXPIRING_SOON: usize = 4;

pub async fn create(services: &Services, actor: &Actor) -> anyhow::Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let made_up = machines().into_iter().filter(|machine| machine.name.ends_with(".sample.test"));
    for (position, machine) in made_up.enumerate() {
        let days = if position < EXPIRING_SOON { random.i64(20..80) } else { random.i64(200..1100) };
        services.certificates.issue_certificate(actor, &machine.name, &[], Some(TimeDelta::days(days))).await?;
    }
    services.signing_policy.save_policy(actor, include_str!("policy.yaml"), &Precondition::None).await?;

    let token = TokenRequest {
        role: Some("shop".into()),
        names: Some("shop*.sample.test".into()),
        uses: Some(20),
        ..TokenRequest::default()
    };
    services.enrolment.create_enrolment_token(actor, &token).await?;

    let image = Image {
        usage: ImageUse::Enrol,
        names: Some("worker*.sample.test".into()),
        role: Some("worker".into()),
        environment: None,
    };
    services.certificates.issue_certificate(actor, IMAGE, &[], Some(TimeDelta::days(180))).await?;
    services.enrolment.put_image(actor, IMAGE, &image, &Precondition::None, false).await?;
    Ok(())
}
