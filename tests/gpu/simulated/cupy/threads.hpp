// CUDA's threads on one CPU thread. Each runs until it must wait, and a warp until all of it must,
// so the threads are as far out of step as their barriers allow. A missing barrier gives a wrong
// result in one order of the threads or the other, and a mismatched one gives a deadlock.
#include <math.h>
#include <setjmp.h>
#include <ucontext.h>

#include <cstring>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#define __device__
#define __global__
#define __launch_bounds__(...)
#define __shared__ thread_local

struct Index { unsigned x, y; };
static Index threadIdx, blockIdx, blockDim, gridDim;
constexpr int SHARED_WORDS = 1 << 15;
thread_local long long shared_words[SHARED_WORDS];

namespace simulator {

constexpr int STACK_BYTES = 1 << 16;
struct Thread {
    ucontext_t start;
    jmp_buf paused;
    double offered[2];
    bool turn = false;
    char stack[STACK_BYTES];
};
struct Barrier { int first, size, waiting; };

static std::unique_ptr<Thread[]> threads;
static std::deque<int> ready;
static Barrier block, warps[32];
static jmp_buf scheduler;
static std::function<void()> kernel;
static bool backwards;
static int finished;

static void release(Barrier& barrier) {
    barrier.waiting = 0;
    for (int i = 0; i < barrier.size; i++)
        ready.push_front(barrier.first + (backwards ? i : barrier.size - 1 - i));
}

__attribute__((noinline)) static void pause() {
    if (!_setjmp(threads[threadIdx.x].paused)) _longjmp(scheduler, 1);
}

static void wait(Barrier& barrier) {
    if (++barrier.waiting == barrier.size) release(barrier);
    pause();
}

static void live() {
    for (;; finished++) {
        pause();
        kernel();
    }
}

__attribute__((noinline)) static void create(int number) {
    Thread& thread = threads[threadIdx.x = number];
    getcontext(&thread.start);
    thread.start.uc_stack = {thread.stack, 0, STACK_BYTES};
    makecontext(&thread.start, live, 0);
    if (!_setjmp(scheduler)) setcontext(&thread.start);
}

__attribute__((noinline)) static void resume(int number) {
    if (!_setjmp(scheduler)) _longjmp(threads[threadIdx.x = number].paused, 1);
}

static const char* run_block(int shared_bytes) {
    std::memset(shared_words, 0xff, sizeof shared_words);  // NaN, or -1
    finished = 0;
    release(block);
    while (!ready.empty()) {
        const int number = ready.front();
        ready.pop_front();
        resume(number);
    }
    for (int i = shared_bytes / 8; i < SHARED_WORDS; i++)
        if (shared_words[i] != -1) return "a write past the shared memory";
    return finished == block.size ? nullptr : "a deadlock";
}

template <class T> T taken(long long word) {
    static_assert(sizeof(T) == sizeof word, "CuPy passes Python's numbers as 8 bytes");
    T value;
    std::memcpy(&value, &word, sizeof word);
    return value;
}

struct Launch {
    int columns, rows, threads, shared_bytes, backwards;
    const char* kinds;
    const long long* words;
};

template <class... T> const char* launch(void (*function)(T...), const Launch& given) {
    const std::string kinds = {std::is_pointer_v<T> ? 'p' : std::is_integral_v<T> ? 'i' : 'f'...};
    if (kinds != given.kinds) return "arguments of the wrong kinds";
    const long long* word = given.words;
    const std::tuple<T...> arguments{taken<T>(*word++)...};
    kernel = [&] { std::apply(function, arguments); };
    if (int(blockDim.x) != given.threads) {  // else they wait for the next block, as they were left
        threads.reset(new Thread[blockDim.x = given.threads]);
        for (int i = 0; i < given.threads; i++) create(i);
    }
    backwards = given.backwards;
    gridDim = {unsigned(given.columns), unsigned(given.rows)};
    block = {0, given.threads, 0};
    for (int i = 0; i < 32; i++) warps[i] = {32 * i, 32, 0};
    for (int i = 0; i < given.threads; i++) threads[i].turn = false;
    for (blockIdx.y = 0; int(blockIdx.y) < given.rows; blockIdx.y++)
        for (blockIdx.x = 0; int(blockIdx.x) < given.columns; blockIdx.x++)
            if (const char* fault = run_block(given.shared_bytes)) return blockDim.x = 0, fault;
    return nullptr;
}

}  // namespace simulator

static void __syncthreads() { simulator::wait(simulator::block); }
static void __syncwarp() { simulator::wait(simulator::warps[threadIdx.x / 32]); }
static double __longlong_as_double(long long bits) { return simulator::taken<double>(bits); }
static long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }

// No thread gives way between its barriers, so any change is atomic here.
template <class T> T atomicAdd(T* total, T value) { return (*total += value) - value; }
template <class T> void atomicMax(T* most, T value) { *most = value > *most ? value : *most; }

// Offers take two places in turn, so that none is replaced before it is read.
template <class T> T __shfl_xor_sync(unsigned, T value, int gap) {
    const bool turn = simulator::threads[threadIdx.x].turn ^= true;
    simulator::threads[threadIdx.x].offered[turn] = value;
    __syncwarp();
    return simulator::threads[threadIdx.x ^ gap].offered[turn];
}
