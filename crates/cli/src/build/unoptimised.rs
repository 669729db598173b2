//! The host for this project's tests, which takes Burn as the workspace's own tests have compiled it.
//!
//! Cargo reuses a dependency only under the same profile and features. So the generated workspace gets our profiles,
//! and a second member that depends on all of our crates. That one is never compiled, but its features count.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use toml::{Table, toml};

pub const CARGO_ARGS: [&str; 4] = [
    "build",
    "--workspace",
    "--bin=onnx-kiln-native",
    "--config=profile.dev.package.onnx-kiln-native.strip=true",
];

const MEMBER: &str = "features";

/// Changes the manifest of the generated crate in `dir`, and writes the second member.
pub fn follow_workspace(manifest: &mut Table, dir: &Path, root: &Path) -> Result<()> {
    let mut ours = read_manifest(root)?;
    let profiles = ours.remove("profile").context("no profiles")?;
    manifest.insert("profile".into(), profiles);
    manifest.insert("workspace".into(), toml! { members = [MEMBER] }.into());

    let mut folders = vec![root.to_owned()];
    for entry in fs::read_dir(root.join("crates"))? {
        folders.push(entry?.path());
    }
    let mut dependencies = Table::new();
    for folder in folders.iter().filter(|folder| folder.is_dir()) {
        let package = &read_manifest(folder)?["package"];
        let name = package["name"].as_str().context("no package name")?;
        let path = folder.display().to_string();
        dependencies.insert(name.into(), toml! { path = path }.into());
    }
    let member = toml! {
        package = { name = MEMBER, edition = "2024" }
        lib = { path = "../root.rs" }
        dependencies = dependencies
    };
    fs::create_dir_all(dir.join(MEMBER))?;
    fs::write(dir.join(MEMBER).join("Cargo.toml"), member.to_string())?;
    Ok(())
}

fn read_manifest(folder: &Path) -> Result<Table> {
    let path = folder.join("Cargo.toml");
    let context = || format!("Cannot read {}", path.display());
    let text = fs::read_to_string(&path).with_context(context)?;
    text.parse().with_context(context)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::process::Command;

    use super::*;
    use crate::cache::root;

    /// Each package that cargo resolves for the workspace in `dir`, with its features.
    fn resolved(dir: &Path, args: &[&str]) -> BTreeSet<String> {
        let output = Command::new(env!("CARGO"))
            .args(["tree", "--workspace", "--prefix=none", "--format={p} {f}"])
            .args(args)
            .current_dir(dir)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        let text = String::from_utf8(output.stdout).unwrap();
        text.lines()
            .map(|line| line.trim_end_matches(" (*)").to_owned())
            .collect()
    }

    /// It fails too if a dev-dependency adds a feature to a package that the host uses.
    #[test]
    fn dependencies_get_the_features_that_the_workspaces_tests_give_them() {
        let (root, dir) = (root(), tempfile::tempdir().unwrap());
        let host = root.join("crates/host").display().to_string();
        let mut manifest = toml! {
            package = { name = "onnx-kiln-native", edition = "2024" }
            bin = [{ name = "onnx-kiln-native", path = "root.rs" }]
            dependencies = { onnx-kiln-host = { path = host, features = ["gpu"] } }
        };
        follow_workspace(&mut manifest, dir.path(), &root).unwrap();
        fs::write(dir.path().join("Cargo.toml"), manifest.to_string()).unwrap();
        fs::copy(root.join("Cargo.lock"), dir.path().join("Cargo.lock")).unwrap();

        let of_tests = resolved(&root, &["--features=onnx-kiln-host/gpu"]);
        let of_host = resolved(dir.path(), &[]);
        let differing: Vec<_> = of_host
            .difference(&of_tests)
            .filter(|line| !line.starts_with("onnx-kiln-native ") && !line.starts_with(MEMBER))
            .collect();
        assert!(of_host.iter().any(|line| line.starts_with("burn-tensor ")));
        assert_eq!(differing, Vec::<&String>::new());
    }
}
