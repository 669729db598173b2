//! Any bytes give a graph or an error, and the same one however they are cut into pieces.
#![no_main]

use onnx_kiln_onnx::{ExternalReader, Graph, KeepAll, ReadError, Reader};

fn read(bytes: &[u8], piece: usize) -> Result<Graph, ReadError> {
    let mut reader = Reader::default();
    bytes
        .chunks(piece)
        .try_for_each(|chunk| reader.push(chunk, &mut KeepAll))?;
    let mut graph = reader.finish()?;
    while graph.missing_file().is_some() {
        let mut external = ExternalReader::new(&mut graph, &mut KeepAll)?;
        bytes
            .chunks(piece)
            .try_for_each(|chunk| external.push(chunk, &mut graph, &mut KeepAll))?;
        external.finish()?;
    }
    Ok(graph)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [whole, cut] = [usize::MAX, 1 + bytes.len() % 13]
        .map(|piece| read(bytes, piece).ok().map(|graph| graph.fingerprint()));
    assert_eq!(whole, cut);
});
