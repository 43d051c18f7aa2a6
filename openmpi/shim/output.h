/* Messages to the user, and the end of the job. */
#ifndef SCTP_BTL_OUTPUT_H
#define SCTP_BTL_OUTPUT_H

#include "module.h"

void sctp_btl_shim_say(int verbosity, const char *text);
_Noreturn void sctp_btl_shim_fail(const char *text);
int sctp_btl_register_error(mca_btl_base_module_t *module,
                            mca_btl_base_module_error_cb_fn_t callback);

#endif
