//! `onnx-kiln-host pipe`: answers frames from standard input until it ends.

use std::collections::HashMap;
use std::io::{self, BufWriter, ErrorKind, Read, Take, Write};
use std::num::NonZeroUsize;
use std::thread;

use anyhow::{Context, bail};
use cap::Cap;
use mimalloc::MiMalloc;
use onnx_kiln::{Elements, Model, memory};
use onnx_kiln_wire::{Device, Hello, Load, Pipe, Provider, Reply, Request, Run, Stats, VERSION, frame};
use ort::environment::Environment;

use serde_json::{Value, json};

use crate::devices::{Devices, default_threads};
use crate::fault::{Fault, Result};
use crate::files::Files;
use crate::session::Session;
use crate::{compiled, panics, reference};

/// glibc's allocator hands large buffers back to the system after each run, and the next one faults them in again.
/// `Cap` is here for its count of the peak.
#[global_allocator]
static HEAP: Cap<MiMalloc> = Cap::new(MiMalloc, usize::MAX);

/// Shader compilers recurse deeply, and Windows gives the main thread only 1 MiB.
const STACK_BYTES: usize = 64 << 20;
const MOST_THREADS: usize = 256;

pub fn run(flags: &Pipe, models: &'static [&'static Model]) -> anyhow::Result<()> {
    let (provider, threads) = (flags.provider, flags.threads.map_or_else(default_threads, NonZeroUsize::get));
    anyhow::ensure!(threads <= MOST_THREADS, "--threads is {threads}, past the limit of {MOST_THREADS}.");
    panics::watch();
    let answer = move || Host::new(provider, threads, models).answer_all(io::stdin().lock(), io::stdout().lock());
    let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(answer)?;
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

struct Host {
    provider: Provider,
    threads: usize,
    models: &'static [&'static Model],
    // Ahead of the devices and of ONNX Runtime, so that they drop first.
    sessions: HashMap<String, Session>,
    devices: Devices,
    ort: Option<Environment>,
}

impl Host {
    fn new(provider: Provider, threads: usize, models: &'static [&'static Model]) -> Self {
        Self { provider, threads, models, sessions: HashMap::new(), devices: Devices::new(threads), ort: None }
    }

    fn answer_all(&mut self, mut input: impl Read, output: impl Write) -> anyhow::Result<()> {
        let mut output = BufWriter::new(output);
        loop {
            let (request, body_bytes) = match frame::read_head(&mut input) {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
                head => head.context("The input is not a stream of frames")?,
            };
            let mut body = (&mut input).take(body_bytes);
            let is_on_gpu = request.as_ref().is_ok_and(|request| self.uses_gpu(request));
            let request = request.map_err(|cause| Fault::new("invalid-argument", format!("Bad request: {cause}.")));
            let answer = panics::catch(|| self.answer(request?, &mut body));
            io::copy(&mut body, &mut io::sink())?;

            let fatal = answer.as_ref().is_err_and(|fault| is_on_gpu && fault.spoils_gpu());
            let (reply, parts) = match answer {
                Ok((result, parts)) => (Reply::Ok(result), parts),
                Err(fault) => (Reply::Error(fault.into_failure(fatal)), Vec::new()),
            };
            match frame::write(&mut output, &reply, &parts.iter().map(Elements::as_bytes).collect::<Vec<_>>()) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
                written => written?,
            }
            if fatal {
                // A lost device may never finish what dropping a session waits for.
                std::mem::forget(std::mem::replace(self, Self::new(self.provider, self.threads, self.models)));
                bail!("The GPU failed, so this host stops.");
            }
        }
    }

    fn uses_gpu(&self, request: &Request) -> bool {
        match request {
            Request::Load(load) => load.device == Device::Gpu,
            Request::Run(Run { key, .. }) | Request::Release { key } => {
                self.sessions.get(key).is_some_and(Session::is_on_gpu)
            }
            Request::Hello | Request::Stats => false,
        }
    }

    fn answer(&mut self, request: Request, body: &mut Take<impl Read>) -> Result<(Value, Vec<Elements>)> {
        let result = match request {
            Request::Hello => {
                self.ort()?;
                json!(Hello { version: VERSION, threads: self.threads })
            }
            Request::Load(load) => {
                let session = self.load(&load, body)?;
                json!(self.sessions.entry(load.key).insert_entry(session).get().describe())
            }
            Request::Run(run) => {
                let Some(session) = self.sessions.get_mut(&run.key) else {
                    return Err(Fault::new("session-unknown", format!("No session has the key '{}'.", run.key)));
                };
                let mut bytes = memory::zeroed(usize::try_from(body.limit()).unwrap_or(usize::MAX))?;
                body.read_exact(&mut bytes).map_err(|_| Fault::new("input-length", "The request ends early."))?;
                return session.run(&run, &bytes).map(|(ran, parts)| (json!(ran), parts));
            }
            Request::Release { key } => {
                self.sessions.remove(&key);
                Value::Null
            }
            Request::Stats => {
                json!(Stats { peak_bytes: HEAP.max_allocated() as u64, gpu_bytes: self.devices.gpu_bytes() })
            }
        };
        Ok((result, Vec::new()))
    }

    /// ONNX Runtime, where it is this host's provider.
    fn ort(&mut self) -> Result<Option<Environment>> {
        if self.provider == Provider::Ort && self.ort.is_none() {
            self.ort = Some(reference::start()?);
        }
        Ok(self.ort.clone())
    }

    fn load(&mut self, load: &Load, body: &mut dyn Read) -> Result<Session> {
        let files = Files::new(load, body);
        match self.ort()? {
            Some(environment) => reference::load(&environment, self.threads, load, files),
            None => compiled::load(self.models, self.devices.open(load)?, load, files),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replies(requests: &[(Value, &[u8])]) -> Vec<Value> {
        let (mut input, mut output) = (Vec::new(), Vec::new());
        requests.iter().for_each(|(request, body)| frame::write(&mut input, request, &[body]).unwrap());
        Host::new(Provider::Burn, 1, &[]).answer_all(&input[..], &mut output).unwrap();
        let mut output = &output[..];
        std::iter::from_fn(|| frame::read_head(&mut output).ok().map(|(reply, _)| reply.unwrap())).collect()
    }

    #[test]
    fn a_refused_request_leaves_the_stream_in_step() {
        let load = |model| json!({ "op": "load", "key": "k", "name": "m.onnx", "device": "cpu", "model": model });
        let page = [&b"<!DOCTYPE html><html>"[..], &[b' '; 1 << 20]].concat();
        let replies = replies(&[
            (json!({ "op": "dance" }), b"steps"),
            (load(json!({ "bytes": page.len() })), &page),
            (load(json!({ "file": "no/such/file.onnx" })), b""),
            (json!({ "op": "run", "key": "k", "inputs": [] }), b"stray"),
            (json!({ "op": "release", "key": "k" }), b""),
            (json!({ "op": "hello" }), b""),
        ]);
        let codes: Vec<_> = replies[..4].iter().map(|reply| &reply["error"]["code"]).collect();
        assert_eq!(codes, ["invalid-argument", "model-html", "file-unreadable", "session-unknown"]);
        assert_eq!(replies[4..], [json!({ "ok": null }), json!({ "ok": { "version": 1, "threads": 1 } })]);
    }
}
