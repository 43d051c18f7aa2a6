#include "device.h"

#include "output.h"

#if BTL_VERSION >= 330
#include "opal/mca/accelerator/accelerator.h"
#endif

bool sctp_btl_is_on_device(const void *address)
{
#if BTL_VERSION >= 330
    return opal_accelerator.check_addr(address, &(int){0}, &(uint64_t){0}) > 0;
#else
    return false;
#endif
}

void sctp_btl_device_copy(void *to, const void *from, size_t size)
{
#if BTL_VERSION >= 330
    if (OPAL_SUCCESS == opal_accelerator.mem_copy(MCA_ACCELERATOR_NO_DEVICE_ID,
                                                  MCA_ACCELERATOR_NO_DEVICE_ID, to, from, size,
                                                  MCA_ACCELERATOR_TRANSFER_UNSPEC)) {
        return;
    }
#endif
    sctp_btl_shim_fail("cannot copy to or from a GPU");
}
