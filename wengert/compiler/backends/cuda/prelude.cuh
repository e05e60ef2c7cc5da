// What every generated kernel may use. It needs no header, because NVRTC comes with none.

#pragma nv_diag_suppress 186 // a template for all integers may ask whether an unsigned one is negative

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#pragma nv_diag_suppress 177, 550  // of what is declared and not used
#define DEVICE static __device__ __forceinline__

namespace wg {

// Arithmetic with NumPy's results where C++ leaves them undefined.

template <class To, class From> DEVICE To bitcast(From value) {
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}

template <class T> DEVICE T add(T a, T b) { return (T)((u64)a + (u64)b); }
template <class T> DEVICE T subtract(T a, T b) { return (T)((u64)a - (u64)b); }
template <class T> DEVICE T multiply(T a, T b) { return (T)((u64)a * (u64)b); }
template <class T> DEVICE T negative(T a) { return (T)(0 - (u64)a); }
template <class T> DEVICE T absolute(T a) { return a < 0 ? negative(a) : a; }
template <class T> DEVICE T maximum(T a, T b) { return a > b || a != a ? a : b; }
template <class T> DEVICE T minimum(T a, T b) { return a < b || a != a ? a : b; }
template <class T> DEVICE bool is_minus_one(T b) { return b < 0 && b == (T)-1; }
template <class T> DEVICE T fmod(T a, T b) { return b == 0 || is_minus_one(b) ? 0 : a % b; }
template <class T> DEVICE bool overshoots(T a, T b) { return fmod(a, b) != 0 && (fmod(a, b) < 0) != (b < 0); }
template <class T> DEVICE T remainder(T a, T b) { return fmod(a, b) + (overshoots(a, b) ? b : 0); }
template <class T> DEVICE T floor_divide(T a, T b) {
  return b == 0 ? 0 : is_minus_one(b) ? negative(a) : a / b - overshoots(a, b);
}
template <class T> DEVICE T left_shift(T a, T n) { return (u64)n < 8 * sizeof a ? (T)((u64)a << n) : 0; }
template <class T> DEVICE T right_shift(T a, T n) { return (u64)n < 8 * sizeof a ? a >> n : a < 0 ? -1 : 0; }

DEVICE i64 to_i64(f64 x) {
  return x != x ? 0 : x >= 0x1p63 ? 0x7fffffffffffffff : x <= -0x1p63 ? -0x7fffffffffffffff - 1 : (i64)x;
}
DEVICE u64 to_u64(f64 x) { return x >= 0x1p64 ? ~0ull : x > 0 ? (u64)x : 0; }

template <class T>
DEVICE void gemm(bool flip_a, bool flip_b, i64 m, i64 n, i64 k, const T* a, i64 lda, const T* b, i64 ldb, T* c, i64 ldc) {
  for (i64 i = 0; i < m; i++)
    for (i64 j = 0; j < n; j++) {
      T total = 0;
      for (i64 l = 0; l < k; l++)
        total = fma(a[flip_a ? l * lda + i : i * lda + l], b[flip_b ? j * ldb + l : l * ldb + j], total);
      c[i * ldc + j] = total;
    }
}

// Threads working together. All the threads of a warp, or of a block, must make each of these calls.

// The hardware's float32 addition flushes subnormals, which only a tiny term can notice.
DEVICE void atomic_accumulate(f32* place, f32 term) {
  if (!(fabsf(term) < 0x1p-100f)) return (void)atomicAdd(place, term);
  for (u32 seen = *(volatile u32*)place, old = ~seen; seen != old;) {
    old = seen;
    const u32 sum = bitcast<u32>(bitcast<f32>(old) + term);
    if (sum != old) seen = atomicCAS((u32*)place, old, sum);
  }
}
DEVICE void atomic_accumulate(f64* place, f64 term) { atomicAdd(place, term); }
DEVICE void atomic_accumulate(i32* place, i32 term) { atomicAdd(place, term); }
DEVICE void atomic_accumulate(u32* place, u32 term) { atomicAdd(place, term); }
DEVICE void atomic_accumulate(u64* place, u64 term) { atomicAdd(place, term); }
DEVICE void atomic_accumulate(i64* place, i64 term) { atomicAdd((u64*)place, (u64)term); }
DEVICE void atomic_maximum(i64* place, i64 term) { atomicMax(place, term); }
DEVICE void atomic_minimum(i64* place, i64 term) { atomicMin(place, term); }

// The total of a warp, in all of its threads.
template <class T, class Combine> DEVICE T warp_total(T value, Combine combine) {
  for (int distance = 16; distance > 0; distance /= 2) {
    const T other = (T)__shfl_xor_sync(0xffffffff, +value, distance);
    value = threadIdx.x & distance ? combine(other, value) : combine(value, other);
  }
  return value;
}

template <int THREADS, class T, class Combine> DEVICE void store_block_total(T* partials, T value, Combine combine) {
  __shared__ T totals[THREADS / 32];
  value = warp_total(value, combine);
  if (threadIdx.x % 32 == 0) totals[threadIdx.x / 32] = value;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int warp = 1; warp < THREADS / 32; warp++) value = combine(value, totals[warp]);
    partials[blockIdx.x] = value;
  }
  __syncthreads();
}

// Each thread has one of a run of rows. They pass through shared memory, so that neighbours touch neighbouring
// addresses. Rows lie an odd distance apart there, which keeps the banks apart. `rest` is how many elements exist.

template <int THREADS, class T, int N> DEVICE void load_rows(T (&row)[N], const T* rows, i64 rest, void* shared) {
  T* const tile = (T*)shared;
  for (int k = threadIdx.x; k < THREADS * N; k += THREADS) tile[k / N * (N | 1) + k % N] = k < rest ? rows[k] : 0;
  __syncthreads();
#pragma unroll
  for (int k = 0; k < N; k++) row[k] = tile[threadIdx.x * (N | 1) + k];
  __syncthreads();
}

template <int THREADS, class T, int N> DEVICE void store_rows(const T (&row)[N], T* rows, i64 rest, void* shared) {
  T* const tile = (T*)shared;
#pragma unroll
  for (int k = 0; k < N; k++) tile[threadIdx.x * (N | 1) + k] = row[k];
  __syncthreads();
  for (int k = threadIdx.x; k < THREADS * N && k < rest; k += THREADS) rows[k] = tile[k / N * (N | 1) + k % N];
  __syncthreads();
}

// Failure. The host fills a call's status with ones, and reads it whenever it waits for the device.

struct Status {
  u64 launch;     // the first that failed. Later ones do nothing, since their inputs may be missing
  u64 has_room;   // cleared if the heap ran out
  u64 words[27];  // the number of the check and its details, in pieces of 24 bits
};

struct Thread {
  Status* status;
  u64 launch;
  i64 iteration;
};

// The same in all threads, even while some of them are failing.
DEVICE bool follows_failure(const volatile Status* status, u64 launch) { return status->launch < launch; }

// Each piece has the iteration above it, so that the lowest iteration's wins everywhere, and no lock is needed.
template <class T> DEVICE void report(const Thread& thread, int position, T value) {
  u64 bits = 0;
  memcpy(&bits, &value, sizeof value);
  for (int piece = 0; piece < 3; piece++)
    atomicMin(&thread.status->words[3 * position + piece], (u64)thread.iteration << 24 | (bits >> 24 * piece & 0xffffff));
}

template <class... Details> DEVICE bool fail(const Thread& thread, i64 check, Details... details) {
  atomicMin(&thread.status->launch, thread.launch);
  int position = 0;
  report(thread, position++, check);
  (report(thread, position++, details), ...);
  return false;
}

// The heap, for arrays that do not fit in a frame. It lasts for one launch. A thread takes blocks of a power of
// two from the common memory, whose first word counts what is taken, and keeps those that it frees for itself.

struct Heap {
  u8* memory;
  u64 size;
  u8* spare[48];
};

struct Block {
  u64 order;  // its size is 2 to this power, with this header
  u8* next;
};

DEVICE Block* block_of(const Heap& heap, const void* data) {
  return (u64)data - (u64)heap.memory < heap.size ? (Block*)data - 1 : nullptr;
}

template <class T> DEVICE bool allocate(const Thread& thread, Heap& heap, T*& data, i64 length) {
  u64 order = 5;
  while (order < 47 && ((1ull << order) - sizeof(Block)) / sizeof(T) < (u64)length) order++;
  u8* start = heap.spare[order];
  if (start) {
    heap.spare[order] = ((Block*)start)->next;
  } else {
    const u64 size = 1ull << order;
    const u64 offset = size > heap.size ? 0 : sizeof(Block) + atomicAdd((u64*)heap.memory, size);
    if (offset + size > heap.size) {
      atomicMin(&thread.status->launch, thread.launch);
      atomicMin(&thread.status->has_room, 0ull);
      return false;
    }
    start = heap.memory + offset;
    ((Block*)start)->order = order;
  }
  data = (T*)((Block*)start + 1);
  return true;
}

// Memory that is not this heap's belongs to the host, which frees it.
DEVICE void free(Heap& heap, const void* data) {
  if (Block* const block = block_of(heap, data)) {
    block->next = heap.spare[block->order];
    heap.spare[block->order] = (u8*)block;
  }
}

template <class T> DEVICE bool grow(const Thread& thread, Heap& heap, T*& data, T* old, i64 used, i64 length) {
  const Block* const block = block_of(heap, old);
  data = old;
  if (block && (u64)length <= ((1ull << block->order) - sizeof(Block)) / sizeof(T)) return true;
  if (!allocate(thread, heap, data, length)) return false;
  for (i64 k = 0; k < used; k++) data[k] = old[k];
  free(heap, old);
  return true;
}

// The first thread of a warp makes an attempt to set `data`, and all get its outcome.
template <class T, class Attempt> DEVICE bool for_the_warp(T*& data, Attempt attempt) {
  __syncwarp();
  const u64 address = threadIdx.x % 32 == 0 && attempt() ? (u64)data : 0;
  __syncwarp();
  data = (T*)__shfl_sync(0xffffffff, address, 0);
  return data;
}

}  // namespace wg
