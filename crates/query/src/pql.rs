//! Turns PQL into the JSON form, by recursive descent. `!` binds tightest, then `and`, then `or`.

use serde_json::{Value, json};
use thenward_model::core::text::shorten;

use crate::{MAX_DEPTH, Result, refuse};

/// Longest first, so that `~>` is never read as `~`.
const OPERATORS: [&str; 9] = ["!=", "!~", "~>", "<=", ">=", "=", "~", "<", ">"];

pub fn parse(text: &str) -> Result<Value> {
    let mut parser = Parser { whole: text, rest: text.trim_start(), depth: 0 };
    let query = parser.query()?;
    if parser.rest.is_empty() { Ok(query) } else { parser.expected("the end") }
}

struct Parser<'a> {
    whole: &'a str,
    /// Never starts with a space.
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn query(&mut self) -> Result<Value> {
        let entity = self.word("an entity, such as nodes")?;
        let outputs = if self.eat("[") { Some(self.list("]", Self::output)?) } else { None };
        let (condition, group_by, paging) = self.braces()?;
        let body: Vec<_> = condition.into_iter().chain(group_by).collect();
        let body = match outputs.filter(|outputs| !outputs.is_empty()) {
            Some(outputs) => vec![[vec![json!("extract"), outputs.into()], body].concat().into()],
            None => body,
        };
        Ok([vec![json!("from"), json!(entity)], body, paging].concat().into())
    }

    /// The condition, the grouping, and the clauses on order and paging.
    fn braces(&mut self) -> Result<(Option<Value>, Option<Value>, Vec<Value>)> {
        self.require("{")?;
        let has_none = ["}", "group by", "order by", "limit", "offset"].iter().any(|word| self.after(word).is_some());
        let condition = if has_none { None } else { Some(self.joined("or")?) };
        let mut group_by = None;
        let mut paging = Vec::new();
        while !self.eat("}") {
            if self.eat("group by") {
                group_by = Some([vec![json!("group_by")], self.series(Self::output)?].concat().into());
            } else if self.eat("order by") {
                paging.push(json!(["order_by", self.series(Self::order)?]));
            } else if let Some(word) = ["limit", "offset"].into_iter().find(|word| self.eat(word)) {
                paging.push(json!([word, self.literal()?]));
            } else {
                return self.expected("“and”, “or”, “group by”, “order by”, “limit”, “offset” or “}”");
            }
        }
        Ok((condition, group_by, paging))
    }

    fn joined(&mut self, joint: &'static str) -> Result<Value> {
        let mut parts = vec![json!(joint)];
        while parts.len() == 1 || self.eat(joint) {
            parts.push(if joint == "or" { self.joined("and")? } else { self.deeper(Self::term)? });
        }
        Ok(if parts.len() == 2 { parts.remove(1) } else { parts.into() })
    }

    fn term(&mut self) -> Result<Value> {
        if self.eat("!") {
            return Ok(json!(["not", self.deeper(Self::term)?]));
        }
        if self.eat("(") {
            let inner = self.joined("or")?;
            return self.require(")").map(|()| inner);
        }
        let field = if self.eat("[") { self.list("]", Self::field)?.into() } else { self.field()? };
        if self.rest.starts_with('{') {
            return match self.braces()? {
                (condition, None, paging) if paging.is_empty() => {
                    Ok([json!("subquery"), field].into_iter().chain(condition).collect())
                }
                _ => refuse("Grouping and paging are not supported in an implicit subquery. Use “in”"),
            };
        }
        if let Some(words) = ["is null", "is not null"].into_iter().find(|words| self.eat(words)) {
            return Ok(json!(["null?", field, words == "is null"]));
        }
        if self.eat("in") {
            let source = if self.rest.starts_with('[') { json!(["array", self.literal()?]) } else { self.query()? };
            return Ok(json!(["in", field, source]));
        }
        match OPERATORS.into_iter().find(|operator| self.eat(operator)) {
            Some(operator) => match operator.strip_prefix('!') {
                Some(operator) => Ok(json!(["not", [operator, field, self.literal()?]])),
                None => Ok(json!([operator, field, self.literal()?])),
            },
            None => self.expected("an operator"),
        }
    }

    fn output(&mut self) -> Result<Value> {
        let name = self.field()?;
        if !self.eat("(") {
            return Ok(name);
        }
        let argument =
            |parser: &mut Self| if parser.rest.starts_with(['"', '\'']) { parser.literal() } else { parser.field() };
        Ok([vec![json!("function"), name], self.list(")", argument)?].concat().into())
    }

    fn order(&mut self) -> Result<Value> {
        let field = self.field()?;
        let direction = ["asc", "desc"].into_iter().find(|word| self.eat(word));
        Ok(json!([field, direction.unwrap_or("asc")]))
    }

    /// A name with any dotted parts, as one text.
    fn field(&mut self) -> Result<Value> {
        let is_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '?');
        let mut end = self.rest.find(|c| !is_name(c)).unwrap_or(self.rest.len());
        while end > 0
            && let Some(part) = self.rest[end..].strip_prefix('.')
        {
            let closed =
                |open: &str, close: &str| Some(part.strip_prefix(open)?.find(close)? + open.len() + close.len());
            let bare = part.find(|c: char| c.is_whitespace() || ".\",[]!<=>~(){}".contains(c)).unwrap_or(part.len());
            let index = part[bare..]
                .strip_prefix('[')
                .and_then(|rest| rest.split_once(']'))
                .filter(|(digits, _)| digits.parse::<u32>().is_ok());
            let bare = bare + index.map_or(0, |(digits, _)| digits.len() + 2);
            end += 1 + closed("\"", "\"").or(closed("match(", "\")")).unwrap_or(bare);
        }
        if end == 0 { self.expected("a field") } else { Ok(self.take(end).into()) }
    }

    fn literal(&mut self) -> Result<Value> {
        if self.eat("[") {
            return Ok(self.list("]", |parser| parser.deeper(Self::literal))?.into());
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

    /// A backslash stays, unless it is before the quote.
    fn quoted(&mut self, quote: char) -> Result<Value> {
        let mut text = String::new();
        let mut characters = self.rest.char_indices().skip(1);
        while let Some((at, character)) = characters.next() {
            match character {
                '\\' => text.extend(
                    characters
                        .next()
                        .into_iter()
                        .flat_map(|(_, next)| (next != quote).then_some('\\').into_iter().chain([next])),
                ),
                _ if character == quote => {
                    self.take(at + 1);
                    return Ok(text.into());
                }
                _ => text.push(character),
            }
        }
        self.expected("text with a closing quote")
    }

    fn list(&mut self, close: &str, item: impl Fn(&mut Self) -> Result<Value>) -> Result<Vec<Value>> {
        let items = if self.rest.starts_with(close) { Vec::new() } else { self.series(item)? };
        self.require(close).map(|()| items)
    }

    fn series(&mut self, item: impl Fn(&mut Self) -> Result<Value>) -> Result<Vec<Value>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn deeper(&mut self, read: impl FnOnce(&mut Self) -> Result<Value>) -> Result<Value> {
        if self.depth == MAX_DEPTH {
            return refuse(format!("A query may nest at most {MAX_DEPTH} levels deep"));
        }
        self.depth += 1;
        read(self).inspect(|_| self.depth -= 1)
    }

    fn word(&mut self, what: &str) -> Result<&'a str> {
        match self.rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(self.rest.len()) {
            0 => self.expected(what),
            end => Ok(self.take(end)),
        }
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest.trim_start();
        taken
    }

    /// What follows `words`, if they come next and are not the start of a longer name.
    fn after(&self, words: &str) -> Option<&'a str> {
        let is_name = |c: char| c.is_alphanumeric() || c == '_';
        words.split(' ').try_fold(self.rest, |rest, word| {
            Some(
                rest.strip_prefix(word)
                    .filter(|rest| !(word.ends_with(is_name) && rest.starts_with(is_name)))?
                    .trim_start(),
            )
        })
    }

    fn eat(&mut self, words: &str) -> bool {
        self.after(words).map(|rest| self.rest = rest).is_some()
    }

    fn require(&mut self, mark: &str) -> Result<()> {
        if self.eat(mark) { Ok(()) } else { self.expected(&format!("“{mark}”")) }
    }

    fn expected<T>(&self, what: &str) -> Result<T> {
        let column = self.whole[..self.whole.len() - self.rest.len()].chars().count() + 1;
        let found =
            if self.rest.is_empty() { "the end".to_owned() } else { format!("“{}”", shorten(self.rest, 30)) };
        refuse(format!("In the PQL, at character {column}: expected {what}, but found {found}"))
    }
}
