//! Reads a selector by recursive descent. `not` binds tightest, then `and`, then `or`.

use std::cmp::Ordering;

use strum::VariantArray;

use super::condition::pattern_for_glob;
use super::lexer::{Token, tokens};
use super::pattern::{Classes, compile};
use super::{Content, ContentTest, MAX_CONTENT_TESTS, split_reference};
use super::{Expression, FactPath, Field, Property, Selector, SelectorError, Test};
use super::{MAX_BYTES, MAX_DEPTH, MAX_FACT_PATHS, MAX_PATTERNS};

use crate::core::suggest::did_you_mean;
use crate::core::text::{quoted, shorten};
use crate::fleet::value::Literal;

type Parsed<T> = Result<T, SelectorError>;

/// Parses a selector. The size of its regular expressions is added to `compiled_bytes`, even if parsing fails.
pub fn parse(text: &str, compiled_bytes: &mut usize) -> Parsed<Selector> {
    if text.len() > MAX_BYTES {
        return Err(SelectorError::new(1, format!("A selector may be at most {} KiB", MAX_BYTES >> 10)));
    }
    let mut parser = Parser { tokens: tokens(text)?, compiled_bytes: *compiled_bytes, ..Parser::default() };
    let root = parser.or_expression(0);
    *compiled_bytes = parser.compiled_bytes;
    let root = root?;
    if *parser.peek() != Token::End {
        return Err(parser.expected("“and”, “or” or the end"));
    }
    Ok(Selector { root, fact_paths: parser.fact_paths, content_tests: parser.content_tests })
}

/// Parses text that is one field and nothing else. For a fact, the returned list holds its path.
pub(super) fn parse_field(text: &str) -> Option<(Field, Vec<FactPath>)> {
    let mut parser = Parser { tokens: tokens(text).ok()?, ..Parser::default() };
    let field = parser.field().ok().filter(|_| *parser.peek() == Token::End)?;
    Some((field, parser.fact_paths))
}

/// Parses text that is `class`, `resource` or `packages.NAME`, and nothing else.
pub(super) fn parse_content(text: &str) -> Option<Content> {
    let mut parser = Parser { tokens: tokens(text).ok()?, ..Parser::default() };
    parser.content().ok().filter(|_| *parser.peek() == Token::End)?
}

/// The left side of a comparison, which decides the values that the right side may have.
#[derive(Clone, Copy)]
enum Left<'a> {
    Field(Field),
    Content(&'a Content),
}

impl SelectorError {
    pub(super) fn new(column: usize, message: String) -> Self {
        Self { column, message, suggestion: None }
    }

    pub(super) fn suggesting(self, suggestion: Option<String>) -> Self {
        Self { suggestion, ..self }
    }
}

/// The state of parsing one selector. Each method that is named after a part of the grammar consumes that part.
#[derive(Default)]
struct Parser {
    /// The selector's tokens, each with its column.
    tokens: Vec<(usize, Token)>,
    /// The index of the next token to consume.
    position: usize,
    pattern_count: usize,
    classes: Classes,
    compiled_bytes: usize,
    fact_paths: Vec<FactPath>,
    content_tests: Vec<ContentTest>,
}

impl Parser {
    fn or_expression(&mut self, depth: usize) -> Parsed<Expression> {
        let mut parts = vec![self.and_expression(depth)?];
        while self.accept("or") {
            parts.push(self.and_expression(depth)?);
        }
        Ok(Expression::Any(parts))
    }

    fn and_expression(&mut self, depth: usize) -> Parsed<Expression> {
        let mut parts = vec![self.term(depth)?];
        while self.accept("and") {
            parts.push(self.term(depth)?);
        }
        Ok(Expression::All(parts))
    }

    fn term(&mut self, depth: usize) -> Parsed<Expression> {
        if depth > MAX_DEPTH {
            return Err(self.error(format!("A selector may nest at most {MAX_DEPTH} levels deep")));
        }
        if self.accept("not") || self.accept("!") {
            return Ok(Expression::Not(Box::new(self.term(depth + 1)?)));
        }
        if self.accept("(") {
            let inner = self.or_expression(depth + 1)?;
            self.require(")")?;
            return Ok(inner);
        }
        if let Some(content) = self.content()? {
            return self.content_test(content);
        }
        let field = self.field()?;
        let (negated, test) = self.test(Left::Field(field))?;
        Ok(negated_if(negated, Expression::Test(field, test)))
    }

    /// Parses `class`, `resource` or `packages.NAME`, if one of them is next.
    fn content(&mut self) -> Parsed<Option<Content>> {
        if self.accept("class") {
            return Ok(Some(Content::Class));
        }
        if self.accept("resource") {
            return Ok(Some(Content::Resource));
        }
        if !self.accept("packages") {
            return Ok(None);
        }
        // A package's name has no parts, so the dot in `packages.python3.11` belongs to it.
        Ok(Some(Content::Package(self.segments("package")?.join("."))))
    }

    /// Parses the operator and the value that follow `content`, and registers the test in `content_tests`.
    fn content_test(&mut self, content: Content) -> Parsed<Expression> {
        if self.content_tests.len() == MAX_CONTENT_TESTS {
            let limit =
                format!("A selector may test classes, resources and packages at most {MAX_CONTENT_TESTS} times");
            return Err(self.error(limit));
        }
        let (negated, test) = match self.test(Left::Content(&content))? {
            (negated, Test::IsNull) => (!negated, None),
            (negated, test) => (negated, Some(test)),
        };
        self.content_tests.push(ContentTest { content, test });
        Ok(negated_if(negated, Expression::Has(self.content_tests.len() - 1)))
    }

    fn field(&mut self) -> Parsed<Field> {
        let Token::Word(word) = self.peek() else {
            return Err(self.expected("a field, such as role or facts.os.family"));
        };
        let field = match word.parse() {
            Ok(property) => Field::Own(property),
            _ if word.eq_ignore_ascii_case("facts") => return self.fact(),
            _ => {
                let others = ["certname", "facts", "class", "resource", "packages"];
                let fields = Property::VARIANTS.iter().map(Into::into).chain(others);
                let word = shorten(word, 40);
                let hint = did_you_mean(&word, fields).unwrap_or_else(|| format!("For a fact, write facts.{word}."));
                return Err(self.error(format!("“{word}” is not a field")).suggesting(Some(hint)));
            }
        };
        self.position += 1;
        Ok(field)
    }

    /// Parses `facts` and the path after it, and registers the path in `fact_paths`.
    fn fact(&mut self) -> Parsed<Field> {
        self.position += 1;
        let path = FactPath(self.segments("fact")?);
        if let Some(position) = self.fact_paths.iter().position(|known| *known == path) {
            return Ok(Field::Fact(position));
        }
        if self.fact_paths.len() == MAX_FACT_PATHS {
            return Err(self.error(format!("A selector may use at most {MAX_FACT_PATHS} facts")));
        }
        self.fact_paths.push(path);
        Ok(Field::Fact(self.fact_paths.len() - 1))
    }

    /// Parses the keys after `facts` or `packages`, each after a dot or in brackets. `noun` is what they name.
    fn segments(&mut self, noun: &str) -> Parsed<Vec<String>> {
        let mut segments = Vec::new();
        loop {
            let bracketed = self.accept("[");
            if !bracketed && !self.accept(".") {
                break;
            }
            let (Token::Word(segment) | Token::Text(segment)) = self.peek() else {
                return Err(self.expected(&format!("the name of a {noun}")));
            };
            segments.push(segment.clone());
            self.position += 1;
            if bracketed {
                self.require("]")?;
            }
        }
        if segments.is_empty() {
            return Err(self.expected(&format!("“.” and the name of a {noun}")));
        }
        Ok(segments)
    }

    /// Parses an operator and its value. Returns whether the test is negated, and the test.
    fn test(&mut self, left: Left<'_>) -> Parsed<(bool, Test)> {
        for (symbol, negated) in [("=", false), ("!=", true)] {
            if self.accept(symbol) {
                return Ok((negated, Test::OneOf(vec![self.literal(left)?])));
            }
        }
        for (symbol, negated) in [("~", false), ("!~", true)] {
            if self.accept(symbol) {
                return Ok((negated, self.pattern()?));
            }
        }
        let comparisons =
            [("<", Ordering::Less), ("<=", Ordering::Less), (">", Ordering::Greater), (">=", Ordering::Greater)];
        for (symbol, ordering) in comparisons {
            if self.accept(symbol) {
                let bound = self.bound(left)?;
                return Ok((false, Test::Compares { bound, ordering, or_equal: symbol.ends_with('=') }));
            }
        }
        if self.accept("is") {
            let negated = self.accept("not");
            self.require("null")?;
            return Ok((negated, Test::IsNull));
        }
        let negated = self.accept("not");
        if self.accept("in") {
            return Ok((negated, self.list(left)?));
        }
        Err(self.expected("=, !=, ~, <, > or “in”"))
    }

    fn list(&mut self, left: Left<'_>) -> Parsed<Test> {
        self.require("[").map_err(|error| error.suggesting(Some(r#"Write a list as ["a", "b"]."#.to_owned())))?;
        let mut literals = Vec::new();
        while !self.accept("]") {
            literals.push(self.literal(left)?);
            if !self.accept(",") {
                self.require("]")?;
                break;
            }
        }
        Ok(Test::OneOf(literals))
    }

    fn pattern(&mut self) -> Parsed<Test> {
        self.pattern_count += 1;
        if self.pattern_count > MAX_PATTERNS {
            return Err(self.error(format!("A selector may hold at most {MAX_PATTERNS} patterns")));
        }
        let Token::Text(source) = self.peek() else {
            return Err(self.expected("a regular expression in quotes"));
        };
        let source = source.clone();
        let compiled = compile(&source, &mut self.classes, &mut self.compiled_bytes);
        let as_pattern =
            || format!("A wildcard is not a regular expression. Write {}.", quoted(&pattern_for_glob(&source)));
        let pattern = compiled.map_err(|why| self.error(why).suggesting(source.starts_with('*').then(as_pattern)))?;
        self.position += 1;
        Ok(Test::Matches(pattern))
    }

    fn literal(&mut self, left: Left<'_>) -> Parsed<Literal> {
        if let Token::Text(text) = self.peek() {
            self.check_allowed_value(left, text)?;
            let literal = Literal::new(text);
            self.position += 1;
            return Ok(literal);
        }
        if let Some(word) = ["true", "false"].into_iter().find(|word| self.accept(word)) {
            return Ok(Literal::new(word));
        }
        if let Some(quantity) = self.quantity() {
            return Ok(quantity);
        }
        let suggestion = match self.peek() {
            Token::Word(word) if word == "null" => Some("Write “is null” or “is not null”.".to_owned()),
            Token::Word(word) => Some(format!("Put text in quotes: \"{}\".", shorten(word, 40))),
            Token::Symbol("=") => Some("Write a single “=”.".to_owned()),
            Token::Symbol("~") => Some("For a regular expression, write “~” alone.".to_owned()),
            Token::Symbol("[") => Some("For a list, write “in” in place of “=”.".to_owned()),
            _ => None,
        };
        Err(self.expected("a value").suggesting(suggestion))
    }

    /// Fails if the field has a fixed set of values and `text` is not one of them. A misspelled state would otherwise
    /// silently match no node, or every node after `!=`.
    fn check_allowed_value(&self, left: Left<'_>, text: &str) -> Parsed<()> {
        if matches!(left, Left::Content(Content::Resource)) && split_reference(text).is_none() {
            let advice = r#"Write its type and its title, as in "File[/etc/motd]"."#.to_owned();
            return Err(self.error(format!("“{}” is not a resource", shorten(text, 40))).suggesting(Some(advice)));
        }
        let Left::Field(Field::Own(property)) = left else { return Ok(()) };
        let Some(words) = property.words() else { return Ok(()) };
        let what: &str = property.into();
        if words.contains(&text) {
            return Ok(());
        }
        let hint =
            did_you_mean(text, words.iter().copied()).unwrap_or_else(|| format!("Use one of {}.", words.join(", ")));
        Err(self.error(format!("“{}” is not a {what}", shorten(text, 40))).suggesting(Some(hint)))
    }

    /// Parses the number or the version that follows `<` or `>`.
    fn bound(&mut self, left: Left<'_>) -> Parsed<Literal> {
        if let Left::Content(content @ (Content::Class | Content::Resource)) = left {
            return Err(self.error(format!("A {content} cannot be compared with < or >. Use =, !=, ~ or “in”")));
        }
        let is_package = matches!(left, Left::Content(_));
        if let Token::Text(text) = self.peek()
            && let literal = Literal::new(text)
            && (literal.is_quantity() || (is_package && text.contains(|character: char| character.is_ascii_digit())))
        {
            self.position += 1;
            return Ok(literal);
        }
        self.quantity().ok_or_else(|| self.expected("a number or a version"))
    }

    /// Consumes a number or a version that has no quotes, if one is next. The lexer splits `8.10` into three tokens.
    fn quantity(&mut self) -> Option<Literal> {
        let Token::Word(first) = self.peek() else { return None };
        let mut text = first.clone();
        let mut end = self.position + 1;
        while let [(_, Token::Symbol(".")), (_, Token::Word(part)), ..] = &self.tokens[end..] {
            text.extend([".", part]);
            end += 2;
        }
        // A number with an exponent, such as `4e9`, is written out.
        if text.contains(['e', 'E'])
            && let Some(number) = text.parse::<f64>().ok().filter(|number| number.is_finite())
        {
            text = number.to_string();
        }
        let literal = Some(Literal::new(text)).filter(Literal::is_quantity)?;
        self.position = end;
        Some(literal)
    }

    fn peek(&self) -> &Token {
        &self.tokens[self.position].1
    }

    /// Consumes the next token if it is the keyword or the symbol `wanted`, and returns whether it did.
    fn accept(&mut self, wanted: &str) -> bool {
        let found = match self.peek() {
            Token::Word(word) => word.eq_ignore_ascii_case(wanted),
            Token::Symbol(symbol) => *symbol == wanted,
            Token::Text(_) | Token::End => false,
        };
        if found {
            self.position += 1;
        }
        found
    }

    /// Consumes the keyword or the symbol `wanted`, or fails.
    fn require(&mut self, wanted: &str) -> Parsed<()> {
        if self.accept(wanted) { Ok(()) } else { Err(self.expected(&format!("“{wanted}”"))) }
    }

    /// Makes the error for when the next token is not `what`.
    fn expected(&self, what: &str) -> SelectorError {
        let found = match self.peek() {
            Token::Word(text) | Token::Text(text) => format!("“{}”", shorten(text, 40)),
            Token::Symbol(symbol) => format!("“{symbol}”"),
            Token::End => "the end".to_owned(),
        };
        self.error(format!("Expected {what}, but found {found}"))
    }

    /// Makes an error that points at the next token.
    fn error(&self, message: String) -> SelectorError {
        SelectorError::new(self.tokens[self.position].0, message)
    }
}

fn negated_if(is_negated: bool, expression: Expression) -> Expression {
    if is_negated { Expression::Not(Box::new(expression)) } else { expression }
}
