#include "one_sided.h"

#include "engine.h"
#include "output.h"

#include <stdlib.h>
#include <string.h>

/* Only `shared` goes to peers. */
struct mca_btl_base_registration_handle_t {
    sctp_btl_handle_t shared;
    uint64_t region;
};
typedef mca_btl_base_registration_handle_t handle_t;

/* Open MPI hands back a peer's handle at any alignment, and without its private part. */
#define SHARED(handle) ((const sctp_btl_handle_t *) (const void *) (handle))

typedef struct {
    sctp_btl_token_t token;
    endpoint_t *endpoint;
    void *local;
    handle_t *local_handle;
    mca_btl_base_rdma_completion_fn_t callback;
    void *context;
    void *data;
} operation_t;

static handle_t *register_mem(mca_btl_base_module_t *module, endpoint_t *endpoint, void *base,
                              size_t size, uint32_t flags)
{
    handle_t *handle = malloc(sizeof *handle);
    if (NULL != handle) {
        handle->region = sctp_btl_register(base, size, flags & MCA_BTL_REG_FLAG_REMOTE_READ,
                                           flags & MCA_BTL_REG_FLAG_REMOTE_WRITE,
                                           flags & MCA_BTL_REG_FLAG_REMOTE_ATOMIC, &handle->shared);
    }
    return handle;
}

static int deregister_mem(mca_btl_base_module_t *module, handle_t *handle)
{
    sctp_btl_deregister(handle->region);
    free(handle);
    return OPAL_SUCCESS;
}

static void complete_transfer(sctp_btl_token_t *token, uint64_t moved)
{
    operation_t operation = *(operation_t *) token;
    free(token);
    if (NULL != operation.callback) {
        operation.callback(&sctp_btl_module, operation.endpoint, operation.local,
                           operation.local_handle, operation.context, operation.data, OPAL_SUCCESS);
    }
}

static void complete_atomic(sctp_btl_token_t *token, uint64_t found)
{
    memcpy(((operation_t *) token)->local, &found, sizeof found);
    complete_transfer(token, sizeof found);
}

static sctp_btl_token_t *begin(operation_t operation)
{
    operation_t *kept = malloc(sizeof *kept);
    if (NULL == kept) {
        sctp_btl_shim_fail("out of memory");
    }
    *kept = operation;
    return &kept->token;
}

static int put(mca_btl_base_module_t *module, endpoint_t *endpoint, void *local, uint64_t address,
               handle_t *local_handle, handle_t *handle, size_t size, int flags, int order,
               mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    sctp_btl_token_t *token = begin(
        (operation_t){{complete_transfer}, endpoint, local, local_handle, callback, context, data});
    if (endpoint->is_self) {
        memmove((void *) (uintptr_t) address, local, size);
        complete_transfer(token, size);
    } else {
        sctp_btl_put(endpoint->peer, SHARED(handle), address, local, size, token);
    }
    return OPAL_SUCCESS;
}

static int get(mca_btl_base_module_t *module, endpoint_t *endpoint, void *local, uint64_t address,
               handle_t *local_handle, handle_t *handle, size_t size, int flags, int order,
               mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    sctp_btl_token_t *token = begin(
        (operation_t){{complete_transfer}, endpoint, local, local_handle, callback, context, data});
    if (endpoint->is_self) {
        memmove(local, (void *) (uintptr_t) address, size);
        complete_transfer(token, size);
    } else {
        sctp_btl_get(endpoint->peer, SHARED(handle), address, local, size, token);
    }
    return OPAL_SUCCESS;
}

static int fetch_op(mca_btl_base_module_t *module, endpoint_t *endpoint, void *local,
                    uint64_t address, handle_t *local_handle, handle_t *handle,
                    mca_btl_base_atomic_op_t op, uint64_t value, int flags, int order,
                    mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    /* osc/rdma asks for operations that were never advertised, and falls back on this answer. */
    if (MCA_BTL_ATOMIC_ADD != op || 0 != flags) {
        return OPAL_ERR_NOT_SUPPORTED;
    }
    sctp_btl_token_t *token = begin(
        (operation_t){{complete_atomic}, endpoint, local, local_handle, callback, context, data});
    if (endpoint->is_self) {
        uint64_t *word = (uint64_t *) (uintptr_t) address;
        complete_atomic(token, __atomic_fetch_add(word, value, __ATOMIC_SEQ_CST));
    } else {
        sctp_btl_fetch_add(endpoint->peer, SHARED(handle), address, value, token);
    }
    return OPAL_SUCCESS;
}

static int compare_swap(mca_btl_base_module_t *module, endpoint_t *endpoint, void *local,
                        uint64_t address, handle_t *local_handle, handle_t *handle,
                        uint64_t expected, uint64_t value, int flags, int order,
                        mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    if (0 != flags) {
        return OPAL_ERR_NOT_SUPPORTED;
    }
    sctp_btl_token_t *token = begin(
        (operation_t){{complete_atomic}, endpoint, local, local_handle, callback, context, data});
    if (endpoint->is_self) {
        uint64_t *word = (uint64_t *) (uintptr_t) address;
        complete_atomic(token, __sync_val_compare_and_swap(word, expected, value));
    } else {
        sctp_btl_compare_swap(endpoint->peer, SHARED(handle), address, expected, value, token);
    }
    return OPAL_SUCCESS;
}

void sctp_btl_offer_one_sided(mca_btl_base_module_t *module)
{
    module->btl_rdma_pipeline_send_length = sctp_btl_number("rdma_pipeline_send_length");
    module->btl_rdma_pipeline_frag_size = sctp_btl_number("rdma_pipeline_frag_size");
    module->btl_min_rdma_pipeline_size = sctp_btl_number("min_rdma_pipeline_size");
    module->btl_atomic_flags =
        MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_CSWAP | MCA_BTL_ATOMIC_SUPPORTS_GLOB;
#if BTL_VERSION >= 330
    module->btl_flags |= MCA_BTL_FLAGS_RDMA_REMOTE_COMPLETION;
#endif
    module->btl_registration_handle_size = sizeof(sctp_btl_handle_t);
    module->btl_put_local_registration_threshold = SIZE_MAX;
    module->btl_get_local_registration_threshold = SIZE_MAX;
    module->btl_register_mem = register_mem;
    module->btl_deregister_mem = deregister_mem;
    module->btl_put = put;
    module->btl_get = get;
    module->btl_atomic_fop = fetch_op;
    module->btl_atomic_cswap = compare_swap;
}
