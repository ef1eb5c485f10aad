// Knows nothing of libtorch, which comes with its plugin.
#include <dlfcn.h>
#include <stdlib.h>

int main(int count, char **words) {
  void *plugin = dlopen("./plugin.so", RTLD_NOW | RTLD_LOCAL);
  if (count < 3 || !plugin) return 2;
  void *(*predict)(void) = (void *(*)(void))dlsym(plugin, "predict");
  void (*release)(void *) = (void (*)(void *))dlsym(plugin, "release");
  for (int request = 0; request < atoi(words[2]); request++) {
    void *result = predict();
    if (words[1][0] != 'l') release(result);
  }
}
