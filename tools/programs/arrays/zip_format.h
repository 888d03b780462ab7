// The constants of the zip format that a .npz file needs.
#pragma once

#include <cstdint>
#include <string_view>

namespace rlx::tools::zip {

inline constexpr std::string_view kLocalHeader = "PK\x03\x04";
inline constexpr std::string_view kDirectoryEntry = "PK\x01\x02";
inline constexpr std::string_view kEnd = "PK\x05\x06";
inline constexpr std::string_view kEnd64 = "PK\x06\x06";
inline constexpr std::string_view kEnd64Locator = "PK\x06\x07";

inline constexpr uint64_t kLocalHeaderSize = 30;
inline constexpr uint64_t kEndSize = 22;
inline constexpr uint64_t kEnd64Size = 56;
inline constexpr uint64_t kEnd64LocatorSize = 20;

inline constexpr uint64_t kStored = 0;
inline constexpr uint64_t kDeflated = 8;

inline constexpr uint64_t kEncryptedFlag = 0x0001;
inline constexpr uint64_t kUtf8Flag = 0x0800;

/// A 32-bit field with this value stands for a 64-bit one in the extra field tagged kZip64Tag.
inline constexpr uint64_t kSeeZip64 = 0xFFFFFFFF;
inline constexpr uint64_t kZip64Tag = 1;
inline constexpr uint64_t kLargest16BitField = 0xFFFF;

}  // namespace rlx::tools::zip
