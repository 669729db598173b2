//! Tensors as the harness holds them, and the files that users keep them in.

use anyhow::{Context, Result, bail, ensure};
use half::f16;
use npyz::{Endianness, NpyHeader, Order, TypeChar};
use onnx_kiln_onnx::write::{self, Proto};
use onnx_kiln_onnx::{Data, Dtype, Reader, strings};

/// By name, in the model's order.
pub type Tensors = Vec<(String, Tensor)>;

#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    pub dtype: Dtype,
    pub dims: Vec<usize>,
    /// Little-endian, in row-major order. Strings are packed.
    pub bytes: Vec<u8>,
}

pub fn named<'a>(tensors: &'a Tensors, name: &str) -> Option<&'a Tensor> {
    tensors
        .iter()
        .find(|(key, _)| key == name)
        .map(|(_, tensor)| tensor)
}

impl Tensor {
    /// An output as an engine describes it.
    pub fn output(
        name: String,
        wire_type: &str,
        dims: Vec<usize>,
        bytes: Vec<u8>,
    ) -> Result<(String, Self)> {
        let dtype = Dtype::from_wire(wire_type)
            .with_context(|| format!("The output '{name}' has the type {wire_type}"))?;
        Ok((name, Self { dtype, dims, bytes }))
    }

    /// Floats are rounded to the type. Integers must fit it.
    pub fn from_numbers(
        dtype: Dtype,
        dims: Vec<usize>,
        numbers: impl Iterator<Item = f64>,
    ) -> Result<Self> {
        let (mut bytes, (lowest, highest)) = (Vec::new(), dtype.range());
        for number in numbers {
            match dtype {
                Dtype::F16 => bytes.extend_from_slice(&f16::from_f64(number).to_le_bytes()),
                Dtype::F32 => bytes.extend_from_slice(&(number as f32).to_le_bytes()),
                Dtype::F64 => bytes.extend_from_slice(&number.to_le_bytes()),
                _ => {
                    let fits = number.fract() == 0.0 && number.abs() < 2f64.powi(53);
                    ensure!(
                        fits && (lowest..=highest).contains(&(number as i128)),
                        "{number} does not fit {dtype}"
                    );
                    bytes.extend_from_slice(&(number as i64).to_le_bytes()[..dtype.bits() / 8]);
                }
            }
        }
        Ok(Self { dtype, dims, bytes })
    }

    pub fn from_strings(dims: Vec<usize>, texts: impl Iterator<Item = impl AsRef<[u8]>>) -> Self {
        Self {
            dtype: Dtype::STRING,
            dims,
            bytes: strings::pack(texts),
        }
    }

    /// The bytes of each element.
    pub fn elements(&self) -> Box<dyn Iterator<Item = &[u8]> + '_> {
        match self.dtype {
            Dtype::STRING => Box::new(strings::unpack(&self.bytes)),
            dtype => Box::new(self.bytes.chunks_exact(dtype.bits() / 8)),
        }
    }

    /// There are none in a tensor of strings.
    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        let bytes = if self.dtype == Dtype::STRING {
            &[]
        } else {
            &self.bytes[..]
        };
        bytes
            .chunks_exact(self.dtype.bits() / 8)
            .map(|bytes| match (self.dtype, bytes) {
                (Dtype::F16, &[a, b]) => f16::from_le_bytes([a, b]).into(),
                (Dtype::F32, &[a, b, c, d]) => f32::from_le_bytes([a, b, c, d]).into(),
                (Dtype::F64, _) => f64::from_bits(Dtype::U64.integer_at(bytes, 0) as u64),
                (Dtype::U64, _) => Dtype::U64.integer_at(bytes, 0) as u64 as f64,
                (dtype, _) => dtype.integer_at(bytes, 0) as f64,
            })
    }

    /// NumPy makes float64 and int64 unless told otherwise, so a file often has a wider type than its input.
    pub fn cast(self, dtype: Dtype) -> Result<Self> {
        if dtype == self.dtype {
            return Ok(self);
        }
        ensure!(
            dtype != Dtype::STRING && self.dtype != Dtype::STRING,
            "it holds {}, and the input takes {dtype}",
            self.dtype
        );
        Self::from_numbers(dtype, self.dims.clone(), self.numbers())
    }

    pub fn describe(&self) -> String {
        format!("{}{:?}", self.dtype, self.dims)
    }

    /// Reads a NumPy file or a serialised ONNX `TensorProto`.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        ensure!(
            !bytes.starts_with(b"PK"),
            "it is an .npz archive; save each array with numpy.save"
        );
        if bytes.starts_with(b"\x93NUMPY") {
            return from_npy(bytes);
        }
        from_proto(bytes)
            .context("it is neither an .npy file nor an ONNX tensor with its data inside")
    }
}

/// The reader takes whole models, so the tensor becomes one whose only weight is its output.
fn from_proto(bytes: &[u8]) -> Option<Tensor> {
    let output = Proto::default().bytes(1, "t");
    let graph = Proto::default()
        .bytes(5, Proto(bytes.to_vec()).bytes(8, "t"))
        .bytes(12, output);
    let slot = Reader::read(&write::model(graph, &[("", 17)]).0)
        .ok()?
        .slots
        .pop()?;
    let Data::Bytes(bytes) = slot.data else {
        return None;
    };
    slot.dtype.is_wire().then_some(Tensor {
        dtype: slot.dtype,
        dims: slot.dims,
        bytes,
    })
}

fn from_npy(mut data: &[u8]) -> Result<Tensor> {
    let header = NpyHeader::from_reader(&mut data).context("its .npy header is unreadable")?;
    let npyz::DType::Plain(element) = header.dtype() else {
        bail!("it holds records, not numbers")
    };
    let size = element.num_bytes().unwrap_or(0);
    let of_family = |family: &str| Dtype::from_wire(&format!("{family}{}", size * 8));
    let dtype = match element.type_char() {
        TypeChar::Bool => Some(Dtype::BOOL),
        TypeChar::Float => of_family("float"),
        TypeChar::Int => of_family("int"),
        TypeChar::Uint => of_family("uint"),
        TypeChar::UnicodeStr if size > 0 => Some(Dtype::STRING),
        _ => None,
    };
    let dtype =
        dtype.with_context(|| format!("its type, {element}, is not one that models take"))?;
    let dims: Vec<usize> = header.shape().iter().map(|&size| size as usize).collect();
    let expected = dims
        .iter()
        .try_fold(size, |product, &dim| product.checked_mul(dim));
    ensure!(
        expected == Some(data.len()),
        "its {} bytes of data are not a whole {dtype}{dims:?}",
        data.len()
    );

    let mut bytes = if header.order() == Order::Fortran {
        row_major(data, &dims, size)
    } else {
        data.to_vec()
    };
    let is_text = dtype == Dtype::STRING;
    if element.endianness() == Endianness::Big {
        let unit = if is_text { size_of::<char>() } else { size };
        bytes.chunks_exact_mut(unit).for_each(<[u8]>::reverse);
    }
    if is_text {
        return Ok(Tensor::from_strings(
            dims,
            bytes.chunks_exact(size).map(from_utf32),
        ));
    }
    Ok(Tensor { dtype, dims, bytes })
}

/// NumPy pads each string with NULs to the length of the longest.
fn from_utf32(bytes: &[u8]) -> String {
    let codes = bytes
        .as_chunks()
        .0
        .iter()
        .map(|&code| u32::from_le_bytes(code));
    let characters = codes.map(|code| char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER));
    characters.collect::<String>().trim_end_matches('\0').into()
}

/// NumPy saves a transposed array with its first axis varying fastest.
fn row_major(data: &[u8], dims: &[usize], size: usize) -> Vec<u8> {
    let element = |index: usize| {
        let (_, source) = dims.iter().rev().fold((index, 0), |(rest, source), dim| {
            (rest / dim, source * dim + rest % dim)
        });
        &data[source * size..][..size]
    };
    (0..data.len() / size).flat_map(element).copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn npy(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Result<Tensor> {
        let header = format!(
            "{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': ({shape}), }}   \n"
        );
        Tensor::parse(
            &[
                b"\x93NUMPY\x01\0",
                &(header.len() as u16).to_le_bytes()[..],
                header.as_bytes(),
                data,
            ]
            .concat(),
        )
    }

    fn numbers(tensor: Result<Tensor>) -> (String, Vec<f64>) {
        let tensor = tensor.unwrap();
        (tensor.describe(), tensor.numbers().collect())
    }

    #[test]
    fn npy_files_are_read_in_any_order_of_bytes_and_axes() {
        assert_eq!(
            numbers(npy("<f8", "False", "", &1.5f64.to_le_bytes())),
            ("float64[]".into(), vec![1.5])
        );
        assert_eq!(
            numbers(npy(">i2", "False", "2,", &[1, 0, 255, 254])),
            ("int16[2]".into(), vec![256.0, -2.0])
        );
        let transposed = numbers(npy("|u1", "True", "2, 3", &[1, 4, 2, 5, 3, 6]));
        assert_eq!(
            transposed,
            ("uint8[2, 3]".into(), vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0])
        );
    }

    #[test]
    fn npy_strings_lose_their_padding() {
        let data = [0xe9, 0, 97, 98].map(u32::to_le_bytes).concat();
        let expected = Tensor::from_strings(vec![2], ["é", "ab"].into_iter());
        assert_eq!(npy("<U2", "False", "2,", &data).unwrap(), expected);
        assert!(expected.cast(Dtype::F32).is_err());
    }

    #[test]
    fn an_onnx_tensor_is_read_whatever_its_name() {
        let file = write::tensor("input:0", Dtype::I8, &[1, 2], &[255, 7]);
        assert_eq!(
            numbers(Tensor::parse(&file.0)),
            ("int8[1, 2]".into(), vec![-1.0, 7.0])
        );
    }

    #[test]
    fn other_files_are_refused_with_the_cause() {
        let cases = [
            (
                npy("<f4", "False", "2,", &[0; 7]),
                "7 bytes of data are not a whole float32[2]",
            ),
            (
                npy("<f4", "False", "4294967296, 4294967296", &[]),
                "are not a whole",
            ),
            (npy("|O", "False", "1,", &[]), "its type, |O,"),
            (npy("<c8", "False", "1,", &[0; 8]), "its type, <c8,"),
            (
                Tensor::parse(b"\x93NUMPY\x01\0\xff\0{"),
                "header is unreadable",
            ),
            (Tensor::parse(b"PK\x03\x04"), ".npz"),
            (Tensor::parse(b"1,2,3\n"), "neither"),
        ];
        for (result, expected) in cases {
            let message = result.unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn a_cast_rounds_floats_and_never_changes_an_integer() {
        let wide = |values: &[f64]| {
            Tensor::from_numbers(Dtype::F64, vec![values.len()], values.iter().copied()).unwrap()
        };
        assert_eq!(
            numbers(wide(&[0.1]).cast(Dtype::F32)).1,
            [f64::from(0.1f32)]
        );
        assert_eq!(numbers(wide(&[-3.0]).cast(Dtype::I32)).1, [-3.0]);
        for (value, dtype) in [
            (0.5, Dtype::I64),
            (256.0, Dtype::U8),
            (2.0, Dtype::BOOL),
            (f64::NAN, Dtype::I32),
        ] {
            assert!(wide(&[value]).cast(dtype).is_err(), "{value} as {dtype}");
        }
    }
}
