//! `wasm-pack.toml`: the engine builds and their compiler settings.

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// The one build that is a program for this machine. All others are wasm.
pub const NATIVE: &str = "native";
/// For tests: the host then needs no compilation of Burn of its own.
const UNOPTIMISED_HOST: &str = "ONNX_KILN_UNOPTIMISED_HOST";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    version: u32,
    #[serde(rename = "build")]
    pub builds: Vec<Build>,
    pub profile: toml::Table,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Build {
    pub name: String,
    pub engine: String,
    pub features: Vec<String>,
    #[serde(default)]
    target_features: Vec<String>,
    #[serde(default)]
    link_args: Vec<String>,
    /// Compile the standard library too, as atomics require.
    #[serde(default)]
    pub build_std: bool,
    /// Optimise across crates.
    #[serde(default)]
    pub lto: bool,
    #[serde(skip)]
    pub is_unoptimised: bool,
}

impl Settings {
    pub fn read(root: &Path) -> Result<Self> {
        let path = root.join("wasm-pack.toml");
        let context = || format!("Cannot read {}", path.display());
        let mut settings: Self = toml::from_str(&fs::read_to_string(&path).with_context(context)?)
            .with_context(context)?;
        ensure!(
            settings.version == 1,
            "{} has version {}, not 1.",
            path.display(),
            settings.version
        );
        let wants_draft = env::var_os(UNOPTIMISED_HOST).is_some_and(|value| value == "1");
        settings
            .builds
            .iter_mut()
            .for_each(|build| build.is_unoptimised = wants_draft && build.is_native());
        Ok(settings)
    }

    /// Keeps the builds that `wanted` names, by their own name or their engine's.
    pub fn select(mut self, wanted: &[String]) -> Result<Self> {
        for name in wanted {
            let mut known: Vec<&str> = self
                .builds
                .iter()
                .flat_map(|build| [&*build.engine, &*build.name])
                .collect();
            known.sort_unstable();
            known.dedup();
            ensure!(
                known.contains(&name.trim()),
                "There is no engine '{name}'. Choose from {}.",
                known.join(", ")
            );
        }
        self.builds.retain(|build| {
            wanted
                .iter()
                .any(|name| name.trim() == build.name || name.trim() == build.engine)
        });
        Ok(self)
    }
}

impl Build {
    pub fn is_native(&self) -> bool {
        self.name == NATIVE
    }

    pub fn rustflags(&self) -> Vec<String> {
        let has_features =
            !self.target_features.is_empty() && (!self.is_native() || cfg!(target_arch = "x86_64"));
        let features =
            has_features.then(|| format!("target-feature=+{}", self.target_features.join(",+")));
        let link_args = self.link_args.iter().map(|arg| format!("link-arg={arg}"));
        // A flag, since the builds share their profile.
        let bitcode = self.lto.then(|| "embed-bitcode=yes".into());
        features
            .into_iter()
            .chain(bitcode)
            .chain(link_args)
            .flat_map(|option| ["-C".into(), option])
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::root;

    fn selected(wanted: &[&str]) -> Result<Vec<String>> {
        let wanted: Vec<_> = wanted.iter().map(|name| name.to_string()).collect();
        Ok(Settings::read(&root())?
            .select(&wanted)?
            .builds
            .into_iter()
            .map(|build| build.name)
            .collect())
    }

    #[test]
    fn the_profile_is_the_workspaces_release_profile() {
        let manifest: toml::Table = fs::read_to_string(root().join("Cargo.toml"))
            .unwrap()
            .parse()
            .unwrap();
        assert_eq!(
            manifest["profile"]["release"].as_table(),
            Some(&Settings::read(&root()).unwrap().profile)
        );
    }

    #[test]
    fn builds_are_chosen_by_engine_or_by_name() {
        assert_eq!(
            selected(&["ndarray", "cpu-fixed", "ndarray"]).unwrap(),
            ["cpu-fixed", "ndarray"]
        );
        let cpu = selected(&["cpu"]).unwrap();
        assert!(cpu.len() >= 2 && cpu.iter().all(|name| name.starts_with("cpu-")));
        assert!(
            selected(&["cuda"])
                .unwrap_err()
                .to_string()
                .starts_with("There is no engine 'cuda'. Choose from cpu, ")
        );
    }
}
