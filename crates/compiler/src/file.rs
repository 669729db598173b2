//! Reads a model and its external data from disk, keeping the small tensors alone.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use onnx_kiln_onnx::{Dtype, ExternalReader, Graph, ReadError, Reader, SMALL_BYTES, Store, external_path};

use crate::Error;

struct DropWeights;

impl Store for DropWeights {
    type Error = ReadError;

    fn open(&mut self, _: Dtype, byte_len: usize) -> Result<Option<usize>, ReadError> {
        Ok((byte_len > SMALL_BYTES).then_some(0))
    }

    fn write(&mut self, _: usize, _: &[u8]) -> Result<(), ReadError> {
        Ok(())
    }
}

fn about(path: &Path) -> impl Fn(ReadError) -> Error {
    move |error| Error::new(format!("{} {error}", path.display()))
}

fn stream(path: &Path, mut push: impl FnMut(&[u8]) -> Result<(), ReadError>) -> Result<(), Error> {
    let unreadable = |cause: std::io::Error| Error::new(format!("{} cannot be read: {cause}.", path.display()));
    let mut file = BufReader::with_capacity(1 << 20, File::open(path).map_err(unreadable)?);
    loop {
        let chunk = file.fill_buf().map_err(unreadable)?;
        let len = chunk.len();
        if len == 0 {
            return Ok(());
        }
        push(chunk).map_err(about(path))?;
        file.consume(len);
    }
}

/// Reads the .onnx file alone, without its large tensors.
pub fn read_graph(path: &Path) -> Result<Graph, Error> {
    let mut reader = Reader::default();
    stream(path, |chunk| reader.push(chunk, &mut DropWeights))?;
    reader.finish().map_err(about(path))
}

pub fn read(path: &Path) -> Result<Graph, Error> {
    let mut graph = read_graph(path)?;
    while let Some(location) = graph.missing_file() {
        let path = external_path(path, location).map_err(Error::new)?;
        let mut reader = ExternalReader::new(&mut graph, &mut DropWeights).map_err(about(&path))?;
        stream(&path, |chunk| reader.push(chunk, &mut graph, &mut DropWeights))?;
        reader.finish().map_err(about(&path))?;
    }
    Ok(graph)
}
