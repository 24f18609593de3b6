// circom's functions and templates as steps: field operations on addresses, and jumps.
//
// The module keeps a field element in a cell of 40 bytes. Here its memory is cut into regions that
// lie far apart, so an address says what it points to, and no index can reach another region.
#pragma once
#include "circom/module.hpp"
#include "witness/program.hpp"

namespace circom {

using witness::NONE;
using witness::Op;
using witness::Value;

constexpr u64 CELL_BYTES = 40;
constexpr u64 WORD_BYTES = 4;

enum class Region : u64 {
  STATIC,     // the memory that the module starts with
  STACK,      // the variables and the temporary values
  SIGNALS,    // those of the running template, and after them those of its components
  CONSTANTS,  // the constants that steps name, decoded
  RESULTS,    // a spare cell, and then the results of an interpreted function
  OWN,        // words: the next two pointers, and then the record of the running template
  CHILDREN,   // words: the records of its components
  NOWHERE,    // what an unset word points to
};

constexpr int REGION_SHIFT = 60;
constexpr u64 start_of(Region region) { return u64(region) << REGION_SHIFT; }
constexpr Region region_of(u64 address) { return Region(address >> REGION_SHIFT); }
constexpr u64 offset_of(u64 address) { return address - start_of(region_of(address)); }

constexpr u64 STACK_POINTER = start_of(Region::OWN);
constexpr u64 NEXT_RECORD_POINTER = STACK_POINTER + WORD_BYTES;
constexpr u64 OWN_RECORD = NEXT_RECORD_POINTER + WORD_BYTES;
constexpr u64 SPARE_CELL = start_of(Region::RESULTS);

// A component's record holds its template's number, these two, and the records of its components.
constexpr u64 RECORD_SIGNALS = 4, RECORD_MISSING_INPUTS = 8;

// registers[base] + registers[index]·scale + offset. Register 0 always holds 0.
struct Sum {
  unsigned short base = 0, index = 0;
  int scale = 0;
  u64 offset = 0;

  static Sum of(u64 number) { return {0, 0, 0, number}; }
  static Sum in(u32 register_) { return {static_cast<unsigned short>(register_), 0, 0, 0}; }

  u64 value(const u64* registers) const {
    return registers[base] + registers[index] * scale + offset;
  }

  bool is_number() const { return !base && !index; }
  bool is_register() const { return base && !index && !offset; }
  bool mentions(u32 register_) const { return base == register_ || index == register_; }
  Sum plus(u64 number) const { return {base, index, scale, offset + number}; }

  bool operator==(const Sum& x) const {
    return base == x.base && index == x.index && scale == x.scale && offset == x.offset;
  }
};

struct Step {
  enum Kind : u8 {
    COMPUTE,          // cell `target` = op(cells a, b and c)
    COPY,             // b cells from a to `target`
    FILL,             // b copies of cell a to `target`
    TO_INTEGER,       // register `result` = cell a
    FILL_REST,        // the remaining rounds of a loop; see Lifter::shorten_filling_loop
    SET,              // register `result` = a
    INTEGER,          // register `result` = a and b under the wasm opcode `number`
    LOAD,             // register `result` = word a
    STORE,            // word `target` = a
    RESERVE,          // register `result` = the stack pointer, which then moves up by a
    JUMP,             // to step `number`
    JUMP_ON_INTEGER,  // likewise, if whether a is 0 equals `if_zero`
    JUMP_ON_CELL,     // likewise for cell a
    CALL,             // register `result` = function `number` of a and b
    CALL_FROM_TABLE,  // likewise for the table's function c
    RETURN,           // a
    FAIL,
    LOG_TEXT,  // the text at address a
    LOG_VALUE,
    LOG_LINE_END,
  };

  Kind kind;
  bool if_zero = false;
  unsigned short result = 0;
  Op op = {};
  u32 number = 0;
  Sum target = {}, a = {}, b = {}, c = {};
};

struct Body {
  enum Kind : u8 { OTHER, FUNCTION, CREATE, TEMPLATE };

  Kind kind = OTHER;
  std::vector<Step> steps;
  u32 register_count = 0;
  u32 input_count = 0;  // of a template
  bool loops = false, calls = false, logs = false;
};

template <class Fr>
struct Code {
  const Module& module;
  u64 signals_end;           // The constants lie beyond this address.
  std::vector<Body> bodies;  // one for each of the module's functions
  std::vector<Value<Fr>> constants;
  bool logs = false;

  // A cell is a short signed integer unless its top bit is set. The next bit marks Montgomery form.
  Value<Fr> static_cell(u64 address) const {
    struct Cell {
      int small;
      u32 flags;
      Fr limbs;
    };
    if (address < signals_end || address >= module.memory_bytes) return {witness::INVALID, {}};
    const Cell cell = module.load<Cell>(address);
    if (!(cell.flags >> 31)) return {witness::word_of(cell.small), {}};
    if (!cell.limbs.is_reduced()) return {witness::INVALID, {}};
    return witness::Arithmetic<Fr>::value_of(cell.flags >> 30 & 1 ? cell.limbs.from_montgomery()
                                                                  : cell.limbs);
  }
};

}  // namespace circom
