//! Where history is kept.

mod file;
mod opensearch;

use std::collections::HashSet;
use std::io::Write;

use anyhow::Result;

use crate::record::Record;

/// More damaged records than this are counted, not listed.
const LISTED_DAMAGE: usize = 100;

pub enum Store {
    File(file::HistoryFile),
    OpenSearch(opensearch::Index),
}

/// Each entry's place, for messages, and the record or what is wrong with it.
type Entries = Vec<Result<Record, (String, anyhow::Error)>>;

impl Store {
    pub fn open(place: &str) -> Result<Self> {
        Ok(
            match place.starts_with("http://") || place.starts_with("https://") {
                true => Self::OpenSearch(opensearch::Index::new(place)?),
                false => Self::File(file::HistoryFile::new(place.into())),
            },
        )
    }

    /// The records of at least the cases in `wanted`, or of all. Damaged ones are reported to `log`, and left in place.
    pub fn read(&mut self, wanted: Option<&[Record]>, log: &mut dyn Write) -> Result<Vec<Record>> {
        let entries = match self {
            Self::File(file) => file.read()?,
            Self::OpenSearch(index) => index.read(wanted)?,
        };
        let damaged: Vec<_> = entries
            .iter()
            .filter_map(|entry| entry.as_ref().err())
            .collect();
        for (place, error) in damaged.iter().take(LISTED_DAMAGE) {
            writeln!(
                log,
                "warning: {place} is damaged, and is ignored: {error:#}."
            )?;
        }
        if damaged.len() > LISTED_DAMAGE {
            writeln!(
                log,
                "warning: {} more records are damaged.",
                damaged.len() - LISTED_DAMAGE
            )?;
        }
        let mut records: Vec<Record> = entries.into_iter().flatten().collect();
        // Accepting a result that is already in a file appends it again, and that line takes the first one's place.
        let accepted: HashSet<_> = records
            .iter()
            .filter(|record| record.is_accepted())
            .map(Record::id)
            .collect();
        records.retain(|r| {
            r.is_accepted() || r.get("id").as_str().is_none_or(|id| !accepted.contains(id))
        });
        Ok(records)
    }

    /// Adds records that the last `read` did not have, unless another run has added them since.
    pub fn append(&self, records: &[Record]) -> Result<()> {
        match self {
            _ if records.is_empty() => Ok(()),
            Self::File(file) => file.append(records),
            Self::OpenSearch(index) => index.append(records),
        }
    }
}
