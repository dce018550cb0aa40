//! What the doctor has found, and how it is printed.

use serde::Serialize;
use thenward_model::core::server::Severity;

use crate::cli::printable;

/// The findings so far, in the order in which they are printed.
#[derive(Default, Serialize)]
pub struct Findings(Vec<Finding>);

#[derive(Serialize)]
struct Finding {
    verdict: Severity,
    subject: &'static str,
    message: String,
    fix: Option<String>,
}

impl Findings {
    pub fn add(&mut self, verdict: Severity, subject: &'static str, message: String, fix: Option<String>) {
        self.0.push(Finding { verdict, subject, message, fix });
    }

    pub fn ok(&mut self, subject: &'static str, message: impl ToString) {
        self.add(Severity::Ok, subject, message.to_string(), None);
    }

    pub fn warning(&mut self, subject: &'static str, message: impl ToString, fix: impl ToString) {
        self.add(Severity::Warning, subject, message.to_string(), Some(fix.to_string()));
    }

    pub fn problem(&mut self, subject: &'static str, message: impl ToString, fix: impl ToString) {
        self.add(Severity::Problem, subject, message.to_string(), Some(fix.to_string()));
    }

    pub fn has_problem(&self) -> bool {
        self.0.iter().any(|finding| finding.verdict == Severity::Problem)
    }

    pub fn to_text(&self) -> String {
        self.0.iter().map(Finding::to_text).collect()
    }
}

impl Finding {
    fn to_text(&self) -> String {
        let verdict = match self.verdict {
            Severity::Ok => "ok",
            Severity::Warning => "WARNING",
            Severity::Problem => "PROBLEM",
        };
        let fix = self.fix.as_ref().map(|fix| format!("{:22}Fix: {}\n", "", printable(fix))).unwrap_or_default();
        format!("{verdict:8} {:12} {}\n{fix}", self.subject, printable(&self.message))
    }
}
