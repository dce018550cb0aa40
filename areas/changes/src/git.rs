//! What ties the code to a Git host: its webhook after a push, and links to its commits.

use std::sync::Arc;

use ring::hmac;
use thenward_core::{Core, Error, Result, secret};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::text::shorten;
use thenward_wire::git_push::Push;

/// The setting that holds the digests of the latest pushes, so that a delivery which comes twice counts once.
const RECENT_PUSHES_SETTING: &str = "recent_pushes";
const MAX_RECENT_PUSHES: usize = 200;
/// Git abbreviates a commit's id to no fewer digits than this.
const MIN_COMMIT_DIGITS: usize = 7;

#[derive(Default)]
pub struct GitSettings {
    /// The secret that the Git host has for its webhook. Without one, no webhook is taken.
    pub webhook_secret: Option<String>,
    /// The address of a commit, with `{commit}` in place of its id.
    pub commit_url: Option<String>,
}

/// How a request shows that it comes from the Git host.
pub enum Proof<'a> {
    /// GitHub's `X-Hub-Signature-256`, which is `sha256=` and an HMAC of the body.
    Signature(&'a str),
    /// GitLab's `X-Gitlab-Token`, which is the secret itself.
    Token(&'a str),
    None,
}

/// The use cases for the Git host. A webhook authenticates itself, and the addresses of commits are no secret.
pub struct Git {
    core: Arc<Core>,
    settings: GitSettings,
}

impl Git {
    pub(crate) fn new(core: Arc<Core>, settings: GitSettings) -> Arc<Self> {
        Arc::new(Self { core, settings })
    }

    /// The address of the commit whose id a code version ends in, as `puppet1-production-3f2a9c1` does.
    pub fn commit_url(&self, version: &str) -> Option<String> {
        let commit = version.trim().rsplit(|character: char| !character.is_ascii_alphanumeric()).next()?;
        let is_hexadecimal = commit.len() >= MIN_COMMIT_DIGITS && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
        // Puppet's default version is a time in seconds.
        let is_time = commit.len() == 10 && commit.bytes().all(|byte| byte.is_ascii_digit());
        Some(self.settings.commit_url.as_ref().filter(|_| is_hexadecimal && !is_time)?.replace("{commit}", commit))
    }

    /// Makes an event of a push, and says whether it made one. `json` takes the JSON out of a body that is proven.
    pub async fn take_webhook(&self, proof: Proof<'_>, body: &[u8], json: fn(&[u8]) -> String) -> Result<bool> {
        self.authenticate(proof, body)?;
        let text = json(body);
        let Some(push) = Push::read(&text)? else { return Ok(false) };
        let mut write = self.core.write().await?;
        let mut recent: Vec<String> = write.setting(RECENT_PUSHES_SETTING).await?.unwrap_or_default();
        let digest = secret::digest(&text);
        if recent.contains(&digest) {
            return Ok(false);
        }
        recent.insert(0, digest);
        recent.truncate(MAX_RECENT_PUSHES);
        write.setting_put(RECENT_PUSHES_SETTING, &recent).await?;
        write.events_append(None, [event_of(push)]).await?;
        write.commit().await?;
        Ok(true)
    }

    fn authenticate(&self, proof: Proof<'_>, body: &[u8]) -> Result<()> {
        let Some(secret) = &self.settings.webhook_secret else {
            return Err(Error::NotFound(
                "This server accepts no Git webhooks. Set webhook_secret_file under [git] in the config file".into(),
            ));
        };
        let is_proven = match proof {
            Proof::Signature(header) => {
                let tag =
                    header.strip_prefix("sha256=").and_then(|digits| hex::decode(digits).ok()).unwrap_or_default();
                hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body, &tag).is_ok()
            }
            Proof::Token(token) => secret::digest(token) == secret::digest(secret),
            Proof::None => false,
        };
        let refusal =
            "Send X-Hub-Signature-256 or X-Gitlab-Token, made with the secret that this server has under [git]";
        if is_proven { Ok(()) } else { Err(Error::Unauthenticated(refusal)) }
    }
}

fn event_of(push: Push) -> NewEvent {
    let environment = push.environment();
    let Push { branch, commit, repository } = push;
    let event = match &commit {
        Some(commit) => NewEvent::new(EventKind::CodePushed, format!("The branch {branch} is now at {}", &commit[..8])),
        None => NewEvent::new(EventKind::CodeDeleted, format!("The branch {branch} was deleted")),
    };
    let repository = repository.map(|name| shorten(&name, 200));
    event.with("branch", branch).with("environment", environment).with("commit", commit).with("repository", repository)
}
