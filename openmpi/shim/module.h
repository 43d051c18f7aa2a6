/* The modules and their endpoints, as Open MPI sees them. */
#ifndef SCTP_BTL_MODULE_H
#define SCTP_BTL_MODULE_H

#include "opal_config.h"

#include "opal/mca/btl/base/base.h"
#include "opal/mca/btl/btl.h"
#include "opal/util/proc.h"

/* Serves ob1. It has no atomics, which would draw windows away from the osc that stock tcp gets. */
extern mca_btl_base_module_t sctp_btl_messages;
/* Serves osc/rdma, and reaches only the peers that offer it too, so all choose the same osc. */
extern mca_btl_base_module_t sctp_btl_windows;

/* Open MPI only compares endpoints and hands them back, so one is a peer's number and a bit for the
 * module. ob1 would move messages through both modules if they had the same endpoints. */
typedef struct mca_btl_base_endpoint_t endpoint_t;

/* The process itself, whose node's state osc/rdma reaches through an endpoint. */
#define OWN_PROCESS SIZE_MAX

static inline endpoint_t *endpoint_to(size_t peer, const mca_btl_base_module_t *module)
{
    return (endpoint_t *) (2 * (peer + 2) + (module == &sctp_btl_windows));
}

static inline size_t peer_at(const endpoint_t *endpoint)
{
    return (uintptr_t) endpoint / 2 - 2;
}

#endif
