//! Tests when the groups of LDAP and OIDC users are checked again, and what each answer does to a session.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use thenward_model::core::rights::Access;
use thenward_services::tasks::Task;
use thenward_services::{
    Actor, Directory, DirectoryRefusal, ExternalIdentity, OidcProvider, Services, Settings, Standing, Ticket,
};

use crate::harness::{ADMIN, Site};

const ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

on_both_databases!(
    an_outage_ends_sessions_only_after_the_grace_period,
    a_user_without_a_session_is_checked_every_hour,
    each_refresh_token_is_used_once_until_the_provider_refuses_one,
    a_session_without_a_refresh_token_ends_with_the_grace_period,
    a_missing_claim_ends_the_session_and_keeps_the_user,
    the_set_up_link_does_not_return_when_the_last_user_is_removed,
);

/// A directory and a provider in one, which says the same of everyone.
struct FakeSource {
    standing: Mutex<Standing>,
    /// The refresh tokens that it has been sent.
    tokens: Mutex<Vec<String>>,
}

struct Scene {
    site: Site,
    services: Services,
    source: Arc<FakeSource>,
    task: Box<dyn Task>,
}

#[async_trait::async_trait]
impl Directory for FakeSource {
    async fn authenticate(&self, name: &str, _: &str) -> Result<ExternalIdentity, DirectoryRefusal> {
        Ok(admin(&format!("ldap uid {name}"), name, None))
    }

    async fn standing(&self, _: &str) -> Standing {
        self.standing.lock().unwrap().clone()
    }
}

#[async_trait::async_trait]
impl OidcProvider for FakeSource {
    async fn standing(&self, _: &str, refresh_token: &mut String) -> Standing {
        self.tokens.lock().unwrap().push(refresh_token.clone());
        refresh_token.push('+');
        self.standing.lock().unwrap().clone()
    }
}

impl Scene {
    async fn new(site: Site) -> Self {
        let source = Arc::new(FakeSource { standing: member(Access::Admin).into(), tokens: Mutex::default() });
        let mut settings = Settings::default();
        settings.sign_in.directory = Some(source.clone());
        settings.sign_in.provider = Some(source.clone());
        let application = site.open_application(settings).await;
        let task = application.duty_tasks().into_iter().find(|task| task.name() == "user-groups").unwrap();
        Self { site, services: application.services, source, task }
    }

    async fn sign_in_by_ldap(&self, name: &str) -> Ticket {
        self.services.sessions.sign_in(ADDRESS, name, "password".into()).await.unwrap()
    }

    async fn sign_in_by_oidc(&self, refresh_token: Option<&str>) -> Ticket {
        let identity = admin("https://id.test 1", "ann", refresh_token);
        self.services.sessions.sign_in_by_oidc(ADDRESS, identity).await.unwrap()
    }

    /// Lets some minutes pass, and runs a round in which the source gives this answer.
    async fn after(&mut self, minutes: u64, standing: Standing) {
        *self.source.standing.lock().unwrap() = standing;
        self.site.store.clock().advance(Duration::from_secs(60 * minutes));
        self.task.run().await.unwrap();
    }

    /// The access of a session, or `None` if it has ended.
    async fn access(&self, ticket: Ticket) -> Option<Access> {
        match self.services.sessions.actor_of_ticket(ticket, ADDRESS).await.unwrap() {
            Actor::Known { identity, .. } => Some(identity.rights.access),
            _ => None,
        }
    }

    async fn user_count(&self) -> usize {
        self.services.accounts.users(ADMIN).await.unwrap().len()
    }

    async fn problems(&self) -> Vec<String> {
        self.services.sessions.unconfirmed_users(ADMIN).await.unwrap().into_keys().collect()
    }
}

fn member(access: Access) -> Standing {
    Standing::Member(access.into())
}

fn outage() -> Standing {
    Standing::Unknown("It is down".into())
}

fn admin(subject: &str, name: &str, refresh_token: Option<&str>) -> ExternalIdentity {
    let refresh_token = refresh_token.map(str::to_owned);
    ExternalIdentity { subject: subject.into(), name: name.into(), standing: member(Access::Admin), refresh_token }
}

async fn an_outage_ends_sessions_only_after_the_grace_period(site: Site) {
    let mut scene = Scene::new(site).await;
    let mut tickets = Vec::new();
    // There are more users than one round asks about during an outage.
    for name in ["a", "b", "c", "d"] {
        tickets.push(scene.sign_in_by_ldap(name).await);
    }
    scene.after(64, outage()).await;
    for ticket in &tickets {
        assert_eq!(scene.access(*ticket).await, Some(Access::Admin));
    }
    assert_eq!(scene.problems().await, ["It is down"]);

    scene.after(1, outage()).await;
    scene.after(5, member(Access::Admin)).await;
    for ticket in tickets {
        assert_eq!(scene.access(ticket).await, None);
    }
    assert_eq!(scene.user_count().await, 4);
    assert!(scene.problems().await.is_empty());
}

async fn a_user_without_a_session_is_checked_every_hour(site: Site) {
    let mut scene = Scene::new(site).await;
    scene.sign_in_by_ldap("ann").await;
    scene.after(25 * 60, member(Access::Admin)).await;
    scene.after(59, Standing::NoAccess).await;
    assert_eq!(scene.user_count().await, 1);
    scene.after(1, Standing::NoAccess).await;
    assert_eq!(scene.user_count().await, 0);
}

async fn each_refresh_token_is_used_once_until_the_provider_refuses_one(site: Site) {
    let mut scene = Scene::new(site).await;
    let ticket = scene.sign_in_by_oidc(Some("refresh")).await;
    let stored = scene.site.store.read().group_checks().await.unwrap().remove(0).refresh_token.unwrap();
    assert!(!String::from_utf8_lossy(&stored).contains("refresh"));
    scene.after(4, member(Access::Viewer)).await;
    assert_eq!(scene.access(ticket).await, Some(Access::Admin));
    scene.after(1, member(Access::Viewer)).await;
    scene.after(5, outage()).await;
    assert_eq!(scene.access(ticket).await, Some(Access::Viewer));

    scene.after(5, Standing::SignedOut).await;
    scene.after(5, Standing::NoAccess).await;
    assert_eq!(scene.access(ticket).await, None);
    assert_eq!(scene.user_count().await, 1);
    assert_eq!(*scene.source.tokens.lock().unwrap(), ["refresh", "refresh+", "refresh++"]);
}

async fn a_session_without_a_refresh_token_ends_with_the_grace_period(site: Site) {
    let mut scene = Scene::new(site).await;
    let ticket = scene.sign_in_by_oidc(None).await;
    scene.after(64, member(Access::Admin)).await;
    assert_eq!(scene.access(ticket).await, Some(Access::Admin));
    scene.after(1, member(Access::Admin)).await;
    assert_eq!(scene.access(ticket).await, None);
    assert_eq!(scene.problems().await, ["The OIDC provider gave no refresh token"]);
}

async fn a_missing_claim_ends_the_session_and_keeps_the_user(site: Site) {
    let mut scene = Scene::new(site).await;
    let ticket = scene.sign_in_by_oidc(Some("refresh")).await;
    scene.after(5, Standing::Doubtful("No claim".into())).await;
    assert_eq!(scene.access(ticket).await, None);
    assert_eq!(scene.user_count().await, 1);
    assert_eq!(scene.problems().await, ["No claim"]);
}

async fn the_set_up_link_does_not_return_when_the_last_user_is_removed(site: Site) {
    let mut scene = Scene::new(site).await;
    let link = scene.services.sessions.open_setup(ADMIN).await.unwrap().unwrap();
    scene.sign_in_by_ldap("ann").await;
    scene.after(5, Standing::NoAccess).await;
    assert_eq!(scene.user_count().await, 0);
    scene.services.sessions.check_setup_link(&link).await.unwrap_err();
}
