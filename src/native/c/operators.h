// The other ways into an allocator: C++'s `new` and `delete` in all their forms, and a few C functions.
//
// glibc and the C++ runtime build these on malloc and free. jemalloc, tcmalloc and mimalloc bring their own, which
// would bypass the counter, and whose sized forms would take a block with a trailer for one of a smaller class.
// The names are the mangled ones, since this is C.

// A function as the library at `caller` would find it without us. It may be outside the global scope, as all
// that Python loads is.
static void *find_for(const void *caller, const char *name) {
  int was_paused = tl_pause(1);
  void *found = dlsym(RTLD_NEXT, name);
  Dl_info info;
  void *library = !found && dladdr(caller, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
  if (library) found = dlsym(library, name);
  if (library) dlclose(library);
  tl_pause(was_paused);
  return found;
}

static void *cpp_runtime(const void *caller, const char *name) {
  void *found = find_for(caller, name);
  // A library that links its C++ runtime statically may hide it.
  if (!found && !(found = dlsym(dlopen("libstdc++.so.6", RTLD_LAZY), name))) abort();
  return found;
}

__attribute__((cold)) static void handle_failed_new(const void *caller) {
  void (*(*get_handler)(void))(void) = cpp_runtime(caller, "_ZSt15get_new_handlerv");
  void (*handler)(void) = get_handler();
  if (!handler) handler = cpp_runtime(caller, "_ZSt17__throw_bad_allocv");
  handler();
}

// It tells malloc who the caller is, which matters for the libraries that are ignored.
#define MALLOC(size) (LOAD(gets_malloc) ? allocate(size ? size : 1, SITE_OF_CALLER) : malloc(size ? size : 1))

// Each form calls the one that the standard builds it on, which the program may have replaced.
REPLACEABLE void *_Znwm(size_t size) {
  void *data;
  while (!(data = MALLOC(size))) handle_failed_new(CALLER);
  return data;
}

REPLACEABLE void *_ZnwmSt11align_val_t(size_t size, size_t alignment) {
  void *data;
  while (!(data = aligned_alloc(alignment, size ? size : 1))) handle_failed_new(CALLER);
  return data;
}

REPLACEABLE void *_Znam(size_t size) { return _Znwm(size); }
REPLACEABLE void *_ZnamSt11align_val_t(size_t size, size_t alignment) { return _ZnwmSt11align_val_t(size, alignment); }
REPLACEABLE void _ZdlPv(void *data) { free(data); }
REPLACEABLE void _ZdaPv(void *data) { _ZdlPv(data); }
REPLACEABLE void _ZdlPvSt11align_val_t(void *data, size_t alignment UNUSED) { free(data); }
REPLACEABLE void _ZdaPvSt11align_val_t(void *data, size_t alignment) { _ZdlPvSt11align_val_t(data, alignment); }

// The sized and nothrow forms of `new`, or of `new[]`. C cannot catch, so the runtime's own nothrow form takes over
// if malloc fails, or if the program has replaced the form that throws.
#define DERIVED_FORMS(new, delete)                                                                                \
  void *new##RKSt9nothrow_t(size_t size, const void *tag) {                                                       \
    void *data = IS_OURS(new) && IS_OURS(_Znwm) ? MALLOC(size) : NULL;                                            \
    return data ? data : ((void *(*)(size_t, const void *))cpp_runtime(CALLER, __func__))(size, tag);             \
  }                                                                                                               \
  void *new##St11align_val_tRKSt9nothrow_t(size_t size, size_t to, const void *tag) {                             \
    int is_ours = IS_OURS(new##St11align_val_t) && IS_OURS(_ZnwmSt11align_val_t);                                 \
    void *data = is_ours ? aligned_alloc(to, size ? size : 1) : NULL;                                             \
    return data ? data : ((void *(*)(size_t, size_t, const void *))cpp_runtime(CALLER, __func__))(size, to, tag); \
  }                                                                                                               \
  void delete##m(void *data, size_t size UNUSED) { delete (data); }                                               \
  void delete##RKSt9nothrow_t(void *data, const void *tag UNUSED) { delete (data); }                              \
  void delete##mSt11align_val_t(void *data, size_t size UNUSED, size_t to) { delete##St11align_val_t(data, to); } \
  void delete##St11align_val_tRKSt9nothrow_t(void *data, size_t to, const void *tag UNUSED) {                     \
    delete##St11align_val_t(data, to);                                                                            \
  }
DERIVED_FORMS(_Znwm, _ZdlPv)
DERIVED_FORMS(_Znam, _ZdaPv)

// C23's sized forms of free, and jemalloc's, which BoringSSL calls on a block from malloc wherever it finds them.
void free_sized(void *data, size_t size UNUSED) { free(data); }
void free_aligned_sized(void *data, size_t alignment UNUSED, size_t size UNUSED) { free(data); }
void sdallocx(void *data, size_t size UNUSED, int flags UNUSED) { free(data); }

// mimalloc has its own of these two.
char *strndup(const char *text, size_t max_length) {
  size_t length = strnlen(text, max_length);
  char *copy = malloc(length + 1);
  if (copy) ((char *)memcpy(copy, text, length))[length] = 0;
  return copy;
}
char *strdup(const char *text) { return strndup(text, strlen(text)); }
