// Numbers each (file, line, operator) that allocates, from 1.

enum { SITE_BUCKETS = 2 * TL_SITES, OPERATORS = 1 << 13, MAX_OPERATOR_LENGTH = 64 };

// The slot holds a copy for the driver.
static struct site_name site_names[TL_SITES];
static int site_count, sites_lock;
static uint16_t site_buckets[SITE_BUCKETS];
static char operator_names[OPERATORS][MAX_OPERATOR_LENGTH];

// Sites beyond the counter's table go to the one that has no line.
static uint32_t site_of(int64_t file, int32_t line, uint16_t op) {
  lock(&sites_lock);
  uint64_t bucket = mix((uint64_t)file + ((uint64_t)line << 16) + op);
  uint32_t site;
  for (; (site = site_buckets[bucket % SITE_BUCKETS]); bucket++)
    if (site_names[site].file == file && site_names[site].line == line && site_names[site].op == op) break;
  if (!site && site_count < FIRST_STACK_SITE) {
    site = site_buckets[bucket % SITE_BUCKETS] = (uint16_t)(site_count ? site_count : 1);
    slot->names[site] = site_names[site] = (struct site_name){file, line, op, TL_NO_ROLE};
    STORE(site_count, (int)site + 1);
    __atomic_store_n(&slot->site_count, site_count, __ATOMIC_RELEASE);
  }
  unlock(&sites_lock);
  return site ? site : TL_NO_LINE;
}

// 0 is the empty name, which also serves when the table is full.
static uint16_t operator_of(const char *name) {
  uint64_t hash = 0;
  for (const char *letter = name; *letter; letter++) hash = hash * 31 + (uint8_t)*letter;
  uint16_t found = 0;
  lock(&sites_lock);
  for (int tries = 0; *name && !found && tries < OPERATORS; tries++) {
    uint16_t at = (uint16_t)(1 + (mix(hash) + (uint64_t)tries) % (OPERATORS - 1));
    if (!operator_names[at][0]) strncpy(operator_names[at], name, MAX_OPERATOR_LENGTH - 1);
    if (strncmp(operator_names[at], name, MAX_OPERATOR_LENGTH - 1) == 0) found = at;
  }
  unlock(&sites_lock);
  return found;
}

uint32_t tl_name_site(int64_t file, int32_t line, const char *op) { return site_of(file, line, operator_of(op)); }
// One more than the highest site.
int tl_site_count(void) { return LOAD(site_count); }
const struct site_name *tl_site_name(uint16_t site) { return &site_names[site]; }
const char *tl_operator_name(uint16_t op) { return operator_names[op % OPERATORS]; }

void tl_read_sites(int64_t (*out)[TL_LAYERS], int count) {
  for (int site = 0; site < count; site++) tl_read_site((uint32_t)site, out[site]);
}
