// Finds libtorch in a native program, whether that links it or loads it later. No probe is needed: tensors are known by
// the library that asks for them, and the GPU's allocator reports its totals with each block.

enum { MAX_GPUS = 64 };

static int is_named(const struct dl_phdr_info *object, const char *start) {
  const char *slash = strrchr(object->dlpi_name, '/');
  return strncmp(slash ? slash + 1 : object->dlpi_name, start, strlen(start)) == 0;
}

// malloc must not be a place where a thread can be cancelled, nor change errno, nor count what we do in it.
struct aside {
  int errors, cancel_state, was_paused;
};

static struct aside step_aside(void) {
  struct aside aside = {errno, 0, tl_pause(1)};
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &aside.cancel_state);
  return aside;
}

static void step_back(struct aside *aside) {
  pthread_setcancelstate(aside->cancel_state, NULL);
  errno = aside->errors, tl_pause(aside->was_paused);
}

// Until the end of the block.
#define ASIDE __attribute__((cleanup(step_back), unused)) struct aside aside = step_aside()

// `Message` in Rust.
__attribute__((format(printf, 1, 2))) static void post(const char *format, ...) {
  ASIDE;
  char line[160];
  va_list arguments;
  va_start(arguments, format);
  int length = snprintf(line, sizeof line, "[%d,", getpid());
  length += vsnprintf(line + length, sizeof line - (size_t)length, format, arguments);
  length += snprintf(line + length, sizeof line - (size_t)length, "]\n");
  va_end(arguments);
  int mailbox = open(mailbox_path, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (mailbox >= 0) (void)!write(mailbox, line, (size_t)length), close(mailbox);
}

// A process that the command has started, and that has neither libtorch nor a loop, is taken for a tool, such as a
// compiler. It is never forked for a search, and leaves most of the log of stacks to the program.
static int is_tool(void) { return LOAD(max_log_bytes) < STACK_LOG_BYTES; }
static void set_tool(int is_one) { STORE(max_log_bytes, is_one ? STACK_LOG_BYTES / 4 : STACK_LOG_BYTES); }

// In that library, only the allocator of tensors asks for aligned memory.
static int take_code_of_c10(struct dl_phdr_info *object, size_t size UNUSED, void *unused UNUSED) {
  if (!is_named(object, "libc10.so") && !is_named(object, "libc10-")) return 0;
  struct range code = segments_of(object, PF_X);
  return tl_take_for_tensors(code.start, code.length), 1;
}

static int take_if_c10(struct dl_phdr_info *object, size_t size, void *is_late) {
  if (!take_code_of_c10(object, size, NULL)) return 0;
  set_tool(0);
  post("{\"Libtorch\":%u}", log_object(object));
  // Loading it is not growth, and may have used up the time for unwinding.
  if (is_late) post("{\"HasLoaded\":\"Torch\"}"), seconds_unwinding = 0;
  return 1;
}

// Once for each library that has been loaded since.
static int has_new_objects(struct dl_phdr_info *object, size_t size UNUSED, void *unused UNUSED) {
  static unsigned long long seen_adds;
  return object->dlpi_adds != seen_adds ? (seen_adds = object->dlpi_adds, 1) : -1;
}

static void look_for_libtorch(const void *caller) {
  static const void *last_caller;
  if (caller == LOAD(last_caller) || !try_lock(&unwinding_lock)) return;
  ASIDE;
  STORE(last_caller, caller);
  if (dl_iterate_phdr(has_new_objects, NULL) > 0) dl_iterate_phdr(take_if_c10, (void *)caller);
  unlock(&unwinding_lock);
}

// ---- The GPU ----

static struct {
  int64_t reserved, peak_allocated;
} gpu_totals[MAX_GPUS];

// As `ignore_records_of_cuda` in `../../gpu.h`, which has the reason.
static int ignore_if_cuda(struct dl_phdr_info *object, size_t size UNUSED, void *unused UNUSED) {
  if (is_named(object, "libc10_cuda.so") || is_named(object, "libcuda.so") || is_named(object, "libcublasLt.so"))
    tl_ignore(segments_of(object, PF_X).start, segments_of(object, PF_X).length);
  return 0;
}

static int read_gpu_totals(int64_t out[4]) {
  out[0] = out[1] = 0, out[2] = out[3] = NOT_SAMPLED;
  for (int gpu = 0; gpu < MAX_GPUS; gpu++)
    out[0] += LOAD(gpu_totals[gpu].reserved), out[1] += LOAD(gpu_totals[gpu].peak_allocated);
  return 1;
}

// Under that GPU's allocator's lock.
static void note_gpu_totals(int gpu, size_t allocated, size_t reserved) {
  if (!is_native || gpu < 0 || gpu >= MAX_GPUS) return;
  STORE(gpu_totals[gpu].reserved, (int64_t)reserved);
  if ((int64_t)allocated > gpu_totals[gpu].peak_allocated) STORE(gpu_totals[gpu].peak_allocated, (int64_t)allocated);
  if (LOAD(read_gpu) || !try_lock(&unwinding_lock)) return;
  if (!read_gpu) dl_iterate_phdr(ignore_if_cuda, NULL), STORE(read_gpu, read_gpu_totals);
  unlock(&unwinding_lock);
  if (!LOAD(tensor_allocator.length)) look_for_libtorch(note_gpu_totals);
}
