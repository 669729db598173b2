//! ONNX's operators on strings.

mod builders;

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{LetterCase, call, inputs};

use super::attributes::{List, STRINGS};
use super::encoders::{PLAIN_KEYS, find};
use crate::ir::{Dim, Fact, Value};
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator("StringConcat", &["X", "Y"], concat),
    operator("StringNormalizer", &["X"], normalize),
    operator("StringSplit", &["X"], split),
];

fn string_input<'g>(site: &Site<'_, 'g>, name: &str) -> Result<Value<'g>, String> {
    let input = site.input(name)?;
    require(
        input.dtype() == Dtype::STRING,
        "its input does not hold strings",
    )?;
    Ok(input)
}

fn concat<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    Ok(vec![
        string_input(site, "X")?.join_strings(string_input(site, "Y")?),
    ])
}

fn split<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let graph = site.graph;
    let data = string_input(site, "X")?;
    let delimiter = match site.text("delimiter") {
        None | Some("") => graph.absent(),
        Some(text) => graph.strings(&[text]),
    };
    let max_splits = site
        .int("maxsplit")
        .and_then(|count| usize::try_from(count).ok());
    let part_dims = data.dims().map(|dims| [dims, vec![Dim::Unknown]].concat());
    let facts = vec![
        Fact::new(Dtype::STRING, part_dims),
        Fact::new(Dtype::I64, data.dims()),
    ];
    Ok(graph.call_with_results(
        call::SplitStrings { max_splits },
        inputs::SplitStrings { data, delimiter },
        facts,
    ))
}

fn in_case(data: Value<'_>, case: Option<LetterCase>) -> Value<'_> {
    let Some(to) = case else { return data };
    data.graph.call(
        call::ChangeCase { to },
        inputs::ChangeCase { data },
        data.like(),
    )
}

fn normalize<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    const ACTIONS: &[(&str, Option<LetterCase>)] = &[
        ("NONE", None),
        ("LOWER", Some(LetterCase::Lower)),
        ("UPPER", Some(LetterCase::Upper)),
    ];
    // Only in these languages do letters change case otherwise than by Unicode's default.
    let locale = site.text("locale").unwrap_or_default();
    let has_dotless_i = locale.starts_with("tr") || locale.starts_with("az");
    require(
        !has_dotless_i,
        "Turkish and Azerbaijani locales are not supported",
    )?;

    let mut data = string_input(site, "X")?;
    let stopwords = List::read(site, "stopwords", STRINGS)?;
    let compared_case = (!site.flag("is_case_sensitive", false)).then_some(LetterCase::Lower);
    if stopwords.len > 0 {
        let keys = in_case(stopwords.value, compared_case);
        let positions = find(in_case(data, compared_case), keys, PLAIN_KEYS)?;
        let is_dropped = positions.less(stopwords.len as f64);
        let fact = Fact::new(Dtype::STRING, data.with_dim(-1, Dim::Unknown));
        data = site.graph.call(
            call::DropStrings {},
            inputs::DropStrings { data, is_dropped },
            fact,
        );
    }
    Ok(vec![in_case(
        data,
        site.choice("case_change_action", ACTIONS)?,
    )])
}
