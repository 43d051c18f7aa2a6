/* Between nodes, the osc/rdma of Open MPI 4.1 would hang at the first access to a dynamic window.
 * It locks the target's table of attachments exclusively, reads the table's size, and then tries for
 * ever to lock it shared. These follow each thread's operations to recognise just that sequence. */
#ifndef SCTP_BTL_OWN_LOCK_H
#define SCTP_BTL_OWN_LOCK_H

#include "module.h"

void sctp_btl_note_compare_swap(endpoint_t *target, uint64_t address, uint64_t expected,
                                uint64_t value);
void sctp_btl_note_get(endpoint_t *target, uint64_t address, size_t size);
/* The bits to hide in the result: the exclusive one, if the thread is waiting for its own lock. */
uint64_t sctp_btl_note_fetch_add(endpoint_t *target, uint64_t address, uint64_t value);

#endif
