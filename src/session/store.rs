//! Sends large float weights to the device while their file streams in.

use onnx_kiln_kernels::{Bytes, exact};
use onnx_kiln_onnx::{Data, DropWeights, Dtype, Slot, Store};
use onnx_kiln_plan::placement;

use crate::backend::{Engine, Sink, View, call};
use crate::value::Strings;
use crate::{Error, Result, Value};

struct Open {
    sink: Box<dyn Sink>,
    /// For float16, which is widened on the way: the first byte of an element whose second is still to come.
    half: Option<Vec<u8>>,
}

pub(super) struct DeviceStore {
    engine: Engine,
    tensors: Vec<Option<Open>>,
    /// Whether large tensors of every type are forgotten instead.
    pub drops_weights: bool,
    pub strings: Strings,
}

impl DeviceStore {
    pub fn new(engine: Engine) -> Self {
        Self {
            engine,
            tensors: Vec::new(),
            drops_weights: false,
            strings: Strings::default(),
        }
    }

    pub fn value(
        &mut self,
        Slot {
            dtype, dims, data, ..
        }: Slot,
    ) -> Result<Value> {
        match data {
            Data::Stored(number) => {
                let open = self.tensors[number]
                    .take()
                    .expect("a stored tensor belongs to one slot");
                Ok(Value::from_view(
                    Dtype::F32,
                    View::contiguous(open.sink.finish()?, &dims),
                ))
            }
            Data::Bytes(packed) if dtype == Dtype::STRING => self.strings.add(&dims, &packed),
            // Strides cannot address part of a byte, so the plan takes these as the bytes that hold them.
            Data::Bytes(bytes) if dtype.is_narrow_integer() => {
                Ok(Value::from_bytes(Dtype::U8, &[bytes.len()], bytes))
            }
            Data::Bytes(bytes) => Value::from_bytes(dtype, &dims, bytes).widened(),
            Data::External { .. } => unreachable!("a load finishes after its last file"),
        }
    }
}

impl Store for DeviceStore {
    type Error = Error;

    fn open(&mut self, dtype: Dtype, byte_len: usize) -> Result<Option<usize>> {
        if self.drops_weights {
            return Ok(DropWeights.open(dtype, byte_len)?);
        }
        if !placement::weight_goes_to_device(dtype, byte_len) {
            return Ok(None);
        }
        let sink = call!(self.engine, sink(byte_len / (dtype.bits() / 8)))?;
        self.tensors.push(Some(Open {
            sink,
            half: (dtype == Dtype::F16).then(Vec::new),
        }));
        Ok(Some(self.tensors.len() - 1))
    }

    fn write(&mut self, number: usize, bytes: &[u8]) -> Result<()> {
        if self.drops_weights {
            return Ok(());
        }
        let Open { sink, half } = self.tensors[number]
            .as_mut()
            .expect("a tensor is written before it is taken");
        let Some(pending) = half else {
            return sink.write(bytes);
        };
        let joined = [pending, bytes].concat();
        let (pairs, rest) = joined.as_chunks::<2>();
        *pending = rest.to_vec();
        let aligned = Bytes::copy_of(pairs.as_flattened())?;
        sink.write(&exact::cast(&aligned, Dtype::F16, Dtype::F32)?)
    }
}
