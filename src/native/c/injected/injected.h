// What the probe for Python asks of the injected counter, beyond `counter.h`.
#pragma once
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// What an operator does to autograd's graph. `GraphRole` in Rust.
enum tl_role { TL_NO_ROLE, TL_RECORDS, TL_CREATES_GRAPH };

// Until `tl_end_operator`, this thread's allocations go to the current line and this operator.
void tl_begin_operator(const char *name);
void tl_end_operator(int role);

// Fills in reserved, peak allocated and inactive split bytes, and retries. False if it cannot.
typedef int (*tl_gpu_reader)(int64_t out[4]);
void tl_read_gpu_with(tl_gpu_reader reader);

#ifdef __cplusplus
}
#endif
