//! Makes one thing of every kind, and finds out which of them still act. Neither `match` compiles without a new kind.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use strum::VariantArray;
use thenward_model::access::account::ApiTokenRequest;
use thenward_model::access::ownership::{OwnedKind, Succession};
use thenward_model::ca::certificate::CertificateState;
use thenward_model::ca::enrolment::TokenRequest;
use thenward_model::core::rights::{Access, Permission, Rights};
use thenward_model::executions::protocol::FromAgent;
use thenward_model::executions::start::Start;
use thenward_model::machines::health::Finding;
use thenward_services::{Actor, Precondition, SaveOptions, Sender};

use crate::harness::Site;

pub const ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const HOURLY: &str = "steps: { a: { wait: 1s } }\ntriggers: [{ cron: '0 * * * *' }]";
const LATER: &str = "steps: { a: { wait: 10m }, b: { after: [a], nodes: name = 'db1', do: converge } }";
const GROUP: &str = "{ provider: cloud, role: web, min: 1, max: 2 }";
const CHECK: &str = "{ nodes: name = 'web1', check: { service: tomcat }, interval: 10s, fails: 1, passes: 1,
  heal: { ladder: [converge] } }";

/// One thing of each kind, with its secret if it has one.
pub struct Things(Vec<(OwnedKind, String)>);

impl Things {
    pub async fn make(site: &mut Site, maker: &Actor) -> Self {
        site.add_nodes(&["web1", "db1"]).await;
        let mut things = Vec::new();
        for kind in OwnedKind::VARIANTS {
            things.push((*kind, make(site, maker, *kind).await.unwrap_or_default()));
        }
        Self(things)
    }

    /// Gives each thing its chance to act, and lists the kinds that do.
    pub async fn acting(&self, site: &mut Site) -> Vec<OwnedKind> {
        site.advance(Duration::from_secs(3600)).await;
        let mut kinds = Vec::new();
        for (kind, secret) in &self.0 {
            if acts(site, *kind, secret).await {
                kinds.push(*kind);
            }
        }
        kinds
    }
}

pub fn token_request(name: &str, rights: impl Into<Rights>) -> ApiTokenRequest {
    ApiTokenRequest { name: name.into(), rights: rights.into(), expires_in: None, owner: None }
}

async fn make(site: &Site, maker: &Actor, kind: OwnedKind) -> Option<String> {
    let services = &site.services;
    let anything = &Precondition::None;
    match kind {
        OwnedKind::ApiToken => {
            return services.accounts.create_token(maker, &token_request("ci", Access::Admin)).await.unwrap().token;
        }
        OwnedKind::EnrolmentToken => {
            return Some(
                services.enrolment.create_enrolment_token(maker, &TokenRequest::default()).await.unwrap().token,
            );
        }
        OwnedKind::ChefToken => return services.sources.create_chef_token(maker, None).await.unwrap().token,
        OwnedKind::Invitation => {
            let succession = Succession::default();
            let invited = services.accounts.put_user(maker, "guest", Access::Admin.into(), anything, &succession).await;
            return invited.unwrap().link.unwrap().rsplit('=').next().map(str::to_owned);
        }
        OwnedKind::Trigger => {
            services.workflows.save_workflow(maker, "hourly", HOURLY, &SaveOptions::default()).await.unwrap();
        }
        OwnedKind::Group => {
            services.groups.put_group(maker, "web", GROUP, anything).await.unwrap();
        }
        OwnedKind::HealthCheck => {
            services.health_checks.put_health_check(maker, "tomcat", CHECK, anything).await.unwrap();
        }
        OwnedKind::Execution => {
            site.save("later", LATER).await;
            services.executions.start_execution(maker, "later", Start::default(), None).await.unwrap();
        }
    }
    None
}

async fn acts(site: &mut Site, kind: OwnedKind, secret: &str) -> bool {
    match kind {
        OwnedKind::ApiToken => {
            let holder = site.services.sessions.actor_of_token(secret, ADDRESS).await;
            holder.is_ok_and(|holder| holder.may(Permission::Administer))
        }
        OwnedKind::EnrolmentToken => {
            let sender = Sender { address: ADDRESS, certificate: None };
            site.services.clients.submit_request(sender, "db9", request_with("db9", secret).as_bytes()).await.unwrap();
            site.store.read().certificate_named("db9", CertificateState::Signed).await.unwrap().is_some()
        }
        OwnedKind::ChefToken => site.services.ingest.chef_sender(Some(secret), None).await.is_ok(),
        OwnedKind::Invitation => site.services.sessions.invitee(secret).await.is_ok(),
        OwnedKind::Trigger => !site.executions_of("hourly").await.is_empty(),
        OwnedKind::Group => {
            site.run_task("scaling").await.unwrap();
            site.settle().await;
            !site.provider.names().is_empty()
        }
        OwnedKind::HealthCheck => {
            for _ in 0..3 {
                site.run_task("health-checks").await.unwrap();
                let reading = Finding::Down("It is stopped".into()).into();
                site.agent("web1").send(FromAgent::Probed { name: "tomcat".into(), reading }).await;
                site.advance(Duration::from_secs(10)).await;
            }
            site.busy_nodes().contains(&"web1")
        }
        OwnedKind::Execution => site.busy_nodes().contains(&"db1"),
    }
}

/// Builds a certificate request that has an enrolment token as its challenge password.
fn request_with(name: &str, token: &str) -> String {
    let tagged = |tag: u8, content: &[u8]| [&[tag, content.len() as u8], content].concat();
    let values = tagged(0x31, &tagged(0x13, token.as_bytes()));
    let password = rcgen::Attribute { oid: &[1, 2, 840, 113_549, 1, 9, 7], values };
    let mut params = rcgen::CertificateParams::default();
    params.distinguished_name.push(rcgen::DnType::CommonName, name);
    let key = rcgen::KeyPair::generate().unwrap();
    params.serialize_request_with_attributes(&key, vec![password]).unwrap().pem().unwrap()
}
