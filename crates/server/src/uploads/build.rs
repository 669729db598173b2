//! From an uploaded file to a loaded model, in a host of its own.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use axum::body::Bytes;
use axum::http::StatusCode;
use onnx_kiln_onnx::Reader;
use onnx_kiln_wire::{Loaded, Provider, ServeOptions};
use tempfile::TempDir;
use tokio::process::Command;

use crate::error::{Error, Result};
use crate::hosts::{Files, Group, Host, Model};
use crate::scheduler::{Scheduler, Work};
use crate::tenant::Tenant;
use crate::units::seconds;

const FILE: &str = "upload.onnx";
const PACKAGE: &str = "package";

#[derive(Clone, PartialEq)]
pub struct Key {
    pub tenant: Tenant,
    pub provider: Provider,
    /// In lower case.
    pub sha256: String,
}

pub struct Upload {
    pub model: Arc<Model>,
    pub signature: Loaded,
}

pub struct Builder {
    /// The program that holds the served models.
    pub host: PathBuf,
    pub compiler: OsString,
    pub options: ServeOptions,
    pub scheduler: Arc<Scheduler>,
}

impl Builder {
    pub async fn build(&self, key: &Key, bytes: Bytes) -> Result<Upload> {
        let folder = Arc::new(TempDir::with_prefix("onnx-kiln-upload-").map_err(Error::internal)?);
        let (file, content) = (folder.path().join(FILE), bytes.clone());
        self.scheduler
            .chore(move || std::fs::write(file, content).map_err(Error::internal))
            .await?;

        // The server's own program takes all that `ort` runs, and a fine-tune of a served model. It is also the first to
        // read the file, so one that exhausts a reader does not do so in this process.
        match self.load(key, &self.host, &folder).await {
            Err(error) if error.code == "model-not-compiled" && key.provider == Provider::Burn => {}
            Err(error) if error.code == "external-data-missing" => return Err(external_data()),
            loaded => return loaded,
        }
        let turn = self.scheduler.turn(key.tenant, Work::Compile).await;
        self.scheduler
            .chore(move || refuse_external_data(&bytes))
            .await?;
        self.compile(folder.path()).await?;
        drop(turn);
        self.load(
            key,
            &folder
                .path()
                .join(PACKAGE)
                .join(onnx_kiln_wire::host_path()),
            &folder,
        )
        .await
    }

    async fn load(&self, key: &Key, program: &Path, folder: &Arc<TempDir>) -> Result<Upload> {
        let host = Host::new(
            program,
            key.provider,
            &self.options,
            Some(self.options.upload_memory_mb),
        );
        let files = Arc::new(Files::uploaded(&folder.path().join(FILE), &key.sha256)?);
        let model = Model::new(host, "The upload", files, Some(folder.clone()));
        let _turn = self.scheduler.turn(key.tenant, Work::Run).await;
        Ok(Upload {
            signature: model.load().await?,
            model,
        })
    }

    async fn compile(&self, folder: &Path) -> Result<()> {
        let log = folder.join("build.log");
        let mut command = Command::new(&self.compiler);
        command
            .arg("build")
            .arg(folder.join(FILE))
            .args(["--engines", "native", "--out"])
            .arg(folder.join(PACKAGE));
        // What a killed compiler leaves behind then goes with the folder.
        command.env("TMPDIR", folder);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(std::fs::File::create(&log).map_err(Error::internal)?);
        let cannot_start = |error| {
            Error::internal(format_args!(
                "cannot start {}: {error}",
                self.compiler.display()
            ))
        };
        let mut compiler = Group::spawn(&mut command).map_err(cannot_start)?;

        let limit = self.options.upload_timeout;
        let Ok(status) = tokio::time::timeout(seconds(limit), compiler.0.wait()).await else {
            compiler.kill();
            compiler.0.wait().await.map_err(Error::internal)?;
            let message = format!(
                "Compiling the upload was stopped at the time limit of {limit} s (--upload-timeout)."
            );
            return Err(Error::time_limit(message));
        };
        let status = status.map_err(Error::internal)?;
        if status.success() {
            return Ok(());
        }
        let log = String::from_utf8_lossy(&tokio::fs::read(log).await.map_err(Error::internal)?)
            .into_owned();
        let log = log.replace(
            &format!("{}{}", folder.display(), std::path::MAIN_SEPARATOR),
            "",
        );
        let cause = log
            .split_once("error: ")
            .map_or(&*log, |(_, cause)| cause)
            .trim();
        let message = format!("The upload did not compile ({status}). {cause}");
        Err(Error::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            "compile-failed",
            message,
        ))
    }
}

/// The compiler would read such data from this machine's files.
fn refuse_external_data(file: &[u8]) -> Result<()> {
    let graph = Reader::read(file)
        .map_err(|error| Error::bad("model-malformed", format!("The upload {error}")))?;
    graph
        .missing_file()
        .map_or(Ok(()), |_| Err(external_data()))
}

fn external_data() -> Error {
    let message = "The upload refers to external data, but may read no file of the server. Save it as one .onnx file.";
    Error::bad("external-data-missing", message)
}
