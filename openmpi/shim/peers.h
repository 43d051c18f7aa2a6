/* Cards and the job key through the modex, and an endpoint for each peer. */
#ifndef SCTP_BTL_PEERS_H
#define SCTP_BTL_PEERS_H

#include "module.h"

void sctp_btl_publish(void);
void sctp_btl_offer_peers(mca_btl_base_module_t *module);

#endif
