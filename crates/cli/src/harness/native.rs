//! A package's native host, with one model loaded.

use std::io::{BufReader, Read};
use std::path::{self, Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, fs, thread};

use anyhow::{Context, Result, anyhow};
use onnx_kiln_wire::{self as wire, Device, Provider, Reply, Request, frame, host_path};
use serde::de::DeserializeOwned;

use super::subject::{Files, Metrics, Subject};
use super::tensor::{Tensor, Tensors};

const KEY: &str = "model";
/// ONNX Runtime's threads spin after a run, and would take cores from the next turn.
const ORT_SPIN: Duration = Duration::from_millis(200);

/// A host's own refusal.
#[derive(Debug)]
pub struct Refusal(pub wire::Failure);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Refusal {}

pub struct Host {
    child: Child,
    replies: BufReader<ChildStdout>,
    program: PathBuf,
    provider: Provider,
    threads: u32,
    is_on_gpu: bool,
    load_ms: f64,
    device: String,
    inputs: Tensors,
}

impl Host {
    pub fn open(
        package: &Path,
        provider: Provider,
        device: Device,
        threads: u32,
        files: &Files,
    ) -> Result<Self> {
        let (program, started) = (path::absolute(package.join(host_path()))?, Instant::now());
        let mut command = Command::new(&program);
        command.args(["pipe", "--threads", &threads.to_string()]);
        command.args(["--provider", provider.name()]);
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.with_context(|| format!("Cannot run {}", program.display()))?;
        let replies = BufReader::new(child.stdout.take().expect("piped"));
        let (is_on_gpu, inputs) = (device == Device::Gpu, Tensors::new());
        let mut host = Self {
            child,
            replies,
            program,
            provider,
            threads,
            is_on_gpu,
            load_ms: 0.0,
            device: String::new(),
            inputs,
        };

        let load = wire::Load {
            key: KEY.into(),
            name: files.graph.display().to_string(),
            device,
            model: wire::Source::File(files.graph.clone()),
            external_data: Vec::new(),
            sha256: None,
            free_dimension_overrides: Default::default(),
            refuse_software_gpu: false,
        };
        let (loaded, _) = host.ask::<wire::Loaded>(&Request::Load(load))?;
        (host.device, host.load_ms) = (loaded.device, started.elapsed().as_secs_f64() * 1e3);
        Ok(host)
    }

    /// A run takes the last inputs as its body.
    fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<(T, Vec<u8>)> {
        let inputs = self
            .inputs
            .iter()
            .filter(|_| matches!(request, Request::Run(_)));
        let parts: Vec<&[u8]> = inputs.map(|(_, tensor)| &tensor.bytes[..]).collect();
        let mut body = Vec::new();
        let reply = frame::write(self.child.stdin.as_mut().expect("piped"), request, &parts)
            .and_then(|()| frame::read_head(&mut self.replies))
            .and_then(|(reply, len)| {
                (&mut self.replies)
                    .take(len)
                    .read_to_end(&mut body)
                    .map(|_| reply)
            });
        match reply {
            Err(cause) => {
                let _ = self.child.kill();
                Err(anyhow!(cause).context(format!(
                    "The native host has stopped ({})",
                    self.child.wait()?
                )))
            }
            Ok(reply) => match reply? {
                Reply::Ok(result) => Ok((result, body)),
                Reply::Error(failure) => Err(Refusal(failure).into()),
            },
        }
    }

    fn repeat(&mut self, measure: Option<wire::Measure>) -> Result<(wire::Ran, Vec<u8>)> {
        let describe = |(name, Tensor { dtype, dims, bytes }): &(String, Tensor)| wire::Tensor {
            name: name.clone(),
            r#type: dtype.name().into(),
            dims: dims.iter().map(|&size| size as u64).collect(),
            bytes: bytes.len() as u64,
        };
        let inputs = self.inputs.iter().map(describe).collect();
        self.ask(&Request::Run(wire::Run {
            key: KEY.into(),
            inputs,
            outputs: None,
            measure,
        }))
    }
}

impl Subject for Host {
    fn load_ms(&self) -> f64 {
        self.load_ms
    }

    fn device(&self) -> Option<String> {
        Some(self.device.clone())
    }

    fn run(&mut self, inputs: &Tensors) -> Result<(Tensors, f64)> {
        self.inputs.clone_from(inputs);
        let started = Instant::now();
        let (ran, body) = self.repeat(None)?;
        let (ms, mut rest) = (started.elapsed().as_secs_f64() * 1e3, &body[..]);
        let output = |wire::Tensor {
                          name,
                          r#type,
                          dims,
                          bytes,
                      }| {
            let bytes = rest
                .split_off(..bytes as usize)
                .context("The native host's reply ends early")?;
            Tensor::output(
                name,
                &r#type,
                dims.iter().map(|&size| size as usize).collect(),
                bytes.to_vec(),
            )
        };
        Ok((
            ran.outputs.into_iter().map(output).collect::<Result<_>>()?,
            ms,
        ))
    }

    fn time(&mut self, ms: f64) -> Result<Vec<f64>> {
        let (ran, _) = self.repeat(Some(wire::Measure { runs: 100_000, ms }))?;
        if self.provider == Provider::Ort && self.threads > 1 {
            thread::sleep(ORT_SPIN);
        }
        Ok(ran.times_ms)
    }

    /// Of the program as it lies on disk. ONNX Runtime is not in it.
    fn code_bytes(&mut self) -> Result<Option<u64>> {
        Ok(if self.provider == Provider::Burn {
            Some(fs::metadata(&self.program)?.len())
        } else {
            None
        })
    }

    fn metrics(&mut self, _: &[&Tensors]) -> Result<Metrics> {
        let (stats, _) = self.ask::<wire::Stats>(&Request::Stats)?;
        // ONNX Runtime allocates on a heap of its own.
        let known = [
            (
                "peak_memory_bytes",
                stats.peak_bytes,
                self.provider == Provider::Burn,
            ),
            ("gpu_bytes", stats.gpu_bytes, self.is_on_gpu),
        ];
        Ok(known
            .into_iter()
            .filter(|metric| metric.2)
            .map(|(name, bytes, _)| (name.into(), bytes as f64))
            .collect())
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // Waiting closes its input, at which it ends.
        let _ = self.child.wait();
    }
}
