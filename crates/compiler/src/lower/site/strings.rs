//! Which operators take strings. A run holds each as a number, so any other would compute nonsense with it.

use onnx_kiln_onnx::{Attribute, Dtype, Node};

use super::{Site, require, unsupported_type};

/// The inputs of an operator that may be strings.
enum Accepts {
    /// These positions, all or none of them.
    Together(&'static [usize]),
    /// All of them, or none.
    All,
    /// Each on its own. The lowering looks at their types, or hands them on.
    Any,
}

fn combines_updates(node: &Node) -> bool {
    matches!(node.attribute("reduction"), Some(Attribute::Text(reduction)) if reduction != "none")
}

fn accepts(node: &Node) -> Accepts {
    let op = node.op.as_str();
    match op {
        "CenterCropPad"
        | "Compress"
        | "DepthToSpace"
        | "DynamicSlice"
        | "Expand"
        | "Flatten"
        | "Gather"
        | "GatherElements"
        | "GatherND"
        | "Reshape"
        | "ReverseSequence"
        | "Shape"
        | "Size"
        | "Slice"
        | "SpaceToDepth"
        | "Split"
        | "SplitToSequence"
        | "Squeeze"
        | "Tile"
        | "Transpose"
        | "Trilu"
        | "Unsqueeze"
        | "com.microsoft.ExpandDims"
        | "com.microsoft.GatherND" => Accepts::Together(&[0]),
        "Pad" => Accepts::Together(&[0, 2]),
        "Scatter" | "ScatterElements" | "ScatterND" if !combines_updates(node) => {
            Accepts::Together(&[0, 2])
        }
        "TensorScatter" => Accepts::Together(&[0, 1]),
        "OneHot" => Accepts::Together(&[2]),
        "Where" => Accepts::Together(&[1, 2]),
        "Concat" | "Equal" | "StringConcat" => Accepts::All,
        "StringNormalizer"
        | "StringSplit"
        | "TfIdfVectorizer"
        | "ai.onnx.ml.ArrayFeatureExtractor"
        | "ai.onnx.ml.CategoryMapper"
        | "ai.onnx.ml.LabelEncoder"
        | "ai.onnx.ml.OneHotEncoder" => Accepts::Together(&[0]),
        "Cast" | "CastLike" | "Loop" | "Scan" | "ConcatFromSequence" => Accepts::Any,
        _ if op.starts_with("Sequence") || op.starts_with("Optional") => Accepts::Any,
        _ => Accepts::Together(&[]),
    }
}

impl Site<'_, '_> {
    pub fn check_string_inputs(&self) -> Result<(), String> {
        if self
            .inputs
            .iter()
            .all(|input| input.dtype() != Dtype::STRING)
        {
            return Ok(());
        }
        let accepted = accepts(self.node);
        let mut has_numbers = false;
        for (position, input) in self.inputs.iter().enumerate() {
            let is_accepted = match accepted {
                Accepts::Together(positions) => positions.contains(&position),
                Accepts::All => true,
                Accepts::Any => return Ok(()),
            };
            let is_string = input.dtype() == Dtype::STRING;
            if is_string && !is_accepted {
                return Err(unsupported_type(Dtype::STRING));
            }
            has_numbers |= is_accepted && !is_string && !input.is_absent();
        }
        require(!has_numbers, "its inputs mix strings and numbers")
    }
}
