// Enough of CUDA for g++ to compile generated kernels. Like NVRTC it brings in no header. `device.cpp` runs them.

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define memcpy __builtin_memcpy

#define UNARY(name) extern "C" { double name(double); float name##f(float); }
#define BINARY(name) extern "C" { double name(double, double); float name##f(float, float); }
UNARY(fabs) UNARY(sqrt) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) BINARY(copysign) BINARY(fmod)
extern "C" { double fma(double, double, double); float fmaf(float, float, float); }
static inline float fma(float a, float b, float c) { return fmaf(a, b, c); }

namespace emulator {

struct Index { unsigned x; };
Index thread_index(), block_index(), grid_size();
void wait_for_block(), wait_for_warp();
unsigned long long exchange(unsigned long long bits, int distance);
void note_atomic(void* place, int size);

template <class T> constexpr char kind = (T)0.5 == (T)1 ? 'b' : (T)0.5 ? 'f' : (T)-1 < 0 ? 'i' : 'u';
template <class T> struct Described { static constexpr char text[] = {' ', kind<T>, '0' + sizeof(T)}; };
template <class T> struct Described<T*> { static constexpr char text[] = {'*', kind<T>, '0' + sizeof(T)}; };

#define UNWATCHED __attribute__((no_sanitize("thread", "undefined")))

template <class... Parameters> UNWATCHED static void describe(void (*)(Parameters...), char* text) {
  ((memcpy(text, Described<Parameters>::text, 3), text += 3), ...);
}

// Only braces promise to evaluate arguments in order.
struct Call {
  template <class... Parameters> UNWATCHED Call(void (*kernel)(Parameters...), Parameters... given) { kernel(given...); }
};

template <class... Parameters> UNWATCHED static void call(void (*kernel)(Parameters...), void** arguments) {
  Call{kernel, *(Parameters*)*arguments++...};
}

}  // namespace emulator

namespace wg { struct Status; }
template <> struct emulator::Described<wg::Status*> : Described<unsigned long long*> {};

extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], _end[];
extern "C" UNWATCHED void find_statics(char** bounds) { bounds[0] = __ehdr_start, bounds[1] = _end; }

#define EXPORT(name)                                                           \
  extern "C" void describe_##name(char* text) { emulator::describe(name, text); } \
  extern "C" void call_##name(void** arguments) { emulator::call(name, arguments); }

#define threadIdx emulator::thread_index()
#define blockIdx emulator::block_index()
#define gridDim emulator::grid_size()
#define __syncthreads emulator::wait_for_block
#define __syncwarp emulator::wait_for_warp

template <class T> UNWATCHED static T __shfl_xor_sync(unsigned, T value, int distance) {
  unsigned long long bits = 0;
  memcpy(&bits, &value, sizeof value);
  bits = emulator::exchange(bits, distance);
  memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T> static T __shfl_sync(unsigned mask, T value, int lane) {
  return __shfl_xor_sync(mask, value, threadIdx.x % 32 ^ lane);
}

#define ATOMIC(name, combined)                                \
  template <class T> UNWATCHED static T name(T* place, T term) { \
    emulator::note_atomic(place, sizeof term);                \
    const T old = *place;                                     \
    *place = combined;                                        \
    return old;                                               \
  }
ATOMIC(atomicAdd, old + term)
ATOMIC(atomicMin, term < old ? term : old)
ATOMIC(atomicMax, term > old ? term : old)

template <class T> UNWATCHED static T atomicCAS(T* place, T expected, T wanted) {
  return atomicAdd(place, (T)(*place == expected ? wanted - expected : 0));
}
