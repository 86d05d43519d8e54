/* Device calls from C and C++. `irlink link` and `irlink run` lower what this header marks. */
#ifndef IRLINK_DEVICE_H
#define IRLINK_DEVICE_H

#include <stddef.h>
#include <stdint.h>

/* Marks a device function:  IRLINK_DEVICE_CALL int64_t decode_syndrome(int64_t);  */
#define IRLINK_DEVICE_CALL __attribute__((annotate("device-call")))

#ifdef __cplusplus
#define IRLINK_EXTERN_C extern "C"
#else
#define IRLINK_EXTERN_C
#endif

/* Marks a device function, and says what its vectors hold, which a pointer in IR does not:

     IRLINK_DEVICE_DECLARE(decode, int32_t(int64_t, const bool[]));
     int32_t decode(int64_t round, const bool *bits, size_t count) { ... }

   `const T[]` is a pointer and then a count, and `const std::vector<T> &` is itself. Without
   `const` the vector is the function's output. The function may be defined anywhere. */
#define IRLINK_DEVICE_DECLARE(name, ...) \
  IRLINK_EXTERN_C __attribute__((weak)) const char __irlink_device_declare_##name[] = #__VA_ARGS__

/* The handler that `-p device-dispatch` adds. Both slots have `slot_size` bytes. */
IRLINK_EXTERN_C void irlink_device_dispatch(const void *rx_slot, void *tx_slot, size_t slot_size);

/* The device id which says that `handle` is an address on the host. */
#define IRLINK_HOST_DEVICE UINT64_MAX

/* Laid out as CUDA-Q's device_ptr. */
typedef struct irlink_device_ptr {
  uint64_t handle;
  uint64_t size;
  uint64_t device_id;
} irlink_device_ptr;

/* The address behind a device pointer. Any name that starts like this one is lowered the same
   way, so you may declare your own with another result type or address space. */
IRLINK_EXTERN_C void *__irlink_resolve_device_ptr(const irlink_device_ptr *pointer);

#endif
