//! A model's files as they were when it was first loaded, for each time that its host starts again.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use onnx_kiln_onnx::{DropWeights, ReadError, Reader, external_path, read_chunks};
use onnx_kiln_wire::{Code, ErrorKind, ExternalData, Provider, Source};
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::log::log;

pub struct Files {
    graph: Part,
    /// With their locations, as the graph has them.
    data: Vec<(String, Part)>,
}

struct Part {
    path: PathBuf,
    sha256: String,
    /// A file without a name, which nobody else can change and no crash leaves behind. `None` where there was no room.
    copy: Option<File>,
}

/// What a host is told, and what follows in the request's body.
pub struct Sources {
    pub model: Source,
    pub external_data: Vec<ExternalData>,
    pub body: Vec<File>,
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| {
        Error::bad(
            Code::FileUnreadable,
            format!("{} cannot be read: {cause}.", path.display()),
        )
    }
}

fn sha256_of(path: &Path) -> Result<String> {
    let file = File::open(path).map_err(unreadable(path))?;
    let mut hash = Sha256::new();
    read_chunks(file, unreadable(path), |chunk| {
        hash.update(chunk);
        Ok(())
    })?;
    Ok(format!("{:x}", hash.finalize()))
}

/// Another handle on the file, at its start. Handles share that position, so only one may be in use.
fn rewound(file: &File) -> io::Result<File> {
    let mut handle = file.try_clone()?;
    handle.rewind()?;
    Ok(handle)
}

impl Part {
    /// Copies and hashes the file in one pass, and shows `inspect` each chunk.
    fn keep(path: &Path, mut inspect: impl FnMut(&[u8]) -> Result<()>) -> Result<Self> {
        let original = File::open(path).map_err(unreadable(path))?;
        let mut copy = tempfile::tempfile();
        let mut hash = Sha256::new();
        read_chunks(original, unreadable(path), |chunk| {
            if let Ok(file) = &mut copy
                && let Err(cause) = file.write_all(chunk)
            {
                copy = Err(cause);
            }
            hash.update(chunk);
            inspect(chunk)
        })?;
        if let Err(cause) = &copy {
            log(format_args!(
                "{} must stay as it is, since no copy could be kept: {cause}.",
                path.display()
            ));
        }
        Ok(Self {
            path: path.into(),
            sha256: format!("{:x}", hash.finalize()),
            copy: copy.ok(),
        })
    }

    fn open(&self) -> Result<File> {
        self.copy
            .as_ref()
            .map_or_else(|| File::open(&self.path), rewound)
            .map_err(unreadable(&self.path))
    }

    fn check_original(&self) -> Result<()> {
        if sha256_of(&self.path)? == self.sha256 {
            return Ok(());
        }
        let name = self.path.file_name().unwrap_or_default().display();
        Err(Error::bad(
            ErrorKind::ChecksumMismatch,
            format!("{name} has changed. Restore it, or restart the server."),
        ))
    }
}

/// All of these block.
impl Files {
    pub fn served(path: &Path) -> Result<Self> {
        let malformed = |cause: ReadError| {
            Error::bad(
                ErrorKind::from(cause.fault),
                format!("{} {cause}", path.display()),
            )
        };
        let mut reader = Reader::default();
        let graph = Part::keep(path, |chunk| {
            reader.push(chunk, &mut DropWeights).map_err(malformed)
        })?;
        let mut data = Vec::new();
        for location in reader.finish().map_err(malformed)?.missing_files() {
            let beside = external_path(path, location)
                .map_err(|reason| Error::bad(Code::ExternalDataMissing, reason))?;
            data.push((location.to_owned(), Part::keep(&beside, |_| Ok(()))?));
        }
        Ok(Self { graph, data })
    }

    /// A host gets its bytes, and so has no folder to look for external data in.
    pub fn uploaded(bytes: &[u8], sha256: &str) -> Result<Self> {
        let mut copy = tempfile::tempfile().map_err(Error::internal)?;
        copy.write_all(bytes).map_err(Error::internal)?;
        Ok(Self {
            graph: Part {
                path: "upload.onnx".into(),
                sha256: sha256.into(),
                copy: Some(copy),
            },
            data: Vec::new(),
        })
    }

    /// Of the .onnx file.
    pub fn sha256(&self) -> &str {
        &self.graph.sha256
    }

    pub fn sources(&self, provider: Provider) -> Result<Sources> {
        let parts = || std::iter::once(&self.graph).chain(self.data.iter().map(|(_, part)| part));
        // ONNX Runtime takes external data only from beside a named file.
        let takes_copies = provider == Provider::Burn || self.data.is_empty();
        if !takes_copies || parts().any(|part| part.copy.is_none()) {
            parts().try_for_each(Part::check_original)?;
            let model = Source::File(self.graph.path.clone());
            return Ok(Sources {
                model,
                external_data: Vec::new(),
                body: Vec::new(),
            });
        }
        let body = parts().map(Part::open).collect::<Result<Vec<_>>>()?;
        let source = |file: &File| {
            file.metadata()
                .map(|facts| Source::Bytes(facts.len()))
                .map_err(Error::internal)
        };
        let listed = |((path, _), file): (&(String, Part), &File)| {
            Ok(ExternalData {
                path: path.clone(),
                source: source(file)?,
            })
        };
        let external_data = self
            .data
            .iter()
            .zip(&body[1..])
            .map(listed)
            .collect::<Result<_>>()?;
        Ok(Sources {
            model: source(&body[0])?,
            external_data,
            body,
        })
    }
}
