/* The module and its endpoints, as Open MPI sees them. */
#ifndef SCTP_BTL_MODULE_H
#define SCTP_BTL_MODULE_H

#include "opal_config.h"

#include "opal/mca/btl/base/base.h"
#include "opal/mca/btl/btl.h"
#include "opal/util/proc.h"

struct mca_btl_base_endpoint_t {
    uint64_t peer;
    /* osc/rdma reaches its own node's state through an endpoint, even to the process itself. */
    bool is_self;
};
typedef struct mca_btl_base_endpoint_t endpoint_t;

extern mca_btl_base_module_t sctp_btl_module;

#endif
