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

__attribute__((always_inline)) inline void need(bool condition) {
  if (!condition) throw Stuck();
}

template <class Fr>
class Cells {
 public:
  using Cell = Value<Fr>;

  // A cell that nothing has set holds this. It may be copied, but any other use gets stuck.
  static inline const Cell UNSET{INVALID, {}};

  std::vector<u32> assigned_signals;  // those that the steps themselves have set

  explicit Cells(const Code<Fr>& code) : code(code) {
    ranges[u64(Region::CONSTANTS)] = {code.constants.data(), code.constants.size()};
  }

  void clear() {
    for (const u32 index : set_signals) signal(index).word = INVALID;
    set_signals.clear();
    assigned_signals.clear();
    make_results(0);
    set_stack_size(0);
    children.clear();
    own = {start_of(Region::STACK), start_of(Region::CHILDREN), 0, start_of(Region::SIGNALS)};
  }

  // Returns a cell of the stack, the constants or the results. Null means that it is elsewhere.
  __attribute__((always_inline)) const Cell* at_hand(u64 address) const {
    const Range& range = ranges[address >> REGION_SHIFT];
    const u64 index = offset_of(address) / CELL_BYTES;
    return index < range.size ? range.first + index : nullptr;
  }

  const Cell& read(u64 address) const {
    if (region_of(address) == Region::SIGNALS) return read_signal(offset_of(address) / CELL_BYTES);
    return at_hand(address) ? *at_hand(address) : UNSET;
  }

  // Returns a cell that is about to be set. Cells that were read before may have moved.
  __attribute__((always_inline)) Cell& target(u64 address) {
    const u64 index = (address - start_of(Region::STACK)) / CELL_BYTES;
    return index < stack_size() ? stack[index] : target_elsewhere(address);
  }

  // Returns `count` cells of the stack from this address on, or null for another region.
  Cell* in_stack(u64 address, u64 count) {
    if (region_of(address) != Region::STACK) return nullptr;
    const u64 index = offset_of(address) / CELL_BYTES;
    if (index + count > stack_size()) grow_stack(index + count);
    return stack.data() + index;
  }

  // Returns the cells for a function's results, which follow the spare cell.
  Cell* make_results(u64 count) {
    results.assign(1 + count, UNSET);
    ranges[u64(Region::RESULTS)] = {results.data(), results.size()};
    return results.data() + 1;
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
    return {stack.begin() + first_free_cell(), stack.begin() + stack_size()};
  }
  void forget_above_stack_pointer() { set_stack_size(first_free_cell()); }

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

  struct Range {
    const Cell* first;
    u64 size;
  };

  using Page = std::array<Cell, PAGE_CELLS>;

  u64 first_free_cell() const { return std::min(stack_size(), offset_of(own[0]) / CELL_BYTES); }

  // A template touches only the inputs and outputs of its components, so the signals are paged.
  Cell& signal(u64 index) {
    if (index / PAGE_CELLS >= pages.size()) pages.resize(index / PAGE_CELLS + 1);
    std::unique_ptr<Page>& page = pages[index / PAGE_CELLS];
    if (!page) (page = std::make_unique<Page>())->fill(UNSET);
    return (*page)[index % PAGE_CELLS];
  }

  __attribute__((noinline)) Cell& target_elsewhere(u64 address) {
    const u64 index = offset_of(address) / CELL_BYTES;
    if (region_of(address) == Region::STACK) return *in_stack(address, 1);
    if (region_of(address) == Region::SIGNALS) {
      Cell& cell = new_signal(index);
      assigned_signals.push_back(index);
      return cell;
    }
    need(region_of(address) == Region::RESULTS && index < results.size());
    return results[index];
  }

  // The cells from here on count as unset.
  u64 stack_size() const { return ranges[u64(Region::STACK)].size; }
  void set_stack_size(u64 size) { ranges[u64(Region::STACK)] = {stack.data(), size}; }

  void grow_stack(u64 size) {
    need(size <= MOST_STACK_CELLS);
    if (size > stack.size()) stack.resize(size);
    for (u64 i = stack_size(); i < size; ++i) stack[i].word = INVALID;
    set_stack_size(size);
  }

  const Code<Fr>& code;
  std::array<Range, 1 << (64 - REGION_SHIFT)> ranges{};  // by region
  std::vector<Cell> stack, results;
  std::vector<std::unique_ptr<Page>> pages;
  std::vector<u32> set_signals;
  std::vector<u64> own, children;
};

}  // namespace circom
