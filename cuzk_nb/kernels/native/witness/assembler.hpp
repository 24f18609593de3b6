// Turns a graph into a routine: drops what nothing uses, joins products to sums, brings independent
// calls together, and gives each value a slot.
#pragma once
#include <algorithm>
#include <new>

#include "cpu/runtime.hpp"
#include "witness/builder.hpp"

namespace witness {

constexpr u64 LEAST_PARALLEL_CALL = 1 << 10;   // the cost from which a call may wait for others
constexpr u64 LEAST_WORK_OF_THREAD = 1 << 15;  // the cost that pays for starting a thread

template <class Fr>
class Assembler {
 public:
  Assembler(Builder<Fr>& builder, const Routines<Fr>& routines)
      : builder(builder), graph(builder.graph), nodes(graph.nodes), routines(routines) {}

  Routine<Fr> assemble() {
    count_uses();
    for (Id id = 0; id < nodes.size(); ++id) {
      stop_if_cancelled(id);
      if (is_live(id) && nodes[id].kind == Node::OPERATION) fuse(nodes[id]);
    }
    count_uses();
    place_constants_and_arguments();
    const std::vector<std::pair<u32, Id>> order = schedule();
    for (u64 i = 0; i < order.size();) {
      stop_if_cancelled(i);
      const auto [turn, id] = order[i];
      if (nodes[id].kind == Node::OPERATION) {
        add_operation(id);
        ++i;
        continue;
      }
      std::vector<Id> calls{id};
      for (++i; turn % 2 && i < order.size() && order[i].first == turn; ++i) {
        calls.push_back(order[i].second);
      }
      add_calls(calls);
    }
    for (const Id id : graph.results) routine.results.push_back(slot_of(id));
    for (const auto& [signal, id] : graph.assignments) {
      routine.assignments.push_back({signal, slot_of(id)});
    }
    routine.result_count = routine.results.size();
    routine.cost += routine.code.size() + routine.assignments.size();
    return std::move(routine);
  }

 private:
  static constexpr u64 MOST_COST = u64(1) << 40;
  static constexpr Id NO_OPERATION = NONE;

  const Routine<Fr>& callee(Id call) const { return routines[graph.calls[nodes[call].a].routine]; }
  bool is_live(Id id) const { return uses[id] || nodes[id].has_effect; }
  u32& uses_of(Id id) { return is_constant(id) ? constant_uses[id - CONSTANT] : uses[id]; }
  u32& slot_of(Id id) { return is_constant(id) ? constant_slots[id - CONSTANT] : slots[id]; }

  template <class Visitor>
  void each_operand(Id id, Visitor visit) const {
    const Node& node = nodes[id];
    if (node.kind == Node::OPERATION) {
      for (const Id operand : {node.a, node.b, node.c}) visit(operand);
    } else if (node.kind == Node::RESULT) {
      visit(node.a);
    } else if (node.kind == Node::CALL) {
      const Id* arguments = graph.operands.data() + graph.calls[node.a].first_operand;
      std::for_each(arguments, arguments + callee(id).argument_count, visit);
    }
  }

  void count_uses() {
    uses.assign(nodes.size(), 0);
    constant_uses.assign(graph.constants.size(), 0);
    const auto use = [this](Id id) { ++uses_of(id); };
    std::for_each(graph.results.begin(), graph.results.end(), use);
    for (const auto& assignment : graph.assignments) use(assignment.second);
    for (Id id = nodes.size(); id-- > 0;) {
      if (is_live(id)) each_operand(id, use);
    }
  }

  // Returns the node if it is a MULTIPLY_ADD that only one operand refers to, or else null.
  const Node* private_sum(Id id) const {
    if (is_constant(id) || uses[id] != 1 || nodes[id].kind != Node::OPERATION) return nullptr;
    return nodes[id].op == Op::MULTIPLY_ADD ? &nodes[id] : nullptr;
  }

  const Node* private_product(Id id) const {
    const Node* sum = private_sum(id);
    return sum && sum->c == ZERO ? sum : nullptr;
  }

  void fuse(Node& node) {
    if (node.op > Op::CHECK || !is_constant(node.b)) return;
    const auto become = [&node](Id a, Id b, Id c) { node.a = a, node.b = b, node.c = c; };
    const Node *left = private_product(node.a), *right = private_product(node.c);
    if (const Node* sum = private_sum(node.a); sum && node.b == ONE && node.c == ZERO) {
      become(sum->a, sum->b, sum->c);
    } else if (left && node.b == ONE) {
      become(left->a, left->b, node.c);
    } else if (left && is_constant(left->b)) {
      become(left->a, builder.compute(Op::MULTIPLY_ADD, left->b, node.b), node.c);
    } else if (right && node.b == ONE) {
      become(right->a, right->b, node.a);
    }
  }

  // Returns the live operations and calls in the order in which they run, each with its turn.
  //
  // An odd turn has large calls that do not depend on each other, and an even turn has the work
  // between those. Everything takes the earliest turn that its operands allow, except a call that
  // logs or may not end. That stays behind all earlier work, since a check there may have to fail.
  std::vector<std::pair<u32, Id>> schedule() {
    std::vector<u32> ready(nodes.size());  // the even turn from which a value can be used
    std::vector<std::pair<u32, Id>> order;
    u32 latest = 0;
    for (Id id = 0; id < nodes.size(); ++id) {
      if (!is_live(id)) continue;
      u32 turn = 0;
      each_operand(id, [&](Id x) { turn = std::max(turn, is_constant(x) ? 0 : ready[x]); });
      if (nodes[id].kind == Node::CALL) {
        const Interface& target = callee(id);
        if (target.may_not_end || target.logs) turn = std::max(turn, latest);
        turn = target.cost >= LEAST_PARALLEL_CALL && !target.logs ? turn | 1 : turn + turn % 2;
      }
      ready[id] = turn + turn % 2;
      if (nodes[id].kind == Node::OPERATION || nodes[id].kind == Node::CALL) {
        order.emplace_back(turn, id);
        latest = std::max(latest, turn);
      }
    }
    if (latest) std::sort(order.begin(), order.end());
    return order;
  }

  void place_constants_and_arguments() {
    slots.assign(nodes.size(), NONE);
    constant_slots.assign(graph.constants.size(), NONE);
    for (u32 i = 0; i < graph.constants.size(); ++i) {
      if (!constant_uses[i]) continue;
      const Value<Fr>& value = graph.constants[i];
      const Fr element = value.word == INVALID ? Fr::zero() : Arithmetic<Fr>::element(value);
      constant_slots[i] = new_slot();
      routine.constant_words.push_back(value.word);
      routine.constant_elements.push_back(element);
      routine.constants_in_montgomery_form.push_back(element.to_montgomery());
    }
    for (Id id = 0; id < nodes.size(); ++id) {
      if (nodes[id].kind != Node::ARGUMENT) continue;
      slots[id] = new_slot();
      ++routine.argument_count;
    }
  }

  u32 new_slot() {
    if (free_slots.empty()) {
      if (routine.slot_count == Instruction::MOST_SLOTS) throw std::bad_alloc();
      return routine.slot_count++;
    }
    const u32 slot = free_slots.back();
    free_slots.pop_back();
    return slot;
  }

  void free_if_unused(Id id) {
    if (!uses[id]) free_slots.push_back(slots[id]);
  }

  void release_operands(Id id) {
    each_operand(id, [this](Id operand) {
      if (is_constant(operand)) return;
      --uses[operand];
      free_if_unused(operand);
    });
  }

  bool has_wide_factor(const Node& node) const {
    return node.op == Op::MULTIPLY_ADD && is_constant(node.b) &&
           builder.value_of(node.b).word == WIDE;
  }

  // Whether the node and the instruction before it are terms of one sum, as in a matrix product.
  bool continues_sum(const Node& node) const {
    return node.c == last_operation && uses[node.c] == 1 && has_wide_factor(node) &&
           has_wide_factor(nodes[node.c]);
  }

  void add_operation(Id id) {
    const Node& node = nodes[id];
    if (continues_sum(node)) routine.code.back().set_op(Op::PARTIAL_SUM);
    last_operation = id;
    release_operands(id);
    slots[id] = new_slot();
    routine.code.push_back(
        Instruction::of(node.op, slots[id], slot_of(node.a), slot_of(node.b), slot_of(node.c)));
    free_if_unused(id);
  }

  // The calls may run at the same time, so none of their slots is used again before all have ended.
  void add_calls(const std::vector<Id>& ids) {
    const u32 first = routine.calls.size(), count = ids.size();
    u64 cost = 0;
    last_operation = NO_OPERATION;
    for (const Id id : ids) {
      const Interface& target = callee(id);
      routine.calls.push_back(graph.calls[nodes[id].a]);
      routine.calls.back().first_operand = routine.operands.size();
      each_operand(id, [this](Id argument) { routine.operands.push_back(slot_of(argument)); });
      for (Id result = id + 1; result <= id + target.result_count; ++result) {
        routine.operands.push_back(slots[result] = new_slot());
      }
      cost = std::min(cost + target.cost + target.argument_count + target.result_count, MOST_COST);
      routine.may_not_end |= target.may_not_end;
      routine.logs |= target.logs;
    }
    for (const Id id : ids) {
      release_operands(id);
      for (u32 i = 1; i <= callee(id).result_count; ++i) free_if_unused(id + i);
    }
    if (count > 1 && cost >= 2 * LEAST_WORK_OF_THREAD) {
      const u32 worthwhile_threads = std::min<u64>(count, cost / LEAST_WORK_OF_THREAD);
      routine.code.push_back(Instruction::of(Op::TOGETHER, 0, first, count, worthwhile_threads));
    } else {
      for (u32 i = 0; i < count; ++i)
        routine.code.push_back(Instruction::of(Op::CALL, 0, first + i));
    }
    routine.cost = std::min(routine.cost + cost, MOST_COST);
  }

  Builder<Fr>& builder;
  Graph<Fr>& graph;
  std::vector<Node>& nodes;
  const Routines<Fr>& routines;
  std::vector<u32> uses, constant_uses, slots, constant_slots, free_slots;
  Id last_operation = NO_OPERATION;  // what the last instruction computes
  Routine<Fr> routine;
};

}  // namespace witness
