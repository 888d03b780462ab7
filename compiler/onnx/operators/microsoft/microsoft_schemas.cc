#include "compiler/onnx/operators/microsoft/microsoft_schemas.h"

#include <algorithm>
#include <array>
#include <limits>
#include <ranges>

#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

struct Row {
  std::string_view name;
  size_t maxInputs;
  std::string_view attributes;  ///< Separated by spaces.
  std::string_view domain = kMicrosoftDomain;
};

constexpr std::array kRows = {
    Row{"Attention", 7,
        "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
        "rotary_embedding_dim scale unidirectional"},
    Row{"BiasGelu", 2},
    Row{"BiasSplitGelu", 2},
    Row{"DequantizeLinear", 3, "axis"},
    Row{"DynamicQuantizeMatMul", 5},
    Row{"EmbedLayerNormalization", 9, "epsilon mask_index_type"},
    Row{"FastGelu", 2},
    Row{"FusedConv", 4,
        "activation activation_params auto_pad dilations group kernel_shape pads strides"},
    Row{"FusedGemm", 3,
        "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
    Row{"FusedMatMul", 2, "alpha transA transB transBatchA transBatchB"},
    Row{"Gelu", 1},
    Row{"GroupQueryAttention", 17,
        "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
        "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved "
        "scale sliding_window_cache smooth_softmax softcap v_quant_type"},
    Row{"MatMulIntegerToFloat", 7},
    Row{"MatMulNBits", 6, "K N accuracy_level bits block_size weight_prepacked"},
    Row{"MultiHeadAttention", 10, "mask_filter_value num_heads scale unidirectional"},
    Row{"QGemm", 9, "alpha transA transB"},
    Row{"QLinearAdd", 8},
    Row{"QLinearAveragePool", 5,
        "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    Row{"QLinearConcat", std::numeric_limits<size_t>::max(), "axis"},
    Row{"QLinearGlobalAveragePool", 5, "channels_last"},
    Row{"QLinearLeakyRelu", 5, "alpha"},
    Row{"QLinearMul", 8},
    Row{"QLinearSigmoid", 5},
    Row{"QLinearSoftmax", 5, "axis opset"},
    Row{"QLinearWhere", 9},
    Row{"QuantizeLinear", 3, "axis"},
    Row{"QuickGelu", 1, "alpha"},
    Row{"RotaryEmbedding", 4,
        "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
    Row{"SkipLayerNormalization", 5, "epsilon"},
    Row{"SkipSimplifiedLayerNormalization", 4, "epsilon"},
    // In the default domain: the first at the opsets before ONNX took it up.
    Row{"LayerNormalization", 3, "axis epsilon stash_type", kOnnxDomain},
    Row{"SimplifiedLayerNormalization", 2, "axis epsilon stash_type", kOnnxDomain},
};

}  // namespace

std::optional<SchemaFacts> findMicrosoftSchema(const NodeSpec& node) {
  const auto* row = std::ranges::find_if(
      kRows, [&](const Row& one) { return one.domain == node.domain && one.name == node.opType; });
  if (row == kRows.end()) return {};
  SchemaFacts facts{.sinceVersion = 1, .maxInputs = row->maxInputs};
  for (const auto word : std::views::split(row->attributes, ' ')) {
    facts.attributes.emplace_back(word.begin(), word.end());
  }
  return facts;
}

}  // namespace rlx::compiler
