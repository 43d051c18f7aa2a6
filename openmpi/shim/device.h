/* Memory on a GPU, which neither the kernel nor the transport can touch. */
#ifndef SCTP_BTL_DEVICE_H
#define SCTP_BTL_DEVICE_H

#include <stdbool.h>
#include <stddef.h>

/* Never true before Open MPI 5, which keeps such memory away from puts and gets by itself. */
bool sctp_btl_is_on_device(const void *address);
/* Copies to or from a device. */
void sctp_btl_device_copy(void *to, const void *from, size_t size);

#endif
