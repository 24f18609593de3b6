// Reads the parts of a WebAssembly module that the compiler needs, and trusts none of its bytes.
// The format is at https://webassembly.github.io/spec/core/binary.
#pragma once
#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "math/platform.hpp"

namespace circom {

using i64 = long long;

// The module cannot be compiled. The reason completes "it runs in wasmtime, because …".
struct Refusal {
  std::string reason;
};

class Reader {
 public:
  Reader() = default;
  Reader(const u8* first, u64 size) : next(first), end(first + size) {}

  bool is_empty() const { return next == end; }
  u64 size() const { return end - next; }
  const u8* data() const { return next; }

  Reader take(u64 count) {
    if (count > size()) throw Refusal{"it is not valid WebAssembly"};
    next += count;
    return {next - count, count};
  }

  u8 byte() { return *take(1).next; }

  // Both kinds of number are in LEB128.
  u32 number() { return leb128().first; }
  i64 signed_number() {
    const auto [value, bits] = leb128();
    return bits < 64 && value >> (bits - 1) ? value | ~u64(0) << bits : value;
  }

  Reader bytes() { return take(number()); }

  std::string_view name() {
    const Reader text = bytes();
    return {reinterpret_cast<const char*>(text.next), text.size()};
  }

 private:
  std::pair<u64, int> leb128() {
    u64 value = 0;
    for (int bits = 0; bits < 70; bits += 7) {
      const u8 part = byte();
      value |= u64(part & 0x7f) << bits;
      if (part < 0x80) return {value, bits + 7};
    }
    throw Refusal{"it is not valid WebAssembly"};
  }

  const u8 *next = nullptr, *end = nullptr;
};

enum Opcode : u8 {
  UNREACHABLE = 0x00,
  NOP = 0x01,
  BLOCK = 0x02,
  LOOP = 0x03,
  IF = 0x04,
  ELSE = 0x05,
  END = 0x0b,
  BR = 0x0c,
  BR_IF = 0x0d,
  RETURN = 0x0f,
  CALL = 0x10,
  CALL_INDIRECT = 0x11,
  DROP = 0x1a,
  LOCAL_GET = 0x20,
  LOCAL_SET = 0x21,
  LOCAL_TEE = 0x22,
  I32_LOAD = 0x28,
  I32_STORE = 0x36,
  I64_STORE32 = 0x3e,
  MEMORY_SIZE = 0x3f,
  MEMORY_GROW = 0x40,
  I32_CONST = 0x41,
  I64_CONST = 0x42,
  I32_EQZ = 0x45,
  I32_EQ,
  I32_NE,
  I32_LT_S,
  I32_LT_U,
  I32_GT_S,
  I32_GT_U,
  I32_LE_S,
  I32_LE_U,
  I32_GE_S,
  I32_GE_U,
  I32_ADD = 0x6a,
  I32_SUB,
  I32_MUL,
  I32_AND = 0x71,
  LAST_NUMERIC = 0xc4,
};

constexpr i64 NO_RESULT = -0x40;  // the type of a block that leaves nothing on the stack
constexpr i64 I32_RESULT = -1;

// An instruction with the one immediate that matters: a constant, an index or a memory offset.
struct WasmInstruction {
  u8 opcode;
  i64 immediate = 0;

  explicit WasmInstruction(Reader& code) : opcode(code.byte()) {
    const auto is_in = [this](u8 first, u8 last) { return first <= opcode && opcode <= last; };
    if (is_in(BLOCK, IF) || is_in(I32_CONST, I64_CONST)) {
      immediate = code.signed_number();
    } else if (is_in(BR, BR_IF) || is_in(LOCAL_GET, LOCAL_TEE) || is_in(MEMORY_SIZE, MEMORY_GROW) ||
               opcode == CALL) {
      immediate = code.number();
    } else if (is_in(I32_LOAD, I64_STORE32)) {
      code.number();  // the alignment, which is only a hint
      immediate = code.number();
    } else if (opcode == CALL_INDIRECT) {
      immediate = code.number();
      code.number();  // the table
    } else if (!is_in(UNREACHABLE, NOP) && !is_in(I32_EQZ, LAST_NUMERIC) && opcode != ELSE &&
               opcode != END && opcode != RETURN && opcode != DROP) {
      throw Refusal{"it has an instruction that circom does not write"};
    }
  }
};

class Module {
 public:
  struct Type {
    u32 parameters, results;
  };

  struct Function {
    Type type;
    std::string_view name;
    u64 locals = 0;  // beyond the parameters
    Reader code;     // empty for an import
  };

  std::vector<Type> types;
  std::vector<Function> functions;
  std::vector<u32> table;
  u64 memory_bytes = 0;

  // The bytes must outlive the module.
  explicit Module(Reader file) {
    if (file.size() > MOST_BYTES) throw Refusal{"it is larger than 256 MiB"};
    file.take(8);
    while (!file.is_empty()) {
      const u8 kind = file.byte();
      read_section(kind, file.bytes());
    }
    std::stable_sort(segments.begin(), segments.end(),
                     [](const Segment& x, const Segment& y) { return x.address < y.address; });
    for (u64 i = 1; i < segments.size(); ++i) {
      if (segments[i - 1].end() > segments[i].address) throw Refusal{"its data segments overlap"};
    }
  }

  const Function& function(u64 index) const { return at(functions, index); }
  const Type& type(u64 index) const { return at(types, index); }

  // Copies from the memory that the module starts with.
  void read(u64 address, void* target, u64 count) const {
    u8* const bytes = static_cast<u8*>(target);
    std::fill(bytes, bytes + count, 0);
    auto part = std::partition_point(segments.begin(), segments.end(),
                                     [address](const Segment& x) { return x.end() <= address; });
    for (; part != segments.end() && part->address < address + count; ++part) {
      const u64 first = std::max(address, part->address);
      const u64 end = std::min(address + count, part->end());
      memcpy(bytes + (first - address), part->bytes.data() + (first - part->address), end - first);
    }
  }

  template <class T>
  T load(u64 address) const {
    T value;
    read(address, &value, sizeof value);
    return value;
  }

 private:
  static constexpr u64 MOST_BYTES = 256 << 20, MOST_ITEMS = 1 << 20;

  enum Section : u8 { CUSTOM, TYPES, IMPORTS, FUNCTIONS, MEMORY = 5, START = 8, TABLE, CODE, DATA };

  struct Segment {
    u64 address;
    Reader bytes;

    u64 end() const { return address + bytes.size(); }
  };

  static void expect(bool is_as_circom_writes) {
    if (!is_as_circom_writes) throw Refusal{"its sections are not as circom writes them"};
  }

  template <class Items>
  static auto at(Items& items, u64 index) -> decltype(items[0]) {
    expect(index < items.size());
    return items[index];
  }

  template <class Read>
  static void each_item(Reader& section, Read read) {
    const u32 count = section.number();
    expect(count <= MOST_ITEMS);
    for (u32 i = 0; i < count; ++i) read();
  }

  // Where a segment of the table or of the memory starts.
  static u32 offset(Reader& section) {
    expect(section.byte() == 0 && section.byte() == I32_CONST);
    const u32 value = section.signed_number();
    expect(section.byte() == END);
    return value;
  }

  void read_section(u8 kind, Reader section) {
    expect(kind != START && (kind == CUSTOM || (kind < 32 && !(sections_seen >> kind & 1))));
    sections_seen |= u32(1) << kind;
    u64 next_body = import_count;
    switch (kind) {
      case CUSTOM:
        if (section.name() == "name") read_names(section);
        return;
      case TYPES:
        return each_item(section, [&] {
          expect(section.byte() == 0x60);
          const u32 parameters = section.bytes().size();
          types.push_back({parameters, u32(section.bytes().size())});
        });
      case IMPORTS:
        return each_item(section, [&] {
          expect(section.name() == "runtime" && functions.size() == import_count);
          const std::string_view name = section.name();
          expect(section.byte() == 0);
          functions.push_back({type(section.number()), name, 0, {}});
          ++import_count;
        });
      case FUNCTIONS:
        return each_item(section, [&] {
          functions.push_back({type(section.number()), {}, 0, {}});
        });
      case MEMORY:
        expect(section.number() == 1 && section.byte() <= 1);
        memory_bytes = u64(section.number()) << 16;
        return;
      case TABLE:
        return each_item(section, [&] {
          expect(table.empty() && offset(section) == 0);
          each_item(section, [&] { table.push_back(section.number()); });
        });
      case CODE:
        return each_item(section, [&] { read_body(at(functions, next_body++), section.bytes()); });
      case DATA:
        return each_item(section, [&] {
          const u32 address = offset(section);
          const Segment segment{address, section.bytes()};
          expect(segment.end() <= memory_bytes);
          if (!segment.bytes.is_empty()) segments.push_back(segment);
        });
    }
  }

  static void read_body(Function& function, Reader body) {
    each_item(body, [&] {
      function.locals += body.number();
      body.byte();
    });
    function.code = body;
  }

  void read_names(Reader section) {
    constexpr u8 OF_FUNCTIONS = 1;
    while (!section.is_empty()) {
      const u8 kind = section.byte();
      Reader names = section.bytes();
      if (kind != OF_FUNCTIONS) continue;
      each_item(names, [&] {
        const u32 index = names.number();
        const std::string_view name = names.name();
        if (index >= import_count) at(functions, index).name = name;
      });
    }
  }

  std::vector<Segment> segments;
  u64 import_count = 0;
  u32 sections_seen = 0;
};

}  // namespace circom
