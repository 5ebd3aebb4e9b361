// From a raw frame to a network's input, and from its output to boxes. The results are those of layout.py,
// decode.py and nms.py. No headers: NVRTC has none.
// The compiler is given CAPACITY, LISTED_SUPPRESSORS and NMS_THREADS, from job.py.

#define SLICE 32  // candidates that one thread compares a box with

// Along one axis, the two source pixels of a scaled pixel. The weights add up to 2048.
struct Blend {
    int first, second, first_weight, second_weight;
};

struct __align__(16) Box {
    float left, top, right, bottom, score;
    int class_id;
    int order;  // breaks ties in score as the CPU does: by cell, then by class
    int suppressor_count;
};

// All that a kernel needs lies in device memory, so one captured graph serves any frame, origin or threshold.
// As in job.py.
struct Job {
    const unsigned char* pixels;
    const Blend* columns;
    const Blend* rows;
    const float* thresholds;
    const unsigned int* levels;  // for each byte, the bits of byte / 255 in the input's type
    void* input;
    const void* output;
    Box* candidates;
    unsigned short* suppressors;
    Box* kept;  // in no order
    int* kept_count;  // -1 if there were too many candidates
    int row_bytes, scaled_width, scaled_height;
    int left, top, width, height, padding_grey;
    int input_item_bytes, output_item_bytes;
    int cells, classes, cell_step, field_step, has_objectness, every_class;
    float max_iou;
    int candidate_count;
};

#define EACH(index, count) \
    for (int index = blockIdx.x * blockDim.x + threadIdx.x; index < (count); index += gridDim.x * blockDim.x)

// OpenCV's bilinear resize, in its own fixed-point steps, then the cut and the padding.
extern "C" __global__ void cut_input(Job* shared_job) {
    const Job job = *shared_job;
    const int area = job.width * job.height;
    EACH(pixel, area) {
        const int x = job.left + pixel % job.width, y = job.top + pixel / job.width;
        int bgr[3] = {job.padding_grey, job.padding_grey, job.padding_grey};
        if (x >= 0 && y >= 0 && x < job.scaled_width && y < job.scaled_height) {
            const Blend across = job.columns[x], down = job.rows[y];
            const unsigned char* upper = job.pixels + (long long)down.first * job.row_bytes;
            const unsigned char* lower = job.pixels + (long long)down.second * job.row_bytes;
            for (int colour = 0; colour < 3; ++colour) {
                const int a = 3 * across.first + colour, b = 3 * across.second + colour;
                const int above = (upper[a] * across.first_weight + upper[b] * across.second_weight) >> 4;
                const int below = (lower[a] * across.first_weight + lower[b] * across.second_weight) >> 4;
                bgr[colour] = (((above * down.first_weight) >> 16) + ((below * down.second_weight) >> 16) + 2) >> 2;
            }
        }
        for (int colour = 0; colour < 3; ++colour) {
            const int planar = (2 - colour) * area + pixel;
            if (job.input_item_bytes == 1) {
                ((unsigned char*)job.input)[3 * pixel + colour] = bgr[colour];
            } else if (job.input_item_bytes == 2) {
                ((unsigned short*)job.input)[planar] = job.levels[bgr[colour]];
            } else {
                ((unsigned int*)job.input)[planar] = job.levels[bgr[colour]];
            }
        }
    }
}

__device__ float read_field(const Job& job, int cell, int field) {
    const long long at = (long long)cell * job.cell_step + (long long)field * job.field_step;
    if (job.output_item_bytes == 4) return ((const float*)job.output)[at];
    const unsigned int half = ((const unsigned short*)job.output)[at];
    const unsigned int sign = (half & 0x8000u) << 16, rest = (half & 0x7fffu) << 13;
    if ((half & 0x7c00u) == 0x7c00u) return __uint_as_float(sign | 0x7f800000u | rest);  // infinite, or NaN
    return __uint_as_float(sign | rest) * __uint_as_float(0x77800000u);  // 2^112 is the exponents' offset
}

__device__ float read_score(const Job& job, int cell, int class_id) {
    if (job.has_objectness) return read_field(job, cell, 5 + class_id) * read_field(job, cell, 4);
    return read_field(job, cell, 4 + class_id);
}

__device__ float area_of(const Box& box) { return (box.right - box.left) * (box.bottom - box.top); }

extern "C" __global__ void propose_boxes(Job* shared_job) {
    const Job job = *shared_job;
    EACH(cell, job.cells) {
        int first = 0, last = job.classes - 1;
        if (!job.every_class) {
            float best = read_score(job, cell, 0);
            for (int class_id = 1; class_id < job.classes; ++class_id) {
                const float score = read_score(job, cell, class_id);
                if (score > best) best = score, first = class_id;
            }
            last = first;
        }
        for (int class_id = first; class_id <= last; ++class_id) {
            const float score = read_score(job, cell, class_id);
            if (!(score > job.thresholds[class_id])) continue;
            const float x = read_field(job, cell, 0), y = read_field(job, cell, 1);
            const float half_width = read_field(job, cell, 2) / 2, half_height = read_field(job, cell, 3) / 2;
            const Box box = {x - half_width, y - half_height, x + half_width, y + half_height,
                             score, class_id, cell * job.classes + class_id, 0};
            if (!(box.right > box.left && area_of(box) > 0 && area_of(box) < 3e38f)) continue;
            const int slot = atomicAdd(&shared_job->candidate_count, 1);
            if (slot < CAPACITY) job.candidates[slot] = box;
        }
    }
}

// Whether `suppressor`, if it is kept, suppresses `box`.
__device__ bool suppresses(const Box& suppressor, const Box& box, float max_iou) {
    const bool is_better =
        suppressor.score > box.score || (suppressor.score == box.score && suppressor.order < box.order);
    const float width = fminf(box.right, suppressor.right) - fmaxf(box.left, suppressor.left);
    const float height = fminf(box.bottom, suppressor.bottom) - fmaxf(box.top, suppressor.top);
    if (!is_better || suppressor.class_id != box.class_id || width <= 0 || height <= 0) return false;
    const float both = width * height;
    return both / (area_of(box) + area_of(suppressor) - both) > max_iou;
}

// The quadratic part of NMS, spread over the whole GPU.
extern "C" __global__ void list_suppressors(Job* shared_job) {
    const Job job = *shared_job;
    const int count = job.candidate_count > CAPACITY ? 0 : job.candidate_count;
    EACH(item, count * ((count + SLICE - 1) / SLICE)) {
        const int index = item % count, first = item / count * SLICE;
        const Box box = job.candidates[index];
        for (int other = first; other < first + SLICE && other < count; ++other) {
            if (!suppresses(job.candidates[other], box, job.max_iou)) continue;
            const int slot = atomicAdd(&job.candidates[index].suppressor_count, 1);
            if (slot < LISTED_SUPPRESSORS) job.suppressors[index * LISTED_SUPPRESSORS + slot] = other;
        }
    }
}

enum Fate : unsigned char { UNDECIDED, KEPT, SUPPRESSED };

__device__ Fate fate_of(const Job& job, int index, const volatile Fate* fates) {
    const Box box = job.candidates[index];
    const bool is_listed = box.suppressor_count <= LISTED_SUPPRESSORS;  // or else they are sought again among all
    Fate fate = KEPT;
    for (int step = 0; step < (is_listed ? box.suppressor_count : job.candidate_count); ++step) {
        const int other = is_listed ? job.suppressors[index * LISTED_SUPPRESSORS + step] : step;
        const Fate others = fates[other];
        if (others == SUPPRESSED || (others == UNDECIDED && fate == UNDECIDED)) continue;
        if (!is_listed && !suppresses(job.candidates[other], box, job.max_iou)) continue;
        if (others == KEPT) return SUPPRESSED;
        fate = UNDECIDED;
    }
    return fate;
}

// Greedy suppression without its sequence, in one block: a box is kept once all its suppressors are suppressed.
// A fate is written once and the best undecided box always gets one, so the threads' timing changes nothing.
extern "C" __global__ void __launch_bounds__(NMS_THREADS) suppress_boxes(Job* shared_job) {
    __shared__ volatile Fate fates[CAPACITY];
    __shared__ int kept;
    const Job job = *shared_job;
    const int count = job.candidate_count > CAPACITY ? 0 : job.candidate_count;
    EACH(index, count) fates[index] = UNDECIDED;
    if (threadIdx.x == 0) kept = 0;
    for (bool is_waiting = true; __syncthreads_or(is_waiting);) {
        is_waiting = false;
        EACH(index, count) {
            if (fates[index] != UNDECIDED) continue;
            const Fate fate = fate_of(job, index, fates);
            fates[index] = fate;
            is_waiting |= fate == UNDECIDED;
            if (fate == KEPT) job.kept[atomicAdd(&kept, 1)] = job.candidates[index];
        }
    }
    if (threadIdx.x == 0) *job.kept_count = job.candidate_count > CAPACITY ? -1 : kept;
}
