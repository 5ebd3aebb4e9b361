// The real kernels, compiled for the CPU. Each thread of a block is a fibre, so barriers work, and both
// blocks and threads take their turns in a scrambled order, so that a result which depends on it shows.
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <mutex>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#define __global__
#define __device__
#define __shared__ static
#define __align__(bytes)
#define __launch_bounds__(threads)

static struct { int x, y; } threadIdx, blockIdx, blockDim, gridDim;
static ucontext_t scheduler;
static std::vector<ucontext_t> fibres;

static bool any_vote, last_vote;

static bool __syncthreads_or(bool vote) {
    any_vote |= vote;
    swapcontext(&fibres[threadIdx.x], &scheduler);
    return last_vote;
}
static int atomicAdd(int* counter, int step) { return (*counter += step) - step; }
static float __uint_as_float(unsigned int bits) {
    float value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
}

#include "kernels.cu"

static Job* current_jobs;
static int finished;

static void run_fibre() {
    suppress_boxes(current_jobs);
    ++finished;
}

static std::vector<int> scrambled(int count) {
    static std::mt19937 random;
    std::vector<int> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random);
    return order;
}

// Returns false if the threads did not all meet at the same barriers.
static bool run_with_barriers(int threads) {
    const int stack_bytes = 1 << 15;
    static std::vector<char> stacks;
    stacks.resize(threads * stack_bytes);
    fibres.resize(threads);
    for (int thread = 0; thread < threads; ++thread) {
        getcontext(&fibres[thread]);
        fibres[thread].uc_stack = {&stacks[thread * stack_bytes], 0, stack_bytes};
        fibres[thread].uc_link = &scheduler;
        makecontext(&fibres[thread], run_fibre, 0);
    }
    for (finished = 0; !finished;) {
        for (int thread : scrambled(threads)) {
            threadIdx.x = thread;
            swapcontext(&scheduler, &fibres[thread]);
        }
        last_vote = any_vote, any_vote = false;
    }
    return finished == threads;
}

extern "C" bool launch(const char* kernel, int blocks, int rows, int threads, Job* jobs) {
    static std::mutex one_at_a_time;
    std::lock_guard<std::mutex> lock(one_at_a_time);
    const std::string name = kernel;
    gridDim.x = blocks, blockDim.x = threads, current_jobs = jobs;
    const auto run = name == "cut_input" ? cut_input : name == "propose_boxes" ? propose_boxes : list_suppressors;
    const std::vector<int> order = scrambled(threads);
    for (int block : scrambled(blocks * rows)) {
        blockIdx.x = block % blocks, blockIdx.y = block / blocks;
        if (name == "suppress_boxes") {
            if (blocks != 1 || !run_with_barriers(threads)) return false;
            continue;
        }
        for (int thread : order) {
            threadIdx.x = thread;
            run(jobs);
        }
    }
    return true;
}

extern "C" int size_of_job() { return sizeof(Job); }
