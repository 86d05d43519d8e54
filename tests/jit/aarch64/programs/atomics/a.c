// Each atomic update at each width, with the strongest and the weakest ordering, and under contention.
#include <pthread.h>
#include <stdio.h>

#define SHOW(value) printf(" %llx", (unsigned long long)(value))
#define UPDATES(type, order)                                                   \
  {                                                                            \
    static type cells[3] = {1, (type)0xf1e2d3c4b5a69788, 2};                   \
    type *x = &cells[1], wrong = 5;                                            \
    SHOW(__atomic_fetch_add(x, 0x91, order));                                  \
    SHOW(__atomic_fetch_sub(x, 3, order));                                     \
    SHOW(__atomic_fetch_and(x, ~0x14, order));                                 \
    SHOW(__atomic_fetch_or(x, 0x61, order));                                   \
    SHOW(__atomic_fetch_xor(x, 0xff, order));                                  \
    SHOW(__atomic_compare_exchange_n(x, &wrong, -7, 0, order, 0));             \
    SHOW(__atomic_compare_exchange_n(x, &wrong, -9, 0, order, 0));             \
    SHOW(__atomic_exchange_n(x, 4, order));                                    \
    SHOW(cells[0] + cells[1] + cells[2]);                                      \
    puts("");                                                                  \
  }
#define WIDTHS(order)                                                          \
  UPDATES(signed char, order) UPDATES(short, order) UPDATES(int, order)        \
  UPDATES(long, order) UPDATES(__int128, order)

static long counter;

static void *count(void *unused) {
  for (int i = 0; i < 50000; i++)
    __atomic_fetch_add(&counter, 1, __ATOMIC_RELAXED);
  return 0;
}

int main(void) {
  WIDTHS(__ATOMIC_RELAXED) WIDTHS(__ATOMIC_SEQ_CST)
  pthread_t threads[4];
  for (int i = 0; i < 4; i++)
    pthread_create(&threads[i], 0, count, 0);
  for (int i = 0; i < 4; i++)
    pthread_join(threads[i], 0);
  printf("%ld\n", counter);
}
