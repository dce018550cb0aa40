//! The marks and names of new machines, from which a restored server can tell what an unrecorded machine was made for.
//!
//! A mark is a *purpose* and a *tail*. The purpose is a digest of things that an earlier backup holds too. The tail is
//! random, and repeats the random parts of the machine's name.

use serde_json::json;
use thenward_ca::recorded_key;
use thenward_core::{Result, secret};
use thenward_executions::StepRef;
use thenward_model::executions::workflow::Provision;
use thenward_model::machines::machine::{MARK_PREFIX, Machine, host_name_prefix};
use thenward_store::{Db, Initiator};
use uuid::Uuid;

const PURPOSE_DIGITS: usize = 16;
const TAIL_DIGITS: usize = 16;
/// The tail starts with these digits, which end the host's name.
const SUFFIX_DIGITS: usize = 6;
/// A group's plan ends its prefix with these digits, which come next in the tail.
pub(crate) const PLAN_DIGITS: usize = 4;

/// Gives names and marks to the machines of one step.
pub(super) struct Naming {
    purpose: String,
    prefix: String,
    plan_digits: String,
    domain: String,
}

impl Naming {
    /// A group, its healing, and a step with a `total` have one purpose for a role, whichever execution asks. The
    /// machines of any other step have that step as their purpose.
    pub async fn of_step(db: &mut Db, step: StepRef, provision: &Provision, domain: Option<&str>) -> Result<Self> {
        let (execution, position) = step;
        let (uuid, initiator) = db.machines_requester(execution).await?;
        let prefix = provision.prefix.clone().unwrap_or_else(|| host_name_prefix(&provision.role));
        let is_for_group = matches!(initiator, Some(Initiator::Group(_) | Initiator::Check(_)));
        let plan_digits = plan_digits_of(&prefix).filter(|_| is_for_group);
        let asker = match plan_digits {
            Some(_) => json!("group"),
            None if provision.is_total => json!(["total", prefix]),
            None => json!([uuid.to_string(), position, prefix]),
        };
        // The CA's key tells two sites apart that share an account at the provider.
        let site = recorded_key(db).await?;
        let purpose = json!([site, provision.provider, provision.role, provision.environment, domain, asker]);
        Ok(Self {
            purpose: secret::digest(&purpose.to_string())[..PURPOSE_DIGITS].to_owned(),
            plan_digits: plan_digits.unwrap_or_default().to_owned(),
            prefix,
            domain: domain.map(|domain| format!(".{domain}")).unwrap_or_default(),
        })
    }

    /// Makes a random name, and the mark that goes with it.
    pub fn new_name_and_mark(&self) -> (String, String) {
        let Self { purpose, prefix, plan_digits, domain } = self;
        let random = secret::digest(&Uuid::new_v4().to_string());
        let (suffix, rest) = random.split_at(SUFFIX_DIGITS);
        let tail = format!("{suffix}{plan_digits}{rest}");
        (format!("{prefix}-{suffix}{domain}"), format!("{MARK_PREFIX}{purpose}{}", &tail[..TAIL_DIGITS]))
    }
}

/// Gives the name of the machine that has `mark`, if that was made for the same purpose as `wanted`.
pub(super) fn name_if_interchangeable(wanted: &Machine, mark: &str) -> Option<String> {
    let (purpose, own_tail) = split(&wanted.mark)?;
    let (_, other_tail) = split(mark).filter(|(other_purpose, _)| *other_purpose == purpose)?;
    let (own_part, other_part) = [part_in_group_name, part_in_name]
        .into_iter()
        .map(|part| (part(own_tail), part(other_tail)))
        .find(|(own_part, _)| wanted.name.contains(own_part))?;
    Some(wanted.name.replacen(&own_part, &other_part, 1))
}

/// Splits a mark into its purpose and its tail. A provider may list any text as a mark.
fn split(mark: &str) -> Option<(&str, &str)> {
    let digits = mark.strip_prefix(MARK_PREFIX)?;
    (digits.len() == PURPOSE_DIGITS + TAIL_DIGITS && is_hex(digits)).then(|| digits.split_at(PURPOSE_DIGITS))
}

fn part_in_name(tail: &str) -> String {
    format!("-{}", &tail[..SUFFIX_DIGITS])
}

fn part_in_group_name(tail: &str) -> String {
    format!("-{}{}", &tail[SUFFIX_DIGITS..][..PLAN_DIGITS], part_in_name(tail))
}

fn plan_digits_of(prefix: &str) -> Option<&str> {
    let (_, digits) = prefix.rsplit_once('-')?;
    (digits.len() == PLAN_DIGITS && is_hex(digits)).then_some(digits)
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
