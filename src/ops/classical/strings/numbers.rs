//! Casts between numbers and strings.

use std::str::FromStr;

use onnx_kiln_plan::{Dtype, call};

use crate::error::bail;
use crate::ops::{Inputs, Run};
use crate::value::NewStrings;
use crate::{Context, Result, Value};

fn without_trailing_zeros(decimal: &str) -> &str {
    if decimal.contains('.') {
        decimal.trim_end_matches('0').trim_end_matches('.')
    } else {
        decimal
    }
}

/// As ONNX Runtime writes it, which is C's `%.8g`.
fn format_float(number: f64) -> String {
    const DECIMALS: i32 = 7;
    let scientific = format!("{number:.*e}", DECIMALS as usize);
    let Some((digits, exponent)) = scientific.split_once('e') else {
        return scientific.replace("inf", "INF");
    };
    let exponent: i32 = exponent.parse().expect("Rust writes an integer here");
    if (-4..=DECIMALS).contains(&exponent) {
        let plain = format!("{number:.*}", (DECIMALS - exponent) as usize);
        return without_trailing_zeros(&plain).into();
    }
    format!("{}e{exponent:+03}", without_trailing_zeros(digits))
}

impl Run for call::FormatNumbers {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let data = &inputs.data;
        let mut texts = NewStrings::default();
        let mut push = |text: String| texts.push(text.as_bytes());
        if data.dtype().is_float() {
            data.floats().map(format_float).try_for_each(&mut push)?;
        } else {
            data.integers()
                .map(|number| number.to_string())
                .try_for_each(&mut push)?;
        }
        texts.add_to(&mut cx.strings.borrow_mut(), data.dims())
    }
}

fn parse<T: FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text.trim_ascii()).ok()?.parse().ok()
}

/// A fraction is cut off.
fn parse_integer(text: &[u8]) -> Option<i128> {
    let from_float = || Some(parse::<f64>(text).filter(|number| number.is_finite())? as i128);
    parse(text).or_else(from_float)
}

fn parse_all<T: Default>(
    cx: &Context<'_>,
    data: &Value,
    parse: fn(&[u8]) -> Option<T>,
) -> Result<Vec<T>> {
    let number = |text| match parse(text) {
        Some(number) => Ok(number),
        // A warm-up has empty strings, and goes on to the rest of the model.
        None if cx.is_trial => Ok(T::default()),
        None => bail!(
            InvalidValue,
            "'{:.80}' is not a number.",
            String::from_utf8_lossy(text)
        ),
    };
    let strings = cx.strings.borrow();
    strings.texts(data).map(number).collect()
}

impl Run for call::ParseNumbers {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let (data, to): (&Value, Dtype) = (&inputs.data, self.to);
        if to.is_float() {
            Value::from_floats(to, data.dims(), parse_all(cx, data, parse)?.into_iter())
        } else {
            Value::from_integers(
                to,
                data.dims(),
                parse_all(cx, data, parse_integer)?.into_iter(),
            )
        }
    }
}
