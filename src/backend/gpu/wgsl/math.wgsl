// WGSL leaves results outside a function's domain open, may assume that no NaN occurs, and allows its trigonometry an
// error of 2^-11. These follow IEEE 754 instead.

const HALF_PI = 1.5707964;
const LOWEST = -0x1.fffffep127f;

// A function, because a constant expression may not be infinite.
fn float(bits: u32) -> f32 { return bitcast<f32>(bits); }
fn infinity() -> f32 { return float(0x7f800000u); }
fn nan() -> f32 { return float(0x7fc00000u); }
fn magnitude(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffffu; }
fn is_nan(x: f32) -> bool { return magnitude(x) > 0x7f800000u; }
fn is_finite(x: f32) -> bool { return magnitude(x) < 0x7f800000u; }
fn ordered(a: f32, b: f32) -> bool { return max(magnitude(a), magnitude(b)) <= 0x7f800000u; }
fn unless_nan(x: f32, result: f32) -> f32 { return select(result, x, is_nan(x)); }
fn signed_as(x: f32, size: f32) -> f32 {
  return unless_nan(x, float(magnitude(size) | (bitcast<u32>(x) & 0x80000000u)));
}

fn larger(a: f32, b: f32) -> f32 { return select(nan(), max(a, b), ordered(a, b)); }
fn smaller(a: f32, b: f32) -> f32 { return select(nan(), min(a, b), ordered(a, b)); }
fn root(x: f32) -> f32 { return select(sqrt(x), nan(), x < 0.0); }

// Correctly rounded, so that a floor or a quantisation that follows agrees with the CPU's. The remainder of the
// significands is small, so wrapping integers hold it exactly.
fn divide(a: f32, b: f32) -> f32 {
  let quotient = a / b;
  let bits = bitcast<vec3u>(vec3f(a, b, quotient));
  let exponents = (bits >> vec3u(23u)) & vec3u(255u);
  if any(exponents == vec3u(0u)) || any(exponents == vec3u(255u)) { return quotient; }
  let digits = (bits & vec3u(0x7fffffu)) | vec3u(0x800000u);
  let rest = bitcast<i32>((digits.x << (exponents.x + 150u - exponents.y - exponents.z)) - digits.z * digits.y);
  return bitcast<f32>(bitcast<i32>(quotient) + i32(round(f32(rest) / f32(digits.y))));
}

fn remainder(a: f32, b: f32) -> f32 {
  if !is_finite(a) || is_nan(b) || magnitude(b) < 0x800000u { return nan(); }
  var rest = magnitude(a);
  while rest >= magnitude(b) {
    let multiple = (rest & 0x7f800000u) | (magnitude(b) & 0x7fffffu);
    rest = magnitude(float(rest) - float(select(multiple, multiple - 0x800000u, multiple > rest)));
  }
  return signed_as(a, float(rest));
}

fn exponential(x: f32) -> f32 {
  return unless_nan(x, select(select(exp(x), 0.0, x < -104.0), infinity(), x > 88.72284));
}

fn log_of_one_plus(x: f32) -> f32 {
  if abs(x) < 0.5 {
    let z = x / (2.0 + x);
    let s = z * z;
    return 2.0 * z * (1.0 + s * (1.0 / 3 + s * (1.0 / 5 + s * (1.0 / 7 + s * (1.0 / 9 + s * (1.0 / 11 + s / 13))))));
  }
  return select(x, log(1.0 + x), is_finite(x));
}

fn logarithm(x: f32) -> f32 {
  if x < 0.0 { return nan(); }
  if !is_finite(x) { return x; }
  if x == 0.0 { return -infinity(); }
  return select(log(x), log_of_one_plus(x - 1.0), abs(x - 1.0) < 0.5);
}

fn power(a: f32, b: f32) -> f32 {
  if magnitude(b) == 0u || bitcast<u32>(a) == 0x3f800000u { return 1.0; }
  if !ordered(a, b) { return nan(); }
  let whole = b == trunc(b);
  if whole && abs(b) <= 64.0 {
    var result = 1.0;
    var square = a;
    for (var left = u32(abs(b)); left > 0u; left >>= 1u) {
      if (left & 1u) != 0u { result *= square; }
      square *= square;
    }
    return select(result, divide(1.0, result), b < 0.0);
  }
  if a < 0.0 && is_finite(a) && !whole { return nan(); }
  let size = select(exponential(b * logarithm(abs(a))), 1.0, a == -1.0);
  return select(size, signed_as(a, size), whole && b * 0.5 != trunc(b * 0.5));
}

// An angle as a number of quarter turns, and what is left.
struct Reduced { quarters: i32, rest: f32 }

fn reduce_small_angle(x: f32) -> Reduced {
  let turns = round(x / HALF_PI);
  // Half pi in three parts, the first two short enough for their products to be exact.
  return Reduced(i32(turns), fma(turns, -7.54979e-8, fma(turns, -0x1.fb4p-12, fma(turns, -1.5703125, x))));
}

// Payne and Hanek's method: the significand times those 96 bits of 2/π that decide the quarter and the rest.
fn reduce_large_angle(x: f32) -> Reduced {
  // The fraction of 2/π, after a word of zeros.
  var words = array(0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu);
  let significand = (magnitude(x) & 0x7fffffu) | 0x800000u;
  let first_bit = (magnitude(x) >> 23u) - 120u;
  let shift = first_bit & 31u;
  var product = vec3u();
  var carry = 0u;
  for (var word = 2; word >= 0; word--) {
    let at = i32(first_bit >> 5u) + word;
    let factor = (words[at] << shift) | ((words[at + 1] >> 1u) >> (31u - shift));
    // A byte at a time, so that no product passes 32 bits.
    for (var bit = 0u; bit < 32u; bit += 8u) {
      carry += significand * ((factor >> bit) & 255u);
      product[word] |= (carry & 255u) << bit;
      carry >>= 8u;
    }
  }
  // The top two bits count quarter turns. Read as signed, the others are the distance to the nearest one.
  let quarters = i32((product.x + 0x20000000u) >> 30u);
  let high = bitcast<i32>(product.x << 2u) >> 2u;
  let low = product.y >> 1u;
  let fraction = select(f32(high) + f32(low) * 0x1p-31f, f32(high + 1) - f32(0x80000000u - low) * 0x1p-31f, high < 0);
  let rest = fraction * (HALF_PI * 0x1p-30f);
  return Reduced(select(quarters, -quarters, x < 0.0), select(rest, -rest, x < 0.0));
}

fn sine_and_cosine(x: f32) -> vec2f {
  if !is_finite(x) { return vec2f(nan()); }
  var reduced: Reduced;
  if abs(x) < 8192.0 { reduced = reduce_small_angle(x); } else { reduced = reduce_large_angle(x); }
  let r = reduced.rest;
  let s = r * r;
  let sine = r + r * s * (-1.0 / 6 + s * (1.0 / 120 + s * (-1.0 / 5040 + s / 362880)));
  let cosine = 1.0 + s * (-0.5 + s * (1.0 / 24 + s * (-1.0 / 720 + s / 40320)));
  let quarter = reduced.quarters;
  let pair = select(vec2f(sine, cosine), vec2f(cosine, -sine), (quarter & 1) != 0);
  return select(pair, -pair, (quarter & 2) != 0);
}

fn tangent(x: f32) -> f32 {
  let pair = sine_and_cosine(x);
  return pair.x / pair.y;
}

// The angle of a point in the first quadrant.
fn angle(y: f32, x: f32) -> f32 {
  if !ordered(y, x) { return nan(); }
  let slope = min(y, x) / max(y, x);
  let steep = slope > 0.41421357;
  let z = select(slope, (slope - 1.0) / (slope + 1.0), steep);
  let s = z * z;
  let tail = 1.0 / 9 - s * (1.0 / 11 - s * (1.0 / 13 - s / 15));
  let result = z * (1.0 - s * (1.0 / 3 - s * (1.0 / 5 - s * (1.0 / 7 - s * tail)))) + select(0.0, HALF_PI / 2, steep);
  return select(result, HALF_PI - result, y > x);
}

fn arc_sine(x: f32) -> f32 { return signed_as(x, angle(abs(x), root((1.0 - x) * (1.0 + x)))); }
fn arc_cosine(x: f32) -> f32 { return 2.0 * angle(root(1.0 - x), root(1.0 + x)); }
fn arc_tangent(x: f32) -> f32 { return signed_as(x, angle(abs(x), 1.0)); }

fn hyperbolic_cosine(x: f32) -> f32 {
  let half = exponential(0.5 * abs(x));
  return 0.5 * half * half + 0.5 * exponential(-abs(x));
}

fn hyperbolic_sine(x: f32) -> f32 {
  let s = x * x;
  if s < 0.25 { return x + x * s * (1.0 / 6 + s * (1.0 / 120 + s / 5040)); }
  return signed_as(x, hyperbolic_cosine(x) - exponential(-abs(x)));
}

fn hyperbolic_tangent(x: f32) -> f32 {
  let s = x * x;
  if s < 0.09 { return x + x * s * (-1.0 / 3 + s * (2.0 / 15 + s * (-17.0 / 315 + s * 62 / 2835))); }
  return signed_as(x, 1.0 - 2.0 / (exp(2.0 * min(abs(x), 15.0)) + 1.0));
}

fn area_sine(x: f32) -> f32 {
  let size = abs(x);
  if size > 1e9 { return signed_as(x, logarithm(size) + 0.6931472); }
  return signed_as(x, log_of_one_plus(size + size * size / (1.0 + sqrt(1.0 + size * size))));
}

fn area_cosine(x: f32) -> f32 {
  if x < 1.0 { return nan(); }
  if x > 1e9 { return logarithm(x) + 0.6931472; }
  return log_of_one_plus(x - 1.0 + sqrt((x - 1.0) * (x + 1.0)));
}

fn area_tangent(x: f32) -> f32 {
  let size = abs(x);
  if size >= 1.0 { return signed_as(x, select(nan(), infinity(), size == 1.0)); }
  return signed_as(x, 0.5 * log_of_one_plus(2.0 * size / (1.0 - size)));
}

fn logistic(x: f32) -> f32 {
  let small = exponential(-abs(x));
  return select(1.0, small, x < 0.0) / (1.0 + small);
}

// 1 - erf(|x|), within 1.5e-7 (Abramowitz and Stegun, 7.1.26).
fn erf_tail(x: f32) -> f32 {
  let size = min(abs(x), 11.0);
  let t = 1.0 / (1.0 + 0.3275911 * size);
  let series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  return series * exp(-size * size);
}

fn erf(x: f32) -> f32 {
  let s = x * x;
  if s < 0.25 { return 1.1283792 * x * (1.0 - s * (1.0 / 3 - s * (0.1 - s * (1.0 / 42 - s * (1.0 / 216 - s / 1320))))); }
  return signed_as(x, 1.0 - erf_tail(x));
}

fn gelu(x: f32) -> f32 {
  let tail = 0.5 * erf_tail(x * 0.70710678);
  return x * select(1.0 - tail, tail, x < 0.0);
}

fn gelu_tanh(x: f32) -> f32 { return x * logistic(1.5957692 * (x + 0.044715 * x * x * x)); }
fn softplus(x: f32) -> f32 { return max(x, 0.0) + log_of_one_plus(exponential(-abs(x))); }

fn round_to_half(x: f32) -> f32 {
  let bits = magnitude(x);
  if bits >= 0x477ff000u { return signed_as(x, infinity()); }
  if bits < 0x38800000u { return signed_as(x, round(x * 0x1p24f) * 0x1p-24f); }
  return signed_as(x, float((bits + 0xfffu + ((bits >> 13u) & 1u)) & 0xffffe000u));
}
