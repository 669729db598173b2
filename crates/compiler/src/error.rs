use std::collections::HashMap;
use std::fmt;

use onnx_kiln_onnx::Node;
use serde::Serialize;

/// How many nodes a message names for each operator and reason: in brief, and with `{:#}`.
const MOST_NAMED: usize = 3;
const MOST_NAMED_IN_FULL: usize = 1000;

/// Something to say about one node.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Problem {
    pub node: String,
    pub op: String,
    pub reason: String,
}

impl Problem {
    pub(crate) fn new(node: &Node, reason: impl Into<String>) -> Self {
        Self {
            node: node.name.clone(),
            op: node.op.clone(),
            reason: reason.into(),
        }
    }

    /// One line for each operator and reason, with the nodes that share them. Names are escaped for a terminal.
    pub(crate) fn write_grouped(problems: &[Self], f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let most_named = if f.alternate() {
            MOST_NAMED_IN_FULL
        } else {
            MOST_NAMED
        };
        let mut groups: Vec<Vec<&Self>> = Vec::new();
        let mut positions = HashMap::new();
        for problem in problems {
            let position = *positions
                .entry((&problem.op, &problem.reason))
                .or_insert(groups.len());
            if position == groups.len() {
                groups.push(Vec::new());
            }
            groups[position].push(problem);
        }

        for group in groups {
            let Self { op, reason, .. } = group[0];
            let quoted = |problem: &&Self| format!("'{}'", problem.node.escape_debug());
            let names: Vec<String> = group.iter().take(most_named).map(quoted).collect();
            write!(f, "\n  {} at {}", op.escape_debug(), names.join(", "))?;
            if group.len() > names.len() {
                write!(f, " and {} more", group.len() - names.len())?;
            }
            write!(f, ": {reason}")?;
        }
        Ok(())
    }
}

/// Why a model cannot be compiled.
#[derive(Clone, Debug, Serialize)]
pub struct Error {
    message: String,
    /// Every node that stands in the way.
    pub problems: Vec<Problem>,
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            problems: Vec::new(),
        }
    }

    pub(crate) fn unsupported(problems: Vec<Problem>) -> Self {
        let count = if problems.len() == 1 {
            "1 node".into()
        } else {
            format!("{} nodes", problems.len())
        };
        Self {
            message: format!("{count} cannot be compiled (docs/operators.md lists what can):"),
            problems,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        Problem::write_grouped(&self.problems, f)
    }
}

impl std::error::Error for Error {}
