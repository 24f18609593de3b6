// Calls into the CUDA driver, so that one script enqueues a whole proof without the GIL. Python
// passes the functions' addresses; this library links nothing of CUDA.
#include "cpu/runtime.hpp"

namespace {

// Calls function(handles…), unless an earlier call has left an error in *status.
template <class... Handles>
void call_driver(u64* status, u64 function, Handles... handles) {
  if (*status == 0) *status = reinterpret_cast<int (*)(Handles...)>(function)(handles...);
}

struct Enqueue {  // cuGraphLaunch, cuEventRecord
  u64 *status, function;
  void *handle, *stream;

  void operator()(u64, unsigned) const { call_driver(status, function, handle, stream); }
};

struct Wait {  // cuEventSynchronize
  u64 *status, function;
  void* handle;

  void operator()(u64, unsigned) const { call_driver(status, function, handle); }
};

}  // namespace

void add_driver_kernels() {
  add_kernel<Enqueue>("driver_enqueue", "");
  add_kernel<Wait>("driver_wait", "");
}
