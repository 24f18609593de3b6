// Collects what one routine computes, as a graph, and folds whatever is known already.
#pragma once
#include <cstring>
#include <string_view>
#include <unordered_map>

#include "witness/program.hpp"

namespace witness {

// Names a node of the graph, or with CONSTANT set one of its constants.
using Id = u32;
constexpr Id CONSTANT = u32(1) << 31;
constexpr Id ZERO = CONSTANT, ONE = CONSTANT + 1, MINUS_ONE = CONSTANT + 2;

constexpr bool is_constant(Id id) { return id & CONSTANT; }

struct Node {
  enum Kind : u8 {
    ARGUMENT,
    OPERATION,
    CALL,    // a is its index in `calls`
    RESULT,  // It follows its CALL, which a names.
  };
  Kind kind;
  bool has_effect;  // whether it must run even if nothing uses it
  Op op;
  Id a, b, c;
};

template <class Fr>
struct Graph {
  std::vector<Node> nodes;
  std::vector<Value<Fr>> constants;
  std::vector<Call> calls;
  std::vector<Id> operands;  // the arguments of the calls
  std::vector<Id> results;
  std::vector<std::pair<u32, Id>> assignments;
};

template <class Fr>
class Builder {
  using Math = Arithmetic<Fr>;

 public:
  Graph<Fr> graph;

  Builder() {
    for (const int n : {0, 1, -1}) small_constant(n);
  }

  Id constant(const Value<Fr>& value) {
    const Id next = CONSTANT + graph.constants.size();
    const Id id = value.word == WIDE ? wide_constants.try_emplace(value.wide, next).first->second
                                     : small_constants.try_emplace(value.word, next).first->second;
    if (id == next) graph.constants.push_back({value.word, value.word == WIDE ? value.wide : Fr{}});
    return id;
  }

  Id small_constant(long long n) { return constant({word_of(n), {}}); }
  const Value<Fr>& value_of(Id constant) const { return graph.constants[constant - CONSTANT]; }

  Id argument() { return add({Node::ARGUMENT, false, {}, ZERO, ZERO, ZERO}); }

  Id compute(Op op, Id a, Id b = ZERO, Id c = ZERO) {
    if (is_constant(a & b & c)) {
      Value<Fr> result;
      result.word = Math::apply(op, value_of(a), value_of(b), value_of(c), &result.wide);
      if (result.word != INVALID) return constant(result);
    } else if (op == Op::MULTIPLY_ADD) {
      return multiply_add(a, b, c);
    } else if (op == Op::AND && (a == ONE || b == ONE)) {
      return lowest_bit(a == ONE ? b : a);
    }
    return operation(op, a, b, c);
  }

  void require_zero(Id x) {
    if (is_test(x) && is_test(node(x).a) && node(x).b == ZERO) {  // !(a == b) is 0
      const Node equal = node(node(x).a);
      return require_equal(equal.a, equal.b);
    }
    if (x != ZERO) operation(Op::CHECK, x, ONE, ZERO);
  }

  void require_equal(Id x, Id y) {
    if (is_constant(x)) std::swap(x, y);
    require_zero(compute(Op::MULTIPLY_ADD, y, MINUS_ONE, x));
  }

  // Returns the first result. The others follow it.
  Id call(u32 routine, u32 first_signal, const std::vector<Id>& arguments, u32 result_count) {
    const Id id = add({Node::CALL, true, Op::CALL, Id(graph.calls.size()), ZERO, ZERO});
    graph.calls.push_back({routine, first_signal, u32(graph.operands.size())});
    graph.operands.insert(graph.operands.end(), arguments.begin(), arguments.end());
    for (u32 i = 0; i < result_count; ++i) add({Node::RESULT, false, {}, id, ZERO, ZERO});
    return id + 1;
  }

  // Takes back the checks and the calls from this node on.
  void abandon_from(Id first) {
    for (Id id = first; id < graph.nodes.size(); ++id) graph.nodes[id].has_effect = false;
  }

 private:
  struct ElementHash {
    size_t operator()(const Fr& x) const {
      return std::hash<std::string_view>()({reinterpret_cast<const char*>(&x), sizeof x});
    }
  };

  const Node& node(Id id) const { return graph.nodes[id]; }

  bool is_operation(Id id, Op op) const {
    return !is_constant(id) && node(id).kind == Node::OPERATION && node(id).op == op;
  }
  bool is_test(Id id) const { return is_operation(id, Op::EQUAL); }

  Id add(const Node& node) {
    graph.nodes.push_back(node);
    return graph.nodes.size() - 1;
  }

  Id operation(Op op, Id a, Id b, Id c) {
    return add({Node::OPERATION, can_fail(op), op, a, b, c});
  }

  // A constant factor goes in b, and a constant term in c.
  Id multiply_add(Id a, Id b, Id c) {
    if (is_constant(a & b)) {
      return multiply_add(c, ONE, compute(Op::MULTIPLY_ADD, a, b, ZERO));
    }
    if (is_constant(a)) std::swap(a, b);
    if (b == ZERO || is_bit_and_predecessor(a, b)) return c;
    return b == ONE && c == ZERO ? a : operation(Op::MULTIPLY_ADD, a, b, c);
  }

  // Every bit that a circuit extracts is then checked by x·(x - 1) = 0, which cannot fail.
  bool is_bit_and_predecessor(Id x, Id y) const {
    return is_operation(x, Op::BIT) && is_operation(y, Op::MULTIPLY_ADD) && node(y).a == x &&
           node(y).b == ONE && node(y).c == MINUS_ONE;
  }

  // (x >> n) & 1 is one operation.
  Id lowest_bit(Id x) {
    if (is_operation(x, Op::SHIFT_RIGHT) && is_constant(node(x).b)) {
      const Word n = value_of(node(x).b).word;
      if (is_small(n) && 0 <= n && n < word_of(256)) {
        return operation(Op::BIT, node(x).a, node(x).b, ZERO);
      }
    }
    return operation(Op::BIT, x, ZERO, ZERO);
  }

  std::unordered_map<Word, Id> small_constants;
  std::unordered_map<Fr, Id, ElementHash> wide_constants;
};

}  // namespace witness
