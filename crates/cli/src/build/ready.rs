//! The general engines that come with onnx-kiln's npm package, which a build takes in place of compiling them.

use anyhow::Result;
use tempfile::TempDir;

use super::catalog::{Catalog, General};
use super::engines::Built;
use super::settings::{Build, Settings};
use crate::package::{self, BuiltEngine, EngineFiles};
use crate::tools;

/// `None` unless they are all that the build wants, since the engines of one package must have one build's stamp.
pub fn engines(settings: &Settings, catalog: &Catalog<'_>) -> Result<Option<Built>> {
    let is_plain =
        !catalog.has_compiled() && matches!(catalog.general, Some(General { fuse: true }));
    if !is_plain || settings.builds.iter().any(Build::is_native) {
        return Ok(None);
    }
    let Some(folder) = tools::general_engines()? else {
        return Ok(None);
    };
    let wanted = settings
        .builds
        .iter()
        .flat_map(|build| catalog.engines(build));
    let engine = |(name, _)| BuiltEngine {
        name,
        files: EngineFiles::InPackage(folder.clone()),
    };
    Ok(Some(Built {
        id: package::build_id(&folder)?,
        engines: wanted.map(engine).collect(),
        scratch: TempDir::new()?,
    }))
}
