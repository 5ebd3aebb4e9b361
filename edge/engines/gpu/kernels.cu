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

// A frame, and which of its boxes count. As in job.py.
struct Source {
    const unsigned char* pixels;  // BGR, or else luma
    const unsigned char* u;
    const unsigned char* v;
    const Blend* columns;
    const Blend* rows;
    const Blend* chroma_rows;
    const float* thresholds;
    int row_bytes, chroma_row_bytes;
    int chroma_step;  // bytes from one U to the next: 1 in I420, 2 in NV12, and 0 for BGR
    int black, luma_gain, blue_by_u, green_by_u, green_by_v, red_by_v;  // the factors are in 65536ths
    int scaled_width, scaled_height, every_class;
    float max_iou;
};

// One input of a batch: a row of blocks works on each. All that a kernel needs lies in device memory, so one
// captured graph serves any frames, origins and thresholds.
struct Job {
    Source source;
    const unsigned int* levels;  // for each byte, the bits of byte / 255 in the input's type
    void* input;
    const void* output;
    Box* candidates;
    unsigned short* suppressors;
    Box* kept;  // in no order
    int* kept_count;  // -1 if there were too many candidates
    int left, top, width, height, padding_grey;
    int input_item_bytes, output_item_bytes;
    int cells, classes, cell_step, field_step, has_objectness;
    int candidate_count;
};

#define EACH(index, count) \
    for (int index = blockIdx.x * blockDim.x + threadIdx.x; index < (count); index += gridDim.x * blockDim.x)

__device__ int to_byte(int in_65536ths) {
    return in_65536ths < 0 ? 0 : in_65536ths >= (255 << 16) ? 255 : (in_65536ths + 32768) >> 16;
}

// Four pixels share their chroma, as in FFmpeg's and OpenCV's conversions.
__device__ void read_pixel(const Source& source, int column, int row, int chroma_row, int* bgr) {
    const unsigned char* line = source.pixels + (long long)row * source.row_bytes;
    if (!source.chroma_step) {
        for (int colour = 0; colour < 3; ++colour) bgr[colour] = line[3 * column + colour];
        return;
    }
    const long long at = (long long)chroma_row * source.chroma_row_bytes + column / 2 * source.chroma_step;
    const int luma = (line[column] - source.black) * source.luma_gain;
    const int u = source.u[at] - 128, v = source.v[at] - 128;
    bgr[0] = to_byte(luma + u * source.blue_by_u);
    bgr[1] = to_byte(luma + u * source.green_by_u + v * source.green_by_v);
    bgr[2] = to_byte(luma + v * source.red_by_v);
}

// One of the two rows that a scaled pixel is blended from.
__device__ void blend_across(const Source& source, const Blend& across, int row, int chroma_row, int* bgr) {
    int first[3], second[3];
    read_pixel(source, across.first, row, chroma_row, first);
    read_pixel(source, across.second, row, chroma_row, second);
    for (int colour = 0; colour < 3; ++colour) {
        bgr[colour] = (first[colour] * across.first_weight + second[colour] * across.second_weight) >> 4;
    }
}

// OpenCV's bilinear resize, in its own fixed-point steps, then the cut and the padding.
extern "C" __global__ void cut_input(Job* jobs) {
    const Job job = jobs[blockIdx.y];
    const Source& source = job.source;
    const int area = job.width * job.height;
    EACH(pixel, area) {
        const int x = job.left + pixel % job.width, y = job.top + pixel / job.width;
        int bgr[3] = {job.padding_grey, job.padding_grey, job.padding_grey};
        if (x >= 0 && y >= 0 && x < source.scaled_width && y < source.scaled_height) {
            const Blend across = source.columns[x], down = source.rows[y];
            const Blend chroma = source.chroma_step ? source.chroma_rows[y] : down;
            int above[3], below[3];
            blend_across(source, across, down.first, chroma.first, above);
            blend_across(source, across, down.second, chroma.second, below);
            for (int colour = 0; colour < 3; ++colour) {
                bgr[colour] =
                    (((above[colour] * down.first_weight) >> 16) + ((below[colour] * down.second_weight) >> 16) + 2) >> 2;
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

extern "C" __global__ void propose_boxes(Job* jobs) {
    const Job job = jobs[blockIdx.y];
    EACH(cell, job.cells) {
        int first = 0, last = job.classes - 1;
        if (!job.source.every_class) {
            float best = read_score(job, cell, 0);
            for (int class_id = 1; class_id < job.classes; ++class_id) {
                const float score = read_score(job, cell, class_id);
                if (score > best) best = score, first = class_id;
            }
            last = first;
        }
        for (int class_id = first; class_id <= last; ++class_id) {
            const float score = read_score(job, cell, class_id);
            if (!(score > job.source.thresholds[class_id])) continue;
            const float x = read_field(job, cell, 0), y = read_field(job, cell, 1);
            const float half_width = read_field(job, cell, 2) / 2, half_height = read_field(job, cell, 3) / 2;
            const Box box = {x - half_width, y - half_height, x + half_width, y + half_height,
                             score, class_id, cell * job.classes + class_id, 0};
            if (!(box.right > box.left && area_of(box) > 0 && area_of(box) < 3e38f)) continue;
            const int slot = atomicAdd(&jobs[blockIdx.y].candidate_count, 1);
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
extern "C" __global__ void list_suppressors(Job* jobs) {
    const Job job = jobs[blockIdx.y];
    const int count = job.candidate_count > CAPACITY ? 0 : job.candidate_count;
    EACH(item, count * ((count + SLICE - 1) / SLICE)) {
        const int index = item % count, first = item / count * SLICE;
        const Box box = job.candidates[index];
        for (int other = first; other < first + SLICE && other < count; ++other) {
            if (!suppresses(job.candidates[other], box, job.source.max_iou)) continue;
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
        if (!is_listed && !suppresses(job.candidates[other], box, job.source.max_iou)) continue;
        if (others == KEPT) return SUPPRESSED;
        fate = UNDECIDED;
    }
    return fate;
}

// Greedy suppression without its sequence, in one block: a box is kept once all its suppressors are suppressed.
// A fate is written once and the best undecided box always gets one, so the threads' timing changes nothing.
extern "C" __global__ void __launch_bounds__(NMS_THREADS) suppress_boxes(Job* jobs) {
    __shared__ volatile Fate fates[CAPACITY];
    __shared__ int kept;
    const Job job = jobs[blockIdx.y];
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
