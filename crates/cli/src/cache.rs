//! The per-user cache, and the checkout or installed package that this program belongs to.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, io};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

/// Each shelf is trimmed to its size, least recently used entries first.
const SHELVES: [(&str, u64); 3] = [("engines", 2 << 30), ("models", 8 << 30), ("cli", 1 << 30)];
/// Entries used this recently are kept whatever their size, since another process may be reading them.
const GRACE: Duration = Duration::from_secs(3600);
const USED: &str = "used";

/// The folder that holds the runtime's source and `wasm-pack.toml`.
pub fn root() -> PathBuf {
    let compiled_in = || {
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .ancestors()
            .nth(2)
            .expect("in crates/")
            .to_owned()
    };
    env::var_os("ONNX_KILN_ROOT").map_or_else(compiled_in, PathBuf::from)
}

pub struct Cache(PathBuf);

impl Cache {
    pub fn open() -> Result<Self> {
        let dir = env::var_os("ONNX_KILN_CACHE")
            .context("ONNX_KILN_CACHE is not set. Run `npx onnx-kiln`.")?;
        Ok(Self(dir.into()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn target(&self) -> PathBuf {
        self.0.join("target")
    }

    /// An entry's folder, created if need be and marked as used.
    pub fn entry(&self, shelf: &str, key: &str) -> Result<PathBuf> {
        let dir = self.0.join(shelf).join(key);
        fs::create_dir_all(&dir)
            .and_then(|()| File::create(dir.join(USED))?.set_modified(SystemTime::now()))
            .with_context(|| format!("Cannot write to the cache at {}", dir.display()))?;
        Ok(dir)
    }

    /// Keeps an entry from being trimmed, until the file is closed in every process that inherits it.
    pub fn claim(&self, shelf: &str, key: &str) -> Result<File> {
        let file = File::open(self.entry(shelf, key)?.join(USED))?;
        file.lock_shared()?;
        Ok(file)
    }

    /// Waits for a lock, which is held until the file is dropped or the process dies.
    pub fn lock(&self, name: &str) -> Result<File> {
        let file = File::create(self.0.join(format!("{name}.flock")))?;
        if file.try_lock().is_err() {
            eprintln!("Waiting for another onnx-kiln to finish its {name}.");
            file.lock()?;
        }
        Ok(file)
    }

    pub fn trim(&self) {
        for (shelf, limit) in SHELVES {
            // A shelf may not exist yet, or another process may be trimming it; neither should fail a build.
            let _ = trim(&self.0.join(shelf), limit);
        }
    }
}

fn trim(shelf: &Path, limit: u64) -> io::Result<()> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(shelf)? {
        let dir = entry?.path();
        let used = fs::metadata(dir.join(USED))
            .or_else(|_| fs::metadata(&dir))?
            .modified()?;
        entries.push((used.elapsed().unwrap_or_default(), dir));
    }
    entries.sort();
    let mut total = 0;
    for (age, dir) in entries {
        total += files_under(&dir)?
            .iter()
            .filter_map(|file| fs::metadata(file).ok())
            .map(|m| m.len())
            .sum::<u64>();
        let is_claimed = || File::open(dir.join(USED)).is_ok_and(|used| used.try_lock().is_err());
        if total > limit && age > GRACE && !is_claimed() {
            fs::remove_dir_all(dir)?;
        }
    }
    Ok(())
}

/// All files at or below `path`, sorted.
pub fn files_under(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        files.extend(files_under(&entry?.path())?);
    }
    files.sort();
    Ok(files)
}

/// A short name for a sequence of byte strings.
pub fn key(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_le_bytes());
        hash.update(part);
    }
    hash.finalize()[..8]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trimming_drops_the_oldest_entries_but_none_in_recent_use() {
        let shelf = tempfile::tempdir().unwrap();
        for (name, minutes) in [("now", 0), ("recent", 30), ("old", 120), ("oldest", 600)] {
            let dir = shelf.path().join(name);
            fs::create_dir(&dir).unwrap();
            fs::write(dir.join("data"), [0; 100]).unwrap();
            let used = SystemTime::now() - Duration::from_secs(minutes * 60);
            File::create(dir.join(USED))
                .unwrap()
                .set_modified(used)
                .unwrap();
        }
        let left = |limit| {
            trim(shelf.path(), limit).unwrap();
            ["now", "recent", "old", "oldest"].map(|name| shelf.path().join(name).exists())
        };
        assert_eq!(left(400), [true; 4]);
        assert_eq!(left(399), [true, true, true, false]);
        let claim = File::open(shelf.path().join("old").join(USED)).unwrap();
        claim.lock_shared().unwrap();
        assert_eq!(left(0), [true, true, true, false]);
        drop(claim);
        assert_eq!(left(0), [true, true, false, false]);
    }

    #[test]
    fn keys_tell_where_parts_end() {
        assert_ne!(key(["ab", "c"]), key(["a", "bc"]));
    }
}
