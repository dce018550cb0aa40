//! Limits on what can be asked without an account.

use std::hash::Hash;
use std::net::IpAddr;
use std::num::NonZeroU32;

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use crate::{Error, Result};

const SIGN_INS_A_MINUTE: NonZeroU32 = NonZeroU32::new(10).unwrap();
const SIGN_INS_A_MINUTE_FOR_ALL_NAMES: NonZeroU32 = NonZeroU32::new(120).unwrap();
/// A whole site may be behind one address.
const REQUESTS_A_MINUTE: NonZeroU32 = NonZeroU32::new(3000).unwrap();
/// Puppet 8 asks on every run once its certificate has less than 30 days left.
const RENEWALS_AN_HOUR: NonZeroU32 = NonZeroU32::new(30).unwrap();
const KEYS_BEFORE_A_SWEEP: usize = 10_000;

pub struct Throttles {
    sign_ins: DefaultKeyedRateLimiter<(IpAddr, String)>,
    sign_ins_by_source: DefaultKeyedRateLimiter<IpAddr>,
    requests: DefaultKeyedRateLimiter<IpAddr>,
    renewals: DefaultKeyedRateLimiter<String>,
}

impl Default for Throttles {
    fn default() -> Self {
        Self {
            sign_ins: RateLimiter::keyed(Quota::per_minute(SIGN_INS_A_MINUTE)),
            sign_ins_by_source: RateLimiter::keyed(Quota::per_minute(SIGN_INS_A_MINUTE_FOR_ALL_NAMES)),
            requests: RateLimiter::keyed(Quota::per_minute(REQUESTS_A_MINUTE)),
            renewals: RateLimiter::keyed(Quota::per_hour(RENEWALS_AN_HOUR)),
        }
    }
}

impl Throttles {
    pub fn sign_in(&self, source: IpAddr, name: &str) -> Result<()> {
        self.sign_in_from(source)?;
        admit(&self.sign_ins, (site_of(source), name.to_owned())).then_some(()).ok_or_else(too_many_sign_ins)
    }

    pub fn sign_in_from(&self, source: IpAddr) -> Result<()> {
        admit(&self.sign_ins_by_source, site_of(source)).then_some(()).ok_or_else(too_many_sign_ins)
    }

    pub fn certificate_request(&self, source: IpAddr) -> Result<()> {
        let refusal =
            || Error::TooMany(format!("One address may make {REQUESTS_A_MINUTE} certificate requests a minute"));
        admit(&self.requests, source).then_some(()).ok_or_else(refusal)
    }

    pub fn renewal(&self, name: &str) -> Result<()> {
        let refusal = || Error::TooMany(format!("A certificate may be renewed {RENEWALS_AN_HOUR} times an hour"));
        admit(&self.renewals, name.to_owned()).then_some(()).ok_or_else(refusal)
    }
}

/// One machine may have a whole /64 to guess from.
fn site_of(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) => std::net::Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        IpAddr::V4(_) => address,
    }
}

fn too_many_sign_ins() -> Error {
    Error::TooMany("Too many attempts to sign in. Wait a minute".into())
}

fn admit<K: Clone + Eq + Hash>(limiter: &DefaultKeyedRateLimiter<K>, key: K) -> bool {
    if limiter.len() > KEYS_BEFORE_A_SWEEP {
        limiter.retain_recent();
    }
    limiter.check_key(&key).is_ok()
}
