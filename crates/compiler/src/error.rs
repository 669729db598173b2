use std::fmt;

use onnx_kiln_onnx::Node;
use serde::Serialize;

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
        const NAMED: usize = 3;
        let mut groups: Vec<Vec<&Self>> = Vec::new();
        for problem in problems {
            match groups
                .iter_mut()
                .find(|group| (&group[0].op, &group[0].reason) == (&problem.op, &problem.reason))
            {
                Some(group) => group.push(problem),
                None => groups.push(vec![problem]),
            }
        }
        for group in groups {
            let names: Vec<_> = group
                .iter()
                .take(NAMED)
                .map(|it| format!("'{}'", it.node.escape_debug()))
                .collect();
            let more = if group.len() > NAMED {
                format!(" and {} more", group.len() - NAMED)
            } else {
                String::new()
            };
            write!(
                f,
                "\n  {} at {}{more}: {}",
                group[0].op.escape_debug(),
                names.join(", "),
                group[0].reason
            )?;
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
