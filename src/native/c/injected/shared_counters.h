// The counters that `torchleak watch` reads: shared memory, in which each process claims a slot.
// `shared_counters.rs` is the other side, and has the same layout.

enum { SLOTS = 512, HEAD_BYTES = 1 << 16, SLOT_BYTES = 10 << 20 };
enum { TL_COUNTS_HEAP = 1, TL_LACKED_ROOM_TO_SEARCH = 2, TL_MISSED_TURN_TO_SEARCH = 8 };
enum { TL_IS_NATIVE = 32, TL_HAS_OWN_ALLOCATOR = 64, TL_CANNOT_UNWIND = 128 };
// The agent announces these.
enum { TL_COUNTS_TENSORS = 4, TL_MISSES_OBJECTS = 16 };
// The driver reads once in each.
enum { TICKS_PER_SECOND = 100 };
enum { MUST_YIELD = -1, IDLE = 1 };

// `SearchBounds` in Rust.
struct bounds {
  double min_share, min_iterations, share_to_descend, explained_share, max_branches;
};

struct head {
  int64_t claims;
  // The room that is left under the job's memory limits.
  int64_t spare_bytes;
  // The fork of the latest holder search, and the process that it is a copy of.
  int64_t searcher, searched;
  // From just before that fork is made until it is stored here.
  int64_t is_forking;
  // The bytes per second of the growth that it searches, or MUST_YIELD.
  int64_t searched_pace;
  // A test repeats its step up to this number, and then waits for a higher one, or for a negative one to stop.
  int64_t iterations_wanted;
  // 0 unless the driver serves requests, and IDLE between them.
  int64_t requests;
  struct bounds bounds;
  // 0 where the slot is free. Only the driver frees one.
  int64_t owners[SLOTS];
  // The rows that all loops have sent, and those of them that came with sites.
  int64_t rows, site_rows;
  // When another process found that the slot's owner had ended, or 0.
  double gone_by[SLOTS];
};

struct site_name {
  // A hash of its path; 0 for none. In a native program, the negative of its stack's place in the log.
  int64_t file;
  int32_t line;
  uint16_t op, role;
};

struct slot {
  // The later of two slots of one process is the one after its `exec`.
  int64_t claim;
  int64_t parent, capabilities;
  // Set by the driver, to ask a process without iterations to check its sites.
  int64_t wants_check;
  int64_t site_count;
  // The processor time of this process's holder searches.
  int64_t search_microseconds;
  int64_t iterations[AXES];
  struct site_name names[TL_SITES];
  struct lane counts[2];
  struct ring ring __attribute__((aligned(1 << 16)));
};
_Static_assert(sizeof(struct slot) <= SLOT_BYTES, "a slot fits its place");

static struct slot private_slot, *slot = &private_slot;
static struct head *head;
// Kept, since a program may clear its environment before it forks.
static char shared_counters_path[64], mailbox_path[64];

// Without shared counters or a free slot, the process counts in private memory.
static int claim_slot(void) {
  int errors = errno;
  const char *path = getenv("TORCHLEAK_SHARED_COUNTERS");
  if (!head && path && strlen(path) < sizeof shared_counters_path)
    head = map_shared(strcpy(shared_counters_path, path), HEAD_BYTES, 0);
  for (int at = 0; head && at < SLOTS; at++) {
    int64_t nobody = 0;
    if (!__atomic_compare_exchange_n(&head->owners[at], &nobody, getpid(), 0, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
      continue;
    struct slot *claimed = map_shared(shared_counters_path, SLOT_BYTES, HEAD_BYTES + (off_t)at * SLOT_BYTES);
    if (claimed) {
      slot = claimed;
      head->gone_by[at] = 0;
      STORE(slot->parent, getppid());
      lanes = slot->counts;
      tl_note_peaks_in(&slot->ring);
      STORE(slot->claim, __atomic_add_fetch(&head->claims, 1, __ATOMIC_RELAXED));
    }
    break;
  }
  errno = errors;
  return slot != &private_slot;
}

// In a forked process, whose parent keeps writing to the slot.
static void leave_slot(void) {
  if (slot == &private_slot) return;
  munmap(slot, SLOT_BYTES);
  slot = &private_slot;
  lanes = private_lanes;
}

static inline int is_idle(void) { return head && LOAD(head->requests) == IDLE; }
static inline int is_test(void) { return head && LOAD(head->iterations_wanted); }

void tl_announce(int64_t capability) { __atomic_or_fetch(&slot->capabilities, capability, __ATOMIC_RELAXED); }
int tl_has_shared_counters(void) { return slot != &private_slot; }
