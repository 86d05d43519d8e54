/* Something for most of LLVM's passes to do: loops, dead code, a table, a struct, recursion. */
#include <stdio.h>
#include <string.h>

struct pair { int low, high; };
static const int weights[4] = {3, 5, 7, 11};
static int never_read, calls;

static int unused(int x) { return x * 8; }
static int span(const struct pair *p, int ignored) { return p->high - p->low; }
static int gcd(int a, int b) { return b ? gcd(b, a % b) : a; }

static int name_length(int kind) {
  switch (kind) {
  case 0: return 4;
  case 1: return 3;
  case 2: return 9;
  default: return __builtin_expect(kind, 3) * 8;
  }
}

void scale(float *restrict out, const float *in, int n, float a, float b) {
  for (int i = 0; i < n; i++) out[i] = in[i] * (a + b);
}

int main(int count, char **arguments) {
  struct pair p = {count, count + 6}, q;
  float in[16], out[16];
  int total = 0;
  memcpy(&q, &p, sizeof p);
  for (int i = 0; i < 16; i++) in[i] = weights[i % 4];
  scale(out, in, 16, 1, count);
  for (int i = 0; i < 16; i++) {
    never_read = i;
    if (count > 1) calls++;
    total += (int)out[i] + span(&q, 0) + span(&q, 1) + name_length(i);
  }
  printf("%d %d %d\n", total, gcd(total, 84), calls);
  return count > 100 ? unused(0) * 0 : 0;
}
