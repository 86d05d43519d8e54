#define GLOBAL extern "C" __attribute__((global))
struct alignas(16) Box { float low, high; };
extern "C" __attribute__((device)) float other(float);

GLOBAL __attribute__((launch_bounds(128, 2))) void bounded(float *out, Box box, char by) {
  __attribute__((shared)) float tile[128];
  int at = __nvvm_read_ptx_sreg_tid_x();
  tile[at] = __nvvm_fabs_f(box.low) + __nvvm_ex2_approx_f(box.high);
  __syncthreads();
  out[at] = other(tile[at ^ by]);
}

GLOBAL void unbounded(int *out) { *out = __nvvm_read_ptx_sreg_ntid_x(); }
