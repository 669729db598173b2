import { TOKENS, contrib, fed, node, weight } from '../case.mjs';

const HEADS = [1, 12, 128, 64];

const matrices = [
  [1, 4, 16, 256].map((rows) => node('MatMul', [fed([rows, 768]), weight([768, 768])])),
  node('MatMul', [fed([256, 256]), fed([256, 256])]),
  node('MatMul', [weight([256, 256]), fed([256, 256])]),
  node('MatMul', [fed([12, 128, 64]), fed([12, 64, 128])]),
  node('MatMul', [fed([12, 1, 64]), fed([12, 64, 512])]),
  node('MatMul', [fed([4096, 4, 4]), fed([4096, 4, 4])]),
  node('MatMul', [fed([4096, 3, 3]), fed([4096, 3, 1])]),
  node('MatMul', [fed([65536, 3]), weight([3, 3])]),
  node('MatMul', [fed([1024, 384]), fed([384])]),
  node('MatMul', [weight([4096, 384]), fed([384, 1])]),
  node('MatMul', [fed([1024, 384]), weight([384, 1])]),
  node('MatMul', [fed([200000]), fed([200000])]),
  node('MatMul', [fed([512, 1]), fed([1, 512])]),
  ['float16', 'float64', 'int32', 'int64'].map((type) => node('MatMul', [fed([128, 128], type), fed([128, 128], type)])),
  node('Gemm', [fed([1, 2048]), weight([1000, 2048]), weight([1000])], { transB: 1 }),
  node('Gemm', [fed([256, 256]), fed([256, 256]), fed([256, 256])], { transA: 1, alpha: 0.5, beta: 0.5 }),
  node('Gemm', [fed([128, 128], 'float64'), weight([128, 128], 'float64')], { transB: 1 }),
  contrib('FusedGemm', [fed([64, 512]), weight([512, 512]), weight([512])], { activation: 'Relu' }),
  contrib('FusedMatMul TransposeMatMul', [fed(HEADS), fed(HEADS)], { transB: 1, alpha: 0.125 }),
  contrib('GemmFastGelu', [fed(TOKENS), weight([768, 768]), weight([768])]),
  ['euclidean', 'sqeuclidean'].map((metric) => contrib('CDist', [fed([256, 64]), weight([512, 64])], { metric })),
  node('GroupedMatMul', [fed([64, 256]), weight([8, 256, 256]), fed([64, 2], 'int64', [0, 8])], { opset: 29 }),
  node('Det', [fed([4096, 3, 3])]),
  node('Det', [fed([128, 128], 'float32', [-0.3, 0.3])]),
  contrib('Inverse', [fed([64, 64])]),
];

const einsum = (equation, ...shapes) =>
  node(
    'Einsum',
    shapes.map((dims) => fed(dims)),
    { equation },
  );

const sums = [
  einsum('bhid,bhjd->bhij', HEADS, HEADS),
  einsum('bqc,bchw->bqhw', [1, 100, 64], [1, 64, 64, 64]),
  einsum('bhwc,hkc->bhwk', [12, 14, 14, 64], [14, 14, 64]),
  einsum('bi,bi->b', [512, 384], [512, 384]),
  einsum('i,j->ij', [512], [512]),
  einsum('ij,jk,kl->il', [128, 128], [128, 128], [128, 128]),
  einsum('bii->b', [64, 64, 64]),
  einsum('ijk->kj', [64, 64, 64]),
];

/** Each expert is two layers, with a gate between them. */
const experts = { k: 2, activation_type: 'swiglu', swiglu_fusion: 1 };
const routed = [fed([32, 256]), fed([32, 8])];
const scales = (dims) => weight(dims, 'float32', [0.005, 0.01]);

const mixtures = [
  contrib('MoE', [...routed, weight([8, 512, 256]), '', weight([8, 256, 256])], experts),
  contrib(
    'QMoE',
    [...routed, weight([8, 512, 128], 'uint8'), scales([8, 512]), '', weight([8, 256, 128], 'uint8'), scales([8, 256])],
    experts,
  ),
];

export const CASES = [matrices, sums, mixtures];
