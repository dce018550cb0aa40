//! Makes jobs' output safe to show and fit to compare, and remembers its digests.

use std::collections::HashMap;
use std::sync::Mutex;

use thenward_core::{Result, lock, pool};
use thenward_model::core::own_secret;
use thenward_model::executions::execution::JobId;
use thenward_store::{Db, EndedJob};
use uuid::Uuid;

/// How many jobs' outputs are in memory at a time. Each may have a mebibyte.
pub(super) const BATCH: usize = 32;
const MAX_REMEMBERED: usize = 200_000;
/// How Puppet's lines start that name the node or a time, and so differ between runs that did the same.
const ROUTINE_PUPPET_LINES: [&str; 5] = [
    "Info: ",
    "Notice: Applied catalog in ",
    "Notice: Compiled catalog for ",
    "Notice: Requesting catalog from ",
    "Notice: Catalog compiled by ",
];

/// The digests of ended jobs' outputs, so that a page that is kept up to date reads each output only once.
#[derive(Default)]
pub struct OutputDigests(Mutex<HashMap<JobId, Uuid>>);

impl OutputDigests {
    pub(super) async fn of(&self, db: &mut Db, jobs: Vec<&EndedJob>) -> Result<HashMap<JobId, Uuid>> {
        let mut digests: HashMap<_, _> = {
            let remembered = lock(&self.0);
            jobs.iter().filter_map(|job| Some((job.id, *remembered.get(&job.id)?))).collect()
        };
        let missing: Vec<_> = jobs.into_iter().filter(|job| !digests.contains_key(&job.id)).collect();
        for batch in missing.chunks(BATCH) {
            pool::checkpoint()?;
            let outputs = read(db, batch).await?;
            let digest = |output: String| Uuid::new_v5(&Uuid::nil(), output.as_bytes());
            let found: Vec<_> = batch.iter().map(|job| job.id).zip(outputs.into_iter().map(digest)).collect();
            let mut remembered = lock(&self.0);
            if remembered.len() > MAX_REMEMBERED {
                remembered.clear();
            }
            remembered.extend(found.iter().copied());
            digests.extend(found);
        }
        Ok(digests)
    }
}

/// Reads the output of each job, in the form in which it is compared and shown.
pub(super) async fn read(db: &mut Db, jobs: &[&EndedJob]) -> Result<Vec<String>> {
    let mut outputs = db.outputs_of_jobs(&jobs.iter().map(|job| job.number).collect::<Vec<_>>()).await?;
    Ok(jobs.iter().map(|job| comparable(job, &outputs.remove(&job.number).unwrap_or_default())).collect())
}

fn comparable(job: &EndedJob, output: &str) -> String {
    // A script's path has its job's id, and is in the script's error messages.
    let text = plain(&own_secret::mask(output)).replace(&job.id.to_string(), "JOB");
    if !job.is_converge {
        return text;
    }
    let is_routine = |line: &&str| ROUTINE_PUPPET_LINES.iter().any(|start| line.starts_with(start));
    text.split_inclusive('\n').filter(|line| !is_routine(line)).collect()
}

/// Removes terminal escapes, and replaces the other characters that could move a cursor or reverse text.
pub fn plain(output: &str) -> String {
    let is_directional = |character| matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let safe = |character: char| match character {
        '\r' => '\n',
        '\n' | '\t' => character,
        _ if character.is_control() || is_directional(character) => char::REPLACEMENT_CHARACTER,
        _ => character,
    };
    // Each line is stripped by itself, so that an escape which never ends hides no more than that line.
    let output = output.replace("\r\n", "\n");
    let lines: Vec<_> = output.split('\n').map(|line| anstream::adapter::strip_str(line).to_string()).collect();
    lines.join("\n").chars().map(safe).collect()
}

#[cfg(test)]
mod tests {
    use super::plain;

    #[test]
    fn output_cannot_control_a_terminal() {
        assert_eq!(plain("\x1b[1;31mred\x1b[0m\r\n\x1b]0;title\x07a\tb\x00\n"), "red\na\tb\n");
        assert_eq!(plain("10%\r20%\u{202e}"), "10%\n20%\u{fffd}");
        assert_eq!(plain("\x1b]never ends\nnext"), "\nnext");
    }
}
