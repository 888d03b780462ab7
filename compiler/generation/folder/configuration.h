// The JSON files that lie beside a model, read with their types checked.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "compiler/generation/settings.h"

namespace rlx::compiler {

/// JSON objects, of which the first that has a key gives its value. A null counts as absent. What
/// reads a value of the wrong type throws a CompileError that names the file and the key.
class Configuration {
 public:
  using Row = std::vector<std::optional<int64_t>>;

  Configuration() = default;
  /// Reads folder / name. Errors call it by `name`.
  Configuration(const std::filesystem::path& folder, const std::string& name);

  bool empty() const { return layers_.empty(); }
  Configuration section(std::string_view key) const;
  Configuration orElse(const Configuration& fallback) const;

  bool has(std::string_view key) const { return find(key).value != nullptr; }
  bool isNull(std::string_view key) const;
  /// Whether the key has a value, and one other than this JSON text.
  bool differsFrom(std::string_view key, std::string_view json) const;

  bool flag(std::string_view key) const;
  std::optional<int64_t> integer(std::string_view key, int64_t least = 0) const;
  std::optional<double> number(std::string_view key) const;
  std::optional<std::string> word(std::string_view key) const;
  /// Of one integer or a list. It drops negative ones, which stand for no token.
  Tokens tokens(std::string_view key) const;
  /// Of a list of lists of integers and nulls.
  std::vector<Row> rows(std::string_view key) const;
  std::map<std::string, int64_t> table(std::string_view key) const;

  /// Throws 'FILE: "KEY" ' and the complaint.
  [[noreturn]] void refuse(std::string_view key, std::string_view complaint) const;

 private:
  struct Layer {
    std::shared_ptr<const nlohmann::json> object;
    std::string file;
  };
  struct Found {
    const nlohmann::json* value = nullptr;
    const Layer* layer = nullptr;
  };

  Found find(std::string_view key) const;
  int64_t integerOf(const nlohmann::json& value, std::string_view key,
                    std::string_view wanted) const;

  std::vector<Layer> layers_;
};

}  // namespace rlx::compiler
