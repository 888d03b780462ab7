#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/plan/constant_strings.h"
#include "compiler/plan/draft_reader.h"
#include "compiler/plan/expression_table.h"
#include "compiler/plan/memory/arena_layout.h"
#include "compiler/plan/plan_draft.h"
#include "compiler/plan/plan_image.h"
#include "compiler/plan/view.h"

namespace rlx::compiler {

using OperandOffset = flatbuffers::Offset<fb::Operand>;
using OperandsOffset = flatbuffers::Offset<flatbuffers::Vector<OperandOffset>>;
using IndicesOffset = flatbuffers::Offset<flatbuffers::Vector<uint32_t>>;

/// The fields of the schema's Endpoint.
struct EndpointDraft {
  std::string name;
  fb::EndpointKind kind;
  int64_t capacity = 0;
  ElementType element = ElementType::Float32;
  Extents shape;

  bool operator==(const EndpointDraft&) const = default;
};

/// Collects the thunks, buffers and stages of a plan. It learns the buffers' lifetimes from the
/// operands of the thunks, and starts a stage whenever a size needs a symbol that a thunk of the
/// current one defines.
class PlanBuilder {
 public:
  PlanBuilder();

  flatbuffers::FlatBufferBuilder& flatBuffer() { return flatBuffer_; }

  /// The operands of the next thunk.
  OperandOffset read(const View& view);
  OperandOffset write(const View& view);
  /// One that it both reads and writes.
  OperandOffset update(const View& view);
  /// For a buffer that it writes without an operand.
  void noteWritten(BufferId buffer) { open_.back().next.writes.push_back(buffer); }
  OperandsOffset readAll(std::span<const View> views);
  OperandsOffset writeAll(std::span<const View> views);
  /// A size that the next thunk evaluates when it is bound.
  uint32_t expression(Dim dim);
  IndicesOffset expressions(std::span<const Dim> dims);
  /// A symbol that the next thunk defines.
  uint32_t symbol(Dim dim) { return table_.symbol(dim); }
  IndicesOffset symbols(std::span<const Dim> dims);

  /// Its index. Throws CompileError where one of that name and kind was declared otherwise.
  uint32_t endpoint(const EndpointDraft& draft);

  /// Appends the thunk, whose fields were made with the calls above.
  template <typename Table>
  void emit(flatbuffers::Offset<Table> fields) {
    emitThunk(fb::ThunkKindTraits<Table>::enum_value, fields.Union());
  }
  /// Emits a copy, which may come between the operands of another thunk. The source's axes of
  /// extent 1 are repeated.
  void copy(const View& source, const View& target);
  void check(const Requirement& requirement);

  /// A dense view of a new buffer in the arena, live from the first thunk that uses it to the last.
  View temporary(const Type& type);
  /// A dense view of weights of a constant shape, which `producer` fills as the plan is written.
  /// Weights with the same key are stored once: make it of a layout's name and Tensor::identity.
  View weights(const Type& type, const std::string& key, PlanImage::Producer producer);
  /// The tensor as weights, with what it repeats stored once.
  View weights(const Tensor& tensor);
  /// `bytes` matters only to an arena buffer.
  BufferId newBuffer(fb::BufferKind kind, Dim bytes = 0);

  /// Builds a nested schedule for the next thunk, and returns its index.
  uint32_t nest(const std::function<void()>& lowerBody);
  /// Says that thunks emitted so far, or the one being made, define these symbols.
  void noteDefined(std::span<const Dim> symbols);
  /// Later thunks and checks are attributed to `origin`.
  void setOrigin(const Origin& origin) { origin_ = originIndex(origin); }
  uint32_t originIndex(const Origin& origin);

  /// These two concern the next thunk.
  void attachNative(flatbuffers::Offset<fb::Native> native, bool appliesAlways);
  void noteInterpreted(std::string reason) {
    open_.back().next.interpretedReason = std::move(reason);
  }
  /// Whether the current schedule runs only where machine code may not.
  bool isUnderNativeCode() const { return memory_[open_.back().index].isUnderNativeCode; }
  void addNativeImage(flatbuffers::Offset<fb::NativeImage> image) {
    nativeImages_.push_back(image);
  }

 protected:
  fb::BufferKind kindOf(BufferId buffer) const { return buffers_[buffer].kind; }
  Dim sizeOf(BufferId buffer) const { return buffers_[buffer].bytes; }
  /// Whether the buffer was made for the current schedule, not for one around it.
  bool isLocal(BufferId buffer) const { return buffers_[buffer].schedule == open_.back().index; }

  /// Decides where each thunk runs, and returns the code that a device needs for them.
  using DevicePlacer = std::function<flatbuffers::Offset<fb::DeviceCode>(
      std::vector<ScheduleDraft>& schedules, const DraftReader& draft)>;

  /// `inputs` are dense views of input buffers, and `outputs` are dense. Without `placeOnDevice`
  /// the plan is for the CPU.
  PlanImage finish(const Graph& graph, std::span<const View> inputs, std::span<const View> outputs,
                   fb::Kernels kernels, const DevicePlacer& placeOnDevice);

 private:
  struct BufferDraft {
    fb::BufferKind kind;
    Dim bytes;
    uint32_t schedule;
    int64_t weightsOffset = 0;
    bool isUsed = false;
    uint32_t stage = 0;  ///< These two say where it stands in `memory_`, once it is used.
    uint32_t position = 0;
  };
  struct Uses {
    std::vector<BufferId> reads;
    std::vector<BufferId> writes;
    std::vector<uint32_t> schedules;
    flatbuffers::Offset<fb::Native> native;
    bool isAlwaysNative = false;
    std::string interpretedReason;
  };
  struct OpenSchedule {
    uint32_t index;
    Uses next;                                 ///< Of the thunk being made.
    std::unordered_set<Dim, DimHash> pending;  ///< Defined by thunks of the last stage.
  };

  bool isPending(Dim dim) const;
  OperandOffset operand(const View& view);
  IndicesOffset indices(const std::vector<uint32_t>& list);
  void openSchedule(std::vector<uint32_t> watchedSymbols);
  std::vector<uint32_t> pendingSymbols();
  void startStage(std::vector<uint32_t> watchedSymbols);
  /// Makes local buffers live at the next thunk, and passes the others on to the enclosing one.
  void markLive(const Uses& uses);
  void emitThunk(fb::ThunkKind kind, flatbuffers::Offset<void> fields);

  // In plan_tables.cc.
  flatbuffers::Offset<fb::Input> inputTable(const GraphInput& input, const View& view,
                                            const Shape& initialShape, bool isUnused);
  std::vector<flatbuffers::Offset<fb::Input>> inputTables(const Graph& graph,
                                                          std::span<const View> inputs);
  std::vector<flatbuffers::Offset<fb::Output>> outputTables(const ModelInfo& info,
                                                            std::span<const View> outputs);
  void estimateSizes(std::span<const View> inputs);
  DraftReader draftReader();
  flatbuffers::Offset<fb::Thunk> thunkTable(const ThunkDraft& thunk);
  flatbuffers::Offset<fb::Schedule> scheduleTable(size_t index);

  flatbuffers::FlatBufferBuilder flatBuffer_;
  ExpressionTable table_;
  PlanImage image_;
  ConstantStrings strings_;
  std::vector<BufferDraft> buffers_;
  std::unordered_map<std::string, BufferId> weightsByKey_;
  std::map<std::vector<uint32_t>, IndicesOffset> indexLists_;
  std::unordered_map<const Origin*, uint32_t> originIndices_;
  std::vector<flatbuffers::Offset<fb::Origin>> origins_;
  uint32_t origin_ = 0;
  std::vector<EndpointDraft> endpoints_;
  std::vector<flatbuffers::Offset<fb::NativeImage>> nativeImages_;
  std::vector<ScheduleDraft> schedules_;
  std::vector<ScheduleMemory> memory_;  ///< One for each schedule.
  std::vector<OpenSchedule> open_;
};

/// The most that `bytes` can be, where the model's shapes bound it.
std::optional<int64_t> boundOf(Dim bytes);

}  // namespace rlx::compiler
