//! Hides secrets in a stream, even where one is split between two reads.

use thenward_model::executions::workflow::HIDDEN;

#[derive(Clone, Default)]
pub struct Mask {
    /// Longest first, so that a secret that starts with another is hidden whole.
    secrets: Vec<Vec<u8>>,
    /// The end of what has come, while it may be the start of a secret.
    held: Vec<u8>,
}

impl Mask {
    pub fn add(&mut self, secret: &str) {
        // A task that prints its input, or a result, prints it as JSON.
        let json = serde_json::Value::from(secret).to_string();
        self.secrets.extend(
            [secret, secret.trim(), &json[1..json.len() - 1]]
                .into_iter()
                .filter(|form| !form.is_empty())
                .map(Vec::from),
        );
        self.secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.held.extend(bytes);
        self.release(false)
    }

    pub fn finish(&mut self) -> Vec<u8> {
        self.release(true)
    }

    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&Self { secrets: self.secrets.clone(), held: text.into() }.finish()).into_owned()
    }

    fn release(&mut self, is_end: bool) -> Vec<u8> {
        let mut shown = Vec::with_capacity(self.held.len());
        let mut at = 0;
        while let rest @ [first, ..] = &self.held[at..] {
            match self.secrets.iter().find(|secret| rest.starts_with(secret) || (!is_end && secret.starts_with(rest))) {
                Some(secret) if secret.len() > rest.len() => break,
                Some(secret) => {
                    shown.extend(HIDDEN.as_bytes());
                    at += secret.len();
                }
                None => {
                    shown.push(*first);
                    at += 1;
                }
            }
        }
        self.held.drain(..at);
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
            ["pass\"word", "pass\"word2"].into_iter().for_each(|secret| mask.add(secret));
            let mut shown: Vec<_> = text.chunks(size).flat_map(|chunk| mask.feed(chunk)).collect();
            shown.extend(mask.finish());
            assert_eq!(String::from_utf8(shown).unwrap(), "a (hidden), (hidden)! (hidden) pas");
        }
    }
}
