use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Empty,
    Html,
    LfsPointer,
    Truncated,
    Malformed,
    Limit,
    OutOfMemory,
}

/// Why a file cannot be read. It displays as the rest of a sentence that begins with the file's name.
#[derive(Clone, Debug)]
pub struct ReadError {
    pub fault: Fault,
    detail: String,
}

impl ReadError {
    pub(crate) fn new(fault: Fault, detail: impl Into<String>) -> Self {
        Self {
            fault,
            detail: detail.into(),
        }
    }

    pub(crate) fn malformed(detail: impl Into<String>) -> Self {
        Self::new(Fault::Malformed, detail)
    }

    /// Recognises what hosts and checkouts hand out in place of a model, by its first bytes.
    pub(crate) fn sniff(head: &[u8]) -> Option<Self> {
        let text = head
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(head)
            .trim_ascii_start()
            .to_ascii_lowercase();
        if text.starts_with(b"version https://git-lfs") {
            return Some(Self::new(Fault::LfsPointer, ""));
        }
        let tags = [
            "<!doctype",
            "<html",
            "<head",
            "<body",
            "<!--",
            "<meta",
            "<script",
            "<title",
        ];
        tags.iter()
            .any(|tag| text.starts_with(tag.as_bytes()))
            .then(|| Self::new(Fault::Html, ""))
    }

    /// Names the format of a file that did not parse, if it is one that people mistake for ONNX.
    pub(crate) fn other_format(head: &[u8]) -> Option<Self> {
        let format = match head {
            [0x1f, 0x8b, ..] => "gzip data; unpack it, or serve it with Content-Encoding",
            [b'P', b'K', 3, 4, ..] => "a zip archive, such as a PyTorch checkpoint",
            [_, _, _, _, b'O', b'R', b'T', b'M', ..] => "in ONNX Runtime's .ort format",
            [_, _, _, _, b'T', b'F', b'L', b'3', ..] => "a TensorFlow Lite model",
            [b'G', b'G', b'U', b'F', ..] => "a GGUF file",
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => "a safetensors file",
            [b'{' | b'[' | b'<', ..] => "text, perhaps an error from the server",
            _ => return None,
        };
        Some(Self::malformed(format!("it is {format}")))
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let detail = &self.detail;
        match self.fault {
            Fault::Empty => f.write_str("is empty."),
            Fault::Html => f.write_str(
                "is an HTML page, not a model. Check the URL, or the server's fallback route.",
            ),
            Fault::LfsPointer => {
                f.write_str("is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
            }
            Fault::Truncated => write!(f, "is truncated: {detail}. Download or upload it again."),
            Fault::Malformed => write!(f, "is not a valid ONNX model: {detail}."),
            Fault::Limit => write!(f, "is past a limit: {detail}."),
            Fault::OutOfMemory => write!(f, "does not fit in memory: {detail}."),
        }
    }
}

impl std::error::Error for ReadError {}
