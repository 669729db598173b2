//! The `--out` folder. A list kept in it says which files are ours; no other file is replaced or removed.

use std::collections::BTreeSet;
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

const LIST: &str = ".onnx-kiln-files.json";
const STAGING: &str = ".onnx-kiln-staging";

#[derive(Serialize, Deserialize)]
struct List {
    version: u32,
    files: BTreeSet<String>,
}

pub struct Output(PathBuf);

impl Output {
    /// Refuses the folder at once if it is some other project's.
    pub fn open(dir: &Path) -> Result<Self> {
        ensure!(
            dir.is_dir() || !dir.exists(),
            "{} is a file, but --out names a folder.",
            dir.display()
        );
        let output = Self(dir.to_owned());
        output.check_free(&output.owned()?, ["package.json", "index.js", "worker.js"])?;
        Ok(output)
    }

    /// Puts `files` in place of the previous package's. All are written aside first, so that a failure or an
    /// interruption before the closing renames leaves that package as it was.
    pub fn replace(&self, files: &[(String, Vec<u8>)]) -> Result<()> {
        let old = self.owned()?;
        let new: BTreeSet<String> = files.iter().map(|(name, _)| name.clone()).collect();
        self.check_free(&old, new.iter().map(String::as_str))?;
        let staging = self.0.join(STAGING);
        let result = self.stage_and_swap(&staging, files, &old, new);
        let _ = fs::remove_dir_all(staging);
        result.with_context(|| format!("Cannot write the package to {}", self.0.display()))
    }

    fn stage_and_swap(
        &self,
        staging: &Path,
        files: &[(String, Vec<u8>)],
        old: &BTreeSet<String>,
        new: BTreeSet<String>,
    ) -> Result<()> {
        // An interrupted build may have left it.
        let _ = fs::remove_dir_all(staging);
        fs::create_dir_all(staging)?;
        for (index, (name, bytes)) in files.iter().enumerate() {
            let mut options = fs::OpenOptions::new();
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(
                &mut options,
                if *name == onnx_kiln_wire::host_path() {
                    0o777
                } else {
                    0o666
                },
            );
            options
                .write(true)
                .create_new(true)
                .open(staging.join(index.to_string()))?
                .write_all(bytes)?;
            fs::create_dir_all(self.0.join(name).parent().expect("a file in the folder"))?;
        }
        // Claimed before they appear, so that the next build can replace them wherever this one stops.
        self.record(staging, old | &new)?;
        for (index, (name, _)) in files.iter().enumerate() {
            fs::rename(staging.join(index.to_string()), self.0.join(name))?;
        }
        for stale in old
            .difference(&new)
            .map(|name| self.0.join(name))
            .filter(|path| path.is_file())
        {
            fs::remove_file(stale)?;
        }
        self.record(staging, new)
    }

    fn record(&self, staging: &Path, files: BTreeSet<String>) -> Result<()> {
        fs::write(
            staging.join(LIST),
            serde_json::to_string_pretty(&List { version: 1, files })?,
        )?;
        Ok(fs::rename(staging.join(LIST), self.0.join(LIST))?)
    }

    fn owned(&self) -> Result<BTreeSet<String>> {
        let path = self.0.join(LIST);
        let context = || {
            format!(
                "Cannot read {}. Delete the package, or choose another --out",
                path.display()
            )
        };
        let list: List = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(BTreeSet::new()),
            bytes => serde_json::from_slice(&bytes.with_context(context)?).with_context(context)?,
        };
        let inside = |name: &String| {
            Path::new(name)
                .components()
                .all(|part| matches!(part, Component::Normal(_)))
        };
        ensure!(
            list.version == 1 && list.files.iter().all(inside),
            "{}.",
            context()
        );
        Ok(list.files)
    }

    fn check_free<'a>(
        &self,
        owned: &BTreeSet<String>,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Result<()> {
        for name in names {
            let path = self.0.join(name);
            ensure!(
                owned.contains(name) || path.symlink_metadata().is_err(),
                "{} was not written by onnx-kiln, and the package needs its name. Move it, or choose another --out.",
                path.display()
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(dir: &Path, names: &[&str], text: &str) -> Result<()> {
        Output::open(dir)?.replace(
            &names
                .iter()
                .map(|name| (name.to_string(), text.into()))
                .collect::<Vec<_>>(),
        )
    }

    fn read(dir: &Path, name: &str) -> Option<String> {
        fs::read_to_string(dir.join(name)).ok()
    }

    #[test]
    fn a_rebuild_removes_its_own_stale_files_and_no_others() {
        let dir = &tempfile::tempdir().unwrap();
        write(dir.path(), &["index.js", "engines/a.wasm"], "one").unwrap();
        fs::write(dir.path().join("engines/notes.txt"), "mine").unwrap();
        write(dir.path(), &["index.js", "engines/b.wasm"], "two").unwrap();
        let found = [
            "index.js",
            "engines/a.wasm",
            "engines/b.wasm",
            "engines/notes.txt",
        ]
        .map(|f| read(dir.path(), f));
        assert_eq!(
            found,
            [
                Some("two".into()),
                None,
                Some("two".into()),
                Some("mine".into())
            ]
        );
        assert!(!dir.path().join(STAGING).exists());
    }

    #[test]
    fn another_projects_folder_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("package.json"), "mine").unwrap();
        assert!(
            Output::open(dir.path())
                .err()
                .unwrap()
                .to_string()
                .contains("package.json was not written by")
        );
    }

    #[test]
    fn a_failed_write_leaves_the_previous_package_whole() {
        let dir = tempfile::tempdir().unwrap();
        write(dir.path(), &["index.js"], "one").unwrap();
        fs::write(dir.path().join("notes"), "mine").unwrap();
        for clash in ["notes", "notes/inside"] {
            assert!(write(dir.path(), &["index.js", clash], "two").is_err());
            assert_eq!(
                ["index.js", "notes"].map(|name| read(dir.path(), name).unwrap()),
                ["one", "mine"]
            );
        }
    }

    #[test]
    fn a_list_cannot_name_files_outside_the_folder() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(
            dir.path().join(LIST),
            r#"{"version": 1, "files": ["../other"]}"#,
        )
        .unwrap();
        assert!(Output::open(dir.path()).is_err());
    }
}
