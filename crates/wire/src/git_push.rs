//! The webhook that GitHub or GitLab sends after a push.

use serde::Deserialize;

use crate::{Malformed, json};

/// A push to one branch.
#[derive(Debug, PartialEq)]
pub struct Push {
    pub branch: String,
    /// The commit that the branch now has, or `None` if the branch was deleted.
    pub commit: Option<String>,
    pub repository: Option<String>,
}

#[derive(Deserialize)]
struct Body {
    #[serde(rename = "ref")]
    reference: Option<String>,
    after: Option<String>,
    /// GitHub names the repository here.
    repository: Option<Repository>,
    /// GitLab names the repository here.
    project: Option<Repository>,
}

#[derive(Deserialize)]
struct Repository {
    #[serde(alias = "path_with_namespace")]
    full_name: Option<String>,
}

impl Push {
    /// Reads a webhook's JSON. The answer is `None` for anything but a push to a branch, such as a tag or a ping.
    pub fn read(text: &str) -> Result<Option<Self>, Malformed> {
        let Body { reference, after, repository, project } = json::read(text, "the body")?;
        let branch = reference.as_deref().and_then(|reference| reference.strip_prefix("refs/heads/"));
        let Some((branch, after)) = branch.zip(after) else { return Ok(None) };
        if branch.is_empty() || branch.len() > 128 {
            return Err(Malformed("In “ref”: a branch’s name must have from 1 to 128 bytes".into()));
        }
        if !matches!(after.len(), 40 | 64) || !after.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Malformed("In “after”: expected the id of a commit".into()));
        }
        Ok(Some(Self {
            branch: branch.to_owned(),
            commit: after.contains(|digit| digit != '0').then_some(after),
            repository: project.into_iter().chain(repository).find_map(|repository| repository.full_name),
        }))
    }

    /// The environment that r10k and g10k make of the branch.
    pub fn environment(&self) -> String {
        self.branch.replace(|character: char| !character.is_ascii_alphanumeric(), "_")
    }
}
