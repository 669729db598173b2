//! The flags of a host's commands.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "camelCase")]
pub enum Provider {
    /// The compiled models, and the general engine if the host has it
    Burn,
    /// An installed ONNX Runtime, on the CPU, which `ORT_DYLIB_PATH` names if the system does not find it
    Ort,
}

impl Provider {
    /// In flags, headers and messages.
    pub fn name(self) -> &'static str {
        match self {
            Self::Burn => "burn",
            Self::Ort => "ort",
        }
    }
}

/// `onnx-kiln-host pipe`
#[derive(Debug, clap::Args)]
pub struct Pipe {
    #[arg(long, value_enum, default_value = "burn")]
    pub provider: Provider,
    /// [default: the cores, up to 8]
    #[arg(long)]
    pub threads: Option<NonZeroUsize>,
    /// The most memory that its models may take [default: no limit]
    #[arg(long, value_name = "MIB")]
    pub max_memory_mb: Option<NonZeroU32>,
}

#[derive(Clone, Debug)]
pub struct ServedModel {
    pub name: String,
    pub path: PathBuf,
}

impl ServedModel {
    /// Names each file by its stem.
    pub fn by_stem(paths: Vec<PathBuf>) -> Result<Vec<Self>, String> {
        let mut models = Vec::<Self>::new();
        for path in paths {
            let name = path
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            if let Some(twin) = models.iter().find(|model| model.name == name) {
                let (first, second) = (twin.path.display(), path.display());
                return Err(format!(
                    "{first} and {second} would both be served as '{name}'. Rename one."
                ));
            }
            models.push(Self { name, path });
        }
        Ok(models)
    }
}
