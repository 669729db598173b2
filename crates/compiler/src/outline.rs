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
        self.different_line(file)
            .or_else(|| self.different_constant(file))
    }

    fn line(&self, number: usize) -> Option<&str> {
        self.lines.get(number).map(|(line, _)| line.as_str())
    }

    fn describe_line(&self, number: usize) -> String {
        let described = match self.lines.get(number) {
            Some((line, name)) if name.is_empty() => format!("`{}`", line.escape_debug()),
            Some((line, name)) => format!("'{}': `{}`", name.escape_debug(), line.escape_debug()),
            None => "nothing more".into(),
        };
        described.replace("\\'", "'")
    }

    fn different_line(&self, file: &Self) -> Option<String> {
        let mut numbers = 0..self.lines.len().max(file.lines.len());
        let number = numbers.find(|&number| self.line(number) != file.line(number))?;
        let in_package = self.describe_line(number);
        let in_file = file.describe_line(number);
        Some(format!(
            "the package has {in_package}, where the file has {in_file}"
        ))
    }

    fn different_constant(&self, file: &Self) -> Option<String> {
        let in_file = |slot: usize| file.small.get(slot)?.as_ref();
        let (_, name, _) = self
            .constants
            .iter()
            .find(|(slot, _, bytes)| in_file(*slot) != Some(bytes))?;
        let name = name.escape_debug();
        Some(format!(
            "the constant '{name}' is part of the code, and has another value in the file"
        ))
    }
}
