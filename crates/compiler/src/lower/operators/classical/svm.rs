//! Support vector machines.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{SvmKernel, call, inputs};

use super::attributes::{FLOATS, INTEGERS, List, class_labels, post_transform};
use super::{features, for_each_row, packed, scores_for};
use crate::ir::Value;
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator("ai.onnx.ml.SVMClassifier", &["X"], classifier).with_integer_weights(),
    operator("ai.onnx.ml.SVMRegressor", &["X"], regressor),
];

const KERNELS: &[(&str, SvmKernel)] = &[
    ("LINEAR", SvmKernel::Linear),
    ("POLY", SvmKernel::Polynomial),
    ("RBF", SvmKernel::Radial),
    ("SIGMOID", SvmKernel::Sigmoid),
];

/// Keeps the number of pairs of classes within 32 bits.
const MAX_CLASSES: usize = 1 << 15;

/// The lists that every machine has.
fn common_lists<'g>(site: &Site<'_, 'g>) -> Result<inputs::PackSvm<Value<'g>>, String> {
    let floats = |name| List::read(site, name, FLOATS);
    let absent = site.graph.absent();
    Ok(inputs::PackSvm {
        support_vectors: absent,
        coefficients: floats("coefficients")?.required()?.value,
        rho: floats("rho")?.required()?.value,
        kernel_params: floats("kernel_params")?.absent_or_of_len(3)?,
        vectors_per_class: absent,
        prob_a: absent,
        prob_b: absent,
    })
}

fn pack<'g>(
    site: &Site<'_, 'g>,
    lists: inputs::PackSvm<Value<'g>>,
    feature_count: usize,
) -> Result<Value<'g>, String> {
    let named = site.choice("kernel_type", KERNELS)?;
    let kernel = if lists.support_vectors.is_absent() {
        SvmKernel::Linear
    } else {
        named
    };
    Ok(site.graph.call(
        call::PackSvm {
            kernel,
            feature_count,
        },
        lists,
        packed(),
    ))
}

fn regressor<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    // ONNX Runtime applies none.
    post_transform(site)?;
    let features = features(site, Dtype::F32)?;
    let coefficients = List::read(site, "coefficients", FLOATS)?;
    let vectors = List::read(site, "support_vectors", FLOATS)?;
    let mut lists = common_lists(site)?;
    let mut feature_count = coefficients.len;
    if site.flag("n_supports", false) {
        let vector_count = site.size("n_supports")?;
        coefficients.of_len(vector_count)?;
        feature_count = vectors.row_len(vector_count)?;
        lists.support_vectors = vectors.value;
    }
    let machine = pack(site, lists, feature_count)?;
    let regress = call::SvmRegress {
        one_class: site.flag("one_class", false),
    };
    let fact = scores_for(features, Dtype::F32, 1);
    Ok(vec![site.graph.call(
        regress,
        inputs::SvmRegress { features, machine },
        fact,
    )])
}

/// A machine that decides between each pair of classes, and how many scores it gives.
fn pairwise<'g>(site: &Site<'_, 'g>, classes: usize) -> Result<(Value<'g>, usize), String> {
    require(classes >= 2, "it has support vectors, but only one class")?;
    if classes > MAX_CLASSES {
        return Err(format!("it has more than {MAX_CLASSES} classes"));
    }
    let floats = |name| List::read(site, name, FLOATS);
    let pairs = classes * (classes - 1) / 2;
    let vector_count = floats("coefficients")?.row_len(classes - 1)?;
    let vectors = floats("support_vectors")?;
    let prob_a = floats("prob_a")?;
    let lists = inputs::PackSvm {
        support_vectors: vectors.value,
        rho: floats("rho")?.of_len(pairs)?,
        vectors_per_class: List::read(site, "vectors_per_class", INTEGERS)?.of_len(classes)?,
        prob_a: prob_a.absent_or_of_len(pairs)?,
        prob_b: floats("prob_b")?.of_len(prob_a.len)?,
        ..common_lists(site)?
    };
    let width = if prob_a.len > 0 || classes == 2 {
        classes
    } else {
        pairs
    };
    Ok((pack(site, lists, vectors.row_len(vector_count)?)?, width))
}

/// A machine with one linear score for each class.
fn linear<'g>(site: &Site<'_, 'g>, classes: usize) -> Result<Value<'g>, String> {
    site.ignore(&["vectors_per_class", "prob_b"]);
    let feature_count = List::read(site, "coefficients", FLOATS)?.row_len(classes)?;
    let lists = inputs::PackSvm {
        prob_a: List::read(site, "prob_a", FLOATS)?.value,
        ..common_lists(site)?
    };
    pack(site, lists, feature_count)
}

fn classifier<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let features = features(site, Dtype::F32)?;
    let labels = class_labels(site, "classlabels_ints")?;
    let (machine, width) = match List::read(site, "support_vectors", FLOATS)?.len {
        0 => (linear(site, labels.len)?, labels.len),
        _ => pairwise(site, labels.len)?,
    };
    let classify = call::SvmClassify {
        transform: post_transform(site)?,
        width,
    };
    let facts = vec![
        for_each_row(features, Dtype::I64),
        scores_for(features, Dtype::F32, width),
    ];
    let results =
        site.graph
            .call_with_results(classify, inputs::SvmClassify { features, machine }, facts);
    let (best, scores) = (results[0], results[1]);
    Ok(vec![labels.value.gather(best, 0), scores])
}
