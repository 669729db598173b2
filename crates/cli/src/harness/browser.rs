//! Headless Chromium, driven through js/harness.

use std::cell::{Cell, RefCell};
use std::io::{BufRead, BufReader, Write};
use std::path::{self, Path};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use onnx_kiln_onnx::Dtype;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Engine;
use super::tensor::{Tensor, Tensors};
use crate::cache;

pub struct Browser {
    node: RefCell<(Child, BufReader<ChildStdout>)>,
    /// Tensors cross as files in this folder.
    exchange: TempDir,
    exchange_url: String,
    workers: Cell<u32>,
}

/// A worker with a model loaded.
pub struct Worker<'a> {
    browser: &'a Browser,
    id: u32,
    /// From `new Worker` until the model was loaded.
    pub load_ms: f64,
    /// The GPU, as its adapter describes itself.
    pub adapter: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    name: String,
    r#type: String,
    dims: Vec<usize>,
    file: String,
}

/// Since the worker started.
#[derive(Clone, Copy, Deserialize)]
pub struct GpuCounts {
    pub dispatches: u64,
    pub pipelines: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Memory {
    pub wasm_bytes: u64,
    pub gpu_bytes: u64,
}

impl Browser {
    pub fn start() -> Result<Self> {
        let script = cache::root().join("dist/harness/main.js");
        ensure!(script.is_file(), "{} is missing. Run `npm run build:js`.", script.display());
        let mut node = Command::new(env::var_os("ONNX_KILN_NODE").unwrap_or("node".into()));
        let mut child =
            node.arg(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context("Cannot run Node")?;
        let replies = BufReader::new(child.stdout.take().expect("piped"));
        let node = RefCell::new((child, replies));
        let mut browser = Self { node, exchange: TempDir::new()?, exchange_url: String::new(), workers: Cell::new(0) };
        browser.exchange_url = browser.call("publish", json!({ "path": browser.exchange.path(), "writable": true }))?;
        Ok(browser)
    }

    fn call<T: DeserializeOwned>(&self, operation: &str, payload: Value) -> Result<T> {
        let (child, replies) = &mut *self.node.borrow_mut();
        let request = format!("{}\n", json!({ "operation": operation, "payload": payload }));
        let mut line = String::new();
        let sent = child.stdin.as_mut().expect("piped").write_all(request.as_bytes());
        ensure!(sent.is_ok() && replies.read_line(&mut line)? > 0, "The process that drives the browser has stopped.");
        let mut reply: Value = serde_json::from_str(&line)?;
        if let Some(error) = reply["error"].as_str() {
            bail!("{error}");
        }
        Ok(serde_json::from_value(reply["result"].take())?)
    }

    fn publish(&self, path: &Path) -> Result<String> {
        self.call("publish", json!({ "path": path::absolute(path)?.to_string_lossy() }))
    }

    /// The protocol's manifest for a graph, and for its external data, which lies in `folder`.
    pub fn manifest(&self, graph: &Path, folder: &Path, external: &[String]) -> Result<Value> {
        let entry = |path: &String| Ok(json!({ "path": path, "url": self.publish(&folder.join(path))? }));
        let external = external.iter().map(entry).collect::<Result<Vec<_>>>()?;
        Ok(json!({ "graphUrl": self.publish(graph)?, "externalData": external }))
    }

    /// Loads the model on exactly this engine build: a fallback to another is an error.
    pub fn open(&self, package: &Path, engine: &Engine, manifest: &Value) -> Result<Worker<'_>> {
        let kind = engine.name.strip_prefix("cpu-").map(|rest| rest.trim_end_matches("-threads"));
        let simd = kind.map_or(json!(false), Value::from);
        let runtime = json!({ "wasmThreads": engine.threads, "wasmSimd": simd });
        let (worker, loaded) =
            self.load(&format!("{}/worker.js", self.publish(package)?), engine, runtime, manifest)?;
        let got = &loaded["engine"];
        let is_wanted = engine.is_gpu() || (got["simd"] == simd && got["threads"] == engine.threads);
        ensure!(is_wanted, "The worker chose {got} instead. {}", loaded["fallbackReason"].as_str().unwrap_or_default());
        Ok(worker)
    }

    /// Loads the model on onnxruntime-web, with the provider and threads of `like`.
    pub fn open_peer(&self, like: &Engine, manifest: &Value) -> Result<Worker<'_>> {
        let url: String = self.call("peer", Value::Null)?;
        Ok(self.load(&url, like, json!({ "wasmThreads": like.threads }), manifest)?.0)
    }

    fn load(&self, url: &str, engine: &Engine, runtime: Value, manifest: &Value) -> Result<(Worker<'_>, Value)> {
        let id = self.workers.replace(self.workers.get() + 1);
        let mut worker = Worker { browser: self, id, load_ms: 0.0, adapter: None };
        let options = json!({ "executionProvider": if engine.is_gpu() { "webgpu" } else { "wasm" } });
        let request = json!({ "id": id, "worker": url, "runtime": runtime, "manifest": manifest, "options": options });
        let loaded: Value = self.call("open", request)?;
        worker.load_ms = loaded["ms"].as_f64().unwrap_or_default();
        worker.adapter = loaded["engine"].get("adapter").map(|adapter| {
            let words = ["vendor", "architecture"].map(|field| adapter[field].as_str().unwrap_or_default()).join(" ");
            format!("{}{}", words.trim(), if adapter["software"] == true { " (software)" } else { "" })
        });
        Ok((worker, loaded))
    }

    /// The gzip size of the scripts and wasm fetched since the last call.
    pub fn take_code_bytes(&self) -> Result<u64> {
        self.call("takeCodeBytes", Value::Null)
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Waiting closes its input, at which it closes the browser and ends.
        let _ = self.node.get_mut().0.wait();
    }
}

impl Worker<'_> {
    /// The outputs, and the round trip's milliseconds.
    pub fn run(&self, inputs: &Tensors) -> Result<(Tensors, f64)> {
        #[derive(Deserialize)]
        struct Reply {
            outputs: Vec<Stored>,
            ms: f64,
        }
        let folder = self.browser.exchange.path();
        let mut stored = Vec::new();
        for (name, tensor) in inputs {
            let file = format!("input-{}", stored.len());
            fs::write(folder.join(&file), &tensor.bytes)?;
            stored.push(Stored {
                name: name.clone(),
                r#type: tensor.dtype.name().into(),
                dims: tensor.dims.clone(),
                file,
            });
        }
        let request = json!({ "id": self.id, "folder": self.browser.exchange_url, "inputs": stored });
        let Reply { outputs, ms } = self.browser.call("run", request)?;
        let read = |Stored { name, r#type, dims, file }| {
            let dtype =
                Dtype::from_wire(&r#type).with_context(|| format!("The output '{name}' has the type {type}"))?;
            Ok((name, Tensor { dtype, dims, bytes: fs::read(folder.join(file))? }))
        };
        Ok((outputs.into_iter().map(read).collect::<Result<_>>()?, ms))
    }

    /// Repeats the last run, at least once and for `ms`, and returns each round trip's milliseconds.
    pub fn time(&self, ms: f64) -> Result<Vec<f64>> {
        self.browser.call("time", json!({ "id": self.id, "ms": ms }))
    }

    pub fn gpu_counts(&self) -> Result<GpuCounts> {
        self.browser.call("gpuCounts", json!({ "id": self.id }))
    }

    pub fn memory(&self) -> Result<Memory> {
        self.browser.call("stats", json!({ "id": self.id }))
    }
}

impl Drop for Worker<'_> {
    fn drop(&mut self) {
        // This fails only if the browser is gone, and the worker with it.
        let _ = self.browser.call::<Value>("close", json!({ "id": self.id }));
    }
}
