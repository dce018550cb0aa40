//! Turns PQL, the Puppet Query Language, into a query's JSON form by recursive descent.
//!
//! `!` binds tightest, then `and`, then `or`.

use serde_json::{Value, json};
use thenward_model::core::text::shorten;

use std::cell::Cell;

use crate::{MAX_DEPTH, Query, Refused, Result, refuse};

/// The comparison operators. The longer ones come first, so that `~>` is never read as `~`.
const OPERATORS: [&str; 9] = ["!=", "!~", "~>", "<=", ">=", "=", "~", "<", ">"];

/// Parses a whole query. Only the syntax is checked here: [`crate::Query::read`] checks entities and fields.
pub fn parse(text: &str) -> Result<Value> {
    Parser::new(text).whole_query()
}

/// Why a query in PQL is refused, and where.
#[derive(Debug, PartialEq)]
pub struct Mistake {
    /// The reason, which includes the position if there is one.
    pub refusal: Refused,
    /// The position of the mistake, counted in characters from 1.
    pub column: Option<usize>,
}

/// Parses a whole query, and checks it.
pub fn read(text: &str) -> std::result::Result<Query, Mistake> {
    let mut parser = Parser::new(text);
    let ast = parser.whole_query().map_err(|refusal| Mistake { refusal, column: parser.failed_at.get() })?;
    Query::read(None, Some(&ast)).map_err(|Refused(why)| {
        // The JSON form has no positions, so the mistake is put at the first name that the refusal quotes.
        let is_quoted = |name: &str| why.contains(&format!("“{name}”"));
        let named = parser.names.iter().find(|(_, name)| is_quoted(name) || name.split('.').take(1).any(is_quoted));
        let column = named.map(|(offset, _)| parser.column_at(*offset));
        let place = column.map(|column| format!("In the PQL, at character {column}: ")).unwrap_or_default();
        Mistake { refusal: Refused(place + &why), column }
    })
}

/// The clauses between a query's braces.
struct Body {
    condition: Option<Value>,
    group_by: Option<Value>,
    /// The `order_by`, `limit` and `offset` clauses.
    paging: Vec<Value>,
}

struct Parser<'a> {
    /// The whole query, for working out the position of an error.
    whole: &'a str,
    /// The text that has not been read yet. It never starts with white space.
    rest: &'a str,
    /// How many nested terms and lists are open.
    depth: usize,
    /// Each name and value that has been read, with the byte at which it starts.
    names: Vec<(usize, &'a str)>,
    /// The column of the syntax error, once there is one.
    failed_at: Cell<Option<usize>>,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Self {
        Self { whole: text, rest: text.trim_start(), depth: 0, names: Vec::new(), failed_at: Cell::default() }
    }

    fn whole_query(&mut self) -> Result<Value> {
        let query = self.query()?;
        if self.rest.is_empty() { Ok(query) } else { self.expected("the end") }
    }

    fn column_at(&self, offset: usize) -> usize {
        self.whole[..offset].chars().count() + 1
    }

    /// Reads `entity[outputs] { body }`, where the outputs are optional.
    fn query(&mut self) -> Result<Value> {
        let entity = self.word("an entity, such as nodes")?;
        let outputs = if self.consume("[") { Some(self.list("]", Self::output)?) } else { None };
        let Body { condition, group_by, paging } = self.body()?;
        let clauses = condition.into_iter().chain(group_by);
        let mut query = vec![json!("from"), json!(entity)];
        match outputs.filter(|outputs| !outputs.is_empty()) {
            Some(outputs) => {
                let mut extract = vec![json!("extract"), outputs.into()];
                extract.extend(clauses);
                query.push(extract.into());
            }
            None => query.extend(clauses),
        }
        query.extend(paging);
        Ok(query.into())
    }

    /// Reads a pair of braces and the clauses between them.
    fn body(&mut self) -> Result<Body> {
        self.require("{")?;
        let after_condition = ["}", "group by", "order by", "limit", "offset"];
        let has_no_condition = after_condition.iter().any(|words| self.after(words).is_some());
        let condition = if has_no_condition { None } else { Some(self.disjunction()?) };
        let mut group_by = None;
        let mut paging = Vec::new();
        while !self.consume("}") {
            if self.consume("group by") {
                group_by = Some([vec![json!("group_by")], self.comma_separated(Self::output)?].concat().into());
            } else if self.consume("order by") {
                paging.push(json!(["order_by", self.comma_separated(Self::order)?]));
            } else if let Some(word) = ["limit", "offset"].into_iter().find(|word| self.consume(word)) {
                paging.push(json!([word, self.literal()?]));
            } else {
                return self.expected("“and”, “or”, “group by”, “order by”, “limit”, “offset” or “}”");
            }
        }
        Ok(Body { condition, group_by, paging })
    }

    /// Reads a whole condition: one or more conjunctions, joined by `or`.
    fn disjunction(&mut self) -> Result<Value> {
        self.joined("or", Self::conjunction)
    }

    /// Reads one or more terms, joined by `and`.
    fn conjunction(&mut self) -> Result<Value> {
        self.joined("and", |parser| parser.nested(Self::term))
    }

    /// Reads operands that are joined by `operator`. A single operand is returned as it is.
    fn joined(&mut self, operator: &str, operand: impl Fn(&mut Self) -> Result<Value>) -> Result<Value> {
        let mut clause = vec![json!(operator), operand(self)?];
        while self.consume(operator) {
            clause.push(operand(self)?);
        }
        Ok(if clause.len() == 2 { clause.remove(1) } else { clause.into() })
    }

    /// Reads a negation, a condition in parentheses, an implicit subquery, or a test of a field.
    fn term(&mut self) -> Result<Value> {
        if self.consume("!") {
            return Ok(json!(["not", self.nested(Self::term)?]));
        }
        if self.consume("(") {
            let inner = self.disjunction()?;
            self.require(")")?;
            return Ok(inner);
        }
        let field = if self.consume("[") { self.list("]", Self::field)?.into() } else { self.field()? };
        if self.rest.starts_with('{') {
            // This is an implicit subquery, so the name that was read is an entity's.
            let body = self.body()?;
            if body.group_by.is_some() || !body.paging.is_empty() {
                return refuse("Grouping and paging are not supported in an implicit subquery. Use “in”");
            }
            return Ok([json!("subquery"), field].into_iter().chain(body.condition).collect());
        }
        if let Some(words) = ["is null", "is not null"].into_iter().find(|words| self.consume(words)) {
            return Ok(json!(["null?", field, words == "is null"]));
        }
        if self.consume("in") {
            let source = if self.rest.starts_with('[') { json!(["array", self.literal()?]) } else { self.query()? };
            return Ok(json!(["in", field, source]));
        }
        let Some(operator) = OPERATORS.into_iter().find(|operator| self.consume(operator)) else {
            return self.expected("an operator");
        };
        let operand = self.literal()?;
        match operator.strip_prefix('!') {
            Some(negated) => Ok(json!(["not", [negated, field, operand]])),
            None => Ok(json!([operator, field, operand])),
        }
    }

    /// Reads a field, or a call of a function such as `count()`.
    fn output(&mut self) -> Result<Value> {
        let name = self.field()?;
        if !self.consume("(") {
            return Ok(name);
        }
        let argument =
            |parser: &mut Self| if parser.rest.starts_with(['"', '\'']) { parser.literal() } else { parser.field() };
        Ok([vec![json!("function"), name], self.list(")", argument)?].concat().into())
    }

    /// Reads a field and an optional `asc` or `desc`.
    fn order(&mut self) -> Result<Value> {
        let field = self.field()?;
        let direction = ["asc", "desc"].into_iter().find(|word| self.consume(word));
        Ok(json!([field, direction.unwrap_or("asc")]))
    }

    /// Reads a field's name with any dotted parts, and returns it as one string.
    fn field(&mut self) -> Result<Value> {
        let is_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '?');
        let mut end = self.rest.find(|c| !is_name(c)).unwrap_or(self.rest.len());
        while end > 0
            && let Some(part) = self.rest[end..].strip_prefix('.')
        {
            end += 1 + segment_length(part);
        }
        if end == 0 { self.expected("a field") } else { Ok(self.take(end).into()) }
    }

    /// Reads a list, a quoted string, a number or a boolean.
    fn literal(&mut self) -> Result<Value> {
        if self.consume("[") {
            return Ok(self.list("]", |parser| parser.nested(Self::literal))?.into());
        }
        if let Some(quote) = self.rest.chars().next().filter(|first| matches!(first, '"' | '\'')) {
            return self.quoted(quote);
        }
        let end = self.rest.find(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c)).unwrap_or(self.rest.len());
        match serde_json::from_str(&self.rest[..end]) {
            Ok(value @ (Value::Bool(_) | Value::Number(_))) => {
                self.take(end);
                Ok(value)
            }
            _ => self.expected("a number, true, false, or text in quotes"),
        }
    }

    /// Reads a quoted string. A backslash escapes only the quote, and is otherwise kept for regular expressions to use.
    fn quoted(&mut self, quote: char) -> Result<Value> {
        let mut text = String::new();
        let mut characters = self.rest.char_indices().skip(1);
        while let Some((at, character)) = characters.next() {
            match character {
                '\\' => match characters.next() {
                    Some((_, next)) if next == quote => text.push(quote),
                    Some((_, next)) => text.extend(['\\', next]),
                    None => break,
                },
                _ if character == quote => {
                    self.take(at + 1);
                    return Ok(text.into());
                }
                _ => text.push(character),
            }
        }
        self.expected("text with a closing quote")
    }

    /// Reads any number of items separated by commas, and then `close`. The opening bracket has been read already.
    fn list(&mut self, close: &str, item: impl Fn(&mut Self) -> Result<Value>) -> Result<Vec<Value>> {
        let items = if self.rest.starts_with(close) { Vec::new() } else { self.comma_separated(item)? };
        self.require(close)?;
        Ok(items)
    }

    /// Reads one or more items, separated by commas.
    fn comma_separated(&mut self, item: impl Fn(&mut Self) -> Result<Value>) -> Result<Vec<Value>> {
        let mut items = vec![item(self)?];
        while self.consume(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Calls `read` one level of nesting nested. The limit keeps a query from overflowing the stack.
    fn nested(&mut self, read: impl FnOnce(&mut Self) -> Result<Value>) -> Result<Value> {
        if self.depth == MAX_DEPTH {
            return refuse(format!("A query may nest at most {MAX_DEPTH} levels deep"));
        }
        self.depth += 1;
        let value = read(self)?;
        self.depth -= 1;
        Ok(value)
    }

    /// Reads an identifier. `what` describes it for the error if there is none.
    fn word(&mut self, what: &str) -> Result<&'a str> {
        match self.rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(self.rest.len()) {
            0 => self.expected(what),
            end => Ok(self.take(end)),
        }
    }

    /// Consumes and returns the next `length` bytes, and skips the white space after them.
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.names.push((self.whole.len() - self.rest.len(), taken));
        self.rest = rest.trim_start();
        taken
    }

    /// Returns the text that follows `words`, if they come next and are not the start of a longer name. Nothing is
    /// consumed.
    fn after(&self, words: &str) -> Option<&'a str> {
        let is_name = |c: char| c.is_alphanumeric() || c == '_';
        let mut rest = self.rest;
        for word in words.split(' ') {
            rest = rest.strip_prefix(word)?;
            if word.ends_with(is_name) && rest.starts_with(is_name) {
                return None;
            }
            rest = rest.trim_start();
        }
        Some(rest)
    }

    /// Consumes `words` if they come next, and returns whether they did.
    fn consume(&mut self, words: &str) -> bool {
        let Some(rest) = self.after(words) else { return false };
        self.rest = rest;
        true
    }

    /// Consumes `token`, and fails if it does not come next.
    fn require(&mut self, token: &str) -> Result<()> {
        if self.consume(token) { Ok(()) } else { self.expected(&format!("“{token}”")) }
    }

    /// Fails with a syntax error at the current position.
    fn expected<T>(&self, what: &str) -> Result<T> {
        let column = self.column_at(self.whole.len() - self.rest.len());
        self.failed_at.set(Some(column));
        let found =
            if self.rest.is_empty() { "the end".to_owned() } else { format!("“{}”", shorten(self.rest, 30)) };
        refuse(format!("In the PQL, at character {column}: expected {what}, but found {found}"))
    }
}

/// Returns the length of the segment of a dotted field that starts `text`: `"a.b"`, `match("…")`, `key` or `key[0]`.
fn segment_length(text: &str) -> usize {
    let enclosed_length = |open: &str, close: &str| {
        let inner_length = text.strip_prefix(open)?.find(close)?;
        Some(open.len() + inner_length + close.len())
    };
    if let Some(length) = enclosed_length("\"", "\"").or_else(|| enclosed_length("match(", "\")")) {
        return length;
    }
    let key_length = text.find(|c: char| c.is_whitespace() || ".\",[]!<=>~(){}".contains(c)).unwrap_or(text.len());
    match text[key_length..].strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((digits, _)) if digits.parse::<u32>().is_ok() => key_length + digits.len() + "[]".len(),
        _ => key_length,
    }
}
