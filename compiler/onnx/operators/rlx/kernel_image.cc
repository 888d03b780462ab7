#include "compiler/onnx/operators/rlx/kernel_image.h"

#include <elf.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <span>
#include <string>

#include "compiler/error.h"

namespace rlx::compiler {
namespace {

using Words = std::vector<std::string_view>;

[[noreturn]] void failNoEntry(const Words& entries, std::string_view entry) {
  std::string known;
  for (const std::string_view name : entries) known += text(" \"{}\"", name);
  fail("its image has no kernel \"{}\"; it has:{}", entry, known.empty() ? " none" : known);
}

/// The driver is given no size with a cubin, so it would read past a short one.
std::string_view partOf(std::string_view cubin, uint64_t offset, uint64_t size) {
  if (offset > cubin.size() || size > cubin.size() - offset) {
    fail("its image is a truncated or damaged cubin");
  }
  return cubin.substr(offset, size);
}

template <typename Record>
Record recordAt(std::string_view cubin, uint64_t offset, uint64_t index = 0) {
  const std::string_view table = partOf(cubin, offset, (index + 1) * sizeof(Record));
  Record record;
  std::memcpy(&record, &table[index * sizeof record], sizeof record);
  return record;
}

/// Each function's code is a section that is named after it.
Words functionsOfCubin(std::string_view cubin) {
  const auto header = recordAt<Elf64_Ehdr>(cubin, 0);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_CUDA) {
    fail("its image is an ELF file, but not a cubin");
  }
  partOf(cubin, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
  const auto nameSection = recordAt<Elf64_Shdr>(cubin, header.e_shoff, header.e_shstrndx);
  const std::string_view names = partOf(cubin, nameSection.sh_offset, nameSection.sh_size);
  Words functions;
  for (uint64_t index = 0; index < header.e_shnum; ++index) {
    const auto section = recordAt<Elf64_Shdr>(cubin, header.e_shoff, index);
    if (section.sh_type != SHT_PROGBITS) continue;
    partOf(cubin, section.sh_offset, section.sh_size);
    std::string_view name = names.substr(std::min<size_t>(section.sh_name, names.size()));
    name = name.substr(0, name.find('\0'));
    constexpr std::string_view kCodePrefix = ".text.";
    if (name.starts_with(kCodePrefix)) functions.push_back(name.substr(kCodePrefix.size()));
  }
  return functions;
}

/// Names, numbers, directives with their dot, and single marks. Comments, pragmas and strings are
/// left out.
Words tokensOfPtx(std::string_view ptx) {
  const auto after = [&](std::string_view closing, size_t from) {
    const size_t found = ptx.find(closing, from);
    return found == std::string_view::npos ? ptx.size() : found + closing.size();
  };
  const auto isInWord = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '$' || letter == '%';
  };
  Words tokens;
  for (size_t begin = 0, end = 0; begin < ptx.size(); begin = end) {
    const std::string_view rest = ptx.substr(begin);
    end = begin + 1;
    if (rest.starts_with("//")) {
      end = after("\n", begin);
    } else if (rest.starts_with("/*")) {
      end = after("*/", begin + 2);
    } else if (rest.starts_with(".pragma")) {
      end = after(";", begin);
    } else if (rest.starts_with('"')) {
      end = after("\"", begin + 1);
    } else if (std::isspace(static_cast<unsigned char>(rest.front())) == 0) {
      const bool startsWord = rest.starts_with('.') || isInWord(rest.front());
      while (startsWord && end < ptx.size() && isInWord(ptx[end])) ++end;
      tokens.push_back(ptx.substr(begin, end - begin));
    }
  }
  return tokens;
}

/// A decimal or hexadecimal one.
std::optional<int64_t> numberOf(std::string_view token) {
  const bool isHexadecimal = token.starts_with("0x");
  const char* end = std::to_address(token.end());
  uint16_t number = 0;
  const auto [stop, error] =
      std::from_chars(std::to_address(token.begin()) + (isHexadecimal ? 2 : 0), end, number,
                      isHexadecimal ? 16 : 10);
  if (error != std::errc() || stop != end) return {};
  return number;
}

/// The bytes of a type such as .u64 or .f32; empty for any other token.
std::optional<int64_t> sizeOfType(std::string_view token) {
  const bool mayBeType =
      token.size() > 2 && token[0] == '.' && std::strchr("bsuf", token[1]) != nullptr;
  const std::optional<int64_t> bits = mayBeType ? numberOf(token.substr(2)) : std::nullopt;
  if (!bits) return {};
  return *bits / 8;
}

/// `tokens` lie between a kernel's name and its body, as in
/// (.param .u64 x, .param .align 8 .b8 pair[16]) .reqntid 128, 1, 1
KernelDeclaration readDeclaration(std::span<const std::string_view> tokens) {
  KernelDeclaration declaration;
  std::vector<int64_t>& sizes = declaration.parameterSizes;
  std::string_view directive;
  std::string_view previous;
  for (const std::string_view token : tokens) {
    if (token.starts_with('.')) directive = token;
    const std::optional<int64_t> number = numberOf(token);
    if (token == ".param") {
      sizes.push_back(0);
    } else if (number && directive == ".reqntid") {
      declaration.requiredBlock.push_back(*number);
    } else if (number && previous == "[" && !sizes.empty()) {
      sizes.back() = std::min<int64_t>(sizes.back() * *number, UINT16_MAX);
    } else if (const std::optional<int64_t> size = sizeOfType(token); size && !sizes.empty()) {
      sizes.back() = *size;
    }
    previous = token;
  }
  return declaration;
}

KernelDeclaration findInPtx(std::string_view ptx, std::string_view entry) {
  // A file that NVRTC wrote ends in a null, and the driver reads no further than one.
  const Words tokens = tokensOfPtx(ptx.substr(0, ptx.find('\0')));
  if (tokens.empty() || tokens.front() != ".version") {
    fail("its image is {}", ptx.empty() ? "empty" : "neither PTX nor a cubin");
  }
  if (std::ranges::count(tokens, "{") != std::ranges::count(tokens, "}")) {
    fail("its image is truncated or damaged PTX: the braces don't match");
  }
  Words entries;
  for (auto token = tokens.begin(); token + 1 != tokens.end(); ++token) {
    if (*token != ".entry") continue;
    const auto end = std::find_if(token + 2, tokens.end(),
                                  [](std::string_view next) { return next == "{" || next == ";"; });
    if (end == tokens.end() || *end != "{") continue;
    if (token[1] == entry) return readDeclaration({token + 2, end});
    entries.push_back(token[1]);
  }
  failNoEntry(entries, entry);
}

}  // namespace

std::optional<KernelDeclaration> findKernel(std::string_view image, std::string_view entry) {
  if (!image.starts_with(ELFMAG)) return findInPtx(image, entry);
  const Words functions = functionsOfCubin(image);
  if (std::ranges::count(functions, entry) == 0) failNoEntry(functions, entry);
  return {};
}

}  // namespace rlx::compiler
