//! What the server does by the clock.

use std::time::Duration;

use thenward_services::{Error, Services};

use crate::config::Config;
use crate::fleet;
use crate::listener::Lifetime;

const GLANCE: Duration = Duration::from_secs(3);
const SWEEP: Duration = Duration::from_secs(3600);
const FOLLOW: Duration = Duration::from_secs(30);

pub fn start(services: &Services, config: &Config, lifetime: &Lifetime) {
    repeat(lifetime, services, |services| async move {
        services.refresh_index().await.inspect_err(Error::log).ok();
        GLANCE
    });
    let sweep = config.retention.runs.map_or(SWEEP, |kept| SWEEP.min(kept.0));
    repeat(lifetime, services, move |services| async move {
        services.forget_old_data().await.inspect_err(Error::log).ok();
        sweep
    });
    if let Some(puppetdb) = &config.puppetdb {
        let interval = puppetdb.interval.map_or(FOLLOW, |interval| interval.0);
        repeat(lifetime, services, move |services| async move {
            let has_more = services.follow().await.inspect_err(Error::log).unwrap_or(false);
            if has_more { interval.min(GLANCE) } else { interval }
        });
    }
    if let Some(site) = config.site_ca.clone() {
        repeat(lifetime, services, move |services| {
            // The last good one stays in force.
            let loaded = fleet::tls::load_revocations(&services, &site).inspect_err(|error| tracing::warn!("{error}"));
            std::future::ready(if loaded.is_ok() { GLANCE } else { GLANCE * 10 })
        });
    }
}

/// `chore` gives how long to wait before the next.
fn repeat<F: Future<Output = Duration> + Send>(
    lifetime: &Lifetime,
    services: &Services,
    chore: impl Fn(Services) -> F + Send + 'static,
) {
    let services = services.clone();
    lifetime.tasks.spawn(lifetime.ending.clone().run_until_cancelled_owned(async move {
        loop {
            let next = chore(services.clone());
            tokio::time::sleep(next.await).await;
        }
    }));
}
