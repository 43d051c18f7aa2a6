/* Messages to the user, and failures to the PML. */
#ifndef SCTP_BTL_OUTPUT_H
#define SCTP_BTL_OUTPUT_H

#include "module.h"

enum { ALWAYS, VERBOSE };

/* These two may be called from any thread, with the engine locked too. */
void sctp_btl_shim_say(int verbosity, const char *text);
void sctp_btl_shim_say_with_time(const char *text);

_Noreturn void sctp_btl_shim_fail(const char *text);
/* Returns only if the job can go on without that process, as under ULFM. */
void sctp_btl_shim_give_up(uint32_t job, uint32_t rank, const char *text);

int sctp_btl_register_error(mca_btl_base_module_t *module,
                            mca_btl_base_module_error_cb_fn_t callback);

#endif
