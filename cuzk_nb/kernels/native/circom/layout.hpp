// What a witness generator's fixed functions say about its field, its inputs and its wires.
#pragma once
#include "circom/steps.hpp"

namespace circom {

inline bool ends_with(std::string_view text, std::string_view end) {
  return text.size() >= end.size() && text.substr(text.size() - end.size()) == end;
}

// Python reads this as an array of words. See `ModuleLayout` in circuits/circom/compiled.py.
struct Layout {
  u64 wire_count, signal_count, input_count;
  u64 signals_end;  // an address
  u64 wire_table;   // the address of a word for each wire, which gives its signal
  u64 input_table, input_table_entries, input_entry_bytes;
  u64 main;  // the function that runs the main component
  u64 logs;  // whether any function does; set once they have been lifted
};

class Inspector {
 public:
  explicit Inspector(const Module& module) : module(module) {}

  // One past the last of the field's routines.
  u32 field_library_end() const { return find("Fr_lnot") + 1; }

  // The compiler replaces the field's routines by its own operations, so it must know them. This is
  // FNV-1a over their code, with callees by name, and over the constants at the start of memory.
  u64 field_library_digest() const {
    u64 digest = 0xcbf29ce484222325;
    const auto add = [&digest](u64 x) { digest = (digest ^ x) * 0x100000001b3; };
    const auto add_name = [&](u64 index) {
      for (const char letter : module.function(index).name) add(letter);
    };
    for (u32 index = find("Fr_int_copy"), end = field_library_end(); index < end; ++index) {
      add_name(index);
      for (Reader code = module.function(index).code; !code.is_empty();) {
        const WasmInstruction instruction(code);
        add(instruction.opcode);
        instruction.opcode == CALL ? add_name(instruction.immediate) : add(instruction.immediate);
      }
    }
    for (u64 address = WORD_BYTES; address < SHARED_CELL; ++address) add(module.load<u8>(address));
    return digest;
  }

  Layout layout() const {
    Layout layout{};
    layout.wire_count = constants_in("getWitnessSize", 1)[0];
    layout.input_count = constants_in("getInputSize", 1)[0];

    // getWitness(i) reads the cell at table[i << 2]·40 + signals.
    const std::vector<u32> wire = constants_in("getWitness", 4);
    layout.wire_table = wire[0];
    const u64 signals = wire[3];
    expect(wire[1] == 2 && wire[2] == CELL_BYTES);

    // init ends by setting a pointer that follows the signals, and creating main at signal 1.
    const std::vector<u32> init = constants_in("init", 3);
    const u64 signals_end = layout.signals_end = init.end()[-3];
    expect(init.back() == signals + CELL_BYTES && init.end()[-2] == signals_end + WORD_BYTES);
    expect(signals < signals_end && signals_end <= module.memory_bytes);
    layout.signal_count = (signals_end - signals) / CELL_BYTES;
    expect(layout.wire_count && layout.wire_count <= layout.signal_count &&
           layout.input_count < layout.signal_count);
    layout.main = first_callee("init") + 1;

    // The lookup of a name's hash starts at table + (hash & mask)·entry_bytes.
    const bool is_oldest = !has("getInputSignalSize");
    const std::vector<u32> lookup =
        constants_in(is_oldest ? "getInputSignalPosition" : "getInputSignalMapPosition", 3);
    layout.input_table_entries = u64(lookup[0]) + 1;
    layout.input_table = lookup[1];
    layout.input_entry_bytes = lookup[2];
    expect(lookup[2] == (is_oldest ? 12 : 16) && lookup[0] < MOST_INPUT_NAMES);
    return layout;
  }

  bool has(std::string_view name) const { return search(name) < module.functions.size(); }

 private:
  static constexpr u64 SHARED_CELL = 1984, MOST_INPUT_NAMES = 1 << 22;

  static void expect(bool is_as_circom_writes) {
    if (!is_as_circom_writes) throw Refusal{"its memory is not laid out as circom does it"};
  }

  u32 search(std::string_view name) const {
    const auto has_name = [name](const Module::Function& x) { return x.name == name; };
    return std::find_if(module.functions.begin(), module.functions.end(), has_name) -
           module.functions.begin();
  }

  u32 find(std::string_view name) const {
    if (!has(name)) throw Refusal{"it lacks the names that circom gives to its functions"};
    return search(name);
  }

  std::vector<u32> immediates(std::string_view name, u8 opcode, u64 least) const {
    std::vector<u32> found;
    for (Reader code = module.function(find(name)).code; !code.is_empty();) {
      const WasmInstruction instruction(code);
      if (instruction.opcode == opcode) found.push_back(instruction.immediate);
    }
    expect(found.size() >= least);
    return found;
  }

  std::vector<u32> constants_in(std::string_view name, u64 least) const {
    return immediates(name, I32_CONST, least);
  }
  u32 first_callee(std::string_view name) const { return immediates(name, CALL, 1)[0]; }

  const Module& module;
};

}  // namespace circom
