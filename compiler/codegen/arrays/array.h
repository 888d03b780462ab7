// Tensors as the generator sees them. An Array is a recipe for reading elements, which costs
// nothing until a loop reads it. It depends on a position only through its tracks, each a linear
// function of it, so a view of any Array, computed or stored, just changes strides.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "compiler/codegen/nest/kernel_writer.h"

namespace rlx::compiler::codegen {

/// offset + sum(strides * position)
struct Track {
  enum class Use : uint8_t {
    Direct,
    Index,  ///< It leads to an index, so a vector along it is gathered.
    Table,  ///< A checked index is added to it.
    Serial  ///< It leads to an index that is written at, so no vector may lie along it.
  };

  Ref offset;
  Shape strides;
  Ref buffer;  ///< The address that it counts from, if any. No two buffers overlap.
  Use use = Use::Direct;

  bool operator==(const Track&) const = default;
};

/// Where a track stands for the lanes of one read.
struct Place {
  Ref offset;  ///< Of the first lane.
  Ref laneStride;
  int lanes = 1;
};

struct Storage {
  Ref address;
  ElementType element = ElementType::Float32;
  bool isReadOnly = false;
};

/// One lane where all would be alike.
Ref load(const Storage& storage, const Place& place);
void store(const Storage& storage, const Place& place, Ref value);
/// The offset of each lane; one if they are alike.
Ref laneOffsets(const Place& place);

struct Expression {
  std::vector<Track> tracks;
  /// Takes a place for each track. A value that is alike in all lanes may be a scalar.
  std::function<Refs(std::span<const Place> places)> read;
  int cost = 0;         ///< About how many statements a read takes.
  int widestBytes = 1;  ///< Of any element on the way.
};

struct Array : Expression {
  ElementType element = ElementType::Float32;
  Shape shape;
  /// Set where it is no more than memory, which its only track walks.
  std::optional<Storage> storage;

  int rank() const { return static_cast<int>(shape.size()); }
  Ref one(std::span<const Place> places) const { return read(places).front(); }
  bool reads(Ref buffer) const;
  /// Whether both are the same elements of the same memory.
  bool isSame(const Array& other) const;
};

Array storedArray(const Storage& storage, Shape shape, Shape strides);
Array repeatedArray(Ref scalar, Shape shape);
/// Each element is its int64 position along `axis`.
Array positionArray(KernelWriter& writer, Shape shape, int axis);

/// Elementwise work on operands, which are broadcast to `shape`.
Expression combine(KernelWriter& writer, const Shape& shape, const std::vector<Array>& operands,
                   int cost, std::function<Refs(const Refs&)> work);
/// The same, with one result.
Array mapped(KernelWriter& writer, const Type& type, const std::vector<Array>& operands, int cost,
             const std::function<Ref(const Refs&)>& work);

/// An axis whose extent is 1 only at run time is assumed not to be repeated.
Array broadcast(KernelWriter& writer, Array array, const Shape& shape);
Array sliced(KernelWriter& writer, Array array, int axis, Argument start, Dim extent, Dim step = 1);
Array reversed(KernelWriter& writer, const Array& array, int axis);
/// Axis `i` of the result is axis `sources[i]`, or new and of extent 1 where that is -1. An axis
/// that is left out stays at its first position.
Array rearranged(Array array, const std::vector<int>& sources);
Array rowOf(KernelWriter& writer, const Array& array, Ref row);
/// Empty where that takes a copy.
std::optional<Array> reshaped(Array array, const Shape& shape);

}  // namespace rlx::compiler::codegen
