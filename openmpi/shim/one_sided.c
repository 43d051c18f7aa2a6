#include "one_sided.h"

#include "device.h"
#include "engine.h"
#include "output.h"
#include "own_lock.h"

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
    mca_btl_base_module_t *module;
    endpoint_t *endpoint;
    void *local;
    handle_t *local_handle;
    mca_btl_base_rdma_completion_fn_t callback;
    void *context;
    void *data;
    /* Stands in for `local` if that is on a device. */
    void *staged;
    /* Bits that an atomic does not report. */
    uint64_t hidden;
} operation_t;

/* From the arguments that every operation takes. */
#define BEGIN(complete)                                                                            \
    begin((operation_t){{complete}, module, endpoint, local, local_handle, callback, context, data})

static handle_t *register_mem(mca_btl_base_module_t *module, endpoint_t *endpoint, void *base,
                              size_t size, uint32_t flags)
{
    if (sctp_btl_is_on_device(base)) {
        /* ob1 needs a handle for what it gets into. No peer can reach any of the bytes. */
        size = 0;
    } else if (flags & MCA_BTL_REG_FLAG_REMOTE_ATOMIC) {
        /* osc/rdma changes a narrower value by swapping the aligned word around it. */
        size_t before = (uintptr_t) base % sizeof(uint64_t);
        base = (char *) base - before;
        size += before + -(before + size) % sizeof(uint64_t);
    }
    handle_t *handle = malloc(sizeof *handle);
    if (NULL != handle) {
        handle->region = sctp_btl_engine_register(base, size, flags & MCA_BTL_REG_FLAG_REMOTE_READ,
                                           flags & MCA_BTL_REG_FLAG_REMOTE_WRITE,
                                           flags & MCA_BTL_REG_FLAG_REMOTE_ATOMIC, &handle->shared);
    }
    return handle;
}

static int deregister_mem(mca_btl_base_module_t *module, handle_t *handle)
{
    sctp_btl_engine_deregister(handle->region);
    free(handle);
    return OPAL_SUCCESS;
}

static void complete(sctp_btl_token_t *token, bool succeeded, uint64_t value)
{
    operation_t operation = *(operation_t *) token;
    free(token);
    free(operation.staged);
    if (NULL != operation.callback) {
        operation.callback(operation.module, operation.endpoint, operation.local,
                           operation.local_handle, operation.context, operation.data,
                           succeeded ? OPAL_SUCCESS : OPAL_ERR_UNREACH);
    }
}

static void complete_get(sctp_btl_token_t *token, bool succeeded, uint64_t moved)
{
    const operation_t *operation = (operation_t *) token;
    if (succeeded && NULL != operation->staged) {
        sctp_btl_device_copy(operation->local, operation->staged, moved);
    }
    complete(token, succeeded, moved);
}

static void complete_atomic(sctp_btl_token_t *token, bool succeeded, uint64_t found)
{
    const operation_t *operation = (operation_t *) token;
    found &= ~operation->hidden;
    memcpy(operation->local, &found, sizeof found);
    complete(token, succeeded, found);
}

static void *allocate(size_t size)
{
    void *memory = malloc(size);
    if (NULL == memory) {
        sctp_btl_shim_fail("out of memory");
    }
    return memory;
}

static operation_t *begin(operation_t operation)
{
    return memcpy(allocate(sizeof operation), &operation, sizeof operation);
}

static void *on_host(operation_t *operation, size_t size)
{
    if (size > 0 && sctp_btl_is_on_device(operation->local)) {
        return operation->staged = allocate(size);
    }
    return operation->local;
}

static int put(mca_btl_base_module_t *module, endpoint_t *endpoint, void *local, uint64_t address,
               handle_t *local_handle, handle_t *handle, size_t size, int flags, int order,
               mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    operation_t *operation = BEGIN(complete);
    void *from = on_host(operation, size);
    if (from != local) {
        sctp_btl_device_copy(from, local, size);
    }
    if (OWN_PROCESS == peer_at(endpoint)) {
        memmove((void *) (uintptr_t) address, from, size);
        complete(&operation->token, true, size);
    } else {
        sctp_btl_engine_put(peer_at(endpoint), SHARED(handle), address, from, size, &operation->token);
    }
    return OPAL_SUCCESS;
}

static int get(mca_btl_base_module_t *module, endpoint_t *endpoint, void *local, uint64_t address,
               handle_t *local_handle, handle_t *handle, size_t size, int flags, int order,
               mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    operation_t *operation = BEGIN(complete_get);
    void *into = on_host(operation, size);
    sctp_btl_note_get(endpoint, address, size);
    if (OWN_PROCESS == peer_at(endpoint)) {
        memmove(into, (void *) (uintptr_t) address, size);
        complete_get(&operation->token, true, size);
    } else {
        sctp_btl_engine_get(peer_at(endpoint), SHARED(handle), address, into, size, &operation->token);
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
    operation_t *operation = BEGIN(complete_atomic);
    sctp_btl_token_t *token = &operation->token;
    operation->hidden = sctp_btl_note_fetch_add(endpoint, address, value);
    if (OWN_PROCESS == peer_at(endpoint)) {
        uint64_t *word = (uint64_t *) (uintptr_t) address;
        complete_atomic(token, true, __atomic_fetch_add(word, value, __ATOMIC_SEQ_CST));
    } else {
        sctp_btl_engine_fetch_add(peer_at(endpoint), SHARED(handle), address, value, token);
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
    sctp_btl_token_t *token = &BEGIN(complete_atomic)->token;
    sctp_btl_note_compare_swap(endpoint, address, expected, value);
    if (OWN_PROCESS == peer_at(endpoint)) {
        uint64_t *word = (uint64_t *) (uintptr_t) address;
        complete_atomic(token, true, __sync_val_compare_and_swap(word, expected, value));
    } else {
        sctp_btl_engine_compare_swap(peer_at(endpoint), SHARED(handle), address, expected, value, token);
    }
    return OPAL_SUCCESS;
}

void sctp_btl_offer_transfers(mca_btl_base_module_t *module)
{
    module->btl_registration_handle_size = sizeof(sctp_btl_handle_t);
    module->btl_put_local_registration_threshold = SIZE_MAX;
    module->btl_get_local_registration_threshold = SIZE_MAX;
    module->btl_register_mem = register_mem;
    module->btl_deregister_mem = deregister_mem;
    module->btl_put = put;
    module->btl_get = get;
#if BTL_VERSION >= 330
    module->btl_flags |= MCA_BTL_FLAGS_RDMA_REMOTE_COMPLETION;
#endif
}

void sctp_btl_offer_atomics(mca_btl_base_module_t *module)
{
    module->btl_atomic_flags =
        MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_CSWAP | MCA_BTL_ATOMIC_SUPPORTS_GLOB;
    module->btl_atomic_fop = fetch_op;
    module->btl_atomic_cswap = compare_swap;
}
