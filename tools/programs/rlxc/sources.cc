#include "tools/programs/rlxc/sources.h"

#include <sys/stat.h>

#include <filesystem>
#include <memory>

#include "compiler/ir/ops/tabular/strings.h"
#include "compiler/onnx/file/declaration.h"
#include "tools/programs/arrays/array_file.h"
#include "tools/programs/cli/error.h"
#include "tools/programs/cli/json.h"
#include "tools/programs/files/output_file.h"

namespace rlx::tools {
namespace {

/// The inode, the size, and the times of the last change of content and of status.
std::array<uint64_t, 4> revisionOf(const std::string& path) {
  struct stat status = {};
  stat(path.c_str(), &status);
  const auto nanoseconds = [](const timespec& time) -> uint64_t {
    return time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec;
  };
  return {status.st_ino, static_cast<uint64_t>(status.st_size), nanoseconds(status.st_mtim),
          nanoseconds(status.st_ctim)};
}

using SharedArrays = std::shared_ptr<std::vector<NamedArray>>;

void addConstant(const std::string& name, const Array& array, const SharedArrays& owner,
                 compiler::SignatureOptions& signature) {
  signature.constants[name] =
      array.type() == ElementType::String
          ? compiler::stringTensor(array.shape(), stringsOf(array.view()))
          : compiler::Tensor(array.type(), array.shape(), owner, array.data());
  if (array.isUntyped()) signature.untypedConstants.insert(name);
}

void offerConstants(const std::string& file, compiler::SignatureOptions& signature) {
  const auto arrays = std::make_shared<std::vector<NamedArray>>(readArrays(file));
  if (arrays->empty()) fail("{}: it holds no arrays", file);
  for (const auto& [name, array] : *arrays) {
    if (!name) {
      fail("{0}: a .npy file doesn't say which input it is\n  name it: --const INPUT={0}", file);
    }
    if (signature.constants.contains(*name)) fail("{}: \"{}\" is given twice", file, *name);
    addConstant(*name, array, arrays, signature);
    signature.offeredConstants[*name] = file;
  }
}

}  // namespace

Sources::Sources(const CompilerRequest& request) : request_(request) {
  protect(request.model);
  for (const auto& [name, file] : request.constantFiles) protect(file);
  for (const std::string& file : request.constantArchives) protect(file);
  if (!request.manifest.empty()) requireTwoOutputs(request.plan, request.manifest);
}

void Sources::protect(const std::string& path) const {
  requireDistinct(request_.plan, path);
  requireDistinct(request_.manifest, path);
}

std::string Sources::pathOf(std::string_view location) const {
  using std::filesystem::path;
  const path model = request_.model;
  std::error_code unreachable;
  const path folder = is_directory(model, unreachable) ? model : model.parent_path();
  return folder / path(location).lexically_normal();
}

void Sources::addTo(compiler::CompileOptions& options) {
  std::map<std::string, SharedArrays> files;
  for (const auto& [name, file] : request_.constantFiles) {
    auto& arrays = files[file];
    if (!arrays) arrays = std::make_shared<std::vector<NamedArray>>(readArrays(file));
    addConstant(name, arrayNamed(*arrays, file, name), arrays, options.signature);
  }
  for (const std::string& file : request_.constantArchives) offerConstants(file, options.signature);
  options.reporter.dataFileNamed = [this](std::string_view location) {
    if (named_.emplace(location).second) protect(pathOf(location));
  };
  options.reporter.dataFileRead =
      [this, name = options.reporter.dataFileNamed](std::string_view location) {
        name(location);  // A kernel's file may be named through a function's attribute.
        read_.emplace(location, revisionOf(pathOf(location)));
      };
  if (request_.manifest.empty()) return;
  options.reporter.storedTensor = [this](std::string_view name) { storedTensors_.emplace(name); };
}

std::string Sources::manifest() const {
  std::set<std::string> constantFiles(request_.constantArchives.begin(),
                                      request_.constantArchives.end());
  for (const auto& [name, file] : request_.constantFiles) constantFiles.insert(file);
  return jsonText({{"constant_files", constantFiles},
                   {"data_files", named_},
                   {"data_files_read", read_},
                   {"initializers", storedTensors_},
                   {"model", Json::parse(compiler::declarationOf(request_.model))}}) +
         '\n';
}

}  // namespace rlx::tools
