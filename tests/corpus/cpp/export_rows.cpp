// Copies each result out for a C caller, and forgets the copy. Its inputs vary in size.
#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <cstring>

float *first_row(const at::Tensor &result) {
  float *row = new float[512];
  std::memcpy(row, result.data_ptr<float>(), 512 * sizeof *row);
  return row;
}

int main(int, char **words) {
  at::set_num_threads(1);
  at::Tensor weight = at::randn({128, 512});
  for (int request = 0; request < std::atoi(words[2]); request++) {
    float *volatile row = first_row(at::randn({1 + std::rand() % 40, 128}).mm(weight));
    if (words[1][0] != 'l') delete[] row;
  }
}
