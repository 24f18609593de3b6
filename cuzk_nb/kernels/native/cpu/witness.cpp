// The kernels that make, store and run witness programs. witness/program.py calls them.
#include <optional>

#include "circom/interpreter.hpp"
#include "circom/lifter.hpp"
#include "circom/tracer.hpp"
#include "witness/from_rows.hpp"

namespace {

using witness::NONE;

// Python holds its address as a number.
template <class Fr>
struct Program {
  witness::Routines<Fr> routines;
  std::optional<circom::Module> module;
  std::optional<circom::Circuit<Fr>> circuit;
  circom::Layout layout;

  static Program& at(u64 handle) { return *reinterpret_cast<Program*>(handle); }
};

// Runs `work`. If that refuses the module, the reason goes to `reason`, which is all zeros.
template <class Work>
void giving_reason(char* reason, Work work) {
  try {
    work();
  } catch (const circom::Refusal& refusal) {
    refusal.reason.copy(reason, REASON_BYTES - 1);
  }
}

template <class Fr>
struct NewProgram {
  u64* handle;

  void operator()(u64, unsigned) const { *handle = reinterpret_cast<u64>(new Program<Fr>()); }
};

template <class Fr>
struct FreeProgram {
  u64 handle;

  void operator()(u64, unsigned) const { delete &Program<Fr>::at(handle); }
};

template <class Fr>
struct AddTrace {
  u64 handle;
  witness::Trace<Fr> trace;

  void operator()(u64, unsigned) const {
    witness::Routines<Fr>& routines = Program<Fr>::at(handle).routines;
    routines.push_back(witness::RowReader<Fr>(trace, routines).routine());
  }
};

// The item count is the size of the file, here and in OpenModule.
struct DigestFieldLibrary {
  const u8* file;
  u64* digest;
  char* reason;

  void operator()(u64 size, unsigned) const {
    giving_reason(reason, [&] {
      *digest = circom::Inspector(circom::Module({file, size})).field_library_digest();
    });
  }
};

template <class Fr>
struct OpenModule {
  u64 handle;
  const u8* file;  // It must outlive the program.
  circom::Layout* layout;
  char* reason;

  void operator()(u64 size, unsigned) const {
    Program<Fr>& program = Program<Fr>::at(handle);
    giving_reason(reason, [&] {
      const circom::Module& module = program.module.emplace(circom::Reader(file, size));
      *layout = program.layout = circom::Inspector(module).layout();
      program.circuit.emplace(
          circom::Circuit<Fr>{{module, layout->signals_end, {}, {}}, program.routines, {}});
      program.circuit->routine_of_template.assign(module.functions.size(), NONE);
      circom::Lifter<Fr>(program.circuit->code).lift_all();
      layout->logs = program.circuit->code.logs;
      const std::vector<circom::Body>& bodies = program.circuit->code.bodies;
      if (layout->main >= bodies.size() || bodies[layout->main].kind != circom::Body::TEMPLATE ||
          bodies[layout->main].input_count != layout->input_count) {
        throw circom::Refusal{"its main template is not as circom writes it"};
      }
    });
  }
};

template <class Fr>
struct ReadModuleMemory {
  u64 handle, address;
  u8* target;

  void operator()(u64 count, unsigned) const {
    Program<Fr>::at(handle).module->read(address, target, count);
  }
};

template <class Fr>
struct TraceModule {
  u64 handle, first_input;
  circom::Budget budget;
  char* reason;

  void operator()(u64, unsigned) const {
    Program<Fr>& program = Program<Fr>::at(handle);
    circom::Circuit<Fr>& circuit = *program.circuit;
    // Copies get a small share of the nodes, so that they do not crowd out the templates.
    typename circom::Tracer<Fr>::Shared shared{
        {}, std::min(budget.nodes, budget.nodes_of_template) / 16};
    circom::Budget left = budget;
    for (u32 i = 0; i < circuit.code.bodies.size() && left.steps && left.nodes; ++i) {
      if (circuit.code.bodies[i].kind != circom::Body::TEMPLATE) continue;
      circuit.routine_of_template[i] = circom::Tracer<Fr>(circuit, left, shared).trace_template(i);
    }
    circom::Budget unbounded{~u64(0), ~u64(0), program.layout.signal_count};
    giving_reason(reason, [&] {
      circom::Tracer<Fr>(circuit, unbounded, shared).trace_root(program.layout, first_input);
    });
  }
};

// Copies the routines to `bytes` and their size to *size. With no `bytes`, it only measures them.
template <class Fr>
struct StoreRoutines {
  u64 handle;
  u8* bytes;
  u64* size;

  void put(const void* data, u64 count) const {
    if (bytes && count) memcpy(bytes + *size, data, count);
    *size += count;
  }

  template <class T>
  void store(const T& value) const {
    put(&value, sizeof value);
  }

  template <class T>
  void store(const std::vector<T>& items) const {
    store(u64(items.size()));
    put(items.data(), items.size() * sizeof(T));
  }

  void operator()(u64, unsigned) const {
    *size = 0;
    for (const witness::Routine<Fr>& routine : Program<Fr>::at(handle).routines) {
      routine.each_member(routine, [this](const auto&... members) { (store(members), ...); });
    }
  }
};

// The bytes must be what this very library stored for the program's module.
template <class Fr>
struct RestoreRoutines {
  u64 handle;
  const u8* bytes;

  template <class T>
  static void restore(circom::Reader& source, T& value) {
    value = load_unaligned<T>(source.take(sizeof value).data());
  }

  template <class T>
  static void restore(circom::Reader& source, std::vector<T>& items) {
    u64 count;
    restore(source, count);
    items.resize(count);
    if (count) memcpy(items.data(), source.take(count * sizeof(T)).data(), count * sizeof(T));
  }

  void operator()(u64 size, unsigned) const {
    Program<Fr>& program = Program<Fr>::at(handle);
    for (circom::Reader source(bytes, size); !source.is_empty();) {
      witness::Routine<Fr>& routine = program.routines.emplace_back();
      routine.each_member(routine, [&](auto&... members) { (restore(source, members), ...); });
      if (routine.is_template && !routine.is_interpreted) {
        program.circuit->routine_of_template[routine.function] = program.routines.size() - 1;
      }
    }
  }
};

// Lists the names of the interpreted functions and templates, a line each, in `names`.
template <class Fr>
struct ListInterpreted {
  u64 handle;
  char* names;

  void operator()(u64 capacity, unsigned) const {
    const Program<Fr>& program = Program<Fr>::at(handle);
    const circom::Circuit<Fr>& circuit = *program.circuit;
    std::vector<bool> is_called(circuit.code.bodies.size());
    for (const witness::Routine<Fr>& routine : program.routines) {
      for (const witness::Call& call : routine.calls) {
        const witness::Routine<Fr>& callee = program.routines[call.routine];
        if (callee.is_interpreted) is_called[callee.function] = true;
      }
    }
    std::string text;
    for (u32 i = 0; i < is_called.size(); ++i) {
      const bool is_template = circuit.code.bodies[i].kind == circom::Body::TEMPLATE;
      if (is_template ? circuit.routine_of_template[i] == NONE : is_called[i]) {
        text.append(program.module->functions[i].name).append("\n");
      }
    }
    text.copy(names, capacity);
  }
};

// The item count is the number of wires.
template <class Fr>
struct RunProgram {
  struct Outcome {
    u64 has_failed, wide_count, log_bytes;
  };

  u64 handle;
  const Fr* inputs;
  witness::Output<Fr> output;
  u8* log_bytes;
  u64 log_capacity;
  Outcome* outcome;

  void operator()(u64 wires, unsigned threads) const {
    const Program<Fr>& program = Program<Fr>::at(handle);
    circom::Log log{log_bytes, log_capacity, 0};
    witness::Run<Fr> run(program.routines, output, threads);
    run.make_interpreter = [&] {
      return std::make_unique<circom::Interpreter<Fr>>(*program.circuit, log);
    };
    run.from_inputs(inputs);
    // An index that depends on an input can reach a signal that another template assigns too.
    if (program.circuit && output.count_assigned() != run.assignment_count()) run.failed = true;
    *outcome = {run.failed, run.finish(wires), log.size};
  }
};

template <class Curve>
void add_kernels_over(const std::string& curve) {
  using Fr = ScalarField<Curve>;
  add_kernel<NewProgram<Fr>>("new_program", curve);
  add_kernel<FreeProgram<Fr>>("free_program", curve);
  add_kernel<AddTrace<Fr>>("add_trace", curve);
  add_kernel<OpenModule<Fr>>("open_module", curve);
  add_kernel<ReadModuleMemory<Fr>>("read_module_memory", curve);
  add_kernel<TraceModule<Fr>>("trace_module", curve);
  add_kernel<StoreRoutines<Fr>>("store_routines", curve);
  add_kernel<RestoreRoutines<Fr>>("restore_routines", curve);
  add_kernel<ListInterpreted<Fr>>("list_interpreted", curve);
  add_kernel<RunProgram<Fr>>("run_program", curve);
}

}  // namespace

void add_witness_kernels() {
  add_kernel<DigestFieldLibrary>("digest_field_library", "");
  add_kernels_over<Bn254>("Bn254");
  add_kernels_over<Bls12_381>("Bls12_381");
}
