//! Turns the bytes of an .onnx file, and of its external data, into a session.

use std::hash::Hasher as _;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};

use onnx_kiln_onnx::{Dim, Dtype, ExternalReader, Graph, Port, Reader};
use sha2::{Digest, Sha256};
use twox_hash::XxHash64;

use super::store::DeviceStore;
use super::{Lease, Session, Signature};
use crate::backend::{Engine, RunOptions, call};
use crate::context::NodeName;
use crate::error::{bail, ensure};
use crate::{Context, Error, ErrorKind, Model, Pause, Result};

#[derive(Default)]
pub struct LoadOptions {
    /// Sizes for symbolic dimensions, by name.
    pub dims: Vec<(String, u64)>,
    pub capture: bool,
}

enum File {
    Graph(Reader),
    External(ExternalReader),
}

pub struct Loader {
    /// The compiled models that the file may still be.
    candidates: Vec<&'static Model>,
    graph_url: String,
    /// The file being read, with its URL.
    file: Option<(File, String)>,
    /// The expected hash of the .onnx file, and the hash so far.
    checksum: Option<(String, Sha256)>,
    content: XxHash64,
    graph: Option<Graph>,
    store: DeviceStore,
    lease: Lease,
}

/// Makes a sentence of what the reader says about a file.
fn about(url: &str) -> impl Fn(Error) -> Error {
    move |error| match error.kind() {
        ErrorKind::GpuError | ErrorKind::GpuLost => error,
        _ if error.to_string().starts_with(char::is_uppercase) => error.at(url),
        kind => Error::new(kind, format!("{url} {error}")),
    }
}

impl Loader {
    pub fn new(
        engine: &Engine,
        models: &[&'static Model],
        url: &str,
        sha256: Option<&str>,
    ) -> Self {
        static SESSIONS: AtomicU32 = AtomicU32::new(0);
        Self {
            candidates: models.to_vec(),
            graph_url: url.into(),
            file: Some((File::Graph(Reader::default()), url.into())),
            checksum: sha256.map(|expected| (expected.to_ascii_lowercase(), Sha256::new())),
            content: XxHash64::default(),
            graph: None,
            store: DeviceStore::new(engine.clone()),
            lease: Lease {
                engine: engine.clone(),
                number: SESSIONS.fetch_add(1, Ordering::Relaxed),
            },
        }
    }

    /// Takes the next bytes of the current file.
    pub fn push(&mut self, chunk: &[u8]) -> Result<()> {
        self.content.write(chunk);
        if let Some((_, hash)) = &mut self.checksum {
            hash.update(chunk);
        }
        match (&mut self.file, &mut self.graph) {
            (Some((File::Graph(reader), url)), _) => {
                reader.push(chunk, &mut self.store).map_err(about(url))
            }
            (Some((File::External(reader), url)), Some(graph)) => reader
                .push(chunk, graph, &mut self.store)
                .map_err(about(url)),
            _ => bail!(InvalidArgument, "No file is open."),
        }
    }

    /// Ends the current file. Returns the path of the next file of external data, if one is needed.
    pub fn end_file(&mut self) -> Result<Option<&str>> {
        match self.file.take() {
            Some((File::Graph(reader), url)) => {
                let graph = reader.finish().map_err(Error::from).map_err(about(&url))?;
                if let Some((expected, hash)) = self.checksum.take() {
                    let found: String = hash
                        .finalize()
                        .iter()
                        .map(|byte| format!("{byte:02x}"))
                        .collect();
                    ensure!(
                        found == expected,
                        ChecksumMismatch,
                        "{url} has the sha256 {found}, not {expected}."
                    );
                }
                let fingerprint = graph.fingerprint();
                self.candidates
                    .retain(|model| model.fingerprint == fingerprint);
                if self.candidates.is_empty() {
                    return Err(self.not_compiled("This package was built for other graphs"));
                }
                self.graph = Some(graph);
            }
            Some((File::External(reader), url)) => {
                reader.finish().map_err(Error::from).map_err(about(&url))?
            }
            None => bail!(InvalidArgument, "No file is open."),
        }
        Ok(self.graph.as_ref().and_then(Graph::missing_file))
    }

    /// A hash of all files so far, which tells whether a later load has read the same ones. Unlike SHA-256, it costs
    /// too little to delay a load.
    pub fn content_hash(&self) -> u64 {
        self.content.finish()
    }

    /// Starts the file that `end_file` asked for.
    pub fn begin_file(&mut self, url: &str) -> Result<()> {
        let Some(graph) = &mut self.graph else {
            bail!(InvalidArgument, "The graph has not been read.")
        };
        let reader = ExternalReader::new(graph, &mut self.store).map_err(about(url))?;
        self.file = Some((File::External(reader), url.into()));
        Ok(())
    }

    fn not_compiled(&self, reason: &str) -> Error {
        let url = &self.graph_url;
        let name = url
            .split(['?', '#'])
            .next()
            .and_then(|path| path.rsplit('/').next());
        let file = name
            .filter(|name| name.ends_with(".onnx"))
            .unwrap_or("model.onnx");
        let remedy = format!(
            "Run `onnx-kiln build {file} --out DIR`, with any other models that it should hold"
        );
        Error::new(
            ErrorKind::ModelNotCompiled,
            format!("{url} is not compiled into this package. {reason}. {remedy}."),
        )
    }

    fn choose_model(&self, graph: &Graph) -> Result<&'static Model> {
        self.candidates
            .iter()
            .copied()
            .find(|model| model.changed_constant(graph).is_none())
            .ok_or_else(|| {
                let slot = &graph.slots[self.candidates[0].changed_constant(graph).unwrap_or(0)];
                self.not_compiled(&format!(
                    "Its constant '{}' has another value",
                    graph.names[slot.value]
                ))
            })
    }

    pub async fn finish(mut self, options: LoadOptions, pause: Pause<'_>) -> Result<Session> {
        let complete = self
            .graph
            .take()
            .filter(|graph| self.file.is_none() && graph.missing_file().is_none());
        let Some(graph) = complete else {
            bail!(
                InvalidArgument,
                "Not all of the model's files have been read."
            )
        };
        let model = self.choose_model(&graph)?;

        let Graph {
            inputs,
            outputs,
            nodes,
            slots,
            names,
            ..
        } = graph;
        let mut signature = Signature { inputs, outputs };
        let exposed = model.exposed.iter().map(|&name| Port {
            name: name.into(),
            dtype: Dtype::UNDEFINED,
            shape: None,
        });
        signature.outputs.extend(exposed);
        signature
            .outputs
            .iter_mut()
            .zip(model.output_types)
            .for_each(|(port, dtype)| port.dtype = *dtype);
        for &(input, axis, size) in model.fixed_dims {
            signature.inputs[input]
                .shape
                .iter_mut()
                .for_each(|shape| shape[axis] = Dim::Fixed(size));
        }
        options
            .dims
            .iter()
            .for_each(|(name, size)| signature.fix(name, *size));
        let nodes: Rc<[NodeName]> = nodes
            .into_iter()
            .map(|node| NodeName {
                name: node.name,
                op: node.op,
            })
            .collect();

        let first_input = slots.len();
        let mut frame = vec![None; model.frame_len];
        for (place, slot) in frame.iter_mut().zip(slots) {
            let name = &names[slot.value];
            *place = Some(self.store.value(slot)?.named(name));
        }
        drop(self.store);

        let engine = &self.lease.engine;
        let cx = Context::new(engine, &nodes, frame);
        call!(engine, begin(RunOptions::default()))?;
        let prepared = cx.drive((model.prepare)(&cx), pause).await;
        call!(engine, end().await).and(prepared)?;
        let mut frame = vec![None; model.frame_len];
        model
            .kept
            .iter()
            .for_each(|&position| frame[position as usize] = Some(cx.take(position as usize)));
        drop(cx);

        let session = Session {
            model,
            signature,
            nodes,
            frame,
            first_input,
            capture: options.capture,
            generators: Rc::default(),
            lease: self.lease,
        };
        if call!(session.engine(), needs_warm_up()) {
            session.warm_up(pause).await?;
        }
        Ok(session)
    }
}
