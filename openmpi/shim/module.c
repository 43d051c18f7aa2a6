#include "module.h"

mca_btl_base_module_t sctp_btl_messages, sctp_btl_windows;
