// The first use of a thread-local allocates and copies it, while the arguments wait in registers.
#include <stdio.h>

typedef double pair __attribute__((vector_size(16)));
_Thread_local long table[100] = {3, 5};

__attribute__((noinline)) pair mix(long a, long b, long c, long d, long e, pair x, pair y, pair z) {
  long t = table[a];
  return (x * (double)t + y * (double)(t * b + c)) / (z + (double)(t * d + e));
}

int main(int n, char **arguments) {
  pair r = mix(n, n + 1, n + 2, n + 3, n + 4, (pair){n, 2}, (pair){3, n}, (pair){5, n});
  printf("%.9f %.9f\n", r[0], r[1]);
}
