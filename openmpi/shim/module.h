/* What the shim's files share. */
#ifndef SCTP_BTL_MODULE_H
#define SCTP_BTL_MODULE_H

#include "opal_config.h"

#include "opal/mca/btl/base/base.h"
#include "opal/mca/btl/btl.h"
#include "opal/util/proc.h"

#include "engine.h"

struct mca_btl_base_endpoint_t {
    uint64_t peer;
    /* osc/rdma reaches its own node's state through an endpoint, even to the process itself. */
    bool is_self;
};
typedef struct mca_btl_base_endpoint_t endpoint_t;

OPAL_DECLSPEC extern mca_btl_base_component_t mca_btl_sctp_component;
extern mca_btl_base_module_t sctp_btl_module;

/* Each sets its own file's functions and limits in the module. */
void sctp_btl_offer_peers(mca_btl_base_module_t *module);
void sctp_btl_offer_sends(mca_btl_base_module_t *module);
void sctp_btl_offer_one_sided(mca_btl_base_module_t *module);

void sctp_btl_publish(void);

#endif
