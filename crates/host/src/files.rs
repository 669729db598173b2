//! The files of a load, which lie on disk or in the request's body.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

use onnx_kiln_onnx::{external_path, read_chunks};
use onnx_kiln_wire::{Code, ExternalData, Load, Source};

use crate::fault::{Fault, Result};

fn unreadable(name: impl std::fmt::Display) -> impl Fn(std::io::Error) -> Fault {
    move |cause| {
        Fault::new(
            Code::FileUnreadable,
            format!("{name} cannot be read: {cause}."),
        )
    }
}

fn open(path: &Path) -> Result<Box<dyn Read>> {
    Ok(Box::new(
        File::open(path).map_err(unreadable(path.display()))?,
    ))
}

pub fn stream(name: &str, from: impl Read, push: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    read_chunks(from, unreadable(name), push)
}

/// Exporters write `./weights.bin` or `data\weights.bin` where callers list `weights.bin` or `data/weights.bin`.
fn plain(location: &str) -> String {
    location.replace('\\', "/").trim_start_matches("./").into()
}

pub struct Files<'a> {
    load: &'a Load,
    body: &'a mut dyn Read,
    /// The entries of `external_data` that the body has not reached.
    ahead: std::slice::Iter<'a, ExternalData>,
    /// Bytes that came before the model needed them.
    passed: HashMap<String, Vec<u8>>,
}

impl<'a> Files<'a> {
    pub fn new(load: &'a Load, body: &'a mut dyn Read) -> Self {
        Self {
            load,
            body,
            ahead: load.external_data.iter(),
            passed: HashMap::new(),
        }
    }

    fn source(&mut self, source: &Source) -> Result<Box<dyn Read + '_>> {
        match source {
            Source::File(path) => open(path),
            Source::Bytes(len) => Ok(Box::new(self.body.take(*len))),
        }
    }

    /// The .onnx file. Each file is read to its end before the next is asked for.
    pub fn model(&mut self) -> Result<Box<dyn Read + '_>> {
        self.source(&self.load.model)
    }

    pub fn external(&mut self, location: &str) -> Result<Box<dyn Read + '_>> {
        let wanted = plain(location);
        if let Some(bytes) = self.passed.remove(&wanted) {
            return Ok(Box::new(Cursor::new(bytes)));
        }
        match self
            .load
            .external_data
            .iter()
            .find(|entry| plain(&entry.path) == wanted)
            .map(|entry| &entry.source)
        {
            Some(Source::File(path)) => return open(path),
            Some(Source::Bytes(_)) => {
                while let Some(ExternalData { path, source }) = self.ahead.next() {
                    if plain(path) == wanted {
                        return self.source(source);
                    }
                    if let Source::Bytes(len) = source {
                        let bytes = self.passed.entry(plain(path)).or_default();
                        self.body
                            .take(*len)
                            .read_to_end(bytes)
                            .map_err(unreadable(path))?;
                    }
                }
            }
            None => {}
        }
        let missing = |message| Fault::new(Code::ExternalDataMissing, message);
        match &self.load.model {
            Source::File(model) => open(&external_path(model, location).map_err(missing)?),
            Source::Bytes(_) => Err(missing(format!(
                "{} keeps weights in '{location}', which externalData does not list.",
                self.load.name
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn text(file: Result<Box<dyn Read + '_>>) -> String {
        file.map_or_else(
            |fault| fault.code.to_string(),
            |file| std::io::read_to_string(file).unwrap(),
        )
    }

    #[test]
    fn external_data_is_found_in_any_order_and_never_on_disk_for_a_model_of_bytes() {
        let listed = [("a", 1), ("dir/b", 2), ("c", 3)]
            .map(|(path, len)| json!({ "path": path, "source": { "bytes": len } }));
        let load = json!({ "key": "k", "name": "m", "device": "cpu", "model": { "bytes": 5 }, "externalData": listed });
        let (load, mut body) = (serde_json::from_value(load).unwrap(), &b"modelabbccc"[..]);
        let mut files = Files::new(&load, &mut body);
        assert_eq!(text(files.model()), "model");
        let found =
            ["./dir\\b", "Cargo.toml", "c", "a"].map(|location| text(files.external(location)));
        assert_eq!(found, ["bb", "external-data-missing", "ccc", "a"]);
    }
}
