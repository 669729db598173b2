//! Reads a model and its external data from disk, keeping the small tensors alone.

use std::fs::File;
use std::path::Path;

use onnx_kiln_onnx::{
    DropWeights, ExternalReader, Graph, ReadError, Reader, external_path, read_chunks,
};

use crate::Error;

fn about(path: &Path) -> impl Fn(ReadError) -> Error {
    move |error| Error::new(format!("{} {error}", path.display()))
}

fn stream(path: &Path, mut push: impl FnMut(&[u8]) -> Result<(), ReadError>) -> Result<(), Error> {
    let unreadable =
        |cause: std::io::Error| Error::new(format!("{} cannot be read: {cause}.", path.display()));
    read_chunks(File::open(path).map_err(unreadable)?, unreadable, |chunk| {
        push(chunk).map_err(about(path))
    })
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
        stream(&path, |chunk| {
            reader.push(chunk, &mut graph, &mut DropWeights)
        })?;
        reader.finish().map_err(about(&path))?;
    }
    Ok(graph)
}
