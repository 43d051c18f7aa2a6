/* Hands what arrives to Open MPI. */
#include "module.h"
#include "output.h"

void sctp_btl_shim_deliver(size_t peer, uint8_t tag, const void *data, size_t size)
{
    if (tag >= MCA_BTL_TAG_MAX || NULL == mca_btl_base_active_message_trigger[tag].cbfunc) {
        sctp_btl_shim_fail("a peer sent a fragment with a tag that nothing here receives");
    }
    const mca_btl_active_message_callback_t *receiver = &mca_btl_base_active_message_trigger[tag];
    mca_btl_base_segment_t segment = {.seg_addr.pval = (void *) data, .seg_len = size};
#if BTL_VERSION >= 330
    mca_btl_base_receive_descriptor_t descriptor = {
        .endpoint = endpoint_to(peer, &sctp_btl_messages),
        .des_segments = &segment,
        .des_segment_count = 1,
        .tag = tag,
        .cbdata = receiver->cbdata};
    receiver->cbfunc(&sctp_btl_messages, &descriptor);
#else
    mca_btl_base_descriptor_t descriptor = {.des_segments = &segment, .des_segment_count = 1};
    receiver->cbfunc(&sctp_btl_messages, tag, &descriptor, receiver->cbdata);
#endif
}
