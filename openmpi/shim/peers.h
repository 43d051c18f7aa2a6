/* Which processes each module reaches. */
#ifndef SCTP_BTL_PEERS_H
#define SCTP_BTL_PEERS_H

#include "module.h"
#include "offer.h"

/* Tells the other ranks of this one, at the start of each session. */
void sctp_btl_introduce(const offer_t *offer);
void sctp_btl_offer_peers(mca_btl_base_module_t *module);

#endif
