//! Workers in headless Chromium: a package's, and onnxruntime-web's.

use std::cell::Cell;
use std::path::{self, Path};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::driver::Driver;
use super::engine::Engine;
use super::inputs::Conversation;
use super::subject::{Files, Metrics, Subject};
use super::tensor::Tensors;

pub struct Browser {
    driver: Driver,
    exchange_url: String,
    workers: Cell<u32>,
}

/// A worker with a model loaded.
pub struct Worker<'a> {
    browser: &'a Browser,
    id: u32,
    /// From `new Worker` until the model was loaded.
    load_ms: f64,
    is_on_gpu: bool,
    is_peer: bool,
    adapter: Option<String>,
}

/// Whether onnxruntime-web rewrites the graph before it runs it.
#[derive(Clone, Copy, PartialEq)]
pub enum Optimisation {
    On,
    Off,
}

/// A worker that holds a decoder and the inputs of one conversation.
pub struct Generator<'a> {
    worker: Worker<'a>,
    caches: Value,
}

/// How a worker is to load its model.
struct Settings {
    is_on_gpu: bool,
    threads: u32,
    /// As the protocol's `wasmSimd`.
    simd: Value,
    optimisation: Optimisation,
    output_locations: Map<String, Value>,
}

impl Settings {
    fn of_peer(is_on_gpu: bool, threads: u32) -> Self {
        Self {
            is_on_gpu,
            threads,
            simd: true.into(),
            optimisation: Optimisation::On,
            output_locations: Map::new(),
        }
    }

    fn of(engine: &Engine) -> Self {
        let kind = engine.name.strip_prefix("cpu-");
        let kind = kind.map(|rest| rest.trim_end_matches("-threads"));
        Self {
            simd: kind.map_or(false.into(), Value::from),
            ..Self::of_peer(engine.is_gpu(), engine.threads)
        }
    }
}

/// Since the worker started.
#[derive(Deserialize)]
struct GpuCounts {
    dispatches: f64,
    pipelines: f64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Memory {
    wasm_bytes: f64,
    gpu_bytes: f64,
}

/// Fails, saying how to install them, unless the npm packages for a browser and perhaps for its peer are there.
pub fn require_packages(with_peer: bool) -> Result<()> {
    Driver::start()?.call("requirePackages", json!({ "withPeer": with_peer }))
}

impl Browser {
    pub fn start() -> Result<Self> {
        let driver = Driver::start()?;
        let exchange_url = driver.call(
            "publish",
            json!({ "path": driver.exchange(), "writable": true }),
        )?;
        Ok(Self {
            driver,
            exchange_url,
            workers: Cell::new(0),
        })
    }

    fn publish(&self, path: &Path) -> Result<String> {
        self.driver.call(
            "publish",
            json!({ "path": path::absolute(path)?.to_string_lossy() }),
        )
    }

    fn manifest(&self, files: &Files) -> Result<Value> {
        let entry = |path: &String| {
            Ok(json!({ "path": path, "url": self.publish(&files.folder.join(path))? }))
        };
        let external = files
            .external
            .iter()
            .map(entry)
            .collect::<Result<Vec<_>>>()?;
        Ok(json!({ "graphUrl": self.publish(&files.graph)?, "externalData": external }))
    }

    /// Loads the model on exactly this engine build: a fallback to another is an error.
    pub fn open(&self, package: &Path, engine: &Engine, files: &Files) -> Result<Worker<'_>> {
        let url = format!("{}/worker.js", self.publish(package)?);
        let settings = Settings::of(engine);
        let (worker, loaded) = self.load(&url, &settings, files)?;
        let got = &loaded["engine"];
        let is_wanted =
            engine.is_gpu() || (got["simd"] == settings.simd && got["threads"] == engine.threads);
        ensure!(
            is_wanted,
            "The worker chose {got} instead. {}",
            loaded["fallbackReason"].as_str().unwrap_or_default()
        );
        Ok(worker)
    }

    /// Loads the model on onnxruntime-web.
    pub fn open_peer(
        &self,
        is_on_gpu: bool,
        threads: u32,
        optimisation: Optimisation,
        files: &Files,
    ) -> Result<Worker<'_>> {
        let url: String = self.driver.call("peer", Value::Null)?;
        let settings = Settings {
            optimisation,
            ..Settings::of_peer(is_on_gpu, threads)
        };
        let (mut worker, _) = self.load(&url, &settings, files)?;
        worker.is_peer = true;
        Ok(worker)
    }

    /// Loads a decoder through a package's `./ort`, or without one through onnxruntime-web.
    pub fn open_generator(
        &self,
        package: Option<&Path>,
        engine: &Engine,
        files: &Files,
        conversation: &Conversation,
    ) -> Result<Generator<'_>> {
        let (url, mut settings): (String, _) = match package {
            Some(package) => {
                let library = format!("{}/ort.js", self.publish(package)?);
                let url = self
                    .driver
                    .call("inPeersPlace", json!({ "library": library }))?;
                (url, Settings::of(engine))
            }
            None => {
                let url = self.driver.call("peer", Value::Null)?;
                (url, Settings::of_peer(engine.is_gpu(), engine.threads))
            }
        };
        if engine.is_gpu() {
            let caches = conversation.caches.iter();
            let on_gpu = caches.map(|cache| (cache.output.clone(), "gpu-buffer".into()));
            settings.output_locations = on_gpu.collect();
        }
        let (worker, _) = self.load(&url, &settings, files)?;
        for inputs in &conversation.steps {
            let payload = json!({ "id": worker.id, "folder": self.exchange_url });
            let payload = self.driver.with_inputs(payload, inputs)?;
            self.driver.call::<Value>("addStep", payload)?;
        }
        let caches = json!(conversation.caches);
        Ok(Generator { worker, caches })
    }

    fn load(&self, url: &str, settings: &Settings, files: &Files) -> Result<(Worker<'_>, Value)> {
        let id = self.workers.replace(self.workers.get() + 1);
        let mut worker = Worker {
            browser: self,
            id,
            load_ms: 0.0,
            is_on_gpu: settings.is_on_gpu,
            is_peer: false,
            adapter: None,
        };
        let runtime = json!({ "wasmThreads": settings.threads, "wasmSimd": settings.simd });
        let options = json!({
            "executionProvider": if settings.is_on_gpu { "webgpu" } else { "wasm" },
            "graphOptimizationLevel": if settings.optimisation == Optimisation::On { "all" } else { "disabled" },
            "preferredOutputLocation": settings.output_locations,
        });
        let manifest = self.manifest(files)?;
        let request = json!({ "id": id, "worker": url, "runtime": runtime, "manifest": manifest, "options": options });
        let loaded: Value = self.driver.call("open", request)?;
        worker.load_ms = loaded["ms"].as_f64().unwrap_or_default();
        worker.adapter = loaded["engine"].get("adapter").map(|adapter| {
            let words = ["vendor", "architecture"]
                .map(|field| adapter[field].as_str().unwrap_or_default())
                .join(" ");
            format!(
                "{}{}",
                words.trim(),
                if adapter["software"] == true {
                    " (software)"
                } else {
                    ""
                }
            )
        });
        Ok((worker, loaded))
    }
}

impl Generator<'_> {
    fn request(&self) -> Value {
        let Worker { id, browser, .. } = &self.worker;
        json!({ "id": id, "folder": browser.exchange_url, "caches": self.caches })
    }

    /// Goes through the conversation. The caches are left out.
    pub fn last_outputs(&self) -> Result<Tensors> {
        let driver = &self.worker.browser.driver;
        let (outputs, _) = driver.run("generate", self.request(), &Tensors::new())?;
        Ok(outputs)
    }

    /// Goes through the conversation, and gives the milliseconds of each run.
    pub fn time(&self) -> Result<Vec<f64>> {
        self.worker
            .browser
            .driver
            .call("timeGeneration", self.request())
    }
}

impl Worker<'_> {
    fn gpu_counts(&self) -> Result<GpuCounts> {
        self.browser
            .driver
            .call("gpuCounts", json!({ "id": self.id }))
    }
}

impl Subject for Worker<'_> {
    fn load_ms(&self) -> f64 {
        self.load_ms
    }

    fn device(&self) -> Option<String> {
        self.adapter.clone()
    }

    fn run(&mut self, inputs: &Tensors) -> Result<(Tensors, f64)> {
        self.browser.driver.run(
            "run",
            json!({ "id": self.id, "folder": self.browser.exchange_url }),
            inputs,
        )
    }

    fn time(&mut self, ms: f64) -> Result<Vec<f64>> {
        self.browser
            .driver
            .call("time", json!({ "id": self.id, "ms": ms }))
    }

    /// The gzip size of the scripts and wasm that were fetched since the last worker was asked.
    fn code_bytes(&mut self) -> Result<Option<u64>> {
        self.browser.driver.call("takeCodeBytes", Value::Null)
    }

    fn metrics(&mut self, other_inputs: &[&Tensors]) -> Result<Metrics> {
        let mut metrics = Metrics::new();
        if self.is_on_gpu {
            let before = self.gpu_counts()?;
            self.time(0.0)?;
            let GpuCounts {
                dispatches,
                pipelines,
            } = self.gpu_counts()?;
            metrics.extend([
                ("dispatches".into(), dispatches - before.dispatches),
                ("pipelines".into(), pipelines),
            ]);
        }
        if self.is_peer {
            return Ok(metrics);
        }
        let memory: Memory = self
            .browser
            .driver
            .call("stats", json!({ "id": self.id }))?;
        // wasm memory never shrinks, so its size now is its peak.
        metrics.insert("peak_memory_bytes".into(), memory.wasm_bytes);
        if self.is_on_gpu {
            metrics.insert("gpu_bytes".into(), memory.gpu_bytes);
        }
        if self.is_on_gpu && !other_inputs.is_empty() {
            other_inputs
                .iter()
                .try_for_each(|inputs| self.run(inputs).map(drop))?;
            metrics.insert(
                "late_pipelines".into(),
                self.gpu_counts()?.pipelines - metrics["pipelines"],
            );
        }
        Ok(metrics)
    }
}

impl Drop for Worker<'_> {
    fn drop(&mut self) {
        // This fails only if the browser is gone, and the worker with it.
        let _ = self
            .browser
            .driver
            .call::<Value>("close", json!({ "id": self.id }));
    }
}
