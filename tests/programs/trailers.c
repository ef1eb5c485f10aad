// Prints the size that the counter reads from a block of 32 bytes, for each slack that its last word may claim.
#include "../../src/native/c/counter.c"

int main(void) {
  uint64_t words[4], slacks[] = {8, 24, 25, 99999};
  for (int at = 0; at < 4; at++) {
    words[3] = check_bits(words) << 40 | slacks[at];
    struct block block = inspect_within(words, sizeof words);
    if (block.trailer) printf("%zu ", block.size);
    else printf("foreign ");
  }
}
