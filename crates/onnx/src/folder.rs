//! Where a model on disk may keep its external data.

use std::path::{Component, Path, PathBuf};

/// The file that `model` means by `location`, or a sentence that says why it cannot be used.
///
/// A model may not name a file outside its own folder. A link may lead where the model's own link leads, as in
/// Hugging Face's cache.
pub fn external_path(model: &Path, location: &str) -> Result<PathBuf, String> {
    let refuse = |why: &str| {
        format!(
            "{} keeps weights in {location:?}, which {why}.",
            model.display()
        )
    };
    if !Path::new(location)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    {
        return Err(refuse("lies outside its folder"));
    }
    let folder = model
        .parent()
        .filter(|folder| *folder != Path::new(""))
        .unwrap_or(Path::new("."));
    let path = folder.join(location);
    let real = path
        .canonicalize()
        .map_err(|_| refuse("is missing. Put that external data beside the model"))?;
    let beside_target = model
        .canonicalize()
        .ok()
        .and_then(|model| model.parent().map(Path::to_owned));
    let is_inside = folder
        .canonicalize()
        .into_iter()
        .chain(beside_target)
        .any(|folder| real.starts_with(folder));
    if is_inside {
        Ok(path)
    } else {
        Err(refuse("is a link out of its folder"))
    }
}
