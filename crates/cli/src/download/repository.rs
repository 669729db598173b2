//! The files that transformers.js fetches from a hub repository for a `dtype`.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::Deserialize;

use super::Download;
use super::hub::Repository;

const FOLDER: &str = "onnx/";
const EXTENSION: &str = ".onnx";
const MERGED_DECODER: &str = "decoder_model_merged";
/// The library loads neither where there is a merged decoder.
const UNMERGED_DECODERS: [&str; 2] = ["decoder_model", "decoder_with_past_model"];

/// As transformers.js names them.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "lower")]
pub enum Dtype {
    Fp32,
    Fp16,
    Q8,
    Int8,
    Uint8,
    Q4,
    Q4f16,
    Bnb4,
    Q2,
    Q2f16,
    Q1,
    Q1f16,
}

impl Dtype {
    fn name(self) -> String {
        let value = self.to_possible_value().expect("none is skipped");
        value.get_name().to_owned()
    }

    /// What follows a part's name in the name of its file.
    fn suffix(self) -> String {
        match self {
            Self::Fp32 => String::new(),
            Self::Q8 => "_quantized".into(),
            other => format!("_{}", other.name()),
        }
    }
}

#[derive(Deserialize)]
struct Description {
    siblings: Vec<Sibling>,
}

#[derive(Deserialize)]
struct Sibling {
    rfilename: String,
}

/// The names of a repository's graphs, without their folder and extension.
struct Stems(BTreeSet<String>);

impl Stems {
    fn of(files: impl Iterator<Item = String>) -> Self {
        let stem = |file: String| {
            let stem = file.strip_prefix(FOLDER)?.strip_suffix(EXTENSION)?;
            (!stem.contains('/')).then(|| stem.to_owned())
        };
        Self(files.filter_map(stem).collect())
    }

    /// Such as `encoder_model`. `model_O2` is no part, but a form of `model` for which the library has no name.
    fn parts(&self) -> Vec<&str> {
        let mut names: BTreeSet<&str> = self.0.iter().map(|stem| without_suffix(stem)).collect();
        if names.contains(MERGED_DECODER) {
            names.retain(|name| !UNMERGED_DECODERS.iter().any(|old| is_form_of(name, old)));
            names.insert(MERGED_DECODER);
        }
        let is_part = |name: &&str| {
            let mut others = names.iter().filter(|other| *other != name);
            !others.any(|other| is_form_of(name, other))
        };
        names.iter().copied().filter(is_part).collect()
    }

    fn files(&self, dtype: Dtype) -> Vec<String> {
        let suffix = dtype.suffix();
        let parts = self.parts().into_iter();
        parts
            .map(|part| format!("{part}{suffix}"))
            .filter(|stem| self.0.contains(stem))
            .map(|stem| format!("{FOLDER}{stem}{EXTENSION}"))
            .collect()
    }
}

fn without_suffix(stem: &str) -> &str {
    let dtypes = Dtype::value_variants().iter();
    let mut shortened = dtypes.filter_map(|dtype| stem.strip_suffix(&dtype.suffix()));
    shortened.find(|part| *part != stem).unwrap_or(stem)
}

fn is_form_of(name: &str, part: &str) -> bool {
    let rest = name.strip_prefix(part);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
}

/// The repository's models for these dtypes, each as a user would name it.
pub fn models(repository: &Repository, dtypes: &[Dtype]) -> Result<Vec<String>> {
    let url = repository.description_url();
    let json = fs::read(Download::new(&url)?.obtain_document()?)?;
    let Description { siblings } =
        serde_json::from_slice(&json).with_context(|| format!("{url} lists no files"))?;
    let stems = Stems::of(siblings.into_iter().map(|sibling| sibling.rfilename));

    let all = Dtype::value_variants().iter().copied();
    let offered: Vec<Dtype> = all.filter(|&it| !stems.files(it).is_empty()).collect();
    ensure!(
        !offered.is_empty(),
        "{repository} has no {EXTENSION} file in {FOLDER}. Name a file, as in {repository}/model.onnx."
    );
    let choice: Vec<String> = offered.iter().map(|dtype| dtype.name()).collect();
    let choice = choice.join(", ");
    ensure!(
        !dtypes.is_empty(),
        "{repository} names no file. Add --dtype with one of {choice}."
    );
    let mut files = Vec::new();
    for &dtype in dtypes {
        ensure!(
            offered.contains(&dtype),
            "{repository} has no model for the dtype {}. It has {choice}.",
            dtype.name()
        );
        files.extend(stems.files(dtype));
    }
    let named = |file| format!("{repository}/{file}");
    Ok(files.iter().map(named).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(stems: &str, dtype: Dtype) -> String {
        let files = stems.split(' ').map(|stem| format!("onnx/{stem}.onnx"));
        let chosen = Stems::of(files).files(dtype).join(" ");
        chosen.replace(FOLDER, "").replace(EXTENSION, "")
    }

    #[test]
    fn a_dtype_takes_its_own_files_alone() {
        let stems = "model model_int8 model_uint8 model_q4 model_q4f16 model_O2 model_qint8_arm64 old/model";
        assert_eq!(chosen(stems, Dtype::Fp32), "model");
        assert_eq!(chosen(stems, Dtype::Int8), "model_int8");
        assert_eq!(chosen(stems, Dtype::Q4), "model_q4");
        assert_eq!(chosen(stems, Dtype::Q8), "");
    }

    #[test]
    fn a_merged_decoder_stands_for_the_two_others() {
        let unmerged =
            "decoder_model_quantized decoder_with_past_model_quantized encoder_model_quantized";
        assert_eq!(chosen(unmerged, Dtype::Q8), unmerged);
        assert_eq!(
            chosen(
                &format!("{unmerged} decoder_model_merged_quantized"),
                Dtype::Q8
            ),
            "decoder_model_merged_quantized encoder_model_quantized"
        );
    }
}
