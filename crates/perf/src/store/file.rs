//! History in a JSON Lines file, which is only ever appended to.

use std::collections::HashSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::Entries;
use crate::record::{Record, parse_lines};

pub struct HistoryFile {
    path: PathBuf,
    /// The length of the text at the last `read`.
    seen: usize,
}

fn read_text(file: &mut File) -> io::Result<(String, &'static Encoding)> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let (text, encoding, _) = UTF_8.decode(&bytes);
    Ok((text.into_owned(), encoding))
}

impl HistoryFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, seen: 0 }
    }

    pub fn read(&mut self) -> Result<Entries> {
        let text = match File::open(&self.path)
            .and_then(|mut file| file.lock_shared().and_then(|()| read_text(&mut file)))
        {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            result => {
                result
                    .with_context(|| format!("Cannot read {}", self.path.display()))?
                    .0
            }
        };
        self.seen = text.len();
        let place = |line| format!("{}, line {line},", self.path.display());
        Ok(parse_lines(&text)
            .map(|(line, record)| record.map_err(|error| (place(line), error)))
            .collect())
    }

    pub fn append(&self, records: &[Record]) -> Result<()> {
        self.append_locked(records)
            .with_context(|| format!("Cannot write {}", self.path.display()))
    }

    fn append_locked(&self, records: &[Record]) -> Result<()> {
        self.path.parent().map(fs::create_dir_all).transpose()?;
        let mut file = OpenOptions::new()
            .read(true)
            .append(true)
            .create(true)
            .open(&self.path)?;
        file.lock()?;
        let (text, encoding) = read_text(&mut file)?;
        let identity = |record: &Record| (record.id(), record.is_accepted());
        let since = parse_lines(text.get(self.seen..).unwrap_or(&text));
        let added: HashSet<_> = since
            .filter_map(|(_, record)| record.ok())
            .map(|record| identity(&record))
            .collect();

        // A last line that was cut short keeps a line to itself.
        let mut lines = String::from(if text.is_empty() || text.ends_with('\n') {
            ""
        } else {
            "\n"
        });
        for record in records
            .iter()
            .filter(|record| !added.contains(&identity(record)))
        {
            lines += &serde_json::to_string(&record.fields)?;
            lines.push('\n');
        }
        let bytes = match encoding {
            encoding if encoding == UTF_16LE => {
                lines.encode_utf16().flat_map(u16::to_le_bytes).collect()
            }
            encoding if encoding == UTF_16BE => {
                lines.encode_utf16().flat_map(u16::to_be_bytes).collect()
            }
            _ => lines.into_bytes(),
        };
        Ok(file.write_all(&bytes)?)
    }
}
