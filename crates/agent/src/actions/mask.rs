//! Hides secrets in a stream, even where one is split between two reads.

use thenward_model::executions::workflow::HIDDEN;

/// A filter that replaces known secrets with [`HIDDEN`].
#[derive(Clone, Default)]
pub struct Mask {
    /// The secrets are sorted longest first, so that a secret that starts with another is hidden whole.
    secrets: Vec<Vec<u8>>,
    /// The end of the input so far, held back while it may be the start of a secret.
    held: Vec<u8>,
}

impl Mask {
    pub fn add(&mut self, secret: &str) {
        // A task that prints its input, or a result, prints it as JSON.
        let json = serde_json::Value::from(secret).to_string();
        let escaped = &json[1..json.len() - 1];
        for form in [secret, secret.trim(), escaped] {
            if !form.is_empty() {
                self.secrets.push(form.into());
            }
        }
        self.secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }

    /// Takes the next piece of the stream, and returns as much as is safe to show.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.held.extend(bytes);
        self.release(false)
    }

    /// Ends the stream, and returns what was still held back.
    pub fn finish(&mut self) -> Vec<u8> {
        self.release(true)
    }

    /// Hides the secrets in a whole text that is no part of the stream.
    pub fn hide_in(&self, text: &str) -> String {
        let mut mask = Self { secrets: self.secrets.clone(), held: text.into() };
        String::from_utf8_lossy(&mask.finish()).into_owned()
    }

    fn release(&mut self, is_end: bool) -> Vec<u8> {
        let mut shown = Vec::with_capacity(self.held.len());
        let mut position = 0;
        while let rest @ [first, ..] = &self.held[position..] {
            let may_start_here = |secret: &&Vec<u8>| rest.starts_with(secret) || (!is_end && secret.starts_with(rest));
            match self.secrets.iter().find(may_start_here) {
                Some(secret) if secret.len() > rest.len() => break,
                Some(secret) => {
                    shown.extend(HIDDEN.as_bytes());
                    position += secret.len();
                }
                None => {
                    shown.push(*first);
                    position += 1;
                }
            }
        }
        self.held.drain(..position);
        shown
    }
}

#[cfg(test)]
mod tests {
    use super::Mask;

    #[test]
    fn a_secret_is_hidden_wherever_the_stream_is_cut() {
        let text = br#"a pass"word, pass\"word! pass"word2 pas"#;
        for size in 1..text.len() {
            let mut mask = Mask::default();
            mask.add("pass\"word");
            mask.add("pass\"word2");
            let mut shown: Vec<_> = text.chunks(size).flat_map(|chunk| mask.feed(chunk)).collect();
            shown.extend(mask.finish());
            assert_eq!(String::from_utf8(shown).unwrap(), "a (hidden), (hidden)! (hidden) pas");
        }
    }
}
