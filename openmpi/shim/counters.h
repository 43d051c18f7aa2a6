/* The counters as MPI_T performance variables. */
#ifndef SCTP_BTL_COUNTERS_H
#define SCTP_BTL_COUNTERS_H

void sctp_btl_register_counters(void);

#endif
