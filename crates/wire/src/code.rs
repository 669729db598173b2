//! The `code` of a failure. docs/errors.md explains each.

use std::fmt;

use onnx_kiln_plan::ErrorKind;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    // Of a host, and of a server.
    ExternalDataMissing,
    FileUnreadable,
    Panic,
    ProviderUnavailable,
    SessionUnknown,

    // Of a server alone.
    CompileFailed,
    HostCrashed,
    HostForbidden,
    Internal,
    ModelUnknown,
    OriginForbidden,
    QueueFull,
    SpecMissing,
    TimeLimit,
    Unauthorized,
    UnknownOperation,
    UploadsDisabled,

    /// One that every engine has.
    #[serde(untagged, with = "by_code")]
    Engine(ErrorKind),
}

impl From<ErrorKind> for Code {
    fn from(kind: ErrorKind) -> Self {
        Self::Engine(kind)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

mod by_code {
    use onnx_kiln_plan::ErrorKind;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(kind: &ErrorKind, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(kind.code())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<ErrorKind, D::Error> {
        let code = String::deserialize(from)?;
        ErrorKind::from_code(&code).ok_or_else(|| Error::custom(format!("unknown code '{code}'")))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_code_is_one_string_in_frames_and_in_logs() {
        let of_engines = ErrorKind::ALL
            .iter()
            .map(|&kind| (Code::from(kind), kind.code()));
        for (code, text) in of_engines.chain([(Code::FileUnreadable, "file-unreadable")]) {
            assert_eq!(code.to_string(), text);
            assert_eq!(json!(code), text);
            assert_eq!(Code::deserialize(json!(text)).unwrap(), code);
        }
    }
}
