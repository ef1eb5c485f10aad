// What `watch` reads of PyTorch without a probe, and so without a compiler. `agent/tensors.py` and `agent/gpus.py` call these.

void tl_find_tensor_allocator(void) { dl_iterate_phdr(take_code_of_c10, NULL); }

static int64_t given_gpu_figures[4];

static int read_given_gpu_figures(int64_t out[4]) { return memcpy(out, given_gpu_figures, sizeof given_gpu_figures), 1; }

// For the next sample. The allocator's total has the last word: cudaMallocAsync reports no blocks.
void tl_give_gpu_figures(int64_t allocated, int64_t reserved, int64_t peak, int64_t inactive, int64_t retries) {
  if (!read_gpu) dl_iterate_phdr(ignore_if_cuda, NULL), read_gpu = read_given_gpu_figures;
  memcpy(given_gpu_figures, (int64_t[]){reserved, peak, inactive, retries}, sizeof given_gpu_figures);
  int64_t counted[TL_LAYERS];
  tl_read(counted);
  count(TL_DEVICE_TENSOR, TL_NO_LINE, allocated - counted[TL_DEVICE_TENSOR]);
}
