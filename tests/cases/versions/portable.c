// Code that any target compiles. Each function that is called `last_*` reads one argument.
typedef struct { int count; double weight; } Pair;
typedef struct { long long cells[6]; } Block;
typedef float Four __attribute__((vector_size(16)));
extern volatile long long sink;
int other(int);

void last_int(char a, long long b, float c, double d, short e, int f, int g, int h, int x) { sink = x; }
double last_double(float a, long long b, Pair c, double x) { return x; }
void last_after_block(int a, Block b, Four c, int x) { sink = x; }
void last_after_long_double(int a, long double b, int x) { sink = x; }
#ifdef __SIZEOF_INT128__
void last_after_wide(long a, long b, long c, long d, long e, __int128 f, int g, int x) { sink = x; }
void last_wide(long a, long b, long c, long d, long e, long f, long g, __int128 x) { sink = x; }
#endif
#if defined __i386__ || defined __x86_64__
void last_after_quad(int a, __float128 b, int x) { sink = x; }
#endif

int calls(int a) { return other(a) + 1; }
int order(long a, long b) { return (a > b) - (a < b); }
unsigned bits(unsigned a) { return __builtin_rotateleft32(__builtin_bswap32(a), 3); }
#if defined __wasm__ || defined __NVPTX__ || defined __AMDGPU__
float nearest(float x, float y) { return __builtin_roundevenf(x) + __builtin_rintf(y); }
#endif
int local(int at) { volatile int cells[8] = {0}; cells[at & 7] = 1; return cells[3]; }
#if !defined __NVPTX__ && !defined __AMDGPU__
double library(double x, int n) { return __builtin_tan(x) + __builtin_ldexp(x, n) + __builtin_atan2(x, 2); }
int first_variadic(int n, ...) {
  __builtin_va_list list;
  __builtin_va_start(list, n);
  n = __builtin_va_arg(list, int);
  __builtin_va_end(list);
  return n;
}
#endif
