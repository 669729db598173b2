//! Writes a plan's data as constant Rust expressions, by way of its `Serialize`.
//!
//! They call no function, so rustc promotes a reference to one into the program's data. Types go by their bare names.
//! A sequence is a `List`, text is a `Cow<str>`, and a tuple is an array.

use proc_macro2::{Literal, TokenStream};
use quote::{ToTokens, format_ident, quote};
use serde::de::value::Error;
use serde::ser::{self, Error as _, Impossible, Serialize};

type Written = Result<TokenStream, Error>;

pub fn constant(value: &(impl Serialize + ?Sized)) -> TokenStream {
    value
        .serialize(Writer)
        .expect("a plan holds only what this can write")
}

struct Writer;

/// An expression whose parts are still coming.
struct Compound {
    /// Its type or variant, if it names one.
    path: TokenStream,
    parts: Vec<TokenStream>,
}

impl Compound {
    fn start(path: TokenStream) -> Result<Self, Error> {
        Ok(Self {
            path,
            parts: Vec::new(),
        })
    }
}

fn type_path(name: &str) -> TokenStream {
    format_ident!("{name}").into_token_stream()
}

fn variant_path(name: &str, variant: &str) -> TokenStream {
    let (name, variant) = (type_path(name), type_path(variant));
    quote!(#name::#variant)
}

fn unsupported<T>(what: &str) -> Result<T, Error> {
    Err(Error::custom(format!("{what} has no constant form")))
}

/// Without a suffix, since serde does not tell `usize` from `u64`.
macro_rules! integers {
    ($($method:ident: $type:ty),+) => {$(
        fn $method(self, value: $type) -> Written {
            Ok(Literal::i128_unsuffixed(value.into()).into_token_stream())
        }
    )+};
}

impl ser::Serializer for Writer {
    type Ok = TokenStream;
    type Error = Error;
    type SerializeSeq = Compound;
    type SerializeTuple = Compound;
    type SerializeTupleVariant = Compound;
    type SerializeStruct = Compound;
    type SerializeStructVariant = Compound;
    type SerializeTupleStruct = Impossible<TokenStream, Error>;
    type SerializeMap = Impossible<TokenStream, Error>;

    integers!(serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64);
    integers!(serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64);

    fn serialize_bool(self, value: bool) -> Written {
        Ok(quote!(#value))
    }

    fn serialize_f32(self, value: f32) -> Written {
        Ok(match value {
            f32::INFINITY => quote!(f32::INFINITY),
            f32::NEG_INFINITY => quote!(f32::NEG_INFINITY),
            _ if value.is_nan() => quote!(f32::NAN),
            _ => quote!(#value),
        })
    }

    fn serialize_str(self, text: &str) -> Written {
        Ok(quote!(Cow::Borrowed(#text)))
    }

    fn serialize_none(self) -> Written {
        Ok(quote!(None))
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        self.serialize_newtype_struct("Some", value)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: &str, value: &T) -> Written {
        let (path, value) = (type_path(name), constant(value));
        Ok(quote!(#path(#value)))
    }

    fn serialize_unit_variant(self, name: &str, _: u32, variant: &str) -> Written {
        Ok(variant_path(name, variant))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Written {
        let (path, value) = (variant_path(name, variant), constant(value));
        Ok(quote!(#path(#value)))
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Compound, Error> {
        Compound::start(quote!(Cow::Borrowed))
    }

    fn serialize_tuple(self, _: usize) -> Result<Compound, Error> {
        Compound::start(TokenStream::new())
    }

    fn serialize_tuple_variant(
        self,
        name: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Compound, Error> {
        Compound::start(variant_path(name, variant))
    }

    fn serialize_struct(self, name: &str, _: usize) -> Result<Compound, Error> {
        Compound::start(type_path(name))
    }

    fn serialize_struct_variant(
        self,
        name: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Compound, Error> {
        Compound::start(variant_path(name, variant))
    }

    fn serialize_f64(self, _: f64) -> Written {
        unsupported("f64")
    }

    fn serialize_char(self, _: char) -> Written {
        unsupported("char")
    }

    fn serialize_bytes(self, _: &[u8]) -> Written {
        unsupported("a byte string")
    }

    fn serialize_unit(self) -> Written {
        unsupported("()")
    }

    fn serialize_unit_struct(self, name: &str) -> Written {
        unsupported(name)
    }

    fn serialize_tuple_struct(
        self,
        name: &str,
        _: usize,
    ) -> Result<Self::SerializeTupleStruct, Error> {
        unsupported(name)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self::SerializeMap, Error> {
        unsupported("a map")
    }
}

/// Implements one of serde's traits for compounds. The last argument writes the whole from `path` and `parts`.
macro_rules! compound {
    ($trait:ident, $add:ident($($key:ident)?), |$path:ident, $parts:ident| $whole:expr) => {
        impl ser::$trait for Compound {
            type Ok = TokenStream;
            type Error = Error;

            fn $add<T: Serialize + ?Sized>(&mut self, $($key: &'static str,)? value: &T) -> Result<(), Error> {
                let part = constant(value);
                $(let part = field($key, part);)?
                self.parts.push(part);
                Ok(())
            }

            fn end(self) -> Written {
                let Self { path: $path, parts: $parts } = self;
                Ok($whole)
            }
        }
    };
}

fn field(name: &str, value: TokenStream) -> TokenStream {
    let name = format_ident!("{name}");
    quote!(#name: #value)
}

compound! { SerializeSeq, serialize_element(), |path, parts| quote!(#path(&[#(#parts),*])) }
compound! { SerializeTuple, serialize_element(), |path, parts| quote!(#path [#(#parts),*]) }
compound! { SerializeTupleVariant, serialize_field(), |path, parts| quote!(#path(#(#parts),*)) }
compound! { SerializeStruct, serialize_field(key), |path, parts| quote!(#path { #(#parts),* }) }
compound! { SerializeStructVariant, serialize_field(key), |path, parts| quote!(#path { #(#parts),* }) }

#[cfg(test)]
mod tests {
    use onnx_kiln_plan::{Binary, Call, Dtype, Step, call};

    use super::*;

    #[test]
    fn a_call_is_written_as_the_expression_that_makes_it() {
        let steps = vec![
            Step::Load(0),
            Step::Const(f32::NEG_INFINITY),
            Step::Binary(Binary::Max, 0, 1),
        ];
        let map = Call::from(call::Map {
            program: steps.into(),
            dtype: Dtype::F32,
        });
        let expected = "Map{program:Cow::Borrowed(&[Step::Load(0),Step::Const(f32::NEG_INFINITY),\
                        Step::Binary(Binary::Max,0,1)]),dtype:Dtype(1)}";
        assert_eq!(constant(&map).to_string().replace(' ', ""), expected);
    }

    #[test]
    fn text_stays_text() {
        let text = "\"); panic!(); //\n";
        let written: syn::ExprCall = syn::parse2(constant(text)).unwrap();
        let argument: syn::LitStr = syn::parse2(written.args.to_token_stream()).unwrap();
        assert_eq!(argument.value(), text);
    }
}
