#include "tools/programs/arrays/structures.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <set>

#include "tools/programs/arrays/conversion.h"
#include "tools/programs/cli/error.h"

namespace rlx::tools {
namespace {

/// By name: "sequence", "optional" and so on.
std::map<std::string, std::string_view> kindsOf(const Plan& plan, std::string_view prefix) {
  std::map<std::string, std::string_view> kinds;
  for (const auto& [key, kind] : plan.metadata()) {
    if (std::string_view(key).starts_with(prefix)) kinds[key + prefix.size()] = kind;
  }
  return kinds;
}

struct Member {
  std::string sequence;
  uint64_t position;
};

std::optional<Member> memberNamed(const std::string& name) {
  const size_t dot = name.rfind('.');
  if (dot == std::string::npos) return {};
  Member member{name.substr(0, dot), 0};
  std::from_chars(name.data() + dot + 1, name.data() + name.size(), member.position);
  if (name.substr(dot + 1) != std::to_string(member.position)) return {};
  return member;
}

Array joined(const std::vector<rlx_tensor>& parts, ElementType type) {
  int64_t count = 0;
  for (const rlx_tensor& part : parts) count += countOf(part);
  if (type == ElementType::String) {
    std::vector<std::string> strings;
    for (const rlx_tensor& part : parts) {
      for (const std::string_view string : stringsOf(part)) strings.emplace_back(string);
    }
    return Array::ofStrings({count}, std::move(strings));
  }
  Array all(type, {count});
  std::byte* next = all.data();
  for (const rlx_tensor& part : parts) {
    next = std::copy_n(static_cast<const std::byte*>(part.data), byteCountOf(type, shapeOf(part)),
                       next);
  }
  return all;
}

Array tableOf(const std::string& name, const std::vector<rlx_tensor>& parts,
              const rlx_tensor_info& info) {
  if (info.rank != 2 || info.dims[1].min < 1)
    fail("the plan's input \"{}\" is no table", info.name);
  const int64_t width = info.dims[1].min;
  Array table(ElementType::Int64, {std::ssize(parts), width});
  std::span<int64_t> rows = table.elements<int64_t>();
  std::ranges::fill(rows, -1);
  int64_t start = 0;
  for (const rlx_tensor& part : parts) {
    if (std::cmp_greater_equal(part.rank, width)) {
      fail("input \"{}\" has an array of rank {}, but its tensors have rank {}", name, part.rank,
           width - 1);
    }
    rows[0] = std::exchange(start, start + countOf(part));
    std::ranges::copy(shapeOf(part), rows.begin() + 1);
    rows = rows.subspan(width);
  }
  return table;
}

void addMembers(const std::string& name, const Session& session,
                std::vector<NamedTensor>& outputs) {
  const Output elements = session.output(name + ".elements");
  const Output table = session.output(name + ".table");
  if (table.rank != 2 || table.shape[1] < 1) fail("the plan's output \"{}\" has no table", name);
  for (int64_t position = 0; position < table.shape[0]; ++position) {
    const std::span row(table.as<int64_t>() + position * table.shape[1], table.shape[1]);
    const std::span extents = row.subspan(1);
    const auto rank = static_cast<size_t>(std::ranges::find(extents, -1) - extents.begin());
    rlx_tensor member{elements.dtype, rank, extents.data(), nullptr};
    if (row[0] < 0 || countOf(member) > countOf(elements) - row[0]) {
      fail("output \"{}\": tensor {} lies outside the sequence's elements", name, position);
    }
    member.data =
        static_cast<const std::byte*>(elements.data) + row[0] * rlx_dtype_size(member.dtype);
    outputs.push_back({fmt::format("{}.{}", name, position), member});
  }
}

}  // namespace

SequenceInputs::SequenceInputs(const Plan& plan) : plan_(plan) {
  for (const auto& [name, kind] : kindsOf(plan, "ai.rlx.input:")) {
    if (kind.ends_with("sequence"))
      sequences_.emplace(name, Sequence{kind.starts_with("optional")});
  }
}

bool SequenceInputs::takes(const std::string& name) const {
  const std::optional<Member> member = memberNamed(name);
  return member && sequences_.contains(member->sequence) &&
         std::ranges::count(plan_.inputs(), name, &rlx_tensor_info::name) == 0;
}

void SequenceInputs::add(const std::string& name, Array array, const std::string& file) {
  const auto [sequence, position] = *memberNamed(name);
  const std::string place = fmt::format("{}: input \"{}\"", file, name);
  const ElementType type = typeOf(plan_.input(plan_.findInput(sequence + ".elements")).dtype);
  Input input{conformed(std::move(array), type, place), file};
  if (!sequences_.at(sequence).arrays.emplace(position, std::move(input)).second) {
    fail("{}: it is given twice", place);
  }
}

void SequenceInputs::moveInto(Inputs& inputs) {
  for (const auto& [name, sequence] : sequences_) {
    const size_t elements = plan_.findInput(name + ".elements");
    const size_t table = plan_.findInput(name + ".table");
    const bool isPacked = inputs[elements] || inputs[table];
    if (sequence.arrays.empty() && (isPacked || sequence.isOptional)) continue;
    if (isPacked) fail("input \"{}\" is given both as arrays and by its table", name);
    std::vector<rlx_tensor> parts;
    std::string file;
    for (const auto& [position, input] : sequence.arrays) {
      if (position != parts.size())
        fail("{}: input \"{}.{}\" is missing", input.file, name, parts.size());
      parts.push_back(input.array.view());
      file = input.file;
    }
    inputs[elements] = {joined(parts, typeOf(plan_.input(elements).dtype)), file};
    inputs[table] = {tableOf(name, parts, plan_.input(table)), file};
  }
}

bool hasStructuredOutputs(const Plan& plan) {
  return !kindsOf(plan, "ai.rlx.output:").empty();
}

std::vector<NamedTensor> outputsOf(const Session& session) {
  std::set<std::string> leftOut;
  std::map<std::string, std::string> sequenceOfTable;
  for (const auto& [name, kind] : kindsOf(session.plan(), "ai.rlx.output:")) {
    bool isPresent = true;
    if (kind.starts_with("optional")) {
      const Output flag = session.output(name + ".present");
      isPresent =
          flag.size() == 1 && flag.dtype == RLX_BOOL && *static_cast<const char*>(flag.data) != 0;
      leftOut.insert(name + ".present");
    }
    if (!isPresent) leftOut.insert(name);
    if (!kind.ends_with("sequence")) continue;
    leftOut.insert({name + ".elements", name + ".table"});
    if (isPresent) sequenceOfTable[name + ".table"] = name;
  }
  std::vector<NamedTensor> outputs;
  size_t index = 0;
  for (const rlx_tensor_info& info : session.plan().outputs()) {
    if (!leftOut.contains(info.name)) outputs.push_back({info.name, session.output(index)});
    const auto sequence = sequenceOfTable.find(info.name);
    if (sequence != sequenceOfTable.end()) addMembers(sequence->second, session, outputs);
    ++index;
  }
  // A file would keep only the first of two arrays of one name.
  std::set<std::string_view> names;
  for (const NamedTensor& output : outputs) {
    if (names.insert(output.name).second || sequenceOfTable.empty()) continue;
    fail("the output \"{}\" has the name of a tensor of a sequence\n  rename it in the model",
         output.name);
  }
  return outputs;
}

}  // namespace rlx::tools
