//! Reads a selector by recursive descent. `not` binds tightest, then `and`, then `or`.

use std::cmp::Ordering;

use serde_json::Value;
use strum::VariantArray;

use super::lexer::{Token, tokens};
use super::pattern::{Classes, compile};
use super::{Expression, FactPath, Field, Property, Selector, SelectorError, Test};
use super::{MAX_BYTES, MAX_DEPTH, MAX_FACT_PATHS, MAX_PATTERNS};

use crate::core::suggest::did_you_mean;
use crate::core::text::shorten;

type Parsed<T> = Result<T, SelectorError>;

pub fn parse(text: &str, compiled_bytes: &mut usize) -> Parsed<Selector> {
    if text.len() > MAX_BYTES {
        return Err(SelectorError::new(1, format!("A selector may be at most {} KiB", MAX_BYTES >> 10)));
    }
    let mut parser = Parser { tokens: tokens(text)?, compiled_bytes: *compiled_bytes, ..Parser::default() };
    let root = parser.any(0);
    *compiled_bytes = parser.compiled_bytes;
    let root = root?;
    if *parser.peek() != Token::End {
        return Err(parser.expected("“and”, “or” or the end"));
    }
    Ok(Selector { root, fact_paths: parser.fact_paths })
}

pub(super) fn lone_field(text: &str) -> Option<(Field, Vec<FactPath>)> {
    let mut parser = Parser { tokens: tokens(text).ok()?, ..Parser::default() };
    let field = parser.field().ok().filter(|_| *parser.peek() == Token::End)?;
    Some((field, parser.fact_paths))
}

impl SelectorError {
    pub(super) fn new(column: usize, message: String) -> Self {
        Self { column, message, suggestion: None }
    }

    pub(super) fn suggesting(self, suggestion: Option<String>) -> Self {
        Self { suggestion, ..self }
    }
}

#[derive(Default)]
struct Parser {
    tokens: Vec<(usize, Token)>,
    position: usize,
    patterns: usize,
    classes: Classes,
    compiled_bytes: usize,
    fact_paths: Vec<FactPath>,
}

impl Parser {
    fn any(&mut self, depth: usize) -> Parsed<Expression> {
        let mut parts = vec![self.all(depth)?];
        while self.eat("or") {
            parts.push(self.all(depth)?);
        }
        Ok(Expression::Any(parts))
    }

    fn all(&mut self, depth: usize) -> Parsed<Expression> {
        let mut parts = vec![self.term(depth)?];
        while self.eat("and") {
            parts.push(self.term(depth)?);
        }
        Ok(Expression::All(parts))
    }

    fn term(&mut self, depth: usize) -> Parsed<Expression> {
        if depth > MAX_DEPTH {
            return Err(self.error(format!("A selector may nest at most {MAX_DEPTH} levels deep")));
        }
        if self.eat("not") || self.eat("!") {
            return Ok(Expression::Not(Box::new(self.term(depth + 1)?)));
        }
        if self.eat("(") {
            let inner = self.any(depth + 1)?;
            self.require(")")?;
            return Ok(inner);
        }
        let field = self.field()?;
        let (negated, test) = self.test(field)?;
        let test = Expression::Test(field, test);
        Ok(if negated { Expression::Not(Box::new(test)) } else { test })
    }

    fn field(&mut self) -> Parsed<Field> {
        let Token::Word(word) = self.peek() else {
            return Err(self.expected("a field, such as role or facts.os.family"));
        };
        let field = match word.parse() {
            Ok(property) => Field::Own(property),
            _ if word.eq_ignore_ascii_case("facts") => return self.fact(),
            _ => {
                let fields = Property::VARIANTS.iter().map(Into::into).chain(["certname", "facts"]);
                let word = shorten(word, 40);
                let hint = did_you_mean(&word, fields).unwrap_or_else(|| format!("For a fact, write facts.{word}."));
                return Err(self.error(format!("“{word}” is not a field")).suggesting(Some(hint)));
            }
        };
        self.position += 1;
        Ok(field)
    }

    fn fact(&mut self) -> Parsed<Field> {
        self.position += 1;
        let mut segments = Vec::new();
        loop {
            let bracketed = self.eat("[");
            if !bracketed && !self.eat(".") {
                break;
            }
            let (Token::Word(segment) | Token::Text(segment)) = self.peek() else {
                return Err(self.expected("the name of a fact"));
            };
            segments.push(segment.clone());
            self.position += 1;
            if bracketed {
                self.require("]")?;
            }
        }
        if segments.is_empty() {
            return Err(self.expected("“.” and the name of a fact"));
        }
        let path = FactPath(segments);
        if let Some(position) = self.fact_paths.iter().position(|known| *known == path) {
            return Ok(Field::Fact(position));
        }
        if self.fact_paths.len() == MAX_FACT_PATHS {
            return Err(self.error(format!("A selector may use at most {MAX_FACT_PATHS} facts")));
        }
        self.fact_paths.push(path);
        Ok(Field::Fact(self.fact_paths.len() - 1))
    }

    /// The test, and whether it is negated.
    fn test(&mut self, field: Field) -> Parsed<(bool, Test)> {
        for (mark, negated) in [("=", false), ("!=", true)] {
            if self.eat(mark) {
                return Ok((negated, Test::OneOf(vec![self.literal(field)?])));
            }
        }
        for (mark, negated) in [("~", false), ("!~", true)] {
            if self.eat(mark) {
                return Ok((negated, self.pattern()?));
            }
        }
        for (mark, side) in
            [("<", Ordering::Less), ("<=", Ordering::Less), (">", Ordering::Greater), (">=", Ordering::Greater)]
        {
            if self.eat(mark) {
                let bound = self.number().ok_or_else(|| self.expected("a number"))?;
                return Ok((false, Test::Compares { bound, side, or_equal: mark.ends_with('=') }));
            }
        }
        if self.eat("is") {
            let negated = self.eat("not");
            self.require("null")?;
            return Ok((negated, Test::IsNull));
        }
        let negated = self.eat("not");
        if self.eat("in") {
            return Ok((negated, self.list(field)?));
        }
        Err(self.expected("=, !=, ~, <, > or “in”"))
    }

    fn list(&mut self, field: Field) -> Parsed<Test> {
        self.require("[")?;
        let mut literals = Vec::new();
        while !self.eat("]") {
            literals.push(self.literal(field)?);
            if !self.eat(",") {
                self.require("]")?;
                break;
            }
        }
        Ok(Test::OneOf(literals))
    }

    fn pattern(&mut self) -> Parsed<Test> {
        self.patterns += 1;
        if self.patterns > MAX_PATTERNS {
            return Err(self.error(format!("A selector may hold at most {MAX_PATTERNS} patterns")));
        }
        let Token::Text(source) = self.peek() else {
            return Err(self.expected("a regular expression in quotes"));
        };
        let source = source.clone();
        let compiled = compile(&source, &mut self.classes, &mut self.compiled_bytes);
        let pattern = compiled.map_err(|why| self.error(why))?;
        self.position += 1;
        Ok(Test::Matches(pattern))
    }

    fn literal(&mut self, field: Field) -> Parsed<Value> {
        if let Token::Text(text) = self.peek() {
            self.check_word(field, text)?;
            let literal = Value::from(text.as_str());
            self.position += 1;
            return Ok(literal);
        }
        if let Some(flag) = [true, false].into_iter().find(|flag| self.eat(&flag.to_string())) {
            return Ok(flag.into());
        }
        if let Some(number) = self.number() {
            return Ok(number.into());
        }
        let suggestion = match self.peek() {
            Token::Word(word) => Some(format!("Put text in quotes: \"{}\".", shorten(word, 40))),
            Token::Mark("=") => Some("Write a single “=”.".to_owned()),
            _ => None,
        };
        Err(self.expected("a value").suggesting(suggestion))
    }

    /// A misspelled state would quietly match no node, or every node after `!=`.
    fn check_word(&self, field: Field, text: &str) -> Parsed<()> {
        let Field::Own(property) = field else { return Ok(()) };
        let (what, Some(words)) = (<&str>::from(property), property.words()) else { return Ok(()) };
        if words.contains(&text) {
            return Ok(());
        }
        let hint =
            did_you_mean(text, words.iter().copied()).unwrap_or_else(|| format!("Use one of {}.", words.join(", ")));
        Err(self.error(format!("“{}” is not a {what}", shorten(text, 40))).suggesting(Some(hint)))
    }

    fn number(&mut self) -> Option<f64> {
        let (digits, length) = match &self.tokens[self.position..] {
            [(_, Token::Word(whole)), (_, Token::Mark(".")), (_, Token::Word(fraction)), ..] => {
                (format!("{whole}.{fraction}"), 3)
            }
            [(_, Token::Word(whole)), ..] => (whole.clone(), 1),
            _ => return None,
        };
        let number = digits.parse().ok().filter(|number: &f64| number.is_finite())?;
        self.position += length;
        Some(number)
    }

    fn peek(&self) -> &Token {
        &self.tokens[self.position].1
    }

    fn eat(&mut self, wanted: &str) -> bool {
        let found = match self.peek() {
            Token::Word(word) => word.eq_ignore_ascii_case(wanted),
            Token::Mark(mark) => *mark == wanted,
            Token::Text(_) | Token::End => false,
        };
        self.position += usize::from(found);
        found
    }

    fn require(&mut self, wanted: &str) -> Parsed<()> {
        if self.eat(wanted) { Ok(()) } else { Err(self.expected(&format!("“{wanted}”"))) }
    }

    fn expected(&self, what: &str) -> SelectorError {
        let found = match self.peek() {
            Token::Word(text) | Token::Text(text) => format!("“{}”", shorten(text, 40)),
            Token::Mark(mark) => format!("“{mark}”"),
            Token::End => "the end".to_owned(),
        };
        self.error(format!("Expected {what}, but found {found}"))
    }

    fn error(&self, message: String) -> SelectorError {
        SelectorError::new(self.tokens[self.position].0, message)
    }
}
