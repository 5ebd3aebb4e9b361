// A libcuda.so.1 with just what the pipeline calls, built against NVIDIA's own header. The real cuda-bindings
// load it, so our calls pass through their argument checks.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdlib>
#include <functional>
#include <utility>

#include "emulated_kernels.cpp"

using Steps = std::vector<std::function<bool()>>;
struct CUstream_st { Steps waiting; Steps* recording = nullptr; };
static thread_local int context_depth;

static CUresult in_context() { return context_depth > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT; }
static CUresult enqueue(CUstream stream, std::function<bool()> step) {
    (stream->recording ? *stream->recording : stream->waiting).push_back(step);
    return in_context();
}
static CUresult copy(void* to, const void* from, size_t size, CUstream stream) {
    return enqueue(stream, [=] { return std::memcpy(to, from, size) != nullptr; });
}

CUresult cuGetProcAddress(const char* name, void** found, int, cuuint64_t, CUdriverProcAddressQueryResult*) {
    static void* self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    *found = dlsym(self, (std::string(name) + "_v2").c_str());
    if (!*found) *found = dlsym(self, name);
    return *found ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
CUresult cuInit(unsigned) { return std::getenv("EMULATE_NO_DEVICE") ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS; }
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_SUPPORTED; }  // NVRTC asks
CUresult cuDriverGetVersion(int* version) {
    return *version = std::getenv("EMULATE_OLD_DRIVER") ? 12040 : CUDA_VERSION, CUDA_SUCCESS;
}
CUresult cuDeviceGet(CUdevice* device, int) { return *device = 0, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char* name, int, CUdevice) { return std::strcpy(name, "Emulated GPU"), CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute kind, CUdevice) {
    *value = kind == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? 8
             : kind == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 9
                                                                    : 0;
    return CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { return *context = (CUcontext)1, CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxSetFlags(CUdevice, unsigned) { return CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext) { return ++context_depth, CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext*) { return --context_depth, CUDA_SUCCESS; }
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    *module = (CUmodule)1;
    return std::memcmp(image, "\177ELF", 4) ? CUDA_ERROR_INVALID_IMAGE : in_context();
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
    return *function = (CUfunction)strdup(name), in_context();
}
CUresult cuMemAlloc(CUdeviceptr* address, size_t size) { return *address = (CUdeviceptr)malloc(size), in_context(); }
CUresult cuMemFree(CUdeviceptr address) { return free((void*)address), in_context(); }
CUresult cuMemHostAlloc(void** address, size_t size, unsigned) { return *address = malloc(size), in_context(); }
CUresult cuMemFreeHost(void* address) { return free(address), in_context(); }
CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* host, unsigned) {
    return *address = (CUdeviceptr)host, in_context();
}
CUresult cuStreamCreate(CUstream* stream, unsigned) { return *stream = new CUstream_st, in_context(); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
    return copy((void*)to, from, size, stream);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream stream) {
    return copy(to, (void*)from, size, stream);
}
CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned rows, unsigned, unsigned threads, unsigned,
                        unsigned, unsigned, CUstream stream, void** arguments, void**) {
    Job* job = *(Job**)arguments[0];
    return enqueue(stream, [=] { return launch((const char*)function, blocks, rows, threads, job); });
}
CUresult cuStreamSynchronize(CUstream stream) {
    if (stream->recording) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    for (auto& step : std::exchange(stream->waiting, {})) {
        if (!step()) return CUDA_ERROR_LAUNCH_FAILED;
    }
    return in_context();
}
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
    return stream->recording = new Steps, in_context();
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
    return *graph = (CUgraph)std::exchange(stream->recording, nullptr), in_context();
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* runnable, CUgraph graph, unsigned long long) {
    return *runnable = (CUgraphExec) new Steps(*(Steps*)graph), in_context();
}
CUresult cuGraphDestroy(CUgraph graph) { return delete (Steps*)graph, in_context(); }
CUresult cuGraphExecDestroy(CUgraphExec runnable) { return delete (Steps*)runnable, in_context(); }
CUresult cuGraphLaunch(CUgraphExec runnable, CUstream stream) {
    for (auto& step : *(Steps*)runnable) enqueue(stream, step);
    return in_context();
}
