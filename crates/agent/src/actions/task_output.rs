//! Reads what a task prints: plain text, or a JSON result that may report an error.

use serde_json::Value;
use thenward_model::JsonObject;
use thenward_model::core::text::shorten;
use thenward_model::executions::task::{OUTPUT_KEY, SENSITIVE_KEY};
use thenward_model::executions::workflow::HIDDEN;

use super::{Mask, Output};

/// How much of a task's plain text is passed on as its `_output`.
const MAX_TEXT_RESULT_BYTES: usize = 4096;
/// The largest JSON result that is read. A larger one fails its task, since it may report an error.
const MAX_JSON_BYTES: usize = 16 << 20;
const MAX_ERROR_CHARS: usize = 1000;
const QUOTED_SENSITIVE_KEY: &str = "\"_sensitive\"";
const REST_IS_HIDDEN: &str = "\n[The rest is hidden: it has a _sensitive value.]";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A task's standard output. Plain text is streamed. What may be a JSON result is held back until the task ends, so
/// that its `_sensitive` part can be hidden.
#[derive(Default)]
pub struct TaskOutput {
    held: Vec<u8>,
    is_text: bool,
    /// The end of the text so far, which may be the start of [`QUOTED_SENSITIVE_KEY`].
    recent: Vec<u8>,
    /// Whether the text has had that key, after which none of it is shown.
    is_hiding: bool,
}

/// What a task's output says.
pub struct TaskResult {
    pub result: JsonObject,
    /// The result's `_sensitive` value, which `result` has only a placeholder for.
    pub sensitive: Option<Value>,
    /// Why the task has failed, whatever its exit code.
    pub error: Option<String>,
}

impl TaskOutput {
    pub fn feed(&mut self, output: &mut Output, bytes: &[u8]) {
        let was_text = self.is_text;
        let limit = if was_text { MAX_TEXT_RESULT_BYTES } else { MAX_JSON_BYTES };
        if self.held.len() <= limit {
            self.held.extend(bytes);
        }
        self.is_text = self.content().trim_ascii_start().first().is_some_and(|first| *first != b'{');
        if self.is_text {
            let text = if was_text { bytes.to_vec() } else { self.held.clone() };
            self.write_text(output, &text);
        }
    }

    /// Streams text, unless it turns out to hold a result with a secret, as when a warning comes before the JSON.
    fn write_text(&mut self, output: &mut Output, bytes: &[u8]) {
        if self.is_hiding {
            return;
        }
        let key = QUOTED_SENSITIVE_KEY.as_bytes();
        let already_written = self.recent.len();
        self.recent.extend(bytes);
        if let Some(start) = self.recent.windows(key.len()).position(|window| window == key) {
            output.write(&self.recent[already_written.min(start)..start]);
            output.write_line(REST_IS_HIDDEN);
            self.is_hiding = true;
        } else {
            output.write(bytes);
            self.recent.drain(..self.recent.len().saturating_sub(key.len()));
        }
    }

    /// Writes out what was held back, and reads the task's result from it.
    pub fn finish(self, output: &mut Output, mask: &Mask) -> TaskResult {
        let text = String::from_utf8_lossy(self.content());
        if self.is_text {
            let before_secret = text.split(QUOTED_SENSITIVE_KEY).next().unwrap_or_default();
            return TaskResult { result: text_result(before_secret), sensitive: None, error: None };
        }
        // The JSON is masked again once it is rewritten, which may spell plainly a secret that the task had escaped.
        let parsed = serde_json::from_str::<Value>(&text)
            .and_then(|value| serde_json::from_str::<JsonObject>(&mask.hide_in(&value.to_string())));
        let Ok(mut result) = parsed else {
            match text.split_once(QUOTED_SENSITIVE_KEY) {
                Some((before, _)) => output.write_line(&format!("{before}{REST_IS_HIDDEN}")),
                None => output.write(&self.held),
            }
            return TaskResult { result: JsonObject::new(), sensitive: None, error: error_in_unreadable(&text) };
        };
        let sensitive = result.get_mut(SENSITIVE_KEY).map(|secret| std::mem::replace(secret, HIDDEN.into()));
        output.write_line(&format!("{:#}", Value::from(result.clone())));
        let error = result.get("_error").filter(|error| !error.is_null());
        let error =
            error.map(|error| shorten(error["msg"].as_str().unwrap_or("The task reported an error"), MAX_ERROR_CHARS));
        TaskResult { result, sensitive, error }
    }

    fn content(&self) -> &[u8] {
        self.held.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.held)
    }
}

/// Makes the result of a program whose output is not a JSON object.
pub fn text_result(text: &str) -> JsonObject {
    JsonObject::from_iter([(OUTPUT_KEY.into(), shorten(text.trim(), MAX_TEXT_RESULT_BYTES).into())])
}

/// Says why a task has failed whose output starts as JSON and cannot be read, if that output may report an error.
fn error_in_unreadable(text: &str) -> Option<String> {
    if text.len() > MAX_JSON_BYTES {
        let limit = MAX_JSON_BYTES >> 20;
        return Some(format!("The task printed over {limit} MiB of JSON, so whether it reports an error is not known"));
    }
    text.contains("\"_error\"").then(|| "The task reported an error, in JSON that cannot be read".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error_of(printed: &str) -> Option<String> {
        let mut output = Output::new(std::io::sink());
        let mut stdout = TaskOutput::default();
        for chunk in printed.as_bytes().chunks(16 << 10) {
            stdout.feed(&mut output, chunk);
        }
        stdout.finish(&mut output, &Mask::default()).error
    }

    #[test]
    fn a_secret_is_hidden_even_if_text_comes_before_the_result() {
        let printed = br#"warning: x {"ok": 1, "_sensitive": "s3cret"}"#;
        for size in 1..printed.len() {
            let mut file = tempfile::NamedTempFile::new().unwrap();
            let mut output = Output::new(file.reopen().unwrap());
            let mut stdout = TaskOutput::default();
            printed.chunks(size).for_each(|chunk| stdout.feed(&mut output, chunk));
            let result = stdout.finish(&mut output, &Mask::default()).result;
            let shown = std::io::read_to_string(&mut file).unwrap() + &Value::from(result).to_string();
            assert!(shown.starts_with("warning: x") && !shown.contains("s3"), "{shown}");
        }
    }

    #[test]
    fn an_error_is_found_however_much_comes_before_it() {
        let after = |bytes: usize| format!(r#"{{"log": "{}", "_error": {{"msg": "no disk"}}}}"#, "x".repeat(bytes));
        assert_eq!(error_of(&after(1_200_000)).as_deref(), Some("no disk"));
        assert!(error_of(&after(MAX_JSON_BYTES + 100_000)).unwrap().contains("over 16 MiB"));
    }

    #[test]
    fn an_error_is_found_in_json_that_is_not_clean() {
        assert_eq!(error_of("\u{feff}{\"_error\": {\"msg\": \"no disk\"}}\r\n").as_deref(), Some("no disk"));
        assert!(error_of("{\"_error\": {\"msg\": \"no disk\"}}\ndone\n").is_some());
        assert_eq!(error_of("{\"line\": 1}\n{\"line\": 2}\n"), None);
        assert_eq!(error_of("{\"_error\": null, \"inner\": {\"_error\": 1}}"), None);
    }
}
