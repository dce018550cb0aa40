//! What the server does by the clock.

use std::sync::Arc;
use std::time::Duration;

use thenward_services::{Conductor, Error, Services};
use tokio::time::{Instant, sleep};

use crate::config::Config;
use crate::data::Data;
use crate::fleet::tls::Identities;
use crate::listener::Lifetime;
use crate::providers::Providers;
use crate::ssh::Dialler;

const GLANCE: Duration = Duration::from_secs(3);
const SWEEP: Duration = Duration::from_secs(3600);
const FOLLOW: Duration = Duration::from_secs(30);
const READ_REQUESTS: Duration = Duration::from_secs(10);
/// For every this many readings of a site CA's requests, all of its certificates are read.
const READINGS_IN_A_FULL_ONE: u32 = 30;

pub fn start(services: &Services, config: &Config, lifetime: &Lifetime) {
    keep(lifetime, services, |services| async move {
        loop {
            services.refresh_index().await.inspect_err(Error::log).ok();
            sleep(GLANCE).await;
        }
    });
    let sweep = config.retention.runs.map_or(SWEEP, |kept| SWEEP.min(kept.0));
    keep(lifetime, services, |services| async move {
        loop {
            services.forget_old_data().await.inspect_err(Error::log).ok();
            sleep(sweep).await;
        }
    });
    if let Some(puppetdb) = &config.puppetdb {
        let interval = puppetdb.interval.map_or(FOLLOW, |interval| interval.0);
        keep(lifetime, services, |services| async move {
            loop {
                let has_more = services.follow().await.inspect_err(Error::log).unwrap_or(false);
                sleep(if has_more { interval.min(GLANCE) } else { interval }).await;
            }
        });
    }
}

pub fn start_automation(services: &Services, queues: Vec<(String, thenward_cloud::sqs::Queue)>, lifetime: &Lifetime) {
    keep(lifetime, services, |services| async move { services.keep_reacting().await });
    keep(lifetime, services, |services| async move { services.keep_vigil().await });
    keep(lifetime, services, |services| async move { services.keep_delivering().await });
    for (name, queue) in queues {
        keep(lifetime, services, |services| crate::queues::keep_reading(services, name, queue));
    }
}

pub fn start_for_machines(
    services: &Services,
    providers: Providers,
    (dialler, conductor): (Dialler, Conductor),
    lifetime: &Lifetime,
) {
    keep(lifetime, services, |_| crate::ssh::keep_hosts(dialler, conductor, lifetime.clone()));
    keep(lifetime, services, |services| async move { services.keep_steering().await });
    keep(lifetime, services, |services| async move { services.keep_checking().await });
    for (name, provider) in providers {
        keep(lifetime, services, |services| async move { services.keep_provider(&name, provider).await });
    }
}

pub fn start_for_certificates(
    services: &Services,
    config: &Config,
    lifetime: &Lifetime,
    (data, identities): (Data, Arc<Identities>),
) {
    keep(lifetime, services, |services| follow_the_ca(services, data));
    keep(lifetime, services, |_| async move {
        loop {
            // The last good ones stay in force.
            let read = identities.read_site().inspect_err(|error| tracing::warn!("{error}"));
            sleep(if read.is_ok() { GLANCE } else { GLANCE * 10 }).await;
        }
    });
    keep(lifetime, services, |services| async move {
        loop {
            services.announce_expiries().await.inspect_err(Error::log).ok();
            sleep(SWEEP).await;
        }
    });
    if let Some(site) = config.site_ca.as_ref().filter(|site| site.url.is_some()) {
        let interval = site.interval.map_or(READ_REQUESTS, |interval| interval.0);
        keep(lifetime, services, |services| async move {
            let mut full_at = Instant::now();
            loop {
                let in_full = Instant::now() >= full_at;
                if services.read_remote_ca(in_full).await && in_full {
                    full_at = Instant::now() + interval * READINGS_IN_A_FULL_ONE;
                }
                sleep(interval).await;
            }
        });
    }
}

/// Takes up an extension, and what the command line has signed or revoked.
async fn follow_the_ca(services: Services, data: Data) {
    let (mut published, mut last_event) = (services.authority(), None);
    loop {
        if let Ok(authority) = services.refresh_authority().await.inspect_err(Error::log)
            && !Arc::ptr_eq(&authority, &published)
        {
            data.publish_chain(&authority).inspect_err(|error| tracing::warn!("{error}")).ok();
            published = authority;
        }
        last_event = services.review_agents_after(last_event).await.inspect_err(Error::log).ok().or(last_event);
        sleep(GLANCE).await;
    }
}

/// Runs `chore` until the server stops.
fn keep<F: Future<Output = ()> + Send + 'static>(
    lifetime: &Lifetime,
    services: &Services,
    chore: impl FnOnce(Services) -> F,
) {
    lifetime.tasks.spawn(lifetime.ending.clone().run_until_cancelled_owned(chore(services.clone())));
}
