//! The tuned CPU backend: our own kernels, on slices of plain memory. It needs no Burn.

mod adapt;
mod images;
mod order;

use std::sync::Arc;

use kernels::conv::{Filter, QuantizedFilter, TransposedFilter};
use kernels::gemm::{self, BlockMatrix, CodedMatrix, Matrix, QuantizedMatrix};
use onnx_kiln_kernels as kernels;
use onnx_kiln_plan::program::Program;

use super::{
    Attention, Backend, BlockWeights, Buffer, CodedWeights, Epilogue, FilterSpec, Norm, Operand,
    Packed, Pooling, Precision, Quantization, QuantizedWeights, Recurrence, Reduction, Remap, Sink,
    Taps, View, Window,
};
use crate::Result;
use adapt::{Held, convolve, multiply, strided, unpack, view, view_in_order};

#[derive(Clone, Default)]
pub struct Cpu;

impl Cpu {
    pub fn new() -> Self {
        Self
    }
}

impl Backend for Cpu {
    fn computes_on_host(&self) -> bool {
        true
    }

    fn upload(&self, values: kernels::Floats) -> Result<Buffer> {
        Ok(Buffer::Memory(Arc::new(values)))
    }

    fn sink(&self, len: usize) -> Result<Box<dyn Sink>> {
        Ok(Box::new(kernels::Filling::new(len)?))
    }

    async fn download(&self, x: &View) -> Result<Vec<f32>> {
        Ok(strided(x).to_vec()?)
    }

    fn copy(&self, x: &View) -> Result<View> {
        Ok(view(strided(x).copy()?, x.dims()))
    }

    fn concat(&self, parts: &[View], axis: usize) -> Result<View> {
        let mut dims = parts[0].dims().to_vec();
        dims[axis] = parts.iter().map(|part| part.dims()[axis]).sum();
        let order = order::leading(parts.iter(), dims.len());
        let parts: Vec<_> = parts
            .iter()
            .map(|part| strided(part).permute(&order).into())
            .collect();
        let place = order.iter().take_while(|&&other| other != axis).count();
        let joined = kernels::concat(&parts, place)?;
        Ok(view_in_order(joined.into_floats(), &dims, &order))
    }

    fn reserve(&self, len: usize) -> Result<Buffer> {
        Ok(Buffer::Prefix(kernels::Prefix::with_capacity(len)?))
    }

    fn append(&self, buffer: &Buffer, _: usize, part: &View) -> Result<Buffer> {
        let Buffer::Prefix(prefix) = buffer else {
            unreachable!("only a reserved buffer is appended to")
        };
        Ok(Buffer::Prefix(prefix.append(&strided(part))))
    }

    fn remap(&self, x: &View, axes: &[Remap], fill: f32) -> Result<View> {
        let order = x.layout.order();
        let picks: Vec<_> = order.iter().map(|&axis| axes[axis].0.as_deref()).collect();
        let dims: Vec<_> = axes
            .iter()
            .zip(x.dims())
            .map(|(pick, &all)| pick.0.as_ref().map_or(all, Vec::len))
            .collect();
        let picked = kernels::remap(&strided(x).permute(&order), &picks, &fill.to_le_bytes())?;
        Ok(view_in_order(picked.into_floats(), &dims, &order))
    }

    fn scatter(&self, mut target: View, rows: &[u32], updates: &View) -> Result<View> {
        if !target.layout.is_contiguous() || target.buffer.on_host_mut().is_none() {
            target = self.copy(&target)?;
        }
        let floats = target
            .buffer
            .on_host_mut()
            .expect("nothing else holds a copy");
        let floats = &mut floats[target.layout.offset..][..target.layout.len()];
        let mut updates = Held::new(updates);
        let updates = bytemuck::cast_slice(updates.row_major()?);
        kernels::put_rows(bytemuck::cast_slice_mut(floats), rows, updates);
        Ok(target)
    }

    fn resample(&self, x: &View, axis: usize, taps: &Taps) -> Result<View> {
        let (order, mut dims) = (x.layout.order(), x.dims().to_vec());
        let split = order::around(&dims, &order, axis);
        dims[axis] = taps.indices.len() / taps.per_output;
        let mut x = Held::new(x);
        let result = kernels::resample(
            x.in_order(&order)?,
            split,
            taps.per_output,
            &taps.indices,
            &taps.weights,
        )?;
        Ok(view_in_order(result, &dims, &order))
    }

    fn sample(&self, x: &View, rows: &View, columns: &View) -> Result<View> {
        images::sample(x, rows, columns)
    }

    fn map(&self, program: Program<'_>, operands: Vec<Operand>, dims: &[usize]) -> Result<View> {
        let tensors = operands.iter().filter_map(|each| {
            if let Operand::Tensor(x) = each {
                Some(x)
            } else {
                None
            }
        });
        let order = order::leading(tensors, dims.len());
        let result = kernels::map(
            program,
            &adapt::operands(&operands, &order),
            dims.iter().product(),
        )?;
        Ok(view_in_order(result, dims, &order))
    }

    fn reduce(&self, x: &View, reduction: Reduction, axes: &[usize]) -> Result<View> {
        let (order, mut dims) = (x.layout.order(), x.dims().to_vec());
        let mut held = Held::new(x);
        let values = held.in_order(&order)?;
        let step = |values: &[f32], split| kernels::reduce(values, split, reduction);
        let mut result = step(values, order::take_run(&mut dims, &order, axes))?;
        while axes.iter().any(|&axis| dims[axis] > 1) {
            result = step(&result, order::take_run(&mut dims, &order, axes))?;
        }
        Ok(view_in_order(result, &dims, &order))
    }

    fn softmax(&self, x: &View) -> Result<View> {
        Ok(view(
            kernels::softmax(Held::new(x).row_major()?, adapt::columns(x))?,
            x.dims(),
        ))
    }

    fn normalize(&self, x: &View, norm: &Norm) -> Result<View> {
        if let Some(normalized) = images::normalize_across_pixels(x, norm)? {
            return Ok(normalized);
        }
        let (mut scale, mut bias) = (
            norm.scale.as_ref().map(Held::new),
            norm.bias.as_ref().map(Held::new),
        );
        let norm = kernels::Norm {
            centered: norm.centered,
            epsilon: norm.epsilon,
            scale: scale.as_mut().map(Held::row_major).transpose()?,
            bias: bias.as_mut().map(Held::row_major).transpose()?,
        };
        Ok(view(
            norm.apply(Held::new(x).row_major()?, adapt::columns(x))?,
            x.dims(),
        ))
    }

    fn matmul(&self, a: &View, b: &View) -> Result<View> {
        let result = gemm::matmul(&strided(a), &strided(b))?;
        Ok(view(result, &adapt::with_columns(a, adapt::columns(b))))
    }

    fn attention(&self, attention: &Attention) -> Result<View> {
        let adjustments: Vec<_> = attention
            .adjustments
            .iter()
            .map(|(kind, operand)| (*kind, strided(operand)))
            .collect();
        let inputs = kernels::Attention {
            query: strided(&attention.query),
            key: strided(&attention.key),
            value: strided(&attention.value),
            query_scale: attention.query_scale,
            scale: attention.scale,
            clears_nan: attention.clears_nan,
            adjustments: &adjustments,
            spans: attention.spans.as_deref(),
        };
        let dims = adapt::with_columns(&attention.query, adapt::columns(&attention.value));
        Ok(view_in_order(inputs.run()?, &dims, &[0, 2, 1, 3]))
    }

    fn recur(&self, recurrence: &Recurrence) -> Result<View> {
        let Recurrence {
            reset_bias,
            peepholes,
            initial_h,
            initial_c,
            ..
        } = recurrence;
        let mut optional =
            [reset_bias, peepholes, initial_h, initial_c].map(|view| view.as_ref().map(Held::new));
        let [reset_bias, peepholes, initial_h, initial_c] = optional
            .each_mut()
            .map(|held| held.as_mut().map(Held::row_major).transpose());
        let layer = kernels::Recurrence {
            cell: recurrence.cell,
            projected: strided(&recurrence.projected),
            gate_weights: recurrence.gate_weights.map(unpack),
            candidate_weights: unpack(recurrence.candidate_weights),
            reset_bias: reset_bias?,
            peepholes: peepholes?,
            initial_h: initial_h?,
            initial_c: initial_c?,
        };
        Ok(view(layer.run()?, &recurrence.result_dims()))
    }

    fn pack_matrix(&self, weights: View, _: Precision) -> Result<Packed> {
        Ok(Arc::new(Matrix::pack(&strided(&weights))?))
    }

    fn linear(&self, x: &View, weights: &Packed, epilogue: &Epilogue) -> Result<View> {
        let weights: &Matrix = unpack(weights);
        multiply(x, weights.columns(), epilogue, &|rows, epilogue| {
            weights.linear(rows, epilogue)
        })
    }

    fn pack_filter(&self, weights: View, spec: FilterSpec, _: Precision) -> Result<Packed> {
        let unit_steps = spec.strides == [1, 1] && spec.dilations == [1, 1];
        Ok(Arc::new(Filter::pack(
            &strided(&weights),
            spec.groups,
            unit_steps,
        )?))
    }

    fn conv(
        &self,
        x: &View,
        weights: &Packed,
        window: &Window,
        epilogue: &Epilogue,
    ) -> Result<View> {
        images::conv(x, unpack(weights), window, epilogue)
    }

    fn pack_transposed_filter(
        &self,
        weights: View,
        spec: FilterSpec,
        _: Precision,
    ) -> Result<Packed> {
        Ok(Arc::new(TransposedFilter::pack(
            &strided(&weights),
            spec.groups,
        )?))
    }

    fn conv_transpose(
        &self,
        x: &View,
        weights: &Packed,
        window: &Window,
        epilogue: &Epilogue,
    ) -> Result<View> {
        let filter: &TransposedFilter = unpack(weights);
        convolve(
            x,
            filter.outputs(),
            window,
            epilogue,
            &|x, window, epilogue| filter.conv(x, window, epilogue),
        )
    }

    fn pool(&self, x: &View, pooling: Pooling, window: &Window) -> Result<View> {
        images::pool(x, pooling, window)
    }

    fn pack_quantized_matrix(&self, weights: QuantizedWeights<'_>) -> Result<Packed> {
        Ok(Arc::new(QuantizedMatrix::pack(weights.into())?))
    }

    fn quantized_linear(
        &self,
        x: &View,
        how: Quantization,
        weights: &Packed,
        epilogue: &Epilogue,
    ) -> Result<View> {
        let weights: &QuantizedMatrix = unpack(weights);
        multiply(x, weights.columns(), epilogue, &|rows, epilogue| {
            weights.linear(rows, how.into(), epilogue)
        })
    }

    fn pack_quantized_filter(
        &self,
        weights: QuantizedWeights<'_>,
        spec: FilterSpec,
    ) -> Result<Packed> {
        let dims = std::array::from_fn(|axis| weights.dims[axis]);
        Ok(Arc::new(QuantizedFilter::pack(
            weights.into(),
            dims,
            spec.groups,
        )?))
    }

    fn quantized_conv(
        &self,
        x: &View,
        how: Quantization,
        weights: &Packed,
        window: &Window,
        epilogue: &Epilogue,
    ) -> Result<View> {
        let (filter, how): (&QuantizedFilter, _) = (unpack(weights), how.into());
        convolve(
            x,
            filter.outputs(),
            window,
            epilogue,
            &|x, window, epilogue| filter.conv(x, how, window, epilogue),
        )
    }

    fn pack_block_matrix(&self, weights: BlockWeights<'_>) -> Result<Packed> {
        Ok(Arc::new(BlockMatrix::pack(weights)?))
    }

    fn block_linear(&self, x: &View, weights: &Packed, epilogue: &Epilogue) -> Result<View> {
        let weights: &BlockMatrix = unpack(weights);
        multiply(x, weights.columns(), epilogue, &|rows, epilogue| {
            weights.linear(rows, epilogue)
        })
    }

    fn pack_coded_matrix(&self, weights: CodedWeights<'_>) -> Result<Packed> {
        Ok(Arc::new(CodedMatrix::pack(weights)?))
    }

    fn coded_linear(&self, x: &View, weights: &Packed, epilogue: &Epilogue) -> Result<View> {
        let weights: &CodedMatrix = unpack(weights);
        multiply(x, weights.columns(), epilogue, &|rows, epilogue| {
            weights.linear(rows, epilogue)
        })
    }
}
