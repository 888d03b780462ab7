// DequantizePacked, for the GGUF formats that need no codebook of vectors. No step gives more
// elements than it takes, so constant weights fold to floats however large they are.
#include <algorithm>
#include <array>
#include <cmath>

#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/ir/float16.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/operators/standard/packed/packed.h"

namespace rlx::compiler {
namespace {

using enum ElementType;

Term shiftedRight(Term x, int bits) {
  return {x.builder(), applyFunction(x.builder(), Function::ShiftRight, {x, x.like(bits)})};
}

Term joined(Term first, Term second) {
  return {first.builder(), concat(first.builder(), {first, second}, 1)};
}

/// The fields of all blocks. Each is a matrix with a row for each block.
struct Blocks {
  Builder& b;
  Value all;

  Dim count() const { return all.dim(0); }
  Term bytes(int64_t start, int64_t length) const {
    return {b, sliceAxis(b, all, 1, start, length)};
  }
  Term signedBytes(int64_t start, int64_t length) const {
    return {b, b.add(Bitcast{Int8}, {bytes(start, length)})};
  }
  /// A little-endian float16 or float32, as float32.
  Term number(int64_t start, ElementType type = Float16) const {
    const ElementType word = type == Float16 ? Uint16 : Uint32;
    Term bits = bytes(start + elementSize(type) - 1, 1).as(word);
    for (int64_t byte = elementSize(type) - 2; byte >= 0; --byte) {
      bits = bits * 256 + bytes(start + byte, 1).as(word);
    }
    return Term(b, b.add(Bitcast{type}, {bits})).as(Float32);
  }
  /// Each run of `run` bytes gives the codes in its lowest bits, then those in the next, and so on.
  Term codes(int64_t start, int64_t length, int bits, int64_t run) const {
    const Term runs = bytes(start, length).reshaped({count(), length / run, run});
    Values planes;
    for (int low = 0; low < 8; low += bits) {
      planes.push_back(shiftedRight(runs, low) & ((1 << bits) - 1));
    }
    return Term(b, concat(b, planes, 2)).reshaped({count(), length * 8 / bits});
  }
  /// codes * scales - offsets, where each scale and offset serves an equal part of a block.
  Term scaled(Term codes, Term scales, Value offsets = {}) const {
    const Dim parts = scales.value().dim(1);
    const Term grouped =
        codes.as(Float32).reshaped({count(), parts, floorDivide(codes.value().dim(1), parts)});
    const Term products = grouped * unsqueeze(b, scales, 2);
    return offsets ? products - unsqueeze(b, offsets, 2) : products;
  }
  Term lookUp(std::span<const double> table, Term codes) const {
    const Value values = constant(b, Tensor::fromDoubles(Float32, {std::ssize(table)}, table));
    return {b, gather(b, values, codes.as(Int32), 0)};
  }
};

Term less(Term codes, double zero) {
  return codes.as(Float32) - zero;
}

Term nibbles(const Blocks& x, int64_t start) {
  return x.codes(start, 16, 4, 16);
}

Term fiveBits(const Blocks& x, int64_t start) {
  return nibbles(x, start + 4) + x.codes(start, 4, 1, 1) * 16;
}

Term q2K(const Blocks& x) {
  const Term packed = x.bytes(0, 16);
  return x.scaled(x.codes(16, 64, 2, 32), x.number(80) * (packed & 15).as(Float32),
                  x.number(82) * shiftedRight(packed, 4).as(Float32));
}

Term q3K(const Blocks& x) {
  const Term scales = less(x.codes(96, 8, 4, 8) + x.codes(104, 4, 2, 4) * 16, 32);
  return x.scaled(less(x.codes(32, 64, 2, 32) + x.codes(0, 32, 1, 32) * 4, 4),
                  x.number(108) * scales);
}

/// Q4_K and Q5_K hold eight scales and eight offsets of 6 bits in 12 bytes.
Term withSixBitScales(const Blocks& x, Term codes) {
  const auto sixBits = [&](Term early, Term late) {
    return joined(early & 63, late + shiftedRight(early, 6) * 16).as(Float32);
  };
  const Term late = x.bytes(12, 4);
  return x.scaled(codes, x.number(0) * sixBits(x.bytes(4, 4), late & 15),
                  x.number(2) * sixBits(x.bytes(8, 4), shiftedRight(late, 4)));
}

Term q6K(const Blocks& x) {
  const Term codes = less(x.codes(0, 128, 4, 64) + x.codes(128, 64, 2, 32) * 16, 32);
  return x.scaled(codes, x.number(208) * x.signedBytes(192, 16).as(Float32));
}

constexpr std::array<double, 16> kNonLinearLevels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                     1,    13,   25,  38,  53,  69,  89,  113};

Term iq4Xs(const Blocks& x) {
  const Term scales = less(x.codes(4, 4, 4, 1) + x.codes(2, 2, 2, 1) * 16, 32);
  return x.scaled(x.lookUp(kNonLinearLevels, x.codes(8, 128, 4, 16)), x.number(0) * scales);
}

/// A byte is a fraction of 256, whose digits in base 3 come from multiplying it, which wraps.
Term tq1(const Blocks& x) {
  Values digits;
  const auto addDigits = [&](Term bytes, int count) {
    for (int digit = 0; digit < count; ++digit, bytes = bytes * 3) {
      digits.push_back(shiftedRight(bytes.as(Uint16) * 3, 8));
    }
  };
  addDigits(x.bytes(0, 32), 5);
  addDigits(x.bytes(32, 16), 5);
  addDigits(x.bytes(48, 4), 4);
  return x.scaled(less({x.b, concat(x.b, digits, 1)}, 1), x.number(52));
}

/// Twice the numbers of float4e2m1, so that the scales below are halved.
constexpr std::array<double, 16> kDoubledFloat4 = {0, 1,  2,  3,  4,  6,  8,  12,
                                                   0, -1, -2, -3, -4, -6, -8, -12};

Term mxFloat4(const Blocks& x) {
  std::array<double, 256> scales;
  for (int code = 0; code < 256; ++code) scales[code] = std::ldexp(1, code - 128);
  return x.scaled(x.lookUp(kDoubledFloat4, nibbles(x, 1)), x.lookUp(scales, x.bytes(0, 1)));
}

Term nvFloat4(const Blocks& x) {
  std::array<double, 256> scales;
  for (int code = 0; code < 256; ++code) {
    const int exponent = (code >> 3) & 15;
    scales[code] = std::ldexp((code & 7) + (exponent > 0 ? 8 : 0), std::max(exponent, 1) - 11);
  }
  scales[127] = 0;  // It would be NaN in float8e4m3fn.
  return x.scaled(x.lookUp(kDoubledFloat4, x.codes(4, 32, 4, 8)), x.lookUp(scales, x.bytes(0, 4)));
}

struct Format {
  std::string_view name;
  int64_t elements;  ///< Of a block, as are the bytes.
  int64_t bytes;
  Term (*decode)(const Blocks& x);
};

constexpr std::array<Format, 20> kFormats = {{
    {"gguf:q1_0", 128, 18,
     [](const Blocks& x) { return x.scaled(less(x.codes(2, 16, 1, 1) * 2, 1), x.number(0)); }},
    {"gguf:q2_0", 64, 18,
     [](const Blocks& x) { return x.scaled(less(x.codes(2, 16, 2, 1), 1), x.number(0)); }},
    {"gguf:q4_0", 32, 18,
     [](const Blocks& x) { return x.scaled(less(nibbles(x, 2), 8), x.number(0)); }},
    {"gguf:q4_1", 32, 20,
     [](const Blocks& x) { return x.scaled(nibbles(x, 4), x.number(0), -x.number(2)); }},
    {"gguf:q5_0", 32, 22,
     [](const Blocks& x) { return x.scaled(less(fiveBits(x, 2), 16), x.number(0)); }},
    {"gguf:q5_1", 32, 24,
     [](const Blocks& x) { return x.scaled(fiveBits(x, 4), x.number(0), -x.number(2)); }},
    {"gguf:q8_0", 32, 34,
     [](const Blocks& x) { return x.scaled(x.signedBytes(2, 32), x.number(0)); }},
    {"gguf:q8_1", 32, 36,
     [](const Blocks& x) { return x.scaled(x.signedBytes(4, 32), x.number(0)); }},
    {"gguf:q2_k", 256, 84, q2K},
    {"gguf:q3_k", 256, 110, q3K},
    {"gguf:q4_k", 256, 144,
     [](const Blocks& x) { return withSixBitScales(x, x.codes(16, 128, 4, 32)); }},
    {"gguf:q5_k", 256, 176,
     [](const Blocks& x) {
       return withSixBitScales(x, x.codes(48, 128, 4, 32) + x.codes(16, 32, 1, 32) * 16);
     }},
    {"gguf:q6_k", 256, 210, q6K},
    {"gguf:q8_k", 256, 292,
     [](const Blocks& x) { return x.scaled(x.signedBytes(4, 256), x.number(0, Float32)); }},
    {"gguf:iq4_nl", 32, 18,
     [](const Blocks& x) {
       return x.scaled(x.lookUp(kNonLinearLevels, nibbles(x, 2)), x.number(0));
     }},
    {"gguf:iq4_xs", 256, 136, iq4Xs},
    {"gguf:tq1_0", 256, 54, tq1},
    {"gguf:tq2_0", 256, 66,
     [](const Blocks& x) { return x.scaled(less(x.codes(0, 64, 2, 32), 1), x.number(64)); }},
    {"gguf:mxfp4", 32, 17, mxFloat4},
    {"gguf:nvfp4", 64, 36, nvFloat4},
}};

}  // namespace

Value importDequantizePacked(const OnnxNode& node, Builder& b) {
  const std::string name = node.word("format");
  const auto* format = std::ranges::find(kFormats, name, &Format::name);
  if (format == kFormats.end()) fail("the format \"{}\" is not supported", name);
  const Extents shape = node.integers("shape");
  if (shape.empty() || std::ranges::min(shape) < 0 || shape.back() % format->elements != 0) {
    fail("the shape {} doesn't hold rows of blocks of {}", shapeText(shapeOf(shape)),
         format->elements);
  }
  const ElementType element = node.elementType("output_dtype", Float32);
  if (!isFloat(element)) fail("attribute \"output_dtype\" is {}, not a float", nameOf(element));
  TypeRule::requireElement(node.input(0), Uint8);
  const Dim count = elementCount(shape) / format->elements;
  const Value bytes = withShape(b, node.input(0), "x", {count * format->bytes});
  const Term y = format->decode({b, reshape(b, bytes, {count, format->bytes})});
  return roundedCast(b, y.reshaped(shapeOf(shape)), element);
}

}  // namespace rlx::compiler
