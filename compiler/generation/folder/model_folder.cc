#include "compiler/generation/folder/model_folder.h"

#include <string>
#include <utility>

#include "compiler/error.h"
#include "compiler/generation/folder/configuration.h"
#include "compiler/generation/folder/decoding.h"
#include "compiler/generation/folder/whisper_prompt.h"
#include "compiler/onnx/file/declaration.h"

namespace rlx::compiler {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExportAdvice =
    "\n  export the model with its cache: optimum-cli export onnx --model MODEL FOLDER";
/// The builder leaves the size of a head open in the caches' shapes, under this name.
constexpr std::string_view kHeadSizeName = "kv_cache_dim";

/// Python's cache of plans relies on this: what is read depends only on the names of the .json and
/// .onnx files in the folder and in onnx/, and on what has been read before.
class FolderReader {
 public:
  FolderReader(fs::path folder, const SignatureOptions& signature, const Reporter& reporter)
      : folder_(std::move(folder)), job_{{}, signature, reporter} {}

  GenerationJob read() && {
    const Configuration genai = configuration("genai_config.json");
    genai.empty() ? readOptimum() : readGenai(genai);
    for (auto* report : {&job_.reporter.dataFileNamed, &job_.reporter.dataFileRead}) {
      if (!*report) continue;
      *report = [inFolder = *report, graphs = graphs_](std::string_view location) {
        inFolder((graphs / location).native());
      };
    }
    return std::move(job_);
  }

 private:
  /// A link that leads nowhere counts, so that reading it fails and no other file takes its place.
  bool holds(const fs::path& location) const {
    std::error_code absent;
    return fs::exists(fs::symlink_status(folder_ / location, absent));
  }

  fs::path announce(const fs::path& location) const {
    const Reporter& reporter = job_.reporter;
    if (reporter.dataFileNamed) reporter.dataFileNamed(location.native());
    if (reporter.dataFileRead) reporter.dataFileRead(location.native());
    return folder_ / location;
  }

  /// The one beside the graphs, or else the folder's own. Empty where there is neither.
  Configuration configuration(const fs::path& name) const {
    const fs::path location = holds(graphs_ / name) ? graphs_ / name : name;
    if (!holds(location)) return {};
    announce(location);
    return {folder_, location.native()};
  }

  fs::path graph(const fs::path& name) const {
    const fs::path location = graphs_ / name;
    std::error_code absent;
    if (!fs::exists(folder_ / location, absent)) fail("{} is missing", location.native());
    return announce(location);
  }

  /// Optimum's quantizer and optimizer put a suffix on each name.
  bool findGraphs(const std::string& suffix) {
    const auto name = [&](const char* stem) { return stem + suffix + ".onnx"; };
    const auto has = [&](const char* stem) { return holds(graphs_ / name(stem)); };
    ModelFiles& files = job_.settings.files;
    if (has("decoder_model_merged")) {
      files.decoder = graph(name("decoder_model_merged"));
    } else if (has("decoder_with_past_model")) {
      files.decoder = graph(name("decoder_model"));
      files.laterDecoder = graph(name("decoder_with_past_model"));
    } else if (has("model")) {
      files.decoder = graph(name("model"));
    } else if (has("decoder_model")) {
      fail("{} takes no cache, and {} is missing{}", name("decoder_model"),
           name("decoder_with_past_model"), kExportAdvice);
    } else {
      return false;
    }
    if (has("encoder_model")) files.encoder = graph(name("encoder_model"));
    return true;
  }

  void findGraphs() {
    for (const char* place : {"", "onnx"}) {
      graphs_ = place;
      for (const char* suffix : {"", "_optimized", "_quantized"}) {
        if (findGraphs(suffix)) return;
      }
    }
    fail("this directory has no model.onnx or decoder_model_merged.onnx, in itself or in onnx/{}",
         kExportAdvice);
  }

  void readDecoding(const Configuration& generation) {
    refuseUnsupported(generation);
    job_.settings.defaults = defaultsOf(generation);
    job_.settings.rules = rulesOf(generation);
  }

  void readOptimum() {
    findGraphs();
    const Configuration model = configuration("config.json");
    Configuration generation = configuration("generation_config.json");
    if (model.empty() && generation.empty()) {
      fail(
          "this directory has no generation_config.json or config.json\n"
          "  name the folder that has them, or the decoder's .onnx file");
    }
    // Older models keep these settings in config.json. A file that was made from that one doesn't
    // take its place.
    if (generation.empty() || generation.flag("_from_model_config")) {
      generation = generation.orElse(model);
      for (const char* part : {"decoder", "text_config"}) {
        generation = generation.orElse(model.section(part));
      }
    }
    readDecoding(generation);
    const bool hasEncoder = !job_.settings.files.encoder.empty();
    if (!hasEncoder && model.flag("is_encoder_decoder")) {
      fail("the model is an encoder-decoder, but encoder_model.onnx is missing{}", kExportAdvice);
    }
    if (hasEncoder) job_.settings.defaults.decoderPrompt = {startToken(generation)};
    if (hasEncoder &&
        (model.word("model_type") == "whisper" || generation.has("no_timestamps_token_id"))) {
      completeWhisperPrompt(generation, model, job_.settings);
    } else if (generation.differsFrom("forced_decoder_ids", "[]")) {
      refuseSetting(generation, "forced_decoder_ids", " but for Whisper");
    }
  }

  static int64_t startToken(const Configuration& generation) {
    for (const char* key : {"decoder_start_token_id", "bos_token_id"}) {
      if (const std::optional<int64_t> token = generation.integer(key)) return *token;
    }
    generation.refuse("decoder_start_token_id", "is missing, and an encoder-decoder needs it");
  }

  void readGenai(const Configuration& genai) {
    const Configuration model = genai.section("model");
    const Configuration decoder = model.section("decoder");
    for (const char* part : {"encoder", "embedding"}) {
      if (!model.has(part)) continue;
      model.refuse(part, text("is a second graph, and of the builder's exports --generate takes "
                              "only a lone decoder{}",
                              kExportAdvice));
    }
    const fs::path file = fs::path(decoder.word("filename").value_or("")).lexically_normal();
    if (file.empty()) genai.refuse("model", "must name the decoder's \"filename\"");
    if (file.is_absolute() || *file.begin() == ".." ||
        file.native().find('\0') != std::string::npos) {
      decoder.refuse("filename", "must name a file inside the folder");
    }
    graphs_ = file.parent_path();
    job_.settings.files.decoder = graph(file.filename());
    readDecoding(genai.section("search").orElse(model));
    const std::optional<int64_t> headSize = decoder.integer("head_size", 1);
    const std::string declaration = declarationOf(job_.settings.files.decoder);
    if (headSize && declaration.find(text("\"{}\"", kHeadSizeName)) != std::string::npos) {
      job_.signature.dims.emplace(kHeadSizeName, DimBounds{*headSize, *headSize});
    }
  }

  fs::path folder_;
  fs::path graphs_;  ///< Their directory, within the folder.
  GenerationJob job_;
};

}  // namespace

GenerationJob readModelFolder(const fs::path& folder, const SignatureOptions& signature,
                              const Reporter& reporter) {
  return FolderReader(folder, signature, reporter).read();
}

}  // namespace rlx::compiler
