/* Registration, put, get and atomics. */
#ifndef SCTP_BTL_ONE_SIDED_H
#define SCTP_BTL_ONE_SIDED_H

#include "module.h"

void sctp_btl_offer_transfers(mca_btl_base_module_t *module);
void sctp_btl_offer_atomics(mca_btl_base_module_t *module);

#endif
