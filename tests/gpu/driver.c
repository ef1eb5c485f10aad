// A stand-in for the CUDA driver, libcuda.so.1: cards that can be listed, and no more.
//
//   STAND_IN_GPUS           how many cards the machine has (1)
//   STAND_IN_GPU_BYTES      the size of each (8 GiB)
//   STAND_IN_CUDA_VERSION   the newest CUDA that the driver supports (13020)
//   STAND_IN_CALLED_IN_FORK a file to create if a fork of an initialised process calls CUDA
//   CUDA_VISIBLE_DEVICES    a list of indices
//
// Card k is named "Stand-in GPU k", and each byte of its UUID is 0xa0 + k.

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    NOT_INITIALIZED = 3,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    NOT_SUPPORTED = 801,
};
enum { MAX_CARDS = 16 };

static pthread_once_t once = PTHREAD_ONCE_INIT;
static int status = NOT_INITIALIZED;
static int visible_count;
static int card_of[MAX_CARDS];
static atomic_int has_context[MAX_CARDS];
static _Thread_local void *current_context;

static long long setting(const char *name, long long otherwise) {
    const char *text = getenv(name);
    return text && *text ? atoll(text) : otherwise;
}

static long first_process;

// A real driver is undefined in a fork. The process's number shows one however it was made, and the file is for a
// fork that outlives the abort, or whose end nobody sees.
static void abort_in_a_fork(void) {
    if (!first_process || syscall(SYS_getpid) == first_process) return;
    const char *evidence = getenv("STAND_IN_CALLED_IN_FORK");
    if (evidence) close(creat(evidence, 0600));
    abort();
}

static void list_cards(void) {
    long long cards = setting("STAND_IN_GPUS", 1);
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    while (visible_count < cards && visible_count < MAX_CARDS) {
        long card = visible_count;
        if (list) {
            // As in the real driver, the list ends at its first entry that names no card.
            char *end;
            card = strtol(list, &end, 10);
            if (end == list || card < 0 || card >= cards) break;
            list = end + (*end == ',');
        }
        card_of[visible_count++] = (int)card;
    }
    status = visible_count ? SUCCESS : NO_DEVICE;
    first_process = syscall(SYS_getpid);
}

static int check(int device) {
    abort_in_a_fork();
    if (status) return NOT_INITIALIZED;
    return device >= 0 && device < visible_count ? SUCCESS : INVALID_DEVICE;
}

int cuInit(unsigned flags) {
    abort_in_a_fork();
    if (flags) return INVALID_VALUE;
    pthread_once(&once, list_cards);
    return status;
}

int cuDriverGetVersion(int *version) {
    *version = (int)setting("STAND_IN_CUDA_VERSION", 13020);
    return SUCCESS;
}

int cuDeviceGetCount(int *count) {
    if (!status) *count = visible_count;
    return check(0);
}

int cuDeviceGet(int *device, int ordinal) {
    if (!check(ordinal)) *device = ordinal;
    return check(ordinal);
}

int cuDeviceGetName(char *name, int length, int device) {
    if (!check(device)) snprintf(name, (size_t)length, "Stand-in GPU %d", card_of[device]);
    return check(device);
}

int cuDeviceGetUuid(unsigned char *uuid, int device) {
    if (!check(device)) memset(uuid, 0xa0 + card_of[device], 16);
    return check(device);
}

int cuDeviceGetUuid_v2(unsigned char *uuid, int device) { return cuDeviceGetUuid(uuid, device); }

int cuDeviceTotalMem_v2(size_t *bytes, int device) {
    if (!check(device)) *bytes = (size_t)setting("STAND_IN_GPU_BYTES", 8LL << 30);
    return check(device);
}

// libtorch asks only about optional features, and the card has none.
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    (void)attribute;
    *value = 0;
    return check(device);
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    if (check(device)) return check(device);
    has_context[device] = 1;
    *context = &has_context[device];
    return SUCCESS;
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    if (check(device)) return check(device);
    *flags = 0;
    *active = has_context[device];
    return SUCCESS;
}

int cuCtxGetCurrent(void **context) {
    *context = current_context;
    return check(0);
}

int cuCtxSetCurrent(void *context) {
    current_context = context;
    return check(0);
}

int cuGetErrorString(int error, const char **text) {
    switch (error) {
    case SUCCESS: *text = "no error"; break;
    case INVALID_VALUE: *text = "invalid argument"; break;
    case NOT_INITIALIZED: *text = "initialization error"; break;
    case NO_DEVICE: *text = "no CUDA-capable device is detected"; break;
    case INVALID_DEVICE: *text = "invalid device ordinal"; break;
    case NOT_SUPPORTED: *text = "operation not supported"; break;
    default: *text = NULL;
    }
    return *text ? SUCCESS : INVALID_VALUE;
}

// A kernel that is compiled at run time goes through the real NVRTC, and then does nothing.
int cuModuleLoadData(void **module) { return *module = &status, check(0); }
int cuModuleGetFunction(void **function) { return *function = &status, check(0); }
int cuLaunchKernel(void) { return check(0); }

// libtorch's libcaffe2_nvrtc.so does not load without these, and NVRTC calls `cuGetExportTable`.
#define UNSUPPORTED(name) \
    int name(void) { return NOT_SUPPORTED; }
UNSUPPORTED(cuFuncGetAttribute)
UNSUPPORTED(cuFuncSetAttribute)
UNSUPPORTED(cuFuncSetCacheConfig)
UNSUPPORTED(cuGetExportTable)
UNSUPPORTED(cuLaunchCooperativeKernel)
UNSUPPORTED(cuLaunchKernelEx)
UNSUPPORTED(cuLinkAddData_v2)
UNSUPPORTED(cuLinkComplete)
UNSUPPORTED(cuLinkCreate_v2)
UNSUPPORTED(cuModuleLoad)
UNSUPPORTED(cuModuleLoadDataEx)
UNSUPPORTED(cuModuleUnload)
UNSUPPORTED(cuOccupancyMaxActiveBlocksPerMultiprocessor)
UNSUPPORTED(cuPointerGetAttribute)
UNSUPPORTED(cuTensorMapEncodeTiled)

// Older builds demand these before they can say "out of memory".
UNSUPPORTED(cuMemAddressFree)
UNSUPPORTED(cuMemAddressReserve)
UNSUPPORTED(cuMemCreate)
UNSUPPORTED(cuMemExportToShareableHandle)
UNSUPPORTED(cuMemGetAllocationGranularity)
UNSUPPORTED(cuMemImportFromShareableHandle)
UNSUPPORTED(cuMemMap)
UNSUPPORTED(cuMemRelease)
UNSUPPORTED(cuMemSetAccess)
UNSUPPORTED(cuMemUnmap)
UNSUPPORTED(cuMemsetD32Async)
UNSUPPORTED(cuStreamWriteValue32)
