//! Finds lines, columns and comments in YAML text. Every position is a byte offset.

use std::ops::Range;

use super::{Content, Style, Yaml};

/// The text of a file, and the tree that it parses to.
#[derive(Clone, Copy)]
pub struct Lines<'a> {
    pub text: &'a str,
    pub root: &'a Yaml,
}

impl<'a> Lines<'a> {
    pub fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |newline| newline + 1)
    }

    pub fn line_end(&self, at: usize) -> usize {
        self.text[at..].find('\n').map_or(self.text.len(), |length| at + length)
    }

    pub fn column(&self, at: usize) -> usize {
        self.text[self.line_start(at)..at].chars().count()
    }

    /// Whether only whitespace comes before `at` on its line.
    pub fn starts_line(&self, at: usize) -> bool {
        self.text[self.line_start(at)..at].trim().is_empty()
    }

    /// Returns the whole lines of a member of a list or a map, without the last line break.
    ///
    /// They include the comments directly above it, and those below it that are indented further. Comments at the very
    /// top belong to the whole file.
    pub fn with_comments(&self, member: &Range<usize>) -> Range<usize> {
        let column = self.column(member.start);
        let first_line = self.line_start(member.start);
        let mut start = first_line;
        while start > 0 && self.comment_indent(start - 1).is_some_and(|indent| indent <= column) {
            start = self.line_start(start - 1);
        }
        let mut end = self.line_end(member.end);
        while end < self.text.len() && self.comment_indent(end + 1).is_some_and(|indent| indent > column) {
            end = self.line_end(end + 1);
        }
        if start == 0 { first_line..end } else { start..end }
    }

    /// Returns the indentation of the line at `at`, if it holds only a comment.
    fn comment_indent(&self, at: usize) -> Option<usize> {
        let line = &self.text[self.line_start(at)..self.line_end(at)];
        line.find(|character| character != ' ').filter(|indent| line[*indent..].starts_with('#'))
    }

    /// Returns the comments that start within `range`.
    pub fn comments_in(&self, range: &Range<usize>) -> Vec<&'a str> {
        let mut comments = Vec::new();
        let mut searched_to = range.start;
        for (offset, _) in self.text[range.clone()].match_indices('#') {
            let at = range.start + offset;
            let follows_space = at == 0 || self.text[..at].ends_with([' ', '\t', '\n']);
            if at >= searched_to && follows_space && !is_in_scalar(self.root, at) {
                searched_to = self.line_end(at);
                comments.push(&self.text[at..searched_to]);
            }
        }
        comments
    }

    /// Finds the dash of the list item whose value starts at `at`. A dash in a comment or in `>-` does not count.
    pub fn dash_before(&self, at: usize) -> Option<usize> {
        let starts_item = |dash: &usize| self.text[self.line_start(*dash)..*dash].trim_matches([' ', '-']).is_empty();
        self.text[..at].rmatch_indices('-').map(|(dash, _)| dash).find(starts_item)
    }

    /// Returns the position just after the colon that follows `key`.
    pub fn after_colon(&self, key: &Yaml) -> Option<usize> {
        Some(key.span.end + self.text[key.span.end..].find(':')? + 1)
    }

    /// Returns where a map's entry ends. An omitted value has no position, so such an entry ends at its colon.
    pub fn end_of(&self, key: &Yaml, value: &Yaml) -> usize {
        if value.span.is_empty() { self.after_colon(key).unwrap_or(key.span.end) } else { value.span.end }
    }
}

fn is_in_scalar(node: &Yaml, at: usize) -> bool {
    match &node.content {
        _ if node.style == Style::Alias || !node.span.contains(&at) => false,
        Content::Scalar { .. } => true,
        Content::List(items) => items.iter().any(|item| is_in_scalar(item, at)),
        Content::Map(pairs) => pairs.iter().any(|(key, value)| is_in_scalar(key, at) || is_in_scalar(value, at)),
    }
}
