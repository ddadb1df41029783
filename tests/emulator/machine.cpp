// Runs a kernel's threads one at a time, each up to its next barrier, and checks every access.
//
// Kernels are compiled with the sanitizers' instrumentation but without their libraries: the
// callbacks are here. The order of the threads turns round from one block to the next, and shared
// memory starts as NaN, so a missing barrier gives wrong results. The lanes of a warp also meet
// at each instruction that they share, but the warp then goes on without waiting for the others.
#include "machine.h"

#include <link.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <deque>
#include <map>

#include "warp.h"

Coordinates threadIdx, blockIdx;

namespace {

constexpr int ILLEGAL_ADDRESS = 700, MISALIGNED_ADDRESS = 716, LAUNCH_FAILURE = 719;
constexpr size_t MAX_THREADS = 1024, STACK_BYTES = 64 * 1024 + 192;

struct Range {
  uintptr_t start, size;
  bool holds(uintptr_t address, size_t count) const {
    return address - start < size && count <= size - (address - start);
  }
};

struct Allocation {
  size_t size;
  int gpu;
};

// A cp.async that has not been waited for. It copies zeros if `from` is null.
struct AsyncCopy {
  void* to;
  const void* from;
  unsigned group;
};

struct Thread {
  jmp_buf resume;
  bool is_made, has_finished, waits_for_warp;
  WarpInstruction instruction;
  Registers* registers;
  std::deque<AsyncCopy> copies;
  unsigned committed_groups;
};

std::map<uintptr_t, Allocation> allocations;
Thread threads[MAX_THREADS];
Range stacks, shared, constants, arguments_block;
// The allocations that this launch has touched.
Range touched[8];
unsigned touched_count, blocks_run;
jmp_buf scheduler;
const Kernel* kernel;
void** arguments;
int gpu, status;
char report[400];

[[noreturn]] void fail(int error, const char* what) {
  snprintf(report, sizeof report, "%s, in thread %u of block (%u, %u)", what, threadIdx.x,
           blockIdx.x, blockIdx.y);
  status = error;
  // The thread stops in mid-kernel, as do those that wait at a barrier.
  for (Thread& thread : threads) thread.is_made = false;
  _longjmp(scheduler, 1);
}

void yield() {
  if (!_setjmp(threads[threadIdx.x].resume)) _longjmp(scheduler, 1);
}

void thread_main() {
  for (;;) {
    kernel->run(arguments);
    threads[threadIdx.x].has_finished = true;
    yield();
  }
}

__attribute__((noinline)) void run_thread(unsigned number) {
  threadIdx.x = number;
  if (_setjmp(scheduler)) return;
  if (threads[number].is_made) _longjmp(threads[number].resume, 1);
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack = {reinterpret_cast<void*>(stacks.start + number * STACK_BYTES), 0, STACK_BYTES};
  makecontext(&start, thread_main, 0);
  threads[number].is_made = true;
  setcontext(&start);
}

void check_warp(unsigned first, const Lanes& lanes) {
  const WarpInstruction instruction = threads[first].instruction;
  for (const Thread* thread = threads + first; thread < threads + first + WARP; ++thread) {
    if (!thread->waits_for_warp || thread->instruction != instruction) {
      fail(LAUNCH_FAILURE, "only some lanes of a warp reached an instruction that needs them all");
    }
  }
  if (instruction == LOAD_MATRICES && has_bank_conflict(lanes)) {
    fail(LAUNCH_FAILURE, "a bank conflict in ldmatrix");
  }
}

// Runs `count` threads from `first` on, until each has ended or reached a barrier. At __syncwarp it
// stops early and returns true, so that other warps get a chance to spoil what the lanes exchange.
bool run_warp(unsigned first, unsigned count, bool is_reversed) {
  for (;;) {
    Lanes lanes = {};
    bool shares_instruction = false;
    for (unsigned i = 0; i < count; ++i) {
      const unsigned lane = is_reversed ? count - 1 - i : i;
      run_thread(first + lane);
      if (status) return false;
      lanes[lane] = threads[first + lane].registers;
      shares_instruction |= threads[first + lane].waits_for_warp;
    }
    if (!shares_instruction || _setjmp(scheduler)) return false;
    check_warp(first, lanes);
    if (threads[first].instruction == SYNC_WARP) return true;
    execute(threads[first].instruction, lanes);
  }
}

void run_block(unsigned count) {
  const bool is_reversed = blocks_run++ % 2;
  const unsigned warps = (count + WARP - 1) / WARP;
  memset(reinterpret_cast<void*>(shared.start), 0xFF, shared.size);
  for (Thread* thread = threads; thread < threads + warps * WARP; ++thread) {
    thread->has_finished = thread->waits_for_warp = false;
    thread->copies.clear();
  }
  for (unsigned finished = 0; !finished;) {
    std::deque<unsigned> running;
    for (unsigned i = 0; i < warps; ++i) running.push_back(i * WARP);
    if (is_reversed) std::reverse(running.begin(), running.end());
    for (; !running.empty(); running.pop_front()) {
      const unsigned first = running.front();
      if (run_warp(first, std::min(count - first, WARP), is_reversed)) running.push_back(first);
      if (status) return;
    }
    for (unsigned i = 0; i < count; ++i) finished += threads[i].has_finished;
    if (finished && finished < count && !_setjmp(scheduler)) {
      fail(LAUNCH_FAILURE, "some threads ended while others waited at a barrier");
    }
  }
}

int find_constants(dl_phdr_info* module, size_t, void*) {
  Range whole = {module->dlpi_addr, 0};
  for (int i = 0; i < module->dlpi_phnum; ++i) {
    whole.size = std::max(whole.size, module->dlpi_phdr[i].p_vaddr + module->dlpi_phdr[i].p_memsz);
  }
  if (whole.holds(reinterpret_cast<uintptr_t>(kernel), 1)) constants = whole;
  return 0;
}

Range allocation_at(uintptr_t address, int on_gpu) {
  auto found = allocations.upper_bound(address);
  if (found == allocations.begin() || (--found)->second.gpu != on_gpu) return {};
  return {found->first, found->second.size};
}

void check_device_access(uintptr_t address, size_t size, bool is_store) {
  const auto holds = [&](const Range& range) { return range.holds(address, size); };
  if (std::any_of(touched, touched + std::min(touched_count, 8u), holds)) return;
  if (!is_store && (holds(constants) || holds(Range{uintptr_t(&threadIdx), sizeof threadIdx}) ||
                    holds(Range{uintptr_t(&blockIdx), sizeof blockIdx}))) {
    return;
  }
  if (holds(touched[touched_count++ % 8] = allocation_at(address, gpu))) return;
  fail(ILLEGAL_ADDRESS, is_store ? "a store out of bounds" : "a load out of bounds");
}

inline void check_access(uintptr_t address, size_t size, bool is_store) {
  if (stacks.holds(address, size) || shared.holds(address, size)) return;
  if (!is_store && arguments_block.holds(address, size)) return;
  check_device_access(address, size, is_store);
}

void check_shared_chunk(const void* chunk) {
  if (!shared.holds(uintptr_t(chunk), 16)) fail(ILLEGAL_ADDRESS, "an access outside shared memory");
  if (uintptr_t(chunk) % 16) fail(MISALIGNED_ADDRESS, "a misaligned access");
}

struct SourceLocation {
  const char* file;
  uint32_t line, column;
};

[[noreturn]] void fail_at(const SourceLocation* where, int error, const char* what) {
  char text[300];
  snprintf(text, sizeof text, "%s at %s:%u", what, where->file, where->line);
  fail(error, text);
}

}  // namespace

#define ACCESS_CALLBACKS(SIZE)                                                                \
  void __asan_load##SIZE##_noabort(uintptr_t address) { check_access(address, SIZE, false); } \
  void __asan_store##SIZE##_noabort(uintptr_t address) { check_access(address, SIZE, true); }
#define FAULT_CALLBACK(NAME, ERROR, WHAT) \
  void __ubsan_handle_##NAME(const SourceLocation* where) { fail_at(where, ERROR, WHAT); }

extern "C" {

ACCESS_CALLBACKS(1) ACCESS_CALLBACKS(2) ACCESS_CALLBACKS(4) ACCESS_CALLBACKS(8) ACCESS_CALLBACKS(16)
void __asan_loadN_noabort(uintptr_t address, size_t size) { check_access(address, size, false); }
void __asan_storeN_noabort(uintptr_t address, size_t size) { check_access(address, size, true); }
void __asan_handle_no_return() {}
FAULT_CALLBACK(type_mismatch_v1, MISALIGNED_ADDRESS, "a misaligned access")
FAULT_CALLBACK(out_of_bounds, ILLEGAL_ADDRESS, "an index out of bounds")
FAULT_CALLBACK(add_overflow, LAUNCH_FAILURE, "an overflow")
FAULT_CALLBACK(sub_overflow, LAUNCH_FAILURE, "an overflow")
FAULT_CALLBACK(mul_overflow, LAUNCH_FAILURE, "an overflow")
FAULT_CALLBACK(negate_overflow, LAUNCH_FAILURE, "an overflow")
FAULT_CALLBACK(divrem_overflow, LAUNCH_FAILURE, "a bad division")

void __syncthreads() { yield(); }

void run_in_warp(WarpInstruction instruction, Registers* registers) {
  if (instruction == LOAD_MATRICES) check_shared_chunk(registers->row);
  Thread& thread = threads[threadIdx.x];
  thread.instruction = instruction, thread.registers = registers, thread.waits_for_warp = true;
  yield();
  thread.waits_for_warp = false;
}

// The target is spoiled at once and filled as late as may be, so both kinds of race show.
void queue_async_copy(void* to, const void* from, bool is_read) {
  check_shared_chunk(to);
  check_device_access(uintptr_t(from), 16, false);
  if (uintptr_t(from) % 16) fail(MISALIGNED_ADDRESS, "a misaligned access");
  memset(to, 0xFF, 16);
  Thread& thread = threads[threadIdx.x];
  thread.copies.push_back({to, is_read ? from : nullptr, thread.committed_groups});
}

void commit_async_group() { ++threads[threadIdx.x].committed_groups; }

void finish_async_groups(unsigned pending) {
  Thread& thread = threads[threadIdx.x];
  for (auto& copies = thread.copies; !copies.empty(); copies.pop_front()) {
    const AsyncCopy& copy = copies.front();
    if (thread.committed_groups - copy.group <= pending) break;
    copy.from ? memcpy(copy.to, copy.from, 16) : memset(copy.to, 0, 16);
  }
}

// A GPU that was dropped with work in its queue leaves its entries behind, but not its memory.
void add_allocation(uintptr_t start, size_t size, int on_gpu) {
  allocations.erase(allocations.lower_bound(start), allocations.lower_bound(start + size));
  allocations[start] = {size, on_gpu};
}
void remove_allocation(uintptr_t start) { allocations.erase(start); }
bool is_allocated(uintptr_t start, size_t size, int on_gpu) {
  return allocation_at(start, on_gpu).holds(start, size);
}
const char* last_report() { return report; }

// `block` holds a pointer to each argument, and then the arguments. Returns CUDA's status.
int launch(const Kernel* launched, int on_gpu, unsigned across, unsigned down, unsigned count,
           void** block, size_t block_bytes) {
  if (!stacks.size) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    stacks.size = MAX_THREADS * STACK_BYTES;
    stacks.start = uintptr_t(mmap(nullptr, stacks.size, PROT_READ | PROT_WRITE, flags, -1, 0));
  }
  kernel = launched, gpu = on_gpu, arguments = block, status = 0, touched_count = 0;
  arguments_block = {uintptr_t(block), block_bytes};
  shared = {uintptr_t(kernel->shared_start), uintptr_t(kernel->shared_end - kernel->shared_start)};
  dl_iterate_phdr(find_constants, nullptr);
  for (blockIdx.y = 0; blockIdx.y < down && !status; ++blockIdx.y) {
    for (blockIdx.x = 0; blockIdx.x < across && !status; ++blockIdx.x) run_block(count);
  }
  return status;
}

}  // extern "C"
