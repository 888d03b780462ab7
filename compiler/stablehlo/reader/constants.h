#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "compiler/stablehlo/reader/types.h"

namespace rlx::compiler::stablehlo {

class ConstantReader {
 public:
  ConstantReader(Lexer& lexer, TypeReader& types) : lexer_(lexer), types_(types) {}

  /// What follows the word `dense`: `<...> : type`.
  std::shared_ptr<DenseConstant> dense();
  /// What follows `dense_resource`. It has no tensor until `resolveResources`.
  std::shared_ptr<DenseConstant> resource();
  /// `{-# ... #-}`, which holds the resources.
  void metadata();
  /// Call it once the whole text is read.
  void resolveResources();

 private:
  struct Reference {
    std::string key;
    size_t offset;
    std::string operation;
    std::shared_ptr<DenseConstant> constant;
  };

  TensorType staticType();
  std::string key();
  void metadataEntry();

  Lexer& lexer_;
  TypeReader& types_;
  std::vector<Reference> references_;
  std::map<std::string, std::string_view> resources_;
};

}  // namespace rlx::compiler::stablehlo
