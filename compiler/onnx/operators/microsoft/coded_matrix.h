// Matrices of few bits, as MatMulNBits and QMoE hold them.
#pragma once

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// Each column has `depth` codes, in blocks that share a scale and a zero.
struct CodedMatrix {
  Value codes;   ///< uint8 [columns, bytes of whole blocks], the low bits of a byte first.
  Value scales;  ///< [columns, blocks]
  Value zeros;   ///< Floats like the scales, packed like the codes, or null for the middle code.
  Value owners;  ///< For each row, the block whose scale and zero it takes. Null for its own.
  int64_t bits;
  int64_t depth;
  int64_t blockSize;
  bool roundsInputs;  ///< Whether a product may round its other operand to 16 bits.
};

/// x times the matrix. Constant codes stay packed in the plan, unless `owners` scatters the blocks
/// or those are of a size that the kernels lack. Codes that are inputs are decoded in each run.
Value multiplyCoded(Builder& b, Value x, const CodedMatrix& matrix);

}  // namespace rlx::compiler
