#include "tools/python/extension/arrays.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>
#include <sys/mman.h>

#include <array>
#include <cstring>
#include <new>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace rlx::python {
namespace {

static_assert(std::is_same_v<npy_intp, int64_t>, "shapes are passed on as they lie");

using Code = nb::dlpack::dtype_code;

struct TypeRow {
  rlx_dtype dtype;
  std::optional<Code> dlpackCode;  ///< None where DLPack packs several elements into a byte.
};

/// NumPy's own types come first, so that looking one up doesn't import ml_dtypes.
constexpr auto kTypes = std::to_array<TypeRow>({
    {RLX_FLOAT32, Code::Float},
    {RLX_FLOAT64, Code::Float},
    {RLX_FLOAT16, Code::Float},
    {RLX_INT8, Code::Int},
    {RLX_INT16, Code::Int},
    {RLX_INT32, Code::Int},
    {RLX_INT64, Code::Int},
    {RLX_UINT8, Code::UInt},
    {RLX_UINT16, Code::UInt},
    {RLX_UINT32, Code::UInt},
    {RLX_UINT64, Code::UInt},
    {RLX_BOOL, Code::Bool},
    {RLX_COMPLEX64, Code::Complex},
    {RLX_COMPLEX128, Code::Complex},
    {RLX_BFLOAT16, Code::Bfloat},
    {RLX_FLOAT8_E4M3FN, Code::Float8_E4M3FN},
    {RLX_FLOAT8_E4M3FNUZ, Code::Float8_E4M3FNUZ},
    {RLX_FLOAT8_E5M2, Code::Float8_E5M2},
    {RLX_FLOAT8_E5M2FNUZ, Code::Float8_E5M2FNUZ},
    {RLX_FLOAT8_E8M0FNU, Code::Float8_E8M0FNU},
    {RLX_FLOAT4_E2M1FN},
    {RLX_INT4},
    {RLX_UINT4},
    {RLX_INT2},
    {RLX_UINT2},
});

PyArray_Descr* descriptorOf(rlx_dtype dtype) {
  return reinterpret_cast<PyArray_Descr*>(numpyType(dtype).ptr());
}

PyArrayObject* asArray(nb::handle array) {
  return reinterpret_cast<PyArrayObject*>(array.ptr());
}

bool hasType(nb::handle array, rlx_dtype dtype) {
  PyArray_Descr* own = PyArray_DESCR(asArray(array));
  PyArray_Descr* wanted = descriptorOf(dtype);
  if (own == wanted) return true;
  if (!PyArray_ISNBO(own->byteorder)) return false;
  // Unpickling makes a copy of a type. Those of ml_dtypes differ in neither kind nor size.
  if (PyDataType_ISUSERDEF(own) || PyDataType_ISUSERDEF(wanted))
    return own->typeobj == wanted->typeobj;
  return own->kind == wanted->kind && PyArray_EquivTypes(own, wanted) != 0;
}

/// With null data, NumPy allocates it. With null strides, it is dense.
nb::object newArray(const rlx_tensor& tensor, const int64_t* strides, int flags) {
  numpyType(tensor.dtype).inc_ref();  // The call takes this reference.
  PyObject* array =
      PyArray_NewFromDescr(&PyArray_Type, descriptorOf(tensor.dtype), static_cast<int>(tensor.rank),
                           tensor.shape, strides, const_cast<void*>(tensor.data), flags, nullptr);
  if (array == nullptr) throw nb::python_error();
  return nb::steal(array);
}

nb::object withOwner(nb::object array, nb::object owner) {
  if (PyArray_SetBaseObject(asArray(array), owner.release().ptr()) != 0) throw nb::python_error();
  return array;
}

rlx_dtype elementTypeOf(const nb::dlpack::dtype& type) {
  for (const TypeRow& row : kTypes) {
    if (row.dlpackCode == static_cast<Code>(type.code) && type.lanes == 1 &&
        type.bits == 8 * rlx_dtype_size(row.dtype)) {
      return row.dtype;
    }
  }
  throw nb::value_error(("no plan takes DLPack's type " + std::to_string(type.code) + " of " +
                         std::to_string(type.bits) + " bits")
                            .c_str());
}

bool isDense(const nb::ndarray<nb::ro>& array) {
  int64_t stride = 1;
  for (size_t axis = array.ndim(); axis-- > 0;) {
    if (array.shape(axis) != 1 && array.stride(axis) != stride) return array.size() == 0;
    stride *= static_cast<int64_t>(array.shape(axis));
  }
  return true;
}

std::optional<std::string_view> utf8Of(PyObject* object) {
  Py_ssize_t size = 0;
  if (object != nullptr && PyBytes_Check(object)) {
    return std::string_view(PyBytes_AsString(object), PyBytes_Size(object));
  }
  if (object == nullptr || !PyUnicode_Check(object)) return std::nullopt;
  const char* bytes = PyUnicode_AsUTF8AndSize(object, &size);
  if (bytes != nullptr) return std::string_view(bytes, size);
  PyErr_Clear();
  return std::nullopt;
}

/// Labels repeat, so each of the last few strings is decoded once.
void decodeStrings(std::span<const rlx_string> strings, PyObject** objects) {
  constexpr size_t kRemembered = 61;
  std::array<std::pair<rlx_string, PyObject*>, kRemembered> recent{};
  for (const rlx_string& string : strings) {
    auto& [known, object] = recent[reinterpret_cast<uintptr_t>(string.data) % kRemembered];
    if (object != nullptr && known.data == string.data && known.size == string.size) {
      Py_INCREF(object);
    } else {
      known = string;
      object = PyUnicode_DecodeUTF8(string.data, static_cast<Py_ssize_t>(string.size),
                                    "surrogateescape");
      if (object == nullptr) throw nb::python_error();
    }
    Py_XDECREF(std::exchange(*objects++, object));
  }
}

}  // namespace

std::optional<rlx_tensor> EncodedStrings::tensorOf(nb::handle array) {
  if (!PyArray_Check(array.ptr())) return std::nullopt;
  std::optional<rlx_tensor> tensor = python::tensorOf(array, RLX_STRING);
  if (!tensor) return std::nullopt;
  bytes_.clear();
  strings_.resize(Output{*tensor}.size());
  const auto* objects = static_cast<PyObject* const*>(tensor->data);
  for (rlx_string& string : strings_) {
    const std::optional<std::string_view> text = utf8Of(*objects++);
    if (!text) return std::nullopt;
    bytes_ += *text;
    string.size = text->size();
  }
  const char* next = bytes_.data();
  for (rlx_string& string : strings_) string.data = std::exchange(next, next + string.size);
  tensor->data = strings_.data();
  return tensor;
}

Block newBlock(size_t bytes) {
  // A large block is often fresh from the system, and huge pages spare most of its faults.
  constexpr size_t kLarge = size_t{4} << 20U;
  constexpr size_t kPage = 4096;
  constexpr size_t kCacheLine = 64;
  void* memory = nullptr;
  if (posix_memalign(&memory, bytes < kLarge ? kCacheLine : kPage, bytes) != 0) {
    throw std::bad_alloc();
  }
  if (bytes >= kLarge) madvise(memory, bytes, MADV_HUGEPAGE);
  return Block(memory);
}

void initializeNumpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

nb::handle numpyType(rlx_dtype dtype) {
  static std::array<nb::handle, 64> known;
  nb::handle& type = known.at(dtype);
  if (!type.is_valid()) {
    const char* name = rlx_dtype_name(dtype);
    const nb::module_ home = nb::module_::import_(dtype < RLX_BFLOAT16 ? "numpy" : "ml_dtypes");
    const nb::object scalar =
        home.attr(dtype == RLX_BOOL ? "bool_" : (dtype == RLX_STRING ? "object_" : name));
    type = nb::module_::import_("numpy").attr("dtype")(scalar).release();
  }
  return type;
}

std::optional<rlx_tensor> tensorOf(nb::handle array, rlx_dtype dtype) {
  if (PyArray_Check(array.ptr())) {
    PyArrayObject* fields = asArray(array);
    if (!PyArray_ISCARRAY_RO(fields) || !hasType(array, dtype)) return std::nullopt;
    return rlx_tensor{dtype, static_cast<size_t>(PyArray_NDIM(fields)), PyArray_DIMS(fields),
                      PyArray_DATA(fields)};
  }
  if (!nb::isinstance<DeviceArray>(array)) return std::nullopt;
  const auto& device = nb::cast<const DeviceArray&>(array);
  return rlx_tensor{device.dtype, device.array.ndim(), device.array.shape_ptr(),
                    device.array.data()};
}

std::optional<rlx_dtype> elementTypeOf(nb::handle array) {
  if (!PyArray_Check(array.ptr())) return std::nullopt;
  for (const TypeRow& row : kTypes) {
    if (hasType(array, row.dtype)) return row.dtype;
  }
  return std::nullopt;
}

nb::object copyOf(const rlx_tensor& tensor) {
  nb::object array = newArray({tensor.dtype, tensor.rank, tensor.shape, nullptr}, nullptr, 0);
  if (tensor.dtype == RLX_STRING) {
    decodeStrings({static_cast<const rlx_string*>(tensor.data), Output{tensor}.size()},
                  static_cast<PyObject**>(PyArray_DATA(asArray(array))));
  } else if (const size_t bytes = bytesOf(tensor); bytes > 0) {
    std::memcpy(PyArray_DATA(asArray(array)), tensor.data, bytes);
  }
  return array;
}

nb::object arrayOwning(Block block, const rlx_tensor& tensor) {
  nb::capsule owner(block.release(), [](void* memory) noexcept { Free()(memory); });
  return withOwner(newArray(tensor, nullptr, NPY_ARRAY_WRITEABLE), std::move(owner));
}

nb::object fromDlpack(nb::handle capsule, bool isWritten) {
  using Imported = nb::ndarray<nb::ro>;
  Imported array;
  if (nb::ndarray<> writable; isWritten) {
    if (!nb::try_cast(capsule, writable, false))
      throw nb::value_error("its DLPack capsule is read-only, or not valid");
    array = Imported(writable);
  } else if (!nb::try_cast(capsule, array, false)) {
    throw nb::value_error("its DLPack capsule is not valid");
  }
  const rlx_dtype dtype = elementTypeOf(array.dtype());
  const int device = array.device_type();
  if (device == nb::device::cuda::value || device == nb::device::cuda_managed::value) {
    if (!isDense(array)) throw nb::value_error("an array on a GPU must be contiguous");
    return nb::cast(DeviceArray{array, dtype});
  }
  if (device != nb::device::cpu::value && device != nb::device::cuda_host::value) {
    throw nb::value_error("it is neither in the host's memory nor in a CUDA device's");
  }
  std::vector<int64_t> strides(array.ndim());
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    strides[axis] = array.stride(axis) * static_cast<int64_t>(array.itemsize());
  }
  nb::capsule owner(new Imported(array),
                    [](void* held) noexcept { delete static_cast<Imported*>(held); });
  const rlx_tensor tensor{dtype, array.ndim(), array.shape_ptr(), array.data()};
  const int flags = isWritten ? NPY_ARRAY_WRITEABLE : 0;
  return withOwner(newArray(tensor, strides.data(), flags), std::move(owner));
}

}  // namespace rlx::python
