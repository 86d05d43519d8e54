/* Device calls from C and C++. `irlink link` and `irlink run` lower what this header marks. */
#ifndef IRLINK_DEVICE_H
#define IRLINK_DEVICE_H

#include <stdint.h>

/* Marks a device function:  IRLINK_DEVICE_CALL int64_t decode_syndrome(int64_t);  */
#define IRLINK_DEVICE_CALL __attribute__((annotate("device-call")))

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
#ifdef __cplusplus
extern "C"
#endif
void *__irlink_resolve_device_ptr(const irlink_device_ptr *pointer);

#endif
