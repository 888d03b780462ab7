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
    Row{"BiasAdd", 3},
    Row{"BiasGelu", 2},
    Row{"BiasSplitGelu", 2},
    Row{"CDist", 2, "metric"},
    Row{"CausalConvWithState", 4,
        "activation channels_last dilation input_channel_offset input_channels ndim "
        "state_channels_last state_length state_update_capacity state_window"},
    Row{"DequantizeLinear", 3, "axis"},
    Row{"DynamicQuantizeLSTM", 12,
        "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
    Row{"DynamicQuantizeMatMul", 5},
    Row{"EmbedLayerNormalization", 9, "epsilon mask_index_type"},
    Row{"ExpandDims", 2},
    Row{"FastGelu", 2},
    Row{"FusedConv", 4,
        "activation activation_params auto_pad dilations group kernel_shape pads strides"},
    Row{"FusedGemm", 3,
        "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
    Row{"FusedMatMul", 2, "alpha transA transB transBatchA transBatchB"},
    Row{"GatedAdd", 4},
    Row{"GatedDeltaNet", 11,
        "beta_activation chunk_size gate_activation gate_lower_bound qk_l2_norm scale "
        "state_update_capacity update_rule"},
    Row{"GatedRMSNorm", 3, "activation epsilon"},
    Row{"GatherBlockQuantized", 4, "bits block_size gather_axis quantize_axis"},
    Row{"GatherND", 2},
    Row{"Gelu", 1},
    Row{"GemmFastGelu", 3},
    Row{"GridSample", 2, "align_corners mode padding_mode"},
    Row{"GroupNorm", 3, "activation channels_last epsilon groups"},
    Row{"GroupQueryAttention", 17,
        "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
        "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved "
        "scale sliding_window_cache smooth_softmax softcap v_quant_type"},
    Row{"Inverse", 1},
    Row{"LinearAttention", 6, "chunk_size kv_num_heads q_num_heads scale state_window update_rule"},
    Row{"LinearAttentionGate", 4},
    Row{"MRotaryEmbedding", 4,
        "interleaved is_packed_batching mrope_layout mrope_section num_heads rotary_embedding_dim "
        "scale"},
    Row{"MatMulBnb4", 3, "K N block_size quant_type training_mode transB"},
    Row{"MatMulInteger16", 2},
    Row{"MatMulIntegerToFloat", 7},
    Row{"MatMulNBits", 6, "K N accuracy_level bits block_size weight_prepacked"},
    Row{"MoE", 8,
        "activation_alpha activation_beta activation_type k normalize_routing_weights "
        "swiglu_fusion swiglu_limit swiglu_limit_after_activation use_sparse_mixer"},
    Row{"MultiHeadAttention", 10, "mask_filter_value num_heads scale unidirectional"},
    Row{"NhwcConv", 3, "auto_pad dilations group kernel_shape pads strides"},
    Row{"NhwcMaxPool", 1, "auto_pad ceil_mode dilations kernel_shape pads strides"},
    Row{"QAttention", 9,
        "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional"},
    Row{"QEmbedLayerNormalization", 18, "epsilon"},
    Row{"QGemm", 9, "alpha transA transB"},
    Row{"QLinearAdd", 8},
    Row{"QLinearAveragePool", 5,
        "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    Row{"QLinearConcat", std::numeric_limits<size_t>::max(), "axis"},
    Row{"QLinearConv", 9, "auto_pad channels_last dilations group kernel_shape pads strides"},
    Row{"QLinearGlobalAveragePool", 5, "channels_last"},
    Row{"QLinearLeakyRelu", 5, "alpha"},
    Row{"QLinearMul", 8},
    Row{"QLinearSigmoid", 5},
    Row{"QLinearSoftmax", 5, "axis opset"},
    Row{"QLinearWhere", 9},
    Row{"QMoE", 21,
        "accuracy_level activation_alpha activation_beta activation_type block_size "
        "expert_weight_bits fc1_expert_weight_bits fc2_expert_weight_bits fc3_expert_weight_bits k "
        "normalize_routing_weights quant_type swiglu_fusion swiglu_limit "
        "swiglu_limit_after_activation use_sparse_mixer weights_prepacked"},
    Row{"QuantizeLinear", 3, "axis"},
    Row{"QuickGelu", 1, "alpha"},
    Row{"Range", 3},
    Row{"RotaryEmbedding", 4,
        "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
    Row{"ScaledSiLU", 2, "alpha"},
    Row{"SkipGroupNorm", 5, "activation channels_last epsilon groups"},
    Row{"SkipLayerNormalization", 5, "epsilon"},
    Row{"SkipSimplifiedLayerNormalization", 4, "epsilon"},
    Row{"SparseAttention", 11,
        "do_rotary kv_num_heads num_heads rotary_interleaved scale sparse_block_size"},
    Row{"Tokenizer", 1, "mark mincharnum pad_value separators tokenexp"},
    Row{"TransposeMatMul", 2, "alpha transA transB"},
    Row{"Trilu", 2, "upper"},
    Row{"UnfoldTensor", 1, "dim size step"},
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
