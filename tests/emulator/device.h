// Enough of CUDA for g++ to run generated kernels. Each thread of a block is a coroutine, which runs until it has to
// wait for others. Threads and blocks run from the last to the first, so code that counts on their order goes wrong.

#include <math.h>
#include <string.h>
#include <ucontext.h>

#include <functional>
#include <type_traits>
#include <utility>

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static

static struct { unsigned x; } threadIdx, blockIdx, gridDim;

namespace emulator {

enum State { RUNNING, AT_WARP_BARRIER, AT_BLOCK_BARRIER, DONE };
enum { MOST_THREADS = 1024, STACK = 1 << 20 };

static struct { ucontext_t context; State state; unsigned long long shuffled; } threads[MOST_THREADS];
static char stacks[MOST_THREADS][STACK];
static ucontext_t scheduler;
static std::function<void()> kernel;

static void wait(State state) {
  threads[threadIdx.x].state = state;
  swapcontext(&threads[threadIdx.x].context, &scheduler);
}

static void start() {
  kernel();
  wait(DONE);
}

static bool release(int first, int count, State barrier) {
  for (int k = first; k < first + count; k++)
    if (threads[k].state != barrier) return false;
  for (int k = first; k < first + count; k++) threads[k].state = RUNNING;
  return true;
}

// False if some threads wait at a barrier that others never reach.
static bool run_block(int count) {
  for (int k = 0; k < count; k++) {
    getcontext(&threads[k].context);
    threads[k].context.uc_stack = {stacks[k], 0, STACK};
    makecontext(&threads[k].context, start, 0);
    threads[k].state = RUNNING;
  }
  for (bool moves = true; moves;) {
    for (int k = count - 1; k >= 0; k--)
      if (threads[threadIdx.x = k].state == RUNNING) swapcontext(&scheduler, &threads[k].context);
    moves = release(0, count, AT_BLOCK_BARRIER);
    for (int first = 0; first + 32 <= count; first += 32) moves |= release(first, 32, AT_WARP_BARRIER);
  }
  return release(0, count, DONE);
}

template <class T> static void describe(char* text) {
  using Element = std::remove_pointer_t<T>;
  const char kind = std::is_same_v<Element, bool> ? 'b' : std::is_floating_point_v<Element> ? 'f'
                    : std::is_signed_v<Element> ? 'i' : 'u';
  const char size = std::is_class_v<Element> ? '8' : '0' + sizeof(Element);
  const char entry[] = {std::is_pointer_v<T> ? '*' : ' ', kind, size, 0};
  strcat(text, entry);
}

template <class... Parameters> static void describe_all(void (*)(Parameters...), char* text) {
  (describe<Parameters>(text), ...);
}

template <class... Parameters, size_t... K>
static void call(void (*function)(Parameters...), void** arguments, std::index_sequence<K...>) {
  function(*(Parameters*)arguments[K]...);
}

template <class... Parameters> static bool launch(void (*function)(Parameters...), int blocks, int count, void** arguments) {
  kernel = [=] { call(function, arguments, std::index_sequence_for<Parameters...>()); };
  gridDim.x = blocks;
  for (int block = blocks - 1; block >= 0; block--) {
    blockIdx.x = block;
    if (!run_block(count)) return false;
  }
  return true;
}

}  // namespace emulator

#define EXPORT(name)                                                                              \
  extern "C" void describe_##name(char* text) { emulator::describe_all(name, text); }             \
  extern "C" bool launch_##name(int blocks, int count, void** arguments) {                        \
    return emulator::launch(name, blocks, count, arguments);                                      \
  }

static void __syncthreads() { emulator::wait(emulator::AT_BLOCK_BARRIER); }
static void __syncwarp() { emulator::wait(emulator::AT_WARP_BARRIER); }

template <class T> static T __shfl_xor_sync(unsigned, T value, int distance) {
  memcpy(&emulator::threads[threadIdx.x].shuffled, &value, sizeof value);
  __syncwarp();
  memcpy(&value, &emulator::threads[threadIdx.x ^ distance].shuffled, sizeof value);
  __syncwarp();
  return value;
}

template <class T> static T atomicAdd(T* place, T term) { return std::exchange(*place, *place + term); }
template <class T> static T atomicMin(T* place, T term) { return std::exchange(*place, term < *place ? term : *place); }
template <class T> static T atomicMax(T* place, T term) { return std::exchange(*place, term > *place ? term : *place); }
