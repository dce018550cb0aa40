//! What a server does by the clock: each one's own chores, and the duties that one at a time does for all.

use std::sync::Arc;
use std::time::Duration;

use thenward_cloud::sqs::Queue;
use thenward_model::core::server::Profile;
use thenward_services::{Conductor, Error, Services};
use tokio::time::{Instant, sleep};

use crate::config::Config;
use crate::data::Data;
use crate::fleet::tls::Identities;
use crate::listener::Lifetime;
use crate::providers::Providers;
use crate::ssh::Dialler;

const GLANCE: Duration = Duration::from_secs(3);
/// Lets a flood of events be read in batches.
const BREATH: Duration = Duration::from_millis(200);
const AFTER_A_FAILURE: Duration = Duration::from_secs(30);
const SWEEP: Duration = Duration::from_secs(3600);
const FOLLOW: Duration = Duration::from_secs(30);
const READ_REQUESTS: Duration = Duration::from_secs(10);
/// For every this many readings of a site CA's requests, all of its certificates are read.
const READINGS_IN_A_FULL_ONE: u32 = 30;

pub struct Duties {
    sweep: Duration,
    follow: Option<Duration>,
    read_site_ca: Option<Duration>,
    queues: Vec<(String, Arc<Queue>)>,
    providers: Providers,
    dialler: Dialler,
}

impl Duties {
    pub fn new(config: &Config, providers: Providers, dialler: Dialler) -> anyhow::Result<Self> {
        Ok(Self {
            sweep: [config.retention.runs, config.retention.events]
                .into_iter()
                .flatten()
                .fold(SWEEP, |most, kept| most.min(kept.0)),
            follow: config.puppetdb.as_ref().map(|puppetdb| puppetdb.interval.map_or(FOLLOW, |interval| interval.0)),
            read_site_ca: site_ca_interval(config),
            queues: crate::queues::open(config)?,
            providers,
            dialler,
        })
    }

    /// Whenever this server is on duty.
    pub fn take_turns(self, services: &Services, conductor: Conductor, lifetime: &Lifetime) {
        let whole = lifetime.clone();
        keep(lifetime, services, |services| async move {
            loop {
                let (on_duty, relief) = services.take_duty().await;
                let term = Lifetime { ending: whole.ending.child_token(), tasks: whole.tasks.clone() };
                self.start_within(&on_duty, &term);
                self.start_outside(&on_duty, &conductor, &term);
                relief.await;
                term.ending.cancel();
            }
        });
    }

    fn start_within(&self, services: &Services, term: &Lifetime) {
        keep(term, services, |services| async move { services.keep_reacting().await });
        keep(term, services, |services| async move { services.keep_vigil().await });
        keep(term, services, |services| async move { services.keep_steering().await });
        keep(term, services, |services| async move { services.keep_checking().await });
        let sweep = self.sweep;
        keep(term, services, |services| async move {
            loop {
                sleep(services.forget_old_data().await.inspect_err(Error::log).map_or(AFTER_A_FAILURE, |()| sweep))
                    .await;
            }
        });
        keep(term, services, |services| async move {
            loop {
                sleep(services.announce_expiries().await.inspect_err(Error::log).map_or(AFTER_A_FAILURE, |()| SWEEP))
                    .await;
            }
        });
    }

    fn start_outside(&self, services: &Services, conductor: &Conductor, term: &Lifetime) {
        keep(term, services, |services| {
            crate::ssh::keep_hosts(self.dialler.with(&services), conductor.clone(), term.clone())
        });
        for (name, provider) in self.providers.clone() {
            keep(term, services, |services| async move { services.keep_provider(&name, provider).await });
        }
        for (name, queue) in self.queues.clone() {
            keep(term, services, |services| crate::queues::keep_reading(services, name, queue));
        }
        if let Some(interval) = self.follow {
            keep(term, services, |services| follow_puppetdb(services, interval));
        }
        if let Some(interval) = self.read_site_ca {
            keep(term, services, |services| read_site_ca(services, interval));
        }
    }
}

pub fn start_chores(
    services: &Services,
    config: &Config,
    lifetime: &Lifetime,
    (profile, data, identities): (Profile, Data, Arc<Identities>),
) {
    keep(lifetime, services, |services| async move { services.keep_membership(&profile).await });
    keep(lifetime, services, |services| async move { services.keep_delivering().await });
    keep(lifetime, services, |services| follow_the_ca(services, data));
    keep(lifetime, services, |services| async move {
        loop {
            services.refresh_index().await.inspect_err(Error::log).ok();
            sleep(GLANCE).await;
        }
    });
    keep(lifetime, services, |_| async move {
        loop {
            // The last good ones stay in force.
            let read = identities.read_site().inspect_err(|error| tracing::warn!("{error}"));
            sleep(if read.is_ok() { GLANCE } else { AFTER_A_FAILURE }).await;
        }
    });
    if let Some(interval) = site_ca_interval(config) {
        keep(lifetime, services, |services| async move {
            loop {
                services.read_remote_revocations().await.inspect_err(|error| tracing::warn!("{error}")).ok();
                sleep(interval).await;
            }
        });
    }
}

fn site_ca_interval(config: &Config) -> Option<Duration> {
    let site = config.site_ca.as_ref().filter(|site| site.url.is_some())?;
    Some(site.interval.map_or(READ_REQUESTS, |interval| interval.0))
}

async fn follow_puppetdb(services: Services, interval: Duration) {
    while services.resume_following().await.inspect_err(Error::log).is_err() {
        sleep(GLANCE).await;
    }
    loop {
        let has_more = services.follow().await.inspect_err(Error::log).unwrap_or(false);
        sleep(if has_more { interval.min(GLANCE) } else { interval }).await;
    }
}

async fn read_site_ca(services: Services, interval: Duration) {
    let mut full_at = Instant::now();
    loop {
        let in_full = Instant::now() >= full_at;
        if services.read_remote_ca(in_full).await && in_full {
            full_at = Instant::now() + interval * READINGS_IN_A_FULL_ONE;
        }
        sleep(interval).await;
    }
}

/// Takes up an extension, and what the command line or another server has signed or revoked.
async fn follow_the_ca(services: Services, data: Data) {
    let mut published = services.authority();
    let mut last_event = None;
    loop {
        if let Ok(authority) = services.refresh_authority().await.inspect_err(Error::log)
            && !Arc::ptr_eq(&authority, &published)
        {
            data.publish_chain(&authority).inspect_err(|error| tracing::warn!("{error}")).ok();
            published = authority;
        }
        last_event = services.review_agents_after(last_event).await.inspect_err(Error::log).ok().or(last_event);
        sleep(BREATH).await;
        services.await_event(last_event.unwrap_or(i64::MAX)).await;
    }
}

/// Runs `chore` until `lifetime` ends.
fn keep<F: Future<Output = ()> + Send + 'static>(
    lifetime: &Lifetime,
    services: &Services,
    chore: impl FnOnce(Services) -> F,
) {
    lifetime.tasks.spawn(lifetime.ending.clone().run_until_cancelled_owned(chore(services.clone())));
}
