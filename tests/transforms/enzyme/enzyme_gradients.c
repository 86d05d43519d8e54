// Each line of output is a name, a derivative from Enzyme, and the same by finite differences.
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

extern int enzyme_const, enzyme_dup, enzyme_dupnoneed, enzyme_out, enzyme_width;
extern int enzyme_primal_return, enzyme_const_return, enzyme_strong_zero;
typedef struct { double a, b; } Two;
typedef struct { double a, b, c; } Three;
double __enzyme_autodiff(void *, ...);
void __enzyme_autodiff_void(void *, ...);
Two __enzyme_autodiff_two(void *, ...);
Three __enzyme_autodiff_three(void *, ...);
double __enzyme_fwddiff(void *, ...);
Two __enzyme_fwddiff_two(void *, ...);
Three __enzyme_fwddiff_three(void *, ...);

#define CASE __attribute__((noinline)) void
#define H 1e-6
// The derivative of an expression in `t`.
#define SLOPE(at, expression) \
  ({ double t = (at) + H, above = (expression); t = (at) - H; (above - (expression)) / (2 * H); })
static void show(const char *name, double derivative, double slope) {
  printf("%s %.17g %.17g\n", name, derivative, slope);
}

double series(double x, double *w, double a, int n, bool square) {
  double k = pow(a, 1.7) * exp(a), s = x;
  for (int i = 0; i < n; i++)
    s = w[i] > 0 ? s * w[i] + k * sin(x) : s + x * x;
  if (square)
    return s * s;
  return cos(s);
}

CASE arrays(double x, double a, int rounds) {
  double w[4] = {.5, -2, .3, .7};
  for (int round = 0; round < rounds; round++, x += .25) {
    double dw[4] = {0}, seed[4] = {0, 0, 1, 0};
    bool square = round & 1;
    double dx = SLOPE(x, series(t, w, a, 4, square));
    double dw2 = SLOPE(.3, series(x, (double[]){.5, -2, t, .7}, a, 4, square));
    show("reverse", __enzyme_autodiff(series, enzyme_out, x, enzyme_dup, w, dw, enzyme_const, a,
                                      enzyme_const, 4, enzyme_const, square), dx);
    show("reverse-dup-array", dw[2], dw2);
    show("forward", __enzyme_fwddiff(series, enzyme_dup, x, 1., enzyme_const, w, enzyme_const, a,
                                     4, square), dx);
    show("forward-dup-array", __enzyme_fwddiff(series, x, 0., w, seed, a, 0., 4, square), dw2);
  }
}

double mixed(double x, double y) { return x * x * y + sin(y); }
double triple(double x, double y, double z) { return x * y * exp(z); }

CASE scalars(double x, double y) {
  show("reverse-active-x-const-x", __enzyme_autodiff(mixed, x, enzyme_const, x),
       SLOPE(x, mixed(t, x)));
  show("forward-const-x-active-x", __enzyme_fwddiff(mixed, enzyme_const, x, x, 1.),
       SLOPE(x, mixed(x, t)));
  Two both = __enzyme_autodiff_two(mixed, x, y);
  show("two-results", both.b, SLOPE(y, mixed(x, t)));
  Three all = __enzyme_autodiff_three(triple, x, y, .2);
  show("sret", all.c, SLOPE(.2, triple(x, y, t)));
  Two pair = __enzyme_fwddiff_two(mixed, enzyme_primal_return, x, 1., enzyme_const, y);
  show("primal-return", pair.a, mixed(x, y));
  show("primal-return-derivative", pair.b, SLOPE(x, mixed(t, y)));
  show("strong-zero", __enzyme_autodiff(mixed, enzyme_strong_zero, x, enzyme_const, y),
       SLOPE(x, mixed(t, y)));
}

double scale(double *out, double *in, double k) {
  for (int i = 0; i < 3; i++)
    out[i] = in[i] * in[2 - i] * k;
  return out[0];
}
void scale_only(double *out, double *in) { scale(out, in, 3); }

CASE wide(double x, double y) {
  Three d = __enzyme_fwddiff_three(mixed, enzyme_width, 3, x, 1., 0., 2., y, 0., 1., 2.);
  show("forward-width-a", d.a, SLOPE(x, mixed(t, y)));
  show("forward-width-b", d.b, SLOPE(y, mixed(x, t)));
  show("forward-width-c", d.c, SLOPE(0, mixed(x + 2 * t, y + 2 * t)));

  double in[3] = {x, y, 2}, out[3], first[3] = {1, 0, 0}, second[3] = {0, 1, 0};
  double din[2][3] = {0};
  __enzyme_autodiff_void(scale_only, enzyme_width, 2, enzyme_dupnoneed, out, first, second,
                         enzyme_dup, in, din[0], din[1]);
  show("reverse-width-a", din[0][0], SLOPE(x, scale(out, (double[]){t, y, 2}, 3)));
  show("reverse-width-b", din[1][1], SLOPE(y, (scale(out, (double[]){x, t, 2}, 3), out[1])));

  double dout[3] = {0, 0, 1}, dx[3] = {0};
  __enzyme_autodiff_void(scale, enzyme_const_return, out, dout, in, dx, enzyme_const, y);
  show("const-return", dx[0], SLOPE(x, (scale(out, (double[]){t, y, 2}, y), out[2])));
}

// The helper's array lands in the caller's entry block when the optimiser inlines it.
static double pick(double x, int i, int j) {
  double powers[4] = {0};
  powers[i & 3] = x * x * x;
  powers[(i + 1) & 3] = sin(x);
  return powers[j & 3];
}
double scratch(double x, int i, int j) {
  double own[4] = {0};
  own[i & 3] = x * x;
  return own[j & 3] + pick(x, i, j);
}

double leaky(double x, double *value) { return *value = x * x * x; }
static double last;
static double remembering(double x) {
  double cube = x * x * x;
  last = x > 1;
  return cube;
}
typedef struct { double *data; int count; } Span;
double norm(Span *v) {
  double sum = 0;
  for (int i = 0; i < v->count; i++)
    sum += v->data[i] * v->data[i];
  return sum;
}
double by_value(double x, Three c) {
  c.a += 1;
  return c.a * x * x + c.c * x;
}

CASE memory(double x, int rounds) {
  for (int i = 0; i < rounds; i++)
    show("scratch", __enzyme_autodiff(scratch, x, i, rounds - 1), SLOPE(x, scratch(t, i, rounds - 1)));
  double value = 0, other;
  show("leak", __enzyme_autodiff(leaky, x, enzyme_const, &value), SLOPE(x, leaky(t, &other)));
  show("leaked-value", value, x * x * x);
  show("global", __enzyme_autodiff(remembering, x + 1), 3 * (x + 1) * (x + 1));
  show("global-value", last, 1);
  double data[2] = {x, 2}, shadow[2] = {0};
  Span v = {data, 2}, dv = {shadow, 2};
  __enzyme_autodiff_void(norm, &v, &dv);
  show("indirect-shadow", shadow[0], SLOPE(x, norm(&(Span){(double[]){t, 2}, 2})));
  Three c = {1, 2, x};
  show("byval", __enzyme_autodiff(by_value, x, enzyme_const, c), SLOPE(x, by_value(t, c)));
  show("byval-unchanged", c.a, 1);
}

double shares(double x, double a, double b) { return x > 0 ? x * x * (a / b) * exp(a) : x; }
double guarded(double x, int n) {
  if (n < 0)
    abort();
  return pow(x, n);
}
double at_a_point(double x, double a) { return x == a ? x * a + x * x - a * a * 2 : (x - a) * (x + 2 * a); }

CASE control(double x, double a, double b, int n) {
  double sum = __enzyme_autodiff(shares, x, enzyme_const, a, enzyme_const, b) + a / b;
  show("shared-with-the-caller", sum, SLOPE(x, shares(t, a, b)) + a / b);
  double d = __enzyme_autodiff(guarded, x, n);
  if (d > 1e9)
    abort();
  show("abort", d, SLOPE(x, guarded(t, n)));
  d = n > 2 ? __enzyme_autodiff(mixed, x, enzyme_const, a) : __enzyme_autodiff(guarded, x, n);
  show("two-arms", d, n > 2 ? SLOPE(x, mixed(t, a)) : SLOPE(x, guarded(t, n)));
  show("equality", __enzyme_autodiff(at_a_point, b, enzyme_const, 2.), SLOPE(b, at_a_point(t, 2)));
}

double inner(double x, double y) { return __enzyme_fwddiff(mixed, x, 1., enzyme_const, y); }

CASE nested(double x, double y) {
  show("second-derivative", __enzyme_autodiff(inner, enzyme_const, x, y),
       SLOPE(y, 2 * x * t));
}

int main(void) {
  volatile double x = .6, y = 1.3, two = 2;
  volatile int three = 3;
  arrays(x, y, three);
  scalars(x, y);
  wide(x, y);
  memory(x, three);
  control(x, y, two, three);
  control(-x, y, two, three - 1);
  nested(x, y);
}
