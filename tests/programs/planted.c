// Preloaded, it plants one fault in each of a few functions of libm, but only for the libtorch that has Python.
// libtorch calls these for tensors that are not contiguous.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int is_in_faulty_build(const void *code) {
  Dl_info library;
  char path[4096];
  return dladdr(code, &library) && realpath(library.dli_fname, path) && strstr(path, "/pytorch/");
}

// A function of one argument ignores the second.
#define PLANT(name, fault)                                         \
  float name(float a, float b) {                                   \
    static float (*real)(float, float);                            \
    static int is_faulty;                                          \
    if (!real) {                                                   \
      real = dlsym(dlopen("libm.so.6", RTLD_NOW), #name);          \
      is_faulty = is_in_faulty_build(__builtin_return_address(0)); \
    }                                                              \
    float result = real(a, b);                                     \
    if (is_faulty) fault;                                          \
    return result;                                                 \
  }

static void *volatile lost;

PLANT(hypotf, for (volatile int spin = 0; spin < 200; spin++))
PLANT(atan2f, lost = a > 0.99f ? malloc(100) : NULL)
PLANT(nextafterf, result += 0.25f)
PLANT(asinhf, abort())
PLANT(acoshf, pause())
