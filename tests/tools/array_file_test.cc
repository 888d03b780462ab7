#include "tools/programs/arrays/array_file.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "tests/tools/scratch_folder.h"
#include "tools/programs/arrays/little_endian.h"
#include "tools/programs/arrays/npy.h"
#include "tools/programs/cli/error.h"

namespace rlx::tools {
namespace {

using Catch::Matchers::ContainsSubstring;
using Extents = std::vector<int64_t>;
using namespace std::string_literals;

std::string npy(const std::string& dictionary, const std::string& elements, int version = 1) {
  std::string bytes(kNpyMagic);
  appendLittleEndian(bytes, version, 2);
  appendLittleEndian(bytes, dictionary.size(), version == 1 ? 2 : 4);
  return bytes + dictionary + elements;
}

std::string dictionary(const std::string& type, const std::string& shape) {
  return "{'descr': '" + type + "', 'fortran_order': False, 'shape': " + shape + "}";
}

Array parse(const std::string& bytes) {
  const ScratchFolder folder;
  return readArray(folder.write("a.npy", bytes), "a");
}

std::string bytesOf(const Array& array) {
  return {reinterpret_cast<const char*>(array.data()), array.byteCount()};
}

/// Holds "a/é" = int16[2, 2] and "empty" = float32[0].
std::string smallArchive(const ScratchFolder& folder) {
  const Array square = parse(npy(dictionary("<i2", "(2, 2)"), "aabbccdd"));
  const Array empty(ElementType::Float32, {0});
  const std::vector<NamedTensor> tensors = {
      {"a/é", square.view()}, {"empty", empty.view()}, {"a/é", square.view()}};
  OutputFile file(folder.path("a.npz"));
  writeNpz(file, tensors);
  file.commit();
  return folder.read("a.npz");
}

TEST_CASE("A .npy header may be of any version, and spelt as any writer does") {
  for (const int version : {1, 2, 3}) {
    CHECK(bytesOf(parse(npy(dictionary("|u1", "(2,)"), "ab", version))) == "ab");
  }
  const Array array =
      parse(npy(R"({ "shape":(1L,2L) ,"fortran_order":False,"descr":"i1", } )", "ab"));
  CHECK(array.shape() == Extents{1, 2});
  CHECK(array.type() == ElementType::Int8);
  CHECK(parse(npy(dictionary("<f4", "()"), "abcd")).shape().empty());
  CHECK(parse(npy(dictionary("<f4", "(3, 0)"), "")).shape() == Extents{3, 0});
}

TEST_CASE("Elements come out row-major and little-endian") {
  const std::string fortran = "{'descr': '>u2', 'fortran_order': True, 'shape': (2, 1, 3)}";
  CHECK(bytesOf(parse(npy(fortran, "AaDdBbEeCcFf"))) == "aAbBcCdDeEfF");
}

TEST_CASE("Bits that a type doesn't use are cleared") {
  CHECK(bytesOf(parse(npy(dictionary("|b1", "(3,)"), "\x00\x02\xFF"s))) == "\x00\x01\x01"s);
  Array nibbles = parse(npy(dictionary("|V1", "(2,)"), "\xFF\x07"));
  CHECK(nibbles.typeName() == "void8");
  nibbles.reinterpret(ElementType::Int4);
  CHECK(bytesOf(nibbles) == "\x0F\x07");
}

TEST_CASE("A bad .npy file is refused with its cause") {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "empty"},
      {"1,2,3\n", "not a .npy or .npz file"},
      {npy(dictionary("|O", "(1,)"), "x"), "pickled"},
      {npy(dictionary("<U3", "(1,)"), "x"), "truncated"},
      {npy(dictionary("<c32", "(1,)"), "x"), "<c32"},
      {npy("{'descr': [('a', '<f4')]}", ""), "named fields"},
      {npy("{'descr': '<f4', 'shape': ()}", "abcd"), "lacks \"fortran_order\""},
      {npy(dictionary("|u1", "(1,)"), "x", 4), "version 4"},
      {npy(dictionary("|u1", "(1,)"), "xy"), "more than its header says"},
      {npy(dictionary("|u1", "(-1,)"), "x"), "damaged"},
      {npy(dictionary("|u1", "(99999999999999999999,)"), "x"), "damaged"},
      {npy(dictionary("|u1", "(1000000000000000,)"), "x"), "truncated"},
      {npy(dictionary("<f4", "(4294967296, 4294967296, 0)"), ""), "too large"},
      {npy(dictionary("|u1", "(1,1,1,1,1,1,1,1,1,1,1,1,1)"), "x"), "13 axes"},
  };
  for (const auto& [bytes, cause] : cases) {
    CHECK_THROWS_WITH(parse(bytes), ContainsSubstring(cause) && ContainsSubstring("a.npy"));
  }
}

TEST_CASE("An archive reads back as it was written, with each name once") {
  const ScratchFolder folder;
  const std::vector<NamedArray> arrays = readArrays(folder.write("b.npz", smallArchive(folder)));
  REQUIRE(arrays.size() == 2);
  CHECK(arrays[0].name == "a/é");
  CHECK(arrays[0].array.shape() == Extents{2, 2});
  CHECK(bytesOf(arrays[0].array) == "aabbccdd");
  CHECK(arrays[1].array.shape() == Extents{0});
}

TEST_CASE("A file cut at any length is called truncated") {
  const ScratchFolder folder;
  for (const std::string& whole : {smallArchive(folder), npy(dictionary("<i2", "(2,)"), "abcd")}) {
    for (size_t length = 1; length < whole.size(); ++length) {
      CHECK_THROWS_WITH(readArrays(folder.write("cut", whole.substr(0, length))),
                        ContainsSubstring("truncated"));
    }
  }
}

TEST_CASE("No changed byte of an archive changes an element silently") {
  const ScratchFolder folder;
  const std::string whole = smallArchive(folder);
  size_t refusals = 0;
  for (size_t position = 0; position < whole.size(); ++position) {
    std::string changed = whole;
    changed[position] = static_cast<char>(~changed[position]);
    try {
      const std::string elements = bytesOf(readArray(folder.write("b.npz", changed), "a/é"));
      CHECK(elements == "aabbccdd");
    } catch (const Failure&) {
      ++refusals;
    }
  }
  CHECK(refusals > whole.size() / 2);
}

TEST_CASE("An array that memory can't hold is refused before it is allocated") {
  CHECK_THROWS_WITH(Array(ElementType::Float32, {int64_t{1} << 50}),
                    ContainsSubstring("out of memory"));
}

}  // namespace
}  // namespace rlx::tools
