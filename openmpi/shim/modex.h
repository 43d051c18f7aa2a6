/* What ranks tell each other through the launcher. */
#ifndef SCTP_BTL_MODEX_H
#define SCTP_BTL_MODEX_H

#include "module.h"
#include "offer.h"

typedef struct {
    uint8_t bytes[32];
} job_key_t;

void sctp_btl_publish(const uint8_t *card, size_t card_size, const offer_t *offer);

/* NULL if that process does not run the component. The caller frees it. */
uint8_t *sctp_btl_look_up_card(opal_process_name_t name, size_t *size);
bool sctp_btl_look_up_offer(opal_process_name_t name, offer_t *offer);
/* The key of that process's job. False if neither it nor a lower rank runs the component. */
bool sctp_btl_look_up_key(opal_process_name_t name, job_key_t *key);

#endif
