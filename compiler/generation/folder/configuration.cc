#include "compiler/generation/folder/configuration.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>
#include <iterator>

#include <nlohmann/json.hpp>

#include "compiler/error.h"
#include "compiler/onnx/file/file_kind.h"

namespace rlx::compiler {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr uintmax_t kMostMebibytes = 16;
/// Up to here a double holds every integer.
constexpr double kLargestInteger = 0x1p53;

std::string contentOf(const fs::path& path, const std::string& name) {
  std::error_code error;
  if (!fs::exists(path, error)) fail("{} is a link to a file that is missing", name);
  if (fs::is_directory(path, error)) fail("{} is a directory, not a file", name);
  if (!fs::is_regular_file(path, error)) fail("{} is not a regular file", name);
  if (fs::file_size(path, error) > kMostMebibytes << 20U) {
    fail("{} has more than {} MiB, the most for a configuration", name, kMostMebibytes);
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("{} can't be opened: {}", name, std::strerror(errno));
  return {std::istreambuf_iterator(file), {}};
}

Json parsed(const std::string& content, const std::string& name) {
  if (content.empty()) fail("{} is empty", name);
  if (isGitLfsPointer(content)) {
    fail("{} is a Git LFS pointer\n  fetch the real file: git lfs pull", name);
  }
  if (content.find('\0') != std::string::npos) {
    fail("{} is UTF-16, or no text at all\n  save it as UTF-8", name);
  }
  try {
    return Json::parse(content);
  } catch (const Json::exception& error) {
    // Without the library's code before it, and the bytes that it quotes after it.
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find("] ") + 2);
    constexpr size_t kMostCharacters = 200;
    fail("{} is not valid JSON: {}", name,
         cause.substr(0, std::min(cause.find("; last read"), kMostCharacters)));
  }
}

}  // namespace

Configuration::Configuration(const fs::path& folder, const std::string& name) {
  auto object = std::make_shared<const Json>(parsed(contentOf(folder / name, name), name));
  if (!object->is_object()) fail("{} must hold a JSON object", name);
  layers_.push_back({std::move(object), name});
}

Configuration::Found Configuration::find(std::string_view key) const {
  for (const Layer& layer : layers_) {
    const auto entry = layer.object->find(key);
    if (entry != layer.object->end() && !entry->is_null()) return {&*entry, &layer};
  }
  return {};
}

void Configuration::refuse(std::string_view key, std::string_view complaint) const {
  const Layer* layer = find(key).layer;
  fail("{}: \"{}\" {}", layer != nullptr ? layer->file : layers_.at(0).file, key, complaint);
}

Configuration Configuration::section(std::string_view key) const {
  const auto [value, layer] = find(key);
  Configuration inner;
  if (value == nullptr) return inner;
  if (!value->is_object()) refuse(key, "must be an object");
  inner.layers_.push_back({{layer->object, value}, layer->file});
  return inner;
}

Configuration Configuration::orElse(const Configuration& fallback) const {
  Configuration both = *this;
  both.layers_.insert(both.layers_.end(), fallback.layers_.begin(), fallback.layers_.end());
  return both;
}

bool Configuration::isNull(std::string_view key) const {
  return !empty() && !has(key) && layers_.front().object->contains(key);
}

bool Configuration::differsFrom(std::string_view key, std::string_view json) const {
  return has(key) && *find(key).value != Json::parse(json);
}

bool Configuration::flag(std::string_view key) const {
  const Json* value = find(key).value;
  if (value != nullptr && !value->is_boolean()) refuse(key, "must be true or false");
  return value != nullptr && value->get<bool>();
}

int64_t Configuration::integerOf(const Json& value, std::string_view key,
                                 std::string_view wanted) const {
  if (!value.is_number()) refuse(key, wanted);
  const auto number = value.get<double>();
  if (number != std::trunc(number)) refuse(key, wanted);
  if (std::abs(number) >= kLargestInteger) refuse(key, "has a number that is too large");
  return static_cast<int64_t>(number);
}

std::optional<int64_t> Configuration::integer(std::string_view key, int64_t least) const {
  if (!has(key)) return {};
  const int64_t value = integerOf(*find(key).value, key, "must be an integer");
  if (value < least) refuse(key, text("must be at least {}, not {}", least, value));
  return value;
}

std::optional<double> Configuration::number(std::string_view key) const {
  const Json* value = find(key).value;
  if (value == nullptr) return {};
  if (!value->is_number()) refuse(key, "must be a number");
  return value->get<double>();
}

std::optional<std::string> Configuration::word(std::string_view key) const {
  const Json* value = find(key).value;
  if (value == nullptr) return {};
  if (!value->is_string()) refuse(key, "must be a string");
  return value->get<std::string>();
}

Tokens Configuration::tokens(std::string_view key) const {
  constexpr std::string_view kWanted = "must be a token's number, or a list of them";
  const Json* value = find(key).value;
  Tokens list;
  if (value == nullptr) return list;
  if (value->is_object()) refuse(key, kWanted);
  // A lone value iterates as a list of one.
  for (const Json& entry : *value) {
    if (const int64_t token = integerOf(entry, key, kWanted); token >= 0) list.push_back(token);
  }
  return list;
}

std::vector<Configuration::Row> Configuration::rows(std::string_view key) const {
  constexpr std::string_view kWanted = "must be a list of lists of tokens' numbers";
  const Json* value = find(key).value;
  std::vector<Row> list;
  if (value == nullptr) return list;
  if (!value->is_array()) refuse(key, kWanted);
  for (const Json& entries : *value) {
    if (!entries.is_array()) refuse(key, kWanted);
    Row& row = list.emplace_back();
    for (const Json& entry : entries) {
      row.emplace_back();
      if (!entry.is_null()) row.back() = integerOf(entry, key, kWanted);
      if (row.back().value_or(0) < 0) refuse(key, kWanted);
    }
  }
  return list;
}

std::map<std::string, int64_t> Configuration::table(std::string_view key) const {
  constexpr std::string_view kWanted = "must be an object that gives tokens' numbers";
  const Json* value = find(key).value;
  std::map<std::string, int64_t> entries;
  if (value == nullptr) return entries;
  if (!value->is_object()) refuse(key, kWanted);
  for (const auto& [name, entry] : value->items()) {
    entries[name] = integerOf(entry, key, kWanted);
    if (entries[name] < 0) refuse(key, kWanted);
  }
  return entries;
}

}  // namespace rlx::compiler
