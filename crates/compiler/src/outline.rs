//! What a package records of each graph, to tell later whether a new file fits it.

use onnx_kiln_onnx::{Data, Graph, Slot};
use onnx_kiln_plan::Pinned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outline {
    version: u32,
    /// The lines that the fingerprint hashes, each with the name of its node or weight.
    lines: Vec<(String, String)>,
    /// The slots whose values are in the code: the slot's number, its name, and its bytes.
    constants: Vec<(usize, String, Vec<u8>)>,
    /// The bytes of every small slot. They may be weights, so they are not stored.
    #[serde(skip)]
    small: Vec<Option<Vec<u8>>>,
}

impl Outline {
    const VERSION: u32 = 1;

    pub(crate) fn new(graph: &Graph, pinned: &[Pinned]) -> Self {
        let mut lines = Vec::new();
        graph.outline(|line, name| lines.push((line.into(), name.into())));
        let constant = |Pinned { slot, bytes }: &Pinned| {
            let name = &graph.names[graph.slots[*slot].value];
            (*slot, name.clone(), bytes.to_vec())
        };
        let bytes = |slot: &Slot| match &slot.data {
            Data::Bytes(bytes) => Some(bytes.clone()),
            _ => None,
        };
        Self {
            version: Self::VERSION,
            lines,
            constants: pinned.iter().map(constant).collect(),
            small: graph.slots.iter().map(bytes).collect(),
        }
    }

    pub(crate) fn fingerprint(&self) -> String {
        let mut hash = Sha256::new();
        self.lines
            .iter()
            .for_each(|(line, _)| hash.update(format!("{line}\n")));
        self.constants
            .iter()
            .for_each(|(slot, _, bytes)| hash.update(format!("{slot} {bytes:?}\n")));
        format!("{:x}", hash.finalize())
    }

    /// Where a file, just compiled, first differs from this outline of a package. `None` when it fits.
    pub fn difference(&self, file: &Self) -> Option<String> {
        if self.version != Self::VERSION {
            return Some(format!(
                "the package's outline has version {}, which a newer onnx-kiln wrote",
                self.version
            ));
        }
        let show = |outline: &Self, at: usize| match outline.lines.get(at) {
            Some((line, name)) if name.is_empty() => format!("`{}`", line.escape_debug()),
            Some((line, name)) => format!("'{}': `{}`", name.escape_debug(), line.escape_debug()),
            None => "nothing more".into(),
        };
        let line = |outline: &Self, at: usize| outline.lines.get(at).map(|(line, _)| line.clone());
        if let Some(at) =
            (0..self.lines.len().max(file.lines.len())).find(|&at| line(self, at) != line(file, at))
        {
            return Some(
                format!(
                    "the package has {}, where the file has {}",
                    show(self, at),
                    show(file, at)
                )
                .replace("\\'", "'"),
            );
        }
        let kept = |slot: usize, bytes: &Vec<u8>| {
            file.small
                .get(slot)
                .is_some_and(|found| found.as_ref() == Some(bytes))
        };
        let (_, name, _) = self
            .constants
            .iter()
            .find(|(slot, _, bytes)| !kept(*slot, bytes))?;
        Some(format!(
            "the constant '{}' is part of the code, and has another value in the file",
            name.escape_debug()
        ))
    }
}
