#include "output.h"

#include <stdlib.h>

#include "opal/util/output.h"

static mca_btl_base_module_error_cb_fn_t error_callback;

void sctp_btl_shim_say(int verbosity, const char *text)
{
    int stream = verbosity > 0 ? opal_btl_base_framework.framework_output : 0;
    if (verbosity <= 0 || opal_output_get_verbosity(stream) >= verbosity) {
        opal_output(stream, "btl sctp: rank %u: %s", OPAL_PROC_MY_NAME.vpid, text);
    }
}

void sctp_btl_shim_fail(const char *text)
{
    sctp_btl_shim_say(0, text);
    if (NULL != error_callback) {
        /* ob1 takes the last argument as a format, so the text cannot go there. */
        error_callback(&sctp_btl_module, MCA_BTL_ERROR_FLAGS_FATAL, NULL,
                       "btl sctp: ending the job");
    }
    _Exit(EXIT_FAILURE);
}

int sctp_btl_register_error(mca_btl_base_module_t *module,
                            mca_btl_base_module_error_cb_fn_t callback)
{
    error_callback = callback;
    return OPAL_SUCCESS;
}
