#include "variables.h"

#include "output.h"

#include <stdlib.h>

/* Every parameter is a string to Open MPI, so that one parser gives all the verdicts. */
void sctp_btl_shim_declare(const char *parameter, const char *initial, const char *help)
{
    /* Never freed: Open MPI still writes to it after the component's last call. */
    const char **storage = malloc(sizeof *storage);
    if (NULL == storage) {
        sctp_btl_shim_fail("out of memory");
    }
    *storage = initial;
    mca_base_var_register("opal", "btl", "sctp", parameter, help, MCA_BASE_VAR_TYPE_STRING, NULL, 0,
                          MCA_BASE_VAR_FLAG_DWG, OPAL_INFO_LVL_4, MCA_BASE_VAR_SCOPE_READONLY,
                          storage);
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

const char *sctp_btl_selection(void)
{
    return given(NULL, NULL);
}

bool sctp_btl_has_variable(const char *full_name)
{
    int index;
    return OPAL_SUCCESS == mca_base_var_find_by_name(full_name, &index);
}
