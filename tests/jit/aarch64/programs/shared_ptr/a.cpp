#include <cstdio>
#include <memory>
#include <thread>

int main() {
  auto shared = std::make_shared<int>(41);
  std::thread([copy = shared] { ++*copy; }).join();
  std::printf("%d %ld\n", *shared, shared.use_count());
}
