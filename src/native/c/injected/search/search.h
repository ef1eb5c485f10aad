// The search for what keeps the growth alive. It only reads, and it runs in a fork (`fork.h`).
// It reports `HolderWeights`, and `judge/holders.rs` decides what they mean.

#include "fork.h"
#include "memory.h"
#include "tree.h"
#include "collections.h"
#include "roots.h"
#include "naming.h"
#include "candidates.h"
#include "frames.h"

static uint32_t users_roots_end, variables_roots_end, registries_start, garbage_start;

// The libraries' objects are many, and are skipped where variables explain the largest growth and all tensors.
static int is_explained(void) {
  int64_t reached[TL_LAYERS] = {0};
  for (const struct weight *weight = weights; weight < weights + weight_count; weight++)
    reached[growing[weight->place].layer] += weight->bytes;
  for (uint32_t layer = 0; layer < TL_LAYERS; layer++)
    if ((layer != TL_HEAP || layer == growing[0].layer) &&
        (double)reached[layer] < bounds.explained_share * (double)grown[layer])
      return 0;
  return 1;
}

static void walk_variables(int is_reversed) {
  stays_near = follows_pointers = 1;
  walk_roots(0, users_roots_end, is_reversed);
  walk_roots(users_roots_end, variables_roots_end, is_reversed);
  stays_near = 0;
}

static void walk_all(void) {
  read_regions();
  guarded(add_globals, 0);
  add_locals_of_threads(1);
  users_roots_end = root_count;
  add_locals_of_threads(0);
  variables_roots_end = root_count;
  walk_variables(0);
  variables_end = node_count;
  if (is_explained()) return;
  add_modules();
  walk_roots(variables_roots_end, root_count, 0);
  if (is_explained()) return;
  // Without the GIL there are no rings, so garbage cannot be told from a loss.
  if (_Py_MergeZeroLocalRefcount) stop_at("interpreter");
  find_unnamed();
  walk_unnamed(C_CODE);
  holders_end = node_count;
  // What only autograd keeps is in a cycle of its own, which is neither a holder nor garbage.
  follows_pointers = 0;
  walk_unnamed(AUTOGRAD);
  follows_pointers = 1;
  registries_start = node_count;
  walk_unnamed(REGISTRY);
  garbage_start = node_count;
  walk_unnamed(NOBODY);
}

// Where two variables share the growth, each order finds one of them.
static void walk_in_reverse(void) {
  empty(&node_table), empty(&weight_table), clear(&seen);
  large_block_count = 0;
  walk_variables(1);
}

static uint32_t at_most(uint32_t number, uint32_t limit) { return number < limit ? number : limit; }

// Leaves out the sites that fill a buffer, once those are known.
static void set_thresholds(void) {
  double rates[TL_LAYERS] = {0};
  memset(grown, 0, sizeof grown);
  for (int at = 0; at < growing_count; at++)
    if (!is_in_buffer[at]) grown[growing[at].layer] += growing[at].bytes, rates[growing[at].layer] += growing[at].rate;
  // As `SearchBounds::min_bytes`. A watched program measures its growth itself.
  for (int layer = 0; layer < TL_LAYERS; layer++) {
    double whole = (double)grown[layer], wanted = bounds.min_iterations * rates[layer];
    if (wanted < bounds.min_share * whole) wanted = bounds.min_share * whole;
    min_bytes[layer] = wanted > whole / 2 ? whole / 2 : wanted;
    if (min_bytes[layer] < 1) min_bytes[layer] = 1;
  }
}

static void prepare_to_weigh(void) {
  for (int at = 0; at < growing_count; at++)
    place_of[growing[at].site % TL_SITES][growing[at].layer] = (uint16_t)(at + 1);
  for (uint32_t site = FIRST_STACK_SITE; site < TL_SITES && !is_native; site++)
    if (is_stack_site(site)) memcpy(place_of[site], place_of[line_site(site)], sizeof *place_of);
  set_thresholds();
}

static void emit_weights(void) {
  int64_t sums[MAX_GROWING];
  prepare_to_weigh();
  if (PyGC_Disable) PyGC_Disable();
  variables_end = holders_end = registries_start = garbage_start = UINT32_MAX;
  int is_whole = within_limits(walk_all);
  variables_end = at_most(variables_end, node_count), holders_end = at_most(holders_end, node_count);
  emit("{");
  if (!is_whole) emit("\"cut_short\":\"%s\",", limit_reached);
  emit_bytes("reached", 0, variables_end, NULL, sums);
  emit_bytes("registries", registries_start, garbage_start, NULL, sums);
  emit_bytes("garbage", garbage_start, UINT32_MAX, NULL, sums);
  size_t before = report_length;
  emit_candidates("candidates", 0);
  int has_variables = strstr(report + before, "\"is_elsewhere\":false") != NULL;
  emit_preallocated();
  if (memchr(is_in_buffer, 1, sizeof is_in_buffer)) {
    set_thresholds();
    emit_candidates("beside_buffers", 1);
    memset(is_in_buffer, 0, sizeof is_in_buffer);
    set_thresholds();
  }
  if (is_whole && has_variables && within_limits(walk_in_reverse)) {
    variables_end = holders_end = node_count;
    emit_candidates("reversed", 0);
  }
  emit_end("}");
}

static void send_report(int file) {
  for (ssize_t sent = 0, length;
       (size_t)sent < report_length && (length = write(file, report + sent, report_length - (size_t)sent)) > 0;)
    sent += length;
}

// Under the GIL, with `growing` and `bounds` filled in. Returns the fork's process ID, or -1.
static long start_search(struct search_job wanted) {
  PyObject *newest = PyList_New(0);
  if (!newest) return PyErr_Clear(), -1;
  has_object_headers = tl_counts_objects(newest);
  youngest_head = _Py_MergeZeroLocalRefcount ? 0 : link_at((uintptr_t)newest - LINK_BYTES, 0);
  long child = start_job(wanted);
  Py_DecRef(newest);
  return child;
}

// The caller keeps the dict alive. Nothing is searched without it, as on a Python whose layout is not known.
void tl_allow_searches(PyObject *files) { users_files = files; }
void tl_know_tensors(const struct tensor_layout *measured) { tensor_layout = *measured; }

// ---- For the python engine ----

static void weigh_for_engine(void) {
  emit_weights();
  send_report(job.kept_file);
}

// The fork writes its answer to `pipe`. False if it did not start.
int tl_weigh_holders(const struct growth *growth, int count, const struct bounds *limits, const char *driver_path,
                     int pipe) {
  if (!users_files || count > MAX_GROWING) return 0;
  memcpy(growing, growth, (size_t)(growing_count = count) * sizeof *growth);
  bounds = *limits;
  return start_search((struct search_job){weigh_for_engine, pipe, driver_path, MAX_SEARCH_SECONDS,
                                          max_table_bytes(tl_resident()), 0, 0}) > 0;
}
