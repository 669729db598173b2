//! Streams one file of external data into the slots that lie in it.

use crate::reader::Head;
use crate::{Data, Fault, Graph, ReadError, Store};

struct Part {
    slot: usize,
    start: u64,
    end: u64,
}

pub struct ExternalReader {
    head: Head,
    /// Those that still lack bytes. They may lie in any order, and overlap.
    parts: Vec<Part>,
    position: u64,
}

impl ExternalReader {
    /// Starts on `graph.missing_file()`.
    pub fn new<S: Store>(graph: &mut Graph, store: &mut S) -> Result<Self, S::Error> {
        let file = graph.missing_file().map(String::from);
        let mut parts = Vec::new();
        for (at, slot) in graph.slots.iter_mut().enumerate() {
            if let Data::External { path, offset } = &slot.data
                && Some(path) == file.as_ref()
            {
                let len = slot.byte_len();
                parts.extend((len > 0).then_some(Part {
                    slot: at,
                    start: *offset,
                    end: offset + len as u64,
                }));
                slot.data = Data::open(store, slot.dtype, len)?;
            }
        }
        Ok(Self {
            head: Head::default(),
            parts,
            position: 0,
        })
    }

    pub fn push<S: Store>(
        &mut self,
        chunk: &[u8],
        graph: &mut Graph,
        store: &mut S,
    ) -> Result<(), S::Error> {
        self.head.push(chunk)?;
        let (start, end) = (self.position, self.position + chunk.len() as u64);
        for part in self.parts.iter().filter(|part| part.start < end) {
            let piece = &chunk
                [(part.start.max(start) - start) as usize..(part.end.min(end) - start) as usize];
            graph.slots[part.slot].data.write(store, piece)?;
        }
        self.parts.retain(|part| part.end > end);
        self.position = end;
        Ok(())
    }

    pub fn finish(self) -> Result<(), ReadError> {
        match self.parts.iter().map(|part| part.end).max() {
            None => Ok(()),
            Some(_) if self.position == 0 => Err(ReadError::new(Fault::Empty, "")),
            Some(end) => Err(ReadError::new(
                Fault::Truncated,
                format!("it has {} bytes of {end}", self.position),
            )),
        }
    }
}
