/* Marks iterations for `torchleak watch`, in C and C++. Copy this file into your project; there is nothing to link. */
#ifndef TORCHLEAK_H
#define TORCHLEAK_H

#if defined(__linux__) && defined(__GNUC__)

/* A weak reference, since before glibc 2.34 dlsym is in a library of its own. */
static void *torchleak_dlsym(void *library, const char *name) __attribute__((weakref("dlsym")));

static __inline__ void torchleak_do_nothing(void) {}

/* Ends an iteration, on any thread. Without `torchleak watch` it does nothing. */
static __inline__ void torchleak_step(void) {
  static void (*known)(void);
  void (*end_step)(void) = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (!end_step) {
    void *found = torchleak_dlsym ? torchleak_dlsym(0, "torchleak_end_step") : 0;
    end_step = torchleak_do_nothing;
    if (found) __builtin_memcpy(&end_step, &found, sizeof found);
    __atomic_store_n(&known, end_step, __ATOMIC_RELAXED);
  }
  end_step();
}

#else

static inline void torchleak_step(void) {}

#endif
#endif
