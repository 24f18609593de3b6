// The memory of one running template or function: its cells of field elements, and its words.
#pragma once
#include <array>
#include <memory>

#include "circom/steps.hpp"

namespace circom {

using witness::INVALID;
using witness::WIDE;
using witness::Word;

// The steps cannot go on. An assertion has failed, or they need something that is not modelled
// here, such as a cell outside the frame. Only wasmtime can tell what the module would do then.
struct Stuck {};

inline void need(bool condition) {
  if (!condition) throw Stuck();
}

template <class Fr>
class Cells {
 public:
  using Cell = Value<Fr>;

  // A cell that nothing has set holds this. It may be copied, but any other use gets stuck.
  static inline const Cell UNSET{INVALID, {}};

  std::vector<Cell> results;
  std::vector<u32> assigned_signals;  // those that the steps themselves have set

  explicit Cells(const Code<Fr>& code) : code(code) {}

  void clear() {
    for (const u32 index : set_signals) signal(index).word = INVALID;
    set_signals.clear();
    assigned_signals.clear();
    results.assign(1, UNSET);
    stack_size = 0;
    children.clear();
    own = {start_of(Region::STACK), start_of(Region::CHILDREN), 0, start_of(Region::SIGNALS)};
  }

  __attribute__((always_inline)) const Cell& read(u64 address) const {
    const u64 index = offset_of(address) / CELL_BYTES;
    switch (region_of(address)) {
      case Region::STACK:
        return index < stack_size ? stack[index] : UNSET;
      case Region::CONSTANTS:
        return index < code.constants.size() ? code.constants[index] : UNSET;
      case Region::SIGNALS:
        return read_signal(index);
      case Region::RESULTS:
        return index < results.size() ? results[index] : UNSET;
      default:
        return UNSET;
    }
  }

  // Returns a cell that is about to be set. Cells that were read before may have moved.
  __attribute__((always_inline)) Cell& target(u64 address) {
    const u64 index = offset_of(address) / CELL_BYTES;
    if (region_of(address) != Region::STACK) return target_outside_stack(region_of(address), index);
    if (index >= stack_size) grow_stack(index + 1);
    return stack[index];
  }

  // Returns `count` cells of the stack from this address on, or null for another region.
  Cell* in_stack(u64 address, u64 count) {
    if (region_of(address) != Region::STACK) return nullptr;
    const u64 index = offset_of(address) / CELL_BYTES;
    if (index + count > stack_size) grow_stack(index + count);
    return stack.data() + index;
  }

  const Cell& read_signal(u64 index) const {
    const u64 page = index / PAGE_CELLS;
    return page < pages.size() && pages[page] ? (*pages[page])[index % PAGE_CELLS] : UNSET;
  }

  // Returns a signal that is about to be set. That may happen only once.
  Cell& new_signal(u64 index) {
    need(index < MOST_SIGNALS && read_signal(index).word == INVALID);
    set_signals.push_back(index);
    return signal(index);
  }

  // The cells above the stack pointer are a function's arguments, until it has reserved its frame.
  std::vector<Cell> arguments() const {
    return {stack.begin() + first_free_cell(), stack.begin() + stack_size};
  }
  void forget_above_stack_pointer() { stack_size = first_free_cell(); }

  u64 load(u64 address) {
    if (region_of(address) != Region::STATIC) return word(address);
    need(address + WORD_BYTES <= code.module.memory_bytes);
    return code.module.template load<u32>(address);
  }

  u64& word(u64 address) {
    const u64 index = offset_of(address) / WORD_BYTES;
    std::vector<u64>& words = region_of(address) == Region::OWN ? own : children;
    need((&words == &own || region_of(address) == Region::CHILDREN) && index < MOST_WORDS);
    if (index >= words.size()) words.resize(index + 1, start_of(Region::NOWHERE));
    return words[index];
  }

 private:
  static constexpr u64 PAGE_CELLS = 32;
  static constexpr u64 MOST_SIGNALS = (u64(1) << 32) / CELL_BYTES;  // what the module could hold
  static constexpr u64 MOST_STACK_CELLS = 1 << 22, MOST_WORDS = 1 << 24;

  using Page = std::array<Cell, PAGE_CELLS>;

  u64 first_free_cell() const { return std::min(stack_size, offset_of(own[0]) / CELL_BYTES); }

  // A template touches only the inputs and outputs of its components, so the signals are paged.
  Cell& signal(u64 index) {
    if (index / PAGE_CELLS >= pages.size()) pages.resize(index / PAGE_CELLS + 1);
    std::unique_ptr<Page>& page = pages[index / PAGE_CELLS];
    if (!page) (page = std::make_unique<Page>())->fill(UNSET);
    return (*page)[index % PAGE_CELLS];
  }

  Cell& target_outside_stack(Region region, u64 index) {
    if (region == Region::SIGNALS) {
      Cell& cell = new_signal(index);
      assigned_signals.push_back(index);
      return cell;
    }
    need(region == Region::RESULTS && index < results.size());
    return results[index];
  }

  void grow_stack(u64 size) {
    need(size <= MOST_STACK_CELLS);
    if (size > stack.size()) stack.resize(size);
    for (; stack_size < size; ++stack_size) stack[stack_size].word = INVALID;
  }

  const Code<Fr>& code;
  std::vector<Cell> stack;
  u64 stack_size = 0;  // The cells from here on count as unset.
  std::vector<std::unique_ptr<Page>> pages;
  std::vector<u32> set_signals;
  std::vector<u64> own, children;
};

}  // namespace circom
