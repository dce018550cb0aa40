//! Decides which queries cost too much to read on an async worker.

use serde_json::Value;

const MAX_SHORT_QUERY_BYTES: usize = 16 << 10;

pub fn is_long(query_string: Option<&str>, body: &[u8]) -> bool {
    query_string.unwrap_or_default().len() + body.len() > MAX_SHORT_QUERY_BYTES
}

/// Whether an AST has a regular expression, which is compiled when the query is read.
pub fn has_pattern(ast: &Value) -> bool {
    let Value::Array(parts) = ast else { return ast.as_str().is_some_and(|name| name.contains(".match(")) };
    matches!(parts.first().and_then(Value::as_str), Some("~" | "~>")) || parts.iter().any(has_pattern)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use thenward_query::pql;

    use super::{has_pattern, is_long};

    #[test]
    fn long_queries_and_regular_expressions_are_costly_and_a_collector_is_not() {
        assert!(!is_long(None, &[b' '; 16 << 10]));
        assert!(is_long(Some("limit=1"), &[b' '; 16 << 10]));
        assert!(has_pattern(&pql::parse("nodes { certname in resources[certname] { title !~ 'a' } }").unwrap()));
        assert!(has_pattern(&json!(["not", ["~>", "path", ["a.*"]]])));
        assert!(!has_pattern(&json!(["and", ["=", "type", "File"], ["=", "title", "~"]])));
    }
}
