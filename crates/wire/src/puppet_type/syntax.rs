//! Parses the text of a Puppet type, such as `Optional[Enum[a, b]]`, without knowing what any name means.

const MAX_DEPTH: usize = 32;

/// A type, or one of its arguments.
#[derive(Debug, Clone, PartialEq)]
pub enum Expression {
    /// A capitalised name, with the arguments in its brackets.
    Type(String, Vec<Expression>),
    /// A quoted string or a bare word.
    Text(String),
    Number(f64),
    Boolean(bool),
    /// The source of a regular expression, without its slashes.
    Regex(String),
    /// The word `default`, which leaves a bound open.
    Default,
    Map(Vec<(Expression, Expression)>),
}

struct Parser<'a> {
    rest: &'a str,
}

pub fn parse(text: &str) -> Option<Expression> {
    let mut parser = Parser { rest: text };
    let expression = parser.expression(0)?;
    parser.rest.trim().is_empty().then_some(expression)
}

impl<'a> Parser<'a> {
    fn expression(&mut self, depth: usize) -> Option<Expression> {
        if depth > MAX_DEPTH {
            return None;
        }
        self.rest = self.rest.trim_start();
        match self.rest.chars().next()? {
            quote @ ('\'' | '"') => self.delimited(quote).map(|text| Expression::Text(text.replace("\\\\", "\\"))),
            '/' => self.delimited('/').map(Expression::Regex),
            '{' => {
                self.take("{");
                self.list("}", |parser| parser.map_entry(depth + 1)).map(Expression::Map)
            }
            'A'..='Z' => {
                let name = self.word().to_owned();
                let arguments =
                    if self.take("[") { self.list("]", |parser| parser.expression(depth + 1))? } else { Vec::new() };
                Some(Expression::Type(name, arguments))
            }
            '0'..='9' | '-' => self.word().parse().ok().map(Expression::Number),
            _ => match self.word() {
                "" => None,
                "default" => Some(Expression::Default),
                word => Some(word.parse().map_or_else(|_| Expression::Text(word.to_owned()), Expression::Boolean)),
            },
        }
    }

    fn map_entry(&mut self, depth: usize) -> Option<(Expression, Expression)> {
        let key = self.expression(depth)?;
        self.take("=>").then_some(())?;
        Some((key, self.expression(depth)?))
    }

    /// Reads items that commas separate, up to and including `end`. The last item may have a comma after it.
    fn list<T>(&mut self, end: &str, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.take(end) {
            items.push(item(self)?);
            if !self.take(",") {
                return self.take(end).then_some(items);
            }
        }
        Some(items)
    }

    /// Reads the text between two `mark`s. A backslash escapes a mark, and stays before any other character.
    fn delimited(&mut self, mark: char) -> Option<String> {
        let mut text = String::new();
        let mut characters = self.rest.chars();
        characters.next();
        loop {
            match characters.next()? {
                character if character == mark => break,
                '\\' => match characters.next()? {
                    escaped if escaped == mark => text.push(mark),
                    escaped => text.extend(['\\', escaped]),
                },
                character => text.push(character),
            }
        }
        self.rest = characters.as_str();
        Some(text)
    }

    fn word(&mut self) -> &'a str {
        let is_end = |character: char| !character.is_alphanumeric() && !"_-.:".contains(character);
        let (word, rest) = self.rest.split_at(self.rest.find(is_end).unwrap_or(self.rest.len()));
        self.rest = rest;
        word
    }

    /// Passes over `token`, if that comes next.
    fn take(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }
}
