#include "compiler/codegen/llvm/link.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <unordered_map>

#include "compiler/error.h"
#include "kernels/shape.h"

namespace rlx::compiler::codegen {
namespace {

template <typename T>
std::vector<T> tableAt(std::string_view object, size_t offset, size_t bytes) {
  if (offset > object.size() || bytes > object.size() - offset) fail("the object is truncated");
  std::vector<T> table(bytes / sizeof(T));
  std::copy_n(object.data() + offset, table.size() * sizeof(T),
              reinterpret_cast<char*>(table.data()));
  return table;
}

template <typename T>
std::vector<T> contentOf(std::string_view object, const Elf64_Shdr& section) {
  return tableAt<T>(object, section.sh_offset, section.sh_size);
}

/// The word at `place`, once it refers to `target`. Both are offsets in the image.
uint32_t relocated(uint32_t word, int machine, uint32_t type, int64_t place, int64_t target) {
  if (machine == EM_X86_64 && (type == R_X86_64_PC32 || type == R_X86_64_PLT32)) {
    return static_cast<uint32_t>(target - place);
  }
  const auto withLowBits = [&](int scale) {
    return word | static_cast<uint32_t>((target & 0xFFF) >> scale << 10);
  };
  switch (machine == EM_AARCH64 ? type : 0) {
    case R_AARCH64_ADR_PREL_PG_HI21: {
      const auto pages = static_cast<uint32_t>((target >> 12) - (place >> 12));
      return word | (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5;
    }
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC: return withLowBits(0);
    case R_AARCH64_LDST16_ABS_LO12_NC: return withLowBits(1);
    case R_AARCH64_LDST32_ABS_LO12_NC: return withLowBits(2);
    case R_AARCH64_LDST64_ABS_LO12_NC: return withLowBits(3);
    case R_AARCH64_LDST128_ABS_LO12_NC: return withLowBits(4);
    default: fail("the object has a relocation of type {}", type);
  }
}

}  // namespace

Image link(std::string_view object, std::span<const std::string> functions) {
  const Elf64_Ehdr header = tableAt<Elf64_Ehdr>(object, 0, sizeof(Elf64_Ehdr)).front();
  const auto sections =
      tableAt<Elf64_Shdr>(object, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  Image image;
  std::vector<std::optional<int64_t>> starts(sections.size());
  for (size_t index = 0; index < sections.size(); ++index) {
    const Elf64_Shdr& section = sections[index];
    if ((section.sh_flags & SHF_ALLOC) == 0 || section.sh_size == 0) continue;
    if ((section.sh_flags & SHF_WRITE) != 0) fail("the object has writable data");
    image.bytes.resize(
        roundUp(std::ssize(image.bytes), std::max<int64_t>(section.sh_addralign, 1)));
    starts[index] = std::ssize(image.bytes);
    const auto content = contentOf<uint8_t>(object, section);
    image.bytes.insert(image.bytes.end(), content.begin(), content.end());
  }

  const auto table = std::ranges::find(sections, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
  if (table == sections.end()) fail("the object has no symbols");
  const auto symbols = contentOf<Elf64_Sym>(object, *table);
  const auto names = contentOf<char>(object, sections.at(table->sh_link));
  const auto offsetOf = [&](const Elf64_Sym& symbol) {
    if (symbol.st_shndx >= starts.size() || !starts[symbol.st_shndx]) {
      fail("the code calls {}", &names.at(symbol.st_name));
    }
    return *starts[symbol.st_shndx] + static_cast<int64_t>(symbol.st_value);
  };
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_RELA || !starts.at(section.sh_info)) continue;
    for (const Elf64_Rela& relocation : contentOf<Elf64_Rela>(object, section)) {
      const int64_t place = *starts[section.sh_info] + static_cast<int64_t>(relocation.r_offset);
      const int64_t target =
          offsetOf(symbols.at(ELF64_R_SYM(relocation.r_info))) + relocation.r_addend;
      uint32_t word = 0;
      std::memcpy(&word, &image.bytes.at(place), sizeof word);
      word = relocated(word, header.e_machine, ELF64_R_TYPE(relocation.r_info), place, target);
      std::memcpy(&image.bytes[place], &word, sizeof word);
    }
  }

  std::unordered_map<std::string_view, const Elf64_Sym*> byName;
  for (const Elf64_Sym& symbol : symbols) byName[&names.at(symbol.st_name)] = &symbol;
  for (const std::string& name : functions) {
    image.entries.push_back(static_cast<uint32_t>(offsetOf(*byName.at(name))));
  }
  return image;
}

}  // namespace rlx::compiler::codegen
