/* The component's life cycle, its parameters and its messages to the user. */
#include "module.h"

#include <stdlib.h>
#include <string.h>

#include "opal/util/argv.h"
#include "opal/util/output.h"

/* What btl_sctp_flags can turn on. Open MPI crashes on a promise that the module does not keep,
 * such as atomics that do not fetch, and on a peer that it cannot send to. */
#define OPTIONAL_FLAGS                                                                             \
    (MCA_BTL_FLAGS_PUT | MCA_BTL_FLAGS_GET | MCA_BTL_FLAGS_SEND_INPLACE |                          \
     MCA_BTL_FLAGS_ATOMIC_FOPS | MCA_BTL_FLAGS_HETEROGENEOUS_RDMA)

mca_btl_base_module_t sctp_btl_module = {.btl_component = &mca_btl_sctp_component};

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

/* Every parameter is a string to Open MPI, so that one parser gives all the verdicts. */
void sctp_btl_shim_declare(const char *parameter, const char *initial, const char *help)
{
    /* Never freed: Open MPI still writes to it after the component's last call. */
    const char **storage = malloc(sizeof *storage);
    if (NULL == storage) {
        sctp_btl_shim_fail("out of memory");
    }
    *storage = initial;
    mca_base_component_var_register(&mca_btl_sctp_component.btl_version, parameter, help,
                                    MCA_BASE_VAR_TYPE_STRING, NULL, 0, 0, OPAL_INFO_LVL_4,
                                    MCA_BASE_VAR_SCOPE_READONLY, storage);
}

static const char *given(const char *component, const char *parameter)
{
    const char *const *value = NULL;
    mca_base_var_source_t source = MCA_BASE_VAR_SOURCE_DEFAULT;
    mca_base_var_get_value(mca_base_var_find("opal", "btl", component, parameter), &value, &source,
                           NULL);
    if (MCA_BASE_VAR_SOURCE_DEFAULT == source) {
        return NULL;
    }
    return NULL == *value ? "" : *value;
}

const char *sctp_btl_shim_given(const char *parameter)
{
    return given("sctp", parameter);
}

/* Low exclusivity is not enough to stay out of the way: Open MPI polls an outranked module that
 * has atomics, and gives it the one-sided traffic. */
static bool asked_for(void)
{
    const char *selection = given(NULL, NULL);
    bool asked = NULL != sctp_btl_shim_given("exclusivity");
    if (NULL != selection && '^' != selection[0]) {
        char **names = opal_argv_split(selection, ',');
        for (int i = 0; i < opal_argv_count(names); i++) {
            asked |= 0 == strcmp(names[i], "sctp");
        }
        opal_argv_free(names);
    }
    return asked;
}

static int register_error(mca_btl_base_module_t *module, mca_btl_base_module_error_cb_fn_t callback)
{
    error_callback = callback;
    return OPAL_SUCCESS;
}

static int finalize(mca_btl_base_module_t *module)
{
    sctp_btl_stop();
    return OPAL_SUCCESS;
}

static void fill_module(mca_btl_base_module_t *module)
{
    module->btl_exclusivity = sctp_btl_number("exclusivity");
    module->btl_flags = MCA_BTL_FLAGS_SEND | (sctp_btl_number("flags") & OPTIONAL_FLAGS);
    module->btl_latency = sctp_btl_number("latency");
    module->btl_bandwidth = sctp_btl_number("bandwidth");
    module->btl_register_error = register_error;
    module->btl_finalize = finalize;
    module->btl_dump = mca_btl_base_dump;
    sctp_btl_offer_peers(module);
    sctp_btl_offer_sends(module);
    sctp_btl_offer_one_sided(module);
    mca_btl_base_param_verify(module);
}

static mca_btl_base_module_t **init(int *count, bool progress_threads, bool mpi_threads)
{
    *count = 0;
    mca_btl_base_module_t **modules = asked_for() ? malloc(sizeof *modules) : NULL;
    if (NULL == modules) {
        return NULL;
    }
    sctp_btl_start(OPAL_PROC_MY_NAME.jobid, OPAL_PROC_MY_NAME.vpid);
    fill_module(&sctp_btl_module);
    sctp_btl_publish();
    modules[(*count)++] = &sctp_btl_module;
    return modules;
}

static int register_parameters(void)
{
    sctp_btl_list_parameters();
    return OPAL_SUCCESS;
}

mca_btl_base_component_t mca_btl_sctp_component = {
    .btl_version = {
        MCA_BTL_DEFAULT_VERSION("sctp"),
        .mca_register_component_params = register_parameters,
    },
    .btl_init = init,
    .btl_progress = sctp_btl_progress,
};
