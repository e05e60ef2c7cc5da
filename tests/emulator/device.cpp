// Runs a launch. Each thread of a block is a coroutine, which goes on until it has to wait for others.
//
// Threads that take turns would hide a race, so each access to memory is checked instead. Kernels are compiled with
// g++'s sanitizers, and the calls that those insert arrive here. A launch stops at its first fault.

#undef _FORTIFY_SOURCE  // it forbids a jump to another stack
#include <setjmp.h>
#include <stdint.h>
#include <ucontext.h>

#include <unordered_map>

namespace {

enum { WARP = 32, MOST_THREADS = 1024, STACK = 1 << 20 };
enum State { RUNNING, AT_WARP_BARRIER, AT_SHUFFLE, AT_BLOCK_BARRIER, DONE };
enum Kind { READ, WRITE, ATOMIC };

struct Range {
  uintptr_t start, stop;
  bool holds(uintptr_t address, int size) const { return start <= address && address + size <= stop; }
};

struct Launch {
  void (*kernel)(void**);
  void** arguments;
  int64_t blocks, threads, arrays;
  Range* memory;  // the arrays, and then the statics: shared memory and tables
} launch;

struct Thread {
  jmp_buf start, resume;
  State state;
  unsigned long long shuffled;
  int block_barriers, warp_barriers;  // how many it has passed
} threads[MOST_THREADS];

char stacks[MOST_THREADS][STACK];
jmp_buf scheduler;
int block, current, made;
const char* fault;

void yield(State state) {
  threads[current].state = state;
  if (!_setjmp(threads[current].resume)) _longjmp(scheduler, 1);
}

void stop(const char* why) {
  fault = why;
  _longjmp(scheduler, 1);
}

// Races.

struct Access {
  int block = -1, thread, block_barriers, warp_barriers;

  bool is_before(const Access& now) const {
    if (block != now.block) return block < 0;
    if (thread == now.thread || block_barriers < now.block_barriers) return true;
    return thread / WARP == now.thread / WARP && warp_barriers < now.warp_barriers;
  }
};

// The latest access of each kind, and one before it that nothing orders it with.
struct History { Access latest[3], rival[3]; };
std::unordered_map<uintptr_t, History> global_history, shared_history;

void note(const void* place, int size, Kind kind) {
  const uintptr_t address = (uintptr_t)place;
  if (address % (size < 8 ? size : 8)) stop("a misaligned access");
  if (address - (uintptr_t)stacks[current] < STACK) return kind == ATOMIC ? stop("an atomic on local memory") : void();
  int k = 0;
  while (!launch.memory[k].holds(address, size))
    if (k++ == launch.arrays) stop("an access outside every array");
  if (launch.blocks * launch.threads == 1) return;
  const Access now = {block, current, threads[current].block_barriers, threads[current].warp_barriers};
  History& history = (k == launch.arrays ? shared_history : global_history)[address];
  for (int other : {READ, WRITE, ATOMIC})
    if ((other != kind || kind == WRITE) && !(history.latest[other].is_before(now) && history.rival[other].is_before(now)))
      stop(k == launch.arrays ? "a race in shared memory" : "a race in global memory");
  if (!history.latest[kind].is_before(now)) history.rival[kind] = history.latest[kind];
  history.latest[kind] = now;
}

// Scheduling.

void live() {
  if (_setjmp(threads[made].start)) {
    launch.kernel(launch.arguments);
    threads[current].state = DONE;
  }
  _longjmp(scheduler, 1);
}

__attribute__((noinline)) void make_thread() {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[made];
  context.uc_stack.ss_size = STACK;
  makecontext(&context, live, 0);
  if (!_setjmp(scheduler)) setcontext(&context);
  made++;
}

__attribute__((noinline)) void switch_to(jmp_buf target) {
  if (!_setjmp(scheduler)) _longjmp(target, 1);
}

bool release(int first, int count, State barrier) {
  for (int k = first; k < first + count; k++)
    if (threads[k].state != barrier) return false;
  for (int k = first; k < first + count; k++) {
    threads[k].state = RUNNING;
    threads[k].block_barriers += barrier == AT_BLOCK_BARRIER;
    threads[k].warp_barriers += barrier == AT_WARP_BARRIER;  // a shuffle orders no memory
  }
  return true;
}

void run_block() {
  shared_history.clear();
  for (int k = 0; k < launch.threads; k++) threads[k].state = RUNNING, threads[k].block_barriers = threads[k].warp_barriers = 0;
  for (bool is_first = true, moves = true; moves; is_first = false) {
    for (current = launch.threads - 1; current >= 0 && !fault; current--)
      if (threads[current].state == RUNNING) switch_to(is_first ? threads[current].start : threads[current].resume);
    if (fault) return;
    moves = release(0, launch.threads, AT_BLOCK_BARRIER);
    for (int first = 0; first + WARP <= launch.threads; first += WARP)
      moves |= release(first, WARP, AT_WARP_BARRIER) || release(first, WARP, AT_SHUFFLE);
  }
  if (!release(0, launch.threads, DONE)) fault = "a barrier or a shuffle that some threads never reach";
}

}  // namespace

namespace emulator {

struct Index { unsigned x; };
Index thread_index() { return {(unsigned)current}; }
Index block_index() { return {(unsigned)block}; }
Index grid_size() { return {(unsigned)launch.blocks}; }
void wait_for_block() { yield(AT_BLOCK_BARRIER); }
void wait_for_warp() { yield(AT_WARP_BARRIER); }
void note_atomic(void* place, int size) { note(place, size, ATOMIC); }

unsigned long long exchange(unsigned long long bits, int distance) {
  threads[current].shuffled = bits;
  yield(AT_SHUFFLE);
  bits = threads[current ^ distance].shuffled;
  yield(AT_SHUFFLE);
  return bits;
}

}  // namespace emulator

extern "C" {

// Gives the fault, if there is one. Blocks and threads run from the last to the first, against what code may count on.
const char* run(void (*kernel)(void**), void** arguments, int blocks, int count, int arrays, Range* memory) {
  launch = {kernel, arguments, blocks, count, arrays, memory};
  fault = nullptr;
  global_history = decltype(global_history)();
  while (made < count) make_thread();
  for (block = blocks - 1; block >= 0 && !fault; block--) run_block();
  return fault;
}

#define ACCESSES(size)                                                       \
  void __tsan_read##size(void* place) { note(place, size, READ); }           \
  void __tsan_write##size(void* place) { note(place, size, WRITE); }         \
  void __tsan_volatile_read##size(void* place) { note(place, size, ATOMIC); }
ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
void __tsan_init() {}
void __tsan_read_range() {}  // of a whole struct, which only a thread's own variables are
void __tsan_write_range() {}

#define UNDEFINED(name) void __ubsan_handle_##name() { stop("undefined behaviour: " #name); }
UNDEFINED(add_overflow) UNDEFINED(sub_overflow) UNDEFINED(mul_overflow) UNDEFINED(negate_overflow)
UNDEFINED(divrem_overflow) UNDEFINED(shift_out_of_bounds) UNDEFINED(out_of_bounds) UNDEFINED(float_cast_overflow)
}
