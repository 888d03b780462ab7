#include "compiler/generation/generation.h"

#include <algorithm>

#include "compiler/error.h"
#include "compiler/generation/encoder.h"
#include "compiler/generation/prompt.h"
#include "compiler/generation/replies.h"
#include "compiler/generation/searches.h"
#include "compiler/generation/survey.h"
#include "compiler/ir/ops/cache/cache.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"

namespace rlx::compiler {
namespace {

/// For a model whose positions are computed, and so have no end.
constexpr int64_t kDefaultMaxLength = 4096;
constexpr int64_t kLargestMaxLength = int64_t{1} << 24;

void requireKnownOptions(std::span<const OpenModel> models, const Decoder& decoder,
                         const Encoder* encoder, const SignatureOptions& options) {
  for (const auto& [name, tensor] : options.constants) {
    const auto takes = [&](const OpenModel& model) { return findInput(model, name) != nullptr; };
    const auto holds = [&](const OpenModel& model) {
      return model.spec.graph->initializers.contains(name);
    };
    // The importer has told of a file's arrays that name nothing in the model.
    const bool isStray =
        options.offeredConstants.contains(name) && std::ranges::none_of(models, holds);
    if (std::ranges::none_of(models, takes) && !isStray) {
      fail("--const {}: the model has no input of that name", name);
    }
  }
  for (const auto& [name, bounds] : options.dims) {
    if (name == "batch" || name == "prompt" || decoder.admits(name, bounds) ||
        (encoder != nullptr && encoder->hasDimension(name))) {
      continue;
    }
    fail(
        "--dim {}: with --generate, the dimensions are \"batch\", \"prompt\" and an encoder's own\n"
        "  bound the whole length with --max-length",
        name);
  }
}

int64_t chooseMaxLength(int64_t length, const std::optional<PositionTable>& table) {
  if (length == 0) length = table ? table->positions : kDefaultMaxLength;
  if (table && length > table->positions) {
    fail(
        "--max-length {0} is past the model's position table: {1} has {2} positions\n"
        "  give --max-length {2} or less",
        length, table->origin->text(), table->positions);
  }
  if (length < 2 || length > kLargestMaxLength) {
    fail("--max-length {} is outside 2..{}", length, kLargestMaxLength);
  }
  return length;
}

void refuseHarmfulPadding(const Task& task, const Survey& survey) {
  const Dim isUnpadded = isEqual(task.request.padding, 0);
  if (!task.decoder.hasInput("attention_mask")) {
    task.b.require(isUnpadded,
                   "attention_mask has padding, but the model takes no mask\n"
                   "  give prompts of one length");
  } else if (survey.countsPadding) {
    task.b.require(
        isUnpadded,
        "attention_mask has padding, but the model takes no position_ids and would count "
        "the padding as positions\n"
        "  give prompts of one length, or export the model with position_ids");
  }
}

void limitLengths(Task& task, std::optional<int64_t> usualLength) {
  Request& request = task.request;
  const Dim prompt = request.prompt();
  task.b.require(isLess(prompt, task.maxLength),
                 text("the prompt is too long: it has {{}} tokens, and --max-length {} leaves room "
                      "for at most {}",
                      task.maxLength, task.maxLength - 1),
                 {prompt});
  if (usualLength && *usualLength < task.maxLength) {
    task.b.require(
        either(negation(request.takesUsualLength), isLess(prompt, *usualLength)),
        text("the prompt has {{}} tokens, and the model's configuration ends a text at {}\n"
             "  give max_new_tokens",
             *usualLength),
        {prompt});
    request.maxNewTokens =
        select(request.takesUsualLength, minOf(request.maxNewTokens, *usualLength - prompt),
               request.maxNewTokens);
  }
  request.maxNewTokens = maxOf(minOf(request.maxNewTokens, task.maxLength - prompt), 0);
  request.rowLimits = minimum(task.b, request.rowLimits, dimScalar(task.b, request.maxNewTokens));
}

/// The models are the decoder, then the later decoder and the encoder where there are such.
void generate(std::span<const OpenModel> models, const GenerationSettings& settings,
              const SignatureOptions& signature, const Target& target) {
  Builder& b = models.front().b;
  b.setOrigin(std::make_shared<Origin>("generate", "--generate"));
  const std::vector<std::string> outputs = chooseReplyOutputs(signature);
  std::optional<Encoder> encoder;
  if (!settings.files.encoder.empty()) encoder.emplace(models.back(), signature);
  const Decoder decoder(models[0], models[settings.files.laterDecoder.empty() ? 0 : 1],
                        encoder.has_value(), signature, target);
  requireKnownOptions(models, decoder, encoder ? &*encoder : nullptr, signature);

  Task task{.b = b,
            .decoder = decoder,
            .rules = settings.rules,
            .isOnDevice = !target.isCpu(),
            .wantsLogProbabilities = std::ranges::count(outputs, "log_probabilities") > 0};
  if (encoder) {
    task.request = declareRequest(b, decoder, &*encoder, false, settings.defaults, signature);
    task.memory = encoder->encode(task.request.encoderMask);
  }
  const Survey survey = surveyDecoder(b, decoder, task.memoryIfAny(), signature);
  const bool keepsCache = !encoder && survey.hasSteadyKeys;
  if (!encoder) {
    task.request = declareRequest(b, decoder, nullptr, keepsCache, settings.defaults, signature);
    refuseHarmfulPadding(task, survey);
  }
  task.vocabulary = survey.vocabulary;
  task.maxLength = chooseMaxLength(settings.maxLength, survey.table);
  limitLengths(task, settings.defaults.totalLength);

  DecoderOutputs read = readPrompts(task, keepsCache);
  const Replies sampled = sampleReplies(task, read.logits, read.stores);
  const Replies searched =
      task.request.beams == 1 ? sampled : searchBeams(task, read.logits, read.stores);
  if (keepsCache) b.addNodeWithoutResults(CloseCache{}, read.stores);
  addReplyOutputs(task, sampled, searched, outputs, keepsCache);
}

}  // namespace

Graph buildGeneration(const GenerationSettings& settings, const SignatureOptions& signature,
                      const Target& target, const Reporter& reporter) {
  const ModelFiles& files = settings.files;
  std::vector paths = {files.decoder, files.laterDecoder, files.encoder};
  std::erase(paths, std::filesystem::path());
  return importModels(paths, signature, reporter, [&](std::span<const OpenModel> models) {
    generate(models, settings, signature, target);
  });
}

}  // namespace rlx::compiler
