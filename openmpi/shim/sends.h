/* Descriptors and sends. */
#ifndef SCTP_BTL_SENDS_H
#define SCTP_BTL_SENDS_H

#include "module.h"

void sctp_btl_offer_sends(mca_btl_base_module_t *module);

#endif
