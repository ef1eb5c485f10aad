// Keeps a row in each iteration, in a vector that doubles. One line allocates both its storage and the row's text.
#include <cstdlib>
#include <vector>

#include "torchleak.h"

struct Row {
  void *text;
  long first, last;
};

std::vector<Row> rows;

int main(int, char **words) {
  long iterations = std::atol(words[1]);
  std::size_t text_bytes = std::strtoul(words[2], nullptr, 10);
  void *volatile warm_up = std::calloc(1, 800000);
  for (long number = 0; number < iterations; number++) {
    if (number == iterations / 4) std::free(warm_up);
    rows.push_back({std::calloc(1, text_bytes), number, number});
    for (volatile int work = 0; work < 5000;) work = work + 1;
    torchleak_step();
  }
}
