//! Builds the calls that make strings or look at their text.

use onnx_kiln_onnx::{Dtype, strings};
use onnx_kiln_plan::{call, inputs};

use crate::ir::{Dim, Fact, Graph, Value};

fn for_each_pair(dtype: Dtype, a: Value<'_>, b: Value<'_>) -> Fact {
    let dims = a.dims().zip(b.dims()).map(|(a, b)| Dim::broadcast(&a, &b));
    Fact::new(dtype, dims).on_host(true)
}

impl Graph<'_> {
    /// A vector. The plan holds the texts as bytes, so nothing in them can pass for code.
    pub fn strings(&self, texts: &[&str]) -> Value<'_> {
        let bytes: Vec<i64> = strings::pack(texts).into_iter().map(i64::from).collect();
        let packed = self.integers(Dtype::U8, &[bytes.len()], &bytes);
        let fact = Fact::fixed(Dtype::STRING, &[texts.len()]);
        self.call(
            call::UnpackStrings {},
            inputs::UnpackStrings { packed },
            fact,
        )
    }
}

impl Value<'_> {
    /// Like `equal`, where both may be strings.
    pub fn equal_any(self, other: Self) -> Self {
        if self.dtype() != Dtype::STRING {
            return self.equal(other);
        }
        let fact = for_each_pair(Dtype::BOOL, self, other);
        self.graph.call(
            call::EqualStrings {},
            inputs::EqualStrings { a: self, b: other },
            fact,
        )
    }

    pub fn join_strings(self, other: Self) -> Self {
        let fact = for_each_pair(Dtype::STRING, self, other);
        self.graph.call(
            call::JoinStrings {},
            inputs::JoinStrings { a: self, b: other },
            fact,
        )
    }

    /// Like `cast`, where either type may be string.
    pub fn cast_any(self, to: Dtype) -> Self {
        let fact = Fact::new(to, self.dims()).on_host(true);
        match (self.dtype(), to) {
            (Dtype::STRING, Dtype::STRING) => self,
            (_, Dtype::STRING) => self.graph.call(
                call::FormatNumbers {},
                inputs::FormatNumbers { data: self },
                fact,
            ),
            (Dtype::STRING, _) => {
                let parse = call::ParseNumbers { to: fact.dtype };
                self.graph
                    .call(parse, inputs::ParseNumbers { data: self }, fact)
                    .cast(to)
            }
            _ => self.cast(to),
        }
    }
}
